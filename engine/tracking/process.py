"""Keeping MLflow level with the store, from a process of its own beside the driver.

MLflow is slow to import, slow to write and sometimes away, and none of that may hold up training.
"""

import gc
import logging
import os
import random
import signal
import subprocess
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass, field
from importlib import import_module
from importlib.util import find_spec
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from engine.method import find_method
from engine.spec.settings import nest, validate
from engine.spec.writer import spec_text
from engine.store import Result, Snapshot, Store
from engine.store.claims import Claims, driving
from engine.store.files import redact
from engine.store.sweeps import load_snapshot
from engine.store.trials import read_weights
from engine.tables import report_artifacts
from engine.tracking.database import open_client, tracking_uri

SYNC_SECONDS = 10

log = logging.getLogger(__name__)


@dataclass
class Mirrored:
    """How the last pass went."""

    experiment_id: str | None = None
    parents: dict[str, str] = field(default_factory=dict)
    """Cell id to its parent run."""
    warnings: list[str] = field(default_factory=list)
    server: str | None = None
    """Where a cluster wrote it, if not to this machine's tracking URI."""


class SweepMirror:
    def __init__(self, store: Store, name: str, claims: Claims) -> None:
        self._store = store
        self._name = name
        self._claims = claims
        self._mirror: Any = None
        self._warnings: dict[str, None] = {}

    def open(self) -> None:
        from engine.tracking.sync import Mirror

        if self._mirror is None:
            self._client = open_client(tracking_uri(self._store))
            self._mirror = Mirror(self._client, self._store, self._name)

    def sync(self, final: bool) -> Mirrored:
        try:
            self.open()
            with self._turn():
                snapshot = load_snapshot(self._store, self._name)
                parents = self._mirror.sync(
                    snapshot,
                    (lambda: self._artifacts(snapshot)) if final else None,
                    self._log_model if snapshot.sweep.spec.get("log_models") else None,
                )
        except Exception as error:
            _log_error("MLflow was not brought up to date.")
            self._mirror = None
            cause = (redact(str(error)).strip() or type(error).__name__).splitlines()[0][:300]
            warning = (
                f"MLflow at {tracking_uri(self._store)} is not up to date ({cause}). The results "
                "are in the store, and the next `engine sweep` or `engine ui` catches it up."
            )
            return Mirrored(warnings=[redact(warning)])
        return Mirrored(self._mirror.experiment_id, parents, list(self._warnings))

    @contextmanager
    def _turn(self) -> Iterator[None]:
        claim = [f"mlflow/{self._name}"]
        while not self._claims.claim(claim):
            time.sleep(random.uniform(0.5, 2))
        try:
            yield
        finally:
            self._claims.release(claim)

    def _artifacts(self, snapshot: Snapshot) -> dict[str, str]:
        return {
            "spec.yaml": spec_text(snapshot.sweep.spec),
            **report_artifacts(snapshot, self._store),
        }

    def _log_model(self, run_id: str, reference: str, result: Result) -> bool:
        from engine.tracking.models import log_model

        try:
            method = find_method(reference)
            weights = read_weights(self._store, result)
            if method.export is None or weights is None:
                lack = "reports no state" if method.export else "has no export(config, weights)"
                self._warnings[f"log_models: {method.name} {lack}, so no model was logged."] = None
                return True
            config = validate(method.config, nest(method.config, result.config), Path())
            log_model(self._client, run_id, method, config, weights)
        except Exception as error:
            _log_error("A model was not logged.")
            self._warnings[redact(f"log_models: a model of {result.method} failed: {error!r}")] = (
                None
            )
            return False
        return True


def _log_error(sentence: str) -> None:
    """MLflow's errors quote its URI, password and all."""
    log.error("%s\n%s", sentence, redact(traceback.format_exc()))


class NoMirror:
    """Stands in for `MirrorProcess` where MLflow is not installed."""

    def nudge(self) -> None:
        pass

    last_call = nudge

    def finish(self) -> Mirrored:
        warning = "MLflow is not installed, so nothing was mirrored. Once it is, `engine ui` does."
        return Mirrored(warnings=[warning])


def mirroring(
    store: Store, name: str, log_file: Path
) -> "AbstractContextManager[MirrorProcess | NoMirror]":
    if find_spec("mlflow") is None:
        return nullcontext(NoMirror())
    return MirrorProcess(store, name, log_file)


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
            self._process.wait(2)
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

    def finish(self) -> Mirrored:
        self.last_call()
        try:
            return Mirrored(**self._connection.recv())
        except (EOFError, OSError):
            return Mirrored(warnings=["MLflow is not up to date: its writer died. Run this again."])


def _serve(driver: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    gc.set_threshold(100_000)  # collecting would take a fifth of the time of MLflow's imports
    store, name, import_paths = driver.recv()
    sys.path += import_paths
    news, finishing = threading.Event(), threading.Event()

    def listen() -> None:
        with suppress(EOFError, OSError):
            while True:
                if driver.recv() == "finish":
                    finishing.set()
                news.set()
        os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with driving(store, sweep="") as claims:
        mirror = SweepMirror(store, name, claims)
        with suppress(Exception):  # `sync` tries again, and reports
            mirror.open()
        while news.wait() and not finishing.is_set():
            news.clear()
            mirror.sync(final=False)
            import_module("engine.tables.page")  # now, and not while the user waits at the end
            if finishing.wait(SYNC_SECONDS):
                break
        mirrored = mirror.sync(final=True)
    driver.send(vars(mirrored))


if __name__ == "__main__":
    _serve(Connection(int(sys.argv[1])))
