"""`engine compare` gives an honest verdict from few runs, and remembers it."""

import json
import random
from collections import Counter
from pathlib import Path

import pytest
import scipy

from benchmarks.judging import NOISES, series
from engine.statistics.judge import Noise, judge, on_fresh_seeds
from engine.store import Store
from engine.store.comparisons import read_history
from tests.driver import drive
from tests.scripts.test_variants import branch, git
from tests.trust.own import write_command, write_method

SCRIPT = """
import random, sys
GAIN = {}
noise = random.Random(f"{{GAIN}} {{sys.argv[1]}}").gauss(0, 1)
print("val:", GAIN + float(sys.argv[2]) + len(open("rows.csv").read()) + noise)
"""
SPEC = "config: {x: 0}\nmaximize: val\n"


def edit(project, gain, spec=SPEC):
    write_command(project, "python t.py {seed} {x}", SCRIPT.format(gain), spec)


@pytest.fixture
def repository(project):
    edit(project, 0)
    project.write("rows.csv", "")
    branch(project, {"t.py": SCRIPT.format(-30)}, "bad")
    return project


def compared(project, *words, code=0):
    done = project.invoke("compare", "spec.yaml", *words, "--inline", "--json", code=code)
    return json.loads(done.stdout) if done.stdout else done.stderr


def gist(answer):
    return answer["verdict"], answer["seeds"], answer["trained"]


@pytest.mark.slow
def test_a_series_of_edits(repository):
    assert gist(compared(repository, "main", "bad", "--exit-code", code=3)) == ("worse", 1, 6)
    repository.write("README.md", "words")
    git("add", "README.md")
    assert gist(compared(repository, "main")) == ("equivalent", 0, 0)
    edit(repository, 20)
    won = compared(repository, "main", "--exit-code")
    assert gist(won) == ("better", 2, 2) and won["low"] < 20 < won["high"] and won["p"] < 0.05
    assert "t.py +1 -1" in won["changes"]
    repository.write("t.py", Path("t.py").read_text() + "# again\n")
    again = compared(repository, "main")
    assert (again["diff"], again["trained"], len(again["notes"])) == (won["diff"], 0, 1)

    git("commit", "-am", "kept")
    edit(repository, 20, SPEC.replace("0", "15"))
    by_spec = compared(repository, "main")
    assert gist(by_spec) == ("better", 2, 5) and "x: 15" in by_spec["changes"]
    last = read_history(Store("runs"), "spec-compare")[-1]
    assert last.baseline_values == [
        20 + random.Random(f"20 {n}").gauss(0, 1) for n in (100, 101, 102)
    ]

    history = compared(repository, "--history")
    assert [one["verdict"] for one in history["comparisons"]] == [
        "worse",
        "equivalent",
        "better",
        "better",
    ]
    (total,) = history["total"]
    assert (total["seeds"], total["trained"]) == (5, 10) and total["low"] < 35 < total["high"]
    text = repository.invoke("compare", "spec.yaml", "--history", "--inline").stdout
    assert "4 candidates: 13 runs" in text and "on 5 fresh seeds" in text
    repository.invoke("compare", "spec.yaml", "--history", "--inline", "-o", "h.html")
    assert "data:image/png" in (page := Path("h.html").read_text()) and "+GAIN = 20" in page
    assert "engine compare" in repository.invoke("report", "spec-compare").stdout


@pytest.mark.slow
def test_several_candidates_and_cells_each_get_an_answer_where_less_is_better(repository):
    edit(repository, 0, "grid: {x: [0, 1]}\nminimize: val")
    git("commit", "-am", "grid")
    branch(repository, {"t.py": SCRIPT.format(-50)}, "low")
    branch(repository, {"t.py": SCRIPT.format(50)}, "high")
    found = compared(repository, "main", "low", "high")["comparisons"]
    assert [(one["verdict"], round(one["diff"], -1)) for one in found] == [("better", -50)] * 2 + [
        ("worse", 50)
    ] * 2
    assert gist(compared(repository, "main", "high", "--where", "x=1")) == ("worse", 1, 0)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("spec.yaml", "command: python t.py {seed} 0\nminimize: val", "the objective"),
        ("spec.yaml", "command: python t.py {seed} 0\nmaximize: val\nselect: best_val", "`select`"),
        (
            "spec.yaml",
            "command: python t.py {seed} 0\nmaximize: val\nmetrics: {from: stderr}",
            "how metrics",
        ),
        ("rows.csv", "easier", "what may be data (rows.csv)"),
        (
            "t.py",
            "print('val:', len(open('other.csv').read()))",
            "what may be data (other.csv, rows.csv)",
        ),
    ],
)
def test_an_edit_of_the_measure_is_refused(repository, name, text, cause):
    repository.write("other.csv", "")
    repository.write(name, text)
    assert f"working tree and main differ in {cause}" in compared(repository, "main", code=2)


