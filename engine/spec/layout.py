"""A spec's `report:`: how its table is laid out. None of it changes a result."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from engine.method import nearest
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
    averages: dict[str, dict[str, list[Any] | Literal["all"]]] | None = None
    """An axis, to labels, each to the values that it averages or to `all`."""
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
    for name in layout.minimize or ():
        if name in (layout.maximize or ()):
            yield "minimize", f"report.minimize: {name!r} is under report.maximize too."


def check_layout(report: Mapping[str, Node], axes: Collection[str], cells_layer: int) -> list[str]:
    """A key that is older than the last change to the cells may name an axis that has gone."""
    layout = Layout.model_validate({key: node.plain() for key, node in report.items()})
    problems = ((report[key], sentence) for key, sentence in layout_problems(layout, axes))
    return [node.problem(sentence) for node, sentence in problems if node.layer >= cells_layer]


def offer(name: str, known: Collection[str]) -> str:
    """The nearest known name, if one is near, and then all of them."""
    hint = nearest(name, known)
    return f"{hint} Known: {', '.join(known)}." if hint.startswith("Did") else hint
