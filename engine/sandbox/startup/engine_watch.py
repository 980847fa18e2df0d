"""What only a Python process can tell its trial's watch, and what it must be spared there.

It tells which variables it reads, which listings are the import system's, and which modules it
looks for. Where the kernel does not watch, it also tells which files it opens. An entry in the
journal is a letter, a number, a folder and a name. This runs under any Python from 3.7.
"""

from __future__ import annotations

import builtins
import io
import marshal
import os
import posix
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator
    from typing import Any

SETTINGS = "ENGINE_WATCH"
BETWEEN = "\x1f"
VARIABLE, SCANNED, SOUGHT, JOINED = "VSMJ"
"""Other letters are the guard's."""
EVERY = "="
"""Stands for all variables."""
UNHEARD = os.O_NOCTTY | os.O_DSYNC
"""The guard lets a read with these flags pass, since the journal has it."""

_MANY_FILES = 1000
_SCANNERS = ("importlib", "_frozen_importlib", "pkg_resources", "zipimport")
"""They list every folder on sys.path."""
_PASSERS = (
    "subprocess",
    "multiprocessing",
    "os",
    "tqdm",
    "fsspec",
    "wandb",
    "mlflow",
    "git",
    "ray",
)
"""They go through all variables to hand them on, or to find their own."""
_BETWEEN_FRAMES = (__name__, "_collections_abc", "collections.abc")
_EVENTS = {
    "os.listdir": "o", "os.scandir": "o", "open": "o", "import": "o", "os.mkdir": "m",
    "os.remove": "r", "os.rename": "n", "os.truncate": "c", "os.chdir": "L",
}  # fmt: skip
_NOT_RETRIED = (
    *("stat", "lstat", "listdir", "scandir", "mkdir", "rmdir", "unlink", "remove", "rename"),
    *("replace", "link", "symlink", "readlink", "chdir", "chmod", "utime"),
)

_open, _stat = io.open, os.stat
current: Journal | None = None


class Journal:
    def __init__(self, settings: dict[str, Any]) -> None:
        self.is_guarded: bool = settings["is_guarded"]
        self.links: set[int] = settings["links"]
        """The inodes of the links that stand for the user's real folders."""
        self.above_links: set[str] = settings["above_links"]
        self.live: str = settings["live"]
        self.top: str = settings["top"]
        self.settings_file: str = settings["file"]
        self.told: set[str] = set()
        self.opened = 0
        self._pipe = os.open(settings["journal"], os.O_RDWR)

    def tell(self, letter: str, name: Any, number: int = 0) -> None:
        name = name if type(name) is str else os.fsdecode(name)
        start = "" if name[:1] == "/" or letter == VARIABLE else os.getcwd()
        os.write(self._pipe, os.fsencode(f"{letter}{number}{BETWEEN}{start}{BETWEEN}{name}\0"))

    def variable(self, name: str) -> None:
        if name not in self.told:
            self.told.add(name)
            self.tell(VARIABLE, name)

    def in_copy(self, path: Any) -> Any:
        """The trial's own copy of a path in the project, unless it has none."""
        if self.live and isinstance(path, str) and f"{path}/".startswith(f"{self.live}/"):
            copy = self.top + path[len(self.live) :]
            return copy if os.path.realpath(copy) == copy and os.access(copy, os.F_OK) else path
        return path


def start(journal: Journal | None) -> None:
    """Python's audit hooks cannot be removed, so without a journal they only do nothing."""
    global current
    if os.stat is _stat and journal:
        if hasattr(sys, "addaudithook"):
            sys.addaudithook(_hear)
        sys.meta_path.insert(0, _Finder)
        _wrap_calls()
        _wrap_variables()
    current = journal


def join() -> None:
    """In a child process."""
    try:
        with open(os.environ[SETTINGS], "rb") as file:
            journal = Journal(marshal.load(file))
    except (KeyError, OSError, ValueError, EOFError):
        return
    journal.tell(JOINED, f"{sys.executable}={sys.version.split()[0]}", os.getpid())
    sys.path[:] = map(journal.in_copy, sys.path)
    start(journal)


