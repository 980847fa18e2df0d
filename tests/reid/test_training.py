import copy
import math
import pickle
import random

import numpy as np
import pytest
import torch

from engine.method import Run
from engine.methods.reid import trial
from engine.methods.reid.config import PlConfig, SpueNetConfig
from engine.methods.reid.samples import Sample
from engine.methods.reid.splits import hold_out, one_shot
from engine.methods.reid.synthetic import synthetic_dataset
from engine.methods.reid.training import train_self_paced
from tests.reid.tiny import DEVICE, largest_difference, market_tree, tiny, train

VIDEO = {"data": {"tracklets": True}, "frames": 2}


@pytest.fixture
def lessons(monkeypatch):
    """What each round was given, and the weights that it started from."""
    seen = []

    class Watched(trial.Fitting):
        def __init__(self, config, lesson, network, *rest):
            seen.append((lesson, copy.deepcopy(network.state_dict())))
            super().__init__(config, lesson, network, *rest)

    monkeypatch.setattr(trial, "Fitting", Watched)
    return seen


def test_round_t_trains_on_its_share_of_pseudo_labels(lessons):
    run = train("spue_net", tiny(expansion_rate=0.3, alpha=0.3))
    selected, subset_a = [0, 7, 15, 22, 25], [0, 2, 4, 6, 7]
    assert [len(lesson.labelled) - 5 for lesson, _ in lessons] == selected
    assert [lesson.uncertain - 5 for lesson, _ in lessons] == subset_a
    assert [step["pseudo_labels"] for step in run.curve[1:]] == selected[1:]
    assert [step["subset_a"] for step in run.curve[1:]] == subset_a[1:]
    assert run.curve[0] == run.inputs["initial"].metrics
    for (lesson, start), step in zip(lessons[1:], run.curve[1:], strict=True):
        assert len({*lesson.labelled, *lesson.unselected}) == 30
        assert lesson.labelled[:5] == lessons[0][0].labelled
        assert largest_difference(start, lessons[0][1]) == 0
        truth = torch.tensor([sample.identity - 1 for sample in lesson.labelled])
        precision = 100 * (truth == lesson.labels)[5:].double().mean()
        assert step["pseudo_label_precision"] == pytest.approx(precision)


def test_a_round_is_labelled_by_the_model_of_the_round_before(lessons):
    config = tiny(expansion_rate=0.4)
    first = train("pl", config | {"rounds": 1})
    train("pl", config | {"rounds": 2})
    again = trial.Trial(PlConfig.model_validate(config), Run(0, device=DEVICE))
    again.network.load_state_dict(first.kept_weights())
    nearest = again.estimate()["distances"].argsort()[:20]
    assert lessons[-1][0].labelled[5:] == [again.unlabelled[row] for row in nearest]


@pytest.mark.parametrize("change", [{"alpha": 1}, {"gamma": 0.5}, {"lambda": 0.1}])
def test_each_setting_changes_the_weights(change):
    config = tiny(expansion_rate=0.5, rounds=1, batch_size=6)
    one, other = (train("spue_net", c).kept_weights() for c in (config, config | change))
    assert largest_difference(one, other) > 1e-4


def test_eug_is_pl_without_the_exclusive_loss():
    config = tiny(expansion_rate=0.5, rounds=1)
    eug, pl = train("eug", config), train("pl", config | {"gamma": 1})
    assert largest_difference(eug.kept_weights(), pl.kept_weights()) == 0
    assert "subset_a" not in eug.result()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["pl", "spue_net"])
def test_people_are_learnt(method):
    config = tiny({"labels": "all", "people": 16}, head_width=32, backbone_lr=0.1)
    before, after = (train(method, config | {"epochs": n}) for n in (0, 8))
    assert len(after.curve) == 1 and "pseudo_label_precision" not in after.result()
    assert after.result()["test_map"] > before.result()["test_map"] + 15


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "changes"),
    [
        ("spue_net", {"expansion_rate": 0.5, "epochs": 2, "batch_size": 12}),
        ("pl", {"rounds": 0, "epochs": 5, **VIDEO}),
        ("dgm", {"batch_size": 6}),
    ],
)
def test_resuming_from_any_checkpoint_changes_nothing(method, changes, brief_matching):
    config, saved = tiny(**changes), []
    whole = train(method, config, write_checkpoint=lambda c: saved.append(pickle.dumps(c)))
    checkpoints = [pickle.loads(one) for one in saved]
    assert {"fitting" in one["state"] for one in checkpoints} == {True, False}
    for checkpoint in checkpoints:
        resumed = train(method, config, checkpoints=[checkpoint])
        assert resumed.curve == whole.curve
        assert resumed.outputs.keys() == whole.outputs.keys()
        assert largest_difference(resumed.kept_weights(), whole.kept_weights()) == 0