@pytest.mark.slow
def test_a_file_of_any_unknown_kind_may_be_data_until_the_user_says(repository):
    repository.write("t.py", SCRIPT.format(0).replace("rows.csv", "prompt.json"))
    repository.write("prompt.json", "")
    git("add", "-A")
    git("commit", "-m", "prompt")
    repository.write("prompt.json", "x" * 30)
    assert "add --same-data" in compared(repository, "main", code=2)
    assert compared(repository, "main", "--same-data")["verdict"] == "better"


def test_untracked_files_are_part_of_the_edit_and_git_leaves_the_store_alone(repository):
    repository.write("t.py", "import glob\n" + SCRIPT.format("-30 * len(glob.glob('p/*.py'))"))
    git("commit", "-am", "plugins")
    repository.write("p/a.py", "x = 1\n")
    found = compared(repository, "main")
    assert found["verdict"] == "worse" and "p/a.py" in found["changes"]
    git("clean", "-fd")
    assert len(read_history(Store("runs"), "spec-compare")) == 1


@pytest.mark.slow
def test_only_a_validation_metric_judges_and_a_crash_gets_no_verdict(repository):
    assert "test data" in compared(repository, "main", "--set", "maximize=test_acc", code=2)
    assert "needs the spec's" in compared(repository, "main", "--set", "maximize=null", code=2)
    repository.write("t.py", "1 / 0")
    assert "ZeroDivisionError" in compared(repository, "main", code=1)
    assert not read_history(Store("runs"), "spec-compare")


def test_a_declared_version_hides_no_edit(project):
    body = "import random; run.report({'val': 0 + random.gauss(0, 1)})"
    write_method(project, body, "version = 1", spec="maximize: val")
    branch(project, {"README.md": ""})
    drive("spec.yaml")
    project.write("m.py", Path("m.py").read_text().replace("0 + random", "9 + random"))
    assert compared(project, "main")["verdict"] == "better"


def test_what_the_rule_makes_of_no_noise_more_noise_and_a_margin():
    known, base = Noise(30, 30), [0.3, -1.0, 0.8, 0.1, -0.2]
    assert judge([1] * 5, [2, 2], Noise(), Noise()).verdict == "undecided"
    assert judge(base, base[:2], known, Noise()).verdict is None
    assert judge(base, base[:3], known, Noise()).verdict == "equivalent"
    assert judge(base * 2, [2.5] * 8, known, Noise()).verdict == "undecided"
    assert judge(base, [9, 9], known, Noise()).verdict == "better"
    assert on_fresh_seeds(base, [1.5] * 5).verdict == "undecided"
    wild = judge(base, [22, -9, 14], known, Noise())
    assert wild.is_noisier and wild.verdict != "better"
    assert judge(base, [0.2, -0.1], known, Noise(), margin=4).verdict == "equivalent"
    assert (
        judge(base, [4, 4.5], known, Noise(), comparisons=9).p
        > judge(base, [4, 4.5], known, Noise()).p
    )
    ours = [1.0, 0.2, 2.5, 0.9, 0.4]
    found, reference = on_fresh_seeds(base, ours), scipy.stats.ttest_rel(ours, base)
    assert (found.low, found.high, found.p) == pytest.approx(
        (*reference.confidence_interval(), reference.pvalue)
    )


def test_a_bad_first_seed_sinks_no_candidate_where_a_seed_moves_both_sides_alike():
    known, gaps, base = Noise(30, 30), Noise(0.06, 6), [-2.0, 0.9, 0.8, 0.1, 0.2]
    better = [value + gain for value, gain in zip(base, [0.5, 0.6, 0.45, 0.55, 0.4], strict=True)]
    first = judge(base, better[:1], known, gaps)
    assert first.verdict is None and first.diff == pytest.approx(0.5)
    assert judge(base, better, known, gaps).verdict == "better"
    assert judge(base, [-2.1], known, gaps).verdict == "undecided"


@pytest.mark.slow
@pytest.mark.parametrize(("noise", "shared"), [*((name, 0) for name in NOISES), ("normal", 0.9)])
def test_in_a_long_series_few_null_edits_are_kept_at_little_cost(noise, shared):
    tallies = [series(seed, NOISES[noise], shared=shared) for seed in range(10)]
    total = Counter()
    for tally in tallies:
        total.update(tally)
    assert total["kept_nulls"] <= 0.05 * total["nulls"] and total["runs"] <= 2.5 * 2000
    assert total["gain"] >= 0.85 * total["plain_gain"]
    assert total["useless"] <= total["plain_useless"] / 5