def rejoin() -> None:
    """In a process that outlives a trial, for the next one. What it has told stays told."""
    assert current
    with _open(current.settings_file, "rb") as file:
        later = Journal(marshal.load(file))
    os.dup2(later._pipe, current._pipe, inheritable=False)
    os.close(later._pipe)
    current.links, current.above_links = later.links, later.above_links


def _hear(event: str, arguments: tuple[Any, ...]) -> None:
    journal = current
    if event not in _EVENTS or journal is None:
        return
    try:
        if event in ("os.listdir", "os.scandir"):
            folder = "." if arguments[0] is None else arguments[0]
            if _is_scan(sys._getframe(1)):
                journal.tell(SCANNED, folder)
            elif not journal.is_guarded:
                journal.tell("o", folder)
        elif not journal.is_guarded:
            _tell_call(journal, event, arguments)
        elif event == "open":
            journal.opened += 1
            if journal.opened == _MANY_FILES and builtins.open is _open:
                builtins.open = io.open = _Call(_open, _open_unheard)
    except (OSError, TypeError, ValueError):
        pass  # the call itself then says what is wrong


def _tell_call(journal: Journal, event: str, arguments: tuple[Any, ...]) -> None:
    if event == "os.rename":
        journal.tell("s", arguments[0])
        journal.tell("o", arguments[1], os.O_WRONLY | os.O_TRUNC)
    elif event == "import":  # of an extension, which native code opens
        journal.tell("o", arguments[1])
    elif event not in ("os.mkdir", "os.remove") or arguments[-1] in (-1, None):
        journal.tell(_EVENTS[event], arguments[0], arguments[2] if event == "open" else 0)


def _is_scan(frame: Any) -> bool:
    between = ("pathlib", "os", "glob", __name__)
    while frame and frame.f_globals.get("__name__", "").startswith(between):
        frame = frame.f_back
    return bool(frame) and frame.f_globals.get("__name__", "").startswith(_SCANNERS)


class _Finder:
    """The first. An editable install, or a path that is written out, leads to the trial's copy."""

    @staticmethod
    def find_spec(name: str, path: Any = None, target: Any = None) -> Any:
        journal = current
        if journal is None or name.partition(".")[0] in getattr(sys, "stdlib_module_names", ()):
            return None
        if path is None:
            sys.path[:] = map(journal.in_copy, sys.path)
        for folder in sys.path if path is None else path:
            if isinstance(folder, str) and "-packages" not in folder and "/lib/py" not in folder:
                journal.tell(SOUGHT, os.path.join(folder, name.rpartition(".")[2]))
        later = sys.meta_path[sys.meta_path.index(_Finder) + 1 :] if path is None else []
        for finder in (finder for finder in later if hasattr(finder, "find_spec")):
            spec = finder.find_spec(name, path, target)
            if spec is not None and journal.in_copy(spec.origin) != spec.origin:
                from importlib.util import spec_from_file_location

                return spec_from_file_location(name, journal.in_copy(spec.origin))
            if spec is not None:
                return spec
        return None


class _Call:
    """Stands for a built-in function. Like one, it is no method when a class holds it."""

    def __init__(self, original: Any, through: Callable[..., Any]) -> None:
        self.__wrapped__, self._through, self.__doc__ = original, through, original.__doc__
        self.__name__ = self.__qualname__ = original.__name__
        self.__module__ = "io" if original is _open else "os"

    def __call__(self, *arguments: Any, **options: Any) -> Any:
        return self._through(self.__wrapped__, *arguments, **options)

    def __reduce__(self) -> str:
        return str(self.__name__)


def _open_unheard(call: Any, file: Any, mode: str = "r", *rest: Any, **options: Any) -> Any:
    """Waiting for the guard takes longer than opening a small file does."""
    if current and mode in ("rb", "r") and not rest and isinstance(file, (str, os.PathLike)):  # noqa: SIM102
        if "opener" not in options:
            current.tell("o", file)
            options["opener"] = _opener
    return call(file, mode, *rest, **options)


