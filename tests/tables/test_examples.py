"""`report.examples`: intervals over seeds and test examples."""

import io
import json
import shutil
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx
from scipy import stats

from benchmarks.examples import coverage
from engine.spec.source import SpecError
from engine.store import Snapshot
from engine.store.examples.files import Unreadable, parse, scores_of
from engine.store.examples.matching import agreeing
from engine.store.records import KeptFile
from engine.store.sweeps import snapshot_of
from engine.store.trials import write_result
from engine.store.values import dump_table
from engine.tables import render
from engine.tables.rows import rows_of
from tests.tables.made_up import made_up, plan_for

SPEC = """
variants: {A: {}, B: {gain: 1}, C: {gain: 2}}
seeds: 4
report: {examples: s.csv, test: paired, metrics: [test_score, val_score]}
"""


def drawn(config, seed, count=120):
    def normal(*key):
        return np.random.default_rng([int(100 * part) for part in key]).normal(size=count)

    gain, rate = config["gain"], config["rate"]
    own = normal(1, gain, rate, seed)
    return 50 + 0.2 * gain + 3 * normal(2) + normal(3, gain) + own + 0.05 * own[0] + normal(4, seed)


def with_ids(config, seed, scores):
    order = np.random.default_rng(seed).permutation(len(scores))
    return "id,label,score\n" + "".join(f"x{i},{i % 3},{scores[i]}\n" for i in order)


def swept(folder, spec=SPEC, write=with_ids, draw=drawn):
    def metrics(config, seed, progress=1):
        return {"test_score": draw(config, seed).mean(), "val_score": seed * (1 + config["gain"])}

    snapshot, store = made_up(folder, spec, metrics)
    for key, result in snapshot.results.items():
        if text := write(result.config, result.seed, draw(result.config, result.seed)):
            result.kept, result.attempt = {"s.csv": KeptFile(name="f", size=len(text))}, str(folder)
            result.attempt = f"{abs(hash(result.attempt)):x}"
            write_result(store, result, [result.metrics], {}, None)
            store.write(f"trials/{key}/f", text.encode())
    return snapshot_of(store, snapshot.sweep), store


def table_of(snapshot, gain, rate=0):
    return np.array([drawn({"gain": gain, "rate": rate}, seed) for seed in snapshot.sweep.seeds])


def by_anova(table):
    """The mean, its standard error and its df, from a two-way table's mean squares."""
    (s, n), rows, columns = table.shape, table.mean(1), table.mean(0)
    residuals = table - rows[:, None] - columns + table.mean()
    a, b = n * rows.var(ddof=1), s * columns.var(ddof=1)
    r = (residuals**2).sum() / (s - 1) / (n - 1)
    raised = min(a * s / (s - 1), a + b - r)
    df = (a + b - r) ** 2 / (raised**2 / (s - 1) + b**2 / (n - 1) + r**2 / (s - 1) / (n - 1))
    return table.mean(), np.sqrt((a + b - r) / s / n), df


def interval(table):
    mean, error, df = by_anova(table)
    return approx(stats.t.interval(0.95, df, mean, error))


def row(snapshot, variant, metric="test_score"):
    return next(r for r in rows_of(snapshot) if (r["variant"], r["metric"]) == (variant, metric))


def test_intervals_and_p_values_are_those_of_a_two_way_anova(tmp_path):
    snapshot, store = swept(tmp_path)
    tables = {name: table_of(snapshot, gain) for gain, name in enumerate("ABC")}
    plain = {}
    for name in "BC":
        found = row(snapshot, name)
        assert (found["low"], found["high"]) == interval(tables[name] - tables["A"])
        mean, error, df = by_anova(tables[name] - tables["A"])
        plain[name] = 2 * stats.t.sf(abs(mean) / error, df)
    least = min(plain, key=plain.get)
    assert row(snapshot, least)["p"] == approx(2 * plain[least])
    assert [row(snapshot, "B", m)["covers"] for m in ("test_score", "val_score")] == [
        "seeds and examples",
        "seeds",
    ]
    text = render(snapshot, "md", store).replace("\\", "")
    assert "cover the seeds and the 120 test examples (paired by id" in text
    assert "For val_score, no column of s.csv agrees, so they reflect the seeds only" in text
    assert "Warning" not in text
    assert rows_of(Snapshot.model_validate_json(snapshot.model_dump_json())) == rows_of(snapshot)


