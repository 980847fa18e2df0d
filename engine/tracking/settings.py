"""The cells' params, in a form that MLflow's chart of compared runs cannot misdraw.

It draws a number that a run lacks just above the largest. It also cuts labels to ten characters,
and where two then agree, those after them land on the wrong lines.
"""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from os.path import commonprefix
from typing import Any

from engine.store.records import CellRecord
from engine.tables.numbers import value_text
from engine.tracking.names import as_text

UNSET = "–"
"""An empty text would be drawn as 0."""

_SHOWN, _TAIL = 10, 6


def cell_params(cells: Sequence[CellRecord]) -> dict[str, dict[str, str]]:
    """By cell id: its place in the table, what its search chose, and the settings that differ."""
    differing = {
        key
        for key in set().union(*(cell.config for cell in cells))
        if len({as_text(cell.config.get(key, UNSET)) for cell in cells}) > 1
    }
    rows = {cell.id: _own(cell, differing) for cell in cells}
    for key in dict.fromkeys(key for row in rows.values() for key in row):
        # A server cannot change a param, so one that a search has yet to choose is left out.
        due = [rows[cell.id] for cell in cells if key in rows[cell.id] or not _awaits(cell, key)]
        labels = told_apart(list(dict.fromkeys(row.get(key, UNSET) for row in due)))
        for row in due:
            row[key] = labels[row.get(key, UNSET)]
    return rows


def told_apart(texts: Sequence[str]) -> dict[str, str]:
    """Each text, after a label of its own if its first ten characters are also another's."""
    alike = defaultdict(list)
    for text in texts:
        alike[_shown(text)].append(text)
    if len(alike) == len(texts) or all(map(_is_number, texts)):
        return {text: text for text in texts}
    labels = {
        text: _abridged(text, group) if group[1:] else text
        for group in alike.values()
        for text in group
    }
    if len(set(map(_shown, labels.values()))) == len(texts):
        return labels
    return {text: f"{number}: {text}" for number, text in enumerate(texts, 1)}


def with_config(params: Mapping[str, Any], config: Mapping[str, Any]) -> dict[str, Any]:
    """A setting may share its name with the seed, or with an axis that has other values."""
    clashing = {key for key in config if key in params and params[key] != config[key]}
    return {**params, **{f"config.{k}" if k in clashing else k: v for k, v in config.items()}}


def _own(cell: CellRecord, differing: Collection[str]) -> dict[str, str]:
    """A number that a search drew is rounded as in the report."""
    config = {key: value for key, value in cell.config.items() if key in differing}
    for key, value in (cell.params or {}).items():
        is_drawn = cell.search and "low" in cell.search.space.get(key, ())
        config[key] = float(value_text(value)) if is_drawn and isinstance(value, float) else value
    params = with_config({"method": cell.method, "variant": cell.variant, **cell.grid}, config)
    return {key: as_text(value) for key, value in params.items()}


def _awaits(cell: CellRecord, key: str) -> bool:
    return cell.search is not None and cell.params is None and key in cell.search.space


def _abridged(text: str, group: Sequence[str]) -> str:
    """Its start, and the word in which it parts from `group`: `Studen…T=1 (Student, T=1)`."""
    parting = len(commonprefix(group))  # noqa: RUF071 - these are no paths
    word = text.rfind(" ", 0, parting) + 1
    tail = text[word if parting - word < _TAIL else parting :][:_TAIL]
    return f"{text[: _SHOWN - 1 - len(tail)]}…{tail} ({text})" if text[parting:] else text


def _shown(text: str) -> bytes:
    """JavaScript counts in UTF-16."""
    return text.encode("utf-16-le", "surrogatepass")[: 2 * _SHOWN]


def _is_number(text: str) -> bool:
    """Python also takes `inf` and `1_000`, which MLflow draws as words."""
    try:
        float(text)
    except ValueError:
        return False
    return set(text) <= set("0123456789+-.e")
