import csv
import io
import json

import pytest

from engine.method import InputError
from engine.tables import arrow_table, render
from engine.tables.choices import on_edge
from engine.tables.numbers import alike
from engine.tables.report import Report
from tests.tables.made_up import made_up, plan_for

TWO = "variants: {A: {}, B: {gain: 5}}\nseeds: 2\n"
GRID = TWO + "grid: {rate: [0.1, 0.2], size: [1, 2]}\n"


def text_of(*arguments, **options):
    snapshot, store = made_up(*arguments, **options)
    return " ".join(render(snapshot, "text", store).split())


def tables_of(*arguments, **options):
    return Report(made_up(*arguments, **options)[0]).values.tables


def test_rows_columns_labels_and_order_follow_the_spec(tmp_path):
    layout = """report:
      {rows: [rate, variant], columns: [metric], metrics: [test_score, val_score], order: [B],
       percent: [rate], labels: {test_score: Test, A: Ours}, title: Mine, digits: 1}"""
    first, second = tables_of(tmp_path, GRID + layout)
    assert (first.caption, second.caption) == ("Mine (size = 1)", "Mine (size = 2)")
    assert first.heads == [("Test",), ("val_score",)]
    stubs = [(rate, variant) for rate in ("10%", "20%") for variant in ("B", "Ours")]
    assert [row.stubs for row in first.rows] == stubs
    rows = arrow_table(made_up(tmp_path, GRID)[0]).to_pylist()
    wanted = ("A", {"rate": 0.2, "size": 2}, "test_score")
    (mean,) = [r["mean"] for r in rows if (r["variant"], r["grid"], r["metric"]) == wanted]
    assert second.rows[3].texts[0].value == f"{mean:.1f}"


@pytest.mark.parametrize(
    "spec",
    [
        "seeds: 1",
        "grid: {rate: [0.1, 0.2]}",
        TWO + f"grid: {{size: {list(range(1, 13))}}}",
        GRID + "report: {columns: [rate, size, variant, metric], metrics: [val_score, test_score]}",
        GRID + "report: {rows: [], columns: []}",
        GRID + "exclude: [{variant: A, rate: 0.1}]",
        TWO + "grid: {metric: {near: {}, far: {size: 2}}}\nreport: {rows: [metric]}",
    ],
)
def test_every_mean_is_shown_within_100_columns(tmp_path, spec):
    snapshot, store = made_up(tmp_path, spec)
    text = render(snapshot, "text", store)
    assert max(map(len, text.splitlines())) <= 100
    rows = [row for row in arrow_table(snapshot).to_pylist() if row["metric"] == "test_score"]
    assert len(rows) == len(snapshot.sweep.cells)
    assert all(f"{row['mean']:.2f}" in text for row in rows)


@pytest.mark.parametrize(("size", "shown"), [(0.0012, "0.00126"), (1.2e-9, "1.260e-09")])
def test_small_numbers_keep_their_digits(tmp_path, size, shown):
    text = text_of(tmp_path, TWO, lambda config, seed, _: {"test_score": size * (1 + seed / 10)})
    assert f"{shown} ±" in text


def test_failed_blocked_and_missing_seeds_are_told_apart(tmp_path):
    spec = """
    variants: {A: {}, B: {method: "made.py:student"}, C: {gain: 1}, D: {gain: 2}}
    seeds: 3
    """
    fates = {(0, 1): "failed", (1, 2): "missing"} | {(2, seed): "failed" for seed in range(3)}
    text = text_of(tmp_path, spec, fate=lambda config, seed: fates.get((config["gain"], seed)))
    assert "Failed: A (seed 1); D (seeds 0, 1, 2)." in text
    assert "Blocked by a failed trial upstream: B (seed 1)." in text
    assert "Missing (not trained yet): C (seed 2)." in text
    assert "D failed" in text and "(n=2)" in text and "(n=1)" in text


@pytest.mark.parametrize("format", ["text", "md", "tex", "csv", "html"])
def test_a_sweep_with_no_result_yet_still_reports(tmp_path, format):
    snapshot, store = made_up(tmp_path, GRID, fate=lambda config, seed: "missing")
    assert "missing" in render(snapshot, format, store)
    assert render(snapshot, "json", store) == "[]" and arrow_table(snapshot).num_rows == 0


def test_searches_show_choice_budget_edge_and_failure(tmp_path):
    spec = TWO + "search: {space: {lr: {low: 0.4, high: 0.8, step: 0.2}}, trials: 5}"
    text = text_of(tmp_path, spec, fate=lambda config, seed: "failed" if config["gain"] else None)
    assert "B failed" in text and "B (every suggestion failed)" in text
    assert "budget of 5 suggestions" in text and "3 / 5 (3 failed)" in text
    assert "‡ Warning: the winner is on the edge of its range (lr in 1 of 2" in text


