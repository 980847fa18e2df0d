"""A sweep on Ray, an edit and another sweep, followed in a browser from the one printed link.

Once on `engine ui`, and once on MLflow's own server. `SCREENSHOTS` names a folder.
"""

import re
from contextlib import ExitStack
from pathlib import Path

import pytest

import engine
from tests.browser import browser_in, engine_ui
from tests.cluster import services
from tests.mirrored import client_of, runs_of
from tests.processes import wait_until
from tests.programs import needs

pytestmark = [pytest.mark.slow, needs("chromium")]

METHOD = """
import os, time
from pathlib import Path
import engine

class Config(engine.Config):
    version = 1
    objective = "maximize val"
    primary = "score"
    width: int = 8
    base: float = 60

class StudentConfig(Config):
    temperature: float = 2.0

def train(config: Config, run):
    while Path(os.environ["TEST_PROJECT"], "hold").exists():
        time.sleep(0.2)
    score = config.base + 160 / config.width**0.5 / 7 + run.seed / 3
    run.report({"val": score, "score": score})

def student(config: StudentConfig, run):
    score = config.base + config.temperature / 3 + run.seed / 7
    run.report({"val": score, "score": score, "agreement": 0.5})
"""
SPEC = """
method: method.py:train
config: {base: %d}
variants:
  Alone: {}
  Teacher: {width: 64}
  Student, T=1: {method: method.py:student, temperature: 1}
  Student, T=4: {method: method.py:student, temperature: 4}
  Broken: {width: 0}
seeds: 2
"""
SCORED = ["Alone", "Teacher", "Student, T=1", "Student, T=4"]


def means():
    rows = (row for row in engine.report("spec").to_pylist() if row["metric"] == "score")
    return pytest.approx([row["mean"] for row in rows][: len(SCORED)])


def listed(browser):
    """The scores in the list of cells, once there are all of them."""

    def scores():
        name, score = "attributes.`Run Name`", "metrics.`mean/score`"
        found = {row.get(name, "").split("\n")[-1]: row.get(score) for row in browser.rows()}
        return all(map(found.get, SCORED)) and [float(found[cell]) for cell in SCORED]

    return browser.until(scores, 120)


@pytest.mark.parametrize("place", ["ui", "server"])
def test_the_views_hold_what_the_table_does(
    project, database, place, monkeypatch, tmp_path_factory
):
    project.write("method.py", METHOD)
    project.write("spec.yaml", SPEC % 60)
    with ExitStack() as stack:
        env = {}
        if place == "server":
            folder = tmp_path_factory.mktemp("server")
            uri = f"sqlite:///{database.rename(folder / 'mlflow.db')}"
            base = f"http://127.0.0.1:{stack.enter_context(services.mlflow_server(folder, uri))}"
            monkeypatch.setenv("MLFLOW_TRACKING_URI", base)
            env = {"MLFLOW_TRACKING_URI": base}
        said = project.run("sweep", "spec.yaml", code=1, env=env).stderr
        (link,) = re.findall(r"http://\S+", said)
        assert len(link) < 80
        if place == "ui":
            base, _ = stack.enter_context(engine_ui(project))
            link = link.replace("http://127.0.0.1:5000", base)
        assert {run.data.tags.get("launcher") for run in runs_of("spec", "final")} - {
            None,
            "inline",
        }
        failed = [run for run in runs_of("spec", "cell") if run.info.status != "FINISHED"]
        assert [(run.info.run_name, run.info.status) for run in failed] == [("Broken", "FAILED")]

        browser = stack.enter_context(browser_in(tmp_path_factory.mktemp("browser")))
        browser.resize(1440, 900)
        browser.open(link)
        first = means()
        assert listed(browser) == first
        browser.shoot(f"{place}-runs")
        side_by_side, report = browser.link("Side by side"), browser.link("Report")

        if place == "server":  # whose pages keep a view's columns only once it is saved
            browser.click("Override saved view")
        for is_by_breadcrumb in (False, True) if place == "ui" else (False,):
            browser.click("Teacher")
            browser.wait_for("About this run")
            browser.click("Runs") if is_by_breadcrumb else browser.value("history.back()")
            assert listed(browser) == first
            browser.reload()
            assert listed(browser) == first

        browser.open(f"{base}/#/experiments")
        browser.wait_for("spec", "The cells and trials")
        browser.shoot(f"{place}-experiments")

        browser.resize(1440, 1800)
        browser.open(side_by_side)
        browser.wait_for("sd/agreement")
        axes = browser.axes()
        assert axes["variant"] == ["Alone", "Teacher", "Studen…T=1", "Studen…T=4"]
        assert axes["temperature"] == ["–", "–", "1.0", "4.0"]
        assert axes["mean/score"] == first
        assert re.search(r"width\s+8\s+64\s+8\s+8", browser.text())
        if place == "ui":
            assert axes["width"] == [8, 64, 8, 8] and "NaN" not in browser.text()
        browser.shoot(f"{place}-side-by-side")
        browser.resize(1440, 900)

        browser.open(report.replace("report.html", "table.tex.txt"))
        browser.wait_for("\\toprule")
        browser.shoot(f"{place}-tex")
        trial = runs_of("spec", "final")[0].info.run_id
        assert "output.log" in {file.path for file in client_of().list_artifacts(trial)}

        project.write("spec.yaml", SPEC % 70)
        Path("hold").touch()
        sweep = project.start("sweep", "spec.yaml", "--inline", env=env)
        stack.callback(sweep.kill)
        (report_run,) = (run.info.run_id for run in runs_of("spec", "report"))

        def is_marked():
            page = client_of().download_artifacts(report_run, "report.html")
            return "had not ended" in Path(page).read_text()

        wait_until(is_marked, sweep)
        browser.open(report.replace("report.html", "table.txt"))
        browser.wait_for("had not ended")
        browser.open(report)
        browser.wait_for("report.html")
        browser.shoot(f"{place}-report-during")
        Path("hold").unlink()
        sweep.communicate()

        browser.open(side_by_side)
        browser.wait_for(*(f"(outdated) {name}" for name in SCORED))
        assert next(iter(browser.axes())) == "OUTDATED"
        browser.shoot(f"{place}-outdated")
        browser.open(link)
        assert listed(browser) == means() != first
        browser.open(browser.link("Side by side"))
        assert browser.axes()["mean/score"] == means()
