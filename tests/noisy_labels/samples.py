"""Small tables, and ways to compare what was trained on them."""

import numpy as np
import pandas as pd
import torch

from engine.method.train import train_here
from engine.methods.noisy_labels.data import Data
from engine.methods.noisy_labels.table import read_table

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
METHODS = ["standard", "coteaching", "coteaching_plus", "jocor", "jocot", "jocot_plus"]


def blobs(rows=150, names=("sit", "fall", "walk")):
    """Overlapping classes, in features of very different scales."""
    rng = np.random.default_rng(0)
    classes = np.arange(rows) % len(names)
    features = 2 * np.eye(4)[classes] + rng.normal(size=(rows, 4))
    frame = pd.DataFrame((features * [1, 50, 0.1, 3] + [0, 900, 0, -4]).round(4), columns=[*"abcd"])
    return frame.assign(label=np.array(names)[classes])


def write_csv(path, frame, **keys):
    frame.to_csv(path, index=False)
    return {"format": "table", "path": str(path), **keys}


def read_file(path, **keys):
    return read_table(Data(format="table", path=path, **keys))


def train(method, *members, **options):
    return train_here(method, members, device=DEVICE, **options)


def flat(weights):
    """A trial's kept weights as one vector."""
    return torch.cat([t.flatten() for net in weights["networks"] for layer in net for t in layer])


def distance(one, other):
    return (flat(one.kept_weights()) - flat(other.kept_weights())).abs().max().item()
