"""A stage trains once for all that use it, and again whenever it would give something else."""

from difflib import unified_diff

import pytest

import engine
from tests.driver import drive
from tests.trust.own import asked, flat, outside, said, scores, write_command

PRE = """
import random, sys
print(file=open("{log}", "a"))
open(sys.argv[1] + "/best.pt", "w").write(str(float(sys.argv[2]) + {draw}))
"""
FINE = """
import argparse
parser = argparse.ArgumentParser()
parser.add_argument("init"); parser.add_argument("--bonus", type=float)
given = parser.parse_args()
print("v:", float(open(given.init).read()) + given.bonus)
"""
SPEC = """
stages:
  pre: {command: "python pre.py {dir} {level} %s" %s}
config: {level: 10}
grid: {bonus: [0, 1]}
maximize: v
select: best_val
seeds: 3
"""


def write(project, words="", keys="", draw="0", fine=FINE):
    write_command(project, "python fine.py {pre.dir}/best.pt {args}", fine, SPEC % (words, keys))
    project.write("pre.py", PRE.format(log=outside(project) / "runs", draw=draw))


def runs(project):
    return len((outside(project) / "runs").read_text())


@pytest.mark.slow
def test_all_fine_tunings_share_one_pretraining_and_follow_its_changes(project):
    write(project)
    assert "Python: engine's own" in said(project, "--dry-run")
    driven = drive("spec.yaml")
    assert (flat(driven), runs(project), driven.counts.trained) == ([10] * 3 + [11] * 3, 1, 7)
    assert drive("spec.yaml", sets=["seeds=4", "name=spec"]).counts.trained == 2
    assert scores(sets=["config.level=50"]) == [50] * 3 + [51] * 3
    assert drive("spec.yaml").counts.trained == 0
    write(project, draw="5")
    assert (scores(), runs(project)) == ([15] * 3 + [16] * 3, 3)
    project.write("fine.py", FINE.replace("+ given", "- given"))
    assert (scores(), runs(project)) == ([15] * 3 + [14] * 3, 3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("words", "keys", "draw", "values"),
    [
        ("{seed}", "", "int(sys.argv[3])", [10, 11, 12]),
        ("", "", "random.randrange(100)", [59, 27, 17]),
        ("", ", seeds: 1", "random.randrange(100)", [59, 59, 59]),
        ("{seed}", ", seeds: 2", "int(sys.argv[3])", [10, 11, 10]),
    ],
)
def test_a_stage_has_a_run_for_each_seed_that_reaches_it(project, words, keys, draw, values):
    write(project, words, keys, draw)
    assert (scores()[:3], runs(project)) == (values, len({*values}))
    assert drive("spec.yaml").counts.trained == 0


def test_stages_build_on_earlier_ones_with_resources_of_their_own(project):
    project.write("add.sh", "echo $(( $(cat $1 2>/dev/null || echo 0) + $2 )) > n")
    spec = """
    stages:
      a: {command: "sh add.sh none {x}", resources: {timeout: 1h}}
      b: {command: "sh add.sh {a.dir}/n {y}"}
    config: {x: 1}
    search: {space: {y: [10, 20]}}
    maximize: v
    seeds: 2
    """
    write_command(project, "sh last.sh {b.dir}", "echo v: $(cat $1/n)", spec)
    driven = drive("spec.yaml")
    assert (flat(driven), driven.counts.trained) == ([21, 21], 1 + 2 + 2 + 2)
    assert drive("spec.yaml").counts.trained == 0
    project.invoke("best", "spec", "-o", "final.yaml")
    assert flat(drive("final.yaml")) == [21, 21]
    assert {task.context.timeout for task in driven.tasks} == {3600, None}


@pytest.mark.slow
def test_a_variant_of_the_code_shares_the_stage_unless_it_changes_what_that_reads(project):
    write(project, draw="random.randrange(100)")
    for name, old, new in (
        ("fine", "+ given", "- given"),
        ("pre", "randrange(100)", "randrange(1)"),
    ):
        lines = (project.folder / f"{name}.py").read_text().splitlines(True)
        edited = [line.replace(old, new) for line in lines]
        project.write(f"{name}.patch", "".join(unified_diff(lines, edited, *[f"a/{name}.py"] * 2)))
    variants = "variants={A: {}, B: {code: {patch: fine.patch}}, C: {code: {patch: pre.patch}}}"
    for name in ("one", "other"):
        sets = [variants, "grid.bonus=[1]", "seeds=2", f"name={name}"]
        assert (scores(sets=sets), runs(project)) == ([60, 28, 58, 26, 11, 11], 4)


def test_a_key_that_both_commands_take_is_not_lost_on_one(project):
    write(project, fine=FINE.replace("given =", "parser.add_argument('--level'); given ="))
    assert "Add `--level {level}` to the command" in asked(project)


def test_a_stage_that_uses_the_commands_constants_is_a_doubt(project):
    write(project, fine="WIDTH = 1\nif __name__ == '__main__':\n    print('v:', WIDTH)")
    project.write("pre.py", "import fine; print('width:', fine.WIDTH)")
    sets = ["constants=[fine.py]", "config.WIDTH=4", "seeds=1", "name=spec"]
    doubt = asked(project, *(word for one in sets for word in ("--set", one)))
    assert "Give the stage `constants: [fine.py]`" in doubt
    driven = drive("spec.yaml", sets=[*sets, "stages.pre.constants=[fine.py]"])
    assert {r.metrics.get("width") for r in driven.snapshot.results.values()} == {4, None}
    assert [trial.metrics for trial in engine.trials("spec")] == [{"v": 4}] * 2


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ("stages.other.command=true.sh", "no command uses this stage"),
        ("stages.pre.command='python pre.py {pre.dir}'", "only earlier stages"),
        ("stages.pre.command='python gone.py {level}'", "there is no file gone.py"),
        ("stages.pre.seed=1", "unknown key"),
    ],
)
def test_a_stage_that_cannot_run_is_refused(project, change, cause):
    write(project)
    assert cause in asked(project, "--set", change)
