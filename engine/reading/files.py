"""The rows in a file of metrics: CSV, JSON, JSON lines, text, or TensorBoard's."""

import csv
import io
import json
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePath
from typing import IO, Any

from engine.reading.events import read_events
from engine.reading.lines import Lines, Mismatch, of_object
from engine.reading.logged import SCORE, Logged, Missed, Where, number, of_row

EVENTS = "**/*tfevents*"
LONGEST_LINE = 1_000_000

_NAMING = ("metric", "name", "key", "tag")
"""In a table with a row for each value, the column that says what it is."""


def lines_in(file: IO[bytes]) -> Iterator[str]:
    """Split at line feeds alone. Of a very long one, the end."""
    buffered: Any = file if hasattr(file, "peek") else io.BufferedReader(file)
    is_wide = buffered.peek(2)[:2] in (b"\xff\xfe", b"\xfe\xff")
    text = io.TextIOWrapper(buffered, "utf-16" if is_wide else "utf-8-sig", "replace", "\n")
    start = ""
    while part := text.readline(LONGEST_LINE):
        if len(part) == LONGEST_LINE and part[-1] != "\n":
            start = part
            continue
        yield (start + part).removesuffix("\n")
        start = ""
    yield from [start] * bool(start)


def rows_in(file: IO[bytes], name: str, lines: Lines, objective: str | None) -> Iterator[Logged]:
    suffix = PurePath(name.partition("\t")[0]).suffix.lower()
    if "tfevents" in name:
        return (logged for _, logged in read_events(file, name))
    texts = lines_in(file)
    if suffix in (".csv", ".tsv"):
        return _of_table(texts, name, objective)
    if suffix == ".json":
        return _of_json(list(texts), name, objective)
    return (one for at, text in enumerate(texts, 1) for one in lines.read(text, name, at))


def _of_table(texts: Iterator[str], file: str, objective: str | None) -> Iterator[Logged]:
    parts = ((at, part) for at, text in enumerate(texts, 1) for part in text.split("\r"))
    rows = ((at, text) for at, text in parts if text.strip() and not text.startswith("#"))
    header = next(rows, (0, ""))[1]
    delimiter = max(",;\t", key=header.count)

    def cells_of(text: str) -> list[str]:
        return [
            c.strip() for c in next(csv.reader([text], delimiter=delimiter, skipinitialspace=True))
        ]

    names, beside = cells_of(header), set[str]()
    for at, text in rows:
        cells = [cell if delimiter == "," else cell.replace(",", ".") for cell in cells_of(text)]
        if len(cells) > 1 and {*cells} & {*names} - {""} and not any(map(_is_number, cells)):
            names = cells_of(text)  # as after a resume
            continue
        if twice := [name for name in names if names.count(name) > 1 and SCORE.search(name)]:
            raise Mismatch(f"{file} has two columns named {twice[0]}. Rename one, and add --rerun.")
        if any(cells[len(names) :]):
            raise Mismatch(f"in {file}, line {at} has more values than the header has names.")
        given = dict(zip(names, cells, strict=False))
        values = {k: v for k, cell in given.items() if k and (v := number(cell)) is not None}
        cell = given.get(objective or "", "") if objective not in values else ""
        if any(map(str.isdigit, cell)):
            raise Mismatch(f"in the metrics' file, {objective} is {cell!r}, which is no number.")
        if "value" in values and (name := next(filter(None, map(given.get, _NAMING)), None)):
            values[name] = values.pop("value")
            cells = [cell for cell in cells if cell != name]
        is_blank = objective not in values and bool(beside) and values.keys() == beside
        beside = values.keys() - {objective} if objective in values else beside
        logged = of_row(values, cells, Where(file, at, text[:500]))
        yield logged._replace(missed=(Missed("", False),) * is_blank)


def _is_number(text: str) -> bool:
    return number(text) is not None


def _of_json(texts: list[str], file: str, objective: str | None) -> Iterator[Logged]:
    """One document, or else a line for each object."""
    try:
        rows = list(_rows(json.loads("\n".join(texts)), objective))
    except ValueError:
        for at, text in enumerate(texts, 1):
            with suppress(ValueError, AttributeError):
                yield of_object(json.loads(text), Where(file, at, text[:500]))
        return
    for at, row in enumerate(rows, 1):
        yield of_object(row, Where(file, -at, json.dumps(row)[:500]))


def _rows(content: Any, objective: str | None) -> Iterator[dict[str, Any]]:
    """A list of steps, or an object of numbers, of lists of numbers, or with a list of steps.

    Only lists of one length are of the same steps.
    """
    if isinstance(content, list):
        yield from (row for row in content if isinstance(row, dict))
    elif isinstance(content, dict):
        content = {name: _as_list(part) for name, part in content.items()}
        lists = {name: part for name, part in content.items() if isinstance(part, list)}
        rest = [{name: part for name, part in content.items() if name not in lists}]
        yield from rest if objective in rest[0] else ()
        own = len(lists.get(objective or "", ()))
        for length in sorted({*map(len, lists.values())}, key=lambda n: (n != own, -n)):
            alike = {name: part for name, part in lists.items() if len(part) == length}
            for row in zip(*alike.values(), strict=True):
                cells = dict(zip(alike, row, strict=True))
                steps = {name: cells.pop(name) for name in alike if isinstance(cells[name], dict)}
                yield cells | (next(iter(steps.values())) if len(steps) == 1 else steps)
        yield from () if objective in rest[0] else rest


def _as_list(part: Any) -> Any:
    """pandas writes a column as an object with the keys 0, 1 and so on."""
    is_column = isinstance(part, dict) and part and [*part] == [*map(str, range(len(part)))]
    return [*part.values()] if is_column else part


def calls_in(texts: Iterator[str], file: str, first: int = 1) -> Iterator[Logged]:
    """Lines of JSON, each with a logging call's values and its step."""
    for at, text in enumerate(texts, first):
        with suppress(ValueError):
            values, step = json.loads(text)
            yield of_row(values, (), Where(file, at, text[:500]), step)
