"""`length.continues` and `starts_at`."""

import json
import shutil
from pathlib import Path

import pytest

import engine
from engine.method import InputError
from engine.plan.summary import describe
from engine.store import Store
from engine.store.sweeps import load_snapshot
from tests.conftest import ROOT
from tests.driver import drive, journal, plan_of
from tests.method.test_contract import SMALL, verdicts

CONTINUES = {"length": {"key": "epochs", "continues": True}}
LATE = {"starts_at": {"late": 8, "later": 12}, "config": {"epochs": 15}}

SCRIPT = """
import argparse, json, os, random, time
from pathlib import Path

parser = argparse.ArgumentParser()
for name in ("epochs", "late", "lr", "saves-first"):
    parser.add_argument(f"--{name}", type=float, default=0)
parser.add_argument("--resume")
args = parser.parse_args()
done, loss = json.loads(Path(args.resume).read_text()) if args.resume else (0, 1)
for epoch in range(done, int(args.epochs)):
    time.sleep(0.25)
    with open(os.environ["TEST_PROJECT"] + "/journal", "a") as journal:
        journal.write("step\\n")
    loss *= 0.5 + (args.lr - 0.3) ** 2 + random.Random(epoch).random() / 9
    loss += args.late * (epoch >= 3)
    if args.saves_first:
        Path("last.json").write_text(json.dumps([epoch + 1, loss]))
    print(f"epoch={epoch} val_loss={loss}")
    if not args.saves_first:
        Path("last.json").write_text(json.dumps([epoch + 1, loss]))
print(f"test_loss={2 * loss}")
"""


def stepping(project, **spec):
    shutil.copy(ROOT / "tests/stepping.py", project.folder)
    return project.write("spec.yaml", json.dumps({"method": "stepping.py:train", **spec}))


def command(project, **spec):
    project.write("fit.py", SCRIPT)
    words = {"command": "python fit.py {args}", "resume": "--resume last.json"}
    return project.write("spec.yaml", json.dumps(words | {"minimize": "val_loss"} | spec))


def steps(project):
    """It empties the journal."""
    count = len(journal(project, "step"))
    Path("journal").unlink(missing_ok=True)
    return count


def curves(spec, storage="runs", **options):
    name = drive(spec, storage, **options).snapshot.sweep.name
    return {(t.cell, t.seed): t.curve for t in engine.trials(name, storage=storage, local=True)}


def straight(spec):
    return curves(spec, "straight", sets=["length=null", "starts_at=null"])


def test_a_grid_of_lengths_costs_the_longest_and_equals_training_straight_through(project):
    spec = stepping(project, **CONTINUES, grid={"epochs": [20, 5, 10]}, seeds=2)
    assert "Steps saved by going on from shared ones: 30 of 70" in describe(plan_of(spec))
    shared = curves(spec, slots=3)
    assert steps(project) == 40
    assert shared == straight(spec)


def test_a_longer_trial_goes_on_from_one_of_another_sweep(project):
    drive(stepping(project, **CONTINUES, config={"epochs": 10}, name="short"))
    spec = stepping(project, **CONTINUES, config={"epochs": 25})
    assert "Steps saved by going on from shared ones: 10 of 25" in describe(plan_of(spec))
    longer = curves(spec)
    assert steps(project) == 25
    assert longer == straight(spec)


def test_variants_share_their_steps_as_a_tree(project):
    grid = {"late": [0, 1], "later": [0, 1, 2], "x": [0.1, 0.2]}
    spec = stepping(project, **LATE, grid=grid, select="best_val")
    shared = curves(spec, slots=4)
    assert steps(project) == 2 * (8 + 2 * 4 + 6 * 3)
    assert shared == straight(spec)
    steps(project)
    drive(spec, sets=["grid.later=[0, 1, 2, 3]"])
    assert steps(project) == 4 * 3


def test_a_false_claim_spoils_no_sweep_that_does_not_make_it(project):
    spec = stepping(project, **CONTINUES, grid={"epochs": [5, 10]}, config={"fault": "cosine"})
    claimed, honest = curves(spec), curves(spec, sets=["length.continues=false"])
    assert claimed != honest == straight(spec)


