import io
import warnings

import matplotlib
import numpy as np
import pytest

from engine.store import Store
from engine.tables import arrow_table, render, report_artifacts
from engine.tables.figures import drawings
from engine.tables.figures.curves import band
from engine.tables.figures.drawing import Drawing, panelled, style_of
from engine.tables.figures.fonts import fonts_for
from engine.tables.figures.searches import importances_of
from engine.tables.report import Report
from tests.tables.made_up import made_up, scores

SPEC = "variants: {A: {}, B: {gain: 5}}\nseeds: 3\ngrid: {rate: [0.4, 0.1, 0.2]}"


def drawn(snapshot, store):
    return {drawing.name: drawing for drawing in drawings(Report(snapshot), store, [])}


def test_figures_draw_the_tables_numbers(tmp_path):
    snapshot, store = made_up(tmp_path, SPEC)
    figures = drawn(snapshot, store)
    rows = arrow_table(snapshot).to_pylist()
    rows = [row for row in rows if (row["variant"], row["metric"]) == ("B", "test_score")]

    _, *lines = figures["forest-test_score"].draw().axes[0].lines
    assert [list(line.get_xdata()) for line in lines] == [
        numbers for row in rows for numbers in ([row["low"], row["high"]], [row["diff"]])
    ]
    trend = figures["trend-test_score"].draw().axes[0].containers[1].lines[0]
    assert list(zip(*trend.get_data(), strict=True)) == sorted(
        (row["grid"]["rate"], row["mean"]) for row in rows
    )
    for panel, row in zip(figures["curves-test_score"].draw().axes, rows, strict=True):
        assert panel.get_title() == f"rate = {row['grid']['rate']}"
        assert panel.lines[1].get_ydata()[-1] == pytest.approx(row["mean"])
        top = panel.collections[1].get_paths()[0].vertices[:, 1].max()
        assert top == pytest.approx(row["mean"] + row["sd"])


def test_a_band_ends_with_its_shortest_seed_and_bridges_gaps():
    seeds = [{"a": np.array([1, np.nan, 2, 9])}, {"a": np.array([3, 5, 2])}]
    assert np.array(band(seeds, "a", None)) == pytest.approx(
        np.array([[0, 1, 2], [2, 3.25, 2], [2**0.5, 3.5 / 2**0.5, 0]])
    )
    assert np.array(band([*seeds, {}], "a", None)).size == 0


def test_a_long_curve_is_drawn_from_end_to_end_with_fewer_points_and_a_sparse_one_whole():
    steps = np.arange(50_000.0)
    curve = {"often": 2 * steps, "seldom": np.where(steps % 500 == 7, steps, np.nan)}
    x, mean, _ = band([curve, curve], "often", None)
    assert (len(x), x[0], x[-1]) == (1000, 0, 49_999) and (mean == 2 * x).all()
    x, mean, _ = band([curve], "often", "seldom")
    assert list(x) == list(range(7, 50_000, 500)) and (mean == 2 * x).all()


def test_series_differ_without_colour():
    assert len({(style_of(n)["marker"], style_of(n)["linestyle"]) for n in range(12)}) == 12


def test_search_figures_find_the_parameter_that_matters(tmp_path):
    spec = """
    search:
      space: {rate: {low: 0, high: 1}, lr: {low: 0.29, high: 0.31, log: true}, kind: [a, [1], null]}
      trials: 30
      sampler: random
    """
    snapshot, store = made_up(tmp_path, spec, scores)
    (cell,), figures = snapshot.sweep.cells, drawn(snapshot, store)
    shares = importances_of(cell)
    assert max(shares, key=shares.get) == "rate" and sum(shares.values()) == pytest.approx(1)
    points = figures["search-rate"].draw().axes[0].lines
    (ring,) = [point for point in points if point.get_fillstyle() == "none"]
    best = max(suggestion.value for suggestion in cell.search.suggestions)
    assert len(points) == 31 and list(ring.get_xydata()[0]) == [cell.params["rate"], best]
    for name in ("search-kind", "search-lr", "parallel-coordinates", "importances"):
        assert figures[name].files("png", dpi=40)[0].startswith(b"\x89PNG")


def test_without_the_store_the_page_says_why_it_has_no_curves(tmp_path):
    snapshot, _ = made_up(tmp_path, "variants: {A: {}, B: {gain: 1}}")
    html = render(snapshot, "html", Store(str(tmp_path / "elsewhere")))
    assert "No curves are drawn" in html and html.count("<img") == 1


def test_the_artifacts_page_has_failures_compute_and_command(tmp_path):
    spec = "seeds: 3\nconfig: {epochs: 1}"
    snapshot, store = made_up(tmp_path, spec, fate=lambda _, seed: "failed" if seed == 1 else None)
    artifacts = report_artifacts(snapshot, store)
    assert artifacts["table.tex"] == render(snapshot, "tex", store)
    for part in ("it &lt;broke&gt;", "Traceback &lt;x&gt;", "2 trials", "4 s", "sweep spec.yaml"):
        assert part in artifacts["report.html"]


def test_a_scatter_has_each_cells_two_means_in_their_units(tmp_path):
    layout = "{scatter: [val_score, test_score], scale: {val_score: 10}, unit: {val_score: ms}}"
    snapshot, store = made_up(tmp_path, f"variants: {{A: {{}}, B: {{gain: 5}}}}\nreport: {layout}")
    (panel,) = drawn(snapshot, store)["scatter-val_score-test_score"].draw().axes
    means = np.reshape(arrow_table(snapshot)["mean"].to_pylist(), (2, 2)) * [10, 1]
    assert np.array([c.lines[0].get_xydata()[0] for c in panel.containers]) == pytest.approx(means)
    assert (panel.get_xlabel(), panel.get_ylabel()) == ("val_score (ms)", "test_score")


@pytest.mark.skipif(bool(fonts_for("中")[1]), reason="needs a Chinese font: .ci/install-reports")
def test_labels_outside_latin_script_are_drawn(tmp_path):
    snapshot, store = made_up(tmp_path, "variants: {基线: {}, 没有蒸馏: {gain: 1}, Без: {gain: 2}}")
    forest = drawn(snapshot, store)["forest-test_score"]
    with matplotlib.rc_context({"font.family": forest.fonts}), warnings.catch_warnings():
        warnings.filterwarnings("error", "Glyph")
        forest.draw().savefig(io.BytesIO(), format="png", dpi=30)
    assert b"LastResort" not in forest.files("pdf")[0]


def test_a_character_that_no_font_has_is_named(tmp_path):
    snapshot, store = made_up(tmp_path, "variants: {A: {}, \U00016a40: {gain: 1}}")
    list(drawings(Report(snapshot), store, notes := []))
    assert ["No installed font has \U00016a40" in note for note in notes] == [True]


def test_no_panels_title_runs_off_its_figure():
    titles, drawn = ["Noise = symmetric, rate = 0.85", "Noise = pairflip, Rate = 45%"] * 2, []

    def draw():
        drawn.extend(panelled(titles, "Epoch", "Test accuracy", {}))
        drawn[1][1].plot([0.001, 0.002])
        return drawn[0]

    Drawing("", "", draw).files("png", dpi=100)
    assert all(panel.title.get_window_extent().x1 < drawn[0].bbox.x1 for panel in drawn[1])
