"""Mistakes that depend on the row, run through a group, or reach the validation labels."""

import numpy as np
import pytest
from pytest import approx

from engine.method import InputError, Run
from engine.methods.noisy_labels import export
from engine.methods.noisy_labels.config import StandardConfig
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.noise import confuse
from tests.noisy_labels.samples import blobs, distance, train, write_csv


def member_of(values):
    config = StandardConfig.model_validate(values)
    return Member(config, Run(0), config.data.load())


@pytest.mark.parametrize(("rate", "quarters"), [(0.2, [5, 15, 25, 35]), (0.8, [65, 75, 85, 95])])
def test_the_chance_of_a_mistake_rises_evenly_towards_the_border(rate, quarters):
    labels, place = np.arange(80_000) % 2, np.random.default_rng(1).random(80_000)
    position = np.where(labels, 9 - place, place)  # the classes lie at 0, 9 and 4
    noisy = confuse(labels, abs(position[:, None] - [0, 9, 4]), rate, seed=0)
    wrong = noisy != labels
    assert set(noisy[wrong]) == {2}
    found = [100 * wrong[place // 0.25 == quarter].mean() for quarter in range(4)]
    assert found == approx(quarters, abs=1)


def test_a_row_is_mistaken_for_the_class_with_the_nearest_mean(small):
    own = member_of(small | {"noise": {"type": "nearest", "rate": 0.3}})
    frame = blobs().iloc[own.split.train]
    features = frame.drop(columns="label")
    features = (features - features.mean()) / features.std()
    means = features.groupby(frame.label).mean()
    assert 20 < own.flipped.sum() < 52
    for row, code in zip(frame.index[own.flipped], own.labels[own.flipped], strict=True):
        gaps = ((means - features.loc[row]) ** 2).sum(axis=1).drop(frame.label[row])
        assert own.table.classes[code] == gaps.idxmin()


def test_a_mistake_runs_through_a_groups_rows_of_one_class(small, tmp_path):
    frame = blobs(6000).assign(take=np.arange(6000) // 15)
    data = write_csv(tmp_path / "takes.csv", frame, group="take")
    own = member_of(small | {"data": data, "noise": {"rate": 0.3, "by_group": True}})
    runs = frame.iloc[own.split.train].assign(given=own.labels).groupby(["take", "label"])
    assert set(runs.given.nunique()) == {1}
    assert own.flipped.mean() == approx(0.3, abs=0.05)


def test_mistakes_by_group_need_groups(small):
    with pytest.raises(InputError, match=r"no groups\. Set data\.group"):
        StandardConfig.model_validate(small | {"noise": {"rate": 0.3, "by_group": True}}).check()
    with pytest.raises((InputError, ValueError), match="row by row"):
        StandardConfig(noise={"type": "nearest", "by_group": True})


def test_wrong_validation_labels_change_the_validation_scores_alone(small):
    noisy = small | {"noise": {"rate": 0.4, "val": True}}
    before, after = train("standard", (small, 0), (noisy, 0))
    assert distance(before, after) < 1e-12
    assert after.result()["test_accuracy"] == before.result()["test_accuracy"]
    own = member_of(noisy)
    assert 2 < (own.val_labels != own.table.labels[own.split.val]).sum() < 11
    predicted = export(own.config, after.kept_weights()).predict(blobs().iloc[own.split.val])
    agreeing = predicted.label == np.array(own.table.classes)[own.val_labels]
    assert after.result()["val_accuracy"] == approx(100 * agreeing.mean())
    assert any("Validation labels were made wrong" in note for note in own.config.caveats())
