"""A trial as its method sees it, while it trains."""

import copy
import hashlib
import math
import sys
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.method.config import Config, Objective
from engine.method.randomness import global_states, restore_globals

if TYPE_CHECKING:
    import torch

Curve = list[dict[str, float]]

TEST_SCORES = "test_scores"
"""The output that holds a built-in method's score for each test example, at the chosen step."""


class Stopped(BaseException):
    """Unwinds a method when none of its runs is active. `except Exception` lets it through."""


@dataclass
class Upstream:
    """A finished trial that this one needs. `upstream[name]` is `upstream.outputs[name]`."""

    config: Config
    metrics: Mapping[str, float]
    outputs: Mapping[str, Any]
    load_weights: Callable[[], Any]
    load_files: Callable[[], Path] = Path.cwd

    @cached_property
    def dir(self) -> Path:
        """A copy of the files that it wrote."""
        return self.load_files()

    @cached_property
    def weights(self) -> Any:
        return self.load_weights()

    def __getitem__(self, name: str) -> Any:
        return self.outputs[name]


class Pack:
    """The runs that train together. They share a clock, so that they checkpoint at one step."""

    is_urgent = False
    """Whether this process is about to be ended, so that one more checkpoint is due."""

    def __init__(self, checkpoint_seconds: float = math.inf) -> None:
        self.runs: list[Run] = []
        self._interval = checkpoint_seconds
        self._ticked_at = time.monotonic()
        self._ticks, self._was_urgent = 0, False
        self.resumes = False
        """Whether the method has asked for `run.step` or `run.state` before its first report."""

    def ticks(self, asker: "Run") -> int:
        """How many checkpoints have fallen due. The clock moves only for the first active run."""
        elapsed = time.monotonic() - self._ticked_at
        is_due = elapsed >= self._interval or self.is_urgent > self._was_urgent
        if is_due and asker is next((r for r in self.runs if r.active), None):
            self._ticked_at, self._was_urgent = time.monotonic(), self.is_urgent
            self._ticks += 1
        return self._ticks


