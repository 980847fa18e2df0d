"""Which of a trial's deaths are held against it."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from engine.store import Store
from engine.store.trials import CHECKPOINT

MAX_DEATHS = 4
"""How often a lone trial's worker may die before the trial fails."""
_MOST_EXCUSED = 20


class _Death(NamedTuple):
    nodes: Sequence[str]
    checkpoint: object
    """What tells the checkpoint that it left from any other."""
    is_excused: bool


class Deaths:
    """Losing a node after a new checkpoint is not the trial's fault, and it will end some day."""

    def __init__(self, store: Store, job_seconds: float | None = None) -> None:
        """Nor is the end of a scheduler's job, unless the trial had most of that to itself."""
        self._store, self._job_seconds = store, job_seconds
        self._deaths: dict[str, list[_Death]] = defaultdict(list)

    def add(self, key: str, nodes: Sequence[str], seconds: float = 0) -> None:
        files = self._store.entries(f"trials/{key}") if nodes else []
        found = next(((f.mtime_ns, f.size) for f in files if f.base_name == CHECKPOINT), None)
        known = [None, *(death.checkpoint for death in self._deaths[key])]
        is_brief = seconds < (self._job_seconds or 0) / 2 and len(known) < _MOST_EXCUSED
        if nodes or not is_brief:
            self._deaths[key].append(_Death(nodes, found, found not in known or is_brief))

    def count(self, key: str, up: Container[str]) -> int:
        """Judged afresh each time, since Ray may report a worker's death before its node's."""
        return sum(
            not death.is_excused or all(node in up for node in death.nodes)
            for death in self._deaths[key]
        )
