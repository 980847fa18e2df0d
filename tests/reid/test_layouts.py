import os
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from scipy.io import loadmat, savemat

from engine.method import InputError, MissingData
from engine.methods.reid import features, frames, layouts
from engine.methods.reid.data import Data
from engine.methods.reid.ranking import Embedded, score_queries, summarise
from engine.methods.reid.samples import cameras, identities
from tests.reid.brute_force import reference_scores
from tests.reid.tiny import market_tree, save_person, tiny, train


def duke_tree(root):
    for file in list(market_tree(root).glob("*/*")):
        if file.name.startswith("-1"):
            file.unlink()
        else:
            file.rename(file.with_name(f"{file.name[:7]}_f0{file.name[10:16]}.jpg"))
    return root


def video_tree(root, name="{0:04}_C{1}_F{2:04}_X30823.jpg"):
    for split, people in {"train": [1, 2, 3], "query": [11], "gallery": [11, 12]}.items():
        for identity in people:
            for camera in (1, 6):
                for frame in (2, 3, 4):
                    folder = root / split / f"{identity:04}" / f"{identity * 10 + camera:04}"
                    file = folder / name.format(identity, camera, frame)
                    save_person(file, identity, camera, frame=frame)
    return root


def mars_tree(root):
    (root / "info").mkdir(parents=True)
    for split, people in {"train": [1, 3, 5], "test": [-1, 0, 2, 4]}.items():
        names, rows = [], []
        for identity in people:
            for camera in (1, 2):
                rows.append([len(names) + 1, len(names) + 1 + camera, identity, camera])
                for frame in range(1 + camera):
                    names.append(f"{identity:0>4}C{camera}T0001F{frame + 1:03}.jpg")
                    file = root / f"bbox_{split}" / names[-1][:4] / names[-1]
                    save_person(file, abs(identity), camera, frame=frame)
        (root / f"info/{split}_name.txt").write_text("\r\n".join(names))
        savemat(root / f"info/tracks_{split}_info.mat", {f"track_{split}_info": rows})
    savemat(root / "info/query_IDX.mat", {"query_IDX": [[5, 8]]})
    return root


TREES = {
    "market1501": (market_tree, [20, 6, 13]),
    "dukemtmc_reid": (duke_tree, [20, 6, 13]),
    "mars": (mars_tree, [6, 2, 6]),
    "dukemtmc_video": (video_tree, [6, 2, 4]),
}


@pytest.mark.parametrize("format", TREES)
def test_a_layout_is_read_and_trains(format, tmp_path):
    build, counts = TREES[format]
    data = {"format": format, "path": build(tmp_path)}
    Data(**data).check()
    assert [len(split) for split in Data(**data).read().splits.values()] == counts
    run = train("spue_net", tiny(data, expansion_rate=1, frames=2))
    assert run.result()["pseudo_label_precision"] > 0 == run.result()["test_skipped_queries"]


@pytest.mark.parametrize("format", TREES)
def test_only_the_files_that_count_are_keyed(format, tmp_path):
    clean = TREES[format][0](tmp_path / "clean")
    digest = Data(format=format, path=clean).contents()
    messy = shutil.copytree(clean, tmp_path / "download" / "unpacked")
    for number, file in enumerate(sorted(messy.rglob("*.jpg"))):
        file.rename(file.with_suffix([".JPG", ".jpg.jpg", ".jpg"][number % 3]))
        for stray in ("Thumbs.db", ".DS_Store", f"._{file.name}"):
            file.with_name(stray).write_text("stray")
    save_person(messy / "gt_bbox/0001_c1s1_000009_00.jpg", 1, 1)
    assert Data(format=format, path=messy.parent).contents() == digest
    data = Data(format=format, path=clean)
    save_person(Path(data.read().train[0].frames()[-1]), 77, 1)
    assert data.contents() != digest


@pytest.mark.parametrize("name", ["{0:04}_C{1}_F{2:04}_X30823.jpg", "{0:04}C{1}F{2:04}X30823.jpg"])
def test_both_generations_of_video_names(name, tmp_path):
    gallery = Data(format="dukemtmc_video", path=video_tree(tmp_path, name)).read().gallery
    seen = [(one.identity, one.camera, one.length) for one in gallery]
    assert seen == [(11, 1, 3), (11, 6, 3), (12, 1, 3), (12, 6, 3)]


def test_mars_rows_are_one_based_and_inclusive(tmp_path):
    dataset = Data(format="mars", path=mars_tree(tmp_path)).read()
    assert dataset.query[0].names == "0002C1T0001F001.jpg/0002C1T0001F002.jpg"
    assert dataset.query[1][:2] == (4, 2)
    assert set(dataset.query) < set(dataset.gallery)
    Path(dataset.query[0].frames()[1]).unlink()
    with pytest.raises(InputError, match="lacks '0002C1T0001F002'"):
        Data(format="mars", path=tmp_path).read()


def small_mars_index(folder):
    """Of 5 people to train on, and 20 to test with junk and distractors, each on 3 cameras."""
    folder.mkdir()
    for split, people in {"train": range(1, 10, 2), "test": [-1, 0, 0, *range(2, 42, 2)]}.items():
        seen = [(identity, camera) for identity in people for camera in (1, 2, 2, 3)]
        rows = [[2 * row + 1, 2 * row + 2, *pair] for row, pair in enumerate(seen)]
        savemat(folder / f"tracks_{split}_info.mat", {f"track_{split}_info": rows})
    savemat(folder / "query_IDX.mat", {"query_IDX": [range(14, 93, 4)]})


