import csv

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from engine.method import InputError, MissingData
from engine.methods.reid.data import Data
from tests.reid.tiny import largest_difference, market_tree, save_person, tiny, train

HEADER = ["path", "identity", "camera", "split"]
SPLITS = {"bounding_box_train": "train", "query": "query", "bounding_box_test": "gallery"}


@pytest.fixture
def rows(tmp_path):
    """A row for each image of a small Market-1501, with names for people and cameras."""
    market_tree(tmp_path)
    return [
        [f"{folder}/{file.name}", person, {"1": "cam2", "2": "cam10"}[camera[1]], split]
        for folder, split in SPLITS.items()
        for file in sorted((tmp_path / folder).iterdir())
        for number, camera, *_ in [file.name.split("_")]
        for person in ["-1" if number == "-1" else f"person {int(number)}"]
    ]


def table(folder, lines, tracklets=False, encoding="utf-8", **dialect):
    with (folder / "people.csv").open("w", encoding=encoding, newline="") as stream:
        csv.writer(stream, **dialect).writerows(lines)
    return Data(format="table", path=folder / "people.csv", tracklets=tracklets)


def test_a_table_trains_as_the_same_images_in_folders_do(tmp_path, rows):
    listed, folders = (
        train("pl", tiny(dict(data), expansion_rate=1))
        for data in (table(tmp_path, [HEADER, *rows]), Data(path=tmp_path))
    )
    assert listed.curve == folders.curve
    assert largest_difference(listed.kept_weights(), folders.kept_weights()) == 0


def test_a_table_as_a_spreadsheet_saves_it(tmp_path, rows):
    clean = table(tmp_path, [HEADER, *rows]).contents()
    body = [[s.title(), f" {p}".replace("/", "\\"), i, c, "a; note"] for p, i, c, s in rows]
    lines = [["Our people"], [], ["Split", " Path", "IDENTITY", "Camera ", "note"], *body, [""] * 5]
    assert table(tmp_path, lines, encoding="utf-8-sig", delimiter=";").contents() == clean
    columns = dict(zip(HEADER, zip(*rows, strict=True), strict=True))
    pq.write_table(pa.table(columns), tmp_path / "people.parquet")
    assert Data(format="table", path=tmp_path / "people.parquet").contents() == clean


@pytest.mark.parametrize(
    ("column", "value", "text"),
    [
        (0, "gone.jpg", "line 4: there is no .*gone.jpg"),
        (0, "", "line 4: the path is empty"),
        (0, "query", "line 4: .* is a folder.*data.tracklets: true"),
        (0, "./query/0011_c1s1_000002_00.jpg", "line 22: .* is also on line 4"),
        (1, "", "line 4, column 'identity': the identity is empty"),
        (1, "Person 1", "only in letter case"),
        (2, "", "line 4, column 'camera'"),
        (3, "test", "line 4: the split is 'test', not train, query or gallery"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, column, value, text):
    rows[2][column] = value
    with pytest.raises(InputError, match=text) as caught:
        table(tmp_path, [HEADER, *rows]).contents()
    assert caught.value.key == "path"


@pytest.mark.parametrize("slip", ["−1", "(1)", "#REF!"])
def test_a_word_among_numbered_identities_is_refused(tmp_path, rows, slip):
    rows = [[path, person.removeprefix("person "), *rest] for path, person, *rest in rows]
    rows[2][1] = slip
    with pytest.raises(InputError, match=r"line 4, column 'identity'.*not a whole number"):
        table(tmp_path, [HEADER, *rows]).read()


def test_a_bad_table_is_explained(tmp_path, rows):
    with pytest.raises(InputError, match=r"set data\.path"):
        Data(format="table").contents()
    with pytest.raises(MissingData, match="no table at"):
        Data(format="table", path=tmp_path / "gone.csv").contents()
    for header in (["path", "who", "camera", "split"], ["path", "identity", "cam", "split"]):
        with pytest.raises(InputError, match="must name the columns path, identity, camera"):
            table(tmp_path, [header, *rows]).read()
    with pytest.raises(InputError, match="no row has the split 'query'"):
        table(tmp_path, [HEADER, *(row for row in rows if row[3] != "query")]).read()
    with pytest.raises(InputError, match="no query can match"):
        table(tmp_path, [HEADER, *([p, i, "door", s] for p, i, _, s in rows)]).check()


def test_people_on_both_sides_are_warned_of(tmp_path, rows):
    rows[0][1] = "person 11"
    (warning,) = table(tmp_path, [HEADER, *rows]).describe().warnings
    assert "both in training and among the queries" in warning


def test_tracklets_are_folders_of_frames(tmp_path):
    seen = [(1, "train"), (2, "train"), (3, "query"), (3, "gallery"), (4, "gallery")]
    rows = [[f"{who}/{camera}", who, camera, split] for who, split in seen for camera in (1, 2)]
    for folder, who, camera, _ in rows:
        for frame in range(3):
            save_person(tmp_path / folder / f"{frame}.JPG", who, camera, frame=frame)
    data = table(tmp_path, [HEADER, *rows], tracklets=True)
    expected = {"tracklets": 4, "frames": 12, "identities": 2, "cameras": 2}
    assert data.describe().facts["gallery"] == expected
    assert train("eug", tiny(dict(data), expansion_rate=1, frames=2)).result()["pseudo_labels"] == 2
