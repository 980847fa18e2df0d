"""A sweep's report, before it takes any one format."""

from collections.abc import Collection
from functools import cached_property, partial

from engine.store import Snapshot
from engine.tables.choices import choices
from engine.tables.entries import entries_of
from engine.tables.frame import Frame
from engine.tables.notes import advice, caveats, difference_notes, key_to_marks, value_notes
from engine.tables.numbers import format_for
from engine.tables.pivot import Pivot
from engine.tables.table import Section


class Report:
    def __init__(self, snapshot: Snapshot, cells: Collection[str] | None = None) -> None:
        """`cells` are the ids of those to show. The statistics are always the whole sweep's."""
        self.frame = frame = Frame(snapshot)
        self.cells = {at: c for at, c in frame.cells.items() if cells is None or c.id in cells}
        if not frame.metrics:  # nothing has finished, and the method names no metric
            frame.metrics = ["result"]
        self._whole = entries_of(frame, frame.metrics)
        ids = {cell.id for cell in self.cells.values()}
        self.entries = [e for e in self._whole if all(cell.id in ids for cell in e.cells)]
        formats = {
            metric: format_for([e for e in self._whole if e.metric == metric], frame.layout.digits)
            for metric in frame.metrics
        }
        self._pivot = Pivot(frame, self.entries, formats)
        self.advice = advice(frame)

    @cached_property
    def values(self) -> Section:
        notes = value_notes(self.frame, self.cells, self.entries)
        return Section(self._pivot.values(), notes, partial(key_to_marks, self.frame, self.entries))

    def sections(self, apart: bool = False) -> list[Section]:
        """If tables may be read `apart` from each other, every section repeats the caveats."""
        notes = difference_notes(self.frame, self.entries, self._whole)
        others = (Section(self._pivot.differences(), notes), choices(self.frame, self.cells))
        repeated = caveats(self.frame.sweep, list(self.cells.values())) if apart else []
        return [
            self.values,
            *(Section(s.tables, [*s.notes, *repeated]) for s in others if s and s.tables),
        ]
