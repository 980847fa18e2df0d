"""The rows and wrong labels that the built-in methods get with the same seed."""

from collections.abc import Callable

import numpy as np

import engine
from engine.methods.noisy_labels.config import Data, Noise, StandardConfig
from engine.methods.noisy_labels.member import Member
from engine.methods.noisy_labels.scores import RECALL, prediction_scores


class Rows:
    """Standardised features and given labels, for `train`, `val` and `test`."""

    def __init__(self, data: Data, noise: Noise, run: engine.Run, **settings: object) -> None:
        config = StandardConfig(data=data, noise=noise, select="last", **settings)
        self.member = member = Member(config, run, data.load())
        split = member.split
        self.train = member.standardised(split.train), member.labels
        self.val = member.standardised(split.val), member.val_labels
        self.test = member.standardised(split.test), member.table.labels[split.test]

    def scores(self, predict: Callable[[np.ndarray], np.ndarray]) -> dict[str, float]:
        classes = self.member.table.classes
        return {
            f"{part}_{name}": value
            for part, (features, labels) in {"val": self.val, "test": self.test}.items()
            if len(labels)
            for name, value in prediction_scores(predict(features)[None], labels, classes).items()
            if RECALL not in name
        }
