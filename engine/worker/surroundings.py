"""Making this process a trial's: its folder, its imports and its watch."""

import os
import py_compile
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from functools import cached_property, partial
from importlib.util import cache_from_source
from pathlib import Path
from typing import Any, TypeVar

from engine.method.shipped import locate, on_this_node, use_copy
from engine.plan.recipes import Recipe, Recipes
from engine.plan.trial import writer_of
from engine.project.libraries import OWN, loaded_versions, search_path
from engine.sandbox.folder import Differences, Folder
from engine.sandbox.reads import Seen
from engine.sandbox.supervisor import Watched
from engine.sandbox.watch import Watch
from engine.store.data import DataRoot
from engine.store.executions import Event, now
from engine.worker import mlflow_calls
from engine.worker.log_sender import events_file
from engine.worker.task import Context, SentTrial

T = TypeVar("T")


class Interrupted(Exception):
    """The method ended early on a signal that it handled itself, so its result is not whole."""


class Surroundings:
    """For the trials that follow each other in this process."""

    def __init__(self, watch: Watched, folder: Folder, context: Context, is_alone: bool) -> None:
        """If it `is_alone`, no other rank works in its folder."""
        self.watch, self.folder, self.context, self._is_alone = watch, folder, context, is_alone
        if not folder.project.in_place:
            use_copy(folder.project.root, str(folder.top))
        if folder.project.is_own:
            watch.start(folder, self._import_paths)
        self._events = events_file(folder.own).open("ab", buffering=0)
        mlflow_calls.redirect(folder.own, context.environment | context.secrets)
        self.recipes = self.new_recipes()

    def new_recipes(self) -> Recipes:
        data = _KeyedData(self.context.data_root, self.watch)
        return Recipes(data, self.context.environment, makers=self.folder.project.makers)

    def tell(self, key: str, kind: Any, step: int, values: dict[str, Any]) -> None:
        """Adds to the trial's events. A full disk must not end it here."""
        with suppress(OSError):
            self._events.write(Event(key, kind, now(), step, values).line())

    @contextmanager
    def entered(self) -> Iterator[None]:
        sys.path[:] = dict.fromkeys([*self._import_paths, *sys.path])
        os.chdir(self.folder.cwd)
        os.environ["PWD"] = str(self.folder.cwd)
        try:
            yield
        finally:
            mlflow_calls.flush()

    def begin(self, trials: Sequence[SentTrial]) -> None:
        self.watch.tell(Watch.begin, writer_of(trials), search_path())

    def prepare_for(self, recipes: Sequence[Recipe]) -> None:
        methods = {recipe.method.reference: recipe.method for recipe in recipes}.values()
        own = [str(m.folder if (m.folder / "__init__.py").is_file() else m.file) for m in methods]
        named = [text for recipe in recipes for text in _texts(recipe.settings)]
        self.watch.tell(Watch.prepare_for, own, [*named, *self.context.environment.values()])

    def watched(self, watching: bool = True) -> AbstractContextManager[None]:
        return self.watch.watching(watching)

    def differences(self) -> Differences:
        return self.watch.tell(Watch.differences, self._is_alone) or self.folder.differences()

    def seen(self, in_process: bool) -> tuple[Seen, Differences]:
        """Built-in methods read nothing of the user's, and are not watched."""
        found = self.watch.seen(self._is_alone, in_process)
        return found or (Seen(libraries={OWN: loaded_versions()}), self.folder.differences())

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

    def __init__(self, root: Path | str, watch: Watched) -> None:
        super().__init__(root)
        self._watch = watch

    def place(self, given: Path) -> Path:
        path = super().place(given)
        with self._watch.watching(False):
            if (prefix := f"{os.path.realpath(path)}/") not in self._watch.keyed:
                self._watch.keyed += (prefix,)
        return path

    def fetch(self, value: Any) -> None:
        with self._watch.watching(False):
            super().fetch(value)

    def ask(self, subject: Any, question: Callable[[], T], asker: str) -> T:
        if isinstance(subject, Path):  # only engine's own code runs, which the guard would slow
            question = partial(self._watch.ask, question)
        with self._watch.watching(only_code=True):
            return super().ask(subject, question, asker)


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _texts(part)
    elif isinstance(value, str):
        yield value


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
