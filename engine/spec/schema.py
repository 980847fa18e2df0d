"""The shape of a spec file. Any key may be left out, since a file may be only an overlay."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Annotated, Any, Literal, get_args

from pydantic import BaseModel, Field, ValidationError

from engine.method import Objective, nearest
from engine.spec import habits
from engine.spec.ablation import Ablation
from engine.spec.command import Metrics, Words
from engine.spec.kinds import Count, Label, Part, Seed, Settings, Trainings
from engine.spec.layout import Layout, Names
from engine.spec.length import Length
from engine.spec.project import Declaration, ProjectOptions
from engine.spec.resources import Resources
from engine.spec.seeds import AdaptiveSeeds
from engine.spec.source import Node
from engine.spec.stages import Scripts, Stage, StageName

Sampler = Literal["tpe", "random", "qmc", "gp", "cmaes", "nsgaii", "nsgaiii"]
Variable = Annotated[str, Field(pattern=r"^[A-Za-z_]\w*$")]


class Search(Part):
    """One Optuna study for each cell."""

    space: Settings = Field(default={})
    """Config key to `{low, high}`, with `step` or `log: true`, to a list of choices, or a name to
    labelled bundles."""
    trials: Count = 20
    """Distinct suggestions for each cell."""
    budget: Trainings | None = None
    """In place of `trials`: steps worth this many full trainings for each cell, from 1 up."""
    share: bool | Names | None = None
    """The axes along which cells learn from each other. `budget` or `true` gives `[variant]`."""
    seed: Seed | None = None
    """Another one draws other suggestions. By default, 0."""
    startup: Annotated[int, Field(ge=0)] = 5
    """How many of the first suggestions are spread evenly over the space."""
    batch: Count = 4
    """Suggestion n sees the results up to n - batch, so this many run at once."""
    seeds: Count = 1
    """Seeds for each suggestion."""
    sampler: Sampler = "tpe"
    """One of Optuna's samplers."""
    pruner: Literal["median", "hyperband", "none"] | None = None
    """Stops unpromising suggestions early."""
    config: Settings | None = None
    """Settings for search trials only."""
    tune_on: Settings | None = None
    """`variant` or axes, to where to search. The other cells take the values found there."""
    mean_over: Names | None = None
    """Axes along which all cells get one config, chosen by its mean."""
    objectives: dict[str, Literal["maximize", "minimize"]] | None = None
    """Two or more metrics, each to `maximize` or `minimize`, for a Pareto front."""

    @property
    def is_budgeted(self) -> bool:
        """Whether its suggestions go in waves."""
        return bool(self.budget or self.share)

    @property
    def shares(self) -> bool | Sequence[str]:
        return bool(self.budget) if self.share is None else self.share

    @property
    def names_sampler(self) -> bool:
        return "sampler" in self.model_fields_set

    def others(self) -> list[Objective]:
        return [Objective.parse(f"{way} {name}") for name, way in (self.objectives or {}).items()]


class Override(Part):
    where: Settings
    """`variant` or an axis, to a value or a list of values."""
    config: Settings | None = None
    resources: Resources | None = None
    """Over the spec's own, for these cells."""


class CodeOptions(Part):
    """The code that trials run from, if not the working tree's. A variant may have its own."""

    ref: Label | None = None
    """A branch, tag or commit."""
    patch: Scripts | None = None
    """A file of `git diff`, or several."""


class MeanOfLast(Part):
    """A trial's result is the mean of its last steps."""

    mean_of_last: Count
    """How many."""


class Overlay(Part):
    """A profile, or what `--set` gives."""

    name: Label | None = None
    """The sweep's name. By default, the file's stem."""
    method: str | None = None
    """A built-in name, an entry point, `module:function` or `file.py:function`."""
    command: Words | None = None
    """In place of `method`: a command line, with placeholders such as `{lr}` and `{args}`."""
    metrics: Metrics | None = None
    resume: Words | None = None
    """Arguments to add to the command when its folder has survived an interruption."""
    python: str | None = None
    """A command's Python, or its environment's folder. By default the activated one's."""
    code: CodeOptions | None = None
    stages: dict[StageName, Stage | None] | None = None
    base_config: str | None = None
    """A YAML or JSON file. A command's `{config}` is this, with the cell's keys merged in."""
    constants: Scripts | None = None
    """Scripts. A key that is named like one of their top-level constants sets it."""
    config: Settings | None = None
    """Settings over the method's defaults, with nested or dotted keys."""
    variants: dict[str, Settings | None] | None = None
    """Label to the settings that differ."""
    ablate: Ablation | None = None
    baseline: Label | None = None
    """The variant that differences are taken from. By default, the first."""
    grid: Settings | None = None
    """Axes to cross: a config key with a list of values, or a name with labelled bundles."""
    exclude: list[Settings] | None = None
    """Cells to leave out."""
    overrides: list[Override] | None = None
    """Settings for some cells."""
    length: Length | None = None
    starts_at: dict[str, Count | None] | None = None
    """Config key to the number of first steps that it has no effect on."""
    search: Search | None = None
    maximize: str | None = None
    """The validation metric that chooses. By default, the method's own."""
    minimize: str | None = None
    """The same, where less is better."""
    select: Literal["last", "best_val", "mean"] | MeanOfLast | None = None
    """Which steps are a trial's result. By default the method's own rule, or else the last."""
    seeds: Count | Annotated[list[Seed], Field(min_length=1)] | AdaptiveSeeds = 1
    """A count from 1 up, a list of whole numbers from 0 up, or {min: 3, max: 20, within: 0.5}
    with 2 ≤ min ≤ max."""
    resources: Resources | None = None
    project: ProjectOptions | None = None
    declare: dict[str, Declaration] | None = None
    """Metric to its direction, whether it is the last step's, and whether it uses true labels."""
    env: dict[Variable, str | float | bool | None] | None = None
    """Environment variables for the trials. They are part of each trial's key. A command's may have
    placeholders."""
    pass_env: list[Variable] | None = None
    """Names of your own variables to send to the trials, such as HF_TOKEN. No value is stored."""
    log_models: bool = False
    """Whether each table trial's weights become an MLflow model."""
    report: Layout | None = None


