"""The two ends of a trial's watch: in the trial's process, and in that process's parent.

The parent is under no filter, so it hears the trial's calls, and does engine's own scans for it.
"""

import fcntl
import marshal
import os
import select
import shutil
import sys
import tempfile
import threading
from collections.abc import Callable, Collection, Hashable, Iterator, Sequence
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from multiprocessing.reduction import recv_handle, send_handle
from pathlib import Path
from typing import Any, TypeVar

from engine.sandbox import doubts, guard
from engine.sandbox.folder import Differences, Folder
from engine.sandbox.preloads import Entry, Loaded, Preloads, Restart
from engine.sandbox.reads import Seen
from engine.sandbox.startup import engine_watch
from engine.sandbox.watch import Guarding, Watch

T = TypeVar("T")

_DRAIN_MILLISECONDS = 50
_PIPE_BYTES = 2**20


class Supervisor:
    """The parent's end."""

    def __init__(self, trial: Connection, preloads: Preloads) -> None:
        self._trial, self._preloads = trial, preloads
        self._poll = select.poll()
        self._listener: guard.Listener | None = None
        self._listeners: dict[int, guard.Listener] = {}
        """The trial's own, and that of a preloader which an earlier trial has started."""
        if preloads.listener:
            self._listen_to(preloads.listener)
        self._watch: Watch | None = None
        self._journal, self._unended, self._folder = -1, b"", ""
        self._has_heard = False

    def serve(self, until: Collection[int]) -> int:
        """Returns the first of these descriptors that is ready. Raises what stops the trial."""
        for descriptor in (*until, *[self._trial.fileno()] * (not self._trial.closed)):
            self._poll.register(descriptor, select.POLLIN)
        calls = 0
        while True:
            ready = self._poll.poll(_DRAIN_MILLISECONDS if self._watch else None)
            if not ready or (calls := calls + 1) % 1000 == 0:
                self._catch_up()
            for descriptor, events in ready:
                if listener := self._listeners.get(descriptor):
                    self._hear(listener) if events & select.POLLIN else self._drop(descriptor)
                elif descriptor in until:
                    return descriptor
                elif descriptor == self._journal:
                    self._drain()
                else:
                    self._answer()

    def close(self) -> None:
        """Once the trial's processes have ended."""
        with suppress(doubts.Doubt, doubts.Unguarded):
            self._drain()
        if self._watch:
            self._watch.end()
            os.close(self._journal)
            shutil.rmtree(self._folder, ignore_errors=True)
        for listener in self._listeners.values():
            listener.forget() if listener is self._preloads.listener else listener.close()
        self._trial.close()

    def _drop(self, descriptor: int) -> None:
        self._poll.unregister(descriptor)

    def _hear(self, listener: guard.Listener) -> None:
        """A read of a file goes on at once, since no result can be stored before it is noted."""
        if (call := listener.receive()) is None:
            return
        is_held, error = not call.only_reads_a_file, 0
        if not is_held:
            listener.answer()
        if self._watch is None:
            self._has_heard |= call.paths == [("", os.devnull)]
        else:
            if is_held:
                self._drain()
            is_preloaders = self._preloads.is_loading and not self._watch.is_muted(call.process)
            facts = self._watch.facts() if is_preloaders else 0
            try:  # noqa: SIM105 - this runs for every call
                error = self._watch.hear(call)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                pass
            if is_preloaders:
                self._preloads.note(call, self._watch, self._watch.facts() != facts)
        if is_held:
            listener.answer(error)

    def _catch_up(self) -> None:
        self._drain()
        if self._listener and self._watch:
            for listener in self._listeners.values():
                listener.forget()
            self._watch.forget_processes()

    def _drain(self) -> None:
        while self._watch:
            try:
                news = os.read(self._journal, 2**16)
            except BlockingIOError:
                return
            entries, _, self._unended = (self._unended + news).rpartition(b"\0")
            for entry in filter(None, os.fsdecode(entries).split("\0")):
                with suppress(OSError, ValueError):
                    head, start, name = entry.split(engine_watch.BETWEEN, 2)
                    self._hear_python(self._watch, (head[0], int(head[1:]), start, name))

    def _hear_python(self, watch: Watch, entry: Entry) -> None:
        facts = watch.facts() if self._preloads.is_loading else None
        watch.hear_python(*entry)
        if facts is not None:
            self._preloads.note(entry, watch, watch.facts() != facts)

    def _answer(self) -> None:
        try:
            function, arguments = self._trial.recv()
        except (EOFError, OSError):
            self._drop(self._trial.fileno())
            self._trial.close()
            return
        self._drain()
        answer: tuple[Any, Exception | None]
        try:
            owner: dict[str, list[Any]] = {"Supervisor": [self], "Watch": [self._watch]}
            owner["Preloads"] = [self._preloads]
            first = owner.get(getattr(function, "__qualname__", "").partition(".")[0], [])
            answer = function(*first, *arguments), None
        except (doubts.Doubt, doubts.Unguarded, Restart):
            raise
        except Exception as error:
            answer = None, error
        with suppress(OSError):
            self._trial.send(answer)

    def listen(self) -> None:
        self._listener = guard.Listener(recv_handle(self._trial))
        self._listen_to(self._listener)

    def _listen_to(self, listener: guard.Listener) -> None:
        self._listeners[listener.descriptor] = listener
        self._poll.register(listener.descriptor, select.POLLIN)

    def find_preloader(self, command: Hashable) -> Loaded | None:
        assert self._watch
        return self._preloads.find(command, self._watch)

    def keep_preloader(self, command: Hashable) -> None:
        assert self._listener
        self._preloads.keep(command, recv_handle(self._trial), self._listener)

    def connect_preloader(self) -> None:
        """It is handed a socket, and the pipes for the command's output."""
        self._preloads.connect([recv_handle(self._trial) for _ in range(3)])

    def has_heard(self) -> bool:
        return self._has_heard

    def watch(self, folder: Folder, import_paths: Sequence[str], guarding: Guarding) -> str:
        """Returns the path of its journal, a pipe, which not every disk can hold."""
        self._folder = tempfile.mkdtemp(prefix="engine-watch-")
        os.mkfifo(journal := f"{self._folder}/journal", 0o600)
        self._journal = os.open(journal, os.O_RDWR | os.O_NONBLOCK)
        with suppress(AttributeError, OSError):
            fcntl.fcntl(self._journal, fcntl.F_SETPIPE_SZ, _PIPE_BYTES)
        if guarding.problem:
            self._poll.register(self._journal, select.POLLIN)
        self._watch = Watch(folder, import_paths, guarding)
        return journal


