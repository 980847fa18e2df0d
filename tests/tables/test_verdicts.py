import json
import random

import numpy as np
import pytest
from scipy import stats

from benchmarks import statistics as simulation
from engine.statistics.comparisons import Family, Rules
from engine.statistics.contrasts import contrasts
from engine.tables import render
from engine.tables.report import Report
from tests.tables.made_up import made_up

FOUR = "variants: {Base: {}, Same: {size: 2}, Up: {gain: 9}, Down: {gain: -9}}\nseeds: 3\n"


def noisy(config, seed, _):
    own = random.Random(f"{sorted(config.items())} {seed}").gauss(0, 0.3)
    return {"test_score": 80 + config["gain"] + own, "other": config["gain"] + own}


def rows_of(snapshot, metric="test_score"):
    rows = json.loads(render(snapshot, "json", None))
    return {row["variant"]: row for row in rows if row["metric"] == metric}


def text_of(snapshot):
    return " ".join(render(snapshot, "text", None).split())


def standings(snapshot):
    return {entry.cells[0].variant: entry.standing for entry in Report(snapshot).entries}


@pytest.mark.parametrize(
    ("layout", "metric", "expected"),
    [
        ("{}", "test_score", [None, "undecided", "better", "worse"]),
        ("{margin: 3}", "test_score", [None, "equivalent", "better", "worse"]),
        ("{margin: {other: 3}}", "test_score", [None, "undecided", "better", "worse"]),
        ("{margin: 20, scale: 100}", "test_score", [None, *["equivalent"] * 3]),
        ("{minimize: other}", "other", [None, "undecided", "worse", "better"]),
        ("{}", "other", [None, "undecided", None, None]),
    ],
)
def test_verdicts_follow_direction_and_margin(tmp_path, layout, metric, expected):
    snapshot, _ = made_up(tmp_path, f"{FOUR}report: {layout}", noisy)
    rows = rows_of(snapshot, metric)
    assert [row["verdict"] for row in rows.values()] == expected
    assert rows["Up"]["low"] < 9 < rows["Up"]["high"] and rows["Up"]["p"] < 0.01
    if metric == "test_score":
        assert [entry.verdict for entry in Report(snapshot).entries] == expected


@pytest.mark.parametrize(("gain", "verdict"), [(1, "better"), (-1, "worse")])
def test_no_mark_contradicts_a_verdict(tmp_path, gain, verdict):
    """Their p is 0.02, which is 0.04 over two comparisons and 0.06 over three pairs."""

    def metrics(config, seed, _):
        spread = {1: 0.25, 2: 30}[config["size"]]
        mean = config["gain"] if config["size"] == 1 else -2
        return {"test_score": 80 + (mean + spread * (seed - 1)) * bool(config["gain"])}

    variants = f"{{Base: {{}}, Other: {{gain: {gain}}}, Wild: {{gain: 1, size: 2}}}}"
    spec = f"variants: {variants}\nseeds: 3\nreport: {{test: paired}}"
    snapshot, _ = made_up(tmp_path, spec, metrics)
    assert rows_of(snapshot)["Other"]["verdict"] == verdict
    best, loser = ("Other", "Base")[::gain]
    assert standings(snapshot) == {best: "best", loser: None, "Wild": "tied"}


def test_a_mistyped_metric_is_named_once(tmp_path):
    spec = f"{FOUR}report: {{metrics: [test_scor], maximize: [test_scor]}}"
    assert text_of(made_up(tmp_path, spec, noisy)[0]).count("no finished trial reports") == 1


def test_the_note_says_how_many_seeds_would_settle_it(tmp_path):
    def metrics(config, seed, _):
        return {"test_score": config["gain"] * (1 + (-1, 0, 1)[seed])}

    text = text_of(made_up(tmp_path, "variants: {A: {}, B: {gain: 1}}\nseeds: 3", metrics)[0])
    # A gap of one sd has a power of 80% from 10 pairs on.
    power = [stats.nct.sf(stats.t.isf(0.025, n - 1), n - 1, n**0.5) for n in (9, 10)]
    assert power[0] < 0.8 < power[1] and "about 10 seeds would probably settle" in text


def test_with_one_seed_there_is_no_verdict(tmp_path):
    row = rows_of(made_up(tmp_path, "variants: {A: {}, B: {gain: 9}}")[0])["B"]
    assert [row[key] for key in ("verdict", "p", "low", "high")] == [None] * 4


def test_a_variant_that_lost_seeds_is_not_ranked(tmp_path):
    spec = "variants: {Fragile: {gain: 5}, Sound: {}, Far: {gain: -80}}\nseeds: 5"
    snapshot, _ = made_up(
        tmp_path, spec, noisy, lambda config, seed: "failed" if config["gain"] > 0 < seed else None
    )
    assert standings(snapshot) == {"Fragile": "unranked", "Sound": "best", "Far": None}
    assert "are not ranked" in text_of(snapshot)


def test_a_seed_that_all_lost_stops_no_ranking(tmp_path):
    snapshot, _ = made_up(tmp_path, FOUR, noisy, lambda _, seed: None if seed else "failed")
    assert standings(snapshot)["Up"] == "best"


