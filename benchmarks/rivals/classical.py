"""Rivals from scikit-learn and cleanlab."""

from collections.abc import Iterator

import numpy as np
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import GroupKFold, KFold, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC

import engine
from benchmarks.rivals.rows import Data, Noise, Rows

Scores = dict[str, float]


def commonest(data: Data, noise: Noise, run: engine.Run) -> Scores:
    """Predicts the commonest training label."""
    rows = Rows(data, noise, run)
    return rows.scores(lambda features: np.full(len(features), np.bincount(rows.train[1]).argmax()))


def svm(data: Data, noise: Noise, run: engine.Run, c: float = 1.0) -> Scores:
    """An RBF SVM that trusts every label."""
    rows = Rows(data, noise, run)
    return rows.scores(SVC(C=c).fit(*rows.train).predict)


def clean_rows(data: Data, noise: Noise, run: engine.Run) -> Scores:
    """An RBF SVM on the validation rows alone, which leaves it nothing to tune or validate on."""
    rows = Rows(data, noise, run)
    return rows.scores(SVC(C=10).fit(*rows.val).predict) | {"val_accuracy": 0.0}


def cleanlab(
    data: Data, noise: Noise, run: engine.Run, c: float = 1.0, neighbours: int = 15
) -> Scores:
    """An RBF SVM without the rows that cleanlab doubts, from k-NN's held-out predictions."""
    from cleanlab.filter import find_label_issues

    rows = Rows(data, noise, run)
    (features, labels), groups = rows.train, rows.member.groups
    folds = (KFold if groups is None else GroupKFold)(5, shuffle=True, random_state=0)
    probs = cross_val_predict(
        KNeighborsClassifier(neighbours),
        features,
        labels,
        groups=groups,
        cv=folds,
        method="predict_proba",
    )
    kept = ~find_label_issues(np.unique(labels, return_inverse=True)[1], probs, n_jobs=1)
    return rows.scores(SVC(C=c).fit(features[kept], labels[kept]).predict)


def trees(data: Data, noise: Noise, run: engine.Run, leaves: int = 15) -> Iterator[Scores]:
    """Gradient-boosted trees, reported at four sizes so that the best can be chosen."""
    rows = Rows(data, noise, run)
    model = HistGradientBoostingClassifier(
        max_leaf_nodes=leaves,
        max_features=0.3,
        max_bins=64,
        l2_regularization=1.0,
        early_stopping=False,
        warm_start=True,
        random_state=run.seed,
    )
    for rounds in (10, 20, 40, 80):
        yield rows.scores(model.set_params(max_iter=rounds).fit(*rows.train).predict)
