"""A trained network for use outside the engine."""

import numpy as np
import torch
from torch import Tensor

from engine.method import Exported
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.encoder import Encoder
from engine.methods.reid.features import IMAGES_AT_ONCE, MOST_FRAMES, evenly_spaced
from engine.methods.reid.frames import resized
from engine.methods.reid.network import build_network
from engine.methods.reid.plus.config import SpuePlusConfig
from engine.methods.reid.plus.network import build_centroid_network


class Predictor:
    """Maps uint8 RGB images [N, H, W, 3], or tracklets [N, T, H, W, 3], to unit vectors [N, D]."""

    def __init__(self, config: ReidConfig, weights: dict[str, Tensor]) -> None:
        self._size = config.image_size
        self._network: Encoder
        if isinstance(config, SpuePlusConfig):
            self._network = build_centroid_network(config, len(weights["centroids"]), 0, False)
        else:
            self._network = build_network(config, len(weights["classifier.bias"]), 0, False)
        self._network.load_state_dict(weights)
        self._network.eval()

    @torch.no_grad()
    def __call__(self, images: np.ndarray) -> np.ndarray:
        images = np.asarray(images)
        shaped = images.ndim in (4, 5) and images.shape[-1] == 3 and images.size > 0
        if images.dtype != np.uint8 or not shaped:
            raise ValueError(
                "expected uint8 RGB images [N, H, W, 3] or tracklets [N, T, H, W, 3], not "
                f"{images.dtype} {list(images.shape)}"
            )
        clips = images if images.ndim == 5 else images[:, None]
        if clips.shape[1] > MOST_FRAMES:
            clips = clips[:, evenly_spaced(clips.shape[1], MOST_FRAMES)]
        frames = torch.from_numpy(clips.copy()).flatten(0, 1).permute(0, 3, 1, 2)
        features = [
            self._network.frame_features(resized(batch, self._size))
            for batch in frames.split(IMAGES_AT_ONCE)
        ]
        pooled = torch.cat(features).unflatten(0, clips.shape[:2]).mean(1)
        return self._network.embedding(pooled).numpy()


def exported(config: ReidConfig, weights: dict[str, Tensor]) -> Exported:
    samples = (1, 2) if config.data.video else (1,)
    example = np.zeros((*samples, *config.image_size, 3), np.uint8)
    return Exported(Predictor(config, weights), example, tuple(range(1, example.ndim - 1)))
