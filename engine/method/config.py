"""A method's settings, and what the planner may ask of them."""

import inspect
import keyword
import re
import warnings
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from typing import Any, ClassVar, Literal, NamedTuple, Protocol, cast

from pydantic import BaseModel, ConfigDict, Field

from engine.method.errors import InputError

# English has many words that end in these four letters: latest, shortest, contest.
_TEST_WORD = re.compile(
    r"^test|(acc|accuracy|auc|best|err|error|eval|f|final|loss|mae|map|mean|mse|on|score|val)"
    r"(?<!con)test"
)


class Need(NamedTuple):
    """An upstream trial, with the same seed as the trial that needs it.

    It trains once for all the trials that ask for the same config. If it fails, they are blocked.

    Args:
        method: A training function, or a name as a spec gives it.
        config: A mapping of that method's keys, or any Config, of which it takes the keys that it
            knows.
        weights: False if only its outputs and metrics are read, so that a search trial can serve.

    >>> class Student(engine.Config):
    ...     def needs(self):
    ...         return {"teacher": engine.Need(train_teacher, {"width": 64})}
    """

    method: str | Callable[..., None]
    config: "Config | Mapping[str, Any]"
    weights: bool = True


class Objective(NamedTuple):
    """The metric that chooses a step or a search's winner."""

    direction: Literal["maximize", "minimize"]
    metric: str

    @classmethod
    def parse(cls, text: str) -> "Objective":
        """Reads `minimize val_loss` or `maximize val_accuracy`. A bare name is maximized."""
        direction, _, metric = text.partition(" ")
        if direction in ("maximize", "minimize"):
            return cls("maximize" if direction == "maximize" else "minimize", metric.strip())
        if re.search("loss|err|mse|mae|nll|perplexity", text, re.IGNORECASE):
            raise InputError(
                f"Config.objective = {text!r} gives no direction. Write 'minimize {text}' or "
                f"'maximize {text}'."
            )
        return cls("maximize", text)

    @property
    def on_test_data(self) -> bool:
        """Whether `test` is a word of its name, in any case and however it is joined."""
        words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", self.metric)
        return any(_TEST_WORD.search(word) for word in map(str.lower, words))

    def unreported(self, method: str, reported: Iterable[str]) -> str:
        metrics = ", ".join(dict.fromkeys(reported)) or "nothing"
        return (
            f"the objective is {self.metric}, which {method} never reports. It reports: {metrics}."
        )

    def better(self, value: float, than: float) -> bool:
        return value > than if self.direction == "maximize" else value < than

    def __str__(self) -> str:
        return f"{self.direction} {self.metric}"


class Metric(NamedTuple):
    """What the engine should know of a metric, as a value of `Config.metric_directions`.

    Args:
        direction: Which way is better. Tables mark a best value only if it is given.
        last: Whether tables show its last value, even where another step is the result.
        true_labels: Whether it uses test data or hidden labels, so that nothing may be chosen by
            it. By default it does if `test` is a word of its name.

    >>> metric_directions = {"recall": engine.Metric("maximize", last=True, true_labels=True)}
    """

    direction: Literal["maximize", "minimize"] | None = None
    last: bool = False
    true_labels: bool | None = None


class Description(NamedTuple):
    """A data set as the method reads it, which `Config.describe` returns.

    Args:
        facts: What `engine data check` prints, by label.
        warnings: Sentences on what looks wrong.

    >>> engine.Description({"rows": 1200, "classes": 3}, ["Class 2 has only 4 rows."])
    """

    facts: dict[str, Any]
    warnings: list[str]


class Published(NamedTuple):
    """The figures that a paper printed for one config, which `Config.published_figures` returns.

    Args:
        source: A sentence that credits the paper.
        values: The figures, by this method's names for the metrics.

    >>> engine.Published("Table 1 of the paper.", {"test_acc": 91.2})
    """

    source: str
    values: dict[str, float]


