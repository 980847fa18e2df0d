import argparse
import pickle
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.neural_network import MLPClassifier

parser = argparse.ArgumentParser()
parser.add_argument("--shift", action="store_true")
parser.add_argument("--noise", type=float, default=0.0)
parser.add_argument("--lr", type=float, default=0.01)
parser.add_argument("--seed", type=int, default=0)
args = parser.parse_args()

x, y = load_digits(return_X_y=True)
x, rng = x / 16, np.random.default_rng(args.seed)
model = MLPClassifier(learning_rate_init=args.lr, random_state=args.seed)
for _ in range(20):
    for batch in rng.permutation(200).reshape(10, 20):
        images = np.roll(x[batch], rng.integers(-1, 2) * args.shift, axis=1)
        images += rng.normal(0, args.noise, images.shape)
        model.partial_fit(images, y[batch], classes=range(10))
    val, test = model.score(x[200:800], y[200:800]), model.score(x[800:], y[800:])
    print(f"val_acc: {val:.2%}  test_acc: {test:.2%}")
Path("model.pkl").write_bytes(pickle.dumps(model))
