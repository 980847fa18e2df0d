import json
import pickle

import numpy as np
import pytest
import torch
import torch.nn.functional as F

from engine.method import InputError
from engine.method.config import unused_keys
from engine.methods.reid import data, export, trial
from engine.methods.reid.plus.config import SpuePlusConfig
from engine.methods.reid.plus.fitting import proxy_loss, pulled
from engine.methods.reid.plus.labelling import neighbour_graph, propagate, standardise
from engine.methods.reid.plus.stripes import stripe_means
from engine.methods.reid.ranking import Embedded
from engine.methods.reid.samples import cameras, identities
from engine.methods.reid.synthetic import draw, synthetic_dataset
from tests.driver import plan_of
from tests.reid.brute_force import reference_scores
from tests.reid.tiny import largest_difference, tiny, train


def plus(data=None, **changes):
    return tiny(data, expansion_rate=0.5, batch_size=8, adam_lr=3e-3) | changes


def clustered(data=None, **changes):
    recipe = {"clusters": True, "neighbours": 5, "carry": True, "erase": True, "late_round": 2}
    return plus(data, rounds=2, **recipe) | changes


def on_circle(*degrees):
    angles = torch.tensor(degrees, dtype=torch.float64).deg2rad()
    return torch.stack([angles.cos(), angles.sin()], 1)


def test_stripes_are_band_means_and_never_thinner_than_a_row():
    maps = torch.arange(8.0).view(1, 1, 4, 2)
    assert stripe_means(maps, 2, torch.float32).tolist() == [[1.5, 5.5]]
    assert stripe_means(maps, 9, torch.float32).tolist() == [[0.5, 2.5, 4.5, 6.5]]


def test_standardising_removes_a_cameras_bias():
    people = torch.randn(200, 16, generator=torch.Generator().manual_seed(0))
    features = torch.cat([people, 2 * people + 3, people[:1]])
    seen_by = torch.tensor([1] * 200 + [2] * 200 + [3])
    by_camera, together = standardise(features, seen_by), standardise(features, 0 * seen_by)
    assert by_camera.isfinite().all()
    assert (by_camera[:200] * by_camera[200:400]).sum(1).mean() > 0.95
    assert (together[:200] * together[200:400]).sum(1).mean() < 0


def test_the_graph_is_the_dense_one(monkeypatch):
    monkeypatch.setattr("engine.methods.reid.plus.labelling._ROWS_AT_ONCE", 4)
    points = F.normalize(torch.from_numpy(np.random.default_rng(0).random((11, 3))))
    cosines, weights = (points @ points.T).numpy(), np.zeros((11, 11))
    for row in range(11):
        for other in np.argsort(-cosines[row])[1:4]:
            weights[[row, other], [other, row]] += cosines[row, other] ** 6
    expected = weights / np.sqrt(np.outer(weights.sum(1), weights.sum(1)))
    assert neighbour_graph(points, 3).to_dense().numpy() == pytest.approx(expected)


def test_a_label_follows_a_chain_past_a_nearer_labelled_sample():
    chain, island = (10, 21, 33, 46, 60), (170, 172)
    doubts, rows = propagate(on_circle(0, 90, *chain, 95, *island), labelled=2, neighbours=1)
    assert rows.tolist() == [0, 0, 0, 0, 0, 1, 1, 1]
    assert doubts[:6].max() < doubts[6:].min()


def test_only_a_batchs_own_centroids_move():
    moved = pulled(on_circle(0, 90), on_circle(90, 90), torch.tensor([0, 0]))
    assert moved.flatten().tolist() == pytest.approx([2 / 5**0.5, 1 / 5**0.5, 0, 1])


@pytest.mark.slow
def test_it_selects_as_many_as_spue_net_and_learns():
    run = train("spue_plus", plus({"people": 12}, stripes=0, expansion_rate=0.3, epochs=3))
    assert [step.get("pseudo_labels") for step in run.curve] == [None, 18, 36, 54, 60]
    assert run.result()["test_map"] > run.curve[0]["test_map"] + 5
    untrained = train("spue_plus", plus({"people": 12}, stripes=0, epochs=0))
    assert untrained.curve == run.curve[:1]


def test_each_idea_changes_the_weights():
    whole = train("spue_plus", plus()).kept_weights()
    ideas = {"stripes": 0, "camera_norm": False, "neighbours": 0, "centroids": False}
    for key, value in ideas.items():
        without = train("spue_plus", plus(**{key: value})).kept_weights()
        assert not without["backbone.conv1.0.weight"].equal(whole["backbone.conv1.0.weight"]), key


@pytest.mark.slow
def test_each_key_of_the_cluster_recipe_changes_the_weights():
    whole = train("spue_plus", clustered()).kept_weights()
    keys = {"clusters": False, "radius": 0.2, "proxies": False, "carry": False, "erase": False}
    for key, value in (keys | {"late_round": None}).items():
        without = train("spue_plus", clustered(**{key: value})).kept_weights()
        assert not without["backbone.conv1.0.weight"].equal(whole["backbone.conv1.0.weight"]), key


