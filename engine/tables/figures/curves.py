"""A metric by step: the mean over seeds, in a band of one sd."""

from collections.abc import Iterator
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from engine.spec.layout import VARIANT
from engine.store import Result, Store, StoreError
from engine.store.trials import read_curve_table
from engine.tables.figures.drawing import Drawing, Panels, by_panel, legend_of, panelled, style_of
from engine.tables.frame import Frame
from engine.tables.report import Report

Curve = dict[str, np.ndarray]
"""Each metric at every step. NaN is where it was not reported."""

MOST_POINTS = 1000
"""In a line. More would not show at a figure's size, and drawing them takes gigabytes."""
_AXES = ("step", "global_step", "frames", "total_timesteps")
"""By the first that every curve has, it is drawn unless the spec says otherwise."""


def curves(report: Report, store: Store, notes: list[str]) -> Iterator[Drawing]:
    frame = report.frame
    found = _read(report, store, notes)
    known = {name for _, curve in found for name in curve}
    own = (name for name in _AXES if found and all(_rises(curve.get(name)) for _, curve in found))
    by = frame.layout.curves_by or next(own, None)
    if by and found and by not in known:
        notes.append(f"report.curves_by: no curve has {by!r}. Known: {', '.join(sorted(known))}.")
        by = None
    series = frame.compared or VARIANT
    metrics = [metric for metric in frame.layout.curves or () if metric in known] or frame.metrics
    for metric in metrics:
        having = [(at, curve) for at, curve in found if metric in curve]
        if all(np.count_nonzero(~np.isnan(curve[metric])) < 2 for _, curve in having):
            continue
        caption = (
            f"{frame.heading(metric)} by {frame.label(by or 'step')}. Lines are means over the "
            "finished seeds, as far as all of them ran, and bands are ± 1 sd."
        )
        for panels in by_panel(frame, having, series):
            draw = partial(_draw, frame, panels, series, metric, by)
            yield Drawing(f"curves-{metric}", caption, draw)


def _rises(column: np.ndarray | None) -> bool:
    known = np.empty(0) if column is None else column[np.isfinite(column)]
    return len(known) > 1 and bool((np.diff(known) > 0).all())


def band(seeds: list[Curve], metric: str, by: str | None) -> tuple[np.ndarray, ...]:
    """x, mean and sd as far as every seed has values, each seed's taken at the same x."""
    lines = []
    for curve in seeds:
        y = curve.get(metric, np.empty(0))
        x = curve.get(by, np.full(len(y), np.nan)) if by else np.arange(len(y), dtype=float)
        known = np.flatnonzero(np.isfinite(x[: len(y)]) & np.isfinite(y))
        known = known[np.argsort(x[known], kind="stable")]
        lines.append((x[known], y[known]))
    if not all(len(x) for x, _ in lines):
        return np.empty(0), np.empty(0), np.empty(0)
    at = np.unique(np.concatenate([x for x, _ in lines]))
    at = at[(at >= max(x[0] for x, _ in lines)) & (at <= min(x[-1] for x, _ in lines))]
    if len(at) > MOST_POINTS:
        at = at[np.linspace(0, len(at) - 1, MOST_POINTS).round().astype(int)]
    values = np.array([np.interp(at, x, y) for x, y in lines])
    sd = values.std(axis=0, ddof=1) if len(seeds) > 1 else np.zeros(len(at))
    return at, values.mean(axis=0), sd


def _read(report: Report, store: Store, notes: list[str]) -> list[tuple[tuple[int, ...], Curve]]:
    results = report.frame.snapshot.results
    wanted = [
        (position, results[key])
        for position in report.cells
        for cell in report.frame.repeats[position].values()
        for key in cell.keys or ()
        if key in results
    ]

    def read(result: Result) -> Curve | None:
        try:
            table = read_curve_table(store, result)
        except (KeyError, StoreError):
            return None
        return {name: np.array(table[name].to_pylist(), float) for name in table.column_names}

    stored = store.each(read, [result for _, result in wanted])
    found = [
        (at, curve) for (at, _), curve in zip(wanted, stored, strict=True) if curve is not None
    ]
    if len(found) < len(wanted):
        notes.append(
            f"No curves are drawn: the store lacks those of {len(wanted) - len(found)} of the "
            f"{len(wanted)} trials. MLflow alone has only the final results; give --storage."
        )
        return []
    return found


def _draw(frame: Frame, panels: Panels[Curve], series: str, metric: str, by: str | None) -> Figure:
    legend = legend_of(frame, series, panels)
    figure, axes = panelled(list(panels), frame.label(by or "step"), frame.heading(metric), legend)
    for panel, lines in zip(axes, panels.values(), strict=True):
        for index, seeds in sorted(lines.items()):
            x, mean, sd = band(seeds, metric, by)
            mean, sd = frame.scale(metric) * mean, frame.scale(metric) * sd
            style = style_of(index)
            every = max(1, len(x) // (10 if len(axes) == 1 else 5))
            panel.fill_between(x, mean - sd, mean + sd, color=style["color"], alpha=0.15, lw=0)
            panel.plot(x, mean, markevery=(index % every, every), **style)
        panel.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=not by))
    return figure
