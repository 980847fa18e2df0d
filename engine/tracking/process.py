"""Keeping MLflow level with the store, from a process of its own beside the driver.

MLflow is slow to import, slow to write and sometimes away, and none of that may hold up training.
"""

import gc
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import AbstractContextManager, nullcontext, suppress
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path

from engine.store import Store
from engine.tracking.database import tracking_uri
from engine.tracking.passes import Known, Mirrored, SweepMirror, if_level, mend_after_kill
from engine.tracking.working_copy import network_file

LOOK_SECONDS = 2
_LAST_SECONDS = 4
"""How long the mirror has, once the driver has gone, to end the runs that were running."""


class NoMirror:
    """Stands in for `MirrorProcess` where MLflow is not installed."""

    def nudge(self) -> None:
        pass

    last_call = nudge

    def finish(self, known: Known | None = None) -> Mirrored:
        warning = "MLflow is not installed, so nothing was mirrored. Once it is, `engine ui` does."
        return Mirrored(warnings=[warning])


class LeftToUi(NoMirror):
    """For a database on a network disk, which only `engine ui` writes."""

    def finish(self, known: Known | None = None) -> Mirrored:
        return Mirrored(is_left_to_ui=True)


class LastPass(NoMirror):
    """For a sweep that trains nothing. It starts no process if MLflow is already level."""

    def __init__(self, store: Store, name: str, log_file: Path) -> None:
        self._store, self._name, self._log_file = store, name, log_file

    def finish(self, known: Known | None = None) -> Mirrored:
        if mirrored := if_level(self._store, self._name, known):
            return mirrored
        with MirrorProcess(self._store, self._name, self._log_file) as process:
            return process.finish()


def mirroring(
    store: Store, name: str, log_file: Path, trains: bool
) -> "AbstractContextManager[MirrorProcess | NoMirror]":
    if find_spec("mlflow") is None:
        return nullcontext(NoMirror())
    if network_file(tracking_uri(store)):
        log_file.parent.mkdir(parents=True, exist_ok=True)
        mend_after_kill(store)
        return nullcontext(LeftToUi())
    if trains:
        return MirrorProcess(store, name, log_file)
    return nullcontext(LastPass(store, name, log_file))


class MirrorProcess:
    """The driver's end. Leaving its context without `finish` stops it at once."""

    def __init__(self, store: Store, name: str, log_file: Path) -> None:
        self._connection, theirs = Pipe()
        log_file.parent.mkdir(parents=True, exist_ok=True)
        with log_file.open("a") as output:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-B", "-m", __name__, str(theirs.fileno())],
                pass_fds=[theirs.fileno()],
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=output,
            )
        theirs.close()
        self._connection.send((store, name, [str(Path(path).absolute()) for path in sys.path]))

    def __enter__(self) -> "MirrorProcess":
        return self

    def __exit__(self, *error: object) -> None:
        self._connection.close()
        try:
            self._process.wait(_LAST_SECONDS)
        except subprocess.TimeoutExpired:
            self._process.kill()
            self._process.wait()

    def nudge(self) -> None:
        """Says that the store has news."""
        with suppress(OSError):
            self._connection.send("news")

    def last_call(self) -> None:
        """Says that the store will have no more news, so that the last pass can begin."""
        with suppress(OSError):
            self._connection.send("finish")

    def finish(self, known: Known | None = None) -> Mirrored:
        self.last_call()
        try:
            return Mirrored(**self._connection.recv())
        except (EOFError, OSError):
            return Mirrored(warnings=["MLflow is not up to date: its writer died. Run this again."])


def _serve(driver: Connection) -> None:
    for number in (signal.SIGINT, signal.SIGTERM):  # it ends when the driver does
        signal.signal(number, signal.SIG_IGN)
    gc.set_threshold(100_000)  # collecting would take a fifth of the time of MLflow's imports
    store, name, import_paths = driver.recv()
    sys.path += import_paths
    news, finishing, writing = threading.Event(), threading.Event(), threading.Lock()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                (finishing if driver.recv() == "finish" else news).set()
        try:
            signal.alarm(_LAST_SECONDS)
            if mirror.has_running:
                with writing:
                    mirror.interrupt()
        finally:
            os._exit(0)

    mirror = SweepMirror(store, name)
    threading.Thread(target=listen, daemon=True).start()
    with suppress(Exception):  # `sync` tries again, and reports
        mirror.open()
    mend_after_kill(store)
    with suppress(Exception):
        import_module("engine.tables.page")  # now, and not while the user waits at the end
    news.set()  # of the sweep itself: what it replaces is marked before its first trial starts
    pause = 0.0
    while not finishing.wait(pause):
        began = time.monotonic()
        if has_news := news.is_set():
            news.clear()
        with writing:
            mirror.keep_up(has_news)
        # However many trials run, following them takes a small share of a core.
        pause = min(3 * LOOK_SECONDS, max(LOOK_SECONDS, 20 * (time.monotonic() - began)))
    with writing:
        mirrored = mirror.sync(final=True)
    driver.send(vars(mirrored))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
