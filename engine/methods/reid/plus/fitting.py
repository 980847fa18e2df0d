"""A round of `spue_plus`: cross-entropy over cosines with the centroids, by Adam."""

from typing import Any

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
from engine.methods.reid.samples import cameras

_PULL = 0.25
_PROXY_PULL = 1.0


def pulled(centroids: Tensor, features: Tensor, labels: Tensor, pull: float = _PULL) -> Tensor:
    """Unit centroids, each moved towards its own features: [C, D], [B, D], [B] -> [C, D]."""
    # index_add would sum in any order on CUDA.
    members = labels == torch.arange(len(centroids), device=labels.device)[:, None]
    return F.normalize(centroids + pull * members.to(features) @ features)


def proxy_loss(logits: Tensor, own: Tensor) -> Tensor:
    """The mean cross-entropy with each of a sample's `own` proxies: [B, P], [B, P] -> [B]."""
    return -(logits.log_softmax(1) * own).sum(1) / own.sum(1)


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
        is_late = config.late_round is not None and run.step >= config.late_round
        optimizer = torch.optim.Adam(trained, config.adam_lr / (10 if is_late else 1), foreach=True)
        super().__init__(config, lesson, network, model, frames, run, optimizer)
        self._temperature, batches = config.temperature, self._batches
        self._clips = batches.erased_clips if config.erase else batches.labelled_clips
        self._centroids = network.centroids if config.centroids else None

    def start(self, features: Tensor) -> None:
        """Begins a round, given the unit features [N, D] of the lesson's samples."""
        if self._centroids is not None:
            labels = self._network.send(self._lesson.labels)
            self._centroids.copy_(pulled(0 * self._centroids, features, labels))

    def _step(self, rows: Tensor, late: bool) -> Tensor:
        labels = self._network.send(self._lesson.labels[rows])
        features, cosines = self._forward(self._clips(rows))
        each = identity_loss(cosines / self._temperature, labels[shard(len(rows), self._run)])
        loss = self._share_of_mean(each, len(rows))
        self._descend(loss)
        if self._centroids is not None:
            features = gather_rows(features, len(rows), self._run)
            self._centroids.copy_(pulled(self._centroids, features, labels))
        return loss.detach()


class ProxyFitting(CentroidFitting):
    """An identity has a proxy for each camera that saw it, and a sample is drawn to them all."""

    def __init__(self, config: SpuePlusConfig, lesson: Lesson, *rest: Any) -> None:
        super().__init__(config, lesson, *rest)
        seen_by = torch.from_numpy(cameras(lesson.labelled)) * config.proxies
        pairs, self._proxy_of = torch.stack([lesson.labels, seen_by], 1).unique(
            dim=0, return_inverse=True
        )
        self._owners = self._network.send(pairs[:, 0])
        self._proxies = self._network.place(torch.zeros(len(pairs), self._network.pooled_width))

    def start(self, features: Tensor) -> None:
        sums = self._proxies.cpu().index_add(0, self._proxy_of, features.cpu())
        self._proxies.copy_(F.normalize(sums))

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"proxies": self._proxies}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        super().load_state_dict(state)
        self._proxies.copy_(state["proxies"])

    def _step(self, rows: Tensor, late: bool) -> Tensor:
        send = self._network.send
        features, _ = self._forward(self._clips(rows))
        own = send(self._lesson.labels[rows[shard(len(rows), self._run)]])[:, None] == self._owners
        each = proxy_loss(features @ self._proxies.T / self._temperature, own)
        loss = self._share_of_mean(each, len(rows))
        self._descend(loss)
        moved, places = map(send, self._proxy_of[rows].unique(return_inverse=True))
        features = gather_rows(features, len(rows), self._run)
        self._proxies[moved] = pulled(self._proxies[moved], features, places, _PROXY_PULL)
        return loss.detach()
