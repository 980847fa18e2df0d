"""The files that trials have left on this machine, outside their own folders.

To the methods of the sweep that made them they are outputs, and so no part of any data or listing,
until someone else changes them.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

BEING_WRITTEN = 0

_ANY = ""


def cache_folder() -> Path:
    """Where this machine keeps what can be worked out again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "engine"


def note_made(paths: Iterable[str], makers: Iterable[str], writer: str, is_done: bool) -> None:
    """`writer` names the trial, and `makers` the methods of its sweep."""
    entries = []
    for path in paths:
        with suppress(OSError):
            written = Path(path).stat().st_mtime_ns if is_done else BEING_WRITTEN
            entries.append(os.fsencode(f"{written}:{writer} {path}\0"))
    for file in (*_lists(makers), *_lists([_ANY])) if entries else ():
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab", buffering=0) as stream:
                stream.write(b"".join(entries))


class Made:
    """By these methods' trials, or by any. `path in made` if it is as a trial left it."""

    def __init__(self, makers: Iterable[str] | None = None, under: str = "") -> None:
        """It may leave out the paths that do not start with `under`."""
        self._mark = os.fsencode(f" {under}")
        self.ever: dict[str, int] = {}
        self.writers: dict[str, str] = {}
        others = sorted((cache_folder() / "made").glob("*")) if makers is None else []
        own = _lists([_ANY] if makers is None else makers)
        self._offsets = dict.fromkeys(own, 0)
        for file in (file for file in others if file not in own):
            self._read(file, 0)
        self.refresh()

    def refresh(self) -> None:
        self._offsets = {file: self._read(file, at) for file, at in self._offsets.items()}

    def __contains__(self, path: Any) -> bool:
        try:
            return path in self.ever and self.ever[path] in (
                BEING_WRITTEN,
                Path(path).stat().st_mtime_ns,
            )
        except OSError:
            return False

    def _read(self, file: Path, offset: int) -> int:
        """Later entries win."""
        with suppress(OSError, ValueError), file.open("rb") as stream:
            stream.seek(offset)
            for entry in stream.read().split(b"\0")[:-1]:
                offset += len(entry) + 1
                if self._mark not in entry:
                    continue
                head, _, path = os.fsdecode(entry).partition(" ")
                written, _, self.writers[path] = head.partition(":")
                self.ever[path] = int(written)
        return offset


def _lists(makers: Iterable[str]) -> list[Path]:
    folder = cache_folder() / "made"
    return [folder / hashlib.sha256(name.encode()).hexdigest()[:16] for name in makers]