def test_a_mars_index_is_scored_as_the_benchmark_does(tmp_path, monkeypatch):
    """`MARS_INFO` may name the `info` folder of the real MARS."""
    info = tmp_path / "info"
    if real := os.environ.get("MARS_INFO"):
        shutil.copytree(real, info, copy_function=shutil.copyfile).chmod(0o755)
        sizes, trained_on, junk_and_distractors = [8298, 1980, 11_310], 625, (870, 3248)
    else:
        small_mars_index(info)
        sizes, trained_on, junk_and_distractors = [20, 20, 88], 5, (4, 8)
    rows = {}
    for split in ("train", "test"):
        rows[split] = loadmat(info / f"tracks_{split}_info.mat")[f"track_{split}_info"]
        (tmp_path / f"bbox_{split}").mkdir()
        (tmp_path / f"info/{split}_name.txt").write_text("0001.jpg\n" * rows[split][:, 1].max())
    monkeypatch.setattr(layouts, "image_names", lambda *_: ["0001.jpg"])
    data = Data(format="mars", path=tmp_path)
    dataset = data.read()
    assert [len(split) for split in dataset.splits.values()] == sizes
    assert len(set(identities(dataset.train))) == trained_on
    assert (
        dataset.skipped["junk"],
        (identities(dataset.gallery) == 0).sum(),
    ) == junk_and_distractors

    people, seen_by = rows["test"][:, 2:].T
    random = np.random.default_rng(0)
    centres = random.normal(size=(people.max() + 2, 4))
    points = torch.from_numpy(centres[people] + 0.3 * random.normal(size=(len(people), 4)))
    asked = loadmat(info / "query_IDX.mat")["query_IDX"][0].astype(int) - 1
    expected = reference_scores(
        Embedded(points[asked], people[asked], seen_by[asked]), Embedded(points, people, seen_by)
    )
    query = Embedded(points[asked], identities(dataset.query), cameras(dataset.query))
    gallery = Embedded(points[people != -1], identities(dataset.gallery), cameras(dataset.gallery))
    assert summarise(score_queries(query, gallery)) == pytest.approx(expected)


def test_a_slice_has_no_distractors(tmp_path):
    dataset = Data(path=market_tree(tmp_path), identities=2).read()
    people = [set(identities(split)) for split in dataset.splits.values()]
    assert people == [{1, 2}, {11, 12}, {11, 12}]


def test_missing_data_names_the_folder_and_the_demo(tmp_path):
    with pytest.raises(MissingData, match=r"Market-1501-v15\.09\.15.*--profile demo") as caught:
        Data.model_validate({}, context={"data_root": tmp_path}).contents()
    assert caught.value.key == "path"


def test_one_data_set_is_not_taken_for_another(tmp_path):
    market_tree(tmp_path / "Market-1501-v15.09.15")
    with pytest.raises(MissingData):
        Data(format="dukemtmc_reid", path=tmp_path).read()


@pytest.mark.parametrize("keep", [0, 20, 700])
def test_an_unreadable_image_is_named(keep, tmp_path):
    file = market_tree(tmp_path) / "query/0012_c2s1_000002_00.jpg"
    file.write_bytes(file.read_bytes()[:keep])
    with pytest.raises(InputError, match=file.name):
        Data(path=tmp_path).check()


def test_data_that_cannot_be_scored_is_explained(tmp_path):
    with pytest.raises(InputError, match=r"no query can match.*two cameras"):
        Data(path=market_tree(tmp_path, cameras=[1])).check()
    with pytest.raises(InputError, match="cannot hold out 4 of 5 training identities: at most 3"):
        Data(format="synthetic", people=5, val_identities=4).check()


def test_description(tmp_path):
    for file in market_tree(tmp_path).glob("bounding_box_test/0011_c2*"):
        file.unlink()
    facts, warnings = Data(path=tmp_path).describe()
    assert facts["train"] == {"images": 20, "identities": 5, "cameras": 2}
    assert (facts["distractors"], facts["skipped"]) == (1, {"junk": 1})
    assert len(warnings) == 1 and warnings[0].startswith("1 of 6 queries have no match")


def test_images_are_decoded_once_until_a_file_changes(tmp_path, monkeypatch):
    decoded, decode = [], frames.decode
    monkeypatch.setattr(frames, "decode", lambda file: decoded.append(file) or decode(file))
    config = tiny({"format": "market1501", "path": market_tree(tmp_path)}, expansion_rate=1)
    before = train("pl", config)
    assert len(decoded) == len(set(decoded)) == 39
    for file in tmp_path.glob("query/0011*"):
        save_person(file, 12, 1)
    assert train("pl", config).result()["test_map"] < before.result()["test_map"]


def test_video_frames_are_streamed_and_long_tracklets_thinned(tmp_path, monkeypatch):
    decoded, decode = [], frames.decode
    monkeypatch.setattr(frames, "decode", lambda file: decoded.append(file) or decode(file))
    monkeypatch.setattr(features, "MOST_FRAMES", 2)
    config = tiny({"format": "dukemtmc_video", "path": video_tree(tmp_path)}, epochs=0)
    train("eug", config)
    assert {Path(file).name[8:13] for file in decoded} == {"F0002", "F0004"}
    loader, names = frames.open_frames(Data(**config["data"]), (32, 16)), decoded[:1]
    decoded.clear()
    assert loader.load(names).equal(loader.load(names)) and decoded == names * 2


def test_images_of_any_size_and_mode_load_together(tmp_path):
    names = [str(tmp_path / name) for name in ("grey.jpg", "clear.png", "deep.png")]
    Image.new("L", (9, 20), 128).save(names[0])
    Image.new("RGBA", (50, 90), (128, 128, 128, 255)).save(names[1])
    Image.new("I;16", (16, 32), 128 * 257).save(names[2])
    images = frames.Frames(frames.decode, (32, 16), room=0).load(names)
    assert images.shape == (3, 3, 32, 16) and images.unique().tolist() == [128]
