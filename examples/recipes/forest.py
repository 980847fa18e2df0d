"""A scikit-learn function that knows nothing of engine."""

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier


def train(trees: int = 50, max_depth: int | None = None, seed: int = 0):
    x, y = load_digits(return_X_y=True)
    model = RandomForestClassifier(trees, max_depth=max_depth, random_state=seed)
    model.fit(x[:800], y[:800])
    return {
        "val_acc": model.score(x[800:1200], y[800:1200]),
        "test_acc": model.score(x[1200:], y[1200:]),
    }
