"""Making this process a trial's: its folder, its imports and its watch."""

import os
import py_compile
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property, wraps
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, TypeVar

from engine.method import Method
from engine.method.imports import after_import
from engine.method.made import Made, note_made
from engine.method.shipped import locate, on_this_node, use_copy
from engine.plan.changes import inputs_of
from engine.plan.recipes import Recipes
from engine.store.data import DataRoot
from engine.store.stints import Event, now
from engine.worker import mlflow_calls
from engine.worker.folder import Differences, Folder
from engine.worker.journal import tell_children, watch_settings
from engine.worker.reads import Reader, Seen
from engine.worker.scribe import events_file
from engine.worker.startup import engine_watch
from engine.worker.task import Context

T = TypeVar("T")


class Interrupted(Exception):
    """The method ended early on a signal that it handled itself, so its result is not whole."""


class Surroundings:
    """For the trials that follow each other in this process."""

    def __init__(self, folder: Folder, context: Context, from_copy: bool) -> None:
        """Without `from_copy`, code comes from the user's own files, where breakpoints are."""
        self.folder, self.context, self._from_copy = folder, context, from_copy
        self._settings = watch_settings(folder, context.store, context.import_paths)
        (folder.own / "journal").write_bytes(b"")
        self._watch = engine_watch.Watch(self._settings)
        self._reader = Reader(folder, context.began_ns)
        self._told: tuple[str, ...] | None = None
        self._modules = 0
        self._events = events_file(folder.own).open("ab", buffering=0)
        mlflow_calls.redirect(folder.own, context.environment | context.secrets)
        self.recipes = self.new_recipes()

    def new_recipes(self) -> Recipes:
        data = _KeyedData(self.context.data_root, self._watch)
        return Recipes(data, self.context.environment, makers=self.folder.project.makers)

    def tell(self, key: str, kind: Any, step: int, values: dict[str, Any]) -> None:
        """Adds to the trial's events. A full disk must not end it here."""
        with suppress(OSError):
            self._events.write(Event(key, kind, now(), step, values).line())

    @contextmanager
    def entered(self) -> Iterator[None]:
        folder, project = self.folder, self.folder.project
        if self._from_copy and not project.in_place:
            use_copy(project.root, str(folder.top))
        sys.path[:] = dict.fromkeys([*self._import_paths, *sys.path])
        os.chdir(folder.cwd)
        os.environ["PWD"] = str(folder.cwd)
        self._reader.next_trial()
        self._watch.seen.clear()
        self._tell_children()
        after_import("torch", _hear_torch_save)
        try:
            yield
        finally:
            mlflow_calls.flush()
            if written := self._reader.written_elsewhere:  # those of them that are new among data
                new = Made(project.makers).ever.keys() & map(os.path.realpath, written)
                note_made(new, project.makers)

    @contextmanager
    def watched(self, watching: bool = True) -> Iterator[None]:
        self._tell_children()
        with _watching(self._watch if watching else None):
            yield

    def count_as_own(self, method: Method) -> None:
        """An installed method's own package is no library."""
        is_lone = not (method.folder / "__init__.py").is_file()
        if not self._watch.counts(place := str(method.file) if is_lone else f"{method.folder}/"):
            self._watch.places.insert(0, (place, True))

    def count_all_as_read(self) -> None:
        """For a program whose reads cannot be seen."""
        project = self.folder.project
        for path, fingerprint in inputs_of(project).items():
            self._reader.seen.put(f"{project.root}/{path}", False, fingerprint)

    def seen(self) -> tuple[Seen, Differences]:
        with self.watched(False):
            if self._modules != len(sys.modules):  # loaded before the watch, or by native code
                self._modules = len(sys.modules)
                for module in list(sys.modules.values()):
                    file = getattr(module, "__dict__", {}).get("__file__")
                    if isinstance(file, str) and file[:1] == "/" and self._watch.counts(file):
                        self._watch.note(engine_watch.READ, file)
            differences = self.folder.differences()
            return self._reader.catch_up(differences), differences

    def compile_modules(self) -> None:
        """For the slot's next trial. The bytecode is checked against its source's hash."""
        top, mode = f"{self.folder.top}/", py_compile.PycInvalidationMode.CHECKED_HASH
        for module in list(sys.modules.values()):
            cached = getattr(module, "__dict__", {}).get("__cached__")
            if isinstance(cached, str) and cached.startswith(top) and not Path(cached).exists():
                file = str(module.__file__)
                if file[len(top) :] in self.folder.entries and cached == cache_from_source(file):
                    with suppress(OSError):
                        py_compile.compile(file, cached, invalidation_mode=mode, quiet=2)

    def _tell_children(self) -> None:
        if self._told != self._watch.keyed:
            self._told = self._watch.keyed
            tell_children(self._settings | {"keyed": self._told})

    @cached_property
    def _import_paths(self) -> list[str]:
        return [self._import_path(path) for path in self.context.import_paths]

    def _import_path(self, path: str) -> str:
        """This process's copy of one of the driver's, unless it is a virtual environment's."""
        inside = f"{path}/".removeprefix(f"{self.folder.project.root}/").rstrip("/")
        if not inside or inside in self.folder.folders:
            return str(locate(Path(path)))
        return str(copy if (copy := on_this_node(path)).exists() else path)


