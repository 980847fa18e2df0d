"""Each variant's best score against the compute that its search spent."""

from collections.abc import Iterator, Mapping
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from engine.spec.layout import VARIANT
from engine.statistics.tuning import CONFIDENCE, median_best_band
from engine.store import CellRecord, SearchRecord
from engine.tables.choices import edge_note
from engine.tables.figures.drawing import Drawing, Panels, by_panel, legend_of, panelled, style_of
from engine.tables.figures.searches import objective_label
from engine.tables.frame import Frame, Position
from engine.tables.report import Report
from engine.tables.tuning import Progress, improving_note, progress_of

_Placed = tuple[Position, Progress]

_SETTLED = 0.2
"""Before this share of a search's compute, its scores may lie off the axis."""

_LINES = (
    "Each search's best score so far, against the compute spent. A suggestion that stopped early "
    "counts for its steps."
)
_BANDS = (
    f"At each point, a band is an {CONFIDENCE:.0%} interval for the median best score of repeated "
    "searches, so one search's line may leave it. Where it reaches the best score seen it is cut "
    "off, and that median may be better still."
)
_DEPENDENT = (
    "The level needs independent draws. Here earlier results chose what was drawn or stopped, so "
    "a band only describes redrawing these same suggestions, and is no test between variants."
)


def tuning_curves(report: Report, notes: list[str]) -> Iterator[Drawing]:
    frame, shown = report.unpooled
    if any(c.search and not c.search.taken_from and c.spent is None for c in shown.values()):
        notes.append(
            "Scores are not drawn against compute where a search's record lacks it. Run the sweep "
            "again to add it. Finished trials are reused."
        )
    searches = [(at, (at, p)) for at, cell in sorted(shown.items()) if (p := progress_of(cell))]
    for panels in by_panel(frame, searches, VARIANT):
        drawn = [one for lines in panels.values() for (one,) in lines.values()]
        yield Drawing("tuning", _caption(frame, shown, drawn), partial(_draw, frame, panels))


def band_of(progress: Progress) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Full trainings, and the worse and the better edge there. It starts once scores bound it."""
    scores = progress.sign * np.array(progress.scores)
    draws = np.arange(1, len(scores) + 1)
    low, high = median_best_band(scores, draws)
    known = np.isfinite(low)
    return (
        draws[known] * progress.total / len(scores),
        progress.sign * low[known],
        progress.sign * np.minimum(high, scores.max())[known],
    )


def _is_independent(search: SearchRecord) -> bool:
    return search.sampler == "random" and not (search.pruner or search.shared_along)


def _caption(frame: Frame, shown: Mapping[Position, CellRecord], drawn: list[_Placed]) -> str:
    parts = [_LINES]
    has_band = [len(band_of(progress)[0]) > 1 for _, progress in drawn]
    if any(has_band):
        parts.append(_BANDS)
        parts += [_DEPENDENT] * (not all(_is_independent(p.search) for _, p in drawn))
    if not all(has_band):
        parts.append("A search has no band if too few of its suggestions trained to the end.")
    searched = {cell.variant for cell in shown.values() if cell.search}
    if rest := dict.fromkeys(c.variant for c in shown.values() if c.variant not in searched):
        parts.append(f"Not searched: {', '.join(map(frame.label, rest))}.")
    edges = edge_note(frame, [progress.cell for _, progress in drawn])
    return " ".join([*parts, *edges, *improving_note(frame, drawn)])


def _draw(frame: Frame, panels: Panels[_Placed]) -> Figure:
    cells = [progress.cell for lines in panels.values() for ((_, progress),) in lines.values()]
    name, legend = f"best {objective_label(frame, cells)}", legend_of(frame, VARIANT, panels)
    figure, axes = panelled(list(panels), "full trainings", name, legend)
    for panel, lines in zip(axes, panels.values(), strict=True):
        for index, ((_, progress),) in sorted(lines.items()):
            style, (spent, scores) = style_of(index), zip(*progress.bests, strict=True)
            panel.plot(
                [*spent, progress.total],
                [*scores, scores[-1]],
                drawstyle="steps-post",
                markevery=list(range(len(spent))),
                **style,
            )
            panel.fill_between(*band_of(progress), color=style["color"], alpha=0.15, linewidth=0)
        panel.set_xlim(left=0)
        panel.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=True))
        shown = [score for ((_, progress),) in lines.values() for score in _settled(progress)]
        if margin := 0.1 * (max(shown) - min(shown)):
            panel.set_ylim(min(shown) - margin, max(shown) + margin)
    return figure


def _settled(progress: Progress) -> list[float]:
    """The scores that the axis must show. A bad first draw would flatten all that follows."""
    start, (at, worse, _) = _SETTLED * progress.total, band_of(progress)
    return [progress.best_by(start), progress.bests[-1][1], *worse[at >= start]]
