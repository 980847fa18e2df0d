"""The files that trials have left on this machine, outside their own folders.

They are outputs and caches, and so no part of any data or code, until someone else changes them.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

BEING_WRITTEN = 0


def cache_folder() -> Path:
    """Where this machine keeps what can be worked out again."""
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "engine"


def made_list() -> Path:
    """Each entry is a modification time, a space, a path and a NUL. Later entries win."""
    return cache_folder() / "made-by-trials"


def note_made(paths: Iterable[str]) -> None:
    entries = []
    for path in paths:
        with suppress(OSError):
            entries.append(b"%d %s\0" % (Path(path).stat().st_mtime_ns, os.fsencode(path)))
    with suppress(OSError):
        if entries:
            made_list().parent.mkdir(parents=True, exist_ok=True)
            with made_list().open("ab", buffering=0) as file:
                file.write(b"".join(entries))


class Made:
    """The list as it is now."""

    def __init__(self) -> None:
        self.ever: dict[str, int] = {}
        with suppress(OSError, ValueError):
            for entry in made_list().read_bytes().split(b"\0")[:-1]:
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
