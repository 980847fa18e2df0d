"""What a row's label really is, from a prediction that did not train on it and the given label.

Shapes: R training rows, C classes.
"""

from typing import NamedTuple

import numpy as np

_SURE_SHARE = 0.25
_PRIOR_ROWS = 10
_RAMP_SHARE = 0.5


class Beliefs(NamedTuple):
    posterior: np.ndarray
    """[R, C]: the chance that each class is the row's true one."""
    rate: float
    """The estimated share of wrong labels."""
    predicted: np.ndarray
    """[R]: the likeliest class, before the given label is seen."""


def believe(probs: np.ndarray, labels: np.ndarray, confusions: bool) -> Beliefs:
    """Bayes' rule: P(true | row, label) ∝ P(true | row) · P(label | true). [R, C], [R]."""
    classes, sure = probs.shape[1], surest(probs, labels)
    counts = np.zeros((classes, classes))
    np.add.at(counts, (probs[sure].argmax(1), labels[sure]), 1)
    joint = probs * transitions(counts, confusions).T[labels]
    rate = float(1 - counts.trace() / len(sure))
    return Beliefs(joint / joint.sum(1, keepdims=True), rate, probs.argmax(1))


def surest(probs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The most confident quarter of each predicted class, whose predictions are taken for true.

    A class that is predicted more often than it is given has probably swallowed another, so it
    gets a quarter of the smaller count.
    """
    classes, predicted = probs.shape[1], probs.argmax(1)
    sizes = np.minimum(*(np.bincount(own, minlength=classes) for own in (predicted, labels)))
    order = np.lexsort((-probs.max(1), predicted))
    place = np.arange(len(order)) - np.searchsorted(predicted[order], predicted[order])
    return order[place < np.maximum(_SURE_SHARE * sizes, 1)[predicted[order]]]


def transitions(counts: np.ndarray, confusions: bool) -> np.ndarray:
    """P(label | true), from counts [true, label]. A small class leans on the common rate."""
    classes = len(counts)
    rate = (counts.sum() - counts.trace() + 1) / (counts.sum() + 2)
    rate = min(rate, 0.95 * (1 - 1 / classes))  # past chance, a label would count against itself
    common = np.where(np.eye(classes), 1 - rate, rate / (classes - 1))
    smoothed = confusions * counts + _PRIOR_ROWS * common
    return smoothed / smoothed.sum(1, keepdims=True)


def trust(epoch: int, epochs: int) -> float:
    """The beliefs' weight against the given labels. Trusted at once, they lose the slow classes."""
    return min(1, epoch / (_RAMP_SHARE * epochs))


def targets(posterior: np.ndarray, labels: np.ndarray, weight: float, relabel: bool) -> np.ndarray:
    """What each row teaches [R, C]. Without `relabel` it sums to less than 1."""
    given = labels[:, None] == np.arange(posterior.shape[1])
    return (1 - weight) * given + weight * posterior * (given | relabel)
