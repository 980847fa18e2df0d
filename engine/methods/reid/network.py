"""The network of Fig. 2: a backbone, an identity head that may be Gaussian, an exclusive head."""

from typing import NamedTuple, cast

import torch.nn.functional as F
from torch import Tensor, nn

from engine.methods.reid.batch_norm import norm_apart
from engine.methods.reid.config import ReidConfig
from engine.methods.reid.encoder import Encoder, dtype_of, seeded
from engine.methods.reid.losses import reparameterise

_FIRST_LOG_VARIANCE = -4
"""Noise as large as μ, from the first step on, drowns what little one label can teach."""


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
    index_features: Tensor | None = None


class Network(Encoder):
    """Its forward pass draws no random numbers, so a batch can be split among workers."""

    def __init__(self, config: ReidConfig, classes: int, pretrained: bool) -> None:
        super().__init__(config, pretrained)
        formulation, width = config.formulation(), config.head_width
        self.mean = projection(self.pooled_width, width)
        self.classifier = nn.Linear(width, classes)
        nn.init.normal_(self.classifier.weight, std=0.001)
        nn.init.zeros_(self.classifier.bias)
        self.exclusive = projection(self.pooled_width, 2 * width) if formulation.gamma < 1 else None
        self.log_variance = projection(self.pooled_width, width) if formulation.gaussian else None
        if self.log_variance is not None:
            scale, shift = self.log_variance[1].parameters()
            nn.init.zeros_(scale)
            nn.init.constant_(shift, _FIRST_LOG_VARIANCE)
        self._retrieves_mean = formulation.retrieves_mean
        self.to(dtype_of(config))

    def embedding(self, pooled: Tensor) -> Tensor:
        return F.normalize(self.mean(pooled) if self._retrieves_mean else pooled)

    def forward(self, labelled: IdentityBatch, unselected: IndexBatch | None) -> Outputs:
        if self.exclusive is None or unselected is None:
            return self.identify(self.pool(labelled.clips), labelled)
        pooled, indexed = self.pool_both(labelled.clips, unselected.clips)
        index_features = F.normalize(self.exclusive(indexed)) * unselected.mask
        return self.identify(pooled, labelled)._replace(index_features=index_features)

    def identify(self, pooled: Tensor, batch: IdentityBatch) -> Outputs:
        """The identity head in training, on pooled features [B, D]."""
        pooled, log_variance = pooled * batch.pooled_mask, None
        if self.log_variance is None:
            hidden = mean = self.mean(pooled)
        else:
            # Under one norm, the KL term would fall by pushing subset B's features outwards.
            is_gaussian = batch.noise.any(1)
            mean, log_variance = (
                norm_apart(cast(nn.BatchNorm1d, norm), linear(pooled), is_gaussian, self.is_shared)
                for linear, norm in (self.mean, self.log_variance)
            )
            hidden = reparameterise(mean, log_variance, batch.noise)
        return Outputs(self.classifier(hidden.relu() * batch.hidden_mask), mean, log_variance)


def build_network(config: ReidConfig, classes: int, seed: int, pretrained: bool) -> Network:
    """A network on the CPU whose random weights depend on `seed` alone."""
    with seeded(seed):
        return Network(config, classes, pretrained)


def projection(inputs: int, outputs: int) -> nn.Sequential:
    linear = nn.Linear(inputs, outputs)
    nn.init.kaiming_normal_(linear.weight, mode="fan_out")
    nn.init.zeros_(linear.bias)
    return nn.Sequential(linear, nn.BatchNorm1d(outputs))
