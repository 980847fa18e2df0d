"""Making labels wrong, and scoring how well the wrong ones were found."""

from collections.abc import Mapping

import numpy as np


def corrupt(
    labels: np.ndarray,
    classes: int,
    kind: str,
    rate: float,
    seed: int,
    flips: Mapping[int, int] | None = None,
    groups: np.ndarray | None = None,
) -> np.ndarray:
    """Labels of which each is wrong with chance `rate`, so the realised rate varies.

    `pairflip` turns class c into c + 1, cyclically, and `symmetric` into any other class. `map`
    changes only the classes in `flips`. With one seed, a row that is wrong at one rate is wrong at
    every higher rate. With `groups`, the rows that a group has of one class share their fate.
    """
    if groups is not None:
        pairs, places = np.unique(groups * classes + labels, return_inverse=True)
        return corrupt(pairs % classes, classes, kind, rate, seed, flips)[places]
    rng = np.random.default_rng(seed)
    flipped = rng.random(len(labels)) < rate
    if flips:
        wrong = np.array([flips.get(true, true) for true in range(classes)])
        return np.where(flipped, wrong[labels], labels)
    shift = 1 if kind == "pairflip" else rng.integers(1, classes, len(labels))
    return np.where(flipped, (labels + shift) % classes, labels)


def confuse(labels: np.ndarray, distances: np.ndarray, rate: float, seed: int) -> np.ndarray:
    """Labels whose mistakes depend on the row, given its distance to each class. [R], [R, C].

    A wrong label is the nearest other class. In each class, the chance of one rises evenly from the
    row with the widest margin to the row with the least, and its mean is `rate`.
    """
    own = labels[:, None] == np.arange(distances.shape[1])
    others = np.where(own, np.inf, distances)
    order = np.lexsort((distances[own] - others.min(1), labels))
    place = np.empty(len(labels))
    place[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    hardness = (2 * place + 1) / np.bincount(labels)[labels] - 1
    chance = rate + hardness * min(rate, 1 - rate)
    wrong = np.random.default_rng(seed).random(len(labels)) < chance
    return np.where(wrong, others.argmin(1), labels)


def detection_metrics(kept: np.ndarray, flipped: np.ndarray) -> dict[str, float]:
    """Scores a selection, in percent, from two masks of the training rows.

    What the JoCoT paper calls precision is `noise_recall`. A share of nothing is left out.
    """
    metrics = {"kept_share": 100 * float(kept.mean())}
    if flipped.any():
        metrics["noise_recall"] = 100 * float((~kept)[flipped].mean())
        if not kept.all():
            metrics["noise_precision"] = 100 * float(flipped[~kept].mean())
    return metrics
