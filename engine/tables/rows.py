"""A row for each cell and metric, unrounded: as JSON, as an Arrow table and as CSV."""

import csv
import io
import json
import math
from collections.abc import Collection, Iterable
from typing import Any

import pyarrow as pa

from engine.project.diffs import summary
from engine.store import Snapshot
from engine.tables.columns import column
from engine.tables.effects import effect_row, effects_of, require_factorial
from engine.tables.entries import Entry
from engine.tables.examples import covers
from engine.tables.frame import Frame, is_number
from engine.tables.quoted import QuotedRows
from engine.tables.table import CHECK
from engine.tables.verdicts import entries_of

_STATISTICS = ("mean", "sd", "diff", "published")
_TEST = ("verdict", "p", "low", "high")
_OPTIONAL = {"quoted": pa.bool_(), **dict.fromkeys(("source", "code_diff", "covers"), pa.string())}
_EFFECTS = ("metric", "n", "effect", "ci_low", "ci_high", "shapley", "shapley_low", "shapley_high")


def rows_of(snapshot: Snapshot, cells: Collection[str] | None = None) -> list[dict[str, Any]]:
    """`report:` decides their tests, and nothing of their layout or scale."""
    frame, entries = _chosen(snapshot, cells)
    return [_row(frame, e) for e in entries if e.mean is not None and not e.is_average]


def as_json(snapshot: Snapshot, cells: Collection[str] | None = None) -> str:
    return _json(rows_of(snapshot, cells))


def effects_as_json(snapshot: Snapshot) -> str:
    return _json(_effect_rows(Frame(snapshot)))


def effects_as_csv(snapshot: Snapshot) -> str:
    frame = Frame(snapshot)
    axes = [f"grid.{axis}" if axis in ("term", *_EFFECTS) else axis for axis in frame.axes]
    fields = [*_EFFECTS, *["covers"] * bool(frame.examples)]
    lines = (
        [" × ".join(row["term"]), *row["grid"].values(), *map(row.get, fields)]
        for row in _effect_rows(frame)
    )
    return csv_text([["term", *axes, *fields], *lines])


def arrow_table(snapshot: Snapshot, cells: Collection[str] | None = None) -> pa.Table:
    """`grid` and `params` are structs. A field whose values mix types holds them as text."""
    rows = rows_of(snapshot, cells)
    types = {"metric": pa.string(), "n": pa.int64(), "values": pa.list_(pa.float64())}
    types |= dict.fromkeys((*_STATISTICS, *_TEST), pa.float64()) | {"verdict": pa.string()}
    types |= {name: kind for name, kind in _OPTIONAL.items() if rows and name in rows[0]}
    checks = [row["components"] for row in rows if "components" in row]
    return pa.table(
        {
            "variant": column([row["variant"] for row in rows], pa.string()),
            **{name: _structs([row[name] for row in rows]) for name in ("grid", "params")},
            **{name: column([row[name] for row in rows], kind) for name, kind in types.items()},
            **({"components": _structs(checks)} if checks else {}),
        }
    )


def as_csv(snapshot: Snapshot, cells: Collection[str] | None = None) -> str:
    """The JSON's rows, and also the averages, the cells without a result, and the caveats."""
    frame, chosen = _chosen(snapshot, cells)
    entries = [
        entry
        for entry in chosen
        if entry.mean is not None or (entry.gaps and entry.metric in (frame.metrics or [""]))
    ]
    searched = dict.fromkeys(key for e in entries for c in e.cells[:1] for key in c.params or ())
    tail = ["metric", "n", *_STATISTICS, "seeds", "values", "lacking", "caveats", *_TEST]
    more = list(_more_columns(frame, entries[0])) if entries else []
    tail += more
    axes = [f"grid.{axis}" if axis in tail else axis for axis in frame.axes]
    names = list(next(iter(frame.components.values()), ()))
    checks = [f"components.{n}" if n in ("variant", *axes, *tail) else n for n in names]
    lines: list[list[Any]] = [
        ["variant", *axes, *checks, *(f"params.{key}" for key in searched), *tail]
    ]
    for entry in entries:
        row = _row(frame, entry)
        params, has = ({} if entry.is_average else row["params"] or {}), row.get("components")
        points = frame.points_at(entry.position)
        lines.append(
            [
                *(p.value if is_number(p.value) else p.text for p in points),
                *((CHECK if has[name] else "–") if has else None for name in names),
                *(params.get(key) for key in searched),
                *(row[name] for name in ("metric", "n", *_STATISTICS)),
                [seed for seed, splits in entry.runs.items() for _ in splits],
                row["values"],
                "; ".join(f"seed {seed} {gap}" for seed, gap in entry.gaps.items()),
                " ".join(dict.fromkeys(text for cell in entry.cells for text in cell.caveats)),
                *(row[name] for name in _TEST),
                *_more_columns(frame, entry).values(),
            ]
        )
    return csv_text(lines)


