"""Passes over one sweep's experiment, which take turns with other writers and never raise."""

import logging
import math
import time
import traceback
from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from engine.method import find_method
from engine.spec.settings import nest, validate
from engine.spec.writer import spec_text
from engine.store import Result, Snapshot, Store
from engine.store.activity import Activity
from engine.store.claims import turn
from engine.store.executions import put_away_abandoned
from engine.store.files import redact
from engine.store.sweeps import load_snapshot, sweep_names
from engine.store.trials import read_weights
from engine.tables import report_artifacts
from engine.tracking.database import experiment_name, follow_move, open_client, tracking_uri
from engine.tracking.held import HeldRuns
from engine.tracking.sync import Mirror
from engine.tracking.working_copy import network_file
from engine.tracking.writers import direct_writer, writer_for

SYNC_SECONDS = 10

Known = Callable[[], Snapshot]
"""Gives the results as the driver has just read them."""

log = logging.getLogger(__name__)


@dataclass
class Mirrored:
    """How the last pass went."""

    experiment_id: str | None = None
    warnings: list[str] = field(default_factory=list)
    server: str | None = None
    """Where a cluster wrote it, if not to this machine's tracking URI."""
    links: dict[str, str] = field(default_factory=dict)
    """To its views, by name, from the server's address on."""
    is_left_to_ui: bool = False
    """Whether no pass was made, as the database is on a network disk."""


class SweepMirror:
    def __init__(self, store: Store, name: str, turns: Store | None = None) -> None:
        """Writers take turns through `store`, or through `turns` if that cannot be written."""
        self._store = store
        self._name = name
        self._turns = turns or store
        self._mirror: Mirror | None = None
        self._warnings: dict[str, None] = {}
        self._activity: Activity | None = None
        self._has_news = False
        self._synced_at = -math.inf

    def open(self) -> Mirror:
        if self._mirror is None:
            writer = writer_for(uri := tracking_uri(self._store))
            follow_move(uri)
            self._mirror = Mirror(writer, self._store, self._name, self._warn)
        return self._mirror

    def sync(self, final: bool) -> Mirrored:
        """A pass over the whole sweep. Only the `final` one draws the report's figures."""
        try:
            mirror = self.open()
            with self._turn():
                snapshot = load_snapshot(self._store, self._name)
                mirror.sync(
                    snapshot,
                    activity := self._look(),
                    lambda: self._artifacts(snapshot, final),
                    final,
                    self._log_model if snapshot.sweep.spec.get("log_models") else None,
                )
                mirror.follow(activity)
        except Exception as error:
            return Mirrored(warnings=[self._give_up(error)])
        finally:
            self._synced_at = time.monotonic()
        self._has_news = mirror.is_behind
        return Mirrored(mirror.experiment_id, [*self._warnings], None, mirror.links)

    def keep_up(self, has_news: bool) -> bool:
        """Adds what running trials have said. Returns whether that took a whole pass.

        One is made every `SYNC_SECONDS` while trials end, and at once for a trial that is new.
        """
        self._has_news |= has_news
        try:
            before, activity = self._activity, self._look()
            own = {id for id, driver in activity.drivers.items() if driver.sweep == self._name}
            keys = {key for key, execution in activity.running.items() if execution.driver in own}
            self._has_news |= bool(before and before.running.keys() - activity.running.keys())
            if mirror := self._mirror:
                is_due = time.monotonic() > self._synced_at + SYNC_SECONDS and self._has_news
                if not is_due and keys <= mirror.trials.keys():
                    if activity.running.keys() & mirror.trials.keys():
                        with self._turn():
                            mirror.follow(activity)
                    return False
            elif time.monotonic() < self._synced_at + SYNC_SECONDS or not (keys or self._has_news):
                return False
        except Exception as error:
            self._give_up(error)
            return False
        self.sync(final=False)
        return True

    @property
    def has_running(self) -> bool:
        return self._mirror is not None and self._mirror.has_followed

    def interrupt(self) -> None:
        if self._mirror:
            self._mirror.interrupt()

    def _look(self) -> Activity:
        self._activity = Activity(self._store, self._activity.live if self._activity else ())
        return self._activity

    def _warn(self, text: str) -> None:
        self._warnings[redact(text)] = None

    def _give_up(self, error: Exception) -> str:
        _log_error("MLflow was not brought up to date.")
        self._mirror, self._has_news = None, True
        cause = (redact(str(error)).strip() or type(error).__name__).splitlines()[0][:300]
        return redact(
            f"MLflow at {tracking_uri(self._store)} is not up to date ({cause}). The results "
            "are in the store, and the next `engine sweep` or `engine ui` catches it up."
        )

    def _turn(self) -> AbstractContextManager[None]:
        return turn(self._turns, f"mlflow/{self._name}")

    def _artifacts(self, snapshot: Snapshot, final: bool) -> dict[str, str]:
        return {
            "spec.yaml": spec_text(snapshot.sweep.spec),
            **report_artifacts(snapshot, self._store, is_running=not final),
        }

    def _log_model(self, run_id: str, reference: str, result: Result) -> bool:
        from engine.tracking.models import log_model

        try:
            method = find_method(reference)
            weights = read_weights(self._store, result)
            if method.export is None or weights is None:
                lack = "reports no state" if method.export else "has no export(config, weights)"
                lack = "has had its weights freed" if result.freed_weights else lack
                self._warn(f"log_models: {method.name} {lack}, so no model was logged.")
                return True
            config = validate(method.config, nest(method.config, result.config), Path())
            log_model(open_client(tracking_uri(self._store)), run_id, method, config, weights)
        except Exception as error:
            _log_error("A model was not logged.")
            self._warn(f"log_models: a model of {result.method} failed: {error!r}")
            return False
        return True


def _log_error(sentence: str) -> None:
    """MLflow's errors quote its URI, password and all."""
    log.error("%s\n%s", sentence, redact(traceback.format_exc()))


def if_level(store: Store, name: str, known: Known | None = None) -> Mirrored | None:
    """What a last pass would return, if it is quickly seen that one would write nothing."""
    with suppress(Exception):  # the pass itself then reports it
        if (writer := direct_writer(uri := tracking_uri(store))) and not Activity(store).abandoned:
            follow_move(uri)
            mirror = Mirror(writer, store, name, log.warning)
            is_level = known and _is_whole(seen := known()) and mirror.is_level(seen)
            if is_level or mirror.is_level(load_snapshot(store, name)):
                return Mirrored(mirror.experiment_id, links=mirror.links)
    return None


def _is_whole(snapshot: Snapshot) -> bool:
    """If not, the store may hold a failure that the driver had no cause to read."""
    return snapshot.sweep.trials.keys() <= snapshot.results.keys() | snapshot.pruned.keys()


def mend_after_kill(store: Store) -> None:
    """Ends the runs of trials whose driver was killed, and puts their logs with the trials."""
    try:
        if not (activity := Activity(store)).abandoned:
            return
        if not network_file(uri := tracking_uri(store)):
            _interrupt(uri, {*sweep_names(store)} - {d.sweep for d in activity.drivers.values()})
        put_away_abandoned(store, activity.abandoned)
    except Exception as error:  # the store may be another's, or MLflow away
        log.info("Nothing was mended: %s", redact(str(error)))


def _interrupt(uri: str, sweeps: set[str]) -> None:
    writer = writer_for(uri, create=False)
    for name in sweeps:
        experiment = writer.find_experiment(experiment_name(uri, name))
        if experiment and experiment.tags.get("engine.state", "") == "":
            held = HeldRuns(writer, experiment, state="running")
            for run in held.values():
                held.interrupt(run)
            writer.flush()