class Watched:
    """The trial's end. Until `watching`, and without `start`, nothing that it reads counts."""

    def __init__(self, parent: Connection) -> None:
        self._parent, self._lock = parent, threading.Lock()
        self._guarding = Guarding("it was not asked to")
        self._journal: engine_watch.Journal | None = None
        self._state = False, False
        self._muting: object = None
        self._modules = 0
        self.keyed: tuple[str, ...] = ()
        """Where the data lies that is in the trial's key."""

    def guard(self, problem: str) -> str:
        """Unless there is a known `problem`. Returns why the guard was not seen to work."""
        try:
            if problem:
                raise guard.Unavailable(problem)
            listener, allows_setuid = guard.install()
            self.ask(Supervisor.listen, handing=[listener])
            os.close(listener)
            os.close(os.open(os.devnull, os.O_RDONLY))
            if not self.ask(Supervisor.has_heard):
                raise guard.Unavailable("a trial's memory cannot be read here")
            self._guarding = Guarding("", allows_setuid)
        except guard.Unavailable as error:
            self._guarding = Guarding(str(error))
        return self._guarding.problem

    def start(self, folder: Folder, import_paths: Sequence[str]) -> None:
        """Python processes that this one starts then keep the same journal."""
        links = [folder.top / link for link in folder.standing_for_folders()]
        settings = {
            "journal": self.ask(Supervisor.watch, folder, import_paths, self._guarding),
            "is_guarded": not self._guarding.problem,
            "links": {link.lstat().st_ino for link in links},
            "above_links": {str(link.parent) for link in links},
            "live": "" if folder.project.in_place else str(folder.live),
            "top": str(folder.top),
            "file": str(file := folder.own / "settings"),
        }
        file.write_bytes(marshal.dumps(settings, 2))
        self._journal = journal = engine_watch.Journal(settings)
        self._tell_state(watching=False, only_code=False)
        startup = str(Path(engine_watch.__file__).parent)
        for name, first in (("PYTHONPATH", [startup]), ("PATH", [])):
            paths = map(journal.in_copy, os.environ.get(name, "").split(os.pathsep))
            os.environ[name] = os.pathsep.join(filter(None, dict.fromkeys([*first, *paths])))
        os.environ[engine_watch.SETTINGS] = str(file)
        if self._guarding.problem and not folder.project.in_place:  # a repository above is real
            os.environ["GIT_CEILING_DIRECTORIES"] = str(folder.top.parent)

    @property
    def is_guarded(self) -> bool:
        return bool(self._journal) and not self._guarding.problem

    def ask(self, function: Callable[..., T], *arguments: Any, handing: Sequence[int] = ()) -> T:
        """Calls it in the parent: a method of `Watch`, or any function that pickles."""
        with self._lock:
            self._parent.send((function, arguments))
            for descriptor in handing:
                send_handle(self._parent, descriptor, os.getppid())
            answer, error = self._parent.recv()
        if error:
            raise error
        return answer

    def tell(self, function: Callable[..., T], *arguments: Any) -> T | None:
        """As `ask`, if there is a watch."""
        return self.ask(function, *arguments) if self._journal else None

    @contextmanager
    def watching(self, watching: bool = True, only_code: bool = False) -> Iterator[None]:
        before = self._state
        self._tell_state(watching, only_code)
        try:
            yield
        finally:
            self._tell_state(*before)

    def seen(self, is_alone: bool, with_modules: bool) -> tuple[Seen, Differences] | None:
        """`with_modules` if the method runs in this process."""
        modules: list[str] = []
        if self._journal and with_modules and self._modules != len(sys.modules):
            self._modules, modules = (
                len(sys.modules),
                [n for n in [*sys.modules] if n.count(".") < 3],
            )
            for name in (name for name in modules if "." not in name):  # an editable library's
                file = getattr(sys.modules.get(name), "__dict__", {}).get("__file__")
                if isinstance(file, str) and file[:1] == "/" and "/lib/python" not in file:
                    self._tell_files_of(name)
        return self.tell(Watch.seen, is_alone, modules)

    def _tell_files_of(self, package: str) -> None:
        assert self._journal
        for name, module in list(sys.modules.items()) if package != "engine" else ():
            file = name.startswith(package) and getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file[:1] == "/":
                self._journal.tell(guard.STAT, file)

    def _tell_state(self, watching: bool, only_code: bool) -> None:
        self._state, is_muted = (watching, only_code), only_code or not watching
        muting = threading.get_native_id() * is_muted, only_code, self.keyed
        if self._journal and muting != self._muting:
            self._muting = muting
            self.ask(Watch.mute, *muting)
            engine_watch.start(None if is_muted else self._journal)
