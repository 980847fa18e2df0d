"""Noting what a process reads and writes, in a journal that all of a trial's processes share.

An entry is a letter, a time, a space, a path and a NUL. The letter is upper case if the path was
given as a relative one. This runs inside every `open`, so it keeps to strings.
"""

import marshal
import os
import sys
import time
from typing import Any
from zlib import crc32

SETTINGS = "ENGINE_WATCH"

READ, LISTED, DESCENDED, FOUND, MISSED, WROTE, APPENDED, VARIABLE = "rldfmwav"

_WRITING = os.O_WRONLY | os.O_RDWR
_SCANNERS = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport")
"""They list every folder on sys.path."""
_WALKERS = ("walk", "_walk", "_iterate_directories")
"""Of `os.walk` and `Path.rglob`, which follow no link."""
_STARTS = ("subprocess.Popen", "os.exec", "os.posix_spawn")
_EVENTS = {"open", "os.listdir", "os.scandir", "os.rename", "os.truncate", "os.system", *_STARTS}

_stat = os.stat
current: "Watch | None" = None


class Watch:
    def __init__(self, settings: dict[str, Any]) -> None:
        """`places` are (prefix, whether it counts), longest first, and the first match decides."""
        self.places: list[tuple[str, bool]] = settings["places"]
        self.keyed: tuple[str, ...] = settings["keyed"]
        """Data that is in the key, so that reading it need not be noted."""
        self.only_code = False
        self.seen: set[Any] = set()
        self._settings = settings
        self._journal = os.open(settings["journal"], os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        self._heard = os.fstat(self._journal).st_size

    def close(self) -> None:
        os.close(self._journal)

    def counts(self, path: str) -> bool:
        for prefix, counts in self.places:
            if path.startswith(prefix):
                return counts
        return True

    def note(self, letter: str, given: Any) -> None:
        if isinstance(given, int):
            return
        given = os.fsdecode(given)
        path = os.path.abspath(given)
        if path.endswith(".pyc") and "/__pycache__/" in path:
            folder, _, name = path.rpartition("/__pycache__/")
            path = f"{folder}/{name.partition('.')[0]}.py"
        if not self.counts(path + "/") or "/.git/" in path + "/" or "/__pycache__" in path:
            return
        if (self.only_code or (path + "/").startswith(self.keyed)) and not path.endswith(".py"):
            return
        self._enter(letter, path, given)

    def before_writing(self, given: Any, flags: int) -> None:
        if isinstance(given, int):
            return
        given = os.fsdecode(given)
        if self._settings["links"] and not flags & os.O_EXCL:
            self._break_link(os.path.realpath(given), keep=not flags & os.O_TRUNC)
        folder, name = os.path.split(os.path.abspath(given))
        if not self.counts(f"{folder}/{name}/") or "/__pycache__" in folder:
            return
        path = os.path.join(folder, name)
        if not flags & (os.O_TRUNC | os.O_APPEND | os.O_EXCL) and flags & os.O_RDWR:
            self.note(READ, given)
        self._enter(APPENDED if flags & os.O_APPEND else WROTE, path, given)
        if path.startswith(self._settings["data"] + self.keyed) and not os.path.lexists(path):
            for made in self._settings["made"]:
                self._append(made, b"0 %s\0" % os.fsencode(os.path.realpath(path)))

    def read_variable(self, name: str, value: str | None) -> None:
        if (VARIABLE, name) not in self.seen:
            self.seen.add((VARIABLE, name))
            os.write(self._journal, os.fsencode(f"{VARIABLE}0 {name}={mark_of(name, value)}\0"))

    def catch_up(self) -> None:
        """So that a DataLoader's workers do not enter again, each epoch, what the last ones did."""
        descriptor = os.open(self._settings["journal"], os.O_RDONLY)
        try:
            news = os.pread(descriptor, os.fstat(descriptor).st_size - self._heard, self._heard)
        finally:
            os.close(descriptor)
        self._heard += news.rfind(b"\0") + 1
        for entry in os.fsdecode(news).split("\0")[:-1]:
            self.seen.add((entry[0], entry.partition(" ")[2]))

    def is_draft(self, path: Any) -> bool:
        """Whether it is the copy that is about to replace a link."""
        return os.fsdecode(path).startswith(f"{self._settings['journal']}.")

    def _enter(self, letter: str, path: str, given: str) -> None:
        letter = letter if given.startswith("/") else letter.upper()
        if (letter, path) not in self.seen:
            self.seen.add((letter, path))
            os.write(self._journal, os.fsencode(f"{letter}{time.time_ns()} {path}\0"))

    def _break_link(self, path: str, keep: bool) -> None:
        """A large file of the project is a link to the user's own, whatever its name is by now."""
        if path.startswith(self._settings["live"]) or not os.path.lexists(path):
            return
        if ((stat := _stat(path)).st_dev, stat.st_ino) not in self._settings["links"]:
            return
        draft = f"{self._settings['journal']}.{os.urandom(6).hex()}"
        with open(draft, "xb") as own, open(path if keep else os.devnull, "rb") as original:
            while part := original.read(1 << 24):
                own.write(part)
        os.chmod(draft, stat.st_mode & 0o777)
        os.utime(draft, ns=(stat.st_atime_ns, stat.st_mtime_ns))
        os.replace(draft, path)

    @staticmethod
    def _append(file: str, content: bytes) -> None:
        os.makedirs(os.path.dirname(file), exist_ok=True)
        with open(file, "ab", buffering=0) as stream:
            stream.write(content)


def mark_of(name: str, value: str | None) -> str:
    """Enough to see a variable's change by, and far too little to find its value from."""
    return f"{crc32(repr((name, value)).encode()) % 2**16:04x}"


def start(watch: Watch | None) -> None:
    """Python's audit hooks cannot be removed, so without a watch they only do nothing."""
    global current
    if os.stat is _stat and watch:
        sys.addaudithook(_hear)
        sys.meta_path.append(_NotFound)
        os.register_at_fork(before=lambda: current.catch_up() if current else None)
        _wrap_stat()
        _wrap_variables()
    current = watch


def join() -> None:
    """In a child process."""
    try:
        with open(os.environ[SETTINGS], "rb") as file:
            settings = marshal.load(file)
    except (KeyError, OSError, ValueError, EOFError):
        return
    own = [os.path.dirname(os.__file__), *(p for p in sys.path if p.endswith("-packages"))]
    places = [*settings["places"], *((f"{folder}/", False) for folder in own)]
    start(Watch(settings | {"places": sorted(places, key=lambda place: -len(place[0]))}))


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    if event not in _EVENTS or (watch := current) is None:
        return
    try:
        if event == "open":
            if arguments[2] & _WRITING:
                watch.before_writing(arguments[0], arguments[2])
            else:
                watch.note(READ, arguments[0])
        elif event in ("os.listdir", "os.scandir"):
            if not _is_scan(sys._getframe(1)):
                watch.note(LISTED, folder := "." if arguments[0] is None else arguments[0])
                if _is_walk(sys._getframe(1)):
                    watch.note(DESCENDED, folder)
        elif event == "os.rename":
            if not watch.is_draft(arguments[0]):
                watch.note(READ, arguments[0])
                watch.before_writing(arguments[1], os.O_EXCL)
        elif event == "os.truncate":
            watch.before_writing(arguments[0], os.O_WRONLY)
        else:  # a program that is not Python shows only what it is given
            words = arguments[0] if event == "os.system" else arguments[1]
            for word in [words] if isinstance(words, str | bytes | os.PathLike) else words:
                for part in {os.fsdecode(word), *os.fsdecode(word).replace("=", " ").split()}:
                    if os.access(part := part.strip("'\"<"), os.R_OK) and os.path.isfile(part):
                        watch.note(READ, part)
    except (OSError, TypeError, ValueError):
        pass  # the call itself then says what is wrong


def _is_scan(frame: Any) -> bool:
    while frame and frame.f_globals.get("__name__", "").startswith(("pathlib", "os", "glob")):
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__", "").startswith(_SCANNERS)


def _is_walk(frame: Any) -> bool:
    return any(f and f.f_code.co_name in _WALKERS for f in (frame, frame.f_back))


class _NotFound:
    """The last finder, which is asked only for a module that is nowhere."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> None:
        if watch := current:
            for folder in filter(lambda folder: isinstance(folder, str), path or sys.path):
                for end in (".py", "/__init__.py"):
                    watch.note(MISSED, os.path.join(folder, name.rpartition(".")[2] + end))


def _wrap_stat() -> None:
    """`exists` raises no audit event."""

    def stat(path: Any, *, dir_fd: Any = None, follow_symlinks: bool = True) -> os.stat_result:
        watch = current if dir_fd is None and follow_symlinks else None
        try:
            found = _stat(path, dir_fd=dir_fd, follow_symlinks=follow_symlinks)
        except (FileNotFoundError, NotADirectoryError):
            if watch:
                watch.note(MISSED, path)
            raise
        if watch:
            watch.note(FOUND, path)
        return found

    for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
        supported.add(stat)
    stat.__module__, stat.__qualname__ = "os", "stat"
    os.stat = stat


def _wrap_variables() -> None:
    kind = type(os.environ)
    get, put, each = kind.__getitem__, kind.__setitem__, kind.__iter__
    copying: list[Any] = [None]

    def caller() -> Any:
        """The frame that asked, unless it is going through all variables."""
        frame: Any = sys._getframe(2)
        while frame and frame.f_globals.get("__name__") in (
            "os",
            "_collections_abc",
            "collections.abc",
        ):
            if frame.f_code.co_name in ("__iter__", "copy", "get_exec_path"):
                return None
            frame = frame.f_back
        return frame

    def get_item(self: Any, name: str) -> str:
        value = None
        try:
            return (value := get(self, name))
        finally:
            if (watch := current) and isinstance(name, str) and (frame := caller()):
                file = frame.f_code.co_filename
                is_own = file[0] != "<" and watch.counts(os.path.abspath(file))
                if is_own and copying[0] != (id(frame), frame.f_lasti):
                    watch.read_variable(name, value)

    def set_item(self: Any, name: str, value: str) -> None:
        put(self, name, value)
        if current:
            current.seen.add((VARIABLE, name))

    def each_name(self: Any) -> Any:
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in (
            "_collections_abc",
            "collections.abc",
        ):
            frame = frame.f_back
        copying[0] = id(frame), frame.f_lasti
        return each(self)

    kind.__getitem__, kind.__setitem__, kind.__iter__ = get_item, set_item, each_name  # type: ignore[method-assign]
