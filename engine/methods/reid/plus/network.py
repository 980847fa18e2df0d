"""Stripes of a backbone's early stages, standardised, and one unit vector for each identity."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.method import InputError
from engine.methods.reid.encoder import Encoder, dtype_of, seeded
from engine.methods.reid.plus.config import SpuePlusConfig

_STRIDES = (4, 8, 16)


class CentroidNetwork(Encoder):
    """Under `stripes`, the backbone's stages past stride 16 are removed."""

    def __init__(self, config: SpuePlusConfig, classes: int, pretrained: bool) -> None:
        super().__init__(config, pretrained)
        self._stripes = config.stripes
        if config.stripes:
            self._stages = _striped_stages(self.backbone)
            self.backbone.prune_intermediate_layers(self._stages)
            with torch.no_grad():
                blank = torch.zeros(1, 3, *config.image_size)
                self.pooled_width = self.eval()._features(blank).shape[1]
        self.neck = nn.BatchNorm1d(self.pooled_width)
        vectors = F.normalize(torch.randn(classes, self.pooled_width))
        self.centroids = nn.Parameter(vectors, requires_grad=not config.centroids)
        self.to(dtype_of(config))

    def embedding(self, pooled: Tensor) -> Tensor:
        return F.normalize(self.neck(pooled))

    def calibrate(self, pooled: Tensor) -> None:
        """Gives the neck the statistics of the whole training set's pooled features [N, D]."""
        variance, mean = torch.var_mean(pooled, 0)
        self.neck.get_buffer("running_mean").copy_(mean)
        self.neck.get_buffer("running_var").copy_(variance)

    def forward(self, clips: Tensor) -> tuple[Tensor, Tensor]:
        """Unit features [B, D], and their cosines with the centroids [B, classes]."""
        features = self.embedding(self.pool(clips))
        return features, features @ F.normalize(self.centroids).T

    def _features(self, images: Tensor) -> Tensor:
        if not self._stripes:
            return super()._features(images)
        maps = self.backbone.forward_intermediates(
            images, indices=self._stages, stop_early=True, intermediates_only=True
        )
        return torch.cat([stripe_means(one, self._stripes, images.dtype) for one in maps], 1)


def stripe_means(maps: Tensor, stripes: int, dtype: torch.dtype) -> Tensor:
    """Channel means over horizontal bands, of a row or more: [N, C, H, W] -> [N, C × bands]."""
    # The backward pass of adaptive pooling is not repeatable on CUDA.
    bands = maps.mean(3, dtype=dtype).tensor_split(min(stripes, maps.shape[2]), 2)
    return torch.cat([band.mean(2) for band in bands], 1)


def build_centroid_network(
    config: SpuePlusConfig, classes: int, seed: int, pretrained: bool
) -> CentroidNetwork:
    """A network on the CPU whose random weights depend on `seed` alone."""
    with seeded(seed):
        return CentroidNetwork(config, classes, pretrained)


def _striped_stages(backbone: Any) -> list[int]:
    info = getattr(backbone, "feature_info", [])
    last = {stage["reduction"]: i for i, stage in enumerate(getattr(info, "info", info))}
    stages = [last[stride] for stride in _STRIDES if stride in last]
    if not stages or not hasattr(backbone, "prune_intermediate_layers"):
        raise InputError(
            "timm gives no feature maps of stride 4, 8 or 16 for this backbone. Set stripes: 0.",
            "stripes",
        )
    return stages
