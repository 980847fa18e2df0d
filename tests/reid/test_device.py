"""The GPU paths, as far as they can be run without one."""

import pytest
import torch

from engine.method import Run
from engine.methods.reid.batches import Lesson
from engine.methods.reid.config import SpueNetConfig
from engine.methods.reid.fitting import Fitting
from engine.methods.reid.frames import open_frames
from engine.methods.reid.network import build_network
from tests.reid.tiny import largest_difference, market_tree, tiny, train


@pytest.mark.parametrize("method", ["spue_net", "dgm"])
def test_fast_gpu_changes_no_result(method, tmp_path, brief_matching):
    data = {"format": "market1501", "path": market_tree(tmp_path)}
    config = tiny(data, precision="fp64", image_size=[48, 24])
    config |= {"rounds": 1} if method == "spue_net" else {}
    plain, fast = (train(method, config | {"fast_gpu": on}) for on in (False, True))
    assert fast.curve == [pytest.approx(step) for step in plain.curve]
    assert largest_difference(fast.kept_weights(), plain.kept_weights()) < 1e-8


def test_the_host_reads_from_the_device_only_when_an_epoch_ends():
    """A meta tensor has no values, so reading one raises where a GPU would be waited for."""
    config = SpueNetConfig.model_validate(tiny(fast_gpu=True, batch_size=4))
    run, samples = Run(0, device="meta"), config.data.read().train
    lesson = Lesson(samples[:8], torch.arange(8) % 5, uncertain=4, unselected=samples[8:])
    network = build_network(config, 5, seed=0, pretrained=False).to(run.device)
    frames = open_frames(config.data, config.image_size, run.device)
    assert frames.load(samples[0].frames()).is_meta
    fitting = Fitting(config, lesson, network, network, frames, run)
    with pytest.raises(RuntimeError, match="meta tensors"):
        fitting.finish(save=None)
    assert fitting.state_dict()["iteration"] == 2
