"""A spec's `report:`: how its table is laid out. None of it changes a result."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engine.method import nearest
from engine.spec.averages import AnyAverage, Average
from engine.spec.grid import Point
from engine.spec.quoted import Dimensions, Given, Path, read_row
from engine.spec.source import Node

VARIANT = "variant"


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Name = Annotated[str, BeforeValidator(_text)]
Names = Annotated[list[Name], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Digits = Annotated[int, Field(ge=0, le=12)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Layout(BaseModel):
    model_config = ConfigDict(extra="forbid", use_attribute_docstrings=True)

    title: Name | None = None
    """The table's caption. By default, the sweep's name."""
    metrics: Names | None = None
    """The metrics to show. By default, the method's primary ones."""
    rows: Names | None = None
    """Axes, `variant` and `metric`, outermost first."""
    columns: Names | None = None
    """The same. Whatever is in neither rows nor columns gives a table for each of its values."""
    order: Names | None = None
    """The variants that come first, in this order."""
    averages: dict[str, dict[str, AnyAverage]] | None = None
    """An axis, to labels, each to a list of values, to `all`, or to `{of, statistic, bounds}`."""
    quoted: dict[str, Given] | None = None
    """Labels, each to figures by metric, or to a list of such mappings, each with its `where`."""
    rows_from: Names | None = None
    """Tagged tables, as `SWEEP@TAG`, whose rows are shown beside these, and not tested."""
    compare: str | None = None
    """`variant`, or the axis along which the best value is found."""
    maximize: Names | None = None
    """Metrics of which more is better, beyond those that the method declares."""
    minimize: Names | None = None
    """Metrics of which less is better."""
    labels: dict[str, Name] | None = None
    """What to print for a metric, an axis, a value, a variant or `step`."""
    percent: Names | None = None
    """Axes whose values are fractions, to be printed as percentages."""
    digits: Digits | dict[str, Digits] | None = None
    """Decimal places, from 0 to 12, for all metrics or by metric. By default, enough for each."""
    scale: Positive | dict[str, Positive] | None = None
    """A positive factor for printing, such as 100, for all metrics or by metric."""
    unit: Name | dict[str, Name] | None = None
    """What to print in brackets after a metric's name, for all metrics or by metric."""
    test: Literal["moderated", "paired"] | None = None
    """`paired` is the plain t test, which shares no variance between cells."""
    margin: Positive | dict[str, Positive] | None = None
    """A positive difference, before `scale`, too small to matter: for all metrics or by metric."""
    replicates: Names | None = None
    """Axes that count as repeats, such as the folds of a cross-validation."""
    examples: Annotated[str, Field(min_length=1)] | None = None
    """A file or output with each trial's score for each test example. Tests then cover those."""
    published: bool | None = None
    """`false` leaves out the figures that a method's paper printed."""
    curves: Names | None = None
    """The metrics to draw by step. By default, the table's."""
    curves_by: str | None = None
    """A metric for the curves' horizontal axis, in place of the step."""
    scatter: Annotated[list[Name], Field(min_length=2, max_length=2)] | None = None
    """Two metrics to plot against each other, the horizontal one first."""

    def of(self, key: Literal["digits", "scale", "unit", "margin"], metric: str) -> Any:
        value = getattr(self, key)
        return value.get(metric) if isinstance(value, dict) else value

    def averages_over(self, axis: str) -> dict[str, Average]:
        given = (self.averages or {}).get(axis, {})
        return {k: v if isinstance(v, Average) else Average(of=v) for k, v in given.items()}


def metric_dimension(axes: Collection[str]) -> str:
    """What `rows` and `columns` call the metrics. A grid may have an axis named `metric`."""
    name = "metric"
    while name in axes:
        name += "s"
    return name


def layout_problems(layout: Layout, axes: Collection[str]) -> Iterator[tuple[str, str]]:
    """Each key of `layout` that does not fit a sweep with these axes, and why."""
    dimensions = [VARIANT, *axes, metric_dimension(axes)]
    named = {
        "rows": (layout.rows, dimensions),
        "columns": (layout.columns, dimensions),
        "compare": ([layout.compare] if layout.compare else [], dimensions[:-1]),
        "averages": (layout.averages, axes),
        "percent": (layout.percent, axes),
        "replicates": (layout.replicates, axes),
    }
    for key, (names, known) in named.items():
        for name in names or ():
            if name not in known:
                yield key, f"report.{key}: there is no axis {name!r}. {offer(name, known)}"
    placed = [*(layout.rows or ()), *(layout.columns or ())]
    for name in dict.fromkeys(name for name in placed if placed.count(name) > 1):
        key = "columns" if name in (layout.columns or ()) else "rows"
        yield key, f"report.{key}: {name!r} is placed twice in rows and columns."
    for key in ("compare", "averages"):
        for name in set(named[key][0] or ()) & set(layout.replicates or ()):
            yield key, f"report.{key}: {name!r} is under report.replicates, so it has no cells."
    if layout.examples and layout.replicates:
        yield "examples", "report.examples: it does not go with report.replicates. Give one."
    for name in layout.minimize or ():
        if name in (layout.maximize or ()):
            yield "minimize", f"report.minimize: {name!r} is under report.maximize too."


def quoted_problems(layout: Layout, dimensions: Dimensions) -> Iterator[tuple[Path, str]]:
    """`dimensions` have their averages among their values."""
    for label, given in (layout.quoted or {}).items():
        problems = read_row(given, dimensions)[1]
        for name, points in dimensions.items():
            if any(point.text == label for point in points):
                problems[()] = (
                    f"that is already a value of `{name}`. Call it `{label} in the paper`."
                )
        for path, sentence in problems.items():
            yield ("quoted", label, *path), f"report.quoted: {label}: {sentence}"


def check_layout(report: Mapping[str, Node], dimensions: Dimensions, cells_layer: int) -> list[str]:
    """A key that is older than the last change to the cells may name an axis that has gone."""
    layout = Layout.model_validate(Node(dict(report)).plain())
    axes = [name for name in dimensions if name != VARIANT]
    shown = {
        name: [*points, *(Point(label, label, {}) for label in layout.averages_over(name))]
        for name, points in dimensions.items()
        if name not in (layout.replicates or ())
    }
    found = [
        *(((key,), sentence) for key, sentence in layout_problems(layout, axes)),
        *_average_problems(layout, dimensions),
        *quoted_problems(layout, shown),
    ]
    problems = ((_node_at(Node(dict(report)), path), sentence) for path, sentence in found)
    return [node.problem(sentence) for node, sentence in problems if node.layer >= cells_layer]


def _average_problems(layout: Layout, dimensions: Dimensions) -> Iterator[tuple[Path, str]]:
    for axis, points in dimensions.items():
        for label, average in layout.averages_over(axis).items():
            path, lead = ("averages", axis, label), f"report.averages: {label}:"
            for metric, sentence in average.unbounded(points):
                yield (*path, "bounds", metric), f"{lead} {sentence}"
            if average.statistic == "iqm" and layout.replicates:
                yield path, f"{lead} its bootstrap draws seeds, and cannot cover report.replicates."


def _node_at(node: Node, path: Path) -> Node:
    return _node_at(node.value[path[0]], path[1:]) if path else node


def offer(name: str, known: Collection[str]) -> str:
    """The nearest known name, if one is near, and then all of them."""
    hint = nearest(name, known)
    return f"{hint} Known: {', '.join(known)}." if hint.startswith("Did") else hint
