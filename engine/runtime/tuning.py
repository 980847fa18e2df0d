"""Ray Tune as the scheduler: one searcher hands it whatever the plan has ready."""

import pickle
import tempfile
from typing import Any

from ray import tune
from ray.tune.search import Searcher

from engine.runtime.trainable import Worker
from engine.schedule.dispatch import Dispatcher


class _Aborted(BaseException):
    """Carries the driver's own error out through Tune, which would wrap or swallow it."""


class PlanSearcher(Searcher):
    def __init__(self) -> None:
        super().__init__()
        self.dispatcher: Dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {}  # Tune pickles its searcher, but a sweep resumes from the store alone

    def suggest(self, trial_id: str) -> Any:
        if task := self.dispatcher.next_task(trial_id):
            return {"task": task}
        return Searcher.FINISHED if self.dispatcher.finished else None

    def on_trial_result(self, trial_id: str, result: dict[str, Any]) -> None:
        if "outcomes" in result and trial_id in self.dispatcher.running:
            try:
                self.dispatcher.settle(trial_id, pickle.loads(result["outcomes"]))
            except Exception as error:
                raise _Aborted from error

    def on_trial_complete(
        self, trial_id: str, result: dict[str, Any] | None = None, error: bool = False
    ) -> None:
        if trial_id in self.dispatcher.running:
            try:
                self.dispatcher.worker_died(trial_id)
            except Exception as cause:
                raise _Aborted from cause

    def save(self, checkpoint_path: str) -> None:
        pass


class _Ticker(tune.Callback):
    dispatcher: Dispatcher

    def __getstate__(self) -> dict[str, Any]:
        return {}

    def on_step_end(self, iteration: int, trials: list[Any], **info: Any) -> None:
        self.dispatcher.tick()


def run_on_tune(dispatcher: Dispatcher) -> None:
    """Returns when nothing is left to train. Ray must be connected."""
    searcher, ticker = PlanSearcher(), _Ticker()
    searcher.dispatcher = ticker.dispatcher = dispatcher
    with tempfile.TemporaryDirectory(prefix="engine-tune-", ignore_cleanup_errors=True) as folder:
        tuner = tune.Tuner(
            Worker,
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
                callbacks=[ticker],
                checkpoint_config=tune.CheckpointConfig(checkpoint_at_end=False),
            ),
        )
        try:
            tuner.fit()
        except _Aborted as aborted:
            raise aborted.__cause__ or aborted from None
