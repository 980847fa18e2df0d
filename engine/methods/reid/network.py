"""The network of Fig. 2: a backbone, an identity head that may be Gaussian, an exclusive head."""

from contextlib import nullcontext
from typing import NamedTuple, Self

import torch
import torch.nn.functional as F
from timm.layers import DropPath
from torch import Tensor, nn

from engine.methods.reid.backbone import build_backbone, early_modules
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.device import upload
from engine.methods.reid.losses import reparameterise


class IdentityBatch(NamedTuple):
    """Samples that have a label, with all that is random about their forward pass."""

    clips: Tensor
    """[B, T, 3, H, W], from 0 to 255."""
    pooled_mask: Tensor
    """[B, D]: dropout, as 0 or 2."""
    hidden_mask: Tensor
    """[B, d]: dropout, as 0 or 2."""
    noise: Tensor
    """[B, d]: ε of Eq. 4. It is zero for subset B, which is thus classified by its mean."""


class IndexBatch(NamedTuple):
    """Samples that are not yet selected."""

    clips: Tensor
    mask: Tensor


class Outputs(NamedTuple):
    logits: Tensor
    mean: Tensor
    log_variance: Tensor | None
    index_features: Tensor | None


class Network(nn.Module):
    """Its forward pass draws no random numbers, so a batch can be split among workers."""

    pixel_mean: Tensor
    pixel_std: Tensor

    def __init__(self, config: ReidConfig, classes: int, pretrained: bool) -> None:
        super().__init__()
        recipe, width = config.recipe(), config.head_width
        self.backbone = build_backbone(config, pretrained)
        self.pooled_width: int = getattr(
            self.backbone, "head_hidden_size", self.backbone.num_features
        )
        self.mean = _projection(self.pooled_width, width)
        self.classifier = nn.Linear(width, classes)
        nn.init.normal_(self.classifier.weight, std=0.001)
        nn.init.zeros_(self.classifier.bias)
        self.exclusive = _projection(self.pooled_width, 2 * width) if recipe.gamma < 1 else None
        self.log_variance = _projection(self.pooled_width, width) if recipe.gaussian else None
        for name in ("mean", "std"):
            values = 255 * torch.tensor(self.backbone.pretrained_cfg[name]).view(3, 1, 1)
            self.register_buffer(f"pixel_{name}", values, persistent=False)
        self._retrieves_mean = recipe.retrieves_mean
        self._fast_gpu = config.fast_gpu
        self._bf16 = config.precision == "bf16"
        frozen = early_modules(self.backbone) if config.freeze_early and config.epochs else []
        for module in frozen:
            module.requires_grad_(False)
        # A backbone's own dropout would draw from the global generator.
        random = [m for m in self.backbone.modules() if isinstance(m, nn.Dropout | DropPath)]
        self._never_training = frozen + random
        self.to(torch.float64 if config.precision == "fp64" else torch.float32)

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for module in self._never_training:
            module.eval()
        return self

    def move(self, device: torch.device) -> Self:
        """Goes to `device`, in the memory format that is used there."""
        self.to(device)
        return self.to(memory_format=torch.channels_last) if self._channels_last else self

    @property
    def _channels_last(self) -> bool:
        return self._fast_gpu or self.pixel_mean.is_cpu

    def send(self, values: Tensor) -> Tensor:
        """`values` on this network's device."""
        return upload(values, self.pixel_mean.device, pinned=self._fast_gpu)

    def place(self, values: Tensor) -> Tensor:
        """`values` on this network's device, in its type."""
        return self.send(values).to(self.pixel_mean.dtype)

    def frame_features(self, images: Tensor) -> Tensor:
        """Pooled features [N, D] of images [N, 3, H, W] that run from 0 to 255."""
        images = (self.place(images) - self.pixel_mean) / self.pixel_std
        if self._channels_last:
            images = images.contiguous(memory_format=torch.channels_last)
        with torch.autocast(images.device.type, torch.bfloat16) if self._bf16 else nullcontext():
            return self.backbone(images).to(images.dtype)

    def embedding(self, pooled: Tensor) -> Tensor:
        """The unit vectors that rank and label samples, from their pooled features [N, D]."""
        return F.normalize(self.mean(pooled) if self._retrieves_mean else pooled)

    def forward(self, labelled: IdentityBatch, unselected: IndexBatch | None) -> Outputs:
        pooled = self._pool(labelled.clips) * labelled.pooled_mask
        hidden = mean = self.mean(pooled)
        log_variance = index_features = None
        if self.log_variance is not None:
            log_variance = self.log_variance(pooled)
            hidden = reparameterise(mean, log_variance, labelled.noise)
        logits = self.classifier(hidden.relu() * labelled.hidden_mask)
        if self.exclusive is not None and unselected is not None:
            projected = self.exclusive(self._pool(unselected.clips))
            index_features = F.normalize(projected) * unselected.mask
        return Outputs(logits, mean, log_variance, index_features)

    def _pool(self, clips: Tensor) -> Tensor:
        features = self.frame_features(clips.flatten(0, 1))
        return features.view(*clips.shape[:2], self.pooled_width).mean(1)


def build_network(config: ReidConfig, classes: int, seed: int, pretrained: bool) -> Network:
    """A network on the CPU whose random weights depend on `seed` alone."""
    # timm and torch initialise from the global generator, so it is borrowed and put back.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        return Network(config, classes, pretrained)


def _projection(inputs: int, outputs: int) -> nn.Sequential:
    linear = nn.Linear(inputs, outputs)
    nn.init.kaiming_normal_(linear.weight, mode="fan_out")
    nn.init.zeros_(linear.bias)
    return nn.Sequential(linear, nn.BatchNorm1d(outputs))
