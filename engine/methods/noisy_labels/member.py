"""One trial of a pack: its rows, its noisy labels and its random streams."""

from functools import cached_property

import numpy as np
import pyarrow as pa
import torch

from engine.method import Run
from engine.methods.noisy_labels.config import JocotConfig, StandardConfig
from engine.methods.noisy_labels.equations import consensus
from engine.methods.noisy_labels.neighbours import nearest_rows
from engine.methods.noisy_labels.networks import initial_weights
from engine.methods.noisy_labels.noise import confuse, corrupt
from engine.methods.noisy_labels.split import Dataset


class Member:
    """Everything here follows from the config and the seed, so none of it is checkpointed."""

    def __init__(self, config: StandardConfig, run: Run, dataset: Dataset) -> None:
        self.config, self.run, self.table = config, run, dataset.table
        self.fill = dataset.fill
        self.widths = (len(self.table.columns), *config.hidden, len(self.table.classes))
        self.split = dataset.split(run.rng("split"))
        given = self.table.labels[self.split.train]
        self.labels = self._with_noise(self.split.train, "noise")
        self.val_labels = self.table.labels[self.split.val]
        if config.noise.val:
            self.val_labels = self._with_noise(self.split.val, "validation noise")
        self.flipped = self.labels != given
        self.usable = np.arange(len(given))
        if isinstance(config, JocotConfig):
            verdicts = [np.asarray(run.inputs[teacher]["kept"]) for teacher in config.teachers]
            self.usable = np.flatnonzero(consensus(verdicts))

    def standardised(self, rows: np.ndarray) -> np.ndarray:
        return (self.table.features[rows] - self.split.mean) / self.split.scale

    def order(self, epoch: int) -> np.ndarray:
        """An epoch's rows, as positions among the training rows. Both teachers get the same."""
        return np.random.default_rng([self.run.rng("order"), epoch]).permutation(self.usable)

    @property
    def groups(self) -> np.ndarray | None:
        """Each training row's, if the table has any."""
        return None if self.table.groups is None else self.table.groups[self.split.train]

    @cached_property
    def neighbours(self) -> np.ndarray:
        """[R, k], as positions among the training rows."""
        features = self.standardised(self.split.train)
        return nearest_rows(features, self.groups, self.run.rng("neighbours"))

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

    def _with_noise(self, rows: np.ndarray, purpose: str) -> np.ndarray:
        table, noise, seed = self.table, self.config.noise, self.run.rng(purpose)
        labels, classes = table.labels[rows], len(table.classes)
        if noise.type == "nearest":
            return confuse(labels, self._distances(rows), noise.rate, seed)
        groups = table.groups[rows] if noise.by_group and table.groups is not None else None
        flips = noise.flips(table.classes)
        return corrupt(labels, classes, noise.type, noise.rate, seed, flips, groups)

    def _distances(self, rows: np.ndarray) -> np.ndarray:
        """[rows, classes]: to the mean of each class's training rows, which every class has."""
        train, features = self.split.train, self.standardised(rows)
        classes = (train[self.table.labels[train] == c] for c in range(len(self.table.classes)))
        means = (self.standardised(own).mean(0) for own in classes)
        return np.stack([np.linalg.norm(features - mean, axis=1) for mean in means], 1)
