"""Scores of predictions and of selections in which a rare class counts, all in percent."""

from collections.abc import Sequence

import numpy as np

RECALL = "recall/"
"""Starts the name of one class's recall."""


def prediction_scores(
    predicted: np.ndarray, labels: np.ndarray, classes: Sequence[str | int]
) -> dict[str, float]:
    """The mean over the voters of each one's scores. [voters, rows], [rows].

    Recalls are of the classes in `labels`. F1 is also of those that are only predicted.
    """
    size, voters = len(classes), len(predicted)
    rows = np.bincount(labels, minlength=size)
    hits = np.stack([np.bincount(own[own == labels], minlength=size) for own in predicted])
    either = rows + np.stack([np.bincount(own, minlength=size) for own in predicted])
    present = np.flatnonzero(rows)
    recalls = 100 * hits.mean(0)[present] / rows[present]
    f1 = (200 * hits / either.clip(min=1)).sum(1) / np.count_nonzero(either, axis=1)
    return {
        "accuracy": 100 * int(hits.sum()) / len(labels) / voters,
        "balanced_accuracy": float(recalls.mean()),
        "macro_f1": float(f1.mean()),
        **{f"{RECALL}{classes[int(c)]}": float(r) for c, r in zip(present, recalls, strict=True)},
    }


def mostly_rejected(kept: np.ndarray, labels: np.ndarray) -> dict[int, float]:
    """The rejected share of each class that is kept under half as often as the most kept one."""
    present, rows = np.unique(labels, return_counts=True)
    shares = np.bincount(labels, weights=kept)[present] / rows
    starved = np.flatnonzero(shares < shares.max(initial=0) / 2)
    return {int(present[c]): float(100 * (1 - shares[c])) for c in starved}
