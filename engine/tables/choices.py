"""What each cell's search chose, with its budget, and whether a winner is on its range's edge."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from engine.store import CellRecord, SearchRecord
from engine.tables.entries import search_failed
from engine.tables.frame import Frame, Position, is_number
from engine.tables.numbers import alike, value_text
from engine.tables.pivot import NOTHING
from engine.tables.table import EDGE, MethodNote, Row, Section, Table, Text
from engine.tables.tuning import improving_note, progress_of, spending_note

EDGE_SHARE = 0.05
"""How much of a continuous range counts as each of its edges."""


def choices(frame: Frame, cells: Mapping[Position, CellRecord]) -> Section | None:
    searched = [(at, cell, cell.search) for at, cell in sorted(cells.items()) if cell.search]
    if not searched:
        return None
    keys = list(dict.fromkeys(key for _, _, search in searched for key in search.space))
    objectives = dict.fromkeys(cell.objective.metric for _, cell, _ in searched if cell.objective)
    stubs = frame.varying or frame.dimensions[:1]
    rows = []
    written = {
        key: alike([(cell.params or {}).get(key) for _, cell, _ in searched]) for key in keys
    }
    won = [s.suggestions[s.winner].value for _, _, s in searched if s.winner is not None]
    for position, cell, search in searched:
        params = cell.params or {}
        at_edge = _edge_keys(cell)
        chosen = [
            Text(written[key](params[key]), mark=EDGE if key in at_edge else "")
            if key in params
            else NOTHING
            for key in keys
        ]
        if search.winner is None:
            score = Text("failed" if search_failed(cell) else "unfinished")
        elif search.taken_from:
            score = NOTHING
        else:
            score = Text(alike(won)(search.suggestions[search.winner].value))
        labels = (frame.points[n][position[frame.dimensions.index(n)]].label for n in stubs)
        rows.append(Row(tuple(labels), [*chosen, score, _tried(search)]))
    heads = [*map(frame.label, keys), " or ".join(map(frame.label, objectives)), "tried / budget"]
    table = Table(
        f"{frame.title}: what the searches chose",
        tuple(map(frame.label, stubs)),
        [(head,) for head in heads],
        rows,
    )
    ranges = dict.fromkeys(
        f"{frame.label(key)} {_range_text(values)}"
        for _, _, search in searched
        for key, values in search.space.items()
    )
    notes = [
        MethodNote(f"Ranges: {'; '.join(ranges)}."),
        "A winner's score is from the search's own seeds, and is optimistic because it was chosen "
        "as the best.",
    ]
    progress = [(at, own) for at, cell, _ in searched if (own := progress_of(cell))]
    notes += map(MethodNote, spending_note(frame, progress))
    notes += (f"{EDGE} {note}" for note in edge_note(frame, [cell for _, cell, _ in searched]))
    return Section([table], [*notes, *improving_note(frame, progress)])


def edge_note(frame: Frame, cells: Sequence[CellRecord]) -> Iterator[str]:
    if edges := Counter(key for cell in cells for key in _edge_keys(cell)):
        where = ", ".join(f"{frame.label(key)} in {n} of {len(cells)}" for key, n in edges.items())
        yield (
            f"Warning: the winner is on the edge of its range ({where} searches). A better value "
            "may lie beyond it."
        )


def _edge_keys(cell: CellRecord) -> list[str]:
    space = cell.search.space if cell.search else {}
    return [key for key, value in (cell.params or {}).items() if on_edge(value, space[key])]


def on_edge(value: Any, values: Mapping[str, Any]) -> bool:
    """Among two choices, or choices without an order, there is no edge to speak of."""
    if "values" in values:
        listed = values["values"]
        ordered = len(listed) > 2 and all(map(is_number, listed))
        return ordered and value in (min(listed), max(listed))
    low, high = values["low"], values["high"]
    if step := values.get("step") or (1 if values.get("integer") else None):
        inside = low + step / 2 < value and value + step <= high + step * 1e-6
        return not inside and high - low > 1.5 * step
    if values.get("log"):
        value, low, high = map(math.log, (value, low, high))
    return high > low and min(value - low, high - value) <= EDGE_SHARE * (high - low)


def _tried(search: SearchRecord) -> Text:
    if search.taken_from:
        return Text(f"from {search.taken_from}")
    states = Counter(suggestion.state for suggestion in search.suggestions)
    lost = ", ".join(f"{states[state]} {state}" for state in ("pruned", "failed") if states[state])
    tried = len(search.suggestions) - states["waiting"]
    return Text(f"{tried} / {search.budget}", aside=f"({lost})" if lost else "")


def _range_text(values: Mapping[str, Any]) -> str:
    if "values" in values:
        return "among " + ", ".join(map(value_text, values["values"]))
    text = f"from {values['low']:g} to {values['high']:g}"
    if values.get("log"):
        return f"{text} on a log scale"
    return f"{text} in steps of {values['step']:g}" if values.get("step") else text
