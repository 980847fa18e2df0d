"""Which of this machine's GPUs a task gets, under `gpus: auto` and `gpus: share`.

No process of the sweep stays on a GPU after its task. So whatever computes on a GPU without a task
is somebody else's, and what a GPU gains while it has one task is that task's.
"""

import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from engine.schedule.needs import Need, Needs
from engine.schedule.queue import Task
from engine.store import Failure, Result
from engine.worker import nvml
from engine.worker.devices import held_by_this_process
from engine.worker.failures import lacked_gpu_memory
from engine.worker.task import Outcomes

LOOK_SECONDS = 0.2
MEASURE_SECONDS = 120
"""A task that has held memory for this long has been measured, though it goes on."""


@dataclass
class _Use:
    """One task's use of its GPUs."""

    task: Task
    need: Need | None
    """None while it must be alone."""
    peak: Need = field(default=Need(0, 0))
    since: float = math.inf
    had_company: bool = False


@dataclass
class _Gpu:
    name: str
    uuid: str
    usage: nvml.Usage | None = None
    uses: list[_Use] = field(default_factory=list)
    idle_memory: int = 0
    is_taken: bool = False
    """By somebody else. While the sweep has tasks there, that is only a suspicion."""

    def room_for(self, need: Need) -> int:
        """How many more such tasks fit."""
        needs = [use.need for use in self.uses if use.need]
        if self.is_taken or self.usage is None or len(needs) < len(self.uses):
            return 0
        promised = self.idle_memory + sum(other.memory for other in needs)
        return max(0, self.usage.total - max(promised, self.usage.used)) // need.memory


class GpuPool:
    def __init__(
        self, uuids: Mapping[str, str], most: int, notice: Callable[[str], None], said: set[str]
    ) -> None:
        """`most` tasks may share a GPU. `notice` is told nothing that is in `said`."""
        self._gpus = [_Gpu(name, uuid) for name, uuid in uuids.items()]
        self._most, self._notice, self._said = most, notice, said
        self._uses: dict[str, _Use] = {}
        self._needs = Needs()
        self._alone: set[str] = set()
        """The keys of trials that have run out of memory beside others."""
        self._looked_at = -math.inf

    @property
    def vacant(self) -> list[str]:
        return [gpu.name for gpu in self._gpus if not (gpu.uses or gpu.is_taken)]

    def why_waiting(self, workers: int) -> str:
        """Nothing, unless others leave too few GPUs for a trial. It is also said, once."""
        taken = [gpu.name for gpu in self._gpus if gpu.is_taken and not gpu.uses]
        if len(self._gpus) - len(taken) >= workers:
            return ""
        wanted = "a free GPU" if workers == 1 else f"{workers} free GPUs"
        self._say(f"Waiting for {wanted}. With resources.gpus set to 1, trials use busy ones.")
        return f"Waiting for {wanted}: somebody else computes on GPU {', '.join(taken)}"

    def look(self) -> None:
        if time.monotonic() < self._looked_at + LOOK_SECONDS:
            return
        self._looked_at = time.monotonic()
        for gpu in self._gpus:
            gpu.usage = nvml.usage_of(gpu.uuid)
            _, used, processes = gpu.usage or (0, 0, 0)
            processes -= held_by_this_process(gpu.uuid)
            if gpu.uses:
                self._watch(gpu, Need(used - gpu.idle_memory, processes))
                continue
            gpu.idle_memory, gpu.is_taken = used, processes > 0
            if gpu.is_taken:
                self._say(f"Somebody else computes on GPU {gpu.name}. It is used once it is free.")

    def place(self, task: Task) -> Task | None:
        """The task with its GPUs, if there is room. They are not its own until `start`."""
        need, vacant = self._need_of(task), self.vacant
        if need:
            roomy = [g for g in self._gpus if g.room_for(need) and len(g.uses) < self._most]
            if gpu := min(roomy, key=lambda gpu: len(gpu.uses), default=None):
                sharers = min(self._most, len(gpu.uses) + gpu.room_for(need))
                return Task(task.packs, 1, (gpu.name,), 1 / sharers)
        if len(vacant) < task.workers:
            return None
        return Task(task.packs, task.workers, tuple(vacant[: task.workers]), 1)

    def start(self, name: str, task: Task) -> None:
        use = self._uses[name] = _Use(task, self._need_of(task))
        for gpu in self._gpus:
            if gpu.name in task.gpus:
                gpu.uses.append(use)
                for other in gpu.uses:
                    other.had_company |= len(gpu.uses) > 1

    def end(self, name: str, outcomes: Outcomes) -> Outcomes:
        """The outcomes that count. The other trials are to be tried again, alone."""
        use, self._looked_at = self._uses.pop(name), -math.inf
        for gpu in self._gpus:
            gpu.uses = [other for other in gpu.uses if other is not use]
        if outcomes and all(isinstance(outcome, Result) for outcome in outcomes.values()):
            self._needs.observe(*_kind(use.task), use.peak)
        again = {
            key
            for key, outcome in outcomes.items()
            if use.had_company and isinstance(outcome, Failure) and lacked_gpu_memory(outcome)
        } - self._alone
        if again:
            self._alone |= again
            self._say("A trial that runs out of GPU memory beside others is tried again alone.")
        return {key: outcome for key, outcome in outcomes.items() if key not in again}

    def _watch(self, gpu: _Gpu, held: Need) -> None:
        if held.processes > sum(use.need.processes if use.need else 1 for use in gpu.uses):
            gpu.is_taken |= all(use.need for use in gpu.uses)
            for use in gpu.uses:
                use.had_company = True
        if len(gpu.uses) > 1 or gpu.is_taken:
            return
        (use,) = gpu.uses
        use.peak = use.peak.most(held)
        if held.processes > 0:
            use.since = min(use.since, self._looked_at)
        if self._looked_at > use.since + MEASURE_SECONDS:
            self._needs.observe(*_kind(use.task), use.peak)
            use.need = self._need_of(use.task)

    def _need_of(self, task: Task) -> Need | None:
        if self._most == 1 or task.workers > 1 or any(t.key in self._alone for t in task.trials):
            return None
        return self._needs.of(*_kind(task))

    def _say(self, sentence: str) -> None:
        if sentence not in self._said:
            self._said.add(sentence)
            self._notice(sentence)


def _kind(task: Task) -> tuple[str, int]:
    return task.trials[0].recipe.method.reference, len(task.packs[0])
