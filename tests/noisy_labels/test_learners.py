"""`jocot_plus` lets its folds choose between the networks and other learners."""

import pickle

import cloudpickle
import numpy as np
import pytest
from pytest import approx
from sklearn.model_selection import PredefinedSplit, cross_val_predict
from sklearn.svm import SVC

from engine.method import find_method
from engine.methods.noisy_labels.plus.learners import Lessons, choose
from engine.store.values import dump_value, load_value
from tests.noisy_labels.samples import blobs, train, write_csv


def test_the_held_out_accuracy_is_scikit_learns_and_a_tie_goes_to_the_networks():
    frame = blobs(200, names=(0, 1))
    features, labels, folds = frame[["a", "c"]].values, frame.label.values, np.arange(200) // 50
    predicted = cross_val_predict(SVC(), features, labels, cv=PredefinedSplit(folds))
    expected, lessons = 100 * (predicted == labels).mean(), Lessons(features, labels, folds, 2, 0)
    found = choose(lessons, ["svm"], 50)
    assert found.learner == "svm" and found.accuracies["svm"] == approx(expected)
    assert not choose(lessons, ["svm"], found.accuracies["svm"]).models


def test_a_fold_that_holds_a_whole_class_is_judged_without_it():
    labels = np.arange(20) // 10
    lessons = Lessons(labels[:, None] * 1.0, labels, labels, 2, 0)
    assert [*choose(lessons, ["svm", "forest"], 0).accuracies.values()] == [0, 0, 0]


@pytest.mark.parametrize("learner", ["svm", "forest", "boosted"])
def test_a_learner_takes_the_place_of_untrained_networks_in_scores_and_models(small, learner):
    frame = blobs(900)
    values = small | {"data": write_csv(small["data"]["path"], frame), "lr": 1e-9}
    alone, run = train("jocot_plus", (values, 0), (values | {"learners": [learner]}, 0))
    assert alone.result()["test_accuracy"] < 60 < run.result()["test_accuracy"]
    assert run.curve[:-1] == [approx(step) for step in alone.curve[:-1]]
    assert run.outputs["learners"]["learner"].to_pylist() == ["networks", learner]

    method = find_method("jocot_plus")
    config = method.config.model_validate(values)
    test = frame.iloc[config.data.load().split(0).test]
    weights = load_value(dump_value(run.kept_weights()))
    pickled = cloudpickle.dumps(method.export(config, weights).predict)
    right = pickle.loads(pickled)(test).label == test.label
    assert 100 * right.mean() == approx(run.result()["test_accuracy"])
