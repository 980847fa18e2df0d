"""A warm process's preloader, and what its imports did, which counts for each trial that it forks.

A trial starts the preloader, which so has that trial's filter for good. Later trials' supervisors
listen to that filter too.
"""

import os
import socket
from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from stat import S_ISDIR
from typing import NamedTuple

import psutil

from engine.sandbox import guard
from engine.sandbox.startup import engine_forks, engine_watch
from engine.sandbox.view import absolute
from engine.sandbox.watch import Watch

Entry = tuple[str, int, str, str]
"""Of the journal."""

_NO_FILES = ("/proc/", "/sys/", "/dev/")
_OF_THE_MACHINE = {"ldconfig", "lscpu", "uname"}
"""These programs print the same each time. `ctypes` finds libraries by the first."""
_ONLY_READING = (
    guard.OPEN,
    guard.STAT,
    guard.LOOK,
    guard.RUN,
    engine_watch.SCANNED,
    engine_watch.SOUGHT,
)


class Restart(Exception):
    """The trial must begin again in a fresh folder, with fewer imports made for it."""


class Loaded(NamedTuple):
    """What a preloader has done."""

    process: int
    imports: int = 0
    printed: tuple[bytes, bytes] = (b"", b"")


@dataclass
class _Preloader:
    command: Hashable
    channel: socket.socket
    listener: guard.Listener
    loaded: Loaded | None = None
    process: psutil.Process | None = None
    is_loading: bool = True
    has_started: bool = False
    heard: list[guard.Call | Entry] = field(default_factory=list)
    marks: dict[tuple[str, bool], object] = field(default_factory=dict)
    """Each path that it has named, with whether it listed it, to what was there."""
    looks: set[Hashable] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    programs: dict[int, str] = field(default_factory=dict)
    """What its children have run, by their numbers."""


class Preloads:
    """A `command` is all that a preloader starts with, and a `script` the part that is imports."""

    def __init__(self) -> None:
        self._kept: _Preloader | None = None
        self._limits: dict[Hashable, int] = {}
        self._compiling: set[Hashable] = set()

    @property
    def process(self) -> psutil.Process | None:
        return self._kept.process if self._kept else None

    @property
    def listener(self) -> guard.Listener | None:
        return self._kept.listener if self._kept else None

    # What the trial's process asks for

    def limit(self, script: Hashable) -> int | None:
        """How many of its imports can be made beforehand, if that is known."""
        return self._limits.get(script)

    def set_limit(self, script: Hashable, imports: int) -> None:
        self._limits[script] = imports

    def wants_compiler(self, script: Hashable) -> bool:
        return script in self._compiling

    def want_compiler(self, script: Hashable) -> None:
        self._compiling.add(script)

    def restart(self, script: Hashable, imports: int) -> None:
        self._limits[script] = imports
        self.drop()
        raise Restart

    def begin_loading(self) -> None:
        assert self._kept
        self._kept.is_loading = True

    def fault(self) -> str:
        """What the imports have done that they would have to do for each trial, if anything."""
        kept = self._kept
        assert kept
        if set(kept.programs.values()) - _OF_THE_MACHINE:
            return "runs a program"
        return "writes a file" if any(map(os.path.isfile, kept.written)) else ""

    def end_loading(self, loaded: Loaded) -> None:
        kept = self._kept
        assert kept
        written = tuple(f"{path}/" for path in kept.written)
        for path, is_listed in kept.marks:
            if f"{path}/".startswith(written):
                kept.marks[path, is_listed] = _mark(path, is_listed)
        kept.process = kept.process or psutil.Process(loaded.process)
        kept.loaded, kept.is_loading = loaded, False

    # What the supervisor does

    def find(self, command: Hashable, watch: Watch) -> Loaded | None:
        """If the one that is kept would do all the same again, `watch` hears what it did."""
        kept = self._kept
        if not (
            kept
            and kept.command == command
            and _lives(kept.process)
            and all(_mark(*name) == mark for name, mark in kept.marks.items())
        ):
            self.drop()
            return None
        for event in kept.heard:
            with suppress(OSError, ValueError):
                watch.hear(event) if isinstance(event, guard.Call) else watch.hear_python(*event)
        watch.pass_over(kept.programs)
        return kept.loaded

    def keep(self, command: Hashable, channel: int, listener: guard.Listener) -> None:
        """What this trial starts next is the preloader."""
        self._kept = _Preloader(command, socket.socket(fileno=channel), listener)

    def connect(self, descriptors: list[int]) -> None:
        assert self._kept
        with suppress(OSError):  # the trial then finds its socket closed
            engine_forks.send(self._kept.channel, None, descriptors)
        for descriptor in descriptors:
            os.close(descriptor)

    @property
    def is_loading(self) -> bool:
        return bool(self._kept and self._kept.is_loading)

    def note(self, event: guard.Call | Entry, watch: Watch, is_news: bool) -> None:
        """Of the thousands of calls about installed files, only the `news` need be heard again."""
        kept = self._kept
        assert kept
        if isinstance(event, guard.Call):
            kind, named, flags, process = event
        else:
            kind, named, flags, process = event[0], [event[2:]], 0, 0
        if kind in (engine_watch.VARIABLE, engine_watch.JOINED):
            kept.heard.append(event)
            return
        if kind in (guard.STAT, guard.LOOK) and not is_news and process not in kept.programs:
            if (look := (kind, named[0], flags)) in kept.looks:
                return
            kept.looks.add(look)
        paths = [path for path in (absolute(*one) for one in named) if not watch.is_own(path)]
        is_open = kind == guard.OPEN
        writes = flags & guard.WRITING if is_open else kind not in _ONLY_READING
        if kind == guard.RUN:
            if kept.has_started:  # the first program is the preloader itself
                kept.programs[process] = named[0][1].rpartition("/")[2]
            kept.has_started = True
            kept.heard.append(event)
        elif process in kept.programs:
            paths *= bool(writes)
        elif paths and (is_news or writes or not all(map(watch.is_installed, paths))):
            kept.heard.append(event)
        for path in (p for p in paths if not p.startswith(_NO_FILES) and "/__pycache__" not in p):
            kept.written.update([path] * bool(writes))
            if (name := (path, is_open and bool(flags & os.O_DIRECTORY))) not in kept.marks:
                kept.marks[name] = _mark(*name)

    def drop(self) -> None:
        """During a trial, whose supervisor closes the listener."""
        kept, self._kept = self._kept, None
        if kept:
            kept.channel.close()
            with suppress(psutil.Error):
                if kept.process:
                    kept.process.kill()

    def close(self) -> None:
        """Between trials."""
        self.leave()
        self.drop()

    def leave(self) -> None:
        """In a fork of the warm process, whose copies would outlast the warm process's own."""
        if self._kept:
            self._kept.channel.close()
            self._kept.listener.close()


def _lives(process: psutil.Process | None) -> bool:
    with suppress(psutil.Error):
        idle = psutil.STATUS_ZOMBIE, psutil.STATUS_STOPPED
        return bool(process and process.is_running() and process.status() not in idle)
    return False


def _mark(path: str, is_listed: bool) -> object:
    try:
        if is_listed:
            return set(os.listdir(path)) - {"__pycache__"}  # noqa: PTH208
        stat = os.stat(path)  # noqa: PTH116
    except (OSError, ValueError):
        return None
    return S_ISDIR(stat.st_mode) or (stat.st_ino, stat.st_size, stat.st_mtime_ns, stat.st_ctime_ns)
