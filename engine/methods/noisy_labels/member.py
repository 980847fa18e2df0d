"""One trial of a pack: its rows, its noisy labels and its random streams."""

import numpy as np
import pyarrow as pa
import torch

from engine.method import Run
from engine.methods.noisy_labels.config import JocotConfig, StandardConfig
from engine.methods.noisy_labels.equations import consensus
from engine.methods.noisy_labels.networks import initial_weights
from engine.methods.noisy_labels.noise import corrupt
from engine.methods.noisy_labels.split import Dataset


class Member:
    """Everything here follows from the config and the seed, so none of it is checkpointed."""

    def __init__(self, config: StandardConfig, run: Run, dataset: Dataset) -> None:
        self.config, self.run, self.table = config, run, dataset.table
        self.fill = dataset.fill
        self.widths = (len(self.table.columns), *config.hidden, len(self.table.classes))
        self.split = dataset.split(run.rng("split"))
        given = self.table.labels[self.split.train]
        noise, classes = config.noise, self.table.classes
        self.labels = corrupt(
            given, len(classes), noise.type, noise.rate, run.rng("noise"), noise.flips(classes)
        )
        self.flipped = self.labels != given
        self.usable = np.arange(len(given))
        if isinstance(config, JocotConfig):
            verdicts = [np.asarray(run.inputs[teacher]["kept"]) for teacher in config.teachers]
            self.usable = np.flatnonzero(consensus(verdicts))

    def order(self, epoch: int) -> np.ndarray:
        """An epoch's rows, as positions among the training rows. Both teachers get the same."""
        return np.random.default_rng([self.run.rng("order"), epoch]).permutation(self.usable)

    def initial_weights(self) -> torch.Tensor:
        """[N, P]. The four teacher networks all differ, and the student starts as `standard`."""
        config = self.config
        role = "single" if config.networks == 1 else config.kind
        seeds = [self.run.rng(f"init/{role}/{index}") for index in range(config.networks)]
        weights = torch.stack([initial_weights(self.widths, seed) for seed in seeds])
        return weights if config.precision == "fp64" else weights.float()

    def listed(self, chosen: np.ndarray) -> pa.Table:
        """The training rows in a mask: their places in the file, and their labels there."""
        table, rows = self.table, self.split.train[chosen]
        classes = pa.array(table.classes)
        listed = table.origins.take(rows).append_column("label", classes.take(table.labels[rows]))
        if self.config.noise.rate:
            return listed.append_column("noisy_label", classes.take(self.labels[chosen]))
        return listed
