"""The rows that a sweep did not train: those of `report.quoted` and `report.rows_from`.

They are placed after the trained entries have been compared, and so reach no test.
"""

import itertools
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from copy import copy
from dataclasses import replace
from typing import Any

from engine.spec.layout import VARIANT, quoted_problems
from engine.spec.quoted import Figure, Quotation, read_row
from engine.store.records import BorrowedTable
from engine.tables.averages import averages_of
from engine.tables.entries import Entry
from engine.tables.frame import Frame, Point, Position
from engine.tables.notes import borrowed_note, quoted_note
from engine.tables.numbers import counted
from engine.tables.verdicts import mark_constant


class QuotedRows:
    def __init__(self, trained: Frame) -> None:
        """Mistakes are added to the warnings of `trained`."""
        self._trained = trained
        self.frame = frame = copy(trained)
        """With a point for each of these rows."""
        frame.points = {name: list(points) for name, points in trained.points.items()}
        self._entries: dict[str, dict[Position, Entry]] = defaultdict(dict)
        self.notes: list[str] = []
        self._quote_all()
        for name in dict.fromkeys(trained.layout.rows_from or ()):
            if table := trained.sweep.borrowed.get(name):
                self._borrow(name, table)
        frame.varying = [name for name in frame.dimensions if len(frame.points[name]) > 1]
        rows, columns = frame.layout.rows, frame.layout.columns or ()
        if rows and VARIANT not in (*trained.varying, *rows, *columns):
            frame.layout = frame.layout.model_copy(update={"rows": [*rows, VARIANT]})

    def beside(
        self, shown: Collection[Position], metrics: Sequence[str], scaled: bool = False
    ) -> Iterator[Entry]:
        """The entries at the grid points of the `shown` cells, and their averages."""
        used = [set(indices) for indices in zip(*shown, strict=True)]

        def is_shown(at: Position) -> bool:
            places = zip(self.frame.points_at(at), at, used, strict=False)
            return all(point.is_quoted or point.members or i in own for point, i, own in places)

        for metric in metrics:
            scale = self.frame.scale(metric) if scaled else 1
            given = {
                at: _scaled(entry, scale)
                for at, entry in self._entries[metric].items()
                if is_shown(at)
            }
            cells = {at: entry for at, entry in given.items() if not entry.is_average}
            found = {e.position: e for e in averages_of(self.frame, cells, scale)} | given
            mark_constant(list(found.values()))
            yield from (entry for _, entry in sorted(found.items()) if entry.mean is not None)

    def _quote_all(self) -> None:
        trained, sources = self._trained, {}
        problems = dict(quoted_problems(trained.layout, trained.points))
        trained.warnings += problems.values()
        for label, given in (trained.layout.quoted or {}).items():
            quotations = read_row(given, trained.points)[0]
            if quotations and ("quoted", label) not in problems:
                self._quote(label, quotations)
                sources[trained.label(label)] = [q.source for q in quotations if q.source]
        self.notes += [quoted_note(sources)] if sources else []

    def _quote(self, label: str, quotations: Sequence[Quotation]) -> None:
        trained = self._trained
        named = {name for quotation in quotations for name in quotation.where}
        host = self._host([name for name in trained.varying if name not in named])
        row = self._add(host, label, f"{trained.label(label)} (quoted)")
        metrics = [metric for quotation in quotations for metric in quotation.figures]
        known = trained.known_metrics(metrics, f"report.quoted: {label}")
        if "sd" in metrics and "sd" not in known:
            trained.warnings.append(f"report.quoted: {label}: write an sd as in `80.3 ± 0.4`.")
        for where, figures, source in quotations:
            spans = (
                [row] if name == host else where.get(name, _values_of(trained.points[name]))
                for name in trained.dimensions
            )
            for at, metric in itertools.product(itertools.product(*spans), figures):
                averages = (point.average for point in self.frame.points_at(at))
                self._entries[metric][at] = Entry(
                    at,
                    metric,
                    average=next(filter(None, averages), None),
                    figure=figures[metric],
                    sources=[source] if source else [],
                )

    def _borrow(self, name: str, table: BorrowedTable) -> None:
        trained = self._trained
        places = [{VARIANT: cell.variant, **cell.grid} for cell in table.cells]
        new = [d for d in trained.dimensions if any(self._index(d, p[d]) is None for p in places)]
        named = [axis for axis in new if trained.speaks_for_itself(axis)]
        host = self._host(
            [] if VARIANT in new else [*named, *filter(None, [trained.layout.compare])]
        )
        rows, left_out = dict[str, int](), 0
        for cell, place in zip(table.cells, places, strict=True):
            found = {d: self._index(d, place[d]) for d in trained.dimensions if d != host}
            indices = {d: index for d, index in found.items() if index is not None}
            if len(indices) < len(found):
                left_out += 1
                continue
            if (text := str(place[host])) not in rows:
                rows[text] = self._add(host, f"{text} ({name})", f"{trained.label(text)} ({name})")
            at = tuple(indices.get(d, rows[text]) for d in trained.dimensions)
            for metric, runs in cell.runs.items():
                self._entries[metric][at] = Entry(at, metric, runs=runs, sources=[name])
        self.notes.append(borrowed_note(trained.sweep, name, table))
        if left_out:
            trained.warnings.append(
                f"report.rows_from: {name} has {counted(left_out, 'cell')} outside this table's "
                "grid, which the table leaves out."
            )
        if trained.reported and not any(m in c.runs for m in trained.metrics for c in table.cells):
            trained.warnings.append(f"report.rows_from: {name} has none of this table's metrics.")

    def _host(self, free: Collection[str]) -> str:
        """The dimension that gains a row, of those that are `free` to: where the models stand."""
        trained = self._trained
        axes = [axis for axis in trained.axes if axis not in (trained.layout.averages or ())]
        axes.sort(key=lambda axis: not trained.speaks_for_itself(axis))
        wanted = [trained.layout.compare, *([VARIANT] if VARIANT in trained.varying else axes)]
        return next((name for name in wanted if name and name in free), VARIANT)

    def _add(self, dimension: str, text: str, label: str) -> int:
        self.frame.points[dimension].append(Point(text, text, label, is_quoted=True))
        return len(self.frame.points[dimension]) - 1

    def _index(self, dimension: str, value: Any) -> int | None:
        points = self._trained.points[dimension]
        return next((i for i in _values_of(points) if points[i].value == value), None)


def _values_of(points: Sequence[Point]) -> list[int]:
    return [index for index, point in enumerate(points) if not point.members]


def _scaled(entry: Entry, scale: float) -> Entry:
    scale, figure = 1 if entry.is_normalised else scale, entry.figure
    return replace(
        entry,
        runs={seed: {s: scale * v for s, v in own.items()} for seed, own in entry.runs.items()},
        figure=figure and Figure(scale * figure.mean, figure.sd and scale * figure.sd),
    )