def test_only_the_seed_decides_and_global_generators_are_left_alone():
    config = SpueNetConfig.model_validate(tiny(rounds=0, **VIDEO))

    def weights(seed, global_seed):
        def seed_all():
            for module in (random, np.random):
                module.seed(global_seed)
            torch.manual_seed(global_seed)

        def draw():
            return random.random(), np.random.rand(), torch.rand(1).item()

        seed_all()
        train_self_paced(config, run := Run(seed, device=DEVICE))
        after = draw()
        seed_all()
        assert after == draw()
        return run.kept_weights()

    assert largest_difference(weights(0, 1), weights(0, 2)) == 0
    assert largest_difference(weights(0, 1), weights(1, 1)) > 0


@pytest.mark.parametrize(("epochs", "cause"), [(4, "the loss is"), (1, "not finite")])
def test_divergence_fails_the_trial(epochs, cause):
    run = train("spue_net", tiny(rounds=0, epochs=epochs, lr=1e30, backbone_lr=1e30))
    assert run.failure.startswith("diverged") and cause in run.failure
    assert run.curve == []


def test_a_round_that_selects_nothing_reports_no_precision():
    run = train("pl", tiny(expansion_rate=0.01, rounds=1))
    assert run.result()["pseudo_labels"] == 0
    assert "pseudo_label_precision" not in run.result()


@pytest.mark.parametrize(("precision", "dtype"), [("bf16", torch.float32), ("fp64", torch.float64)])
def test_precision(precision, dtype):
    plain, run = (train("spue_net", tiny(rounds=0, precision=p)) for p in ("fp32", precision))
    assert run.kept_weights()["classifier.weight"].dtype == dtype
    assert largest_difference(run.kept_weights(), plain.kept_weights()) > 0
    assert math.isfinite(run.result()["test_map"])


def test_video_freezes_the_early_layers_and_their_statistics():
    before, after = (train("pl", tiny(rounds=0, epochs=n, **VIDEO)).kept_weights() for n in (0, 1))
    moved = {name.split(".")[1] for name in before if not before[name].equal(after[name])}
    assert moved >= {"layer3", "layer4"}
    assert not moved & {"conv1", "bn1", "layer1", "layer2"}


@pytest.mark.parametrize("method", ["spue_net", "stepwise"])
def test_test_labels_reach_no_weight_and_no_validation_metric(method, tmp_path):
    config = tiny({"format": "market1501", "path": market_tree(tmp_path), "val_identities": 2})
    config |= {"expansion_rate": 0.5} if method == "spue_net" else {}
    before = train(method, config)
    for folder, shift in (("query", 0), ("bounding_box_test", 1)):
        for file in list((tmp_path / folder).glob("001*")):
            file.rename(file.with_name(f"002{(int(file.name[3]) + shift) % 3}{file.name[4:]}"))
    after = train(method, config)
    assert after.result()["test_map"] != before.result()["test_map"]
    assert largest_difference(after.kept_weights(), before.kept_weights()) == 0
    for one, other in zip(before.curve, after.curve, strict=True):
        kept = [name for name in one if not name.startswith("test_")]
        assert "val_map" in kept and all(one[name] == other[name] for name in kept)


def test_the_labelled_sample_comes_from_the_lowest_camera():
    seen = [(7, 3), (7, 2), (7, 2), (4, 1), (4, 1), (4, 5)]
    samples = [Sample(identity, camera, "", "") for identity, camera in seen]
    choices = {tuple(one_shot(samples, seed).tolist()) for seed in range(40)}
    assert choices == {(3, 1), (3, 2), (4, 1), (4, 2)}


def test_validation_identities_leave_training():
    samples = synthetic_dataset(8, 3, 2, tracklets=False).train
    held = hold_out(samples, 3, seed=0)
    assert (len(held.train), len(held.query), len(held.gallery)) == (30, 9, 18)
    assert not {s.identity for s in held.train} & {s.identity for s in held.gallery}
    assert held != hold_out(samples, 3, seed=1)


def test_frozen_norms_keep_their_statistics_and_learn_their_scales():
    weights = train("pl", tiny(rounds=0, freeze_norms=True)).kept_weights()
    moved = {k.partition(".")[0] for k, v in weights.items() if "running_mean" in k and v.any()}
    assert moved == {"mean", "exclusive"}
    assert (weights["backbone.bn1.weight"] != 1).all()
