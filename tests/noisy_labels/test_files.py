"""Tables in the layouts that people have: no header, many files, given splits, blank cells."""

import numpy as np
import pandas as pd
import pytest
from pytest import approx

from engine.method import InputError, MissingData
from engine.methods.noisy_labels import export
from engine.methods.noisy_labels.config import StandardConfig
from engine.methods.noisy_labels.data import Data
from tests.noisy_labels.samples import blobs, distance, read_file, train

FRAME = blobs(60)
NUMBERS = FRAME[[*"abcd"]]


@pytest.fixture
def data(tmp_path):
    def data(**keys):
        return Data.model_validate({"format": "table", **keys}, context={"data_root": tmp_path})

    return data


@pytest.fixture
def save(tmp_path):
    def save(name, frame, **options):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        frame.to_csv(tmp_path / name, **{"index": False} | options)
        return name

    return save


def assert_whole(data):
    table = data.load().table
    assert table.features.tolist() == NUMBERS.to_numpy().tolist()
    assert [table.classes[code] for code in table.labels] == list(FRAME.label)


@pytest.mark.parametrize(
    "options", [{}, {"sep": ";", "decimal": ","}, {"sep": "\t"}, {"lineterminator": "\r\n"}]
)
def test_a_file_without_a_header_is_named_as_such_and_can_be_read(options, data, save):
    path = save("rows.csv", FRAME[["label", *"abcd"]], header=False, **options)
    for label in ("label", "sit", "walk"):
        with pytest.raises(InputError, match=r"seems to have no header.*data\.header: false"):
            data(path=path, label=label).check()
    assert_whole(data(path=path, header=False, label=1))
    with pytest.raises(InputError, match=r"no column 'label'.*Known: 1, 2, 3, 4, 5"):
        data(path=path, header=False).check()


def test_without_a_header_the_first_row_is_read_whole_and_no_column_is_made_up(tmp_path):
    (tmp_path / "rows.csv").write_text('\n"sit\ndown",1,\nfall,2,\n')
    table = read_file(tmp_path / "rows.csv", header=False, label=1)
    assert (table.features.tolist(), table.classes) == ([[1], [2]], ["fall", "sit\ndown"])


@pytest.mark.parametrize("names", [[0, 1, 2, 3], [400.5, 401, 401.5, 402], [907, 12, 5530, 64]])
def test_numbers_can_name_columns(names, data, save):
    assert_whole(data(path=save("rows.csv", FRAME.set_axis([*names, "label"], axis=1))))


def test_a_header_that_looks_like_data_can_be_vouched_for(data, save):
    path = save("rows.csv", FRAME.set_axis([0.5, 0.1, 0.9, 0.3, "label"], axis=1))
    with pytest.raises(InputError, match=r"data\.header: true"):
        data(path=path).check()
    assert_whole(data(path=path, header=True))


@pytest.fixture
def clips(save, tmp_path):
    names = [save(f"clips/{n}.csv", FRAME[15 * n : 15 * n + 15]) for n in range(4)]
    save(names[2], FRAME[30:45].iloc[:, ::-1].rename(columns=str.upper), sep=";")
    for stray in ("._0.csv", "README.txt", "__MACOSX/0.csv"):
        save(f"clips/{stray}", FRAME[:0])
    return names