def csv_text(lines: Iterable[Iterable[Any]]) -> str:
    output = io.StringIO()
    csv.writer(output, lineterminator="\n").writerows(map(_field, line) for line in lines)
    return output.getvalue()


def _chosen(snapshot: Snapshot, cells: Collection[str] | None) -> tuple[Frame, list[Entry]]:
    """Cell by cell in the sweep's order, then the averages, and then the quoted rows."""
    frame = Frame(snapshot)
    order = {position: index for index, position in enumerate(frame.cells)}
    metrics, quoted = frame.reported or frame.metrics or [""], QuotedRows(frame)
    chosen = [
        e
        for e in entries_of(frame, metrics)
        if cells is None or (all if e.is_average else any)(c.id in cells for c in e.cells)
    ]
    chosen += quoted.beside({entry.position for entry in chosen}, metrics)
    chosen.sort(key=lambda e: (e.is_quoted, order.get(e.position, len(order)), e.position))
    return quoted.frame, chosen


def _optional(frame: Frame, entry: Entry) -> dict[str, Any]:
    """The fields that only some tables have."""
    fields: dict[str, Any] = {}
    if frame.layout.quoted or frame.layout.rows_from:
        fields |= {"quoted": entry.is_quoted, "source": "; ".join(entry.sources) or None}
    if frame.sweep.diffs:
        diffs = dict.fromkeys(map(frame.sweep.diff_of, entry.cells))
        fields["code_diff"] = "".join(diffs) or None
    if frame.examples:
        cover = "seeds" if entry.is_iqm else covers(frame, entry.metric)
        fields["covers"] = cover if entry.difference and entry.difference.low is not None else None
    return fields


def _more_columns(frame: Frame, entry: Entry) -> dict[str, Any]:
    fields = _optional(frame, entry)
    if fields.get("code_diff"):
        fields["code_diff"] = summary(fields["code_diff"])
    averages = (a for axis in frame.axes for a in frame.layout.averages_over(axis).values())
    if any(average.bounds or average.statistic == "iqm" for average in averages):
        low, high = entry.interval or (None, None)
        statistic = "normalised " * entry.is_normalised + ("iqm" if entry.is_iqm else "mean")
        fields |= {"statistic": statistic, "iqm_low": low, "iqm_high": high}
    return fields


def _row(frame: Frame, entry: Entry) -> dict[str, Any]:
    variant, *grid = (point.value for point in frame.points_at(entry.position))
    params, test = [cell.params for cell in entry.cells], entry.difference
    return {
        "variant": variant,
        "grid": dict(zip(frame.axes, grid, strict=True)),
        "params": params[0] if params and all(own == params[0] for own in params) else None,
        "metric": entry.metric,
        "n": None if entry.figure else len(entry.values),
        "values": entry.values,
        "mean": entry.mean,
        "sd": entry.sd,
        "diff": test.mean if test else None,
        "published": entry.published,
        "verdict": entry.verdict,
        "p": test.p if test else None,
        "low": test.low if test else None,
        "high": test.high if test else None,
        **({"components": frame.components.get(variant)} if frame.components else {}),
        **_optional(frame, entry),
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
        return column(mappings, pa.struct([]))
    fields = [_array([(mapping or {}).get(name) for mapping in mappings]) for name in names]
    absent = column([mapping is None for mapping in mappings], pa.bool_())
    return pa.StructArray.from_arrays(fields, names, mask=absent)


def _array(values: list[Any]) -> pa.Array:
    try:
        array = column(values)
        # Arrow would make True into 1.0 beside a float, and give mappings each other's keys.
        if _kinds(array.to_pylist()) == _kinds(values) and array.to_pylist() == values:
            return array
    except (pa.ArrowException, OverflowError, TypeError):
        pass
    return column([None if value is None else _text(value) for value in values], pa.string())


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
