"""A table as every format sees it: plain text in rows and columns, with no markup."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import NamedTuple

from rich.cells import cell_len

TIED = "†"
EDGE = "‡"
CHECK = "✓"


class Text(NamedTuple):
    value: str
    sd: str = ""
    best: bool = False
    mark: str = ""
    aside: str = ""
    """Such as `(n=2)`."""

    def plain(self, best: str = "*") -> str:
        spread = f" ± {self.sd}" if self.sd else ""
        marks = (best if self.best else "") + self.mark
        return f"{self.value}{spread}{marks} {self.aside}".rstrip()


class Row(NamedTuple):
    stubs: tuple[str, ...]
    texts: list[Text]
    minor: bool = False
    """Whether it belongs to the row above, as published figures do."""


@dataclass(frozen=True)
class Table:
    caption: str
    stub_heads: tuple[str, ...]
    heads: list[tuple[str, ...]]
    """Each column's headings, outermost first. All have the same depth."""
    rows: list[Row]

    @property
    def depth(self) -> int:
        return len(self.heads[0])

    def spans(self, level: int) -> list[tuple[str, int, int]]:
        """One level's headings, each with its first column and the number that it covers."""
        groups = groupby(enumerate(self.heads), lambda item: item[1][: level + 1])
        if level == self.depth - 1:
            return [(head[level], index, 1) for index, head in enumerate(self.heads)]
        found = ((path[-1], [index for index, _ in group]) for path, group in groups)
        return [(text, columns[0], len(columns)) for text, columns in found]

    def body(self) -> Iterator[tuple[bool, Row]]:
        """Each row without the outer stubs that repeat, and whether it starts a new group."""
        above: tuple[str, ...] = ()
        for row in self.rows:
            same = 0
            while above and same < len(row.stubs) - 1 and row.stubs[same] == above[same]:
                same += 1
            starts = bool(above) and len(row.stubs) > 1 and same == 0
            yield starts, row._replace(stubs=("",) * same + row.stubs[same:])
            above = row.stubs

    def widths(self) -> list[int]:
        """Of the stubs and then the columns, in a terminal's cells, with two between them."""
        lines = [
            [*self.stub_heads, *(head[-1] for head in self.heads)],
            *([*row.stubs, *(text.plain() for text in row.texts)] for row in self.rows),
        ]
        widths = [max(map(width_of, column)) for column in zip(*lines, strict=True)]
        for level in reversed(range(self.depth - 1)):
            for text, first, count in self.spans(level):
                start = len(self.stub_heads) + first
                room = sum(widths[start : start + count]) + 2 * (count - 1)
                widths[start] += max(0, width_of(text) - room)
        return widths

    def width(self) -> int:
        return sum(width + 2 for width in self.widths()) - 2

    def split(self, width: int) -> list["Table"]:
        """In as few parts as fit `width`, by columns: between groups where it can, else evenly."""
        if len(self.heads) == 1 or self.width() <= width:
            return [self]
        levels = (self.spans(level) for level in range(self.depth))
        starts = [first for _, first, _ in next(spans for spans in levels if len(spans) > 1)]
        for count in range(2, len(starts) + 1):
            cuts = [*starts[:: -(-len(starts) // count)], len(self.heads)]
            parts = list(map(self._columns, cuts, cuts[1:]))
            if all(part.width() <= width for part in parts):
                break
        return [piece for part in parts for piece in part.split(width)]

    def _columns(self, start: int, end: int) -> "Table":
        rows = [row._replace(texts=row.texts[start:end]) for row in self.rows]
        return replace(self, heads=self.heads[start:end], rows=rows)


class MethodNote(str):
    """It says how numbers were made, and casts no doubt on them. Only these are ever left out."""


@dataclass(frozen=True)
class Section:
    """Tables of one kind, and the notes that each must be read with."""

    tables: Sequence[Table]
    notes: Sequence[str]
    key: Callable[[str], str] = lambda best: ""
    """Explains the marks, given a format's word for how it shows the best value."""
    name: str = ""

    def all_notes(self, best: str) -> list[str]:
        return [note for note in (self.key(best), *self.notes) if note]


def printable(text: str) -> str:
    """With line breaks, escapes and other control characters spelled out."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def width_of(text: str) -> int:
    return cell_len(printable(text))
