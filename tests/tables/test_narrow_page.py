"""The HTML report in narrow windows of a real browser. `SCREENSHOTS` names a folder."""

from textwrap import dedent

import pytest

from engine.tables import render
from tests.browser import browser_in
from tests.programs import needs
from tests.tables.made_up import made_up

pytestmark = [pytest.mark.slow, needs("chromium")]

SPECS = {
    "plain": 'variants: {Alone: {}, Teacher: {gain: 5}, "Student, T=1": {gain: 0.1}}',
    "grid": """
        variants: {Full: {}, w/o uncertainty regularisation: {gain: -3}, Contrastive: {gain: 0.1}}
        grid: {rate: [0.1, 0.2, 0.4], kind: [symmetric, pairflip]}
        report: {metrics: [test_score, val_score]}
    """,
}
CUT = """[document.documentElement, ...document.querySelectorAll('.scroll')]
  .filter(e => e.scrollWidth > e.clientWidth + 1).map(e => e.innerText.slice(0, 80))"""
BROKEN_WORDS = """[...document.querySelectorAll('th, td, td *')]
  .flatMap(e => [...e.childNodes]).filter(node => node.nodeType == Node.TEXT_NODE)
  .flatMap(node => [...node.data.matchAll(/[\\w.]+/g)].filter(word => {
    const range = new Range();
    range.setStart(node, word.index), range.setEnd(node, word.index + word[0].length);
    return range.getClientRects().length > 1;
  }).map(word => word[0]))"""
VALUES = (
    "[...document.querySelectorAll('td')].filter(e => e.offsetWidth).map(e => e.innerText.trim())"
)


def test_no_number_verdict_or_word_is_cut(tmp_path):
    with browser_in(tmp_path / "browser") as browser:
        for name, spec in SPECS.items():
            (folder := tmp_path / name).mkdir()
            snapshot, store = made_up(folder, f"seeds: 3\n{dedent(spec)}")
            (page := folder / "page.html").write_text(render(snapshot, "html", store))
            browser.resize(1440, 900)
            browser.open(page.as_uri())
            browser.wait_for("To reproduce")
            whole = list(filter(None, browser.value(VALUES)))
            assert "better" in whole or "worse" in whole
            for width in (320, 390, 600, 768, 960):
                browser.resize(width, 1600)
                assert browser.value(CUT) == browser.value(BROKEN_WORDS) == []
                assert list(filter(None, browser.value(VALUES))) == whole
                browser.shoot(f"{name}-{width}")
