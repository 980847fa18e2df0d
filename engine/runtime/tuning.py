"""Ray Tune as the scheduler: one searcher hands it whatever the plan has ready."""

import pickle
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from engine.method import InputError
from engine.runtime.trainable import Terms, Worker
from engine.runtime.waiting import ClusterMonitor
from engine.schedule.dispatch import Dispatcher


class _Aborted(BaseException):
    """Carries the driver's own error out through Tune, which would wrap or swallow it."""


@contextmanager
def _aborting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Aborted from error


class PlanSearcher(Searcher):
    def __init__(self) -> None:
        super().__init__()
        self.dispatcher: Dispatcher
        self.monitor: ClusterMonitor

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher, but a sweep resumes from the store alone

    def suggest(self, trial_id: str) -> Any:
        with _aborting():
            self.monitor.look()
            if task := self.dispatcher.next_task(trial_id):
                self.dispatcher.unplaced[trial_id] = time.monotonic()
                return {"task": replace(task, context=replace(task.context, secrets={}))}
            return Searcher.FINISHED if self.dispatcher.finished else None

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if trial_id not in self.dispatcher.running:
            return
        with _aborting():
            if "refusal" in result:
                raise InputError(result["refusal"])
            if "nodes" in result:
                self.dispatcher.placed(trial_id, result["nodes"])
            elif "outcomes" in result:
                self.dispatcher.settle(trial_id, pickle.loads(result["outcomes"]))

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if trial_id in self.dispatcher.running:
            with _aborting():
                self.monitor.look(now=True)
                self.dispatcher.worker_died(trial_id)

    def save(self, checkpoint_path: str) -> None:
        pass


class _Ticker(tune.Stopper):
    """Tune asks it at every step. Given a Callback, Tune would import MLflow and wandb."""

    dispatcher: Dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def __call__(self, trial_id: str, result: dict[str, Any]) -> bool:
        return False

    def stop_all(self) -> bool:
        self.dispatcher.tick()
        return False


def run_on_tune(dispatcher: Dispatcher, monitor: ClusterMonitor, terms: Terms) -> None:
    """Returns when nothing is left to train. Ray must be connected."""
    searcher, ticker = PlanSearcher(), _Ticker()
    searcher.dispatcher = ticker.dispatcher = dispatcher
    searcher.monitor = monitor
    with tempfile.TemporaryDirectory(prefix="engine-tune-", ignore_cleanup_errors=True) as folder:
        tuner = tune.Tuner(
            tune.with_parameters(Worker, terms=terms),
            tune_config=tune.TuneConfig(
                search_alg=searcher,
                num_samples=-1,
                reuse_actors=True,
                trial_dirname_creator=lambda trial: trial.trial_id,
            ),
            run_config=tune.RunConfig(
                name="sweep",
                storage_path=folder,
                verbose=0,
                stop=ticker,
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except _Aborted as aborted:
            raise aborted.__cause__ or aborted from None