class Hardware(Protocol):
    """What all the devices that a sweep trains on can do, which `Config.for_hardware` is told.

    >>> def for_hardware(self, hardware):
    ...     return {"amp": hardware.bf16} if self.amp == "auto" else {}
    """

    @property
    def bf16(self) -> bool:
        """Whether they are known to compute in bf16 without emulating it."""


def spec_key(field: str) -> str:
    return field[:-1] if field.endswith("_") and keyword.iskeyword(field[:-1]) else field


class Config(BaseModel):
    """A method's settings: a frozen pydantic model whose fields are the keys of a spec's `config`.

    >>> class Config(engine.Config):
    ...     objective = "minimize val_loss"
    ...     lr: float = 1e-3
    ...     data: engine.DataPath = "digits.csv"

    A field that is itself a Config is a section (`data.path`). The key `lambda` is the field
    `lambda_`. `engine methods` prints each field's docstring.

    Everything below is an optional hook. Planning calls these for every cell, so they should be
    quick and import nothing heavy. A field may have a hook's name: it is then a setting like any
    other, and no hook, apart from `select`.
    """

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        validate_default=True,
        alias_generator=spec_key,
        populate_by_name=True,
        protected_namespaces=(),
        ser_json_inf_nan="constants",
        use_attribute_docstrings=True,
    )

    version: ClassVar[int | str | None] = None
    """Raise it when results change. With one, no edit of the code retrains a trial.

    Without one, a change to a file that a trial read does. Two files with the same name, version
    and settings must not share a store.
    """
    objective: ClassVar[str | None] = None
    """The default for a spec's `maximize` or `minimize`, such as `"minimize val_loss"`."""
    primary: ClassVar[str | tuple[str, ...] | None] = None
    """The metric, or metrics, that the table shows. A trial fails if one is not finite."""
    metric_directions: ClassVar[Mapping[str, Literal["maximize", "minimize"] | Metric]] = {}
    """Which way each metric is better, or a `Metric` that says more. Tables bold only these."""
    reuse_process: ClassVar[bool] = False
    """Lets trials follow each other in one process, and so see each other's global state.

    Otherwise each is a fresh fork of a process that has made the imports.
    """
    added: ClassVar[Mapping[str, Any]] = {}
    """Keys added since results were stored, each with the value that behaves as before.

    While a key has that value it stays out of trials' keys, so nothing is retrained.
    """
    # It has no value here, so that a subclass can make it either a constant or a field.
    select: ClassVar[Literal["last", "best_val"]]
    """Which step is the result: the last (the default), or the one with the best objective."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        # pydantic would take the hook for the default of a field that has none of its own.
        declared = inspect.get_annotations(cls)
        for name in HOOKS - vars(cls).keys():
            fields = (getattr(base, "__pydantic_fields__", {}).get(name) for base in cls.__bases__)
            if name in declared and "ClassVar" not in str(declared[name]):
                setattr(cls, name, Field())
            elif name not in declared and (inherited := next(filter(None, fields), None)):
                setattr(cls, name, copy(inherited))

    def needs(self) -> Mapping[str, Need]:
        """Upstream trials by name. They finish first, and arrive as `run.inputs[name]`."""
        return {}

    def unused(self) -> Collection[str]:
        """Dotted keys without effect in this config: neither keyed nor searched."""
        return ()

    def stack_key(self) -> Hashable | None:
        """Trials with equal stack keys may train as one computation, which is a pack.

        They go together to the method's `train_pack(configs, runs)`, all at the same step, and it
        reports them in order. A member's company may change only its rounding, which `engine check`
        tests to 1e-4.

        >>> def train_pack(configs: list[Config], runs: list[engine.Run]) -> None: ...
        >>> train.train_pack = train_pack  # needed only if the module has several methods
        """
        return None

    def pack_limit(self, device: Literal["cpu", "cuda"]) -> int:
        """The most trials of this shape that are worth training together on one device."""
        return 16

    def max_workers(self) -> int:
        """The most workers that `workers: auto` may give a trial."""
        return 1

    def steps(self) -> int | None:
        """How many steps a trial reports, if known, in place of the spec's `length`."""
        return None

    def step_work(self) -> Sequence[float]:
        """Each step's relative length, if they differ. Only estimates of time go by it."""
        return ()

    def for_hardware(self, hardware: Hardware) -> Mapping[str, Any]:
        """The values that settings such as `precision: auto` stand for, by key.

        They take those settings' place in trials' keys and configs, and tables name them. A sweep
        keeps its first choice, so its results are reused on any machine. `--rerun` of the whole
        sweep chooses again.
        """
        return {}

    def contents(self) -> Mapping[str, str]:
        """Digests that stand for fields in a trial's key, by field name.

        A `DataPath` is digested without this. Use it where only part of a folder counts, or for
        data that no field names. It may raise `engine.method.MissingData`, and a dry run then plans
        without the data. Sections are asked too, once a plan.
        """
        return {}

    def check(self) -> None:
        """Raises `InputError` if training could not work: bad data, weights that cannot be had.

        It runs before anything is trained, and only if something will be. Sections are asked too,
        once a plan, and the `key` of their errors is relative to the section.
        """

    def check_selection(self) -> None:
        """Raises `InputError` if a step other than the last could not be this config's result."""

    def check_objective(self, metric: str) -> None:
        """Raises `InputError` if this config could not report `metric` to a search."""

    def caveats(self) -> Collection[str]:
        """Sentences that any table of this config's results must carry.

        The plan shows those that start with "Warning" too.
        """
        return ()

    def result_caveats(self, metrics: Mapping[str, float]) -> Collection[str]:
        """More such sentences, from each metric's last value in one of the table's trials."""
        return ()

    def published_figures(self, method: str) -> Published | None:
        """A paper's results for `method`, only if this config's data and protocol are its own."""
        return None

    def describe(self) -> Description | None:
        """What `engine data check` prints. Sections are asked too."""
        return None


