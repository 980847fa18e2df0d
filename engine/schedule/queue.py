"""Which ready trials run next, in what company, and on how many workers."""

import heapq
import itertools
from collections.abc import Callable, Collection, Container, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from engine.plan.trial import Trial
from engine.schedule.capacity import Capacity
from engine.worker.task import TASK_SECONDS

MAX_PACKS = 256


@dataclass(frozen=True)
class Task:
    """What a slot is given at once: one pack, or lone trials to train one after another."""

    packs: list[list[Trial]]
    workers: int = 1
    gpus: tuple[str, ...] = ()
    """One for each worker, where the driver chooses them."""
    gpu_share: float = 0
    """How much of such a GPU counts as the worker's."""

    @property
    def trials(self) -> list[Trial]:
        return [trial for pack in self.packs for trial in pack]

    def only(self, keys: Container[str]) -> "Task":
        packs = ([trial for trial in pack if trial.key in keys] for pack in self.packs)
        return replace(self, packs=[pack for pack in packs if pack])


@dataclass
class _Kind:
    """The ready trials that could share a pack, or else those of one method."""

    limit: int
    stackable: bool
    heap: list[tuple[tuple[int, ...], Trial]] = field(default_factory=list)


class Queue:
    """Gives trials out seed by seed, longest chains first. Searches' seeds go before all."""

    def __init__(self, seeds: Sequence[int], capacity: Capacity, workers: int | str) -> None:
        self._rank = {seed: index for index, seed in enumerate(seeds)}
        self._capacity = capacity
        self._workers = workers
        self._kinds: dict[Hashable, _Kind] = {}
        self._limits: dict[str, int] = {}
        self._seconds: dict[str, float] = {}
        self._order = itertools.count()

    def __len__(self) -> int:
        return sum(len(kind.heap) for kind in self._kinds.values())

    def add(self, trials: Iterable[Trial]) -> None:
        device: Literal["cpu", "cuda"] = "cuda" if self._capacity.gpus else "cpu"
        name: Hashable
        for trial in trials:
            method, hooks = trial.recipe.method, trial.recipe.hooks
            stack_key = hooks.stack_key() if method.train_pack else None
            if stack_key is None or self._workers not in (1, "auto"):
                name, kind = method.reference, _Kind(1, stackable=False)
            else:
                limit = max(1, self._limits.get(trial.key) or hooks.pack_limit(device))
                name, kind = (
                    (method.train_pack, stack_key, limit, trial.recipe.code),
                    _Kind(limit, stackable=True),
                )
            rank = self._rank.get(trial.seed, -1)
            priority = (rank, -trial.height, -_steps(trial), next(self._order))
            heapq.heappush(self._kinds.setdefault(name, kind).heap, (priority, trial))

    def halve(self, pack: Sequence[Trial]) -> None:
        """From now on these trials go in packs of at most half this one's size."""
        self._limits |= dict.fromkeys((trial.key for trial in pack), -(-len(pack) // 2))

    def observe(self, trial: Trial, seconds: float) -> None:
        """Tasks are sized by how long a method's trials have taken of late."""
        reference = trial.recipe.method.reference
        self._seconds[reference] = max(seconds, self._seconds.get(reference, 0) * 0.9)

    def take(
        self,
        free: int,
        coming: Collection[Trial] = (),
        idle: Sequence[int] | None = None,
        place: Callable[[Task], Task | None] = lambda task: task,
    ) -> Task | None:
        """The next task for `free` slots, of which each node that is up has `idle`.

        Work is split and widened only for idle slots. What goes to the others waits at its natural
        size, and so asks the autoscaler for nodes. `coming` are the trials that wait only for
        running ones. Slots are left for them too. A task for which `place` finds no room stays
        first in the queue.
        """
        idle = [free] if idle is None else idle
        if not self._kinds or free < (1 if self._workers == "auto" else int(self._workers)):
            return None
        name, kind = min(self._kinds.items(), key=lambda item: item[1].heap[0][0])
        first, ready = kind.heap[0][1], len(kind.heap)
        fewest = sum(-(-len(other.heap) // other.limit) for other in self._kinds.values())
        if kind.stackable:
            spare = -(-max(0, sum(idle) - fewest) * ready // len(self))
            size = -(-ready // (-(-ready // kind.limit) + spare))
        else:
            seconds = self._seconds.get(first.recipe.method.reference, TASK_SECONDS)
            share = -(-ready // self._capacity.slots)
            size = max(1, min(int(TASK_SECONDS / max(seconds, 1e-3)), share, MAX_PACKS))
        if self._workers != "auto":
            workers = int(self._workers)
        else:
            workers = self._share_of(idle, first, coming) if size == 1 else 1
        entries = [heapq.heappop(kind.heap) for _ in range(size if workers == 1 else 1)]
        trials = [trial for _, trial in entries]
        task = place(Task([trials] if kind.stackable else [[trial] for trial in trials], workers))
        for entry in () if task else entries:
            heapq.heappush(kind.heap, entry)
        if not kind.heap:
            del self._kinds[name]
        return task

    def _share_of(self, idle: Sequence[int], trial: Trial, coming: Collection[Trial]) -> int:
        """Idle GPUs go by length, since the longest trial decides when a sweep ends.

        They are those of one node: between nodes, gradients take longer than the step saves.
        """
        free = sum(idle)
        most = min(trial.recipe.hooks.max_workers(), free - len(self) + 1, max(idle, default=0))
        if self._capacity.gpus < 1 or most <= 1:
            return 1
        ready = (other for kind in self._kinds.values() for _, other in kind.heap)
        total = sum(map(_steps, itertools.chain(ready, coming)))
        return max(1, min(most, free * _steps(trial) // total))


def _steps(trial: Trial) -> int:
    return trial.recipe.steps or 1
