import csv
import io
import json
import zipfile
from pathlib import Path

import pytest

from engine.api.reporting import laid_out
from engine.api.tagging import freeze
from engine.method import InputError
from engine.store import Snapshot
from engine.tables import arrow_table, render
from engine.tables.page import as_html
from engine.tables.report import Report
from engine.tracking.layout import SNAPSHOT_ARTIFACT
from tests.mirrored import client_of, runs_of, sync
from tests.tables.made_up import made_up, plan_for, scores

TWO = "variants: {A: {}, B: {gain: 5}}\nseeds: 3\n"
MODELS = "grid: {kind: [Linear, DLinear], size: [96, 192]}\nseeds: 2\n"


def lines_of(snapshot):
    table = Report(snapshot).values.tables[0]
    return {row.stubs: [text.plain() for text in row.texts] for row in table.rows}


def test_a_quoted_row_is_marked_everywhere_and_changes_no_other(tmp_path):
    plain, store = made_up(tmp_path, TWO)
    quoted = "report: {quoted: {Earlier work: {test_score: 99.3, source: '<Li> & 50%'}}}"
    snapshot, _ = made_up(tmp_path, TWO + quoted)
    assert lines_of(snapshot) == lines_of(plain) | {("Earlier work (quoted)",): ["99.30"]}
    assert Report(snapshot).sections()[1] == Report(plain).sections()[1]
    *trained, row = json.loads(render(snapshot, "json", store))
    before = json.loads(render(plain, "json", store))
    assert trained == [{**one, "quoted": False, "source": None} for one in before]
    said = {"variant": "Earlier work", "metric": "test_score", "mean": 99.3, "quoted": True}
    assert {k: v for k, v in row.items() if v} == said | {"source": "<Li> & 50%"}
    assert arrow_table(snapshot)["quoted"].to_pylist() == [False] * 4 + [True]
    *_, line = csv.DictReader(io.StringIO(render(snapshot, "csv", store)))
    assert (line["mean"], line["sd"], line["n"], line["quoted"]) == ("99.3", "", "", "true")
    for text, source in (
        (render(snapshot, "text", store), "<Li> & 50%"),
        (render(snapshot, "md", store), "&lt;Li> & 50%"),
        (render(snapshot, "tex", store), r"\& 50\%"),
        (as_html(Report(snapshot), None), "&lt;Li&gt; &amp; 50%"),
    ):
        assert "Earlier work (quoted)" in text and source in " ".join(text.split())


def test_where_models_are_an_axis_a_quoted_row_joins_them(tmp_path):
    report = """report:
      metrics: [val_score, test_score]
      scale: {test_score: 10}
      digits: 1
      averages: {size: {Mean: all}}
      quoted:
        FED:
          - {source: Zeng}
          - {where: {size: 96}, val_score: 1 ± 0.5, test_score: 2 +- 0.1}
          - {where: {size: 192}, val_score: 3}
          - {where: {size: Mean}, test_score: 7}"""
    snapshot, _ = made_up(tmp_path, MODELS + report)
    values, averages = Report(snapshot).values.tables
    assert [row.stubs for row in values.rows] == [("Linear",), ("DLinear",), ("FED (quoted)",)]
    assert [t.plain() for t in values.rows[2].texts] == ["1.0 ± 0.5", "20.0 ± 1.0", "3.0", "–"]
    assert [t.plain() for t in averages.rows[2].texts] == ["2.0", "70.0"]
    last = arrow_table(snapshot).to_pylist()[-1]
    assert (last["grid"], last["source"]) == ({"kind": "FED", "size": 192}, "Zeng")


def test_a_row_that_names_every_axis_stands_under_ours(tmp_path):
    report = """report:
      {rows: [kind], columns: [size],
       quoted: {Paper: {where: {kind: DLinear, size: [96, 192]}, test_score: 5}}}"""
    lines = lines_of(made_up(tmp_path, MODELS + report)[0])
    assert len(lines) == 3 and lines["DLinear", "Paper (quoted)"] == ["5.00", "5.00"]


def test_metrics_may_be_named_like_its_keys(tmp_path):
    def metrics(config, seed, progress):
        return scores(config, seed) | dict.fromkeys(("source", "sd", "where"), 1.0)

    report = "report: {metrics: [source, sd, where], quoted: {Q: {source: 1, sd: 2 ± 1, where: 3}}}"
    assert lines_of(made_up(tmp_path, TWO + report, metrics)[0])["Q (quoted)",] == [
        "1",
        "2 ± 1",
        "3",
    ]


