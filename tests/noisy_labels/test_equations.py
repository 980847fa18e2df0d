"""Each equation and rule against values worked out by hand."""

from math import log

import numpy as np
import pytest
import torch
from pytest import approx

from engine.methods.noisy_labels import equations, rules
from engine.methods.noisy_labels.noise import corrupt, detection_metrics
from engine.methods.noisy_labels.schedules import beta1, lr_factor, remember_rate


def predictions(first, second):
    """Log-probabilities [1, 2, 2, B], from each network's probability of class 0 in each row."""
    p = torch.tensor([first, second], dtype=torch.float64)
    return torch.stack([p, 1 - p], 1).log()[None]


def batch(labels, remember, real=None, lambda_=0.0, updates=0):
    return rules.Batch(
        torch.tensor([labels]),
        torch.tensor([real or [True] * len(labels)]),
        *(torch.tensor([[value]], dtype=torch.float64) for value in (remember, lambda_, updates)),
    )


def test_cross_entropy():
    losses = equations.cross_entropy(predictions([0.5, 0.9], [0.25, 0.2]), torch.tensor([[0, 1]]))
    assert losses.flatten().tolist() == approx([log(2), log(10), log(4), log(1.25)])


def test_symmetric_kl():
    # KL((½, ½)‖(¼, ¾)) = ½·ln(4/3) and KL((¼, ¾)‖(½, ½)) = ¾·ln 3 − ln 2, which sum to ¼·ln 3.
    divergence = equations.symmetric_kl(predictions([0.5, 0.3], [0.25, 0.3]))
    assert divergence[0].tolist() == approx([log(3) / 4, 0])


def test_joint_loss():
    lambda_ = torch.tensor([[0.8]], dtype=torch.float64)
    loss = equations.joint_loss(predictions([0.5], [0.25]), torch.tensor([[0]]), lambda_)
    assert loss.item() == approx(0.2 * log(8) + 0.8 * log(3) / 4)


def test_remember_rate_reaches_its_floor_in_the_tenth_epoch():
    assert [remember_rate(e, 0.4) for e in (0, 4, 9, 299)] == approx([0.96, 0.8, 0.6, 0.6])


def test_learning_rate_falls_from_epoch_80_of_300_and_scales():
    assert [lr_factor(e, 300, 80 / 300) for e in (0, 80, 190, 299)] == approx([1, 1, 0.5, 1 / 220])
    assert [lr_factor(e, 30, 80 / 300) for e in (8, 19)] == approx([1, 0.5])


def test_beta1_drops_when_the_learning_rate_starts_to_fall():
    assert [beta1(e, 200, 0.4, 0.1) for e in (79, 80)] == [0.9, 0.1]
    assert [lr_factor(e, 200, 0.4) for e in (80, 140, 199)] == approx([1, 0.5, 1 / 120])


def test_rows_to_keep_is_the_exact_floor():
    rows = torch.arange(257)
    for tenths in range(10):
        remember = torch.tensor([remember_rate(9, tenths / 10)], dtype=torch.float64)
        assert equations.rows_to_keep(remember, rows).equal(rows * (10 - tenths) // 10)


def test_small_loss_takes_only_candidates_and_the_earlier_of_a_tie():
    losses = torch.tensor([[0.5, 0.1, 0.3, 0.3, 0.0]] * 2)
    candidates = torch.tensor([True, True, True, True, False])
    chosen = equations.small_loss(losses, candidates, torch.tensor([[2], [3]]))
    assert chosen.int().tolist() == [[0, 1, 1, 0, 0], [0, 1, 1, 1, 0]]


def test_consensus_is_an_intersection():
    masks = np.array([[1, 1, 1, 0], [1, 1, 0, 0], [0, 1, 1, 1]], dtype=bool)
    assert equations.consensus(masks).tolist() == [False, True, False, False]


def test_coteaching_learns_from_the_peers_rows():
    log_probs = predictions([0.9, 0.8, 0.1, 0.2], [0.3, 0.7, 0.6, 0.1])
    loss, kept, _ = rules.coteaching(log_probs, batch([0] * 4, 0.5))
    assert loss.item() == approx(-log(0.8 * 0.1) / 2 - log(0.3 * 0.7) / 2)
    assert kept.int().tolist() == [[0, 1, 0, 0]]


def test_a_short_batch_ignores_padding_and_keeps_at_least_one_row():
    log_probs = predictions([0.6, 0.4, 0.99], [0.7, 0.2, 0.99])
    for rule in (rules.coteaching, rules.jocor):
        loss, kept, _ = rule(log_probs, batch([0] * 3, 0.2, real=[True, True, False]))
        assert loss.item() == approx(-log(0.6 * 0.7))
        assert kept.int().tolist() == [[1, 0, 0]]


def test_jocor_ranks_by_the_joint_loss():
    log_probs = predictions([0.99, 0.5], [0.6, 0.5])
    assert rules.jocor(log_probs, batch([0, 0], 0.5, lambda_=0))[1].tolist() == [[True, False]]
    loss, kept, _ = rules.jocor(log_probs, batch([0, 0], 0.5, lambda_=0.9))
    assert (loss.item(), kept.tolist()) == (approx(0.1 * log(4)), [[False, True]])


@pytest.mark.parametrize(
    ("second", "remember", "updates", "loss"),
    [
        ([0.9, 0.2, 0.4], 0.5, 0, -log(0.6) - log(0.2)),  # one of the two disputed rows each
        ([0.9, 0.2, 0.4], 0.4, 0, -log(0.8 * 0.6 * 0.2 * 0.4) / 2),  # rounds to none: both
        ([0.7, 0.7, 0.7], 0.5, 4999, -log(0.9 * 0.8 * 0.6 * 0.7**3) / 3),  # no dispute: all
        ([0.7, 0.7, 0.7], 0.5, 5000, 0),
    ],
)
def test_coteaching_plus(second, remember, updates, loss):
    log_probs = predictions([0.9, 0.8, 0.6], second)
    got, _, _ = rules.coteaching_plus(log_probs, batch([0] * 3, remember, updates=updates))
    assert got.item() == approx(loss)


@pytest.mark.parametrize(
    ("kind", "row"), [("pairflip", [0.7, 0.3, 0, 0]), ("symmetric", [0.7, 0.1, 0.1, 0.1])]
)
def test_noise_follows_its_transition_matrix(kind, row):
    labels = np.arange(80_000) % 4
    noisy = corrupt(labels, 4, kind, 0.3, seed=0)
    for true in range(4):
        shares = np.bincount(noisy[labels == true], minlength=4) / 20_000
        assert shares == approx(np.roll(row, true), abs=0.01)
    assert (corrupt(labels, 4, kind, 0, seed=0) == labels).all()


def test_detection_metrics():
    kept, flipped = np.array([[1, 1, 0, 0, 0], [1, 0, 1, 0, 0]], dtype=bool)
    expected = {"kept_share": 40, "noise_recall": 50, "noise_precision": 100 / 3}
    assert detection_metrics(kept, flipped) == approx(expected)
    assert detection_metrics(kept, np.zeros(5, bool)) == {"kept_share": 40}
    assert detection_metrics(np.ones(5, bool), flipped) == {"kept_share": 100, "noise_recall": 0}
