"""What all figures share: size, type, a style for each series, panels and a legend."""

import io
import re
import textwrap
import warnings
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import matplotlib
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from engine.tables.figures.fonts import USUAL
from engine.tables.frame import Frame, Position, moved
from engine.tables.table import printable

T = TypeVar("T")

COLUMN_INCHES = 3.4
PANELS = 8
"""The most in one figure."""
TITLE_LETTERS = 44
"""To a line across the figure. The layout makes no room for a title wider than its panel."""

_SETTINGS: Any = {
    "font.size": 7,
    "axes.titlesize": 7,
    "axes.labelsize": 7,
    "figure.labelsize": 7,
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.labelsize": 6.5,
    "ytick.labelsize": 6.5,
    "xtick.major.size": 2.5,
    "ytick.major.size": 2.5,
    "legend.fontsize": 6.5,
    "lines.linewidth": 1.0,
    "lines.markersize": 3.2,
    "lines.markeredgewidth": 0.7,
    "pdf.fonttype": 42,  # publishers refuse Type 3 fonts
    "figure.autolayout": False,
    "figure.constrained_layout.use": False,
    "text.usetex": False,
    "text.parse_math": False,  # a label with two dollar signs is still text
}
# Okabe and Ito's colours. Dashes and markers tell the series apart without them.
_COLOURS = ("#000000", "#D55E00", "#0072B2", "#009E73", "#CC79A7", "#E69F00", "#56B4E9")
_DASHES = ("-", (0, (4, 1.5)), (0, (1, 1.2)), (0, (5, 1.2, 1, 1.2)))
_MARKERS = "os^DvPX<>"


class Drawing(NamedTuple):
    name: str
    caption: str
    draw: Callable[[], Figure]
    fonts: Sequence[str] = (USUAL,)

    def file_stem(self) -> str:
        return re.sub(r"\W+", "-", self.name.lower()).strip("-")[:60]

    def files(self, *formats: str, dpi: int = 300) -> list[bytes]:
        """The figure as `pdf` or `png`. The same results give the same bytes."""
        contents = []
        settings = _SETTINGS | {"font.family": list(self.fonts)}
        with matplotlib.rc_context(settings), warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph .* missing from")  # `drawings` has said so
            figure = self.draw()
            if layout := figure.get_layout_engine():  # once, and not again for each format
                layout.execute(figure)
                figure.set_layout_engine(None)
            for format in formats:
                buffer = io.BytesIO()
                metadata = {"CreationDate": None} if format == "pdf" else None
                figure.savefig(buffer, format=format, dpi=dpi, metadata=metadata)
                contents.append(buffer.getvalue())
        return contents


def style_of(series: int) -> dict[str, Any]:
    colour = _COLOURS[series % len(_COLOURS)]
    return {
        "color": colour,
        "linestyle": _DASHES[series % len(_DASHES)],
        "marker": _MARKERS[series % len(_MARKERS)],
        "markerfacecolor": "white" if series % 2 else colour,
    }


def wrapped(text: str, width: int) -> str:
    return textwrap.fill(printable(text), width, max_lines=4, placeholder="…")


def panelled(
    titles: Sequence[str], x: str, y: str, legend: Mapping[int, str]
) -> tuple[Figure, list[Axes]]:
    """One panel, or two to a row, over a legend of the series in `legend`."""
    across = min(2, len(titles))
    down = -(-len(titles) // across)
    labels = {series: wrapped(label, 50) for series, label in sorted(legend.items())}
    labels = labels if len(labels) > 1 else {}
    per_line = max(1, min(3, 62 // (max(map(len, labels.values()), default=0) + 7)))
    lines = -(-len(labels) // per_line)
    height = (1.9 if across == 1 else 1.35 * down) + 0.3 + 0.14 * lines
    figure = Figure((COLUMN_INCHES, height), layout="constrained")
    panels = [figure.add_subplot(down, across, index + 1) for index in range(len(titles))]
    for index, (panel, title) in enumerate(zip(panels, titles, strict=True)):
        panel.set_title(wrapped(title, TITLE_LETTERS // across), pad=3)
        panel.grid(axis="y", color="0.9", linewidth=0.5)
        panel.set_axisbelow(True)
        if index % across == 0:
            panel.set_ylabel(wrapped(y, 24 if across == 2 else 36))
        if index >= len(titles) - across:
            panel.set_xlabel(wrapped(x, 56 // across))
    if labels:
        handles = [Line2D([], [], **style_of(series)) for series in labels]
        box = figure.legend(
            handles,
            ["label"] * len(labels),  # matplotlib would drop one that starts with an underscore
            loc="outside lower center",
            ncols=-(-len(labels) // lines),
            frameon=False,
            handlelength=3.2,
            columnspacing=1.0,
        )
        for text, label in zip(box.get_texts(), labels.values(), strict=True):
            text.set_text(label)
    return figure, panels


Panels = dict[str, dict[int, list[T]]]
"""A panel's title, to each series in it, to what that series draws."""


def by_panel(
    frame: Frame, items: Iterable[tuple[Position, T]], series: str, along: str | None = None
) -> Iterator[Panels[T]]:
    """A panel for each position but for `series` and `along`, a figure's worth at a time."""
    place = frame.dimensions.index(series)
    groups: dict[Position, dict[int, list[T]]] = defaultdict(lambda: defaultdict(list))
    for position, item in items:
        panel = moved(position, place, 0)
        panel = moved(panel, frame.dimensions.index(along), 0) if along else panel
        groups[panel][position[place]].append(item)
    titled = [(frame.describe(at, (series, along)), found) for at, found in sorted(groups.items())]
    for start in range(0, len(titled), PANELS):
        page: Panels[T] = {}
        for title, found in titled[start : start + PANELS]:
            while title in page:  # `labels` may give two values one name
                title += " "
            page[title] = found
        yield page


def legend_of(frame: Frame, series: str, panels: Panels[Any]) -> dict[int, str]:
    return {index: frame.name_of(series, index) for found in panels.values() for index in found}