def test_neither_an_edit_nor_a_rerun_goes_on_from_an_earlier_state(project):
    spec = stepping(project, **CONTINUES, config={"epochs": 5})
    source = Path("stepping.py").read_text().replace("    version = 1\n", "")
    Path("stepping.py").write_text(source)
    drive(spec)
    Path("stepping.py").write_text(source.replace("1e5", "1e3"))
    steps(project)
    drive(spec, sets=["config.epochs=10"])
    assert steps(project) == 10
    drive(spec, sets=["config.epochs=15"], rerun=True)
    assert steps(project) == 15


def test_without_a_state_trials_train_straight_through_and_the_sweep_says_so(project):
    spec = stepping(project, **CONTINUES, grid={"epochs": [5, 10]}, config={"fault": "stateless"})
    stderr = " ".join(project.invoke("sweep", spec, "--inline").stderr.split())
    assert "no stored state to go on from, so it trained straight through" in stderr
    assert steps(project) == 15


def test_a_claim_about_part_of_a_mapping_is_refused(project):
    project.write("m.py", "def train(opt={'lr': 1, 'cool': 1}): ...")
    with pytest.raises(InputError, match=r"opt\.cool is inside a mapping"):
        plan_of(stepping(project, method="m.py:train", starts_at={"opt.cool": 2}))


@pytest.mark.slow
def test_a_command_whose_steps_end_late_shares_none(project):
    claims = {"starts_at": {"late": 3}, "config": {"epochs": 5}, "minimize": None}
    spec = command(project, **claims, grid={"late": [0, 0.1]})
    assert curves(spec) == straight(spec)


def test_freed_states_are_not_missed(project):
    spec = stepping(project, **CONTINUES, config={"epochs": 5})
    drive(spec)
    project.invoke("store", "clean", "--weights", "--yes")
    assert not list(Path("runs/trials").glob("*/waypoint-*"))
    assert drive(spec, sets=["config.epochs=10"]).counts.failed == 0
    assert steps(project) == 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fault", "expected"),
    [
        ("", ["holds", "holds"]),
        ("cosine", ["BROKEN", "holds"]),
        ("restores", ["holds", "BROKEN"]),
        ("stateless", ["does not apply"] * 2),
    ],
)
def test_check_tests_the_claims(project, fault, expected):
    claims = CONTINUES | {"starts_at": {"late": 8}, "grid": {"late": [0, 1]}}
    assert verdicts(stepping(project, **claims, config={"fault": fault}))[2:4] == expected


@pytest.mark.slow
def test_check_finds_a_key_that_starts_sooner_than_is_said(project):
    spec = stepping(project, starts_at={"late": 9}, grid={"late": [0, 1]})
    assert verdicts(spec)[2] == "BROKEN"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["spue_net", "spue_plus"])
def test_rounds_continue(project, method):
    config = SMALL["reid"] | {"precision": "fp64", "expansion_rate": 0.34}
    spec = {"method": method, "config": config, "length": {"key": "rounds", "continues": True}}
    assert verdicts(project.write("spec.yaml", json.dumps(spec)))[2] == "holds"


@pytest.mark.slow
@pytest.mark.parametrize("saves_first", [0, 1])
def test_a_command_shares_steps_and_gives_the_same_curves(project, saves_first):
    claims = CONTINUES | {"starts_at": {"late": 3}, "config": {"saves-first": saves_first}}
    spec = command(project, **claims, grid={"late": [0, 0.1], "epochs": [4, 6]})
    shared = curves(spec)
    assert steps(project) < 20
    assert shared == straight(spec)


@pytest.mark.slow
def test_a_command_pauses_and_goes_on_within_a_budget(project):
    search = {"space": {"lr": {"low": 0.0, "high": 1.0}}, "budget": 2}
    driven = drive(command(project, length={"key": "epochs"}, config={"epochs": 9}, search=search))
    search = driven.snapshot.sweep.cells[0].search
    winner = driven.snapshot.results[search.suggestions[search.winner].keys[0]]
    assert (winner.steps, winner.resumed_at >= 3) == (10, True)
    assert steps(project) < 9 * len(search.suggestions)


@pytest.mark.slow
def test_six_cooldowns_of_a_torch_model_take_a_third_of_the_steps_and_change_no_bit(project):
    for name in ("cooldown.py", "cooldown.yaml"):
        shutil.copy(ROOT / "examples" / name, project.folder)
    shared = curves("cooldown.yaml")
    results = load_snapshot(Store("runs"), "cooldown").results.values()
    assert sum(result.steps - result.resumed_at for result in results) == 200
    assert shared == straight("cooldown.yaml")
    assert len({curve[-1]["val_loss"] for curve in shared.values()}) == 6