HOOKS = {name for name in vars(Config) if not name.startswith(("_", "model_"))}

warnings.filterwarnings("ignore", f'Field name "({"|".join(sorted(HOOKS))})" in .* shadows')


class _Hooks:
    def __init__(self, config: Config) -> None:
        self._config = config

    def __getattr__(self, name: str) -> Any:
        model = type(self._config)
        if name not in model.__pydantic_fields__:
            return getattr(self._config, name)
        hook = inspect.getattr_static(model, name)  # pydantic keeps no field on the class
        return hook.__get__(self._config, model) if hasattr(hook, "__get__") else hook


def hooks_of(config: Config) -> Config:
    """What to ask for `config`'s hooks, since a setting of the same name would hide one."""
    if HOOKS.isdisjoint(type(config).__pydantic_fields__):
        return config
    return cast(Config, _Hooks(config))


def declared_metrics(hooks: Config | type[Config]) -> dict[str, Metric]:
    given = hooks.metric_directions.items() if isinstance(hooks.metric_directions, Mapping) else ()
    return {name: Metric(one) if isinstance(one, str) else one for name, one in given}


def primary_metrics(config: Config) -> list[str]:
    primary = hooks_of(config).primary or ()
    return [primary] if isinstance(primary, str) else list(primary)


def own_objective(config: Config) -> Objective | None:
    if re.match(r"(min|max)imize \S", setting := str(vars(config).get("objective"))):
        raise InputError(
            f"{type(config).__name__}.objective is a setting, so {setting!r} would choose nothing. "
            f"Write `objective = {setting!r}` in the class, with no annotation, or remove the "
            "setting and give the spec `maximize:` or `minimize:`."
        )
    text = hooks_of(config).objective
    return Objective.parse(text) if text else None


def sections(config: Config, prefix: str = "") -> Iterator[tuple[str, Config]]:
    """The config and every Config inside it, each with the prefix of its dotted keys."""
    for name, field in type(config).model_fields.items():
        if isinstance(value := getattr(config, name), Config):
            yield from sections(value, f"{prefix}{field.alias or name}.")
    yield prefix, config


def unused_keys(config: Config) -> set[str]:
    return {
        prefix + spec_key(key)
        for prefix, section in sections(config)
        for key in hooks_of(section).unused()
    }
