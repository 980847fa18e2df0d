"""One place in which trials train, under Ray or without it."""

import logging
import time
from collections.abc import Mapping, Sequence
from pathlib import Path

from engine.store import Failure
from engine.worker.execute import Placement, execute
from engine.worker.failures import failure, timed_out
from engine.worker.task import TASK_SECONDS, Context, Outcomes, SentTask, SentTrial
from engine.worker.warm import Died, WarmProcess

log = logging.getLogger(__name__)


class Slot:
    """Each pack gets a fresh process, so that no trial sees another's globals.

    Methods with `reuse_process` keep theirs until a trial fails in it: after a CUDA error, for one,
    nothing else would work there.
    """

    def __init__(self) -> None:
        self.log_file: Path | None = None
        """Where trials print, if not where this process does."""
        self.variables: Mapping[str, str] = {}
        """Of this slot alone, such as its GPU."""
        self._warm: WarmProcess | None = None
        self._context: Context | None = None
        self._interrupted = False

    def run(self, task: SentTask, placement: Placement) -> Outcomes:
        outcomes: Outcomes = {}
        started = time.monotonic()
        for pack in task.packs:
            outcomes |= self.train(pack, task.context, placement)
            if time.monotonic() - started > 3 * TASK_SECONDS:
                break  # longer than the driver thought: it deals the rest out again
        return outcomes

    def train(self, pack: Sequence[SentTrial], context: Context, placement: Placement) -> Outcomes:
        """A pack that raises is halved until the trial at fault, or the one too large, is alone."""
        if self._interrupted:
            return {}
        reuse = placement.world_size == 1 and all(trial.reuse_process for trial in pack)
        warm = self._forked(context, fresh=not reuse)
        try:
            outcomes, cause = warm.call(execute, pack, context, placement, seconds=context.timeout)
        except TimeoutError:
            outcomes, cause = {}, timed_out(context.timeout)
        except Died as ending:
            outcomes, cause = {}, failure(f"its process ended with {ending}", kind="death")
        if cause or not reuse or any(isinstance(o, Failure) for o in outcomes.values()):
            warm.end_fork()
        if cause is None:
            return outcomes
        left = [trial for trial in pack if trial.key not in outcomes]
        if len(left) == 1 or cause.kind in ("store", "death"):
            return outcomes | dict.fromkeys((trial.key for trial in left), cause)
        log.warning("A pack of %d is halved and tried again: %s", len(left), cause.reason)
        for half in (left[: len(left) // 2], left[len(left) // 2 :]):
            outcomes |= self.train(half, context, placement)
        return outcomes

    def interrupt(self) -> None:
        """From another thread: ends what trains, and starts nothing more until `rest`."""
        self._interrupted = True
        if self._warm:
            self._warm.interrupt()

    def rest(self) -> None:
        """Ends the trials' process, and keeps the warm one."""
        self._interrupted = False
        if self._warm:
            self._warm.end_fork()

    def close(self) -> None:
        if self._warm:
            self._warm.close()
            self._warm = None

    def _forked(self, context: Context, fresh: bool) -> WarmProcess:
        variables = {**context.variables(), **self.variables}
        if self._warm and not (self._warm.is_alive and self._warm.environment == variables):
            self.close()
        warm = self._warm = self._warm or WarmProcess(variables)
        if fresh or not warm.has_fork or context != self._context:
            self._context = context
            warm.fork(context.preload, context.secrets, self.log_file)
        if self._interrupted:
            warm.interrupt()
        return warm
