import itertools
import json

import numpy as np
import pytest
from scipy import stats

from engine.statistics.contrasts import contrasts, holm
from engine.tables import render
from engine.tables.report import Report
from tests.tables.made_up import made_up, scores

SPEC = """
variants: {Base: {}, Near: {gain: 0.1}, Far: {gain: -9}}
grid: {rate: [0.1, 0.2, 0.4]}
seeds: [7, 3, 5, 1]
"""


def closed_bonferroni(p_values):
    """Holm's procedure is the closure of Bonferroni's test, here by brute force."""
    everyone = range(len(p_values))
    subsets = [s for size in everyone for s in itertools.combinations(everyone, size + 1)]
    tested = {s: min(1, len(s) * min(p_values[i] for i in s)) for s in subsets}
    return [max(p for subset, p in tested.items() if i in subset) for i in everyone]


def rows_of(snapshot, cells=None, metric="test_score"):
    rows = json.loads(render(snapshot, "json", None, cells))
    return {(r["variant"], r["grid"]["rate"]): r for r in rows if r["metric"] == metric}


@pytest.mark.parametrize("seeds", [2, 3, 5, 30])
def test_intervals_and_p_values_are_scipys(seeds):
    rng = np.random.default_rng(seeds)
    for scale in (1e-6, 1, 1e6):
        one, other = rng.normal(size=(2, seeds)) * scale
        expected = stats.ttest_rel(one, other)
        found = contrasts((one - other)[None, :, None])
        assert found.p() == pytest.approx(expected.pvalue, rel=1e-9)
        interval = found.mean + np.array([-1, 1]) * found.reach()
        assert interval == pytest.approx(expected.confidence_interval(), rel=1e-9)


def test_holm_is_the_closed_bonferroni_test():
    rng = np.random.default_rng(0)
    for size in range(8):
        p_values = (rng.random(size) ** 3).round(2)  # rounding makes ties
        assert holm(p_values) == pytest.approx(closed_bonferroni(p_values))


def test_a_sweeps_rows_pair_by_seed_and_correct_over_the_table(tmp_path):
    lost = {(0.0, 0.1, 3): "failed", (0.1, 0.1, 7): "missing"}
    spec = SPEC + "report: {test: paired}"
    snapshot, _ = made_up(tmp_path, spec, fate=lambda c, s: lost.get((c["gain"], c["rate"], s)))
    configs = {(cell.variant, cell.grid["rate"]): cell.config for cell in snapshot.sweep.cells}

    def values(at):
        config = configs[at]
        seeds = [s for s in (7, 3, 5, 1) if (config["gain"], config["rate"], s) not in lost]
        return {seed: scores(config, seed)["test_score"] for seed in seeds}

    rows, p_values = rows_of(snapshot), {}
    for at, row in rows.items():
        own, base = values(at), values(("Base", at[1]))
        assert (row["values"], row["n"]) == (list(own.values()), len(own))
        assert row["sd"] == pytest.approx(np.std(row["values"], ddof=1))
        if at[0] == "Base":
            assert [row[name] for name in ("diff", "low", "high", "p")] == [None] * 4
            continue
        pairs = np.array([(own[seed], base[seed]) for seed in own if seed in base])
        test = stats.ttest_rel(*pairs.T)
        assert row["diff"] == pytest.approx((pairs[:, 0] - pairs[:, 1]).mean())
        assert (row["low"], row["high"]) == pytest.approx(test.confidence_interval())
        p_values[at] = test.pvalue
    adjusted = [rows[at]["p"] for at in p_values]
    assert adjusted == pytest.approx(closed_bonferroni(list(p_values.values())))


def test_neither_where_nor_the_layout_changes_a_number(tmp_path):
    whole = rows_of(made_up(tmp_path, SPEC)[0])
    layout = "report: {metrics: [val_score], averages: {rate: {All: all}}}"
    snapshot, _ = made_up(tmp_path, SPEC + layout)
    assert rows_of(snapshot) == whole
    (far,) = [c.id for c in snapshot.sweep.cells if (c.variant, c.grid["rate"]) == ("Far", 0.2)]
    assert rows_of(snapshot, [far]) == {("Far", 0.2): whole["Far", 0.2]}
    assert "6 comparisons" in " ".join(render(snapshot, "text", None, [far]).split())


def test_averages_are_taken_within_each_seed_that_is_whole(tmp_path):
    layout = "report: {test: paired, averages: {rate: {Low: [0.1, 0.2]}}}"
    lost = (-9, 0.2, 3)
    snapshot, _ = made_up(
        tmp_path,
        SPEC + layout,
        fate=lambda c, seed: "failed" if (c["gain"], c["rate"], seed) == lost else None,
    )

    def by_hand(variant):
        cells = [c for c in snapshot.sweep.cells if c.variant == variant and c.grid["rate"] < 0.3]
        return np.mean([[scores(c.config, s)["test_score"] for s in (7, 5, 1)] for c in cells], 0)

    (far,) = [e for e in Report(snapshot).entries if e.is_average and e.cells[0].variant == "Far"]
    assert (list(far.runs), far.values) == ([7, 5, 1], pytest.approx(by_hand("Far")))
    alone = stats.ttest_rel(by_hand("Far"), by_hand("Base")).pvalue
    assert far.difference.p == pytest.approx(2 * alone)  # the lower of the two averages' p-values


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("seeds: 4", {"Base": "tied", "Near": "best", "Far": None}),
        ("seeds: 1", {"Base": None, "Near": "best", "Far": None}),
        ("seeds: 4\nminimize: val_score", {"Base": None, "Near": None, "Far": "best"}),
        ("seeds: 4\nreport: {minimize: test_score}", {"Base": None, "Near": None, "Far": "best"}),
        ("seeds: 4\nreport: {metrics: other}", {"Base": None, "Near": None, "Far": None}),
    ],
)
def test_the_best_is_marked_only_where_its_direction_is_known(tmp_path, lines, expected):
    def metrics(config, seed, progress):
        score = config["gain"] + seed + 0.5 * (-1) ** seed * (config["gain"] > 0)
        return {"val_score": score, "test_score": score, "other": score}

    spec = "variants: {Base: {}, Near: {gain: 0.1}, Far: {gain: -9}}\n" + lines
    report = Report(made_up(tmp_path, spec, metrics)[0])
    assert {entry.cells[0].variant: entry.standing for entry in report.entries} == expected
    assert ("report.maximize" in " ".join(report.advice)) == ("other" in lines)
