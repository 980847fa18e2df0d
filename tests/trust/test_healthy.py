"""Ordinary training code trains, and code that is stuck ends."""

from pathlib import Path

import psutil
import pytest

from tests.driver import drive
from tests.trust.own import flat, outside, scores, write_method

PARSE = "import argparse; p = argparse.ArgumentParser(); p.add_argument('--v', default=5)\n"


def reason(**options):
    (cause,) = drive("spec.yaml", **options).snapshot.failures.values()
    return cause.reason


@pytest.mark.slow
@pytest.mark.parametrize(
    ("top", "body"),
    [
        ("", PARSE + "run.report({'v': p.parse_args().v})"),
        (PARSE + "ARGS = p.parse_args()", "run.report({'v': ARGS.v})"),
        ("", "run.report({'v': 5}); sys.exit(0)"),
        ("", "run.report({'v': 0, 'norm': float('inf')}); run.report({'v': 5, 'norm': 1})"),
        ("", PARSE + "run.report({'v': 5}, state={'args': p.parse_args()})"),
        ("", "import pickle; run.report({'v': pickle.loads(pickle.dumps(config)).x + 5})"),
        ("V = int(os.environ['FIVE'])", "run.report({'v': V})"),
    ],
)
def test_ordinary_code_trains(project, top, body):
    write_method(project, body, top=top, spec="maximize: v\nenv: {FIVE: 5}")
    assert scores() == [5]


@pytest.mark.slow
@pytest.mark.parametrize("start", ["spawn", "forkserver"])
def test_spawned_workers_find_the_methods_classes_and_their_reads_count(project, start):
    top = """
    class Squares:
        def __call__(self, index):
            return index * index * int(Path("scale.txt").read_text())
    """
    body = f"""
    import multiprocessing
    with multiprocessing.get_context({start!r}).Pool(1) as pool:
        run.report({{"v": sum(pool.map(Squares(), range(4)))}})
    """
    project.write("scale.txt", "1")
    write_method(project, body, top=top)
    assert scores() == [14]
    project.write("scale.txt", "2")
    assert "To train: 1" in project.invoke("sweep", "spec.yaml", "--dry-run").stdout


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("run.report({'v': float('inf')})", "diverged: v is inf"),
        ("return {'v': 1}", "reported nothing. Call run.report"),
        (
            "run.report({'v': 1}, state={'f': Config()}); (OUTSIDE / 'went on').touch()",
            "cannot store",
        ),
        ("sys.exit(3)", "SystemExit: 3"),
    ],
)
def test_sick_code_fails_at_once_and_says_why(project, body, cause):
    write_method(project, body, "primary = 'v'")
    assert cause in reason()
    assert not (outside(project) / "went on").exists()


@pytest.mark.parametrize(("first", "starts"), [("run.step", "0 9"), ("0", "0 0")])
def test_a_passing_error_keeps_the_checkpoint_and_the_files(project, monkeypatch, first, starts):
    monkeypatch.setenv("ENGINE_CHECKPOINT_SECONDS", "0")
    body = f"""
    os.system(f"echo {{{first}}} >> {{OUTSIDE}}/st\\\\arts")
    for epoch in range({first}, 10):
        if epoch == 9 and os.environ.get("ENGINE_TEST_BROKEN"):
            raise OSError(116, "Stale file handle")
        with open("epochs.txt", "a") as file:
            file.write("x")
        run.report({{"v": len(Path("epochs.txt").read_text())}}, state={{}})
    """
    write_method(project, body, spec="project: {}")
    monkeypatch.setenv("ENGINE_TEST_BROKEN", "1")
    assert "Stale file handle" in reason()
    monkeypatch.delenv("ENGINE_TEST_BROKEN")
    driven = drive("spec.yaml")
    (result,) = driven.snapshot.results.values()
    assert (flat(driven), result.steps) == ([10], 10)
    assert (outside(project) / "starts").read_text().split() == starts.split()


@pytest.mark.parametrize(("edited", "starts"), [("m.py", 0), ("unread.py", 9)])
def test_the_plan_says_when_an_edit_costs_a_checkpoint(
    project, monkeypatch, capsys, edited, starts
):
    monkeypatch.setenv("ENGINE_CHECKPOINT_SECONDS", "0")
    body = """
    for epoch in range(run.step, 10):
        if epoch == 9 and os.environ.get("ENGINE_TEST_BROKEN"):
            raise OSError(116, "Stale file handle")
        run.report({"v": epoch}, state={})
    """
    write_method(project, body, spec="project: {}")
    monkeypatch.setenv("ENGINE_TEST_BROKEN", "1")
    assert "Stale file handle" in reason()
    monkeypatch.delenv("ENGINE_TEST_BROKEN")
    with (project.folder / edited).open("a") as file:
        file.write("\nEDIT = 1\n")
    (result,) = drive("spec.yaml").snapshot.results.values()
    note = "1 unfinished trial starts again, as m.py changed"
    assert (result.resumed_at, note in capsys.readouterr().err) == (starts, starts == 0)


@pytest.mark.slow
def test_a_timeout_ends_a_trial_and_its_children(project):
    body = """
    import subprocess
    child = subprocess.Popen(["sleep", "600"], start_new_session=True)
    (OUTSIDE / "child").write_text(str(child.pid))
    child.wait()
    """
    write_method(project, "run.report({'v': 1})")
    drive("spec.yaml")  # so that the limit is not spent on starting the warm process
    write_method(project, body, spec="resources: {timeout: 3s}")
    assert "ended at resources.timeout" in reason()
    assert not psutil.pid_exists(int(Path(outside(project), "child").read_text()))
