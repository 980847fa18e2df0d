"""A report as GitHub's Markdown."""

import re
from collections.abc import Iterator

from engine.tables.report import Report
from engine.tables.table import Table, Text, printable

# An underscore inside a word is not emphasis, and a bracket makes no link without a second pair.
_MARKUP = re.compile(r"[\\`*|~$]|(?<![^\W_])_|_(?![^\W_])|\](?=[(\[:])|\[(?=\^)")
_BLOCK = re.compile(r"^(\s*\d+(?=[.)]\s)|\s*(?=[#>+=-]))")
_ENTITIES = re.compile(r"<|&(?=#?\w+;)")


def as_markdown(report: Report) -> str:
    blocks = []
    for section in report.sections():
        for table in section.tables:
            blocks += [f"**{escape(table.caption.strip())}**", "\n".join(_lines(table))]
        blocks += map(_paragraph, section.all_notes("Bold"))
    return "\n\n".join([*blocks, *map(_paragraph, report.advice)])


def escape(text: str) -> str:
    text = _MARKUP.sub(r"\\\g<0>", printable(text))
    return _ENTITIES.sub(lambda match: "&lt;" if match[0] == "<" else "&amp;", text)


def _paragraph(text: str) -> str:
    return _BLOCK.sub(r"\1\\", escape(text))


def _lines(table: Table) -> Iterator[str]:
    heads = [*table.stub_heads, *(" ".join(filter(None, head)) for head in table.heads)]
    yield _line(list(map(escape, heads)))
    yield _line([":--"] * len(table.stub_heads) + ["--:"] * len(table.heads))
    for _, row in table.body():
        yield _line([*(escape(stub.strip()) for stub in row.stubs), *map(_text, row.texts)])


def _text(text: Text) -> str:
    value = escape(text.value)
    return text._replace(value=f"**{value}**" if text.best else value).plain(best="")


def _line(cells: list[str]) -> str:
    return f"| {' | '.join(cells)} |"
