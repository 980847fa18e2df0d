"""A metric added after training: engine eval distil examples/robustness.py:under_noise"""

import torch
from after import TEST, accuracy, network


def under_noise(trial):
    model = network(trial.config["width"])
    model.load_state_dict(trial.weights["model"])
    points, labels = TEST
    return {"noisy_accuracy": accuracy(model, points + 0.05 * torch.randn_like(points), labels)}
