"""Data that is laid out nearly as Market-1501 is, and a one-shot split that is given."""

from pathlib import Path

import pytest

from engine.method import InputError, MissingData, Run, find_method
from engine.methods.reid.data import Data
from engine.methods.reid.trial import Trial
from tests.reid.tiny import market_tree, save_person, tiny

PLAIN = ("train", "query", "gallery")


@pytest.mark.parametrize(
    ("folders", "name"),
    [
        (("image_train", "image_query", "image_test"), "{0:04}_c{1:03}_00030600_0.jpg"),
        (PLAIN, "{0:04}/{0:04}_c{1:03}_0.jpg"),
        (PLAIN, "person{0}/pic7_cam{1}.jpg"),
    ],
    ids=["VeRi", "numbered folders", "named folders"],
)
def test_other_layouts_of_images_are_read(folders, name, tmp_path):
    seen = [[(who, camera) for who in own for camera in (1, 2)] for own in ((1, 2), (3, 4), (3, 4))]
    for folder, own in zip(folders, seen, strict=True):
        for pair in own:
            save_person(tmp_path / folder / name.format(*pair), *pair)
    data = Data(path=tmp_path)
    data.check()
    assert [[one[:2] for one in split] for split in data.read().splits.values()] == seen


def test_a_layout_that_cannot_be_read_points_to_tables(tmp_path):
    with pytest.raises(MissingData, match=r"image_train.*data\.format: table"):
        Data(path=tmp_path).read()
    for folder in PLAIN:
        save_person(tmp_path / folder / "ana/pic7.jpg", 1, 1)
    with pytest.raises(InputError, match=r"pic7\.jpg.*with its camera.*data\.format: table"):
        Data(path=tmp_path).read()


NAMES = [f"{person:04}_c2s1_000001_00.jpg" for person in range(1, 6)]


@pytest.fixture
def given(tmp_path):
    def given(lines, **keys):
        (tmp_path / "split.txt").write_text("\r\n".join(lines), encoding="utf-8-sig")
        return {"format": "market1501", "path": root, "one_shot": tmp_path / "split.txt", **keys}

    root = market_tree(tmp_path / "market")
    return given


def test_a_given_split_is_labelled_under_every_seed(given):
    def labelled(seed, **keys):
        lines = [f"bounding_box_train\\{NAMES[4]} ", "", NAMES[3][:-4], *NAMES[:3]]
        config = find_method("eug").config.model_validate(tiny(given(lines, **keys)))
        return [Path(one.frames()[0]).name for one in Trial(config, Run(seed)).labelled]

    assert labelled(0) == labelled(1) == NAMES
    assert labelled(0, identities=3) == NAMES[:3]
    assert len(set(labelled(0, val_identities=2)) & set(NAMES)) == 3


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        (NAMES[1:], "lacks 1 of the training identities.*0001_"),
        ([*NAMES, "0002_c1s1_000000_00.jpg"], "lines 2 and 6 show one identity"),
        (["0011_c1s1_000002_00.jpg"], "line 1.*names 0 training samples"),
    ],
)
def test_a_bad_split_is_refused(lines, message, given):
    with pytest.raises(InputError, match=message):
        Data(**given(lines)).check()