class _KeyedData(DataRoot):
    """What a config names is in the key, and so is what a method reads to give its digest."""

    def __init__(self, root: Path | str, watch: engine_watch.Watch) -> None:
        super().__init__(root)
        self._watch = watch

    def place(self, given: Path) -> Path:
        path = super().place(given)
        if (prefix := f"{os.path.normpath(path)}/") not in self._watch.keyed:
            self._watch.keyed += (prefix,)
        return path

    def fetch(self, value: Any) -> None:
        with _watching(None):
            super().fetch(value)

    def ask(self, subject: Any, question: Callable[[], T], asker: str) -> T:
        with ExitStack() as stack:
            if isinstance(subject, Path):  # only the engine's own code runs
                stack.enter_context(_watching(None))
            stack.callback(setattr, self._watch, "only_code", False)
            self._watch.only_code = True
            return super().ask(subject, question, asker)


@contextmanager
def _watching(watch: engine_watch.Watch | None) -> Iterator[None]:
    before = engine_watch.current
    engine_watch.start(watch)
    try:
        yield
    finally:
        engine_watch.start(before)


@contextmanager
def uninterrupted() -> Iterator[None]:
    """Raises `Interrupted` if Ctrl-C or a termination came, whatever the method made of it."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, telling = socket.socketpair()
    with heard, telling:
        for end in (heard, telling):
            end.setblocking(False)
        before = signal.set_wakeup_fd(telling.fileno(), warn_on_full_buffer=False)
        try:
            yield
        finally:
            signal.set_wakeup_fd(before)
        with suppress(BlockingIOError):
            if {signal.SIGINT, signal.SIGTERM} & set(heard.recv(1 << 20)):
                raise Interrupted


# A forked child's signals, as when a DataLoader ends its workers, are not the trial's.
os.register_at_fork(after_in_child=lambda: signal.set_wakeup_fd(-1))


def _hear_torch_save(torch: Any) -> None:
    """It opens its file in native code."""
    save = torch.save
    if hasattr(save, "engine_hears"):
        return

    @wraps(save)
    def heard(obj: Any, f: Any, *arguments: Any, **options: Any) -> Any:
        if engine_watch.current and isinstance(f, str | os.PathLike):
            with suppress(OSError):
                engine_watch.current.before_writing(f, os.O_TRUNC)
        return save(obj, f, *arguments, **options)

    heard.engine_hears = True  # type: ignore[attr-defined]
    torch.save = torch.serialization.save = heard
