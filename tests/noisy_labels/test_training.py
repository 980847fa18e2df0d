"""A trial's result depends on nothing but its config and seed."""

import copy

import numpy as np
import pandas as pd
import pytest
import torch
from pytest import approx

from engine.method import Run, Upstream, find_method
from engine.method.run import Pack
from engine.method.train import call_method
from engine.methods.noisy_labels import batches
from engine.methods.noisy_labels.data import Data
from tests.noisy_labels.reference import train_plainly
from tests.noisy_labels.samples import METHODS, blobs, distance, flat, train, write_csv


def unlike_members(method, values):
    """Members that differ in all that a pack leaves free."""
    changes = [
        {"noise": {"type": "pairflip", "rate": 0.8}, "lambda": 0.3},
        {"noise": {"rate": 0.0}, "lr": 0.003},
        {"noise": {"rate": 0.2}, "forget_rate": 0.5},
    ]
    known = {field.alias for field in find_method(method).config.model_fields.values()}
    return [
        (values | {key: value for key, value in change.items() if key in known}, seed)
        for seed, change in enumerate(changes)
    ]


@pytest.mark.parametrize("grouped", [False, True], ids=["equal rows", "unequal rows"])
@pytest.mark.parametrize("method", [name for name in METHODS if name != "jocot_plus"])
def test_a_member_equals_its_run_alone_and_the_plain_reference(method, grouped, small, tmp_path):
    small |= {"epochs": 11} | ({"warmup_epochs": 2} if method == "coteaching_plus" else {})
    frame = blobs(65)  # 52 rows to train on, which leave a last batch of one
    keys = {"group": "subject"} if grouped else {}
    frame = frame.assign(subject=np.arange(65) ** 2 // 470) if grouped else frame
    small["data"] = write_csv(tmp_path / "fewer.csv", frame, **keys)
    sizes = {len(Data(**small["data"]).load().split(Run(s).rng("split")).train) for s in range(3)}
    assert len(sizes) > 1 if grouped else sizes == {52}
    members = unlike_members(method, small)
    for member, packed in zip(members, train(method, *members), strict=True):
        (alone,) = train(method, member)
        assert distance(packed, alone) < 1e-8
        assert packed.curve == [approx(step) for step in alone.curve]

        networks, kept, curve = train_plainly(method, *member)
        plain = torch.cat([p.detach().flatten() for net in networks for p in net.parameters()])
        assert (flat(packed.kept_weights()) - plain).abs().max() < 1e-8
        scores = [[step["val_accuracy"], step["test_accuracy"]] for step in packed.curve]
        assert np.array(scores) == approx(np.array(curve))
        if method != "standard":
            assert (packed.outputs["kept"] == kept).all()


def test_jocot_on_poses_equals_the_reference_and_finds_the_wrong_labels():
    values = {"hidden": [32], "lr": 0.01, "epochs": 3, "noise": {"rate": 0.5}, "select": "last"}
    values |= {"precision": "fp64", "batch_size": 512}
    (run,) = train("jocot", (values, 0))
    (student,), _, _ = train_plainly("jocot", values, 0)
    plain = torch.nn.utils.parameters_to_vector(student.parameters())
    assert (flat(run.kept_weights()) - plain).abs().max() < 1e-8
    assert run.result()["noise_precision"] > 85
    assert run.result()["test_accuracy"] > 70


def test_gathering_an_epoch_in_pieces_changes_nothing(small, monkeypatch):
    members = unlike_members("jocot", small)
    whole = train("jocot", *members)
    monkeypatch.setattr(batches, "_GATHERED", {"cpu": 500, "cuda": 500})
    assert max(map(distance, whole, train("jocot", *members))) < 1e-12


@pytest.mark.parametrize("scaling", [{}, {"divide_by": 2}], ids=["for each seed", "for all"])
def test_copies_of_the_table_change_nothing(scaling, small, monkeypatch):
    members = unlike_members("jocor", small | {"data": small["data"] | scaling})
    monkeypatch.setattr(batches, "_ROWS_AT_ONCE", 7)
    copied = train("jocor", *members)
    monkeypatch.setattr(batches, "_COPIED", {"cpu": 0, "cuda": 0})
    assert max(map(distance, copied, train("jocor", *members))) == 0


@pytest.mark.parametrize("select", ["last", "best_val"])
@pytest.mark.parametrize("method", METHODS)
def test_resuming_from_any_epoch_equals_an_unbroken_run(method, select, small):
    members = unlike_members(method, small | {"select": select, "precision": "fp32", "epochs": 3})
    saved = []
    unbroken = train(method, *members, write_checkpoint=lambda c: saved.append(copy.deepcopy(c)))
    assert [len(checkpoint["curve"]) for checkpoint in saved] == [1, 1, 1, 2, 2, 2, 3, 3, 3]
    for checkpoints in (saved[:3], saved[-3:]):
        resumed = train(method, *members, checkpoints=checkpoints)
        for one, other in zip(unbroken, resumed, strict=True):
            assert one.curve == other.curve
            assert distance(one, other) == 0
            assert one.outputs.keys() == other.outputs.keys()
            assert np.array_equal(one.outputs.get("kept"), other.outputs.get("kept"))


@pytest.mark.parametrize(
    "method", ["standard", "coteaching", "coteaching_plus", "jocor", "jocot_plus"]
)
def test_a_member_that_diverges_fails_alone(method, small):
    diverged, healthy = train(method, (small | {"lr": 1e200}, 0), (small, 1))
    assert "diverged" in diverged.failure
    assert diverged.curve == []
    assert distance(healthy, *train(method, (small, 1))) < 1e-8


def test_a_pruned_member_leaves_the_others_as_they_were(small):
    (first,), (second,) = (train("jocor", (small, seed)) for seed in (0, 1))
    doomed = approx(first.curve[1])
    pruned, kept = train("jocor", (small, 0), (small, 1), should_prune=lambda c: c[-1] == doomed)
    assert (pruned.pruned, len(pruned.curve), len(kept.curve)) == (True, 2, 4)
    assert distance(kept, second) < 1e-8


def test_a_student_without_rows_fails_alone(small):
    method = find_method("jocot")
    config, pack = method.config.model_validate(small), Pack()
    even = np.arange(120) % 2 == 0
    for verdicts in ((even, ~even), (even, even)):
        inputs = [Upstream(config, {}, {"kept": kept}, dict) for kept in verdicts]
        Run(0, pack=pack, inputs=dict(zip(config.teachers, inputs, strict=True)))
    call_method(method, [config, config], pack.runs)
    assert "agreed on no row" in pack.runs[0].failure
    assert pack.runs[1].result()["kept_share"] == 50


def test_the_student_trains_on_what_all_of_its_teachers_kept(small):
    kept = {name: train(name, (small, 0))[0].outputs["kept"] for name in ("coteaching", "jocor")}
    assert (kept["coteaching"] != kept["jocor"]).any()
    both, one = train("jocot", (small, 0), (small | {"teachers": ["jocor"]}, 0))
    assert (both.outputs["kept"] == kept["coteaching"] & kept["jocor"]).all()
    assert (one.outputs["kept"] == kept["jocor"]).all()


@pytest.mark.parametrize("method", METHODS)
def test_test_labels_change_no_weight_and_no_other_metric(method, small):
    small |= {"select": "best_val", "noise": {"rate": 0.1}}
    (before,) = train(method, (small, 0))
    frame, test = blobs(), Data(**small["data"]).load().split(0).test
    frame.loc[test, "label"] = frame.label[test].map({"sit": "fall", "fall": "walk", "walk": "sit"})
    frame.to_csv(small["data"]["path"], index=False)
    (after,) = train(method, (small, 0))
    assert distance(before, after) == 0
    for one, other in zip(before.curve, after.curve, strict=True):
        assert {name for name, _ in one.items() ^ other.items() if name[:5] != "test_"} == set()
    assert before.curve != after.curve


def test_bf16_learns_with_fp32_weights(small):
    low, full = (train("jocor", (small | {"precision": p}, 0))[0] for p in ("bf16", "fp32"))
    assert flat(low.kept_weights()).dtype == torch.float32
    assert 0 < distance(low, full) < 0.2
    assert low.curve[-1]["train_loss"] == approx(full.curve[-1]["train_loss"], rel=0.05)


def test_labels_that_are_already_wrong_come_back_as_rejected_rows(small, tmp_path):
    frame = blobs(300)
    frame["a"] += 10 * (np.arange(300) % 3)
    wrong = np.arange(0, 300, 10)
    frame.loc[wrong, "label"] = frame.label[wrong + 1].to_numpy()
    data = write_csv(tmp_path / "noisy.csv", frame)
    values = small | {"data": data, "noise": {}, "forget_rate": 0.15, "epochs": 12, "lambda": 0.3}
    (run,) = train("jocot", (values, 0))
    rejected = run.outputs["rejected"].to_pandas()
    assert list(rejected) == ["row", "line", "label"]
    assert list(rejected.label) == list(pd.read_csv(data["path"]).label[rejected.row])
    assert (rejected.line == rejected.row + 2).all()
    trained = np.intersect1d(wrong, Data(**data).load().split(run.rng("split")).train)
    assert np.isin(trained, rejected.row).mean() > 0.9
    assert run.result()["kept_share"] > 75
    assert "noise_recall" not in run.result()


def test_rejected_rows_show_injected_noise(small):
    (run,) = train("jocor", (small, 0))
    rejected = run.outputs["rejected"].to_pandas()
    flipped = (rejected.label != rejected.noisy_label).mean()
    assert 100 * flipped == approx(run.result()["noise_precision"])
