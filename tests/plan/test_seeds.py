"""Adaptive seeds."""

import json
import random

import pytest
from scipy import stats

from benchmarks import statistics as simulation
from engine.method import InputError
from engine.spec.seeds import AdaptiveSeeds
from engine.tables import render
from tests.driver import drive, with_toy
from tests.tables.made_up import made_up, plan_for

VARIANTS = "variants: {Base: {}, Far: {gain: 50}, Calm: {size: 2}, Noisy: {size: 3}}\n"
SPEC = VARIANTS + "seeds: {min: 3, max: 20, within: 0.5}\n"


def spread(config, seed, progress):
    sd = 5 if config["size"] == 3 else 0.02
    own = random.Random(f"{sorted(config.items())} {seed}").gauss(0, sd)
    return {"val_score": own, "test_score": seed + config["gain"] + own}


def counts(snapshot):
    return [len(cell.keys) for cell in snapshot.sweep.cells]


def test_only_open_differences_get_more_seeds(tmp_path):
    snapshot, _ = made_up(tmp_path, SPEC, spread)
    assert counts(snapshot) == [20, 3, 3, 20] and len(snapshot.results) == 46
    rows = [r for r in json.loads(render(snapshot, "json", None)) if r["metric"] == "test_score"]
    assert [row["verdict"] for row in rows] == [None, "better", "undecided", "undecided"]
    assert rows[2]["high"] - rows[2]["low"] <= 1
    # With 20 seeds little is borrowed, so what widens the interval is the correction for looks.
    low, high = stats.ttest_rel(rows[3]["values"], rows[0]["values"]).confidence_interval()
    assert rows[3]["high"] - rows[3]["low"] > 1.2 * (high - low)
    text = " ".join(render(snapshot, "text", None).split())
    assert "(n=20)" in text and "corrected for 4 looks" in text and "Missing" not in text


def test_neither_stored_results_nor_an_interruption_change_the_outcome(tmp_path):
    (tmp_path / "whole").mkdir()
    whole = made_up(tmp_path / "whole", SPEC, spread)[0].sweep.cells
    cut, _ = made_up(tmp_path, SPEC, spread, lambda _, seed: "missing" if seed == 4 else None)
    assert counts(cut) == [6, 3, 3, 6]
    made_up(tmp_path, SPEC, spread, where=["variant=Noisy"])
    made_up(tmp_path, VARIANTS + "seeds: 8", spread)
    assert [c.keys for c in made_up(tmp_path, SPEC, spread)[0].sweep.cells] == [
        c.keys for c in whole
    ]


def test_a_cell_that_always_fails_gets_no_more(tmp_path):
    snapshot, _ = made_up(tmp_path, SPEC, spread, lambda c, _: "failed" if c["size"] == 3 else None)
    assert counts(snapshot) == [3, 3, 3, 3]


def test_seeds_are_added_after_a_search(tmp_path):
    snapshot, _ = made_up(tmp_path, SPEC + "search: {space: {lr: [0.1, 0.2]}}", spread)
    assert counts(snapshot)[:2] == [20, 3]


def test_a_sweep_trains_round_after_round_in_any_order(project):
    text = """
    method: toy.py:train
    variants: {A: {x: 0.4}, B: {x: 0.6, epochs: 2}, Far: {y: 3}}
    seeds: {min: 2, max: 4}
    """
    spec = with_toy(project, text)
    drive(spec, stop_after=2)
    resumed = drive(spec, slots=3)
    apart = "overrides=[{where: {variant: B}, resources: {timeout: 99}}]"
    assert resumed.values() == drive(spec, "anew", sets=[apart]).values()
    assert counts(resumed.snapshot)[:2] == [4, 4] and resumed.counts.left == 0


@pytest.mark.parametrize(
    ("least", "most", "looks"),
    [(3, 20, [3, 6, 11, 20]), (3, 3, [3]), (2, 3, [2, 3]), (5, 10, [5, 10])],
)
def test_looks(least, most, looks):
    assert AdaptiveSeeds(min=least, max=most).looks == looks


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (VARIANTS + "seeds: {min: 5, max: 3}", "min ≤ max"),
        (VARIANTS + "seeds: {min: 1, max: 3}", "greater than or equal to 2"),
        (VARIANTS + "seeds: {min: 3}", "needs `max:`"),
        (VARIANTS + "seeds: {max: 9, whithin: 1}", "Did you mean 'within'"),
        (VARIANTS + "seeds: many", "A count from 1 up"),
        ("seeds: {max: 9}", "between variants"),
        (SPEC + "grid: {rate: [0, 1]}\nreport: {replicates: rate}", "report.replicates"),
    ],
)
def test_a_mistake_gets_one_message(tmp_path, lines, message):
    with pytest.raises(InputError, match=rf"^\S*spec.yaml:\d.*{message}.*$"):
        plan_for(tmp_path, lines)


@pytest.mark.slow
def test_error_rates_hold_under_the_looks():
    verdicts, marks, covered = simulation.errors(
        simulation.NOISES["unequal"], simulation.ADAPTIVE, 300
    )
    assert max(verdicts, marks) <= 0.05 and covered >= 0.93
