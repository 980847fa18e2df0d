"""The files that trials have left on this machine, outside their own folders.

To the methods of the sweep that made them they are outputs and caches, and so no part of any data
or listing, until someone else changes them. To other methods they are inputs like any other.
"""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

BEING_WRITTEN = 0


def cache_folder() -> Path:
    """Where this machine keeps what can be worked out again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "engine"


def made_lists(makers: Iterable[str] | None) -> list[Path]:
    """One for each method's name, or all there are.

    Each entry is a modification time, a space, a path and a NUL. Later entries win.
    """
    folder = cache_folder() / "made"
    if makers is None:
        return sorted(folder.glob("*"), key=os.path.getmtime)
    return [folder / hashlib.sha256(name.encode()).hexdigest()[:16] for name in makers]


def note_made(paths: Iterable[str], makers: Iterable[str]) -> None:
    entries = []
    for path in paths:
        with suppress(OSError):
            entries.append(b"%d %s\0" % (Path(path).stat().st_mtime_ns, os.fsencode(path)))
    for file in made_lists(makers) if entries else ():
        with suppress(OSError):
            file.parent.mkdir(parents=True, exist_ok=True)
            with file.open("ab", buffering=0) as stream:
                stream.write(b"".join(entries))


class Made:
    """By these methods' trials, or by any, as it is now."""

    def __init__(self, makers: Iterable[str] | None = None) -> None:
        self.ever: dict[str, int] = {}
        for file in made_lists(makers):
            with suppress(OSError, ValueError):
                for entry in file.read_bytes().split(b"\0")[:-1]:
                    written, _, path = entry.partition(b" ")
                    self.ever[os.fsdecode(path)] = int(written)

    def __contains__(self, path: str) -> bool:
        try:
            return path in self.ever and self.ever[path] in (
                BEING_WRITTEN,
                Path(path).stat().st_mtime_ns,
            )
        except OSError:
            return False
