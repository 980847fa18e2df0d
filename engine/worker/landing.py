"""Putting what a trial wrote into the launch folder, where specs without `project:` expect it."""

import json
import os
import shutil
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

from engine.method.made import cache_folder, note_made
from engine.method.shipped import current_shipment
from engine.store.code import name_of
from engine.worker.folder import Differences, Folder
from engine.worker.journal import entries_of
from engine.worker.startup.engine_watch import APPENDED, WROTE


def note_given(folder: Folder, files: Iterable[Path]) -> None:
    """These were put there for the trial, from a checkpoint or an upstream trial."""
    given = {str(file): [(stat := file.stat()).st_size, stat.st_mtime_ns] for file in files}
    (folder.own / "given").write_text(json.dumps(given_to(folder) | given))


def given_to(folder: Folder) -> dict[str, list[int]]:
    """The size and time of each such file."""
    try:
        return dict(json.loads((folder.own / "given").read_bytes()))
    except OSError:
        return {}


def land(folder: Folder, differences: Differences) -> None:
    """Appends are appended, and otherwise the last trial wins. Files in the data root always go."""
    project = folder.project
    if project.in_place or current_shipment():
        return

    def lands(path: str) -> bool:
        return project.lands or f"{project.root}/{path}/".startswith(f"{project.data_root}/")

    files, folders = (
        [*filter(lands, some)] for some in (differences.written, differences.new_folders)
    )
    if not (files or folders):
        return
    given, how = given_to(folder), {APPENDED: set[str](), WROTE: set[str]()}
    for letter, _, path in entries_of(folder.own / "journal")[0]:
        how.get(letter.lower(), set()).add(path)
    cache_folder().mkdir(parents=True, exist_ok=True)
    made = []
    with FileLock(cache_folder() / f"landing-{name_of(os.fsencode(project.root))[:8]}.lock"):
        for path in folders:
            with suppress(OSError):
                Path(project.root, path).mkdir()
                made.append(f"{project.root}/{path}")
        for path in files:
            file, target = folder.top / path, Path(project.root, path)
            with suppress(OSError):
                stat = file.stat()
                start = given.get(str(file)) or folder.entries.get(path) or (0, 0)
                if (stat.st_size, stat.st_mtime_ns) == tuple(start[:2]):
                    continue
                appends = str(file) in how[APPENDED] and target.is_file()
                if not (appends and _append(file, target, start[0], str(file) in how[WROTE])):
                    _replace(file, target)
                made.append(str(target))
        note_made(made, project.makers)


def _append(file: Path, target: Path, start: int, rewritten: bool) -> bool:
    with file.open("rb") as source, target.open("r+b") as joined:
        # A table that each trial began, since it found none, needs its header once.
        is_table = not start and (rewritten or file.suffix in (".csv", ".tsv"))
        if not (is_table and source.readline() == joined.readline()):
            if rewritten:
                return False
            source.seek(start)
        joined.seek(0, os.SEEK_END)
        shutil.copyfileobj(source, joined)
    return True


def _replace(file: Path, target: Path) -> None:
    """Never in place, since other trials' folders may hold links to the old one."""
    target = target.resolve()
    draft = target.with_name(f".{target.name}.landing")
    try:
        draft.hardlink_to(file.resolve())
    except OSError:
        shutil.copy2(file, draft)
    draft.replace(target)
