"""Stripes of a backbone's early stages, standardised, and one unit vector for each identity."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.methods.reid.encoder import Encoder, dtype_of, seeded
from engine.methods.reid.plus.config import SpuePlusConfig
from engine.methods.reid.plus.stripes import prune_to_stripes, striped_features


class CentroidNetwork(Encoder):
    """Under `stripes`, the backbone's stages past stride 16 are removed."""

    def __init__(self, config: SpuePlusConfig, classes: int, pretrained: bool) -> None:
        super().__init__(config, pretrained)
        self._stripes = config.stripes
        if config.stripes:
            self._stages = prune_to_stripes(self.backbone)
            with torch.no_grad():
                blank = torch.zeros(1, 3, *config.image_size)
                self.pooled_width = self.eval()._features(blank).shape[1]
        self.neck = nn.BatchNorm1d(self.pooled_width)
        # Clusters change in number, so their fitting keeps their vectors.
        vectors = F.normalize(torch.randn(0 if config.clustered else classes, self.pooled_width))
        learnt = not (config.centroids or config.clustered)
        self.centroids = nn.Parameter(vectors, requires_grad=learnt)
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
        return striped_features(self.backbone, self._stages, self._stripes, images)


def build_centroid_network(
    config: SpuePlusConfig, classes: int, seed: int, pretrained: bool
) -> CentroidNetwork:
    """A network on the CPU whose random weights depend on `seed` alone."""
    with seeded(seed):
        return CentroidNetwork(config, classes, pretrained)