class Run:
    """One trial's seed, device, inputs and checkpoint, and the place that it reports to.

    >>> def train(config: Config, run: engine.Run):
    ...     model, optimizer = build(config, run.device)
    ...     if run.state is not None:  # after an interruption
    ...         model.load_state_dict(run.state["model"])
    ...         optimizer.load_state_dict(run.state["optimizer"])
    ...     for epoch in range(run.step, config.epochs):
    ...         loss = one_epoch(model, optimizer)
    ...         state = {"model": model.state_dict(), "optimizer": optimizer.state_dict()}
    ...         run.report({"val_loss": loss}, state=state)

    A trial that reports its state gets a checkpoint every 120 seconds
    (`ENGINE_CHECKPOINT_SECONDS`). Any other starts again after an interruption, and so does one
    whose code or data has changed since. `engine check` tests that resuming changes nothing.

    With several workers, the function runs on each, and torch's process group is already up: NCCL
    on GPUs, and gloo on CPUs. Wrap the model in `DistributedDataParallel`. Rank 0's reports,
    outputs and checkpoints are the trial's, and no call here waits for another rank. The number of
    workers is not in a method's key, so keep the batch size global, and slice each batch by rank. A
    rank that returns while another waits for it in a collective fails the trial.
    """

    def __init__(
        self,
        seed: int,
        *,
        device: str = "cpu",
        rank: int = 0,
        world_size: int = 1,
        inputs: Mapping[str, Upstream] | None = None,
        best_by: Objective | None = None,
        pack: Pack | None = None,
        checkpoint: Mapping[str, Any] | None = None,
        write_checkpoint: Callable[[dict[str, Any]], None] | None = None,
        should_prune: Callable[[Sequence[Mapping[str, float]]], bool] | None = None,
        dir: Path | None = None,
        vital: Collection[str] | None = None,
        check_storable: Callable[[Any], Any] | None = None,
        tell: Callable[[str, int, dict[str, float]], None] | None = None,
        pauses: bool = False,
        starting_states: Mapping[int, Callable[[dict[str, Any]], None]] | None = None,
    ) -> None:
        """`vital` are the metrics that must be finite at every step. By default all are.

        If it `pauses`, it saves its state when it is pruned. `starting_states` are each given a
        checkpoint after that many steps.
        """
        self._pauses, self._starting_states = pauses, starting_states or {}
        self.dir = dir or Path.cwd()
        """The trial's own folder. What is written there is kept, and is there on resuming."""
        self._vital = vital
        self._check_storable = check_storable
        self._state_checked = self._has_reported = False
        self.seed = seed
        """The trial's seed. The global generators of Python, NumPy and torch start from it."""
        self.rank = rank
        """Its place among the trial's workers, from 0."""
        self.world_size = world_size
        """How many workers the trial has."""
        self.inputs = inputs or {}
        """Its upstream trials, by the names in `Config.needs`.

        Each has `config`, `metrics`, `outputs`, `weights`, and `dir`, a copy of the files that it
        wrote. `run.inputs["teacher"]["labels"]` is one of its outputs.
        """
        self.failure: str | None = None
        """Why the trial has failed, if it has."""
        self.pruned = False
        """Whether a search has stopped it."""
        resumed = checkpoint or {}
        self.curve: Curve = list(resumed.get("curve", []))
        """The metrics of each step so far."""
        self.outputs: dict[str, Any] = dict(resumed.get("outputs", {}))
        """What `output` has kept so far."""
        self.chosen_step: int | None = resumed.get("chosen_step")
        """The step that is the result so far, counted from 0."""
        self._weights = copy.deepcopy(resumed.get("weights"))
        self._state = resumed.get("state")
        self._random = dict.fromkeys(("state", "step"), resumed.get("random"))
        self._device = device
        self._best_by = best_by
        self._write_checkpoint = write_checkpoint if rank == 0 else None
        self._should_prune = should_prune
        self._tell = tell if tell and rank == 0 else lambda *_: None
        self._next_logged: int = resumed.get("next_logged", 0)
        self._saved_tick = 0
        self._pack = pack or Pack()
        self._pack.runs.append(self)

    @property
    def device(self) -> "torch.device":
        """Where this worker should compute."""
        import torch

        return torch.device(self._device)

    @property
    def state(self) -> Any:
        """The state in the last checkpoint, on the CPU, or None if the trial starts afresh.

        On resuming, the global generators are put back when you read this, and again when you read
        `step`. A generator of your own belongs in the state.
        """
        self._restore_random("state")
        return self._state

    @property
    def step(self) -> int:
        """The number of steps reported so far, those that the checkpoint covers included."""
        self._restore_random("step")
        return len(self.curve)

    @property
    def active(self) -> bool:
        """False once the trial has failed or been pruned. A pack may then drop it."""
        return self.failure is None and not self.pruned

    @property
    def save_due(self) -> bool:
        """Whether it is time for a checkpoint. Only ever true on rank 0."""
        return self._write_checkpoint is not None and self._pack.ticks(self) > self._saved_tick

    def rng(self, purpose: str) -> int:
        """A 32-bit seed for one random stream, the same for every trial with this seed.

        >>> order = np.random.default_rng(run.rng("batches")).permutation(1000)
        """
        return int.from_bytes(hashlib.sha256(f"{self.seed}/{purpose}".encode()).digest()[:4])

    def report(self, metrics: Mapping[str, Any], state: Any = None, weights: Any = None) -> None:
        """Ends a step. An objective or primary metric that is not finite fails the trial.

        Args:
            metrics: Names, each with one number.
            state: All that is needed to go on from here. It is saved when a checkpoint is due.
            weights: What is kept if this step is the trial's result. By default, `state`.

        `state` and `weights` may hold tensors, NumPy arrays, Arrow tables and plain Python values.
        They may also be functions without arguments, called only if the value is wanted: at the
        latest just after the training function returns. What is kept is copied to the CPU.

        >>> run.report({"val_loss": 0.31}, state={"model": model.state_dict()})
        """
        if not self.active:
            return
        if not (self._has_reported or self._pack.resumes):  # it began again, checkpoint or not
            self.curve, self.chosen_step, self._weights = [], None, None
        self._has_reported = True
        self._random.clear()
        values = {name: _number(name, value) for name, value in metrics.items()}
        for name, value in values.items():
            if not math.isfinite(value) and (self._vital is None or name in self._vital):
                self.fail(f"diverged: {name} is {value} at step {len(self.curve)}")
                return
        if self._check_storable and not self._state_checked and self.rank == 0:
            for given in (given for given in (state, weights) if given is not None):
                self._state_checked = True
                self._check_storable(_value(given))
        self._tell("step", len(self.curve), values)
        self.curve.append(values)
        if self.would_choose(values):
            self.chosen_step = len(self.curve) - 1
            kept = state if weights is None else weights
            lazy = _is_function(kept) and self._best_by is None
            self._weights = None if self.rank else kept if lazy else _host_copy(_value(kept))
        if state is not None and len(self.curve) in self._starting_states:
            self._starting_states[len(self.curve)](self.checkpoint(state))
        stops = self._should_prune and self._should_prune(self.curve)
        if state is not None and (self._pauses if stops else self.save_due):
            self.save(state)
        if stops:
            self.pruned = True
            self._stop_if_last()

    def log(self, metrics: Mapping[str, Any], step: int | None = None) -> None:
        """Shows values in MLflow without ending a step. They reach no table, search or checkpoint.

        `step` is a count of your own, such as of batches. By default it goes up by one each call.

        >>> run.log({"batch_loss": 0.31}, step=120)

        A trial's own `mlflow.log_*` and `mlflow.set_tag` calls land in its MLflow run too, also
        from child processes. To log elsewhere, call `mlflow.set_tracking_uri`, or put
        `MLFLOW_TRACKING_URI` under the spec's `env` or `pass_env`.
        """
        values = {name: _number(name, value, "log") for name, value in metrics.items()}
        if step is not None and not hasattr(step, "__index__"):
            raise TypeError(f"run.log takes a whole number as its step, not {step!r}")
        number = self._next_logged if step is None else int(step)
        self._next_logged = number + 1
        if self.active:
            self._tell("log", number, values)

    def save(self, state: Any) -> None:
        """Writes a checkpoint now, inside a step. `run.step` is unchanged on resuming from it.

        >>> if run.save_due:
        ...     run.save({"model": model.state_dict(), "batch": number})
        """
        if self._write_checkpoint is None or not self.active:
            return
        self._saved_tick = self._pack.ticks(self)
        self._write_checkpoint(self.checkpoint(state))

    def checkpoint(self, state: Any) -> dict[str, Any]:
        """What a new Run needs to go on from here with `state`."""
        return {
            "state": _value(state),
            "curve": self.curve,
            "outputs": self.outputs,
            "chosen_step": self.chosen_step,
            "weights": self.kept_weights(),
            "random": global_states(),
            "resumes": self._pack.resumes,
            "next_logged": self._next_logged,
        }

    def output(self, name: str, value: Any) -> None:
        """Keeps a value for later trials: tensors, arrays, plain Python, or an Arrow table.

        An Arrow table is also there for `engine.outputs`.

        >>> run.output("labels", predicted)  # downstream, run.inputs["teacher"]["labels"]
        """
        self.outputs[name] = _host_copy(value)

    def fail(self, reason: str) -> None:
        """Fails this trial and not the rest of its pack."""
        if self.active:
            self.failure = reason
            self._stop_if_last()

    def kept_weights(self) -> Any:
        """The weights of the step that is the result so far, if it came with any."""
        return _value(self._weights)

    def result(self) -> dict[str, float]:
        """The metrics of the best step under `select: best_val`, or else each one's last value.

        What is reported only after the objective's last value joins the best step's.
        """
        if self._best_by is None:
            return last_values(self.curve)
        if self.chosen_step is None:
            return {}
        chosen = self.curve[self.chosen_step]
        return chosen | late_values(self.curve, self._best_by.metric, chosen)

    def would_choose(self, metrics: Mapping[str, float]) -> bool:
        """Whether a step with these metrics, reported next, would be the result so far.

        >>> if run.would_choose(metrics):
        ...     run.output("right", predicted == labels)  # for the spec's `report.examples`
        """
        if self._best_by is None:
            return True
        metric = self._best_by.metric
        return metric in metrics and (
            self.chosen_step is None
            or self._best_by.better(metrics[metric], self.curve[self.chosen_step][metric])
        )

    def _restore_random(self, occasion: str) -> None:
        # Building a model draws random numbers, so the generators are put back only when the
        # method turns to its checkpoint, and again when it asks where its loop starts.
        self._pack.resumes |= not self._has_reported
        if states := self._random.pop(occasion, None):
            restore_globals(states)

    def _stop_if_last(self) -> None:
        if not any(run.active for run in self._pack.runs):
            raise Stopped


