"""Running a sweep means making sure that its keys are finished."""

from pathlib import Path

import pytest

from engine.api.status import status_of_sweep
from engine.driver.watcher import Watcher
from engine.plan.retraining import plan_rerun
from engine.plan.summary import describe
from engine.store import Store
from engine.store.claims import driving
from engine.store.sweeps import load_snapshot
from engine.worker.task import Context, Placement, SentTrial
from tests.conftest import ROOT
from tests.driver import drive, journal, plan_of, warm_slot, with_toy

SPEC = """
method: toy.py:student
variants:
  Student: {}
  Teacher: {method: toy.py:train}
grid: {x: [0.2, 0.8]}
seeds: 2
"""


def test_adding_a_seed_or_a_variant_trains_only_what_is_new(project):
    spec = with_toy(project, SPEC)
    first = drive(spec)
    assert (first.counts.trials, first.counts.trained) == (8, 8)
    assert (drive(spec).counts.reused, len(journal(project))) == (8, 8)
    assert drive(spec, sets=["seeds=3"]).counts.trained == 4
    more = drive(with_toy(project, SPEC.replace("variants:", "variants:\n  Boosted: {boost: 1}")))
    assert (more.counts.trained, more.counts.reused, len(journal(project))) == (4, 8, 16)
    assert more.values()["Student, x=0.2"] == first.values()["Student, x=0.2"]


def test_jocots_teachers_are_its_baselines():
    plan = plan_of(ROOT / "ablations/single_teacher.yaml", "/nowhere")
    keys = {(p.cell.variant, repr(p.cell.grid)): p.keys for p in plan.cells}
    students = [(at, seeds) for (variant, at), seeds in keys.items() if variant == "JoCoT"]
    assert len(students) == 16
    for at, seeds in students:
        teachers = [[need.key for need in plan.ledger.trials[key].needs] for key in seeds]
        assert teachers == [
            list(pair) for pair in zip(keys["Co-teaching", at], keys["JoCoR", at], strict=True)
        ]
    assert len(plan.ledger.trials) == 7 * 16 * 5


def test_trials_go_seed_by_seed_with_longer_chains_first(project, monkeypatch):
    monkeypatch.setattr("engine.schedule.queue.MAX_PACKS", 1)
    lone = SPEC.replace("variants:", "variants:\n  Lone: {method: toy.py:train, y: 1}")
    driven = drive(with_toy(project, lone))
    jobs = [task.packs[0][0] for task in driven.tasks]
    assert [job.seed for job in jobs] == [0] * 6 + [1] * 6
    assert [job.values.get("y", 0) for job in jobs[:2]] == [0, 0]


def test_where_trains_only_those_cells_and_keeps_the_rest_in_the_sweep(project):
    spec = with_toy(project, SPEC)
    drive(spec, where=["x=0.8", "variant=Teacher"])
    driven = drive(spec, where=["x=0.2"])
    assert (driven.counts.cells, driven.counts.trained) == (2, 4)
    assert [len(values) for values in driven.values().values()] == [2, 0, 2, 2]


def test_a_sweep_says_that_it_waits_for_what_another_has_claimed(project, monkeypatch):
    spec, heard = with_toy(project, SPEC), []
    Store("runs").create()
    with driving(Store("runs"), "other") as claims:
        keys = claims.claim(list(plan_of(spec).ledger.needed))

        def hear(_, text):
            if text.startswith("Waiting") or "0 running" in text:
                heard.append(text)
                claims.drop(keys)
                claims.beat()

        monkeypatch.setattr(Watcher, "notice", hear)
        assert drive(spec).counts.trained == 8
    assert heard[0] == "Waiting for trials that another sweep on this store has claimed."
    assert heard[0] not in heard[1:]


def test_the_plan_warns_of_a_variant_that_changes_nothing(project):
    spec = with_toy(project, "{method: toy.py:train, variants: {A: , B: {momentum: 1}, C: {y: 1}}}")
    lines = describe(plan_of(spec))
    assert "Warning: B does not differ from A in any effective setting." in lines
    assert "C differs from A in: y" in lines
    chosen = describe(plan_of(spec, where=["variant=C"]))
    assert [line for line in chosen if " from A " in line] == ["C differs from A in: y"]


