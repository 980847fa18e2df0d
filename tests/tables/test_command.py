import io
import subprocess
import sys

import pytest
from rich.console import Console

from engine.cli.live import LiveWatcher, watching
from engine.driver import watcher as plain
from engine.plan.summary import Counts
from tests.conftest import clean_environment
from tests.tables.made_up import made_up

SPEC = "variants: {A: {}, '[red]B': {gain: 5}}\nseeds: 2\n"


def counts(trained, trials=12):
    return Counts(2, trials, reused=2, trained=trained, failed=0, blocked=0, pruned=0)


def test_report_as_text_imports_nothing_heavy(project):
    made_up(project.folder, SPEC)
    command = [sys.executable, "-X", "importtime", "-m", "engine", "report", "spec"]
    done = subprocess.run(command, env=clean_environment(), capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "95% CI" in done.stdout and "pyarrow" in imported
    assert not imported & {"torch", "ray", "mlflow", "optuna", "matplotlib", "scipy.stats"}


def test_report_writes_files_in_the_spec_files_present_layout(project):
    made_up(project.folder, SPEC)
    spec = project.folder / "spec.yaml"
    spec.write_text(spec.read_text() + "report: {title: Afresh}")
    assert project.invoke("report", spec, "-o", "out/t.md", "--figures", "out").stdout == ""
    out = project.folder / "out"
    assert (out / "t.md").read_text().startswith("**Afresh**")
    for name in ("curves-test_score", "forest-test_score"):
        assert (out / f"{name}.pdf").read_bytes().startswith(b"%PDF")
        assert (out / f"{name}.png").read_bytes().startswith(b"\x89PNG")
        assert name in (out / "captions.txt").read_text()


@pytest.mark.parametrize(
    ("words", "known"),
    [
        (["other"], "Known: spec."),
        (["spec", "--metric", "loss"], "Known: test_score, val_score."),
        (["spec", "--format", "xlsx"], "Known: csv, html, json, md, tex, text."),
    ],
)
def test_an_unknown_name_lists_the_known_ones(project, words, known):
    made_up(project.folder, SPEC)
    assert known in project.invoke("report", *words, code=2).stderr


def test_the_live_view_shows_counts_and_the_table_so_far(tmp_path):
    snapshot, _ = made_up(tmp_path, SPEC, fate=lambda _, seed: "missing" if seed else None)
    screen = io.StringIO()
    watcher = LiveWatcher(Console(file=screen, force_terminal=True, width=90, _environ={}))
    watcher.progress(counts(0), 3, 600, lambda: snapshot)
    watcher.notice("[bold]a notice")
    watcher.close()
    for part in ("2/12 trials", "3 running", "10 min left", "[red]B", "(n=1)", "[bold]a notice"):
        assert part in screen.getvalue()
    assert screen.getvalue().count("\x1b[?25l") == screen.getvalue().count("\x1b[?25h") == 1


def test_without_a_terminal_a_plain_line_comes_now_and_then(monkeypatch, capsys):
    now = [0.0]
    monkeypatch.setattr(plain.time, "monotonic", lambda: now[0])
    with watching() as watcher:
        for now[0], trained, left in ((10, 0, None), (31, 0, None), (40, 5, 40), (62, 5, 18)):
            watcher.progress(counts(trained), 1, left, pytest.fail)
    assert capsys.readouterr().err.splitlines() == [
        "2/12 trials: 0 trained, 2 reused, 0 failed, 1 running; time left unknown",
        "7/12 trials: 5 trained, 2 reused, 0 failed, 1 running; about 18 s left",
    ]
