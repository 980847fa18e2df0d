import csv
import io
import itertools
import json
import random

import numpy as np
import pytest

from engine.api.best import best_spec
from engine.method import InputError
from engine.statistics.effects import shapley_weights
from engine.tables import FORMATS, arrow_table, render
from engine.tables.figures import drawings
from engine.tables.report import Report
from tests.programs import needs, typeset
from tests.tables.made_up import made_up, plan_for

ABLATE = """config: {gain: 1, rate: 1, size: 1}
seeds: 4
ablate:
  components: {A: {gain: 0}, B: {rate: 0}, C: {size: 0}}
"""
FACTORIAL = ABLATE + "  design: factorial\n"


def planted(config, seed, _):
    """A is worth 3 and B 1, and together 2 more. C is worth nothing."""
    a, b = config["gain"], config["rate"]
    own = random.Random(f"{sorted(config.items())} {seed}").gauss(0, 0.2)
    score = 70 + 3 * a + b + 2 * a * b + 5 * seed + own
    return {"test_score": score, "val_score": score - config["lr"]}


@pytest.mark.parametrize(
    ("design", "lacking"),
    [
        ("leave_one_out", ["A", "B", "C"]),
        ("add_one", ["A, B", "A, C", "B, C", "A, B, C"]),
        ("cumulative", ["C", "B, C", "A, B, C"]),
        ("[cumulative, leave_one_out]", ["A", "B", "C", "B, C", "A, B, C"]),
        ("factorial", ["A", "B", "C", "A, B", "A, C", "B, C", "A, B, C"]),
    ],
)
def test_a_design_makes_its_variants(tmp_path, design, lacking):
    spec = ABLATE + "variants: {Other: {lr: 1}}"
    sweep = plan_for(tmp_path, spec, sets=[f"ablate.design={design}"])[0].sweep
    assert [cell.variant for cell in sweep.cells] == [
        "Full",
        *(f"w/o {x}" for x in lacking),
        "Other",
    ]
    assert sweep.baseline == "Full" and sweep.name != "spec"
    for cell, names in zip(sweep.cells[1:], lacking, strict=False):
        config = cell.config({})
        assert [config.gain, config.rate, config.size] == [name not in names for name in "ABC"]


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (
            "ablate: {components: {A: {gain: 0}, B: {gain: 2}}}",
            r"A \(.*\) and B set gain differently",
        ),
        ("ablate: {components: {A: {kind: 0}, B: {kind.x: 2}}}", "set kind differently"),
        ("ablate: {components: {A: {}}}", "settings that remove A"),
        ("ablate: {components: {A: {gian: 0}}}", "Did you mean 'gain'"),
        ("ablate: {components: [A, B]}", "should be a mapping"),
        ("ablate: {design: factorial}", "needs `components:`"),
        ("ablate: {components: {A: {gain: 0}}, design: loo}", "leave_one_out"),
        ("ablate: {components: {A: {gain: 0}}}\nvariants: {Full: {}}", "variant 'Full' too"),
        ("ablate: {components: {A: {gain: 0}}}\ngrid: {gain: [1, 2]}", "Keep it in one place"),
        ("ablate: {components: {A: {gain: 0}}}\nbaseline: Ful", "Did you mean 'Full'"),
        ("components: {A: {gain: 0}}", "under `ablate:`"),
    ],
)
def test_mistakes_name_their_line(tmp_path, lines, message):
    with pytest.raises(InputError, match=rf"spec.yaml:\d.*{message}"):
        plan_for(tmp_path, lines)


@pytest.fixture(scope="module")
def factorial(tmp_path_factory):
    spec = FACTORIAL + "variants: {Other: {lr: 1}}"
    return made_up(tmp_path_factory.mktemp("factorial"), spec, planted)


def test_tables_have_check_marks_and_the_difference(factorial):
    snapshot, store = factorial
    (table,) = Report(snapshot).values.tables
    assert table.heads == [("A",), ("B",), ("C",), ("test_score",), ("Δ",)]
    lines = {row.stubs[0]: [text.value for text in row.texts] for row in table.rows}
    (row,) = [r for r in arrow_table(snapshot).to_pylist()[::2] if r["variant"] == "w/o A, C"]
    assert lines["w/o A, C"] == ["–", "✓", "–", f"{row['mean']:.2f}", f"{row['diff']:+.2f}"]
    assert row["components"] == {"A": False, "B": True, "C": False}
    assert (lines["Full"][:3], lines["Other"][:3]) == (["✓"] * 3, [""] * 3)
    for format in ("text", "md"):
        assert render(snapshot, format, store).count("✓") == 12
    lines = list(csv.DictReader(io.StringIO(render(snapshot, "csv", store))))
    assert [lines[2][name] for name in ("variant", "A", "B")] == ["w/o A", "–", "✓"]


