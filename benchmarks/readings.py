"""Compares readings of what SPUE-Net's paper leaves open, on held-out training identities.

    python -m benchmarks.readings DATA_ROOT [--seeds 1 2] [--readings NAME ...] [--frozen]

Of Market-1501's first 200 training identities, 100 train and 100 score. No test image is opened.
Every reading trains round 1 of ER 20% on the same pseudo-labels, those of PL's initial model.
"""

import argparse
import time
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from engine.method import Run
from engine.method.run import Stopped
from engine.methods.reid import losses
from engine.methods.reid.config import PlConfig, SpueNetConfig
from engine.methods.reid.encoder import seeded
from engine.methods.reid.fitting import Fitting
from engine.methods.reid.network import IdentityBatch, Network, Outputs, projection
from engine.methods.reid.selection import no_selection, select
from engine.methods.reid.trial import Trial

SIZE = {"backbone": "resnet18.tv_in1k", "image_size": (64, 32), "epochs": 14}
FROZEN = {"freeze_norms": True, "backbone_lr": 0.003, "epochs": 8}


class Reading(NamedTuple):
    variance: str = "from zero"
    """log σ² has a batch norm whose scale starts `from one` or `from zero`, or is `plain`."""
    start: float = -4
    """The first value of log σ²'s bias."""
    width: int = 1024
    relu: str = "after"
    """`before` the sample is drawn, `after` it, or `none`."""
    subset_means: bool = False
    """Eq. 8 as the sum of three means (labelled, A and B), and not the batch's mean."""
    apart: bool = True
    """Whether subset B goes through the head apart from the Gaussians, with its own statistics."""
    kl_weight: float = 0.01


READINGS = {
    "PL": None,
    "default": Reading(),
    "version 1": Reading(variance="from one", start=0, apart=False),
    "one norm": Reading(apart=False),
    "one norm, width 256": Reading(apart=False, width=256),
    "one norm, averaged KL": Reading(apart=False, kl_weight=0.01 / 1024),
    "width 256": Reading(width=256),
    "plain variance": Reading(variance="plain"),
    "ReLU before": Reading(relu="before"),
    "no ReLU": Reading(relu="none"),
    "subset means": Reading(subset_means=True),
}


class ReadNetwork(Network):
    def __init__(self, config, classes, reading):
        super().__init__(config, classes, pretrained=True)
        self.reading = reading
        self.mean = projection(self.pooled_width, reading.width)
        self.classifier = nn.Linear(reading.width, classes)
        nn.init.normal_(self.classifier.weight, std=0.001)
        nn.init.zeros_(self.classifier.bias)
        self.log_variance = projection(self.pooled_width, reading.width)
        if reading.variance == "plain":
            del self.log_variance[1]
        if reading.variance != "from one":
            nn.init.zeros_(self.log_variance[-1].weight)
        nn.init.constant_(self.log_variance[-1].bias, reading.start)

    def identify(self, pooled, batch):
        is_gaussian = batch.noise.any(1)
        parts = [is_gaussian.nonzero()[:, 0], (~is_gaussian).nonzero()[:, 0]]
        if not self.reading.apart or min(map(len, parts)) < 2:
            return self._head(pooled, batch)
        found = [self._head(pooled[p], IdentityBatch(*(v[p] for v in batch)))[:3] for p in parts]
        order = torch.cat(parts).argsort()
        return Outputs(*(torch.cat(both)[order] for both in zip(*found, strict=True)))

    def _head(self, pooled, batch):
        reading, pooled = self.reading, pooled * batch.pooled_mask
        mean, log_variance = self.mean(pooled), self.log_variance(pooled)
        mean = mean.relu() if reading.relu == "before" else mean
        noise = batch.noise[:, : mean.shape[1]]
        hidden = losses.reparameterise(mean, log_variance, noise)
        hidden = hidden.relu() if reading.relu == "after" else hidden
        logits = self.classifier(hidden * batch.hidden_mask[:, : reading.width])
        return Outputs(logits, mean, log_variance)


class SubsetMeans(Fitting):
    def _labelled_losses(self, outputs, targets):
        rows = targets.rows
        edges = torch.tensor([self._network.classifier.out_features, self._lesson.uncertain])
        subset = torch.bucketize(rows, edges, right=True)
        return super()._labelled_losses(outputs, targets) * len(rows) / subset.bincount()[subset]


def scores(trial):
    found = trial.scores(test=False)
    return f"{found['val_map']:.1f} / {found['val_rank1']:.1f}"


def train(values, seed, estimate, reading):
    if reading is None:
        pl = Trial(PlConfig(**values), Run(seed))
        pl.fit(select(estimate["distances"], estimate["labels"], 0.2, 0, 1), None, print)
        return scores(pl)
    config = SpueNetConfig(**values, head_width=1024, lambda_=reading.kl_weight)
    trial = Trial(config, Run(seed))
    with seeded(trial.run.rng("initialisation")):
        network = ReadNetwork(config, len(trial.labelled), reading).move(trial.run.device)
    trial.network = network
    lesson = trial._lesson(select(estimate["distances"], estimate["labels"], 0.2, config.alpha, 1))
    fitting = SubsetMeans if reading.subset_means else Fitting
    try:
        fitting(config, lesson, network, network, trial.frames, trial.run).finish(print)
    except Stopped:
        return "diverged"
    pooled = scores(trial)
    network._retrieves_mean = True
    return f"{pooled}, ranking by the head {scores(trial)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data_root", type=Path)
    parser.add_argument("--seeds", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--readings", nargs="+", choices=READINGS, default=list(READINGS))
    parser.add_argument("--frozen", action="store_true", help="with the pretrained norm statistics")
    args = parser.parse_args()
    path = args.data_root.resolve() / "Market-1501-v15.09.15"
    values = SIZE | {"data": {"path": path, "identities": 200, "val_identities": 100}}
    values |= FROZEN if args.frozen else {}
    for seed in args.seeds:
        pl = Trial(PlConfig(**values), Run(seed))
        print(f"seed {seed}, mAP / rank-1. untrained: {scores(pl)}", flush=True)
        pl.fit(no_selection(), None, print)
        estimate = pl.estimate()
        print(f"PL's initial model: {scores(pl)}", flush=True)
        for name in args.readings:
            started = time.process_time()
            found = train(values, seed, estimate, READINGS[name])
            print(f"{name}: {found} ({time.process_time() - started:.0f} s)", flush=True)


if __name__ == "__main__":
    main()
