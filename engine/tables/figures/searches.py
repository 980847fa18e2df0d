"""A search's objective against each parameter, its parallel coordinates and its importances."""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

from engine.spec.layout import VARIANT
from engine.store import CellRecord, Suggestion
from engine.tables.figures.drawing import (
    COLUMN_INCHES,
    TITLE_LETTERS,
    Drawing,
    Panels,
    by_panel,
    legend_of,
    panelled,
    style_of,
    wrapped,
)
from engine.tables.figures.fronts import fronts
from engine.tables.frame import Frame, Position, is_number
from engine.tables.numbers import value_text
from engine.tables.report import Report

_STACKED = 4
"""Panels of parallel coordinates in one figure."""


def searches(report: Report) -> Iterator[Drawing]:
    frame, shown = report.unpooled
    cells = [(at, cell) for at, cell in sorted(shown.items()) if _is_its_own(cell)]
    yield from fronts(frame, cells)
    for key in dict.fromkeys(key for _, cell in cells for key in _space(cell)):
        having = [(at, cell) for at, cell in cells if key in _space(cell)]
        caption = f"Each completed suggestion's score by {frame.label(key)}. A ring is a winner."
        for panels in by_panel(frame, having, VARIANT):
            yield Drawing(f"search-{key}", caption, partial(_scatter, frame, panels, key))
    several = [(at, cell) for at, cell in cells if len(_space(cell)) > 1 and _varies(cell)]
    caption = "Each completed suggestion as a line. Darker is better, and the thickest is the best."
    for start in range(0, len(several), _STACKED):
        draw = partial(_parallel, frame, several[start : start + _STACKED])
        yield Drawing("parallel-coordinates", caption, draw)
    caption = (
        "Each parameter's share of importance for reaching the best scores (Optuna's PED-ANOVA). "
        "From few suggestions it is a rough guide."
    )
    for panels in by_panel(frame, several, VARIANT):
        yield Drawing("importances", caption, partial(_importances, frame, panels))


def importances_of(cell: CellRecord) -> dict[str, float]:
    """Of the parameters that every completed suggestion has."""
    from optuna.importance import PedAnovaImportanceEvaluator, get_param_importances

    from engine.tables.studies import study_of

    keys = [key for key in _space(cell) if all(key in s.params for s in _complete(cell))]
    with warnings.catch_warnings(action="ignore"):
        evaluator = PedAnovaImportanceEvaluator()
        return get_param_importances(study_of(cell, whole=False), evaluator=evaluator, params=keys)


def _space(cell: CellRecord) -> dict[str, dict[str, Any]]:
    return cell.search.space if cell.search else {}


def _complete(cell: CellRecord) -> list[Suggestion]:
    suggestions = cell.search.suggestions if cell.search else ()
    return [s for s in suggestions if s.state == "complete" and s.value is not None]


def _is_its_own(cell: CellRecord) -> bool:
    return bool(_complete(cell)) and not (cell.search and cell.search.taken_from)


def _varies(cell: CellRecord) -> bool:
    return len({suggestion.value for suggestion in _complete(cell)}) > 1


def objective_label(frame: Frame, cells: Sequence[CellRecord]) -> str:
    names = dict.fromkeys(frame.label(cell.objective.metric) for cell in cells if cell.objective)
    return " or ".join(names)


def _share(value: Any, values: Mapping[str, Any]) -> float:
    """Where a value lies in its range, from 0 to 1."""
    if "values" in values:
        choices = values["values"]
        texts = list(map(repr, sorted(choices) if all(map(is_number, choices)) else choices))
        return texts.index(repr(value)) / (len(texts) - 1) if texts[1:] else 0.5
    scale = math.log if values.get("log") else float
    low, high = scale(values["low"]), scale(values["high"])
    return (scale(value) - low) / (high - low) if high > low else 0.5


def _ticks(values: Mapping[str, Any]) -> dict[float, str]:
    if "values" in values:
        marks = values["values"]
    else:
        low, high = values["low"], values["high"]
        even = MaxNLocator(4, steps=[1, 2, 5, 10], integer=bool(values.get("integer")))
        locator = LogLocator(numticks=5) if values.get("log") else even
        inside = [float(t) for t in locator.tick_values(low, high) if low <= t <= high]
        marks = inside if len(inside) > 1 else [low, high]
    return {_share(mark, values): wrapped(value_text(mark), 14) for mark in marks}


