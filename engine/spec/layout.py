"""A spec's `report:`: how its table is laid out. None of it changes a result."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from engine.method import nearest
from engine.spec.averages import AnyAverage, Average
from engine.spec.grid import Point
from engine.spec.kinds import Part
from engine.spec.quoted import Dimensions, Given, Path, read_row
from engine.spec.source import Node

VARIANT = "variant"


def _text(value: Any) -> Any:
    return str(value) if isinstance(value, int | float) else value


Name = Annotated[str, BeforeValidator(_text)]
Names = Annotated[list[Name], BeforeValidator(lambda v: [v] if isinstance(v, str) else v)]
Digits = Annotated[int, Field(ge=0, le=12)]
Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Layout(Part):
    """How the table is laid out and tested. None of it changes a trial's result.

    ```yaml
    report:
      title: Accuracy under label noise
      metrics: [test_acc]
      maximize: [test_acc]
      columns: [noise]
      scale: 100
    ```

    An entry is the mean ± the sample standard deviation over seeds. Δ is a variant minus the
    baseline at the same grid point, over the seeds that both have. Seeds do not move the test set,
    so intervals are conditional on it, unless you give `examples` or `replicates`.

    - `better` or `worse`: the corrected p is below 0.05. A metric without a direction only
      "differs".
    - `equivalent`: the difference is shown to lie within `margin`, even if it is also shown not to
      be zero.
    - `undecided`: neither is shown. A note says how many seeds would settle it 4 times in 5, if the
      measured difference is the true one.
    - No verdict: there is one seed, or the seed has no effect.

    p is Holm-corrected over all of one metric's comparisons in the sweep, even those that `--where`
    hides. Averages are a family of their own. The 95% intervals are not corrected for their number.

    The best mean is bold, or starred in text. † marks those that are not shown to be behind it,
    which is no sign that they equal it. That test is corrected over all pairs of rivals, but one
    that a verdict puts behind the best has no †. A cell that lost a seed which its rivals have is
    not ranked, since the surviving seeds may be the lucky ones.

    Give `engine report` the spec's file to see a new layout without a sweep.
    """

    title: Name | None = None
    """The table's caption. By default, the sweep's name."""
    metrics: Names | None = None
    """The metrics to show. By default the method's primary ones, or else all."""
    rows: Names | None = None
    """Axes, `variant` and `metric`, outermost first."""
    columns: Names | None = None
    """The same. Whatever is in neither rows nor columns gives a table for each of its values."""
    order: Names | None = None
    """The variants that come first, in this order."""
    averages: dict[str, dict[str, AnyAverage]] | None = None
    """An axis, to labels, each to a list of values, to `all`, or to `{of, statistic, bounds}`.

    ```yaml
    report:
      averages:
        noise: {Average: all, Low: [0.1, 0.2]}
        env:
          IQM: {statistic: iqm, bounds: {return: {CartPole-v1: [0, 500], Acrobot-v1: [-500, 0]}}}
    ```

    A mean is taken within each seed first. A seed counts only if every covered cell has it.
    """
    quoted: dict[str, Given] | None = None
    """Labels, each to figures by metric, or to a list of such mappings, each with its `where`.

    ```yaml
    report:
      quoted:
        Earlier work:
          - {source: "Table 2 of their paper"}
          - {where: {horizon: 96}, mse: 0.376}
          - {where: {horizon: 192}, mse: 0.420 ± 0.002}
    ```

    Each label becomes a row marked `(quoted)`, which enters no test, ranking or figure. Figures are
    in the metric's units before `scale`. `where` takes values, lists or an average's label, and the
    figures hold all along an axis that it leaves out. A `source` is for its entry and those after
    it.

    The row joins the axis under `compare`, or else the variants. With one variant, it joins the
    first axis that is neither averaged nor named in `where`, taking words before numbers.
    """
    rows_from: Names | None = None
    """Tagged tables, as `SWEEP@TAG`, whose rows are shown beside these, and not tested.

    Both tables must have the same axes. A note warns where their `select`, objective or declared
    data differ. To test against such a row, make it a variant, which reuses its trials if nothing
    that they used has changed.
    """
    compare: str | None = None
    """`variant`, or the axis along which the best value is found."""
    maximize: Names | None = None
    """Metrics of which more is better, beyond those that the method declares.

    No best value is marked for a metric without a direction.
    """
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
    """`paired` is the plain t test, which shares no variance between cells.

    The default is a moderated t (Smyth 2004). A difference borrows variance from the table's other
    pairs, as far as their spreads look alike. So adding a variant or a column can change another
    cell's p, and a calm pair can get a wider interval than `paired` gives. Choose before you see
    the results.

    Differences that are all equal count as if one of them were off by the least distance between
    two of the metric's values.
    """
    margin: Positive | dict[str, Positive] | None = None
    """A positive difference, before `scale`, too small to matter: for all metrics or by metric.

    It allows the verdict `equivalent`. The correction is then Bonferroni's, which covers those
    claims too.
    """
    replicates: Names | None = None
    """Axes that count as repeats, such as the folds of a cross-validation.

    ```yaml
    grid: {fold: [0, 1, 2, 3, 4]}
    report: {replicates: [fold]}
    ```

    The axis leaves the table. A cell's mean and sd are over all its runs, from the seeds that have
    every fold, and differences are paired by fold and seed.

    Folds share training data, so the variance between k of them counts 1/k + 1/(k − 1) times
    instead of 1/k (Nadeau and Bengio's correction). That is too little for splits that each test on
    more than 1/k of the data. With several replicates, name the folds first.
    """
    examples: Annotated[str, Field(min_length=1)] | None = None
    """A file or output with each trial's score for each test example. Tests then cover those.

    ```yaml
    report: {metrics: [test_acc], examples: right.npy}
    ```

    Intervals, p values, verdicts and marks then cover both seeds and examples, by a crossed
    random-effects model. The sd stays that of the seeds. With two seeds, intervals cover less often
    than they should. It does not go with `replicates`.
    An IQM's interval ignores it, and a range of `seeds` adds seeds by their own variance alone.

    It names a kept file, a `run.output` or, for a built-in method, `test_scores`. A file is CSV,
    TSV, JSON, JSON lines, `.npy`, Parquet or one number a line, and its path may have `*`.

    - A column `id` aligns the rows. Without one, every trial must write them in the same order.
    - A column `cluster` groups rows that are not independent, such as one patient's.
    - Any other column belongs to the metric whose reported value is its mean. A metric without a
      column, such as an F1, keeps its intervals over seeds.

    A comparison gets a warning and no interval if a trial lacks the scores, if their mean is not
    the reported value, or if ids differ. So under `select: best_val`, write the best step's scores,
    and not the last's.
    """
    published: bool | None = None
    """`false` leaves out the figures that a method's paper printed.

    They are shown only where the data and the settings are the paper's.
    """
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
