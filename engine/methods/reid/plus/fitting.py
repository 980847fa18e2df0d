"""A round of `spue_plus`: cross-entropy over cosines with the centroids, by Adam."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from engine.method import Run
from engine.methods.parallel import gather_rows, shard
from engine.methods.reid.batches import Lesson
from engine.methods.reid.frames import Frames
from engine.methods.reid.loop import Loop
from engine.methods.reid.losses import identity_loss
from engine.methods.reid.plus.config import SpuePlusConfig
from engine.methods.reid.plus.network import CentroidNetwork

_PULL = 0.25


def pulled(centroids: Tensor, features: Tensor, labels: Tensor) -> Tensor:
    """Unit centroids, each moved towards its own features: [C, D], [B, D], [B] -> [C, D]."""
    # index_add would sum in any order on CUDA.
    members = labels == torch.arange(len(centroids), device=labels.device)[:, None]
    return F.normalize(centroids + _PULL * members.to(features) @ features)


class CentroidFitting(Loop):
    """Unselected samples take no part."""

    def __init__(
        self,
        config: SpuePlusConfig,
        lesson: Lesson,
        network: CentroidNetwork,
        model: nn.Module,
        frames: Frames,
        run: Run,
    ) -> None:
        trained = [parameter for parameter in network.parameters() if parameter.requires_grad]
        optimizer = torch.optim.Adam(trained, config.adam_lr, foreach=True)
        super().__init__(config, lesson, network, model, frames, run, optimizer)
        self._temperature = config.temperature
        self._centroids = network.centroids if config.centroids else None

    def _step(self, rows: Tensor, late: bool) -> Tensor:
        labels = self._network.send(self._lesson.labels[rows])
        features, cosines = self._forward(self._batches.labelled_clips(rows))
        each = identity_loss(cosines / self._temperature, labels[shard(len(rows), self._run)])
        loss = self._share_of_mean(each, len(rows))
        self._descend(loss)
        if self._centroids is not None:
            features = gather_rows(features, len(rows), self._run)
            self._centroids.copy_(pulled(self._centroids, features, labels))
        return loss.detach()
