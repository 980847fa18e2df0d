"""A table never shows results of two states as one."""

import random
import threading
from pathlib import Path

import pytest

from engine.driver.recorder import Recorder
from engine.driver.request import Request
from engine.driver.sweep import run_sweep
from engine.driver.watcher import Watcher
from engine.method import InputError
from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.driver import drive, small_machine
from tests.trust.own import flat, said, scores, write_method

BY_LIBRARY = """
if os.environ["LIB"] == "99" and config.x == 2:
    raise RuntimeError("the new library breaks this variant")
run.report({"v": float(os.environ["LIB"]) + run.seed})
"""
TWO = "variants: {A: {x: 1}, B: {x: 2}}\nseeds: 2\nmaximize: v\n"


def means(project, sweep="spec"):
    return [(row["mean"], row["n"]) for row in project.report(sweep)]


@pytest.mark.slow
def test_an_interrupted_rerun_shows_only_new_results_and_the_plain_command_ends_it(
    project, monkeypatch
):
    monkeypatch.setattr("engine.schedule.queue.MAX_PACKS", 1)
    write_method(project, BY_LIBRARY, spec=TWO)
    monkeypatch.setenv("LIB", "50")
    drive("spec.yaml")
    monkeypatch.setenv("LIB", "80")
    drive("spec.yaml", rerun=True, stop_after=2)
    assert means(project) == [(80, 1), (80, 1)]
    again = drive("spec.yaml")
    assert (flat(again), again.counts.trained) == ([80, 81] * 2, 2)


@pytest.mark.slow
def test_a_variant_that_fails_in_a_rerun_does_not_show_its_old_results(project):
    write_method(project, BY_LIBRARY, spec=TWO)
    said(project, env={"LIB": "50"})
    assert "50.5" not in said(project, "--rerun", env={"LIB": "99"}, code=1)
    assert means(project) == [(99.5, 2)]


def test_a_spec_reports_only_what_is_true_of_it_and_a_name_what_was_swept(project):
    project.write("scale.txt", "1")
    body = "run.report({'v': config.x * int(Path('scale.txt').read_text())})"
    write_method(project, body, spec="config: {x: 3}")
    drive("spec.yaml")
    assert means(project, "spec.yaml") == [(3, 1)]
    project.write("scale.txt", "2")
    assert "scale.txt changed after this sweep" in project.invoke("report", "spec.yaml").stdout
    write_method(project, body, spec="config: {x: 4}")
    for verb in ("report", "best"):
        refusal = project.invoke(verb, "spec.yaml", code=2).stderr
        assert "has changed in config since it was swept" in " ".join(refusal.split())
    assert means(project) == [(3, 1)]


def test_where_after_an_edit_keeps_the_table_and_the_guard(project, monkeypatch):
    write_method(project, "run.report({'v': config.x + run.seed**2 * config.x})", spec=TWO)
    drive("spec.yaml")
    write_method(project, "run.report({'v': 100 + run.seed})", spec=TWO)
    drive("spec.yaml", where=["variant=A"])
    assert [(row["mean"], row["p"]) for row in project.report("spec")] == [
        (100.5, None),
        (3, None),
    ]
    assert "from before an edit" in " ".join(project.invoke("report", "spec").stdout.split())
    assert means(project, "spec.yaml") == [(100.5, 2)]
    monkeypatch.setattr("engine.plan.retraining.GUARDED_SECONDS", 0)
    with pytest.raises(InputError, match=r"m.py changed, which would retrain.*--same-results"):
        drive("spec.yaml")


@pytest.mark.slow
def test_two_drivers_leave_one_record_of_both(project, monkeypatch):
    spec = TWO + "search: {space: {y: {low: 0, high: 1}}, trials: 2}"
    write_method(project, "run.report({'v': config.x + config.y})", "y: float = 0", spec=spec)
    both_have_planned, begin = threading.Barrier(2, timeout=120), Recorder.begin
    monkeypatch.setattr(Recorder, "begin", lambda self: (both_have_planned.wait(), begin(self)))
    request = {"spec": Path("spec.yaml"), "storage": "runs", "inline": True}
    drivers = [
        threading.Thread(target=run_sweep, args=(Request(**request, where=[where]), Watcher()))
        for where in ("variant=A", "variant=B")
    ]
    Request(**request).sweep()  # threads cannot both import the method
    with small_machine():
        for act in (threading.Thread.start, threading.Thread.join):
            for driver in drivers:
                act(driver)
    assert [n for _, n in means(project)] == [2, 2]
    assert all(cell.params for cell in load_snapshot(Store("runs"), "spec").sweep.cells)


def test_a_trial_that_catches_ctrl_c_is_not_stored_as_whole(project):
    body = """
    import signal
    try:
        for epoch in range(100):
            run.report({"v": epoch})
            if epoch == 2:
                os.kill(os.getpid(), signal.SIGINT)
    except KeyboardInterrupt:
        pass
    """
    write_method(project, body)
    assert drive("spec.yaml", debug=True).counts.failed == 1
    assert "Already finished: 0" in said(project, "--dry-run")


@pytest.mark.slow
def test_seeds_reach_a_late_import_of_torch_and_draws_on_import(project):
    top = "import random, numpy\nDRAWN = random.random() + numpy.random.rand()"
    body = "import torch; run.report({'v': torch.rand(1), 'drawn': DRAWN})"
    write_method(project, body, top=top, spec=TWO)
    driven = drive("spec.yaml")
    for values in (flat(driven), flat(driven, "drawn")):
        assert values[:2] == values[2:]
        assert values[0] != values[1]


