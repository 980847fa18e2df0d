"""A row for each cell and metric, unrounded: as JSON, as an Arrow table and as CSV."""

import csv
import io
import json
import math
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa

from engine.store import Snapshot
from engine.tables.effects import effect_row, effects_of, require_factorial
from engine.tables.entries import Entry
from engine.tables.frame import Frame, is_number
from engine.tables.table import CHECK
from engine.tables.verdicts import entries_of

_STATISTICS = ("mean", "sd", "diff", "published")
_TEST = ("verdict", "p", "low", "high")
_EFFECTS = ("metric", "n", "effect", "ci_low", "ci_high", "shapley", "shapley_low", "shapley_high")


def rows_of(snapshot: Snapshot, cells: Collection[str] | None = None) -> list[dict[str, Any]]:
    """`report:` decides their tests, and nothing of their layout or scale."""
    frame = Frame(snapshot)
    return [_row(frame, e) for e in _chosen(frame, cells) if e.values and not e.is_average]


def as_json(snapshot: Snapshot, cells: Collection[str] | None = None) -> str:
    return _json(rows_of(snapshot, cells))


def effects_as_json(snapshot: Snapshot) -> str:
    return _json(_effect_rows(Frame(snapshot)))


def effects_as_csv(snapshot: Snapshot) -> str:
    frame = Frame(snapshot)
    axes = [f"grid.{axis}" if axis in ("term", *_EFFECTS) else axis for axis in frame.axes]
    lines = (
        [" × ".join(row["term"]), *row["grid"].values(), *map(row.get, _EFFECTS)]
        for row in _effect_rows(frame)
    )
    return csv_text([["term", *axes, *_EFFECTS], *lines])


def arrow_table(snapshot: Snapshot, cells: Collection[str] | None = None) -> pa.Table:
    """`grid` and `params` are structs. A field whose values mix types holds them as text."""
    rows = rows_of(snapshot, cells)
    types = {"metric": pa.string(), "n": pa.int64(), "values": pa.list_(pa.float64())}
    types |= dict.fromkeys((*_STATISTICS, *_TEST), pa.float64()) | {"verdict": pa.string()}
    checks = [row["components"] for row in rows if "components" in row]
    return pa.table(
        {
            "variant": pa.array([row["variant"] for row in rows], pa.string()),
            **{name: _structs([row[name] for row in rows]) for name in ("grid", "params")},
            **{name: pa.array([row[name] for row in rows], kind) for name, kind in types.items()},
            **({"components": _structs(checks)} if checks else {}),
        }
    )


def as_csv(snapshot: Snapshot, cells: Collection[str] | None = None) -> str:
    """The JSON's rows, and also the averages, the cells without a result, and the caveats."""
    frame = Frame(snapshot)
    entries = [
        entry
        for entry in _chosen(frame, cells)
        if entry.values or (entry.gaps and entry.metric in (frame.metrics or [""]))
    ]
    searched = dict.fromkeys(key for e in entries for key in e.cells[0].params or ())
    tail = ["metric", "n", *_STATISTICS, "seeds", "values", "lacking", "caveats", *_TEST]
    axes = [f"grid.{axis}" if axis in tail else axis for axis in frame.axes]
    names = list(next(iter(frame.components.values()), ()))
    checks = [f"components.{n}" if n in ("variant", *axes, *tail) else n for n in names]
    lines: list[list[Any]] = [
        ["variant", *axes, *checks, *(f"params.{key}" for key in searched), *tail]
    ]
    for entry in entries:
        row = _row(frame, entry)
        params, has = ({} if entry.is_average else row["params"] or {}), row.get("components")
        places = zip(frame.dimensions, entry.position, strict=True)
        points = [frame.points[name][index] for name, index in places]
        lines.append(
            [
                *(p.value if is_number(p.value) and not p.members else p.text for p in points),
                *((CHECK if has[name] else "–") if has else None for name in names),
                *(params.get(key) for key in searched),
                *(row[name] for name in ("metric", "n", *_STATISTICS)),
                [seed for seed, splits in entry.runs.items() for _ in splits],
                row["values"],
                "; ".join(f"seed {seed} {gap}" for seed, gap in entry.gaps.items()),
                " ".join(dict.fromkeys(text for cell in entry.cells for text in cell.caveats)),
                *(row[name] for name in _TEST),
            ]
        )
    return csv_text(lines)


def csv_text(lines: Iterable[Iterable[Any]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_field, line) for line in lines)
    return output.getvalue()


def _chosen(frame: Frame, cells: Collection[str] | None) -> list[Entry]:
    """Cell by cell in the sweep's order, and then the averages."""
    order = {position: index for index, position in enumerate(frame.cells)}
    entries = entries_of(frame, frame.reported or frame.metrics or [""])
    chosen = (
        e
        for e in entries
        if cells is None or (all if e.is_average else any)(c.id in cells for c in e.cells)
    )
    return sorted(chosen, key=lambda entry: (order.get(entry.position, len(order)), entry.position))


def _row(frame: Frame, entry: Entry) -> dict[str, Any]:
    cell, test = entry.cells[0], entry.difference
    return {
        "variant": cell.variant,
        "grid": {axis: cell.grid[axis] for axis in frame.axes},
        "params": cell.params if all(c.params == cell.params for c in entry.cells) else None,
        "metric": entry.metric,
        "n": len(entry.values),
        "values": entry.values,
        "mean": entry.mean,
        "sd": entry.sd,
        "diff": test.mean if test else None,
        "published": entry.published,
        "verdict": entry.verdict,
        "p": test.p if test else None,
        "low": test.low if test else None,
        "high": test.high if test else None,
        **({"components": frame.components.get(cell.variant)} if frame.components else {}),
    }


def _effect_rows(frame: Frame) -> list[dict[str, Any]]:
    require_factorial(frame)
    return [effect_row(frame, found) for found in effects_of(frame, frame.reported)]


def _json(rows: list[dict[str, Any]]) -> str:
    return "[" + ",\n ".join(json.dumps(_finite(row), ensure_ascii=False) for row in rows) + "]"


def _finite(value: Any) -> Any:
    """JSON has no infinity, which an axis may take."""
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_finite, value))
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _structs(mappings: list[dict[str, Any] | None]) -> pa.Array:
    names = list(dict.fromkeys(name for mapping in mappings for name in mapping or ()))
    if not names:
        return pa.array(mappings, pa.struct([]))
    fields = [_array([(mapping or {}).get(name) for mapping in mappings]) for name in names]
    absent = pa.array([mapping is None for mapping in mappings], pa.bool_())
    return pa.StructArray.from_arrays(fields, names, mask=absent)


def _array(values: list[Any]) -> pa.Array:
    try:
        array = pa.array(values)
        # Arrow would make True into 1.0 beside a float, and give mappings each other's keys.
        if _kinds(array.to_pylist()) == _kinds(values) and array.to_pylist() == values:
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return pa.array([None if value is None else _text(value) for value in values], pa.string())


def _kinds(value: Any) -> Any:
    if isinstance(value, list | dict):
        return [_kinds(item) for item in (value.values() if isinstance(value, dict) else value)]
    return isinstance(value, bool)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False, default=str)


def _field(value: Any) -> Any:
    """A leading apostrophe keeps a spreadsheet from running text as a formula."""
    if value is None or is_number(value):
        return value
    text = _text(value)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return f"'{text}" if is_formula else text
