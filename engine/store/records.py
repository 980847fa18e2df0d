"""What the store holds as JSON. A field added later needs a default, so that old stores open."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from engine.method import Objective, Published
from engine.spec.cell import unbundled


class Record(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")


class StoredFile(Record):
    name: str
    size: int
    crc32: int


class KeptFile(Record):
    name: str
    size: int
    starred: dict[str, list[tuple[int, int]]] = {}
    """Where it held the values of `pass_env`, by name: offsets and lengths."""


class Source(Record):
    """Where a command gave a value."""

    step: int | None
    file: str
    line: int
    text: str


class Result(Record):
    """A trial that ran to its end or, if `pruned`, as far as a search wanted."""

    key: str
    method: str
    version: str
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
    """The versions of those that its process had loaded."""
    reads: str | None = None
    """Names its `Reads`."""
    snapshot: str | None = None
    """Names the `CodeSnapshot` that it ran from."""
    commit: str | None = None
    code: str = ""
    """The label of the variant of the code that it trained in."""
    upstream: dict[str, str] = {}
    """The keys of the trials that it needed."""
    variables: dict[str, str] = {}
    exchanged: dict[str, str] = {}
    """For `engine.migrations` alone."""
    left_in_shared: dict[str, str] = {}
    """The fingerprint of each file that it wrote whole in a shared folder."""
    unkept_bytes: int = 0
    """Of what it wrote in a data root that the project does not have."""
    kept: dict[str, KeptFile] = {}
    """What it wrote, by path from `run.dir`."""
    freed_weights: bool = False
    freed_files: list[str] = []
    """What `engine store clean --weights` has removed."""
    last: dict[str, float] | None = None
    """Under `select: best_val`, each metric's last value."""
    late: list[str] = []
    """The metrics that are not of the chosen step, but came after the objective's last value."""
    pauses: dict[int, dict[str, float]] = {}
    """The objective as a search first saw it, by step. Training anew may not repeat it."""
    resumed_at: int = 0
    resumed_seconds: float = 0
    """The steps, and the part of `seconds`, that it took over from a stored state."""
    sources: dict[str, Source] = {}
    doubts: dict[str, str] = {}
    """The values that have two readings, and are left out of `metrics`. "" stands for all."""
    scored_steps: int | None = None
    """How many of a command's steps have the objective."""
    is_seeded: bool = True
    """False if the seed reached nothing."""
    trained_as: str | None = None
    """The key of the result whose curve or output it is another reading of."""
    work: float | None = None
    """The sum of `Config.step_work`, where steps differ in length."""

    @property
    def own_share(self) -> float:
        """Of its seconds, those after the state that it began from."""
        return 1 - self.resumed_seconds / self.seconds if self.seconds else 1.0

    @property
    def device_seconds(self) -> float:
        """Over all its workers, each of which counts as its share of a GPU, or as one CPU."""
        each = self.placement.get("gpus") or 1
        return float(self.seconds * self.placement.get("world_size", 1) * each)


class Failure(Record):
    reason: str
    traceback: str = ""
    failed_at: float
    kind: Literal["error", "objective", "store", "death", "doubt", "unguarded"] = "error"
    resumable: bool = False
    """Whether its checkpoint stays, since the cause may pass."""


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
    scores: dict[str, float] = {}
    """Its value of each of the search's `objectives`."""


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
    objectives: dict[str, Literal["maximize", "minimize"]] = {}
    front: list[int] = []
    """The suggestions that no other beats in all `objectives`, in order of the first."""
    mean_over: list[str] = []
    """The axes over which a suggestion's value is the mean. Its `keys` are this cell's share."""
    taken_from: str | None = None
    """Where the search ran, if this cell only takes its result and so has none of its trials."""
    trainings: float | None = None
    """The full trainings that its steps are worth, if it had a budget of steps."""
    shared_along: list[str] = []
    """The axes on which the cells that it learned from differ."""
    draws: str | None = None
    """Names its `Draws`."""
    rules: int = 1
    """The version of the rules that chose its waves."""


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
    """The table's trials, in seed order: under adaptive seeds, only the first seeds'. None while a
    search runs, or where the data was absent."""
    search: SearchRecord | None = None
    spent: list[float] | None = None
    """For each suggestion of its own search, the full trainings asked for by its last stop."""
    directions: dict[str, str] = {}
    last_step: list[str] | None = None
    """The metrics of which tables show the last value."""
    outdated: bool = False
    """Whether it is as an earlier revision had it, since `--where` left it out after an edit."""
    published: Published | None = None
    own: dict[str, Any] = {}
    """What the spec says of its code, Python, stages, constants or base config, by dotted key."""
    bundles: dict[str, dict[str, dict[str, Any]]] = {}
    """For searched keys whose choices are labels, the settings that each stands for."""

    def settings_with(self, params: Mapping[str, Any]) -> dict[str, Any]:
        """A search's."""
        return self.settings | unbundled(params, self.bundles)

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


