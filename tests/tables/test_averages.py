"""The reference values are rliable's, from `get_interval_estimates` with `aggregate_iqm`."""

import csv
import io

import numpy as np
import pytest

from engine.method import InputError
from engine.statistics.aggregates import interquartile_mean, percentile_interval, resampled_iqms
from engine.tables import render
from engine.tables.report import Report
from tests.tables.made_up import made_up, plan_for

TASKS = "variants: {A: {}, B: {gain: 1}}\ngrid: {size: [0, 1, 2]}\n"
BOUNDS = "{test_score: {0: [0, 1], 1: [0, 2], 2: [1, 5]}}"


def score(seed, task, gain=0):
    return (7 * seed + 3 * task**2 + gain * seed**2) % 11 / 10 + task / 4 + gain / 5


def matrix(runs, tasks, gain=0):
    return np.array([[score(seed, task, gain) for task in range(tasks)] for seed in range(runs)])


def swept(folder, averages, seeds=5, more=""):
    def metrics(config, seed, progress):
        return dict.fromkeys(
            ("val_score", "test_score"), score(seed, config["size"], config["gain"])
        )

    report = f"seeds: {seeds}\nreport: {{averages: {{size: {averages}}}, {more}}}"
    return made_up(folder, TASKS + report, metrics)


def averages_in(snapshot):
    return [entry for entry in Report(snapshot).entries if entry.is_average]


@pytest.mark.parametrize(
    ("shape", "iqm", "interval"),
    [((5, 3), 0.76111111, (0.56667, 0.97778)), ((10, 7), 1.23611111, (1.14583, 1.32917))],
)
def test_the_iqm_and_its_interval_are_rliables(shape, iqm, interval):
    assert interquartile_mean(matrix(*shape)) == pytest.approx(iqm)
    found = percentile_interval(resampled_iqms(matrix(*shape)))
    assert found == pytest.approx(interval, abs=0.005)
    assert found == percentile_interval(resampled_iqms(matrix(*shape)))


def test_an_iqm_has_differences_of_its_own_and_no_verdict(tmp_path):
    snapshot, store = swept(tmp_path, "{IQM: {statistic: iqm}}")
    a, b = averages_in(snapshot)
    mean, _, low, high, _ = b.difference
    assert (mean, low, high) == pytest.approx((0.11667, -0.19444, 0.43333), abs=0.012)
    assert b.difference.mean == b.mean - a.mean
    assert (b.sd, b.difference.p, b.verdict, a.standing, b.standing) == (None,) * 5
    assert "0.761 [0.567, 0.978]" in render(snapshot, "text", store)
    lines = csv.DictReader(io.StringIO(render(snapshot, "csv", store)))
    line = next(line for line in lines if line["statistic"] == "iqm")
    assert [float(line[k]) for k in ("mean", "iqm_low", "iqm_high")] == [a.mean, *a.interval]


def test_one_seed_gives_no_interval(tmp_path):
    a, b = averages_in(swept(tmp_path, "{IQM: {statistic: iqm}}", seeds=1)[0])
    assert (a.mean, a.interval, b.difference.low) == (pytest.approx(0.38333333), None, None)


def test_a_normalised_mean_is_unscaled_and_tested_by_itself(tmp_path):
    from scipy.stats import ttest_rel

    more = "scale: 100, margin: 50, metrics: [test_score, val_score]"
    snapshot, _ = swept(tmp_path, f"{{Mean: all, N: {{bounds: {BOUNDS}}}}}", more=more)
    a, b = (entry for entry in averages_in(snapshot) if entry.is_normalised)
    wanted = [((matrix(5, 3, gain) - [0, 0, 1]) / [1, 2, 4]).mean(axis=1) for gain in (0, 1)]
    assert np.allclose([a.values, b.values], wanted)
    assert b.difference.p == pytest.approx(ttest_rel(*wanted).pvalue) and b.verdict != "equivalent"
    plain = averages_in(swept(tmp_path, "{Mean: all}", more=more)[0])
    assert [e for e in averages_in(snapshot) if not e.is_normalised] == plain


@pytest.mark.parametrize(
    ("average", "cause"),
    [
        ("{bounds: {m: {0: [0, 1]}}}", "m has no bounds for 1, 2"),
        ("{of: [0], bounds: {m: {0: [1, 1]}}}", "the lower number first"),
        ("{statistic: median}", "'mean' or 'iqm'"),
        ("{statistics: iqm}", "Did you mean"),
    ],
)
def test_mistakes_are_refused_at_their_line(tmp_path, average, cause):
    with pytest.raises(InputError, match=f"spec.yaml:6: .*{cause}"):
        plan_for(tmp_path, TASKS + f"report:\n  averages:\n    size: {{N: {average}}}")
