"""Where a text file's header is, if it has one, and what separates its cells."""

import csv
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from statistics import mode
from typing import NamedTuple

from engine.method import InputError, nearest

DELIMITERS = ",;\t|"
_WITHIN = 50
_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")
_NO_HEADER = "set data.header: false, and name columns by their numbers from 1"


class Row(NamedTuple):
    cells: list[str]
    delimiter: str
    line: int

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


def find_header(path: Path, label: str | None, header: bool | None) -> Row:
    """The row that names the `label` column, or else the first of the table's own width.

    Without a `header` it is made up, of the numbers from 1. If it is None, a row that looks like
    data is refused.
    """
    with path.open(encoding="utf-8-sig", newline="") as stream:
        lines = list(islice(stream, _WITHIN))
    tables = {delimiter: _rows(lines, delimiter) for delimiter in DELIMITERS}
    if not any(tables.values()):
        raise InputError("it needs a header, and then rows.")
    rows = _likeliest(tables)
    if header is False:
        return _numbered(path, rows[0])
    wanted = label and label.strip().casefold()
    named = [r for own in tables.values() for r in own if wanted in [*map(str.casefold, r.cells)]]
    width = mode(len(row.cells) for row in rows)
    full = (row for row in rows if len(row.cells) == width and row.filled > width // 2)
    # A title can hold the label's name too, but it has fewer cells than the header. A lone column
    # is read with tabs, so that its cells may have commas.
    found = max(
        named or [next(full, rows[0])], key=lambda r: (r.filled, -r.line, r.delimiter == "\t")
    )
    below = [row for row in tables[found.delimiter] if row.line > found.line]
    if header is None and _is_data(found, below):
        raise InputError(
            f"it seems to have no header, as line {found.line} looks like data. If so, "
            f"{_NO_HEADER}. If that line is the header, set data.header: true.",
            key="header",
        )
    if label and not named:
        raise InputError(
            f"no header row names a column {label!r}. {nearest(label, found.cells)} "
            f"Set data.label to the column of classes. If there is no header, {_NO_HEADER}.",
            key="label",
        )
    if found.line == len(lines) < _WITHIN:
        raise InputError("there are no rows under the header.")
    return found


def _numbered(path: Path, first: Row) -> Row:
    """What follows a delimiter that ends every line gets no name, and so is no feature."""
    names = [str(column + 1) for column in range(len(first.cells))]
    with path.open(encoding="utf-8-sig", newline="") as stream:
        if not any(row[-1].strip() for row in csv.reader(stream, delimiter=first.delimiter) if row):
            names[-1] = ""
    return Row(names, first.delimiter, first.line - 1 - "".join(first.cells).count("\n"))


def _rows(lines: Sequence[str], delimiter: str) -> list[Row]:
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    rows = [Row([cell.strip() for cell in row], delimiter, reader.line_num) for row in reader]
    return [row for row in rows if any(cell.strip(f"{DELIMITERS} ") for cell in row.cells)]


def _likeliest(tables: dict[str, list[Row]]) -> list[Row]:
    """By a delimiter that splits most lines. Commas come last, as they may be decimal marks."""
    for delimiter in reversed(DELIMITERS):
        rows = tables[delimiter]
        if 2 * sum(len(row.cells) > 1 for row in rows) > len(rows):
            return rows
    return tables["\t"]


def _is_data(row: Row, below: Sequence[Row]) -> bool:
    """Numbers can name columns too, but such names are in order, or are distinct whole numbers."""
    words = {(n, cell) for n, cell in enumerate(row.cells) if cell and not _NUMBER.fullmatch(cell)}
    numbers = [float(cell.replace(",", ".")) for cell in row.cells if _NUMBER.fullmatch(cell)]
    if len(words) > len(numbers):
        return False
    if any(words.intersection(enumerate(other.cells)) for other in below):
        return True
    if not words:
        return numbers != list(range(len(numbers)))  # as pandas names columns
    rising = sorted(set(numbers))
    are_ids = len(rising) == len(numbers) and all(number.is_integer() for number in numbers)
    return not (are_ids or numbers in (rising, rising[::-1]))