class BorrowedCell(Record):
    variant: str
    grid: dict[str, Any]
    runs: dict[str, dict[int, dict[str, float]]]
    """By metric, seed and split."""


class BorrowedTable(Record):
    """What another table needs of a tag."""

    seeds: list[int]
    cells: list[BorrowedCell]
    protocol: dict[str, list[str]]
    caveats: list[str]


class Comparison(Record):
    """One answer of `engine compare`. Differences are the candidate's less the baseline's."""

    baseline: str
    candidate: str
    cell: str
    objective: str
    verdict: str
    diff: float | None
    low: float | None
    high: float | None
    p: float | None
    sd: float | None
    is_noisier: bool
    margin: float | None
    is_total: bool
    """Whether it measured the gain of all edits together, and judged none."""
    baseline_commit: str | None
    commit: str | None
    patch: str
    settings: dict[str, Any]
    """The candidate's, where they differ."""
    first_seed: int
    baseline_key: str
    key: str
    """Of their first trials, which tell whether code is the same."""
    baseline_values: list[float]
    values: list[float]
    runs: int
    seconds: float
    """What it cost, with the runs that its baseline got for it."""
    at: float
    trained: int = 0
    is_repeated: bool = False
    """These two are of the command that asks, and not stored."""

    @property
    def seeds(self) -> int:
        return len(self.values)


class SweepRecord(Record):
    name: str
    owner: str
    revision: str
    command: str
    """What reproduces it."""
    flags: list[str] = []
    """Those that said where its latest command was to run and to store, and where its data is."""
    bf16: bool | None = None
    """Whether its devices had bf16 when a setting that is `auto` first asked."""
    spec: dict[str, Any]
    """The spec with its overlays applied."""
    baseline: str
    seeds: list[int]
    cells: list[CellRecord]
    trials: dict[str, TrialRecord]
    """Every trial known to be needed: table, search and upstream."""
    snapshot: str | None = None
    commit: str | None = None
    root: str | None = None
    """Of its project, on the machine that launched it."""
    launch: str | None = None
    """The folder that it was launched in, from the root."""
    spec_files: list[str] = []
    """The spec's file and then those that it extends, from the root."""
    doubts: list[str] = []
    """Sentences for its table, on what has changed since its trials were trained."""
    readings: list[dict[str, Any]] = []
    """The parts of keys that say how its trials were read, in this revision and in earlier ones."""
    withheld: list[str] = []
    """The trials whose results enter no table, until a doubt about them is answered."""
    history: list[Comparison] = []
    diffs: dict[str, str] = {}
    """By variant or cell, how its code differs from the baseline's, as a unified diff."""
    borrowed: dict[str, BorrowedTable] = {}
    """A copy of each tag under `report.rows_from`."""

    def diff_of(self, cell: CellRecord) -> str:
        return self.diffs.get(cell.label) or self.diffs.get(cell.variant, "")


class Evaluation(Record):
    """What `engine eval` found of a sweep's trials with one function."""

    function: str
    """As `file.py:function`, without the file's folder."""
    source: str
    """The text of that file."""
    values: dict[str, dict[str, float]]
    """Metrics, by the `attempt` of each result."""

    @property
    def metrics(self) -> list[str]:
        return list(dict.fromkeys(name for found in self.values.values() for name in found))


class SetSums(Record):
    """Of the cells that were scored on the same examples."""

    cells: list[str]
    rows: int
    clusters: int
    has_ids: bool
    across: list[list[float]]
    within: list[list[float]]
    """See `engine.store.examples.sums.covariances`."""


class MetricSums(Record):
    sets: list[SetSums]
    faults: dict[str, str]
    """By cell, why it is in no set."""


class ExampleSums(Record):
    """All that a table needs of the scores under `report.examples`."""

    digest: str
    """Of that name and of the results."""
    metrics: dict[str, MetricSums]
    faults: dict[str, str]
    """By cell, if no metric has a column."""


class Snapshot(Record):
    """A sweep and what has come of its trials: all that a table needs."""

    sweep: SweepRecord
    results: dict[str, Result]
    """Finished trials only."""
    pruned: dict[str, Result] = {}
    failures: dict[str, Failure] = {}
    evaluations: list[Evaluation] = []
    """Their values are among the metrics of `results`."""
    examples: ExampleSums | None = None

    def blocker(self, key: str) -> str | None:
        """The failed trial, this one or one upstream, that keeps `key` from having a result."""
        if key in self.results:
            return None
        if key in self.failures:
            return key
        return next(filter(None, map(self.blocker, self.sweep.trials[key].needs)), None)
