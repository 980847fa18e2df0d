"""A sweep's report, before it takes any one format."""

from collections.abc import Collection
from functools import cached_property, partial

from engine.store import CellRecord, Snapshot
from engine.tables.choices import choices
from engine.tables.difference_notes import difference_notes
from engine.tables.effects import Effect, effects_of, effects_section, require_factorial
from engine.tables.frame import Frame, Position
from engine.tables.notes import advice, caveats, key_to_marks, value_notes
from engine.tables.numbers import format_for
from engine.tables.pivot import Pivot
from engine.tables.quoted import QuotedRows
from engine.tables.table import Section
from engine.tables.verdicts import entries_of


class Report:
    def __init__(
        self, snapshot: Snapshot, cells: Collection[str] | None = None, effects: bool = False
    ) -> None:
        """`cells` are the ids of those to show. The statistics are always the whole sweep's.

        With `effects`, those stand in place of the tables.
        """
        self.frame = frame = Frame(snapshot)
        if effects:
            require_factorial(frame)
        self._only_effects = effects
        self._ids = ids = {c.id for c in frame.sweep.cells if cells is None or c.id in cells}
        self.cells = {
            at: frame.cells[at]
            for at, repeats in frame.repeats.items()
            if any(cell.id in ids for cell in repeats.values())
        }
        if not frame.metrics:  # nothing has finished, and the method names no metric
            frame.metrics = ["result"]
        self._whole = entries_of(frame, frame.metrics, scaled=True)
        shown = {cell.id for at in self.cells for cell in frame.repeats[at].values()}
        self.entries = [e for e in self._whole if all(cell.id in shown for cell in e.cells)]
        self._formats = {
            name: format_for(
                [e for e in self._whole if e.metric == name and not e.is_normalised],
                frame.layout.of("digits", name),
            )
            for name in frame.metrics
        }
        self._quoted = quoted = QuotedRows(frame)
        beside = quoted.beside(self.cells, frame.metrics, scaled=True)
        self._pivot = Pivot(quoted.frame, [*self.entries, *beside], self._formats)
        self.advice = advice(frame)

    @cached_property
    def values(self) -> Section:
        notes = [*value_notes(self.frame, self.cells, self.entries), *self._quoted.notes]
        return Section(self._pivot.values(), notes, partial(key_to_marks, self.frame, self.entries))

    @cached_property
    def effects(self) -> list[Effect]:
        return list(effects_of(self.frame, self.frame.metrics, scaled=True))

    @cached_property
    def unpooled(self) -> tuple[Frame, dict[Position, CellRecord]]:
        """The cells to show with each replicate apart, as their searches were."""
        frame = Frame(self.frame.snapshot, pooled=False) if self.frame.replicates else self.frame
        return frame, {at: cell for at, cell in frame.cells.items() if cell.id in self._ids}

    def sections(self, apart: bool = False) -> list[Section]:
        """If tables may be read `apart` from each other, every section repeats the caveats."""
        is_alone = apart or self._only_effects
        repeated = caveats(self.frame.sweep, list(self.unpooled[1].values())) if is_alone else []
        if self._only_effects:
            section = effects_section(self.frame, self.effects, self._formats)
            return [Section(section.tables, [*section.notes, *repeated], name="effects")]
        notes = difference_notes(self.frame, self.entries, self._whole)
        if not apart:
            notes = [note for note in notes if note not in self.values.notes]
        others = {
            "differences": Section(self._pivot.differences(), notes),
            "searches": choices(*self.unpooled),
        }
        return [
            self.values,
            *(
                Section(section.tables, [*section.notes, *repeated], name=name)
                for name, section in others.items()
                if section and section.tables
            ),
        ]
