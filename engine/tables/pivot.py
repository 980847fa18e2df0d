"""Entries laid out in rows and columns: their values, and their differences from the baseline."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from engine.spec.layout import VARIANT
from engine.tables.entries import GAPS, Difference, Entry
from engine.tables.frame import Frame, moved
from engine.tables.numbers import p_text
from engine.tables.table import CHECK, TIED, Row, Table, Text

WIDTH = 100
NOTHING = Text("–")

_STATISTICS = ("Δ", "95% CI", "p", "verdict")
_NORMALISED = ".3f"
_ANY = -1
"""The place, on an axis, of a variant that the axis has no effect on."""

Key = tuple[int, ...]


class Arrangement(NamedTuple):
    rows: list[str]
    columns: list[str]


class Pivot:
    def __init__(self, frame: Frame, entries: Sequence[Entry], formats: dict[str, str]) -> None:
        self._frame = frame
        self._entries = entries
        self._formats = formats
        self._metric = frame.metric_dimension
        candidates = self._arrangements()
        fitting = (a for a in candidates if all(t.width() <= WIDTH for t in self._values(a)))
        self._arrangement = next(fitting, candidates[-1]) if candidates[1:] else candidates[0]

    def values(self) -> list[Table]:
        return list(self._values(self._arrangement))

    def differences(self) -> list[Table]:
        frame, tables = self._frame, []
        compared = [entry for entry in self._entries if entry.difference]
        count = (
            len(_STATISTICS)
            if any(e.difference and e.difference.low is not None for e in compared)
            else 1
        )
        lead = f"{frame.title}: difference from {frame.label(frame.sweep.baseline)}"
        for table, grid in self._grids(compared, self._arrangement, lead):
            texts = [[self._difference(entry)[:count] for entry in line] for line in grid]
            lines = list(zip(table.rows, texts, strict=True))
            if count == 1 or len(table.heads) == 1:
                heads = [(*head, name) for head in table.heads for name in _STATISTICS[:count]]
                rows = [Row(row.stubs, [t for some in line for t in some]) for row, line in lines]
                tables.append(replace(table, heads=heads if count > 1 else table.heads, rows=rows))
            else:
                rows = [
                    Row((*row.stubs, name), [some[index] for some in line], minor=index > 0)
                    for row, line in lines
                    for index, name in enumerate(_STATISTICS)
                ]
                tables.append(replace(table, stub_heads=(*table.stub_heads, ""), rows=rows))
        return tables

    def _arrangements(self) -> list[Arrangement]:
        """The spec's, or else the usual ones, most compact first."""
        frame = self._frame
        axes = [name for name in frame.varying if name != VARIANT]
        variant = [VARIANT] if VARIANT in frame.varying or not axes else []
        metric = [self._metric] if len(frame.metrics) > 1 else []
        known = [*axes, *variant, *metric]
        rows = [name for name in dict.fromkeys(frame.layout.rows or ()) if name in known]
        columns = [n for n in dict.fromkeys(frame.layout.columns or ()) if n in known]
        columns = [name for name in columns if name not in rows]
        rest = [name for name in known if name not in (*rows, *columns)]
        if frame.layout.rows is not None and frame.layout.columns is not None:
            return [Arrangement(rows, columns)]
        if rows or columns:
            return [Arrangement(rows, rest) if rows else Arrangement(rest, columns)]
        found = [Arrangement([*axes, *variant], metric)]
        if axes and frame.components:
            found.insert(0, Arrangement([*axes[:-1], *variant], [axes[-1], *metric]))
        elif axes and variant:
            found[:0] = [
                Arrangement([*axes[:-1], *variant], [axes[-1], *metric]),
                Arrangement(axes, [*variant, *metric]),
            ]
        elif len(axes) > 1:
            found.insert(0, Arrangement(axes[:-1], [axes[-1], *metric]))
        return found

    def _values(self, arrangement: Arrangement) -> Iterator[Table]:
        entries = self._merged(arrangement.rows)
        for table, grid in self._grids(entries, arrangement, self._frame.title):
            rows = []
            for row, line in zip(table.rows, grid, strict=True):
                rows.append(Row(row.stubs, [self._value(entry) for entry in line]))
                printed = [self._published(entry) for entry in line]
                if self._frame.layout.published is not False and set(printed) != {NOTHING}:
                    rows.append(Row((*row.stubs[:-1], "  published"), printed, minor=True))
            table = replace(table, rows=rows)
            is_ablation = self._frame.components and VARIANT in arrangement.rows
            yield self._with_components(table, grid) if is_ablation else table

    def _with_components(self, table: Table, grid: list[list[Entry | None]]) -> Table:
        """With a column of check marks for each component, and Δ beside each score."""
        frame, lines, rows = self._frame, iter(grid), []
        names = list(next(iter(frame.components.values())))
        for row in table.rows:
            line = [None] * len(row.texts) if row.minor else next(lines)
            has = next(
                (frame.components.get(e.cells[0].variant) for e in line if e and e.cells), None
            )
            texts = [(Text(CHECK) if has[name] else NOTHING) if has else Text("") for name in names]
            for score, entry in zip(row.texts, line, strict=True):
                change = self._difference(entry)[0].value if entry and entry.difference else ""
                texts += [score, Text(change)]
            rows.append(row._replace(texts=texts))
        heads = [(*head, name) for head in table.heads for name in ("score", "Δ")]
        if len(table.heads) == 1:
            heads = [table.heads[0], (*table.heads[0][:-1], "Δ")]
        above = ("",) * (len(heads[0]) - 1)
        checks = [(*above, frame.label(name)) for name in names]
        return replace(table, heads=[*checks, *heads], rows=rows)

    def _merged(self, rows: list[str]) -> list[Entry]:
        """A variant that an axis of the rows has no effect on gets one row, as in papers."""
        frame, entries = self._frame, list(self._entries)
        for axis in (name for name in rows if name in frame.axes and VARIANT in rows):
            place = frame.dimensions.index(axis)
            flat = _unaffected_variants(frame, axis)
            groups = defaultdict(list)
            for entry in entries:
                index = _ANY if entry.position[0] in flat and entry.cells else entry.position[place]
                groups[moved(entry.position, place, index), entry.metric].append(entry)
            entries = []
            for (position, _), group in groups.items():
                standings = {entry.standing for entry in group}
                standing = standings.pop() if len(standings) == 1 else "tied"
                entries.append(replace(group[0], position=position, standing=standing))
        return entries

    def _grids(
        self, entries: Sequence[Entry], arrangement: Arrangement, lead: str
    ) -> Iterator[tuple[Table, list[list[Entry | None]]]]:
        """Tables that have their headings, each with the entries that go into it."""
        frame = self._frame
        rows, columns = arrangement
        columns = columns or ([] if self._metric in rows else [self._metric])
        rest = [n for n in (*frame.dimensions, self._metric) if n not in (*rows, *columns)]
        panels: dict[Key, dict[tuple[Key, Key], Entry]] = defaultdict(dict)
        for entry in entries:
            at = dict(zip(frame.dimensions, entry.position, strict=True))
            at[self._metric] = frame.metrics.index(entry.metric)
            panel, row, column = (tuple(at[n] for n in names) for names in (rest, rows, columns))
            is_apart = any(frame.points[n][at[n]].members for n in columns if n in frame.axes)
            panels[(*panel, is_apart)][row, column] = entry
        for panel, found in sorted(panels.items()):
            row_keys, column_keys = (sorted(set(keys)) for keys in zip(*found, strict=True))
            context = ", ".join([*map(self._name, rest, panel), *["averages"] * panel[-1]])
            table = Table(
                f"{lead} ({context})" if context else lead,
                tuple(map(frame.label, rows)) or ("",),
                [self._head(columns, key) for key in column_keys],
                [Row(tuple(map(self._label, rows, key)) or ("",), []) for key in row_keys],
            )
            yield table, [[found.get((r, c)) for c in column_keys] for r in row_keys]

    def _head(self, columns: list[str], key: Key) -> tuple[str, ...]:
        names = tuple(map(self._name, columns, key))
        if not columns or columns[0] == self._metric or self._frame.speaks_for_itself(columns[0]):
            return names or ("",)
        return (self._frame.label(columns[0]), self._label(columns[0], key[0]), *names[1:])

    def _label(self, dimension: str, index: int) -> str:
        if dimension == self._metric:
            return self._frame.heading(self._frame.metrics[index])
        return "" if index == _ANY else self._frame.points[dimension][index].label

    def _name(self, dimension: str, index: int) -> str:
        is_metric = dimension == self._metric
        return self._label(dimension, index) if is_metric else self._frame.name_of(dimension, index)

    def _value(self, entry: Entry | None) -> Text:
        if entry is None:
            return NOTHING
        if entry.mean is None:
            return next((Text(gap) for gap in GAPS if gap in entry.gaps.values()), NOTHING)
        style, interval = self._style(entry), entry.interval
        spread = f"[{interval[0]:{style}}, {interval[1]:{style}}]" if interval else ""
        count = self._count(len(entry.runs)) if entry.runs else ""
        return Text(
            format(entry.mean, style),
            "" if entry.sd is None or entry.is_constant else format(entry.sd, style),
            entry.standing == "best",
            TIED if entry.standing == "tied" else "",
            f"{spread} {count}".strip(),
        )

    def _style(self, entry: Entry) -> str:
        return _NORMALISED if entry.is_normalised else self._formats[entry.metric]

    def _count(self, seeds: int) -> str:
        is_usual = seeds == len(self._frame.sweep.seeds) and not self._frame.adaptive
        return "" if is_usual else f"(n={seeds})"

    def _published(self, entry: Entry | None) -> Text:
        if entry is None or entry.published is None:
            return NOTHING
        return Text(format(entry.published, self._style(entry)))

    def _difference(self, entry: Entry | None) -> list[Text]:
        if entry is None or (difference := entry.difference) is None:
            return [NOTHING] * len(_STATISTICS)
        style, pairs = "+" + self._style(entry), difference.pairs
        mean = Text(format(difference.mean, style), aside=self._count(pairs))
        if difference.p is None:
            return [mean, interval_text(difference, style), NOTHING, NOTHING]
        verdict = Text(entry.verdict or "differs")
        return [mean, interval_text(difference, style), Text(p_text(difference.p)), verdict]


def interval_text(difference: Difference, style: str) -> Text:
    low, high = difference.low, difference.high
    return NOTHING if low is None else Text(f"[{low:{style}}, {high:{style}}]")


def _unaffected_variants(frame: Frame, axis: str) -> set[int]:
    """Those that have no use for the setting `axis`, and train the same at all its values."""
    place = frame.dimensions.index(axis)
    is_setting = isinstance(frame.sweep.spec.get("grid", {}).get(axis), list) and axis != "method"
    digests, affected = defaultdict(set), set()
    for position, cell in frame.cells.items():
        digests[moved(position, place, 0)].add(cell.digest)
        if not is_setting or any(f"{key}.".startswith(f"{axis}.") for key in cell.config):
            affected.add(position[0])
    affected |= {position[0] for position, found in digests.items() if len(found) > 1}
    return {position[0] for position in frame.cells} - affected if affected else set()
