"""The number of workers changes speed, not results."""

import pickle

import pytest
import torch.distributed as dist

from tests.reid.tiny import largest_difference, tiny, train
from tests.workers import on_workers

CASES = {
    "uneven batches": ("spue_net", tiny({"val_identities": 2}, expansion_rate=0.5, batch_size=7)),
    "fewer rows than workers": ("pl", tiny(rounds=0, batch_size=2, backbone_lr=1e-4)),
    "late epochs, fused norms": ("pl", tiny(rounds=0, epochs=5, backbone="test_efficientnet")),
    "clusters": (
        "spue_plus",
        tiny(clusters=True, neighbours=5, erase=True, rounds=2, batch_size=7),
    ),
    "centroids": ("spue_plus", tiny(expansion_rate=0.5, batch_size=7)),
    "video": ("dgm", tiny({"tracklets": True}, frames=2)),
}


def _train(name, **options):
    method, config = CASES[name]
    run = train(method, config | {"precision": "fp64"}, device="cpu", **options)
    return run.curve, run.kept_weights()


def _train_all(rank, world_size, names):
    place = {"rank": rank, "world_size": world_size}
    results, saved = {name: _train(name, **place) for name in names[1:]}, []
    results[names[0]] = _train(
        names[0],
        write_checkpoint=lambda checkpoint: saved.append(pickle.dumps(checkpoint)),
        **place,
    )
    middle = [saved[len(saved) // 2] if saved else None]
    dist.broadcast_object_list(middle)
    checkpoint = pickle.loads(middle[0])
    assert "fitting" in checkpoint["state"]
    resumed = _train(names[0], checkpoints=[checkpoint], **place)
    failure = train("pl", tiny(rounds=0, epochs=4, backbone_lr=1e30), device="cpu", **place).failure
    return results, resumed, failure


@pytest.mark.slow
@pytest.mark.parametrize(
    ("world_size", "names"),
    [
        (2, ["uneven batches"]),
        (2, ["centroids"]),
        (3, ["fewer rows than workers"]),
        (2, ["late epochs, fused norms", "video"]),
    ],
)
def test_several_workers_give_one_workers_results(world_size, names):
    results, resumed, failure = on_workers(world_size, _train_all, names)
    for name, (curve, weights) in results.items():
        alone_curve, alone_weights = _train(name)
        assert largest_difference(weights, alone_weights) < 1e-6, name
        assert curve == [pytest.approx(step) for step in alone_curve], name
    assert resumed[0] == results[names[0]][0]
    assert largest_difference(resumed[1], results[names[0]][1]) < 1e-9
    assert failure.startswith("diverged")
