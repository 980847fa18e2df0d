"""The pieces of Markdown that the pages share."""

import re
from collections.abc import Iterable, Sequence

COMMAND = "python docs/reference/make.py"
UNDESCRIBED = "No description of"


def document(title: str, blocks: Iterable[str]) -> str:
    notice = f"<!-- Made from the code by `{COMMAND}`. Edit the docstrings. -->"
    return "\n\n".join(filter(None, [f"# {title}", notice, *blocks])) + "\n"


def described(name: str, text: str | None) -> str:
    """`text`, or a sentence that the tests look for."""
    return text or f"{UNDESCRIBED} `{name}`."


def fenced(language: str, code: str) -> str:
    return f"```{language}\n{code}\n```"


def link(heading: str) -> str:
    anchor = re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-")
    return f"[`{heading}`](#{anchor})"


def one_line(text: str) -> str:
    return " ".join(text.split())


def summary(text: str | None) -> str:
    return one_line((text or "").partition("\n\n")[0])


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Nothing, if there are no rows."""
    lines = [" | ".join(one_line(cell).replace("|", r"\|") for cell in row) for row in rows]
    top = [" | ".join(header), " | ".join("---" for _ in header)]
    return "\n".join(f"| {line} |" for line in top + lines) if lines else ""
