"""The Pareto fronts of searches with several objectives."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import combinations
from typing import Any

from matplotlib.figure import Figure

from engine.spec.layout import VARIANT
from engine.store import CellRecord, SearchRecord
from engine.tables.figures.drawing import Drawing, Panels, by_panel, legend_of, panelled, style_of
from engine.tables.frame import Frame, Position


def fronts(frame: Frame, cells: Sequence[tuple[Position, CellRecord]]) -> Iterator[Drawing]:
    searches = [(at, cell.search) for at, cell in cells if cell.search and cell.search.front]
    for up, across in combinations(searches[0][1].objectives if searches else (), 2):
        caption = (
            f"Each completed suggestion's {frame.heading(up)} against its {frame.heading(across)}. "
            "Those on the Pareto front are large, and a ring is the table's."
        )
        for panels in by_panel(frame, searches, VARIANT):
            draw = partial(_front, frame, panels, across, up)
            yield Drawing(f"pareto-{up}-{across}", caption, draw)


def _front(frame: Frame, panels: Panels[SearchRecord], across: str, up: str) -> Figure:
    legend = legend_of(frame, VARIANT, panels)
    figure, axes = panelled(list(panels), frame.heading(across), frame.heading(up), legend)
    for panel, lines in zip(axes, panels.values(), strict=True):
        for index, (search,) in sorted(lines.items()):
            points = {
                number: [s.scores[name] * frame.scale(name) for name in (across, up)]
                for number, s in enumerate(search.suggestions)
                if s.scores
            }
            style: dict[str, Any] = style_of(index)
            if len(search.objectives) > 2:  # a line would join points that differ in another
                style["linestyle"] = "none"
            panel.plot(*zip(*(points[number] for number in search.front), strict=True), **style)
            style |= {"linestyle": "none", "markersize": 1.8, "alpha": 0.45}
            panel.plot(*zip(*points.values(), strict=True), **style)
            if search.winner is not None:
                ring = points[search.winner]
                panel.plot(*ring, "o", color=style["color"], markersize=8, fillstyle="none")
        panel.margins(0.08)
    return figure
