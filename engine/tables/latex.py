"""A report as LaTeX with booktabs: a file that compiles alone, and that a paper can `\\input`."""

import itertools
import re
import unicodedata
from collections.abc import Iterator
from dataclasses import replace

from engine.tables.report import Report
from engine.tables.table import Row, Table, Text, printable

_WIDTH = 190
"""In characters. A wider table would have to shrink too far, so it is split."""
_ROWS = 42

_OPENING = r"""% Needs \usepackage{booktabs,graphicx}.
% \input this file, copy a table out of it, or compile it alone.
\ifdefined\tablename\def\enginereportend{}\else
\documentclass{article}\usepackage{amssymb,booktabs,graphicx}\usepackage[margin=2cm]{geometry}
\def\enginereportend{\end{document}}\begin{document}\fi"""
_CHECK = r"\ifdefined\checkmark\checkmark\else\surd\fi"
"""A paper may not have loaded amssymb."""

_GREEK = (
    "alpha beta gamma delta varepsilon zeta eta theta iota kappa lambda mu nu xi - pi rho "
    "varsigma sigma tau upsilon varphi chi psi omega"
)
_MATH = {
    **{chr(0x3B1 + i): f"\\{name}" for i, name in enumerate(_GREEK.split()) if name != "-"},
    **{"Γ": r"\Gamma", "Δ": r"\Delta", "Θ": r"\Theta", "Λ": r"\Lambda", "Ξ": r"\Xi"},
    **{"Π": r"\Pi", "Σ": r"\Sigma", "Φ": r"\Phi", "Ψ": r"\Psi", "Ω": r"\Omega", "ο": "o"},
    **{"±": r"\pm", "×": r"\times", "≥": r"\geq", "≤": r"\leq", "≠": r"\neq", "≈": r"\approx"},
    **{"→": r"\to", "←": r"\gets", "↑": r"\uparrow", "↓": r"\downarrow", "∞": r"\infty"},
    **{"†": r"\dagger", "‡": r"\ddagger", "·": r"\cdot", "°": r"^\circ", "−": "-", "ℓ": r"\ell"},
    **{"²": "^2", "³": "^3", "<": "<", ">": ">", "|": "|", "\\": r"\backslash", "$": r"\$"},
    **{"{": r"\{", "}": r"\}", "~": r"\sim", "✓": _CHECK},
}
_TEXT = {
    **{character: f"\\{character}" for character in "&%#_"},
    **{character: f"\\ensuremath{{{{{command}}}}}" for character, command in _MATH.items()},
    **{"^": r"\^{}", '"': r"\texttt{\char34}", "`": r"\`{}", "–": "--", "—": "---"},
    **{"‘": "`", "’": "'", "“": "``", "”": "''", "ß": r"\ss{}", "ø": r"\o{}", "ł": r"\l{}"},
    **{"Ø": r"\O{}", "Ł": r"\L{}", "æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}"},
}
_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)


def as_latex(report: Report) -> str:
    blocks = [_OPENING, *(f"% {printable(line)}" for line in report.advice)]
    for section in report.sections(apart=True):
        notes = " ".join(map(escape, section.all_notes("Bold")))
        labels = _labels(report.frame.sweep.name, section.name)
        for table in section.tables:
            pages = [page for part in table.split(_WIDTH) for page in _pages(part)]
            for index, page in enumerate(pages):
                caption = escape(table.caption) + (", continued" if index else "")
                blocks.append("\n".join(_float(page, caption, next(labels), notes)))
    return "\n\n".join([*blocks, r"\enginereportend"])


def escape(text: str) -> str:
    """Plain ASCII that pdflatex sets in its default fonts. What they lack appears as `[U+4E2D]`."""
    text = unicodedata.normalize("NFC", printable(text))
    return "".join(
        "-{}" if text[index : index + 2] == "--" else _character(character)
        for index, character in enumerate(text)
    )


def _character(character: str) -> str:
    if character in _TEXT or character.isascii():
        return _TEXT.get(character, character)
    parts = unicodedata.normalize("NFKD", character)
    if parts[1:] in _ACCENTS and parts[0].isascii():
        return f"\\{_ACCENTS[parts[1]]}{{{parts[0]}}}"
    if all(part.isascii() or part in _TEXT for part in parts):
        return "".join(map(_character, parts))
    return f"[U+{ord(character):04X}]"


def _labels(sweep: str, section: str) -> Iterator[str]:
    """For a section's floats in turn: `tab:name`, `tab:name:2`, and so on."""
    name = re.sub(
        r"[^\w.-]", lambda c: "-" if c[0].isascii() else f"{ord(c[0]):x}", sweep, flags=re.A
    )
    first = ":".join(filter(None, ("tab", name, section)))
    yield first
    yield from (f"{first}:{number}" for number in itertools.count(2))


def _pages(table: Table) -> Iterator[Table]:
    """A float cannot be longer than a page."""
    size = -(-len(table.rows) // -(-len(table.rows) // _ROWS))
    rows: list[Row] = []
    for row in table.rows:
        if len(rows) >= size and not row.minor:
            yield replace(table, rows=rows)
            rows = []
        rows.append(row)
    yield replace(table, rows=rows)


def _float(table: Table, caption: str, label: str, notes: str) -> Iterator[str]:
    stubs = len(table.stub_heads)
    yield r"\begin{table}[htbp]"
    yield r"\centering\small\setlength{\tabcolsep}{4pt}"
    yield rf"\caption{{{caption}}}\label{{{label}}}\smallskip"
    yield r"\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%"
    yield rf"\begin{{tabular}}{{{'l' * stubs}{'c' * len(table.heads)}}}"
    yield r"\toprule"
    for level in range(table.depth - 1):
        spans = table.spans(level)
        heads = [rf"\multicolumn{{{n}}}{{c}}{{{escape(text)}}}" for text, _, n in spans]
        yield _line([""] * stubs + heads)
        rules = (f"{stubs + at + 1}-{stubs + at + n}" for text, at, n in spans if text)
        yield "".join(rf"\cmidrule(lr){{{columns}}}" for columns in rules)
    yield _line([escape(text) for text in (*table.stub_heads, *(h[-1] for h in table.heads))])
    yield r"\midrule"
    for starts_group, row in table.body():
        if starts_group:
            yield r"\midrule"
        labels = [re.sub(r"^  ", r"\\quad ", escape(stub)) for stub in row.stubs]
        yield _line([*labels, *map(_text, row.texts)])
    yield r"\bottomrule"
    yield r"\end{tabular}}"
    yield rf"\par\smallskip\parbox{{\linewidth}}{{\footnotesize {notes}}}"
    yield r"\end{table}"


def _text(text: Text) -> str:
    value = re.sub(r"(?<![\w{}-])-(?=\d)", "$-$", escape(text.value))
    parts = [rf"\textbf{{{value}}}" if text.best else value]
    if text.sd:
        parts.append(rf"\,{{\scriptsize$\pm$\,{text.sd}}}")
    if text.mark:
        mark = f"$^{_MATH[text.mark]}$"
        parts.append(mark if text.aside else rf"\rlap{{{mark}}}")
    if text.aside:
        parts.append(rf" {{\scriptsize {escape(text.aside)}}}")
    return "".join(parts)


def _line(cells: list[str]) -> str:
    line = " & ".join(cells) + r" \\"
    # The line break or rule before it would take these for its own argument.
    return "{}" + line if line.lstrip().startswith(("[", "*", "(")) else line
