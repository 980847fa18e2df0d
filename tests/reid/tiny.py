"""Configs and data sets that train in a fraction of a second."""

import torch
from PIL import Image

from engine.method.train import train_here
from engine.methods.reid.synthetic import draw

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"


def tiny(data=None, **changes):
    """Five people, of whom 5 samples are labelled and 25 are not."""
    return {
        "data": {"format": "synthetic", "people": 5} | (data or {}),
        "backbone": "test_resnet",
        "pretrained": False,
        "image_size": [32, 16],
        "head_width": 8,
        "epochs": 1,
    } | changes


def train(method, config, seed=0, **options):
    (run,) = train_here(method, [(config, seed)], **({"device": DEVICE} | options))
    return run


def largest_difference(weights, others):
    assert weights.keys() == others.keys()
    differences = (weights[name] - others[name] for name in weights)
    return max(float(one.abs().max()) for one in differences if one.numel())


def save_person(file, identity, camera, shot=0, frame=0):
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(draw(f"{identity}/{camera}/{shot}/{frame}")).save(file, "JPEG", quality=95)


def market_tree(root, cameras=(1, 2)):
    """Identities 1 to 5 in training and 11 to 13 in the test, with a distractor and junk."""
    folders = {
        "bounding_box_train": (range(1, 6), [0, 1]),
        "query": (range(11, 14), [2]),
        "bounding_box_test": (range(11, 14), [0, 1]),
    }
    for folder, (people, shots) in folders.items():
        for identity in people:
            for camera in cameras:
                for shot in shots:
                    name = f"{identity:04}_c{camera}s1_{shot:06}_00.jpg"
                    save_person(root / folder / name, identity, camera, shot)
    save_person(root / "bounding_box_test/0000_c1s1_000000_00.jpg", 98, 1)
    save_person(root / "bounding_box_test/-1_c1s1_000000_00.jpg", 99, 1)
    return root