def test_a_key_that_one_side_does_not_use_is_no_difference(project):
    spec = project.write("s.yaml", "{method: jocot_plus, variants: {A: , B: {folds: 1}}}")
    assert "B differs from A in: folds" in describe(plan_of(spec))


def test_rerun_retrains_the_cells_and_what_depends_on_them_anywhere(project):
    spec = with_toy(project, SPEC)
    other = project.write("other.yaml", "{method: toy.py:student, config: {x: 0.2, boost: 2}}")
    before = drive(spec).snapshot.results
    drive(other)
    where = ["variant=Teacher", "x=0.2"]
    assert plan_rerun(plan_of(spec, where=where), Store("runs"))[1] == ["other"]

    driven = drive(spec, where=where, rerun=True)

    after = driven.snapshot.results
    redone = {after[key].config["x"] for key in after if after[key].attempt != before[key].attempt}
    assert (driven.counts.trained, redone) == (4, {0.2})
    assert len(load_snapshot(Store("runs"), "other").results) == 1  # its student is out of date
    assert drive(other).counts.trained == 1
    assert drive(spec).counts.trained == 0


def test_an_old_result_stays_until_the_new_one_is_whole(project):
    spec = with_toy(project, "{method: toy.py:train, config: {fault: raise}}")
    before = drive(spec).snapshot.results
    Path("broken").touch()
    driven = drive(spec, rerun=True)
    assert (driven.counts.failed, driven.snapshot.results) == (1, {})
    assert drive(spec, same_results=True).snapshot.results == before
    assert drive(spec).snapshot.results == before


@pytest.mark.parametrize("file", ["result.json", "*-curve.parquet", "*-weights.pt"])
def test_a_trial_with_a_file_cut_short_is_trained_again(project, file):
    spec = with_toy(project, SPEC + "config: {stateful: true}")
    first = drive(spec)
    teacher = first.snapshot.sweep.cells[-1].keys[0]
    (victim,) = Path("runs/trials", teacher).glob(file)
    victim.write_bytes(victim.read_bytes()[:40])
    assert teacher not in load_snapshot(Store("runs"), "spec").results
    assert any("cut short" in line for line in describe(plan_of(spec)))
    again = drive(spec)
    assert (again.counts.trained, again.values()) == (1, first.values())
    assert len(list(Path("runs/trials", teacher).iterdir())) == 3


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("raise", "RuntimeError: the toy broke"),
        ("nan", "diverged: val_score is nan at step 1"),
        ("memory", "out of memory, even alone. Lower its batch size"),
    ],
)
def test_a_member_of_a_pack_fails_alone_and_is_retried(project, fault, cause):
    spec = with_toy(
        project,
        f"""
        method: toy.py:train
        config: {{stack: true, fault: {fault}, fault_above: 0.7}}
        grid: {{x: [0.1, 0.2, 0.8, 0.4, 0.5]}}
        """,
    )
    Path("broken").touch()
    driven = drive(spec)
    assert journal(project, "pack")[0] == ["5"]
    assert [len(values) for values in driven.values().values()] == [1, 1, 0, 1, 1]
    assert cause in status_of_sweep(driven.snapshot, Store("runs"))
    Path("broken").unlink()
    again = drive(spec)
    assert (again.counts.trained, again.snapshot.failures) == (1, {})
    assert again.values() == drive(spec, "undisturbed").values()


def test_a_change_of_data_during_a_sweep_is_caught_on_the_worker(project):
    project.write("data/a", "one")
    plan = plan_of(with_toy(project, "{method: toy.py:train, config: {data.path: a}}"))
    project.write("data/a", "two")
    Store("runs").create()
    context = Context(Store("runs"), plan.sweep.data_root, 1, [], [])
    with warm_slot() as slot:
        trials = [SentTrial.of(trial) for trial in plan.ledger.take_ready()]
        (outcome,) = slot.train(trials, context, Placement("test")).values()
    assert "not what the sweep was planned with" in outcome.reason
