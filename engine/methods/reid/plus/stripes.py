"""Features pooled over horizontal stripes of a backbone's early stages."""

from typing import Any

import torch
from torch import Tensor

from engine.method import InputError

_STRIDES = (4, 8, 16)


def prune_to_stripes(backbone: Any) -> list[int]:
    """Removes the stages past stride 16, and returns those that are pooled."""
    info = getattr(backbone, "feature_info", [])
    last = {stage["reduction"]: i for i, stage in enumerate(getattr(info, "info", info))}
    stages = [last[stride] for stride in _STRIDES if stride in last]
    if not stages or not hasattr(backbone, "prune_intermediate_layers"):
        raise InputError(
            "timm gives no feature maps of stride 4, 8 or 16 for this backbone. Set stripes: 0.",
            "stripes",
        )
    backbone.prune_intermediate_layers(stages)
    return stages


def striped_features(backbone: Any, stages: list[int], stripes: int, images: Tensor) -> Tensor:
    """Every stage's stripe means, side by side: [N, 3, H, W] -> [N, D]."""
    maps = backbone.forward_intermediates(
        images, indices=stages, stop_early=True, intermediates_only=True
    )
    return torch.cat([stripe_means(one, stripes, images.dtype) for one in maps], 1)


def stripe_means(maps: Tensor, stripes: int, dtype: torch.dtype) -> Tensor:
    """Channel means over horizontal bands, of a row or more: [N, C, H, W] -> [N, C × bands]."""
    # The backward pass of adaptive pooling is not repeatable on CUDA.
    bands = maps.mean(3, dtype=dtype).tensor_split(min(stripes, maps.shape[2]), 2)
    return torch.cat([band.mean(2) for band in bands], 1)