class SpecFile(Overlay):
    """A sweep for engine."""

    extends: str | list[str] | None = None
    """The file, or files, that this one overlays."""
    profiles: dict[str, Overlay | None] | None = None
    """Named overlays, chosen with `--profile`."""


_HOMES = (
    dict.fromkeys(Search.model_fields.keys() - {"seed"}, "under `search:`")
    | dict.fromkeys(("continues",), "under `length:`")
    | dict.fromkeys(Ablation.model_fields, "under `ablate:`")
    | dict.fromkeys(Resources.model_fields, "under `resources:`")
    | dict.fromkeys(ProjectOptions.model_fields, "under `project:`")
    | dict.fromkeys(("from", "pattern"), "under `metrics:`")
    | dict.fromkeys(Overlay.model_fields, "at the top of the spec")
)


def home_of(key: str) -> str | None:
    """A sentence that says where one of the spec's own keys belongs."""
    return f"It goes {_HOMES[key]}." if key in _HOMES else habits.KEYS.get(key)


def well_shaped(root: Node, model: type[BaseModel]) -> tuple[Node, list[str]]:
    """`root` without its keys that `model` refuses, and why it refuses them."""
    if not isinstance(root.value, dict):
        raise root.error("a spec is a mapping with keys such as `method:` and `config:`.")
    try:
        model.model_validate(root.plain())
    except ValidationError as error:
        faulty = {detail["loc"][0] for detail in error.errors()}
        rest = {key: node for key, node in root.value.items() if key not in faulty}
        return replace(root, value=rest), [_problem(root, model, d) for d in _relevant(error)]
    return root, []


def _relevant(error: ValidationError) -> list[Any]:
    """A mapping under `seeds` was meant as a range, and anything else was not."""
    arm = AdaptiveSeeds.__name__

    def is_meant(detail: Any) -> bool:
        if "seeds" not in detail["loc"][:-1] or "search" in detail["loc"]:
            return True
        is_range = arm in str(detail["loc"])
        return detail["type"] != "model_type" if is_range else not isinstance(detail["input"], dict)

    return list(filter(is_meant, error.errors()))


def _problem(root: Node, model: type[BaseModel], detail: Any) -> str:
    node, path, meaning = root, [], None
    inner: type[BaseModel] | None = model
    for part in detail["loc"]:
        if isinstance(part, int) and isinstance(node.value, list):
            node = node.value[part]
        elif part in node.mapping():
            node = node.value[part]
            path.append(part)
            if inner and (field := inner.model_fields.get(part)):
                meaning = field.description
                model, inner = inner, next(_models(field.annotation), None)
    key = ".".join(path)
    if detail["type"] == "extra_forbidden":
        known = [field.alias or name for name, field in (inner or model).model_fields.items()]
        hint = nearest(path[-1], known)
        if home := habits.sweeper_advice(path[-1], node.plain()) or home_of(path[-1]):
            hint = home
        elif len(path) == 1 and not hint.startswith("Did"):
            hint = f"A method's settings go under `config` (config.{key}). {hint}"
        return node.problem(f"unknown key {key!r}. {hint}")
    if detail["type"] == "missing":
        return node.problem(f"{key} needs `{detail['loc'][-1]}:`.")
    if detail["type"] in ("model_type", "dict_type"):
        cause = "it should be a mapping of `key: value`."
        cause += f" {habits.KEYS[key]}" if key in ("project", "metrics", "config") else ""
    elif meaning and detail["loc"][-1] != path[-1] and not isinstance(detail["loc"][-1], int):
        cause = " ".join(meaning.split())  # pydantic gives one error for each arm of a union
    else:
        cause = detail["msg"].removeprefix("Value error, ") + "."
    return node.problem(f"{key}: {node.typed() or 'an empty value'} will not do: {cause}")


def _models(annotation: Any) -> Iterator[type[BaseModel]]:
    if isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for argument in get_args(annotation):
        yield from _models(argument)
