"""Which of the user's files a function has read in this process, and whether they have changed."""

import os
import re
import sys
from pathlib import Path
from typing import Any

from engine.method.imports import library_folders, own_files
from engine.method.made import cache_folder
from engine.project.changes import Changes
from engine.project.fingerprints import MOST_HASHED_FILES, fingerprint
from engine.project.snapshot import Project
from engine.store import Store
from engine.store.code import Reads, packed, read_record, write_record
from engine.store.finished import copies_folder


class Opened:
    """All that was read so far counts for each call, since one may use what another has loaded."""

    def __init__(self, store: Store) -> None:
        self._opened: set[str] = set()
        self._store, self._is_on = store, False
        self._written: set[str] = set()
        self._prints: dict[str, str] = {}
        self._holding: dict[str, bool] = {}
        own = [store.folder, copies_folder(), cache_folder(), "/proc", "/sys", "/dev"]
        self._apart = (*library_folders(), *(f"{folder}/" for folder in own if folder))

    def __enter__(self) -> None:
        self._is_on = True
        sys.addaudithook(self._note)

    def __exit__(self, *_: object) -> None:
        self._is_on = False

    def save(self) -> str:
        """Returns the name to ask `hold` about."""
        self._opened.update(own_files())
        paths = [p for p in self._opened - self._written if not p.startswith(self._apart)]
        paths.sort(key=lambda path: (not path.endswith(".py"), path))
        for place, path in enumerate(paths):
            if path not in self._prints:
                self._prints[path] = fingerprint(path, by_content=place < MOST_HASHED_FILES)
        files = {path: self._prints[path] for path in paths}
        return write_record(
            self._store, packed(Reads(files=files, written=[], launch=str(Path.cwd())))
        )

    def hold(self, name: str) -> bool:
        if name not in self._holding:
            self._is_on, reads = False, read_record(self._store, name, Reads)
            self._holding[name] = (
                reads is not None
                and reads.launch == str(Path.cwd())
                and not Changes(Project("/", "/"), lambda name: None).of_files(reads, "/", True)
            )
            self._is_on = True
        return self._holding[name]

    def _note(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self._is_on and event == "open" and not isinstance(arguments[0], int):
            path = os.path.abspath(os.fsdecode(arguments[0]))  # noqa: PTH100 - resolve opens files
            path = re.sub(r"/__pycache__/([^./]+)\.[^/]*\.pyc$", r"/\1.py", path)  # its source
            (self._written if arguments[2] & (os.O_WRONLY | os.O_RDWR) else self._opened).add(path)
