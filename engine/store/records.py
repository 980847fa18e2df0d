"""What the store holds as JSON. A field added later needs a default, so that old stores open."""

from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from engine.method import Objective, Published


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class StoredFile(Record):
    name: str
    size: int
    crc32: int


class Result(Record):
    """A trial that ran to its end or, if `pruned`, as far as a search wanted."""

    key: str
    method: str
    version: str
    code_digest: str
    config: dict[str, Any]
    """Every setting, by dotted key."""
    identity: dict[str, Any]
    """What the key is the hash of."""
    seed: int
    metrics: dict[str, float]
    steps: int
    chosen_step: int | None
    pruned: bool = False
    weights_dropped: bool = False
    rerun: int = 0
    """When the latest `--rerun` of this trial, or of any upstream of it, began."""
    attempt: str
    files: dict[str, StoredFile] = {}
    seconds: float
    """Its share of its pack's wall time."""
    finished_at: float
    placement: dict[str, Any]
    """`device`, `gpus`, `world_size`, `launcher`, `hosts` and `pack_size`, as the worker saw."""
    libraries: dict[str, str]

    @property
    def device_seconds(self) -> float:
        """Over all its workers, each of which counts as its share of a GPU, or as one CPU."""
        each = self.placement.get("gpus") or 1
        return float(self.seconds * self.placement.get("world_size", 1) * each)


class Failure(Record):
    reason: str
    traceback: str = ""
    failed_at: float
    kind: Literal["error", "objective", "store", "death"] = "error"


class TrialRecord(Record):
    method: str
    seed: int
    needs: list[str]
    settings: str
    """A digest of the key's parts other than code and data."""
    code: dict[str, str]
    """The versions of its method and of those upstream."""
    data: str


class Suggestion(Record):
    params: dict[str, Any]
    keys: list[str]
    state: Literal["waiting", "complete", "pruned", "failed"] = "waiting"
    value: float | None = None
    intermediate: dict[int, float] = {}
    refusal: str | None = None
    """Why the method's Config refused these values together."""


class SearchRecord(Record):
    space: dict[str, dict[str, Any]]
    """Key to `{values}`, or to `{low, high, step, log, integer}`."""
    budget: int
    sampler: str
    pruner: str | None
    suggestions: list[Suggestion]
    finished: bool
    winner: int | None
    """An index into `suggestions`. None until the search is finished, or if none completed."""


class CellRecord(Record):
    id: str
    label: str
    variant: str
    grid: dict[str, Any]
    """Axis to value, or to a bundle's label."""
    grid_text: dict[str, str]
    """Axis to the same, as typed."""
    method: str
    reference: str
    """What finds the method, on the machine that planned the sweep."""
    settings: dict[str, Any]
    """What the spec sets for this cell, by dotted key."""
    config: dict[str, Any]
    """Every setting that has an effect, defaults included and searched ones left out."""
    digest: str
    """Changes with the cell's config, search space, code or data."""
    objective: Objective | None
    select: str
    primary: list[str]
    caveats: list[str]
    keys: list[str] | None
    """The table's trials, in seed order. None while a search runs, or where the data was absent."""
    search: SearchRecord | None = None
    directions: dict[str, str] = {}
    """The method's `metric_directions`."""
    published: Published | None = None

    def trial_keys(self) -> list[str]:
        """Its search trials, and then its table trials."""
        suggestions = self.search.suggestions if self.search else []
        return [*(key for suggestion in suggestions for key in suggestion.keys), *(self.keys or ())]

    @property
    def params(self) -> dict[str, Any] | None:
        """What the search chose."""
        if self.search is None or self.search.winner is None:
            return None
        return self.search.suggestions[self.search.winner].params


class SweepRecord(Record):
    name: str
    owner: str
    revision: str
    command: str
    """What reproduces it."""
    spec: dict[str, Any]
    """The spec with its overlays applied."""
    baseline: str
    seeds: list[int]
    cells: list[CellRecord]
    trials: dict[str, TrialRecord]
    """Every trial known to be needed: table, search and upstream."""


class Snapshot(Record):
    """A sweep and what has come of its trials: all that a table needs."""

    sweep: SweepRecord
    results: dict[str, Result]
    """Finished trials only."""
    pruned: dict[str, Result] = {}
    failures: dict[str, Failure] = {}

    def blocker(self, key: str) -> str | None:
        """The failed trial, this one or one upstream, that keeps `key` from having a result."""
        if key in self.results:
            return None
        if key in self.failures:
            return key
        return next(filter(None, map(self.blocker, self.sweep.trials[key].needs)), None)