def test_an_unknown_metric_is_warned_of(tmp_path):
    snapshot, _ = made_up(tmp_path, TWO + "report: {quoted: {Q: {test_score: 8, sd: 1}}}")
    unknown, hint = Report(snapshot).advice
    assert "no finished trial reports 'sd'" in unknown and "80.3 ± 0.4" in hint


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("Q: {where: {sise: 96}, m: 1}", "there is no axis 'sise'. Did you mean"),
        ("Q: {where: {size: [96, 97]}, m: 1}", "size is never .* It takes: 96, 192"),
        ("Q: {m: high}", "'high' is not a number"),
        ("Q: {m: true}", "is not a number"),
        ("Q: {m: .nan}", "is not a number"),
        ("Q: {m: 1 ± -1}", "is not a number"),
        ("Q: {source: Li}", "it has no figure"),
        ("Q: [{m: 1}, {where: {size: 96}, m: 2}]", "an earlier entry gives m"),
        ("Q: 80.3", "will not do"),
        ("B: {m: 1}", "already a value of `variant`"),
    ],
)
def test_mistakes_are_refused_at_their_line(tmp_path, row, cause):
    spec = TWO + f"grid: {{size: [96, 192]}}\nreport:\n  quoted:\n    {row}"
    with pytest.raises(InputError, match=rf"spec.yaml:7: report.quoted.*{cause}"):
        plan_for(tmp_path, spec)


def with_rows_from(folder, old, new):
    tagged, store = made_up(folder, old + "\nname: old")
    freeze(tagged, store, "v1")
    snapshot, _ = made_up(folder, new + "\nreport: {rows_from: [old@v1]}")
    return tagged, snapshot, laid_out(snapshot, store, str(folder / "spec.yaml"))


def test_a_tags_rows_are_marked_and_untested(tmp_path):
    old = "variants: {A: {gain: 9}}\nseeds: 2\nselect: best_val\ngrid: {size: [1, 2, 3]}"
    tagged, plain, snapshot = with_rows_from(tmp_path, old, TWO + "grid: {size: [1, 2]}")
    theirs = [f"{text} (n=2)" for text in lines_of(tagged)["1",] + lines_of(tagged)["2",]]
    theirs = [text.replace("*", "").replace("†", "") for text in theirs]
    assert lines_of(snapshot) == lines_of(plain) | {("A (old@v1)",): theirs}
    report = Report(snapshot)
    assert report.sections()[1] == Report(plain).sections()[1]
    assert report.values.notes[-1].endswith("Warning: it differs from this sweep in select.")
    assert "old@v1 has 1 cell outside this table's grid" in report.advice[0]


def test_a_tags_models_join_the_axis_of_models(tmp_path):
    snapshot = with_rows_from(tmp_path, MODELS.replace("DLinear", "Repeat"), MODELS)[2]
    labels = ["Linear", "DLinear", "Linear (old@v1)", "Repeat (old@v1)"]
    assert list(lines_of(snapshot)) == [(label,) for label in labels]


def test_a_tag_with_other_axes_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"spec.yaml:5: .*old@v1 \(kind, size\) .* \(none\)"):
        with_rows_from(tmp_path, MODELS, TWO)


@pytest.mark.slow
def test_a_tags_rows_outlive_it(project, database, monkeypatch):
    monkeypatch.setenv("ENGINE_OWNER", "tester")
    old, store = made_up(project.folder, "variants: {Old: {gain: 9}}\nseeds: 2\nname: old")
    made_up(project.folder, TWO + "report: {rows_from: old@v1}")
    refusal = project.invoke("sweep", "spec.yaml", "--dry-run", code=2).stderr
    assert "spec.yaml:4: report.rows_from: there is no tag 'old@v1'" in refusal
    project.write(
        "spec.yaml",
        """
        command: "echo test_score: 1"
        seeds: 1
        project: {root: .}
        report: {rows_from: old@v1}""",
    )
    freeze(old, store, "v1")
    project.invoke("sweep", "spec.yaml", "--inline")
    for name in ("old@v1", "old"):
        project.invoke("store", "remove", name, "--yes")
    project.invoke("store", "clean", "--yes")
    project.invoke("tag", "spec.yaml", "final")
    project.invoke("export", "spec", "-o", "out.zip")
    zipfile.ZipFile("out.zip").extractall("out")
    sync()
    (run,) = runs_of("spec", "report")
    file = Path(client_of().download_artifacts(run.info.run_id, SNAPSHOT_ARTIFACT))
    mirrored = arrow_table(Snapshot.model_validate_json(file.read_bytes())).to_pylist()
    for rows in (
        project.report("spec"),
        project.report("spec@final"),
        project.report("spec", "--storage", "out/runs"),
        mirrored,
    ):
        assert rows[-1]["variant"] == "Old (old@v1)"
        assert rows[-1]["values"] == arrow_table(old)["values"][-1].as_py()