@needs("pdflatex", "pdftotext")
def test_check_marks_compile_alone_and_in_a_paper_without_amssymb(factorial, tmp_path):
    source = render(factorial[0], "tex", factorial[1])
    assert "w/o A, B" in typeset(tmp_path, source) and source.count(r"\surd") == 12
    (tmp_path / "table.tex").write_text(source)
    paper = r"\documentclass{article}\usepackage{booktabs,graphicx}"
    assert (
        typeset(tmp_path, paper + r"\begin{document}\input{table}\end{document}").count("√") == 12
    )


def test_planted_effects_are_recovered(factorial):
    rows = json.loads(render(factorial[0], "json", None, effects=True))
    found = {"".join(row["term"]): row for row in rows if row["metric"] == "test_score"}
    expected = {"A": 4, "B": 2, "C": 0, "AB": 2, "AC": 0, "BC": 0}
    assert {term: row["effect"] for term, row in found.items()} == pytest.approx(expected, abs=0.3)
    assert all(found[t]["ci_low"] < expected[t] < found[t]["ci_high"] for t in ("A", "B", "AB"))
    assert all(found[term]["ci_low"] > 0 for term in ("A", "B", "AB"))
    means = {r["variant"]: r["mean"] for r in arrow_table(factorial[0]).to_pylist()[::2]}
    total = sum(found[term]["shapley"] for term in "ABC")
    assert total == pytest.approx(means["Full"] - means["w/o A, B, C"])
    assert "shapley" not in found["AB"] and found["A"]["grid"] == {}


def test_shapley_values_average_over_every_order():
    present = np.array(list(itertools.product([False, True], repeat=4)))
    scores = np.random.default_rng(0).random(16)
    worth = {frozenset(np.flatnonzero(has)): s for has, s in zip(present, scores, strict=True)}
    for one in range(4):
        before = [frozenset(o[: o.index(one)]) for o in itertools.permutations(range(4))]
        expected = np.mean([worth[some | {one}] - worth[some] for some in before])
        assert shapley_weights(present, one) @ scores == pytest.approx(expected)


@pytest.mark.parametrize("format", sorted({*FORMATS} - {"json", "html"}))
def test_effects_come_in_each_format(factorial, format):
    text = render(factorial[0], format, factorial[1], effects=True)
    assert "hapley" in text and "w/o" not in text


def test_the_effects_figure_draws_the_effects(factorial):
    report = Report(factorial[0])
    (drawing,) = [d for d in drawings(report, factorial[1], []) if d.name == "effects-test_score"]
    points = [line.get_xdata()[0] for line in drawing.draw().axes[0].lines[2::2]]
    assert points[:6] == [found.effect.mean for found in report.effects]


def test_effects_use_the_seeds_that_all_have_at_each_grid_point(project):
    def fate(config, seed):
        return "failed" if (config["gain"], config["lr"], seed) == (0, 1, 3) else None

    made_up(project.folder, FACTORIAL + "grid: {lr: [0, 1]}", planted, fate)
    rows = [row for row in project.report("spec", "--effects") if row["term"] == ["A"]][:2]
    assert [(row["grid"], row["n"]) for row in rows] == [({"lr": 0}, 4), ({"lr": 1}, 3)]
    assert rows[1]["effect"] == pytest.approx(4, abs=0.3)


def test_effects_need_a_factorial_design(project):
    made_up(project.folder, ABLATE, planted)
    assert "design: factorial" in project.invoke("report", "spec", "--effects", code=2).stderr


def test_the_best_configs_keep_their_ablation(tmp_path):
    snapshot, store = made_up(tmp_path, ABLATE + "search: {space: {lr: [0.1, 0.2]}}", planted)
    (final := tmp_path / "final.yaml").write_text(best_spec(snapshot, store, (), None, None, final))
    plan, _ = plan_for(tmp_path, final)
    assert [planned.keys for planned in plan.cells] == [cell.keys for cell in snapshot.sweep.cells]
    assert "ablate:" in final.read_text() and "variants:" not in final.read_text()