def last_values(curve: Sequence[Mapping[str, float]]) -> dict[str, float]:
    return {name: value for step in curve for name, value in step.items()}


def late_values(curve: Curve, objective: str, chosen: Collection[str]) -> dict[str, float]:
    """What was reported after the last value of `objective`, and is not among `chosen`."""
    end = max((number for number, step in enumerate(curve) if objective in step), default=0)
    return {k: v for k, v in last_values(curve[end + 1 :]).items() if k not in chosen}


def _is_function(value: Any) -> bool:
    return callable(value) and not hasattr(value, "state_dict")


def _value(value: Any) -> Any:
    return value() if _is_function(value) else value


def _host_copy(value: Any) -> Any:
    """A deep copy whose tensors are on the CPU, so that it takes none of a GPU's memory."""
    copies = {}
    if torch := sys.modules.get("torch"):
        leaves = torch.utils._pytree.tree_leaves(value)
        copies = {id(t): t.detach().cpu() for t in leaves if torch.is_tensor(t) and not t.is_cpu}
    return copy.deepcopy(value, copies)


def _number(name: str, value: Any, verb: str = "report") -> float:
    if not isinstance(name, str) or isinstance(value, str) or not hasattr(value, "__float__"):
        raise TypeError(f"run.{verb} takes names and numbers, not {name!r}: {value!r}")
    if math.prod(getattr(value, "shape", ())) != 1:
        raise TypeError(f"run.{verb} takes one number for {name!r}. Keep arrays with run.output.")
    return float(value.item() if hasattr(value, "item") else value)
