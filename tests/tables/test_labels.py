"""Users' text stays text."""

import csv
import io
import json
import re
import subprocess
from html.parser import HTMLParser

import pytest
from markdown_it import MarkdownIt

from engine.tables import render
from engine.tables.figures import drawings
from engine.tables.report import Report
from tests.programs import needs, typeset
from tests.tables.made_up import AWKWARD, made_up, scores

LABELS = [*AWKWARD, "_x_ *y* `z`", "$a$ and $b$", r"\input{x} #~^", "[a](b) &amp;", "-1--2", "é中"]


@pytest.fixture(scope="module")
def sweep(tmp_path_factory):
    spec = {
        "variants": {label: {"gain": index} for index, label in enumerate(LABELS)},
        "grid": {"<i>": {"*[x]": {}}},
        "seeds": 2,
        "report": {"title": "# <u>50%", "metrics": ["rank@1"], "maximize": ["rank@1"]},
    }
    lines = "\n".join(f"{key}: {json.dumps(v, ensure_ascii=False)}" for key, v in spec.items())
    folder = tmp_path_factory.mktemp("labels")
    return made_up(folder, lines, lambda *given: {"rank@1": scores(*given)["test_score"]})


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.texts, self.sources = set(), [], []
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.texts.append(data)


def test_in_the_terminal(sweep, tmp_path):
    text = render(sweep[0], "text", sweep[1])
    assert all(f"\n{label}  " in text for label in LABELS)
    snapshot, store = made_up(tmp_path, 'variants: {"a\\e[31m\\nb": {}}')
    assert "a\\x1b[31m\\nb" in render(snapshot, "text", store)


def test_in_markdown(sweep):
    page = Page(MarkdownIt().enable("table").render(render(sweep[0], "md", sweep[1])))
    assert {*LABELS, "rank@1", "# <u>50% (*[x])"} <= set(page.texts)
    assert page.tags == {"p", "strong", "table", "thead", "tbody", "tr", "th", "td"}


def test_in_html(sweep):
    html = render(sweep[0], "html", sweep[1])
    page = Page(html)
    assert {*LABELS, "rank@1", "engine sweep spec.yaml"} <= set(page.texts)
    assert not page.tags & {"b", "i", "u", "script", "link"}
    assert len(page.sources) == 2 and all(s.startswith("data:image/png") for s in page.sources)


def test_in_csv(sweep):
    names = [line[0] for line in csv.reader(io.StringIO(render(sweep[0], "csv", sweep[1])))]
    assert names[1:] == [f"'{label}" if label[0] in "=-" else label for label in LABELS]


@needs("pdflatex", "pdftotext")
def test_in_latex_alone_and_inside_a_paper(sweep, tmp_path):
    source = render(sweep[0], "tex", sweep[1])
    assert source.isascii() and r"\toprule" in source
    text = re.sub(r"\s", "", typeset(tmp_path, source))
    for label in (*AWKWARD, "$a$and$b$", r"\input{x}#", "[a](b)&amp;", "-1--2", "[U+4E2D]"):
        assert label.replace(" ", "") in text
    (tmp_path / "table.tex").write_text(source)
    paper = r"""\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}
    \begin{document}Before \input{table} After\end{document}"""
    assert {"After", "rank@1"} <= set(typeset(tmp_path, paper).split())


@needs("pdftotext")
def test_in_a_legend(sweep):
    (curves,) = [d for d in drawings(Report(sweep[0]), sweep[1], []) if d.name == "curves-rank-1"]
    (pdf,) = curves.files("pdf")
    text = subprocess.check_output(["pdftotext", "-", "-"], input=pdf).decode()
    assert all(label in text for label in LABELS[:-1])
