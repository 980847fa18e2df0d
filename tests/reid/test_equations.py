import math

import pytest
import torch
from torch import tensor

from engine.methods.reid import losses, schedule
from engine.methods.reid.selection import nearest_labelled, select


def test_identity_loss():
    logits = tensor([[1.0, 3.0], [1.0, 1.0]]).log()
    expected = [math.log(4 / 3), math.log(2)]
    assert losses.identity_loss(logits, tensor([1, 0])).tolist() == pytest.approx(expected)


def test_exclusive_loss():
    memory = tensor([[1.0, 0.0], [0.0, 1.0], [0.0, 0.0]])
    loss = losses.exclusive_loss(tensor([[0.6, 0.8]]), memory, tensor([0]))
    assert loss.item() == pytest.approx(math.log(math.exp(6) + math.exp(8) + 1) - 6)


def test_memory_rows_move_halfway_and_keep_unit_length():
    rows = losses.remembered(tensor([[1.0, 0.0], [0.0, 0.0]]), tensor([[0.0, 1.0], [3.0, 4.0]]))
    assert rows.flatten().tolist() == pytest.approx([0.5**0.5, 0.5**0.5, 0.6, 0.8])


def test_reparameterisation():
    drawn = losses.reparameterise(tensor([[1.0, -1.0]]), tensor([[4, 9]]).log(), tensor([[0.5, 2]]))
    assert drawn[0].tolist() == pytest.approx([2, 5])


def test_kl_is_summed_over_dimensions():
    mean, variance = tensor([[0.0, 0.0], [-2.0, 1.0]]), tensor([[1.0, 1.0], [1.0, 4.0]])
    kl = losses.kl_to_standard_normal(mean, variance.log())
    assert kl.tolist() == pytest.approx([0, 2 + 2 - math.log(2)])


def test_only_uncertain_samples_pay_the_kl_term():
    loss = losses.uncertainty_loss(tensor([1.0, 2.0]), tensor([50.0, 70.0]), tensor([1, 0]), 0.01)
    assert loss.tolist() == pytest.approx([1.5, 2])


def test_total_loss():
    assert losses.total_loss(tensor(2.0), tensor(7.0), 0.8).item() == pytest.approx(3)


def test_nearest_labelled():
    distances, rows = nearest_labelled(tensor([[3.0, 4.0], [10, 1]]), tensor([[10.0, 0], [0, 0]]))
    assert (distances.tolist(), rows.tolist()) == ([5, 1], [1, 0])


def test_selection_takes_the_nearest_and_subset_a_comes_first():
    distances = tensor([0.9, 0.1, 0.5, 0.3, 0.7, 0.2, 0.8, 0.6, 0.4, 1.0])
    selection = select(distances, torch.arange(10, 20), expansion_rate=0.25, alpha=0.5, round_=2)
    assert selection.rows.tolist() == [1, 5, 3, 8, 2]
    assert selection.labels.tolist() == [11, 15, 13, 18, 12]
    assert selection.in_subset_a == 2


def test_floors_lose_no_sample_to_binary_fractions():
    for percent in range(1, 101):
        assert schedule.subset_a_count(100, percent / 100) == percent
        for round_ in range(1, 21):
            assert schedule.selected_count(100, percent / 100, round_) == min(100, percent * round_)
    assert schedule.subset_a_count(10, 0.7 - 0.4) == 3
    assert schedule.selected_count(12_185, 0.1, 3) == 3655


def test_the_last_round_is_the_first_to_select_everything():
    rates = [0.05, 0.1, 0.15, 0.2, 0.3, 1 / 3, 1]
    assert [schedule.last_round(rate) for rate in rates] == [20, 10, 7, 5, 4, 3, 1]


def test_the_rate_falls_at_epoch_55_of_70():
    assert [epoch for epoch in range(70) if schedule.is_late(epoch, 70)] == list(range(55, 70))
    assert [epoch for epoch in range(6) if schedule.is_late(epoch, 6)] == [5]
    assert not schedule.is_late(0, 1)