@pytest.mark.parametrize("form", ["folder", "glob", "list"])
def test_each_of_several_files_is_a_group(form, clips, data):
    section = data(path={"folder": "clips", "glob": "clips/*.csv", "list": clips}[form])
    assert_whole(section)
    assert section.describe().facts["groups"] == {"train": 2, "validation": 1, "test": 1}
    assert all(len(set(rows // 15)) * 15 == len(rows) for rows in section.load().split(0)[:3])
    assert section.contents() == data(path="clips").contents()
    assert Data.model_validate_json(section.model_dump_json()) == section


def test_files_need_not_be_groups(clips, data):
    with pytest.raises(InputError, match=r"need a file each.*data\.by_file: false"):
        data(path=clips[:2]).check()
    assert len(data(path=clips[:2], by_file=False).load().split(0).test) == 3


def test_rejected_rows_name_their_file(clips, small, tmp_path):
    (run,) = train("jocor", (small | {"data": {"format": "table", "path": tmp_path / "clips"}}, 0))
    rejected = run.outputs["rejected"].to_pandas()
    rows = 15 * rejected.file.str[0].astype(int) + rejected.row
    assert list(rejected.label) == list(FRAME.label[rows]) != []


def test_a_bad_file_among_many_is_named(clips, data, save):
    save(clips[1], FRAME[15:30].replace("sit", ""))
    with pytest.raises(InputError, match=r"1\.csv: line 2, column 'label': the label is empty"):
        data(path="clips").check()
    save(clips[1], FRAME[15:30].assign(e=1))
    with pytest.raises(InputError, match=r"1\.csv has the feature 'e', and .*0\.csv does not"):
        data(path="clips").check()
    with pytest.raises(InputError, match=r"data\.path already has .*3\.csv"):
        data(path="clips", test_path=clips[3]).check()
    with pytest.raises(MissingData, match=r"no table at .*\*\.tsv"):
        data(path="clips/*.tsv").contents()


def test_given_files_are_the_split(clips, data, save):
    keys = {"path": clips[:2], "val_path": clips[2], "test_path": clips[3]}
    section = data(**keys, balance=8)
    for seed in (0, 1):
        train_rows, val, test = section.load().split(seed)[:3]
        assert (len(train_rows), list(val), list(test)) == (24, [*range(30, 45)], [*range(45, 60)])
    drawn = data(path=clips[0], test_path=clips[3]).load().split(0)
    assert [len(rows) for rows in drawn[:3]] == [13, 2, 15]
    before = section.contents()
    save(clips[3], FRAME[45:].replace("sit", "lie"))
    assert [key for key in before if section.contents()[key] != before[key]] == ["test_path"]
    with pytest.raises(InputError, match="it has class 'lie', and no training row does"):
        section.check()


def test_a_group_on_both_sides_of_a_given_split_is_warned_of(data, save):
    frame = FRAME.assign(person=np.arange(60) // 7)
    files = {"path": save("a.csv", frame[:45]), "test_path": save("b.csv", frame[45:])}
    assert "share 1 of the values of 'person'" in str(data(**files, group="person").caveats())


@pytest.mark.parametrize("options", [{}, {"index": True}, {"header": False}, {"sep": ";"}])
def test_labels_can_be_in_a_file_of_their_own(options, data, save):
    path, labels = save("x.csv", NUMBERS, **options), save("y.csv", FRAME.label, **options)
    assert_whole(data(path=path, label_path=labels, header=options.get("header")))


def test_a_label_file_can_hold_the_groups_and_newer_labels(data, save):
    labels = save("y.csv", FRAME[["label"]].assign(person=np.arange(60) // 6))
    section = data(path=save("x.csv", FRAME.assign(label=0)), label_path=labels, group="person")
    assert_whole(section)
    assert section.describe().facts["groups"] == {"train": 8, "validation": 1, "test": 1}


def test_labels_that_do_not_line_up_are_refused(data, save):
    frame = FRAME.assign(id=range(60))
    section = data(path=save("x.csv", frame.drop(columns="label")), label_path="y.csv")
    save("y.csv", frame.label[1:])
    with pytest.raises(InputError, match="has 59 labels for the 60 rows"):
        section.check()
    save("y.csv", frame[["id", "label"]][::-1])
    with pytest.raises(InputError, match=r"y\.csv: line 2, column 'id' differs.*sort both"):
        section.check()


@pytest.fixture
def gaps(save):
    frame = FRAME[:40].astype(object)
    frame.loc[5, "a"], frame.loc[6, "b"], frame.loc[30, [*"ab"]] = "", "NaN", "n/a"
    return save("gaps.csv", frame)


def test_blank_cells_are_counted_and_can_be_skipped(gaps, data):
    with pytest.raises(InputError, match=r"line 7, column 'a'.*3 of the 40 rows.*data\.missing"):
        data(path=gaps).check()
    section = data(path=gaps, missing="skip")
    facts = section.describe().facts
    assert (facts["rows"], facts["rows with a blank cell, skipped"]) == (37, 3)
    assert section.caveats() == ["Rows with a blank cell were skipped: 3."]
    assert section.load().table.origins.to_pylist()[5] == {"row": 7, "line": 9}


def test_a_row_without_a_label_is_skipped_too(data, save):
    path = save("rows.csv", pd.concat([FRAME[:1].assign(label=""), FRAME]))
    assert_whole(data(path=path, missing="skip"))


def test_blank_cells_are_filled_without_a_look_at_the_test_rows(gaps, data):
    assert data(path=gaps, missing=-1).load().table.features[[5, 30], 0].tolist() == [-1, -1]
    dataset = data(path=gaps, missing="mean").load()
    seen = FRAME.a[:40].drop([5, 30, *dataset.split(0).test])
    assert dataset.table.features[5, 0] == approx(seen.mean())


def test_a_model_fills_blank_cells_as_its_training_did(gaps, small, save, tmp_path):
    values = small | {"data": {"format": "table", "path": tmp_path / gaps, "missing": 0}}
    filled = pd.read_csv(tmp_path / gaps).fillna(0)
    whole = {"format": "table", "path": tmp_path / save("filled.csv", filled)}
    (run,), (plain,) = (
        train("standard", (values, 0)),
        train("standard", (small | {"data": whole}, 0)),
    )
    assert distance(run, plain) == 0
    predict = export(StandardConfig(**values), run.kept_weights()).predict
    assert predict(pd.read_csv(tmp_path / gaps)).equals(predict(filled))
