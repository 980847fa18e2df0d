"""One place in which trials train, under Ray or without it."""

import logging
import time
import traceback
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from engine.method.command import Command
from engine.sandbox.doubts import Doubt, Unguarded
from engine.sandbox.folder import Folder, Workspace
from engine.sandbox.preloads import Restart
from engine.sandbox.supervisor import Watched
from engine.store import Failure, Result, StoreError
from engine.store.code import read_content
from engine.worker import eviction, log_sender
from engine.worker.execute import Placement, execute
from engine.worker.failures import explain, failure, timed_out
from engine.worker.output import Output
from engine.worker.task import TASK_SECONDS, Context, Outcomes, SentTask, SentTrial
from engine.worker.warm import Died, WarmProcess

T = TypeVar("T")

_MOST_SPARE = 2
_TERMINAL = {0: 0, 1: 2, 2: 2}

log = logging.getLogger(__name__)


class Slot:
    """Each pack gets a fresh process, so that no trial sees another's globals.

    Methods with `reuse_process` keep theirs until a trial writes or fails in it: after a CUDA
    error, for one, nothing else would work there.
    """

    def __init__(self) -> None:
        self.log_file: Path | None = None
        """Where a copy of what trials print goes, if not where this process prints."""
        self.variables: Mapping[str, str] = {}
        """Of this slot alone, such as its GPU."""
        self.has_terminal = False
        """Whether trials read and print where this process does, and their output is not kept."""
        self.raised: BaseException | None = None
        """With the terminal, what the last trial raised."""
        self._unguarded: dict[str, str] = {}
        """Why each of these methods cannot run under the guard."""
        self._warm: WarmProcess | None = None
        self._spare: list[WarmProcess] = []
        self._context: str | None = None
        self._workspace: Workspace | None = None
        self._output: Output | None = None
        self._interrupted = False

    def run(self, task: SentTask, placement: Placement) -> Outcomes:
        outcomes: Outcomes = {}
        started = time.monotonic()
        for pack in task.packs:
            outcomes |= self.train(pack, task.context, placement)
            if time.monotonic() - started > 3 * TASK_SECONDS or eviction.is_coming():
                break  # longer than the driver thought: it deals the rest out again
        if placement.gpus and self._warm:
            self._warm.end_fork()  # or the driver would take it for somebody else's
        return outcomes

    def train(self, pack: Sequence[SentTrial], context: Context, placement: Placement) -> Outcomes:
        """A pack that raises is halved until the trial at fault, or the one too large, is alone."""
        if self._interrupted:
            return {}
        context = context.of(pack[0])
        reuse = placement.world_size == 1 and all(trial.reuse_process for trial in pack)
        try:
            with eviction.training():
                outcomes, cause = self._train(pack, context, placement, reuse)
        except (OSError, StoreError) as error:  # of making its folder
            self.rest()
            outcomes, cause = {}, explain(error, traceback.format_exc())
        except Doubt as doubt:
            self._leave()
            outcomes, cause = {}, failure(str(doubt), kind="doubt")
        except Died as ending:
            outcomes, cause = {}, failure(f"its process ended with {ending}", kind="death")
        if eviction.is_coming() and (
            cause or not all(isinstance(o, Result) for o in outcomes.values())
        ):
            outcomes = {key: one for key, one in outcomes.items() if isinstance(one, Result)}
            cause = failure("its node was taken away", kind="death")
        if cause is None:
            return outcomes
        is_new = pack[0].reference not in self._unguarded
        if cause.kind == "unguarded" and placement.world_size == 1 and is_new:
            self._unguarded[pack[0].reference] = cause.reason
            return self.train(pack, context, placement)
        left = [trial for trial in pack if trial.key not in outcomes]
        if len(left) == 1 or cause.kind in ("store", "death", "doubt"):
            return outcomes | dict.fromkeys((trial.key for trial in left), cause)
        log.warning("A pack of %d is halved and tried again: %s", len(left), cause.reason)
        for half in (left[: len(left) // 2], left[len(left) // 2 :]):
            outcomes |= self.train(half, context, placement)
        return outcomes

    def _train(
        self,
        pack: Sequence[SentTrial],
        context: Context,
        placement: Placement,
        reuse: bool,
        begun: log_sender.LogSender | None = None,
    ) -> tuple[Outcomes, Failure | None]:
        unguarded = pack[0].unguarded or self._unguarded.get(pack[0].reference, "")
        warm, workspace = self._forked(context, not reuse, unguarded, placement.gpus)
        folder, command = workspace.folder, Command.of(pack[0].reference)
        workspace.rewrite(command.rewrites(pack[0].values) if command else {})
        notes = begun or log_sender.LogSender(
            pack, context, placement.rank, folder.own, self._output
        )

        def look() -> None:
            if eviction.is_coming():
                warm.signal_fork(eviction.SAVE)
            notes.send(warm.cpu_seconds)

        try:
            call = execute, pack, context, placement, folder
            meanwhile = log_sender.SEND_SECONDS, look
            outcomes, cause, self.raised = warm.call(
                *call, seconds=context.timeout, meanwhile=meanwhile
            )
        except Restart:
            workspace.put_right(folder.differences())
            workspace.empty_own()
            return self._train(pack, context, placement, reuse, notes)
        except (Doubt, Unguarded) as why:
            kind = "doubt" if isinstance(why, Doubt) else "unguarded"
            outcomes, cause = {}, failure(str(why), kind=kind)
        except TimeoutError:
            outcomes, cause = {}, timed_out(context.timeout)
        except Died as ending:
            outcomes, cause = {}, failure(f"its process ended with {ending}", kind="death")
        has_failed = cause or any(isinstance(outcome, Failure) for outcome in outcomes.values())
        # A process that has written may count on its files, so it goes when they do.
        if has_failed or not reuse or notes.has_called_mlflow or any(folder.differences()):
            warm.end_fork()
            workspace.put_right(folder.differences())
        notes.end(outcomes)
        workspace.empty_own()
        return outcomes, cause

    def try_out(self, function: Callable[[Watched, Context, Folder], T], context: Context) -> T:
        """Calls it where a trial would be, and keeps none of its files. Raises as `call` does."""
        try:
            warm, workspace = self._forked(context, True, "")
            return warm.call(function, context, workspace.folder, seconds=context.timeout)
        finally:
            self.rest()

    def interrupt(self) -> None:
        """From another thread: ends what trains, and starts nothing more until `rest`."""
        self._interrupted = True
        if self._warm:
            self._warm.interrupt()

    def rest(self) -> None:
        """Ends the trials' process and removes their folder, and keeps the warm process."""
        self._interrupted, self._unguarded = False, {}
        self._leave()

    def _leave(self) -> None:
        if self._warm:
            self._warm.rest()
        if self._workspace:
            self._workspace.close()
        if self._output:
            self._output.close()
        self._workspace = self._output = self._context = None

    def close(self) -> None:
        self.rest()
        for warm in filter(None, [self._warm, *self._spare]):
            warm.close()
        self._warm, self._spare = None, []

    def _forked(
        self, context: Context, fresh: bool, unguarded: str, gpus: Sequence[str] = ()
    ) -> tuple[WarmProcess, Workspace]:
        variables = {**context.variables(), **self.variables}
        warm = self._warm_with(variables)
        if context.id != self._context:
            self._leave()
        output = self._output = self._output or Output(context.secrets, self.log_file)
        self._context = context.id
        if fresh or unguarded or not warm.has_fork or self._workspace is None:
            streams = dict.fromkeys((1, 2), output.descriptor)
            own = context.secrets | ({"CUDA_VISIBLE_DEVICES": ",".join(gpus)} if gpus else {})
            warm.fork(context.preload, own, _TERMINAL if self.has_terminal else streams)
            unguarded = warm.call(Watched.guard, unguarded) if context.project.is_own else ""
            if self._workspace and self._workspace.is_guarded == bool(unguarded):
                self._workspace.close()
                self._workspace = None
            if self._workspace is None:
                content = partial(read_content, context.store)
                self._workspace = Workspace(context.project, content, unguarded)
        if self._interrupted:
            warm.interrupt()
        return warm, self._workspace

    def _warm_with(self, variables: Mapping[str, str]) -> WarmProcess:
        """One that had other variables is kept a while, since starting one takes seconds."""
        if self._warm and self._warm.is_usable and self._warm.environment == variables:
            return self._warm
        if self._warm:
            self._warm.rest()
            self._spare.insert(0, self._warm)
        fitting = [w for w in self._spare if w.is_usable and w.environment == variables]
        self._warm = fitting[0] if fitting else WarmProcess(variables)
        self._spare = [warm for warm in self._spare if warm not in fitting]
        while self._spare[_MOST_SPARE:]:
            self._spare.pop().close()
        return self._warm
