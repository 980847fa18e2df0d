import numpy as np
import pytest
from pytest import approx

from engine.method import InputError
from engine.methods.noisy_labels.data import Data
from tests.noisy_labels.samples import blobs, write_csv


def data(tmp_path, frame, **keys):
    return Data(**write_csv(tmp_path / "rows.csv", frame, **keys))


def test_poses_is_split_8_1_1_and_only_the_split_seed_moves_the_test_rows():
    dataset = Data().load()
    assert (dataset.table.features.shape, len(dataset.table.classes)) == ((10_681, 50), 20)
    one, other = dataset.split(1), dataset.split(2)
    assert [len(rows) for rows in one[:3]] == [8545, 1068, 1068]
    assert sorted(np.concatenate(one[:3])) == list(range(10_681))
    assert np.array_equal(one.test, other.test)
    assert not np.array_equal(one.val, other.val)
    assert not np.array_equal(one.test, Data(split_seed=1).load().split(1).test)


def test_standardisation_sees_only_training_rows(tmp_path):
    frame = blobs().assign(constant=0.1)
    split = data(tmp_path, frame).load().split(3)
    train = frame.iloc[split.train][[*"abcd"]]
    assert split.mean == approx([*train.mean(), 0.1])
    assert split.scale == approx([*train.std(ddof=0), 1])


def test_no_group_straddles_the_split(tmp_path):
    frame = blobs().assign(subject=[f"s{row % 20}" for row in range(150)])
    dataset = data(tmp_path, frame, group="subject").load()
    assert dataset.table.columns == [*"abcd"]
    for seed in range(10):
        parts = [set(frame.subject[rows]) for rows in dataset.split(seed)[:3]]
        assert [len(part) for part in parts] == [16, 2, 2]
        assert len(set.union(*parts)) == 20


def test_no_seed_gives_the_last_row_of_a_class_to_validation(tmp_path):
    frame = blobs()
    row = data(tmp_path, frame).load().split(0).val[0]
    frame.loc[row, "label"] = "rare"
    dataset = data(tmp_path, frame).load()
    assert "single row, and may be misspelt: ['rare']" in str(data(tmp_path, frame).describe())
    assert all(row in dataset.split(seed).train for seed in range(30))


def test_a_class_left_out_of_training_is_refused(tmp_path):
    frame = blobs()
    frame.loc[data(tmp_path, frame).load().split(0).test[0], "label"] = "rare"
    with pytest.raises(InputError, match="leaves class 'rare' out of training"):
        data(tmp_path, frame).check()


def test_too_few_groups_are_refused(tmp_path):
    with pytest.raises(InputError, match="a group each, and there are only 2"):
        data(tmp_path, blobs().assign(day=np.arange(150) % 2), group="day").check()


def test_balancing_caps_each_class_and_repeats_no_row(tmp_path):
    frame = blobs(names=("sit", "sit", "sit", "fall")).drop(index=range(3, 80, 4))
    section = data(tmp_path, frame, balance=30)
    rows = np.concatenate(section.load().split(0)[:3])
    assert len(set(rows)) == len(rows)
    assert frame.label.iloc[rows].value_counts().to_dict() == {"sit": 30, "fall": 17}
    facts, warnings = section.describe()
    assert facts["rows left out by data.balance"] == 83
    assert any("fewer than data.balance's 30 rows: ['fall']" in warning for warning in warnings)


def test_the_description_counts_what_is_used(tmp_path):
    facts, warnings = data(tmp_path, blobs().assign(note="x"), drop=["note"]).describe()
    assert facts == {
        "rows": 150,
        "split (seed 0)": {"train": 120, "validation": 15, "test": 15},
        "classes": {"fall": 50, "sit": 50, "walk": 50},
        "features": [*"abcd"],
        "skipped columns": {"note": "listed in data.drop"},
    }
    assert warnings == []


def test_near_duplicate_frames_are_warned_of_until_they_are_grouped(tmp_path):
    frame = (
        blobs(60)
        .assign(recording=range(60))
        .loc[np.arange(600) // 10]
        .sample(frac=1, random_state=0)
    )
    frame["a"] += np.random.default_rng(0).normal(0, 0.01, 600)
    (warning,) = data(tmp_path, frame, drop=["recording"]).describe().warnings
    assert "near-duplicate" in warning
    assert "data.group" in warning
    assert "duplicate" not in str(data(tmp_path, frame, group="recording").describe().warnings)


def test_a_named_row_counter_is_warned_of(tmp_path):
    assert "'id' rises" in str(data(tmp_path, blobs().assign(id=range(150))).describe().warnings)
