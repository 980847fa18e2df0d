import numpy as np
import pytest
import torch
import torch.nn.functional as F
from pytest import approx
from sklearn.neighbors import NearestNeighbors

from engine.method import Run, find_method
from engine.methods.noisy_labels import member as members
from engine.methods.noisy_labels import neighbours
from engine.methods.noisy_labels.data import Data
from engine.methods.noisy_labels.plus import beliefs
from engine.methods.noisy_labels.plus.folds import deal
from engine.methods.noisy_labels.plus.pack import jitter
from tests.noisy_labels.reference import network
from tests.noisy_labels.samples import blobs, distance, flat, train, write_csv

IDEAS = [{"folds": 1}, {"group_folds": False}, {"confusions": False}, {"relabel": False}]


def test_the_surest_rows_are_a_quarter_of_each_class_and_at_least_one():
    first = np.array([0.6, 0.9, 0.7, 0.8, 0.65, 0.95, 0.55, 0.75, 0.4, 0.1])
    probs = np.stack([first, 1 - first], 1)
    assert beliefs.surest(probs, np.array([0] * 8 + [1] * 2)).tolist() == [5, 1, 9]
    assert beliefs.surest(probs, np.array([0] * 4 + [1] * 6)).tolist() == [5, 9]


def test_transitions_lean_on_the_common_rate():
    counts = np.array([[6.0, 4, 0], [0, 8, 0], [0, 0, 0]])
    common = np.array([[6, 1, 1], [1, 6, 1], [1, 1, 6]]) / 8
    assert beliefs.transitions(counts, confusions=False) == approx(common)
    full = beliefs.transitions(counts, confusions=True)
    assert full[0] == approx([13.5 / 20, 5.25 / 20, 1.25 / 20])
    assert full[2] == approx(common[2])
    assert beliefs.transitions(100 - 100 * np.eye(2), confusions=False)[0, 0] > 0.5


def test_beliefs_are_bayes_rule():
    probs = np.array([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]])
    found = beliefs.believe(probs, np.array([0, 1, 1]), confusions=False)
    assert found.rate == 0  # and the transitions use (0 + 1) / (2 + 2)
    assert found.posterior[:, 0] == approx([27 / 28, 1 / 3, 1 / 13])


def test_folds_keep_groups_whole_and_share_out_each_class():
    groups = np.random.default_rng(0).permutation(240) // 10 * 7
    labels = groups % 3
    folds = deal(labels, groups, 4, seed=0)
    assert len({*zip(groups, folds, strict=True)}) == 24
    assert np.bincount(4 * labels + folds).tolist() == [20] * 12
    assert (deal(labels, groups, 4, seed=1) != folds).any()
    assert (deal(labels, labels, 4, seed=0) == deal(labels, None, 4, seed=0)).all()


def test_a_table_without_groups_keeps_its_key(small):
    def unused(**keys):
        values = small | {"data": small["data"] | keys}
        return find_method("jocot_plus").config.model_validate(values).unused()

    assert "group_folds" in unused()
    assert "group_folds" not in unused(group="a")
    assert "group_folds" not in unused(path=[small["data"]["path"], "more.csv"])


def train_plainly(values, seed):
    """With `nn.Module`s and autograd. The draws and the beliefs are the engine's."""
    config = find_method("jocot_plus").config.model_validate(values)
    own, count = members.Member(config, Run(seed), config.data.load()), config.folds
    x = torch.from_numpy((own.table.features[own.split.train] - own.split.mean) / own.split.scale)
    roles = ["single/0"] if count == 1 else [f"jocot_plus/{n}" for n in range(count)]
    nets = [network(own.widths, own.run.rng(f"init/{role}"), torch.float64) for role in roles]
    parameters = list(torch.nn.ModuleList(nets).parameters())
    optimizer = torch.optim.Adam(parameters, config.lr)
    folds = np.random.default_rng(own.run.rng("folds")).permutation(len(x)) % count
    if config.group_folds:
        folds = deal(own.labels, own.table.groups[own.split.train], count, own.run.rng("folds"))
    given = F.one_hot(torch.from_numpy(own.labels)).double()
    for epoch in range(config.epochs):
        optimizer.param_groups[0]["lr"] = config.lr * min(1, (1 - epoch / config.epochs) * 15 / 11)
        with torch.no_grad():
            probs = torch.stack([nets[f](row).softmax(0) for f, row in zip(folds, x, strict=True)])
        believed = torch.tensor(beliefs.believe(probs.numpy(), own.labels, config.confusions)[0])
        believed = believed if config.relabel else believed * given
        wanted = given.lerp(believed, min(1, 2 * epoch / config.epochs))
        others, shares = jitter(own, config.jitter, epoch)
        moved = x + torch.from_numpy(shares[:, None] * (own.standardised(others) - x.numpy()))
        for batch in torch.from_numpy(own.order(epoch)).split(config.batch_size):
            optimizer.zero_grad()
            for fold, net in enumerate(nets):
                rows = batch if count == 1 else batch[folds[batch.numpy()] != fold]
                loss = F.cross_entropy(net(moved[rows]), wanted[rows], reduction="sum")
                (loss / max(1, len(rows))).backward()
            optimizer.step()
    return torch.nn.utils.parameters_to_vector(parameters)


