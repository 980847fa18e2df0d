"""The shipped specs' layouts, and the papers' figures beside ours."""

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.method import find_method
from engine.methods.reid import published as reid
from engine.tables import arrow_table, render
from engine.tables.report import Report
from tests.conftest import ROOT
from tests.programs import needs, typeset
from tests.tables.made_up import like_built_ins, made_up

SPECS = sorted([*ROOT.glob("ablations/[!_]*.yaml"), *ROOT.glob("search_spaces/[!_]*.yaml")])


@pytest.mark.slow
@needs("pdflatex", "pdftotext")
@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.stem)
def test_a_demos_latex_compiles_and_cites_no_paper(tmp_path, spec):
    snapshot, store = made_up(tmp_path, spec, like_built_ins, profile="demo")
    assert Report(snapshot).advice == []
    assert set(arrow_table(snapshot)["published"].to_pylist()) == {None}
    text = typeset(tmp_path, render(snapshot, "tex", store))
    assert "conditional" in text and "published" not in text


@pytest.fixture
def market(tmp_path, monkeypatch):
    """Two small folders, of which the one called Market-1501 counts as the whole benchmark."""
    for name in ("Market-1501-v15.09.15", "DukeMTMC-reID"):
        for split in ("bounding_box_train", "query", "bounding_box_test"):
            (folder := tmp_path / name / split).mkdir(parents=True)
            for person in (1, 2):
                (folder / f"000{person}_c1s1_000001_01.jpg").write_text(name + split)
    monkeypatch.setitem(reid._SIZES, "market1501", (2, 2, 2))
    return tmp_path


def test_table_1_has_the_papers_layout_and_figures(market):
    spec = ROOT / "ablations/table1.yaml"
    sets = ["seeds=1", "config.precision=bf16"]
    snapshot, _ = made_up(market, spec, like_built_ins, data_root=market, sets=sets)
    report = Report(snapshot)
    (table,) = report.values.tables
    ranks = ["mAP", "Rank-1", "Rank-5", "Rank-10", "Rank-20"]
    assert table.heads == [(d, m) for d in ("Market-1501", "DukeMTMC-reID") for m in ranks]
    ours = [row.stubs for row in table.rows if not row.minor]
    assert ours[:4] == [("", "Initial"), ("30%", "PL"), ("30%", "SPUE-Net"), ("20%", "PL")]
    printed = [[text.value for text in row.texts] for row in table.rows if row.minor]
    assert printed[0] == ["10.2", "28.3", "45.5", "52.3", "60.1", *"–––––"]
    assert printed[-1][:2] == ["30.5", "60.4"] and len(printed) == len(ours) == 11
    assert "arXiv 2104.09152" in " ".join(report.values.notes)
    assert "computed in bf16" in " ".join(report.values.notes)


@pytest.mark.parametrize(
    ("method", "settings", "expected"),
    [
        ("spue_net", {}, 28.3),
        ("spue_net", {"alpha": 1}, 18.6),
        ("pl", {"expansion_rate": 0.3}, 13.4),
        ("spue_net", {"alpha": 0.5}, None),
        ("spue_net", {"expansion_rate": 0.25}, None),
        ("spue_net", {"epochs": 20}, None),
        ("spue_net", {"rounds": 3}, None),
        ("spue_net", {"backbone": "resnet18"}, None),
        ("pl", {"rounds": 0}, None),
        ("pl", {"data": {"identities": 2}}, None),
        ("pl", {"data": {"val_identities": 2}}, None),
        ("pl", {"data": {"labels": "all"}}, None),
        ("eug", {}, None),
    ],
)
def test_re_id_figures_need_the_papers_protocol(market, method, settings, expected):
    data = {"path": market / "Market-1501-v15.09.15", **settings.get("data", {})}
    config = find_method(method).config.model_validate(settings | {"data": data})
    found = config.published_figures(method)
    assert (found and found.values["test_map"]) == expected
    assert config.published_figures("mine.py:train") is None


def test_eugs_figures_say_where_its_own_code_stops(monkeypatch):
    def figures(**values):
        config = find_method("eug").config.model_validate({"data": {"format": "mars"}} | values)
        return config.published_figures("eug")

    monkeypatch.setattr(reid, "_is_whole", lambda data: True)
    assert "90%" in figures(expansion_rate=0.3).source
    assert "90%" not in figures(expansion_rate=0.2).source
    assert figures(expansion_rate=0.15, rounds=6).values["test_map"] == 29.6
    assert figures(expansion_rate=0.15, rounds=5) is None


def write_skeletons(file, classes=12):
    features = np.random.default_rng(0).random((51, 600))
    columns = {f"x{index}": column for index, column in enumerate(features)}
    pq.write_table(pa.table(columns | {"label": np.arange(600) % classes}), file)


def test_jocots_tables_and_averages_have_the_papers_figures(tmp_path):
    write_skeletons(tmp_path / "upfall.parquet")
    spec, sets = ROOT / "ablations/jocot_pairflip.yaml", ["seeds=1", "search=null"]
    snapshot, _ = made_up(tmp_path, spec, like_built_ins, data_root=tmp_path, sets=sets)
    accuracy, averages, _, recall_averages = Report(snapshot).values.tables
    assert [text.value for text in accuracy.rows[-1].texts[::7]] == ["89.15", "12.25"]
    assert [head[-1] for head in averages.heads] == ["Average", "LR-Avg", "HR-Avg"]
    assert [text.value for text in averages.rows[-1].texts] == ["57.46", "77.89", "23.43"]
    # The paper's own Table 8 misprints these two, as 79.97 and 70.62.
    assert [text.value for text in recall_averages.rows[-1].texts[1:]] == ["79.88", "73.83"]


@pytest.mark.parametrize(
    ("file", "classes", "data", "settings"),
    [
        ("upfall.parquet", 5, {}, {}),
        ("mine.parquet", 12, {}, {}),
        ("upfall.parquet", 12, {"balance": 40}, {}),
        ("upfall.parquet", 12, {}, {"epochs": 30}),
        ("upfall.parquet", 12, {}, {"teachers": ["jocor"]}),
    ],
)
def test_jocots_figures_need_its_data_and_protocol(tmp_path, file, classes, data, settings):
    write_skeletons(tmp_path / file, classes)
    data = {"format": "table", "path": tmp_path / file, "balance": 1200} | data
    values = {"data": data, "noise": {"rate": 0.2}} | settings
    assert find_method("jocot").config.model_validate(values).published_figures("jocot") is None


def test_the_released_skeletons_are_read_as_they_are_and_have_the_papers_figures(
    tmp_path, monkeypatch
):
    """Made-up features, and labels spelt as the released file spells them."""
    write_skeletons(tmp_path / "rows.parquet")
    frame = pq.read_table(tmp_path / "rows.parquet").to_pandas()
    frame.pop("label").replace(0, 20).astype(float).to_csv(
        tmp_path / "labels_no_repeated.csv", index=False
    )
    frame.to_csv(tmp_path / "features_no_repeated.csv", index=False)
    monkeypatch.setattr("engine.methods.noisy_labels.published._ROWS", len(frame))
    options = {"data_root": tmp_path, "profile": "ramirez", "sets": ["seeds=1", "search=null"]}
    spec = ROOT / "ablations/jocot_pairflip.yaml"
    snapshot, _ = made_up(tmp_path, spec, like_built_ins, **options)
    assert Report(snapshot).values.tables[0].rows[-1].texts[0].value == "89.15"