@pytest.mark.parametrize(
    ("values", "edges", "inside"),
    [
        ({"low": 0.05, "high": 0.95, "step": 0.05}, [0.05, 0.95], [0.1, 0.9]),
        ({"low": 0, "high": 1, "step": 0.3}, [0, 0.9], [0.3, 0.6]),
        ({"low": 1, "high": 100, "integer": True}, [1, 100], [2, 99]),
        ({"low": 1e-5, "high": 0.1, "log": True}, [1.2e-5, 0.09], [1e-4, 0.01]),
        ({"values": [0.3, 0.1, 0.2]}, [0.1, 0.3], [0.2]),
        ({"values": ["a", "b", "c"]}, [], ["a", "c"]),
    ],
)
def test_edges(values, edges, inside):
    assert [value for value in (*edges, *inside) if on_edge(value, values)] == edges


def test_an_unknown_axis_is_refused_before_training(tmp_path):
    with pytest.raises(InputError, match=r"spec.yaml:5.*'rat'.*Known: variant, rate, size, metric"):
        plan_for(tmp_path, GRID + "report: {rows: [rat]}")
    with pytest.raises(InputError, match="placed twice"):
        plan_for(tmp_path, GRID + "report: {rows: [rate], columns: [rate]}")


def test_a_profile_may_remove_an_axis_that_the_layout_names(tmp_path):
    spec = GRID + "report: {columns: [size]}\nprofiles: {small: {grid: {size: null}}}"
    (table,) = tables_of(tmp_path, spec, profile="small")
    assert sum(len(row.texts) for row in table.rows) == 4


def test_a_mistaken_layout_costs_a_warning_and_not_the_table(tmp_path):
    snapshot, store = made_up(tmp_path, GRID + "report: {metrics: [tset_score]}")
    snapshot.sweep.spec["report"] |= {"digits": "many", "future": 1, "rows": ["gone"]}
    text = " ".join(render(snapshot, "text", store).split())
    assert "'tset_score'. Did you mean 'test_score'? Known: val_score, test_score." in text
    assert "report.digits is ignored" in text and text.count("±") > 8


def test_arrow_copes_with_any_grid(tmp_path):
    spec = "grid: {kind: [true, 1.5, text, null, [1, a], .inf], rate: [0, 0.5], size: [1]}"
    snapshot, store = made_up(tmp_path, spec, lambda config, seed, _: {"test_score": 1.0})
    grids = arrow_table(snapshot)["grid"].to_pylist()
    assert [g["kind"] for g in grids[::2]] == ["true", "1.5", "text", None, '[1, "a"]', "Infinity"]
    assert [(g["rate"], g["size"]) for g in grids[:2]] == [(0, 1), (0.5, 1)]
    assert len(json.loads(render(snapshot, "json", store), parse_constant=pytest.fail)) == 12


def test_csv_has_the_unrounded_rows_and_what_is_lacking(tmp_path):
    snapshot, store = made_up(
        tmp_path, TWO, fate=lambda config, seed: "failed" if config["gain"] and seed else None
    )
    lines = list(csv.DictReader(io.StringIO(render(snapshot, "csv", store))))
    assert [float(line["mean"]) for line in lines] == arrow_table(snapshot)["mean"].to_pylist()
    assert (lines[-1]["seeds"], lines[-1]["lacking"]) == ("[0]", "seed 1 failed")


@pytest.mark.parametrize("format", ["text", "md", "tex", "csv", "html"])
def test_caveats_travel_with_the_table(tmp_path, format):
    snapshot, store = made_up(tmp_path, "seeds: 2\nconfig: {epochs: 1}")
    snapshot.sweep.cells[0].caveats.append("Take care.")
    assert "Take care." in render(snapshot, format, store)


def test_a_column_of_chosen_values_has_one_number_of_places():
    for column, texts in (
        ([0.3, 0.35, "auto"], ["0.30", "0.35", "auto"]),
        ([91.0, 90.254], ["91.00", "90.25"]),
        ([0.01, 2.5e-6], ["1.000e-02", "2.500e-06"]),
    ):
        assert list(map(alike(column), column)) == texts


def test_a_declared_metric_that_no_trial_reports_is_no_typo(tmp_path):
    spec = "seeds: 1\nreport: {curves: [test_score, precision, precison], scale: {precision: 100}}"
    snapshot, store = made_up(tmp_path, spec)
    snapshot.sweep.cells[0].directions["precision"] = "maximize"
    text = render(snapshot, "text", store)
    assert "reports 'precison'" in text and "reports 'precision'" not in text