@pytest.mark.parametrize(("gain", "verdict"), [(1, "undecided"), (40, "better")])
@pytest.mark.parametrize("test", ["moderated", "paired"])
def test_equal_differences_count_as_a_step_apart(tmp_path, gain, verdict, test):
    spec = f"variants: {{A: {{}}, B: {{gain: {gain}}}}}\nseeds: 3\nreport: {{test: {test}}}"
    snapshot, _ = made_up(tmp_path, spec, lambda c, seed, _: {"test_score": c["gain"] + seed})
    row, expected = rows_of(snapshot)["B"], stats.ttest_1samp(gain + np.array([-1, -1, 2]) / 3, 0)
    assert row["p"] == pytest.approx(expected.pvalue)
    assert row["verdict"] == verdict


def test_a_count_of_parameters_has_no_spread_and_no_test(tmp_path):
    def metrics(config, seed, _):
        return noisy(config, seed, _) | {"parameters": 2474 * config["size"]}

    spec = "variants: {A: {}, B: {size: 2}}\nseeds: 3\n"
    snapshot, _ = made_up(
        tmp_path, spec + "report: {metrics: parameters, minimize: parameters}", metrics
    )
    assert "A 2474* B 4948 *: the best variant. Mean" in text_of(snapshot)
    row = rows_of(snapshot, "parameters")["B"]
    assert [row[key] for key in ("diff", "p", "verdict")] == [2474, None, None]


def test_each_metric_has_its_digits_scale_and_unit(tmp_path):
    layout = """report: {metrics: [test_score, other], digits: {test_score: 0, other: 4},
      scale: {test_score: 100}, unit: {test_score: "%"}}"""
    snapshot, _ = made_up(tmp_path, FOUR + layout, noisy)
    (table,), score = Report(snapshot).values.tables, rows_of(snapshot)["Up"]
    assert table.heads == [("test_score (%)",), ("other",)] and score["mean"] < 100
    assert [(text.value, text.sd) for text in table.rows[2].texts] == [
        (f"{100 * score['mean']:.0f}", f"{100 * score['sd']:.0f}"),
        (f"{score['mean'] - 80:.4f}", f"{score['sd']:.4f}"),
    ]


FOLDS = "variants: {A: {}, B: {gain: 1}}\ngrid: {size: [1, 2, 3, 4, 5]}\n"


def by_fold(config, seed, _):
    own = random.Random(f"{config['gain']} {config['size']}").gauss(0, 2)
    return {"test_score": 10 * config["size"] + config["gain"] + own + seed}


@pytest.mark.parametrize("seeds", [1, 3])
def test_replicates_get_nadeau_and_bengios_interval(tmp_path, seeds):
    spec = f"{FOLDS}seeds: {seeds}\nreport: {{replicates: [size]}}"
    snapshot, store = made_up(tmp_path, spec, by_fold)
    one, other = rows_of(snapshot).values()
    differences = np.subtract(other["values"], one["values"])[:5]
    reach = stats.t.isf(0.025, 4) * np.sqrt((1 / 5 + 1 / 4) * differences.var(ddof=1))
    assert (other["grid"], other["n"]) == ({}, 5 * seeds)
    assert [other["low"], other["high"]] == pytest.approx(
        differences.mean() + reach * np.array([-1, 1])
    )
    assert "cover size too" in text_of(snapshot) and "conditional" not in text_of(snapshot)
    assert len(render(snapshot, "csv", store).splitlines()) == 3


def test_a_seed_that_lacks_a_fold_is_left_out(tmp_path):
    spec = FOLDS + "seeds: 2\nreport: {replicates: size}"
    snapshot, _ = made_up(
        tmp_path,
        spec,
        by_fold,
        lambda c, s: "failed" if (c["gain"], c["size"], s) == (1, 1, 0) else None,
    )
    assert [row["n"] for row in rows_of(snapshot).values()] == [10, 5]


def test_replicates_cover_what_a_seed_does_to_every_fold():
    rng = np.random.default_rng(0)
    found = contrasts(rng.normal(0, 3, (4000, 5, 1)) + rng.normal(0, 1, (4000, 5, 5)))
    assert 0.93 < np.mean(np.abs(found.mean) < found.reach()) < 0.99


def test_many_like_cells_get_nearly_the_pooled_variance():
    values = np.random.default_rng(0).normal(0, 2, (400, 3, 1))
    groups = np.arange(400).reshape(-1, 4).tolist()
    found = Family(values, groups, Rules()).against([(g[1], g[0]) for g in groups]).found
    assert np.median(found.variance) == pytest.approx(8, rel=0.15) and np.median(found.df) > 20


def test_the_best_of_equal_variants_is_not_tested_as_if_picked_beforehand():
    rng, table, wrong = np.random.default_rng(0), simulation.with_gap(0, (1, 7)), 0
    for _ in range(400):
        values = table.draw(rng, simulation.NOISES["equal"], 10)
        wrong += table.wrong_mark(Family(values, table.groups, Rules(shared=False)), values)
    assert wrong <= 20


@pytest.mark.slow
@pytest.mark.parametrize("noise", ["equal", "unequal", "real spreads", "skewed", "discrete"])
def test_error_rates_and_coverage_with_three_seeds(noise):
    verdicts, marks, covered = simulation.errors(simulation.NOISES[noise], 3, 600)
    assert max(verdicts, marks) <= 0.05 and covered >= 0.93


@pytest.mark.slow
def test_half_of_all_gaps_of_three_sd_are_found_with_three_seeds():
    assert simulation.power(simulation.with_gap(3), 3, Rules(), 400)[0] >= 0.5
