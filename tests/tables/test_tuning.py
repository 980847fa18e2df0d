"""Best scores against compute: the band's maths, the figure and the notes."""

from itertools import accumulate

import numpy as np
import pytest
from scipy import stats

from engine.statistics.tuning import CONFIDENCE, median_best_band
from engine.tables import render
from engine.tables.figures import drawings
from engine.tables.figures.tuning import band_of
from engine.tables.report import Report
from engine.tables.tuning import progress_of
from tests.tables.made_up import made_up, scores

SPEC = """
variants: {A: {}, B: {gain: 1}, C: {lr: 0.3}}
seeds: 3
search: {space: {lr: {low: 0, high: 2}}, %s}
"""


def tuning(snapshot, store, notes=None):
    found = drawings(Report(snapshot), store, [] if notes is None else notes)
    return next((drawing for drawing in found if drawing.name == "tuning"), None)


def words(snapshot, store):
    return " ".join(render(snapshot, "text", store).split())


@pytest.mark.parametrize("count", [1, 5, 20, 101])
def test_the_band_is_scipys_interval_for_that_quantile(count):
    sample, draws = np.random.default_rng(count).normal(size=count), np.arange(1, count + 1)
    for k, low, high in zip(draws, *median_best_band(sample, draws), strict=True):
        theirs = stats.quantile_test(sample, p=0.5 ** (1 / k)).confidence_interval(CONFIDENCE)
        assert low == np.nan_to_num(theirs.low, nan=-np.inf)
        assert high == np.nan_to_num(theirs.high, nan=np.inf)


@pytest.mark.parametrize("lost", [0, 0.3])
def test_the_band_covers_the_median_of_simulated_searches(lost):
    random, draws = np.random.default_rng(0), np.array([1, 2, 5, 10, 40])

    def sample(*shape):
        return np.where(random.random(shape) < lost, -np.inf, -random.lognormal(size=shape))

    truth = np.median(np.maximum.accumulate(sample(100_000, 40), axis=1), axis=0)[draws - 1]
    low, high = np.array([median_best_band(one, draws) for one in sample(3000, 40)]).swapaxes(0, 1)
    covered = ((low <= truth) & (truth <= high)).mean(axis=0)
    assert (covered > CONFIDENCE).all() and (covered[:-1] < 0.92).all()  # the last has an open end


@pytest.mark.parametrize("goal, best", [("maximize", max), ("minimize", min)])
def test_the_line_is_the_best_score_so_far(tmp_path, goal, best):
    spec = SPEC % "trials: 20, sampler: random" + f"{goal}: val_score"
    snapshot, store = made_up(tmp_path, spec)
    drawing = tuning(snapshot, store)
    (panel,) = drawing.draw().axes
    for line, cell in zip(panel.lines, snapshot.sweep.cells[:2], strict=True):
        x, y = line.get_data()
        wanted = list(accumulate((s.value for s in cell.search.suggestions), best))
        assert [y[np.searchsorted(x, n, "right") - 1] for n in range(1, 21)] == wanted
        at, worse, better = band_of(progress_of(cell))
        assert at[-1] == x[-1] == 20 and better[-1] == wanted[-1]
        assert list(map(best, worse, better)) == list(better) != list(worse)
    assert "80% interval" in drawing.caption and "independent" not in drawing.caption
    assert "Not searched: C." in drawing.caption
    assert "Full trainings that a cell's search asked for: A 20; B 20." in words(snapshot, store)
    assert drawing.files("png", dpi=40)[0].startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "search", ["trials: 12", "trials: 12, sampler: random, pruner: median", "budget: 12"]
)
def test_a_band_of_dependent_draws_claims_no_level(tmp_path, search):
    assert "needs independent draws" in tuning(*made_up(tmp_path, SPEC % search)).caption


def test_failed_suggestions_cost_compute_and_lower_the_band(tmp_path):
    def fate(config, seed):
        return "failed" if config["lr"] > 1 else None

    snapshot, _ = made_up(tmp_path, SPEC % "trials: 20, sampler: random", fate=fate)
    progress = progress_of(snapshot.sweep.cells[0])
    completed = [score for score in progress.scores if np.isfinite(score)]
    at, worse, _ = band_of(progress)
    assert progress.total == 20 > len(completed)
    assert (worse[:3] < median_best_band(np.array(completed), at[:3])[0]).all()


def test_a_bad_first_score_is_left_off_the_axis(tmp_path):
    snapshot, store = made_up(tmp_path, SPEC % "trials: 20")
    search = snapshot.sweep.cells[0].search
    search.suggestions[0].value = -1000
    low, high = tuning(snapshot, store).draw().axes[0].get_ylim()
    assert 0 < low < search.suggestions[search.winner].value < high


@pytest.mark.parametrize(
    "number, gain, is_told", [(7, 50, True), (6, 50, True), (5, 50, False), (7, 0.01, False)]
)
def test_a_late_gain_beyond_the_seeds_spread_is_told(tmp_path, number, gain, is_told):
    snapshot, store = made_up(tmp_path, SPEC % "trials: 8")
    for cell in snapshot.sweep.cells[:2]:
        for suggestion in cell.search.suggestions:
            suggestion.value = 1.0
    snapshot.sweep.cells[0].search.suggestions[number].value += gain
    warning = "still improving in the last quarter of its search: A (by 50). A larger"
    for text in (words(snapshot, store), tuning(snapshot, store).caption):
        assert (warning in text) == ("still improving" in text) == is_told


def test_the_caption_says_when_a_winner_is_on_the_edge(tmp_path):
    spec = "search: {space: {gain: [0, 10, 20]}, trials: 3}"
    assert "edge of its range (gain in 1 of 1" in tuning(*made_up(tmp_path, spec, scores)).caption


def test_a_record_without_its_compute_gets_a_note_and_no_figure(tmp_path):
    snapshot, store = made_up(tmp_path, SPEC % "trials: 4")
    for cell in snapshot.sweep.cells:
        cell.spent = None
    assert tuning(snapshot, store, notes := []) is None
    assert "Run the sweep again" in notes[0] and "Full trainings" not in words(snapshot, store)
