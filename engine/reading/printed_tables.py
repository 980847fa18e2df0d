"""Rows of values that are printed under a header."""

import re

from engine.reading.logged import Logged, Missed, Where, number, of_row

_RULE = re.compile(r"[\s|:=+─━-]*")
_NAME = re.compile(r"[^\W\d_]")
_CELL = re.compile(r"[^\s|│]+(?: [^\s|│]+)*")


class Table:
    """The one that a file's lines are in, if any."""

    def __init__(self, objective: str | None) -> None:
        self._objective = objective
        self._before, self._header, self._heading = "", list[str](), ""

    def row(self, text: str, where: Where, is_read: bool) -> Logged | None:
        """Numbers, perhaps after a label, under as many names. `is_read` if it has other values."""
        if _RULE.fullmatch(text):
            return None
        before, self._before = self._before, text
        cells = [] if is_read else _cells(text)
        values = [number(cell.partition("/")[0]) for cell in cells]
        blanks = values[1:].count(None)
        if len(cells) - max(blanks, 1) < 1 or blanks > max(len(cells) // 3, len(cells) > 2):
            self._header = []
            return None
        if not self._header:
            names = _cells(before, len(cells)) or _aligned_names(before, text)
            is_header = all(map(_NAME.match, names)) and len({*names}) == len(names)
            self._header, self._heading = names if is_header else [], before
        if not self._header:
            return None
        if len(self._header) != len(cells):
            cells = _aligned(self._heading, text)
        if len(self._header) != len(cells):
            is_lost = self._objective in self._header
            return Logged([], {}, where, missed=(Missed("", True),) * is_lost)
        given = dict(zip(self._header, cells, strict=True))
        row = {
            n: v for n, cell in given.items() if (v := number(cell.partition("/")[0])) is not None
        }
        logged = of_row(row, cells, where)
        if self._objective in given.keys() - row.keys():
            return logged._replace(
                missed=(Missed("", bool(re.search(r"\d", given[self._objective]))),)
            )
        return logged


def _cells(text: str, most: int | None = None) -> list[str]:
    """A header's may be followed by a progress bar."""
    text = re.sub(r": +\d+%\|.*", "", text).rpartition(": ")[2].strip(" \t|│")
    for between in (r"\s*[|│]\s*", r"\s*,\s*", r"\s{2,}|\t", r"\s+"):
        if len(cells := re.split(between, text)) > 1 and most in (None, len(cells)):
            return cells
    return []


def _aligned_names(heading: str, text: str) -> list[str]:
    names = _CELL.findall(heading)
    return names if names[2:] and _aligned(heading, text) else []


def _aligned(heading: str, text: str) -> list[str]:
    """Of a row with blanks, if each of its cells stands under just one name."""
    spans = [found.span() for found in _CELL.finditer(heading)]
    cells = [""] * len(spans)
    for cell in _CELL.finditer(text):
        under = [
            n for n, (start, end) in enumerate(spans) if start < cell.end() and cell.start() < end
        ]
        if len(under) != 1 or cells[under[0]]:
            return []
        cells[under[0]] = cell[0]
    return cells
