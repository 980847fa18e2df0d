"""What the driver sends a worker, and what comes back."""

import socket
import time
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from engine.method import Objective
from engine.plan.trial import Rule, Trial
from engine.project.snapshot import PYTHON_SETTINGS, THREAD_COUNTS, Project
from engine.spec.settings import CODE
from engine.store import Failure, Result, Store
from engine.store.starting_states import StartingState

TASK_SECONDS = 3
"""Short trials that cannot be stacked go out in tasks of about this length."""

Outcomes = dict[str, Result | Failure]


@dataclass(frozen=True)
class SentTrial:
    """One trial. The worker builds its recipe again, and so finds any change of data."""

    key: str
    base: str
    """The key of its recipe and seed."""
    other_keys: Sequence[str]
    """Their checkpoints may serve it."""
    upstream: dict[str, str]
    reference: str
    values: dict[str, Any]
    objective: Objective | None
    seed: int
    rerun: int
    keep_weights: bool
    rules: list[Rule]
    """It stops early once all of these, if there are any, would stop it."""
    reuse_process: bool
    is_upstream: bool
    import_seed: int
    """For draws that its code makes on import. Trials that may share a process have the same."""
    starting_states: Sequence[StartingState] = ()
    """Other trials' states that it may go on from, the furthest first."""
    unguarded: str = ""
    """Why it cannot run under the guard, if that is known."""

    @property
    def code(self) -> str:
        return str(self.values.get(CODE, ""))

    @classmethod
    def of(cls, trial: Trial, starting_states: Sequence[StartingState] = ()) -> "SentTrial":
        recipe = trial.recipe
        return cls(
            trial.key,
            recipe.key(trial.seed),
            trial.other_keys,
            trial.upstream,
            recipe.method.reference,
            recipe.values,
            recipe.objective,
            trial.seed,
            trial.rerun,
            trial.weights,
            [] if trial.whole else list(trial.rules),
            recipe.hooks.reuse_process,
            trial.height > 0,
            0 if recipe.hooks.reuse_process or recipe.method.train_pack else trial.seed,
            starting_states,
        )


@dataclass(frozen=True)
class Context:
    """What all of a sweep's tasks have in common."""

    store: Store
    data_root: Path | str
    checkpoint_seconds: float
    import_paths: list[str]
    """Where users' modules were found."""
    preload: list[str]
    """Libraries for a warm process to import once, on behalf of all its forks."""
    cpus: float = 1
    gpus: float = 0
    environment: dict[str, str] = field(default_factory=dict)
    """The spec's `env`."""
    secrets: dict[str, str] = field(default_factory=dict, repr=False)
    """The variables that the spec's `pass_env` names. They must reach no file."""
    timeout: float | None = None
    project: Project = field(
        default_factory=lambda: Project(str(Path.cwd()), str(Path.cwd())), repr=False
    )
    began_ns: int = field(default_factory=time.time_ns)
    id: str = field(default_factory=lambda: uuid.uuid4().hex)
    job_seconds: float | None = None
    """How long a node lasts, where nodes are a scheduler's jobs."""
    driver: str = ""
    """The id under which its trials are claimed."""
    hides_gpus: bool = False

    def of(self, trial: SentTrial) -> "Context":
        """With the project as the trial's variant of the code has it."""
        if trial.code == self.project.code:
            return self
        return replace(self, project=self.project.of(trial.code), id=self.id + trial.code)

    def variables(self) -> dict[str, str]:
        """What a trial's process has from its start. `ray up` exports a thread count of 1."""
        threads = str(max(1, int(self.cpus)))
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if self.hides_gpus else {}
        return dict.fromkeys(THREAD_COUNTS, threads) | PYTHON_SETTINGS | hidden | self.environment


@dataclass(frozen=True)
class Placement:
    """Where a trial runs, as its worker sees it."""

    launcher: str
    rank: int = 0
    world_size: int = 1
    device: str = "cpu"
    hosts: Sequence[str] = field(default_factory=lambda: [socket.gethostname()])
    rendezvous: str | None = None
    """Where several workers meet: a file's URI, or `tcp://` and the address of a TCPStore."""
    gpus: Sequence[str] = ()
    """Those that it sees, where the driver has chosen them."""


@dataclass(frozen=True)
class SentTask:
    """A `Task` as a worker gets it."""

    context: Context = field(repr=False)
    packs: list[list[SentTrial]] = field(repr=False)
    workers: int
    gpus: Sequence[str] = ()
    """One for each worker, where the driver has chosen them. Ray is then asked for none."""

    def __deepcopy__(self, memo: Any) -> "SentTask":
        return self  # Tune copies a trial's config many times
