"""The links that `sweep` and `ui` print, in a real browser. `SCREENSHOTS` names a folder."""

import re
from pathlib import Path

import pytest

import engine
from tests.browser import browser_in, engine_ui
from tests.driver import drive, with_toy
from tests.mirrored import runs_of, sync
from tests.programs import needs

pytestmark = [pytest.mark.slow, needs("chromium"), pytest.mark.usefixtures("database")]

SPEC = """
method: toy.py:train
config: {epochs: 6, fault: raise, fault_above: 0.92, select: best_val}
variants: {Full: {}, "w/o C&U": {z: 0.3}, "<b>50%": {z: 0.2}}
grid: {best_x: [0.2, 0.4, 0.7]}
search: {space: {x: {low: 0, high: 1}, y: {low: -1, high: 1}}, trials: 12, pruner: median}
seeds: 2
report: {labels: {x: λ}}
"""


def names(browser):
    """Of the runs in the list, from the top. The page keeps its rows in no order."""
    links = "[...document.querySelectorAll('.ag-row a[href*=runs]')]"
    found = browser.value(f"{links}.map(e => [e.getBoundingClientRect().y, e.innerText.trim()])")
    return [name for _, name in sorted(found or [])]


def test_the_printed_links_show_the_scores_and_every_winner(project):
    Path("broken").touch()
    drive(with_toy(project, "{method: toy.py:train, config: {y: 0}, seeds: 1}"))
    sync()
    cells = drive(with_toy(project, SPEC)).snapshot.sweep.cells
    printed = project.run("sweep", "spec.yaml", "--inline", code=1).stderr
    runs = runs_of("spec")
    assert {"failed", "pruned"} <= {run.data.tags.get("state") for run in runs}
    assert len(runs) > 130 and "true" in {run.data.tags["outdated"] for run in runs}
    table = [row for row in engine.report("spec").to_pylist() if row["metric"] == "test_score"]
    named = {f"{cell.variant} {cell.grid['best_x']}": cell for cell in cells}
    means = dict(zip(named, (row["mean"] for row in table), strict=True))

    with engine_ui(project) as (base, links), browser_in(project.folder / "browser") as browser:
        assert re.findall(r"http://127.0.0.1:5000(\S+)", printed) == [links["Runs"][len(base) :]]

        browser.open(base)
        browser.click("spec")
        assert browser.link("Report") == links["Report"] and browser.until(browser.rows)

        browser.open(links["Runs"])
        browser.until(lambda: names(browser) == sorted(means, key=means.get, reverse=True))
        for row, name in zip(browser.rows(), names(browser), strict=True):
            assert float(row["metrics.`mean/test_score`"]) == pytest.approx(means[name])
            assert float(row["params.`x`"]) == pytest.approx(named[name].params["x"], rel=1e-3)
        browser.shoot("cells")

        browser.click("w/o C&U 0.4")
        browser.open(browser.link("Its search"))
        search = named["w/o C&U 0.4"].search
        browser.until(lambda: len(names(browser)) == 12)
        assert ["(winner)" in name for name in names(browser)] == [True] + [False] * 11
        (dots,) = browser.until(browser.charts)[0]
        whole = {(s.params["x"], s.value) for s in search.suggestions if s.state == "complete"}
        assert set(zip(map(float, dots["x"]), dots["y"], strict=True)) == whole
        browser.shoot("search")

        browser.open(links["Searches"])
        winners = browser.until(lambda: names(browser))[: len(cells)]
        assert {name.partition(" (winner), ")[2] for name in winners} == set(named)

        browser.open(links["Runs"] + "&compareRunsMode=CHART")
        (bars,) = browser.until(browser.charts)[0]
        assert bars["type"] == "bar" and sorted(bars["x"]) == pytest.approx(sorted(means.values()))
        browser.shoot("bars")

        browser.open(links["Trials"])
        curves = {tuple(s["test_score"] for s in trial.curve) for trial in engine.trials("spec")}
        browser.until(lambda: {tuple(t["y"]) for c in browser.charts()[:1] for t in c} == curves)
        browser.shoot("trials")
        browser.click("seed 1, Full 0.4")
        browser.click("Model metrics")
        browser.until(lambda: [len(c[0]["y"]) for c in browser.charts()[:1] if c] == [6])
        browser.shoot("trial")

        browser.open(links["Side by side"])
        browser.wait_for("sd/test_score", *named)
        lines = [line.strip() for line in re.split(r"[\t\n]", browser.text())]
        assert lines[lines.index("Metrics:") + 1] == "mean/test_score" and {"x", "z"} <= set(lines)
        assert [line for line in lines if line in named][:3] == [n for n in named if "0.2" in n]

        browser.open(links["Report"])
        browser.wait_for("table.tex", "spec.yaml", "report.html")
        browser.shoot("report")
