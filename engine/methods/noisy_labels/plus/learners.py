"""Learners of other kinds, which predict in the networks' place where the folds prefer them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

NETWORKS = "networks"

_MOST_ROWS = 10_000
"""That one model trains on, since an SVM's time grows with their square."""

Probabilities = Callable[[np.ndarray], np.ndarray]
"""From standardised rows to [rows, classes]."""


class Lessons(NamedTuple):
    """All that fitting needs, so kept weights hold this and no pickled model."""

    features: np.ndarray
    labels: np.ndarray
    folds: np.ndarray
    classes: int
    seed: int

    def fit(self, learner: str) -> dict[int, Probabilities]:
        """For each fold, a model that has not seen it."""
        order = np.random.default_rng(self.seed).permutation(len(self.labels))
        return {
            fold: self._fit(learner, np.sort(order[self.folds[order] != fold][:_MOST_ROWS]))
            for fold in np.unique(self.folds).tolist()
        }

    def accuracy(self, models: dict[int, Probabilities]) -> float:
        """Against the given labels, each row judged by the model of its fold."""
        folds = ((model, self.folds == fold) for fold, model in models.items())
        right = (model(self.features[own]).argmax(1) == self.labels[own] for model, own in folds)
        return 100 * float(np.concatenate([*right]).mean())

    def _fit(self, learner: str, rows: np.ndarray) -> Probabilities:
        from scipy.special import softmax
        from sklearn.dummy import DummyClassifier
        from sklearn.svm import SVC

        labels, classes = self.labels[rows], self.classes
        model = (
            _model(learner, self.seed % 2**32) if len(np.unique(labels)) > 1 else DummyClassifier()
        )
        model.fit(self.features[rows], labels)

        # A closure is pickled by value, so a logged model needs no engine.
        def probabilities(features: np.ndarray) -> np.ndarray:
            if isinstance(model, SVC):
                margins = model.decision_function(features)
                own = softmax(np.c_[-margins, margins] if margins.ndim == 1 else 1.5 * margins, 1)
            else:
                own = model.predict_proba(features)
            return own @ np.eye(classes)[model.classes_]

        return probabilities


def _model(learner: str, seed: int) -> Any:
    from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
    from sklearn.svm import SVC

    if learner == "boosted":
        return HistGradientBoostingClassifier(
            max_iter=20,
            max_leaf_nodes=8,
            max_features=0.3,
            max_bins=64,
            l2_regularization=1,
            early_stopping=False,
            random_state=seed,
        )
    return (
        SVC()
        if learner == "svm"
        else RandomForestClassifier(50, min_samples_leaf=3, random_state=seed)
    )


class Choice(NamedTuple):
    learner: str
    accuracies: dict[str, float]
    lessons: Lessons
    models: Sequence[Probabilities]
    """None, if the networks are the best."""


def choose(lessons: Lessons, learners: Sequence[str], networks_accuracy: float) -> Choice:
    """A tie goes to the networks."""
    fitted = {learner: lessons.fit(learner) for learner in learners}
    others = {learner: lessons.accuracy(models) for learner, models in fitted.items()}
    accuracies = {NETWORKS: networks_accuracy, **others}
    best = max(accuracies, key=accuracies.__getitem__)
    return Choice(best, accuracies, lessons, [*fitted.get(best, {}).values()])


def voter(models: Sequence[Probabilities]) -> Callable[[np.ndarray], np.ndarray]:
    """Each row's class, by the models' mean probabilities."""
    return lambda features: np.sum([model(features) for model in models], 0).argmax(1)