def test_check_finds_a_draw_on_import_that_no_seed_reaches(project):
    write_method(project, "run.report({'v': DRAWN})", top="DRAWN = int.from_bytes(os.urandom(6))")
    assert "BROKEN" in project.invoke("check", "spec.yaml", code=1).stdout


def test_seeds_without_an_effect_are_told_and_make_no_winner(project):
    body = "import random; run.report({'v': random.Random(config.seed).random() + config.x})"
    write_method(project, body, "seed: int = 1", spec=TWO)
    told = said(project)
    assert "the seeds have no effect" in told
    assert "The setting `seed` is the likely cause" in told
    assert [row["p"] for row in project.report("spec")] == [None, None]
    assert "| **" not in project.invoke("report", "spec", "--format", "md").stdout


def test_best_val_keeps_what_comes_after_training_and_last_step_metrics(project):
    body = """
    for step, v in enumerate((1, 9, 4)):
        run.report({"v": v, "recall": step})
    run.report({"test_acc": 8})
    """
    spec = "maximize: v\ndeclare: {recall: {last: true}}\nreport: {metrics: [v, recall, test_acc]}"
    write_method(project, body, "select = 'best_val'", spec=spec)
    assert "perhaps of the last weights: test_acc" in said(project)
    assert means(project) == [(9, 1), (2, 1), (8, 1)]


@pytest.mark.parametrize("name", ["eval/test_acc", "TestAcc", "acc.TEST", "acc-test", "bestTestF1"])
def test_no_objective_may_have_the_word_test(project, name):
    write_method(project, f"run.report({{{name!r}: 1}})", spec=f"maximize: {name}")
    with pytest.raises(InputError, match="is test data"):
        drive("spec.yaml")
    project.write(
        "spec.yaml", f"{{extends: own.yaml, declare: {{{name}: {{true_labels: false}}}}}}"
    )
    project.write("own.yaml", f"{{method: m.py:train, maximize: {name}}}")
    assert scores(name) == [1]


def test_no_search_may_follow_true_labels_and_latest_is_not_test(project):
    search = "search: {space: {lr: {low: 0.01, high: 1}}}"
    project.write("spec.yaml", f"{{method: jocor, maximize: noise_recall, {search}}}")
    with pytest.raises(InputError, match="noise_recall uses true labels"):
        drive("spec.yaml", dry_run=True)
    write_method(project, "run.report({'latest_contest': 1})", spec="maximize: latest_contest")
    assert scores("latest_contest") == [1]


SMALL = """
import lib
extra = sum(int(file.read_text()) for file in sorted(Path("parts").glob("*.txt")))
total = run.state or (lib.V + 10 * extra + 100 * run.inputs["first"].metrics["v"])
for epoch in range(run.step, 3):
    if epoch == 2 and os.environ.get("ENGINE_TEST_BROKEN"):
        raise OSError("a passing error")
    total += int(Path(f"scale{config.x:.0f}.yaml").read_text().partition("#")[0]) + run.seed / 8
    Path("best.pt").write_text(str(total))
    run.report({"v": float(Path("best.pt").read_text())}, state=total)
"""
UPSTREAM = """
class First(engine.Config):
    pass
def first(config: First, run):
    run.report({"v": int(Path("first.txt").read_text())})
"""


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.slow
def test_after_any_edits_interruptions_and_reruns_the_table_is_a_fresh_stores(
    project, monkeypatch, tmp_path_factory, seed
):
    monkeypatch.setenv("ENGINE_CHECKPOINT_SECONDS", "0")
    monkeypatch.setattr("engine.schedule.queue.MAX_PACKS", 1)
    needs = "def needs(self): return {'first': engine.Need(first, {})}"
    write_method(project, SMALL, needs, UPSTREAM, TWO)
    forms = dict.fromkeys(["first.txt", "parts/a.txt", "parts/b.txt", "plot.py"], "{}")
    forms |= {"lib.py": "V = {}  # {}", "scale1.yaml": "{} # {}", "scale2.yaml": "{}"}
    for name, form in forms.items():
        project.write(name, form.format(1, 1))
    draw = random.Random(seed)
    for _ in range(12):
        for name in draw.sample(list(forms), draw.randint(0, 2)):  # two values, so edits revert
            project.write(name, forms[name].format(draw.randint(1, 2), draw.random()))
        if draw.random() < 0.2:
            Path("parts/b.txt").unlink(missing_ok=True)
        options = {"rerun": draw.random() < 0.2}
        match draw.choice(["whole", "whole", "cut", "error", "where"]):
            case "cut":
                drive("spec.yaml", stop_after=draw.randint(1, 4), **options)
            case "error":
                monkeypatch.setenv("ENGINE_TEST_BROKEN", "1")
                drive("spec.yaml", **options)
                monkeypatch.delenv("ENGINE_TEST_BROKEN")
            case "where":
                drive("spec.yaml", where=[f"variant={draw.choice('AB')}"], **options)
            case _:
                assert scores(**options) == scores(storage=tmp_path_factory.mktemp("fresh"))
    assert scores() == scores(storage=tmp_path_factory.mktemp("fresh"))