def _opener(path: str, flags: int) -> int:
    return os.open(path, flags | UNHEARD)


def _retried(call: Any, *arguments: Any, **options: Any) -> Any:
    """A signal can end a call that waits for the guard, and Python expects that of none here."""
    while True:
        try:
            return call(*arguments, **options)
        except InterruptedError:
            continue


def _scanned(call: Any, path: Any) -> Any:
    if current:
        current.tell(SCANNED, path)
    return _retried(call, path)


def _stat_through_links(call: Any, path: Any, **options: Any) -> Any:
    journal = current
    if journal and not (journal.is_guarded or isinstance(path, int) or options.get("dir_fd")):
        journal.tell("s", path)
    found = _retried(call, path, **options)
    if journal and found.st_ino in journal.links and found.st_mode >> 12 == 0o12:
        return _retried(_stat, path, dir_fd=options.get("dir_fd"))
    return found


def _scan_through_links(call: Any, path: Any = None) -> Any:
    entries, journal = _retried(call, path), current
    if not (journal and journal.links):
        return entries
    is_above = (
        isinstance(path, int) or os.path.abspath(os.fsdecode(path or ".")) in journal.above_links
    )
    return _Entries(entries, journal.links) if is_above else entries


class _Entries:
    """`os.walk` and `rglob` follow no link, and so must take these for the folders they are."""

    def __init__(self, entries: Any, links: set[int]) -> None:
        self._entries, self._links, self.close = entries, links, entries.close

    def __iter__(self) -> Iterator[Any]:
        return self

    def __next__(self) -> Any:
        entry = next(self._entries)
        return _Linked(entry) if entry.is_symlink() and entry.inode() in self._links else entry

    def __enter__(self) -> _Entries:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class _Linked:
    def __init__(self, entry: Any) -> None:
        self._entry = entry

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._entry, name)
        return (lambda **_: found()) if name in ("is_dir", "is_file", "stat") else found

    def __fspath__(self) -> Any:
        return self._entry.path

    def is_symlink(self) -> bool:
        return False


def _wrap_calls() -> None:
    through = {"stat": _stat_through_links, "lstat": _stat_through_links}
    through["scandir"] = _scan_through_links  # type: ignore[assignment]
    modules = (sys.modules.get(name) for name in ("glob", "pathlib"))
    classes = [c for m in modules if m for c in vars(m).values() if isinstance(c, type)]
    for name in _NOT_RETRIED:
        original = getattr(os, name)
        call = _Call(original, through.get(name, _retried))
        for holder in (os, *(one for one in classes if getattr(one, name, None) is original)):
            setattr(holder, name, call)
        is_unheard = name == "listdir" and not hasattr(sys, "addaudithook")
        setattr(posix, name, _Call(original, _scanned if is_unheard else _retried))  # for imports
        for supported in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            if original in supported:
                supported.add(call)


def _wrap_variables() -> None:
    kind = type(os.environ)
    get, put, each = kind.__getitem__, kind.__setitem__, kind.__iter__
    passing: list[Any] = [None]

    def caller() -> Any:
        frame: Any = sys._getframe(1)
        while frame.f_back and frame.f_globals.get("__name__") in _BETWEEN_FRAMES:
            frame = frame.f_back
        return frame.f_back if frame.f_code.co_name == "copy" and frame.f_back else frame

    def get_item(self: Any, name: Any) -> Any:
        if current and isinstance(name, (str, bytes)) and passing[0] != id(caller().f_code):
            current.variable(os.fsdecode(name))
        return get(self, name)

    def set_item(self: Any, name: Any, value: Any) -> None:
        put(self, name, value)
        if current:
            current.told.add(os.fsdecode(name))

    def each_name(self: Any) -> Any:
        frame = caller()
        if frame.f_globals.get("__name__", "").partition(".")[0] in _PASSERS:
            passing[0] = id(frame.f_code)
        elif current:
            current.variable(EVERY)
        return each(self)

    kind.__getitem__, kind.__setitem__, kind.__iter__ = get_item, set_item, each_name  # type: ignore[method-assign]