def test_the_test_set_is_scored_only_when_asked_and_changes_no_weight():
    runs = {
        when: train("spue_plus", clustered({"people": 7, "val_identities": 2}, test=when))
        for when in ("each", "last", "never")
    }
    scored = {when: ["test_map" in step for step in run.curve] for when, run in runs.items()}
    assert scored == {"each": [True] * 3, "last": [False, False, True], "never": [False] * 3}
    assert runs["last"].result() == runs["each"].result()
    assert largest_difference(runs["never"].kept_weights(), runs["each"].kept_weights()) == 0


def test_a_sample_is_drawn_to_each_of_its_own_proxies():
    logits, own = torch.tensor([[1.0, 2.0, 4.0]]), torch.tensor([[True, False, True]])
    each = F.cross_entropy(logits.expand(2, 3), torch.tensor([0, 2]))
    assert proxy_loss(logits, own).item() == pytest.approx(each.item())


@pytest.mark.parametrize("config", [plus(), clustered()])
def test_hidden_labels_reach_no_weight(config, monkeypatch):
    dataset, known = synthetic_dataset(5, 3, 2, tracklets=False), np.arange(0, 30, 6)
    monkeypatch.setattr(trial, "one_shot", lambda *_: known)
    monkeypatch.setattr(data, "synthetic_dataset", lambda *_: dataset)
    before = train("spue_plus", config)
    for row in np.setdiff1d(np.arange(30), known):
        dataset.train[row] = dataset.train[row]._replace(identity=1 + row % 5)
    dataset.gallery[:] = [s._replace(identity=6 + i % 5) for i, s in enumerate(dataset.gallery)]
    after = train("spue_plus", config)
    for metric in ("pseudo_label_precision", "test_map"):
        assert after.result()[metric] != before.result()[metric]
    assert largest_difference(after.kept_weights(), before.kept_weights()) == 0


@pytest.mark.slow
@pytest.mark.parametrize("config", [plus(batch_size=12), plus({"labels": "all"}), clustered()])
def test_resuming_from_any_checkpoint_changes_nothing(config):
    saved = []
    whole = train("spue_plus", config, write_checkpoint=lambda c: saved.append(pickle.dumps(c)))
    checkpoints = [pickle.loads(one) for one in saved]
    assert {"fitting" in one["state"] for one in checkpoints} == {True, False}
    for checkpoint in checkpoints:
        resumed = train("spue_plus", config, checkpoints=[checkpoint])
        assert resumed.curve == whole.curve
        assert largest_difference(resumed.kept_weights(), whole.kept_weights()) == 0


@pytest.mark.parametrize(("recipe", "tracklets"), [(plus, False), (plus, True), (clustered, False)])
def test_an_exported_model_reproduces_the_test_score(recipe, tracklets):
    values = recipe({"tracklets": tracklets}, rounds=1, frames=2, precision="fp64")
    run, config = train("spue_plus", values), SpuePlusConfig.model_validate(values)
    predict, dataset = export(config, run.kept_weights()).predict, config.data.read()

    def embedded(samples):
        clips = [np.stack([draw(frame) for frame in sample.frames()]) for sample in samples]
        features = np.concatenate([predict(clip[None]) for clip in clips])
        return Embedded(torch.from_numpy(features), identities(samples), cameras(samples))

    scores = reference_scores(embedded(dataset.query), embedded(dataset.gallery))
    assert run.result()["test_map"] == pytest.approx(scores["map"])


def test_keys_that_are_called_unused_have_no_effect():
    never = {"head_width": 3, "lr": 1, "backbone_lr": 1}
    labelling = {"camera_norm": False, "neighbours": 0}
    training = {"centroids": False, "adam_lr": 1, "temperature": 1}
    for config, changes in [
        (plus(rounds=1), never | {"radius": 0.1, "proxies": False}),
        (clustered(rounds=1), {"centroids": False, "expansion_rate": 0.1}),
        (plus({"labels": "all"}), labelling),
        (plus(rounds=0), training),
    ]:
        assert unused_keys(SpuePlusConfig.model_validate(config)) >= changes.keys()
        assert train("spue_plus", config).curve == train("spue_plus", config | changes).curve


def test_divergence_fails_the_trial():
    assert train("spue_plus", plus(adam_lr=1e30)).failure.startswith("diverged")


def test_a_backbone_without_early_stages_is_explained():
    config = SpuePlusConfig.model_validate(plus(backbone="vit_tiny_r_s16_p8_224"))
    with pytest.raises(InputError, match="Set stripes: 0"):
        config.model_copy(update={"image_size": (64, 32)}).check()


def test_a_best_round_must_have_its_own_test_score(project):
    config = plus({"val_identities": 2}, test="last")
    spec = project.write("spec.yaml", json.dumps({"method": "spue_plus", "config": config}))
    assert plan_of(spec).ledger.missing()
    with pytest.raises(InputError, match="Set `test: each`"):
        plan_of(spec, sets=["select=best_val"])
