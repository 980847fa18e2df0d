"""Re-ID with no network and no label."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

import engine
from engine.methods.reid.data import Data
from engine.methods.reid.frames import open_frames
from engine.methods.reid.ranking import Embedded, score_queries, summarise
from engine.methods.reid.samples import Sample, cameras, identities

_STRIPES = 8
_LEVELS = 8


def histograms(image: Tensor) -> Tensor:
    """The roots of each stripe's shares of 8 × 8 × 8 colours: uint8 [3, H, W] -> [4096]."""
    red, green, blue = (image.long() * _LEVELS // 256).view(3, _STRIPES, -1)
    bins = ((torch.arange(_STRIPES)[:, None] * _LEVELS + red) * _LEVELS + green) * _LEVELS + blue
    return (bins.flatten().bincount(minlength=_STRIPES * _LEVELS**3) / bins.shape[1]).sqrt()


def stripes(data: Data, run: engine.Run) -> None:
    """Ranks by colour histograms, less their mean over the camera's training images."""
    dataset, frames = data.read(), open_frames(data, (128, 64))

    def features(samples: Sequence[Sample]) -> Tensor:
        return torch.stack([histograms(frames.load(one.frames()[:1])[0]) for one in samples])

    train, seen_by = features(dataset.train), cameras(dataset.train)
    means = {camera: train[seen_by == camera].mean(0) for camera in set(seen_by)}

    def embedded(samples: Sequence[Sample]) -> Embedded:
        centred = features(samples) - torch.stack([means[one] for one in cameras(samples)])
        return Embedded(F.normalize(centred), identities(samples), cameras(samples))

    scores = summarise(score_queries(embedded(dataset.query), embedded(dataset.gallery)))
    run.report({f"test_{name}": value for name, value in scores.items()})
