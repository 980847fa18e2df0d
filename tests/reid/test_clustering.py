import numpy as np
import pytest
import torch
from sklearn.cluster import DBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors

from engine.methods.reid.plus import clustering
from engine.methods.reid.plus.labelling import nearest_others


def blobs():
    rng = np.random.default_rng(0)
    near = rng.normal(size=(6, 1, 4)) * 3 + rng.normal(size=(6, 10, 4)) * 0.5
    return np.concatenate([near.reshape(-1, 4), rng.normal(size=(12, 4)) * 4])


def nearest(points, count):
    return NearestNeighbors(n_neighbors=count).fit(points).kneighbors(points)


def test_jaccard_distances_are_those_of_plain_sets(monkeypatch):
    monkeypatch.setattr(clustering, "_PAIRS_AT_ONCE", 50)
    rows = nearest(blobs(), 9)[1]

    def mutual(row, count):
        return {other for other in rows[row, :count] if row in rows[other, :count]}

    sets = np.zeros((len(rows), len(rows)))
    for row in range(len(rows)):
        own = mutual(row, 9)
        brought = [mutual(other, 5) for other in own]
        members = own.union(*(one for one in brought if len(one & own) > 2 / 3 * len(one)))
        sets[row, list(members)] = 1 / len(members)
    sets = sets[rows[:, :4]].mean(1)
    pairs = sets[:, None], sets[rows]
    expected = 1 - np.minimum(*pairs).sum(2) / np.maximum(*pairs).sum(2)
    assert clustering.jaccard_distances(rows) == pytest.approx(expected)


@pytest.mark.parametrize("radius", [0.9, 1.5])
def test_clusters_and_outliers_are_scikit_learns(radius):
    points = blobs()
    distances, rows = nearest(points, len(points))
    ours = clustering.dbscan(rows, distances, radius)
    theirs = DBSCAN(radius, min_samples=4).fit_predict(points)
    assert len(set(theirs)) > 3
    assert ((ours == -1) == (theirs == -1)).all()
    assert adjusted_rand_score(ours, theirs) == 1


def test_a_cluster_takes_its_nearest_label_or_a_new_one():
    angles = torch.tensor([0.0, 40, 90, 5, 38, 88, 170, 175, 200]).deg2rad()
    features = torch.stack([angles.cos(), angles.sin()], 1)
    clusters = np.array([7, 7, -1, 7, 7, -1, 3, 3, 9])
    rows, labels = clustering.named(clusters, features, torch.tensor([2, 0, 1]))[:2]
    assert rows.tolist() == [0, 1, 3, 4, 5]
    assert labels.tolist() == [2, 0, 3, 3, 4]


def test_another_camera_wins_a_near_tie():
    features = torch.nn.functional.normalize(torch.tensor([[1, 0], [1, 0.1], [1, -0.2]]))
    assert nearest_others(features, 1)[1][0] == 1
    assert nearest_others(features, 1, torch.tensor([1, 1, 2]))[1][0] == 2
