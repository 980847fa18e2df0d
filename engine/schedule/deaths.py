"""Which of a trial's deaths are held against it."""

from collections import defaultdict
from collections.abc import Container, Sequence
from typing import NamedTuple

from engine.store import Store
from engine.store.trials import CHECKPOINT

MAX_DEATHS = 4
"""How often a lone trial's worker may die before the trial fails."""


class _Death(NamedTuple):
    nodes: Sequence[str]
    checkpoint: object
    """What tells the checkpoint that it left from any other."""
    progressed: bool


class Deaths:
    """Losing a node after a new checkpoint is not the trial's fault, and it will end some day."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._deaths: dict[str, list[_Death]] = defaultdict(list)

    def add(self, key: str, nodes: Sequence[str]) -> None:
        files = self._store.entries(f"trials/{key}") if nodes else []
        found = next(((f.mtime_ns, f.size) for f in files if f.base_name == CHECKPOINT), None)
        known = [None, *(death.checkpoint for death in self._deaths[key])]
        self._deaths[key].append(_Death(nodes, found, found not in known))

    def count(self, key: str, up: Container[str]) -> int:
        """Judged afresh each time, since Ray may report a worker's death before its node's."""
        return sum(
            not death.progressed or all(node in up for node in death.nodes)
            for death in self._deaths[key]
        )
