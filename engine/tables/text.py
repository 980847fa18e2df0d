"""A report for the terminal."""

import textwrap
from collections.abc import Callable, Iterator

from engine.tables.notes import legend
from engine.tables.pivot import WIDTH
from engine.tables.report import Report
from engine.tables.table import MethodNote, Table, Text, printable, width_of


def as_text(report: Report, width: int = WIDTH, ansi: bool = False) -> str:
    """With `ansi`, the best values are bold as well as starred."""
    blocks = []
    for section in report.sections():
        blocks += ["\n".join(table_lines(table, width, ansi)) for table in section.tables]
        blocks.append(_wrapped(section.all_notes("*"), min(width, WIDTH)))
    return "\n\n".join([*blocks, _wrapped(report.advice, width)]).rstrip()


def in_brief(
    report: Report,
    width: int = WIDTH,
    ansi: bool = False,
    untold: Callable[[list[str]], list[str]] = list,
) -> str:
    """Without the method notes. The others come last, as far as `untold` lets them."""
    blocks, notes = [], list[str]()
    for section in report.sections():
        blocks += ["\n".join(table_lines(table, width, ansi)) for table in section.tables]
        notes += (note for note in section.notes if not isinstance(note, MethodNote))
    notes = [legend(report.frame, report.entries), *untold([*notes, *report.advice])]
    return "\n\n".join([*blocks, _wrapped(notes, min(width, WIDTH))])


def table_lines(table: Table, width: int, ansi: bool = False) -> Iterator[str]:
    """A table wider than `width` goes on below itself."""
    yield from textwrap.wrap(printable(table.caption), width)
    for part in table.split(width):
        yield ""
        yield from (line.rstrip() for line in _lines(part, ansi))


def _lines(table: Table, ansi: bool) -> Iterator[str]:
    count = len(table.stub_heads)
    widths = table.widths()
    stubs, columns = widths[:count], widths[count:]
    # A column that has marks keeps a place for them, so that its digits line up.
    marked = [any(_ends_in_mark(row.texts[i]) for row in table.rows) for i in range(len(columns))]
    for level in range(table.depth - 1):
        spans = (
            _centred(text, sum(columns[first : first + n]) + 2 * (n - 1))
            for text, first, n in table.spans(level)
        )
        yield "  ".join([*(" " * width for width in stubs), *spans])
    heads = map(_right, (head[-1] for head in table.heads), columns)
    yield "  ".join([*map(_left, table.stub_heads, stubs), *heads])
    yield "  ".join("─" * width for width in widths)
    for starts_group, row in table.body():
        if starts_group:
            yield ""
        texts = []
        for text, width, has_marks in zip(row.texts, columns, marked, strict=True):
            plain = text.plain()
            spare = has_marks and not _ends_in_mark(text) and width_of(plain) < width
            padded = _right(plain + " " * spare, width)
            texts.append(f"\x1b[1m{padded}\x1b[0m" if ansi and text.best else padded)
        yield "  ".join([*map(_left, row.stubs, stubs), *texts])


def _ends_in_mark(text: Text) -> bool:
    return bool(text.best or text.mark) and not text.aside


def _left(text: str, width: int) -> str:
    return printable(text) + " " * (width - width_of(text))


def _right(text: str, width: int) -> str:
    return " " * (width - width_of(text)) + printable(text)


def _centred(text: str, width: int) -> str:
    spare = width - width_of(text)
    if spare < 4 or not text:
        return " " * spare + printable(text)
    return f"{'─' * (spare // 2 - 1)} {printable(text)} {'─' * (spare - spare // 2 - 1)}"


def _wrapped(notes: list[str], width: int) -> str:
    return "\n".join(
        textwrap.fill(printable(note), width, subsequent_indent="  ", break_on_hyphens=False)
        for note in notes
    )