def _scatter(frame: Frame, panels: Panels[CellRecord], key: str) -> Figure:
    cells = [cell for lines in panels.values() for some in lines.values() for cell in some]
    values = _space(cells[0])[key]
    name = frame.label(key) + (" (log scale)" if values.get("log") else "")
    legend = legend_of(frame, VARIANT, panels)
    figure, axes = panelled(list(panels), name, objective_label(frame, cells), legend)
    for panel, lines in zip(axes, panels.values(), strict=True):
        for index, (cell,) in sorted(lines.items()):
            style: dict[str, Any] = style_of(index) | {"linestyle": "none"}
            for suggestion in (s for s in _complete(cell) if key in s.params):
                at = _share(suggestion.params[key], values), suggestion.value or 0.0
                panel.plot(*at, **style)
                if suggestion.params is cell.params:
                    panel.plot(*at, "o", color=style["color"], markersize=8, fillstyle="none")
        ticks = _ticks(values)
        panel.set_xticks(list(ticks), list(ticks.values()))
        panel.set_xlim(-0.07, 1.07)
        panel.margins(y=0.1)
    return figure


def _parallel(frame: Frame, cells: Sequence[tuple[Position, CellRecord]]) -> Figure:
    figure = Figure((COLUMN_INCHES, 1.7 * len(cells)), layout="constrained")
    for row, (position, cell) in enumerate(cells):
        panel = figure.add_subplot(len(cells), 1, row + 1)
        panel.set_title(wrapped(frame.describe(position), TITLE_LETTERS), pad=3)
        _coordinates(panel, frame, cell)
    return figure


def _coordinates(panel: Axes, frame: Frame, cell: CellRecord) -> None:
    space = _space(cell)
    minimizes = cell.objective is not None and cell.objective.direction == "minimize"
    ranked = sorted(_complete(cell), key=lambda s: s.value or 0.0, reverse=minimizes)
    scores = [suggestion.value or 0.0 for suggestion in ranked]
    scale = {"low": min(scores), "high": max(scores)}
    for rank, (suggestion, score) in enumerate(zip(ranked, scores, strict=True), 1):
        params = suggestion.params
        y = [_share(params[key], space[key]) if key in params else math.nan for key in space]
        grey = str(0.88 * (1 - (rank / len(ranked)) ** 2))
        width = 1.8 if rank == len(ranked) else 0.6
        panel.plot([*y, _share(score, scale)], color=grey, linewidth=width)
    box = {"facecolor": "white", "edgecolor": "none", "alpha": 0.8, "pad": 0.5}
    for x, values in enumerate((*space.values(), scale)):
        panel.axvline(x, color="black", linewidth=0.6)
        for height, text in _ticks(values).items():
            offset = {"xytext": (3, 0), "textcoords": "offset points"}
            panel.annotate(text, (x, height), va="center", size=6, bbox=box, **offset)  # type: ignore[arg-type]
    names = [*map(frame.label, space), objective_label(frame, [cell])]
    panel.set_xticks(range(len(names)), [wrapped(name, 60 // len(names)) for name in names])
    panel.set_yticks([])
    panel.spines[:].set_visible(False)


def _importances(frame: Frame, panels: Panels[CellRecord]) -> Figure:
    figure, axes = panelled(list(panels), "importance", "", legend_of(frame, VARIANT, panels))
    for panel, lines in zip(axes, panels.values(), strict=True):
        shares = {index: importances_of(cell) for index, (cell,) in sorted(lines.items())}
        keys = list(dict.fromkeys(key for (cell,) in lines.values() for key in _space(cell)))
        for order, (index, found) in enumerate(shares.items()):
            shift = 0.6 * (order - (len(shares) - 1) / 2) / len(shares)
            for key, share in found.items():
                y = keys.index(key) + shift
                panel.plot([0, share], [y, y], markevery=[1], clip_on=False, **style_of(index))
        panel.set_yticks(range(len(keys)), [wrapped(frame.label(key), 14) for key in keys])
        panel.set(xlim=(0, 1), ylim=(len(keys) - 0.5, -0.5))
        panel.grid(False)
    return figure
