"""DGM and Stepwise, step by step against loops and worked values."""

import math
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist

from engine.methods.reid import graph_matching as dgm
from engine.methods.reid import metric_promotion as stepwise
from engine.methods.reid.matching import match_each_camera, principal_components, tracklet_distances
from tests.reid.tiny import tiny, train

MATCHERS = [dgm.dynamic_graph_matching, stepwise.stepwise_metric_promotion]


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).normal(size=shape)


@pytest.mark.parametrize("match", MATCHERS)
@pytest.mark.parametrize("scale", [1e-3, 1e3])
def test_planted_matches_are_recovered(match, scale):
    people = normal(30, 1, 12)
    truth = np.concatenate([np.random.default_rng(c).permutation(30)[:25] for c in (1, 2)])
    anchors = scale * (people + 0.1 * normal(30, 4, 12))
    unlabelled = scale * (people[truth] + 0.1 * normal(50, 4, 12))
    rows, labels = match_each_camera(match, anchors, unlabelled, np.repeat([1, 2], 25))
    assert rows.tolist() == list(range(50))
    assert labels.tolist() == truth.tolist()


@pytest.mark.parametrize("match", MATCHERS)
def test_a_lone_tracklet_and_identical_features_give_valid_matches(match):
    anchors = normal(5, 3, 4)
    rows, labels = match_each_camera(match, anchors, anchors[2:3] + 0.01, np.array([1]))
    assert labels.tolist() == [2] * len(rows)
    rows, labels = match_each_camera(match, np.ones((3, 2, 4)), np.ones((4, 2, 4)), np.ones(4))
    assert len(set(labels)) == len(rows) <= 3


def test_principal_components_keep_the_widest_directions():
    flat = normal(6, 2, 2) @ normal(2, 5)
    reduced = principal_components(flat + 3, 2)
    assert_allclose(pdist(reduced.reshape(12, 2)), pdist(flat.reshape(12, 5)))


def test_tracklet_distance_is_the_mean_over_frame_pairs():
    a, b, root = normal(2, 3, 4), normal(5, 3, 4), normal(4, 4)
    expected = [
        [np.mean([np.square(root @ (x - y)).sum() for x, y in product(one, other)]) for other in b]
        for one in a
    ]
    assert_allclose(tracklet_distances(a, b, root.T @ root), expected)


def test_matching_cost():
    cost = dgm.matching_costs(np.array([[[1.0]]]), np.array([[[3.0]]]), np.array([[2.0]]), 7)
    assert cost.item() == pytest.approx(math.log(1 + math.e))


def test_soft_labels():
    # The mean cost is 3. Row 0 gives its cheapest column up to row 1; row 2's match is too unsure.
    costs = np.array([[1, 2, 5], [1, 6, 5], [2.5, 2.5, 2]])
    expected = [[-1, math.exp(-2 / 5), 0], [math.exp(-1 / 6), 0, 0], [-1, -1, 0]]
    assert_allclose(dgm.soft_labels(costs), expected)


@pytest.fixture
def pairs():
    return dgm.Pairs(normal(2, 3), normal(3, 3), np.array([[0.8, -1, 0], [-1, 0.6, -1]]), 4.0)


def test_metric_loss_and_gradient(pairs):
    loss, gradient = 0, np.zeros((3, 3))
    for (i, j), y in np.ndenumerate(pairs.labels):
        gap = pairs.a[i] - pairs.b[j]
        weight, odds = 1 / 2 if y > 0 else 1 / 3 if y else 0, math.exp(y * (gap @ gap - 4))
        loss += weight * math.log(1 + odds)
        gradient += weight * y * odds / (1 + odds) * np.outer(gap, gap)
    assert pairs.loss(np.eye(3)) == pytest.approx(loss)
    assert_allclose(pairs.gradient(np.eye(3)), gradient)


def test_the_learnt_metric_is_better_and_positive_semidefinite(pairs):
    metric = dgm.learn_metric(pairs, np.eye(3))
    assert pairs.loss(metric) < pairs.loss(np.eye(3)) / 2
    assert np.linalg.eigvalsh(metric).min() > -1e-9
    assert_allclose(dgm.nearest_psd(np.array([[1.0, 2], [2, 1]])), np.full((2, 2), 1.5))


def test_scatter():
    a, b = normal(3, 2, 4), normal(3, 2, 4, seed=1)
    outer = {True: [], False: []}
    for i, j in product(range(3), repeat=2):
        outer[i == j] += [np.outer(x - y, x - y) for x, y in product(a[i], b[j])]
    assert_allclose(stepwise.scatter(a, b), [np.mean(outer[same], 0) for same in (True, False)])


def test_xqda_keeps_only_the_directions_that_separate():
    turn = np.linalg.qr(normal(2, 2)).Q
    intra, extra, expected = (
        turn @ np.diag(values) @ turn.T for values in ([1, 4], [5, 3], [1 / 1.004 - 1 / 5, 0])
    )
    assert_allclose(stepwise.xqda(stepwise.Scatter(intra, extra)), expected)


def test_neighbour_graph():
    # Camera a has 0 and 10, camera b has 1 and 3. Only 0 and 1 are each other's nearest across.
    places = np.array([0.0, 10, 1, 3])
    kept = np.zeros((4, 4))
    for (i, j), distance in {(0, 1): 10, (2, 3): 2, (0, 2): 1}.items():
        kept[i, j] = kept[j, i] = math.exp(-distance / 2)
    graph = stepwise.neighbour_graph(abs(places[:, None] - places), split=2, neighbours=1)
    assert_allclose(graph, kept / kept.sum(0))


def test_match_scores_sum_the_walks_inside_each_camera():
    graph = abs(normal(7, 7))
    graph /= graph.sum(0)

    def reach(source, target):
        walks = [np.linalg.matrix_power(0.99 * graph[target, target], n) for n in range(200)]
        visits = sum(walks) @ graph[target, source]
        visits[visits < np.sort(visits, axis=0)[-2]] = 0
        return visits / visits.sum(0)

    expected = reach(slice(3), slice(3, 7)).T * reach(slice(3, 7), slice(3))
    assert_allclose(stepwise.match_scores(graph, split=3, neighbours=2), expected)


def test_mutual_maxima():
    rows, columns = stepwise.mutual_maxima(np.array([[0, 0, 0], [0, 5, 1], [0, 4, 3]]))
    assert (rows.tolist(), columns.tolist()) == ([1], [1])


@pytest.mark.slow
@pytest.mark.parametrize("method", ["dgm", "stepwise"])
def test_a_trial_trains_on_matches_that_beat_chance(method):
    run = train(method, tiny({"tracklets": True}, frames=2))
    assert run.curve[0] == run.inputs["initial"].metrics and len(run.curve) == 2
    assert 0 < run.result()["pseudo_labels"] <= 15
    assert run.result()["pseudo_label_precision"] >= 60