@pytest.mark.parametrize("without", [{}, *IDEAS], ids=str)
def test_a_member_equals_plain_pytorch(without, small, tmp_path):
    frame = blobs().assign(subject=np.arange(150) ** 2 // 2500)
    small |= without | {"data": write_csv(tmp_path / "unequal.csv", frame, group="subject")}
    pack = [(small, 0), (small | {"noise": {"type": "pairflip", "rate": 0.3}, "lr": 0.003}, 1)]
    for (values, seed), run in zip(pack, train("jocot_plus", *pack), strict=True):
        assert (flat(run.kept_weights()) - train_plainly(values, seed)).abs().max() < 1e-8


def test_jitter_equals_plain_pytorch_and_spares_the_rest_of_the_pack(small):
    small |= {"group_folds": False}
    pack = [(small | {"jitter": 0.7}, 0), (small, 0), (small | {"jitter": 0.2}, 1)]
    runs = train("jocot_plus", *pack)
    for (values, seed), run in zip(pack, runs, strict=True):
        assert (flat(run.kept_weights()) - train_plainly(values, seed)).abs().max() < 1e-8
    assert distance(runs[0], runs[1]) > 1e-3


def test_neighbours_are_scikit_learns_and_lie_outside_the_group(monkeypatch):
    monkeypatch.setattr(neighbours, "_ROWS_AT_ONCE", 16)
    points, groups = np.random.default_rng(0).random((60, 3)), np.arange(60) // 30
    expected = NearestNeighbors(n_neighbors=10).fit(points).kneighbors()[1]
    assert (neighbours.nearest_rows(points, None, 0) == expected).all()
    assert (neighbours.nearest_rows(points, 0 * groups, 0) == expected).all()
    outside = 30 + NearestNeighbors(n_neighbors=10).fit(points[30:]).kneighbors(points[:30])[1]
    assert (neighbours.nearest_rows(points, groups, 0)[:30] == outside).all()
    monkeypatch.setattr(neighbours, "_CANDIDATES", 20)
    sampled = neighbours.nearest_rows(points, None, 0)
    assert len(np.unique(sampled)) <= 20
    assert (sampled != np.arange(60)[:, None]).all()


def test_neither_the_true_labels_nor_the_rate_reach_a_weight(small, monkeypatch):
    given = np.random.default_rng(0).integers(0, 3, 120)
    monkeypatch.setattr(members, "corrupt", lambda *_: given)
    (before,) = train("jocot_plus", (small, 0))
    frame, rows = blobs(), Data(**small["data"]).load().split(before.rng("split")).train
    frame.loc[rows, "label"] = np.roll(frame.label[rows], 1)
    frame.to_csv(small["data"]["path"], index=False)
    (after,) = train("jocot_plus", (small | {"noise": {"type": "pairflip", "rate": 0.1}}, 0))
    assert distance(before, after) == 0
    assert after.result()["estimated_noise"] == before.result()["estimated_noise"]
    assert after.result()["noise_precision"] != before.result()["noise_precision"]


def test_wrong_labels_come_back_with_the_right_ones(small, tmp_path):
    frame = blobs(1500)
    frame["a"] += 10 * (np.arange(1500) % 3)
    true, wrong = frame.label.copy(), np.arange(0, 1500, 5)
    frame.loc[wrong, "label"] = true[wrong + 1].to_numpy()
    data = write_csv(tmp_path / "noisy.csv", frame)
    values = small | {"data": data, "noise": {}, "batch_size": 64, "epochs": 20}
    (run,) = train("jocot_plus", (values, 0))
    suspects = run.outputs["suspects"].to_pandas()
    assert list(suspects) == ["row", "line", "label", "suggested", "confidence"]
    assert list(suspects.label) == list(frame.label[suspects.row])
    assert (suspects.suggested == true[suspects.row].to_numpy()).mean() > 0.95
    assert suspects.confidence.is_monotonic_decreasing
    trained = np.intersect1d(wrong, Data(**data).load().split(run.rng("split")).train)
    assert np.isin(trained, suspects.row).mean() > 0.95
    assert run.result()["estimated_noise"] == approx(20, abs=5)


def test_clean_labels_leave_an_empty_table_of_suspects(small, tmp_path):
    frame = blobs(300)
    frame["a"] += 30 * (np.arange(300) % 3)
    values = small | {"data": write_csv(tmp_path / "clean.csv", frame), "noise": {}, "epochs": 10}
    (run,) = train("jocot_plus", (values, 0))
    assert (run.outputs["suspects"].num_rows, run.result()["estimated_noise"]) == (0, 0)
