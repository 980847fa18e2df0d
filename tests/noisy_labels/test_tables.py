"""Tables as people save them."""

import numpy as np
import pandas as pd
import pytest

from engine.method import InputError, MissingData
from engine.methods.noisy_labels.data import Data
from tests.noisy_labels.samples import blobs, read_file

CLEAN = "x,y,label\n1.5,-2,sit\n0.25,3e2,fall\n4,0.125,sit\n"
NUMBERS = [[1.5, -2], [0.25, 300], [4, 0.125]]
FRAME = pd.DataFrame(NUMBERS, columns=["x", "y"]).assign(label=["sit", "fall", "sit"])


@pytest.fixture
def read(tmp_path):
    def read(text, **options):
        (tmp_path / "rows.csv").write_bytes(text.encode() if isinstance(text, str) else text)
        return read_file(tmp_path / "rows.csv", **options)

    return read


def assert_clean(table):
    assert table.features.tolist() == NUMBERS
    assert [name.lower() for name in table.columns] == ["x", "y"]
    assert (table.classes, table.labels.tolist()) == (["fall", "sit"], [1, 0, 1])


SAVED = {
    "clean": CLEAN,
    "bom and crlf": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "title": "Poses, by label\nlabel,2024\n\n" + CLEAN,
    "spaces and case": CLEAN.replace("x,y,label", " X , Y, Label ").replace(",s", ", s"),
    "quotes": FRAME.to_csv(index=False, quoting=1),
    "trailing delimiter": CLEAN.replace("\n", ",\n"),
    "index": FRAME.to_csv(),
    "index saved twice": FRAME.to_csv(index_label="Unnamed: 0"),
    "no last newline": CLEAN.strip(),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_as_it_is_really_saved_gives_the_clean_result(form, read):
    assert_clean(read(SAVED[form]))


@pytest.mark.parametrize("name", [None, "id"])
def test_parquet_leaves_out_a_pandas_index(name, tmp_path):
    frame = FRAME.astype({"label": "category"}).set_axis(pd.Index([7, 3, 5], name=name))
    frame.to_parquet(tmp_path / "rows.parquet")
    table = read_file(tmp_path / "rows.parquet")
    assert_clean(table)
    assert len(table.skipped) == 1


def test_integer_labels_sort_as_numbers_however_they_are_written(read):
    table = read("x,label\n1,10\n2,-1\n3,2\n4,10.0\n")
    assert (table.classes, table.labels.tolist()) == ([-1, 2, 10], [2, 0, 1, 2])


def test_lines_are_counted_across_blocks_and_blank_rows(read):
    row = "0." + "1" * 200
    text = "Title\nx,label\n" + f"{row},a\n \n\n{row},b\n" * 15_000
    lines = np.array(text.split("\n"), dtype=object)
    assert (
        lines[read(text).origins["line"].to_numpy() - 1].tolist()
        == [f"{row},a", f"{row},b"] * 15_000
    )


def test_the_decimal_mark_settles_a_doubt(read):
    assert read("x;label\n1,250;a\n2;b\n", decimal=",").features.tolist() == [[1.25], [2]]
    assert read("x;label\n1,250;a\n0,5;b\n").features.tolist() == [[1.25], [0.5]]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (CLEAN.replace("0.25", ""), {}, "line 3, column 'x': the cell is empty"),
        (SAVED["blank rows"].replace("0.25", "n/a"), {}, "line 10, column 'x': 'n/a' is not a"),
        (CLEAN.replace("-2", "inf"), {}, "line 2, column 'y': 'inf' is not a number"),
        (CLEAN.replace("-2", "a.png"), {}, "column 'y': 'a.png' is not a number.*data.drop"),
        (CLEAN.replace("fall", " "), {}, "line 3, column 'label': the label is empty"),
        (CLEAN.replace("fall", "NaN"), {}, "line 3.*stands for a missing value"),
        (CLEAN.replace("fall", "Sit"), {}, "line 3.*only in letter case"),
        (CLEAN.replace("fall", "sit."), {}, "line 3.*how it was typed"),
        ("x,label\n1,caf\u00e9\n2,cafe\u0301\n", {}, "line 3.*how it was typed"),
        (CLEAN + "5.75,298.125,Total\n", {}, "line 5.*looks like a summary"),
        (CLEAN.replace("fall", "sit"), {}, "single class 'sit'"),
        (CLEAN.replace("0.25", "0,25"), {}, "line 3 has 4 cells, and the header on line 1 has 3"),
        (CLEAN.replace("y", "x"), {}, "2 columns are named 'x'"),
        (CLEAN, {"label": "labels"}, "no header row names a column 'labels'. Did you mean 'label'"),
        (CLEAN, {"group": "subject"}, "no column 'subject', which data.group names"),
        (CLEAN, {"group": "label"}, "another column"),
        (CLEAN, {"drop": ["z"]}, "no column 'z', which data.drop names"),
        (CLEAN, {"drop": ["x", "y"]}, "no column is left"),
        (CLEAN, {"decimal": ","}, "line 2, column 'x'.*data.decimal has ','"),
        ("x;label\n1,250;a\n2;b\n", {}, "line 2, column 'x': '1,250' could have.*data.decimal"),
        ("x;label\n1.250;a\n2;b\n", {}, "'1.250' could have decimals or thousands"),
        ("x;y;label\n1.250;0,5;a\n2;1;b\n", {}, "one decimal mark"),
        ("x,y,label\n", {}, "no rows"),
        ("x,y,label", {}, "no rows"),
        ("", {}, "needs a header"),
        (CLEAN.encode("utf-16"), {}, "UTF-8"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(text, options, message, read):
    with pytest.raises(InputError, match=message):
        read(text, **options)


def test_a_bad_parquet_file_is_refused(tmp_path):
    file = tmp_path / "rows.parquet"
    FRAME.assign(y=[1, None, 2]).to_parquet(file)
    with pytest.raises(InputError, match=r"row 1 \(from 0\), column 'y': the cell is empty"):
        read_file(file)
    FRAME.assign(y=[[1], [2], [3]]).to_parquet(file)
    with pytest.raises(InputError, match="column 'y': a cell must hold one value"):
        read_file(file)
    file.write_bytes(file.read_bytes()[:-20])
    with pytest.raises(InputError, match="cannot read"):
        read_file(file)


def test_missing_data_names_the_file(tmp_path):
    with pytest.raises(MissingData, match=r"absent\.csv.*--data-root"):
        Data(format="table", path=tmp_path / "absent.csv").contents()


def test_a_changed_file_is_read_again(table):
    data = Data(**table)
    digest, first = data.contents(), data.load()
    assert data.load() is first
    blobs(90).to_csv(table["path"], index=False)
    assert len(data.load().table.labels) == 90
    assert data.contents() != digest
