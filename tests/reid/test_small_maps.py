"""The CPU's shortcuts, against torch's own convolution and two separate passes."""

import copy

import pytest
import torch
import torch.nn.functional as F

from engine.methods.reid.config import PlConfig
from engine.methods.reid.network import build_network
from engine.methods.reid.small_maps import SmallMapConvolutions


@pytest.mark.parametrize("layout", [torch.channels_last, torch.contiguous_format])
@pytest.mark.parametrize(
    ("size", "kernel", "stride"),
    [
        ((1, 1), 3, 1),
        ((2, 1), 3, 1),
        ((3, 2), 3, 1),
        ((6, 3), 3, 2),
        ((5, 3), 1, 2),
        ((8, 4), 3, 1),
    ],
)
def test_a_convolution_by_taps_has_torchs_values_and_gradients(size, kernel, stride, layout):
    maps = torch.randn(3, 5, *size, dtype=torch.float64, requires_grad=True)
    layer = torch.nn.Conv2d(5, 256, kernel, stride, kernel // 2, bias=False).double()
    layer.to(memory_format=layout)
    with SmallMapConvolutions():
        ours = layer(maps)
    theirs = F.conv2d(maps, layer.weight, None, stride, kernel // 2)
    assert "ByTaps" in ours.grad_fn.name()
    above, inputs = torch.randn_like(theirs), (maps, layer.weight)
    torch.testing.assert_close(
        [ours, *torch.autograd.grad(ours, inputs, above)],
        [theirs, *torch.autograd.grad(theirs, inputs, above)],
    )


def test_two_batches_in_one_pass_are_two_passes_of_the_plain_backbone():
    config = PlConfig(
        data={"format": "synthetic"}, backbone="resnet18", image_size=(64, 32), precision="fp64"
    )
    network = build_network(config, 4, seed=0, pretrained=False).move(torch.device("cpu")).train()
    plain = copy.deepcopy(network.backbone)
    clips = [255 * torch.rand(count, 2, 3, 64, 32, dtype=torch.float64) for count in (2, 3)]

    def pooled(some):
        images = (some.flatten(0, 1) - network.pixel_mean) / network.pixel_std
        return plain(images).view(len(some), 2, -1).mean(1)

    found = []
    for backbone, both in (
        (network.backbone, network.pool_both(*clips)),
        (plain, map(pooled, clips)),
    ):
        features = torch.cat(list(both))
        features.square().sum().backward()
        statistics = [value for name, value in backbone.named_buffers() if "running" in name]
        found.append([features, *statistics, *(weight.grad for weight in backbone.parameters())])
    torch.testing.assert_close(*found)
