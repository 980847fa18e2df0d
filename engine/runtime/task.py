"""What the driver sends a worker, and what comes back."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from engine.method import Objective
from engine.plan.ledger import Trial
from engine.store import Failure, Result, Store

if TYPE_CHECKING:
    from engine.plan.pruning import Pruning

Outcomes = dict[str, Result | Failure]


@dataclass(frozen=True)
class Job:
    """One trial. The worker builds its recipe again, and so finds any change of code or data."""

    key: str
    reference: str
    values: dict[str, Any]
    objective: Objective | None
    seed: int
    rerun: int
    keep_weights: bool
    rules: "list[Pruning]"
    """It stops early once all of these, if there are any, have pruned it."""

    @classmethod
    def of(cls, trial: Trial) -> "Job":
        recipe = trial.recipe
        return cls(
            trial.key,
            recipe.method.reference,
            recipe.values,
            recipe.objective,
            trial.seed,
            trial.rerun,
            trial.weights,
            [] if trial.whole else list(trial.rules),
        )


@dataclass(frozen=True)
class Setting:
    """What all of a sweep's tasks have in common."""

    store: Store
    data_root: Path
    checkpoint_seconds: float
    import_paths: list[str]
    """Where users' modules were found."""
    preload: list[str]
    """Libraries for a warm process to import once, on behalf of trials that run isolated."""
    cpus: float = 1
    gpus: float = 0


@dataclass(frozen=True)
class Task:
    """One Tune trial's work."""

    setting: Setting = field(repr=False)
    packs: list[list[Job]] = field(repr=False)
    workers: int
    isolated: bool

    def __deepcopy__(self, memo: Any) -> "Task":
        return self  # Tune copies a trial's config many times