def test_a_gain_on_a_few_examples_is_undecided_however_well_the_seeds_agree(tmp_path):
    def lucky(config, seed):
        scores = np.arange(100) % 2 * 1.0
        scores[0] = np.random.default_rng([seed, int(config["gain"])]).random() / 10
        scores[:7] = 1 - scores[:7] if config["gain"] else scores[:7]
        return scores

    snapshot, store = swept(tmp_path, draw=lucky)
    assert row(snapshot, "B")["verdict"] == "undecided"
    assert "2 undecided comparisons would probably stay so" in render(snapshot, "md", store)
    del snapshot.sweep.spec["report"]["examples"]
    assert row(snapshot, "B")["verdict"] == "better"


def test_scaled_averages_and_effects_cover_the_examples(tmp_path):
    spec = """
    ablate: {components: {g: {gain: 1}}, design: factorial}
    grid: {rate: [0, 0.5]}
    seeds: 4
    report:
      {examples: s.csv, test: paired, scale: 10, digits: 4, averages: {rate: {Mean: all}}}
    """
    snapshot, store = swept(tmp_path, spec)
    each = [table_of(snapshot, 1, rate) - table_of(snapshot, 0, rate) for rate in (0, 0.5)]
    low, high = interval(5 * sum(each)).expected
    assert f"[{low:+.4f}, {high:+.4f}]" in render(snapshot, "text", store)
    effects = json.loads(render(snapshot, "json", store, effects=True))
    first = next(effect for effect in effects if effect["metric"] == "test_score")
    assert (first["ci_low"], first["ci_high"]) == interval(-each[0])


def test_a_cluster_counts_as_one_example(tmp_path):
    def write(config, seed, scores):
        return "cluster,score\n" + "".join(f"{i // 4},{x}\n" for i, x in enumerate(scores))

    snapshot, store = swept(tmp_path, write=write)
    means = (table_of(snapshot, 1) - table_of(snapshot, 0)).reshape(4, 30, 4).mean(2)
    assert (row(snapshot, "B")["low"], row(snapshot, "B")["high"]) == interval(means)
    assert "30 clusters of 120 test examples" in render(snapshot, "md", store)


@pytest.mark.parametrize(
    ("spoil", "every_seed", "warning"),
    [
        (lambda text: None, False, "is not among the kept files"),
        (lambda text: text.replace("x7,", "y7,"), False, "differs between seeds in its ids"),
        (lambda text: text.replace("x7,", "y7,"), True, "differs in its ids between cells"),
        (lambda text: text.replace("x7,", "x8,"), False, "has an id twice"),
        (lambda text: text + "z,0,50\n", False, "has no column whose mean is what each trial"),
        (lambda text: text + "z\n", False, "cannot be read"),
    ],
)
def test_a_cell_whose_scores_do_not_fit_gets_no_interval(tmp_path, spoil, every_seed, warning):
    def write(config, seed, scores):
        is_spoilt = config["gain"] == 2 and (every_seed or seed % 4 == 1)
        return (spoil if is_spoilt else str)(with_ids(config, seed, scores))

    snapshot, store = swept(tmp_path, write=write)
    found = row(snapshot, "C")
    assert [found[name] for name in ("low", "p", "verdict", "covers")] == [None] * 4
    assert found["diff"] == approx((table_of(snapshot, 2) - table_of(snapshot, 0)).mean())
    assert row(snapshot, "B")["covers"] == "seeds and examples"
    assert f"Warning: s.csv {warning}" in render(snapshot, "md", store)


def test_lengths_must_agree_and_rows_in_any_order_are_noticed(tmp_path):
    def lines(config, seed, scores):
        return "\n".join(map(str, np.random.default_rng(seed).permutation(scores)))

    def draw(config, seed):
        return drawn(config, seed, 119 if config["gain"] == 2 else 120)

    snapshot, store = swept(tmp_path, write=lines, draw=draw)
    text = render(snapshot, "md", store)
    assert "in its length between cells that are compared. So there is no interval" in text
    assert (row(snapshot, "C")["p"], "add an id column" in text) == (None, True)


def test_two_columns_that_agree_are_asked_about(tmp_path):
    def write(config, seed, scores):
        return "a,b\n" + "".join(f"{a},{b}\n" for a, b in zip(scores, scores[::-1], strict=True))

    snapshot, store = swept(tmp_path, write=write)
    assert row(snapshot, "B")["p"] is None
    assert "has a and b, which agree with" in render(snapshot, "md", store)


def npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("s.txt", b"1\n0\n1.0\n"),
        ("s.csv", b"\xef\xbb\xbfright\r\nTrue\r\nFalse\r\nTrue\r\n"),
        ("s.csv", b",file,right\n0,b.png,0\n1,a.png,1\n2,c.png,1\n"),
        ("s.tsv", b"idx\tright\n10\t1\n9\t0\n2\t1\n"),
        ("s.json", b"[true, false, true]"),
        ("s.json", b'{"b": 0, "a": 1, "c": 1}'),
        ("s.jsonl", b'{"id": 2, "x": 0}\n{"id": 1, "x": 1}\n{"id": 3, "x": 1}\n'),
        ("s.npy", npy([True, False, True])),
        ("s.parquet", dump_table(pa.table({"id": [5, 4, 6], "x": [0.0, 1, 1]}))),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_each_form_gives_the_scores_in_the_order_of_their_ids(name, content):
    assert [*parse(name, content).columns.values()][-1].tolist() == [1, 0, 1]


@pytest.mark.parametrize(
    ("name", "content"),
    [("s.csv", b""), ("s.json", b"[[1], 2]"), ("s.json", b"3"), ("s.txt", b"1\nnan\n")],
)
def test_what_is_no_list_of_scores_is_refused(name, content):
    with pytest.raises(Unreadable):
        parse(name, content)


@pytest.mark.parametrize(
    ("reported", "factor"),
    [(855 / 997, 1), (85.76, 100), (0.858, 1), (86, 100), (85.66, None), (0.9, None), (1, None)],
)
def test_a_mean_agrees_up_to_percent_and_printed_rounding(reported, factor):
    (found,) = agreeing([scores_of(np.arange(997) < 855)], [{"acc": reported}])
    assert found == ({"acc": [("score", factor)]} if factor else {})


def test_replicates_are_refused(tmp_path):
    with pytest.raises(SpecError, match=r"does not go with report\.replicates"):
        plan_for(tmp_path, "grid: {size: [1, 2]}\nreport: {examples: s.csv, replicates: size}")


SCRIPT = """
import random, sys
seed, gain = int(sys.argv[1]), int(sys.argv[2])
for epoch, val in enumerate((1, 3, 2)):
    own = random.Random(f"{seed} {gain} {epoch}")
    right = [int(i % 7 + own.random() * 2 < 3 + gain + epoch) for i in range(70)]
    print(f"val: {val}  acc: {sum(right) / 70:.2%}")
    for name in ["last.txt", "best.txt"][: 1 + (epoch < 2)]:
        open(name, "w").write("\\n".join(map(str, right)))
"""


@pytest.mark.slow
def test_a_script_through_a_tag_and_an_export_and_not_from_its_last_epoch(project):
    spec = (
        "command: python train.py {seed} {gain}\nvariants: {A: {gain: 0}, B: {gain: 1}}\nseeds: 2\n"
        "maximize: val\nselect: best_val\nproject: {}\nreport: {metrics: acc, examples: best.txt}"
    )
    project.write("train.py", SCRIPT)
    project.write("spec.yaml", spec)
    project.invoke("sweep", "spec.yaml", "--inline")
    rows = project.report("spec")
    assert [r["covers"] for r in rows if r["metric"] == "acc"] == [None, "seeds and examples"]
    project.invoke("tag", "spec", "v1")
    project.invoke("tag", "spec.yaml", "v1")
    project.invoke("export", "spec@v1", "-o", "out.zip")

    project.write("spec.yaml", spec.replace("best.txt", "last.txt"))
    assert {r["p"] for r in project.report("spec.yaml")} == {None}
    text = project.invoke("report", "spec.yaml", "--format", "md").stdout
    assert "Intervals and tests are withheld" in text and "at its chosen step" in text

    assert project.report("spec@v1") == rows
    shutil.rmtree("runs")
    zipfile.ZipFile("out.zip").extractall()
    assert project.report("spec") == rows


def test_intervals_cover_where_those_over_seeds_do_not():
    found = coverage(500, seeds=5, ratio=0.3, binary=True, seed=2)
    assert 93 < found["moderated"] < 97 and 93 < found["paired"] < 97
    assert found["seeds only"] < 88
