"""A report's figures, at one column's width and readable in greyscale."""

from collections.abc import Iterator

from engine.store import Store
from engine.tables.figures.comparisons import effects, forests, scatters, trends
from engine.tables.figures.curves import curves
from engine.tables.figures.drawing import Drawing
from engine.tables.figures.fonts import fonts_for
from engine.tables.figures.searches import searches
from engine.tables.figures.tuning import tuning_curves
from engine.tables.report import Report

__all__ = ["Drawing", "drawings"]


def drawings(report: Report, store: Store, notes: list[str]) -> Iterator[Drawing]:
    """Nothing is drawn until it is asked for. What cannot be drawn is explained in `notes`."""
    taken: set[str] = set()
    kinds = [kind(report) for kind in (trends, forests, effects, scatters)]
    kinds += [curves(report, store, notes), tuning_curves(report, notes), searches(report)]
    frame = report.frame
    cells = [(cell.label, cell.search and cell.search.space) for cell in frame.sweep.cells]
    fonts, lacking = fonts_for(str([frame.layout.labels, frame.layout.unit, frame.reported, cells]))
    if lacking:
        notes.append(
            f"No installed font has {lacking[:20]}, so figures show boxes there. Install one that "
            "does, such as Noto Sans, and draw them again."
        )
    for drawing in (drawing for kind in kinds for drawing in kind):
        stem = name = drawing.file_stem()
        number = 1
        while name in taken:
            number += 1
            name = f"{stem}-{number}"
        taken.add(name)
        yield drawing._replace(name=name, fonts=fonts)
