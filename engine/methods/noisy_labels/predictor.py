"""A trial's kept weights as a function from raw feature rows to label names."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch.nn.functional import linear

from engine.method import Exported
from engine.methods.noisy_labels.networks import COMPUTE_TYPES
from engine.methods.noisy_labels.plus.learners import Lessons, voter


def predictor(weights: Mapping[str, Any], precision: str, jointly: bool) -> Exported:
    """Predicts `label`, or `network_1`, `network_2` and so on. Columns are found by name."""
    dtype = COMPUTE_TYPES[precision]
    networks = [[(w.to(dtype), b.to(dtype)) for w, b in own] for own in weights["networks"]]
    several = len(networks) > 1 and not jointly
    names = [f"network_{n + 1}" for n in range(len(networks))] if several else ["label"]
    columns, classes = list(weights["columns"]), np.array(weights["classes"])
    mean, scale = np.array(weights["mean"]), np.array(weights["scale"])
    fill = np.array(weights.get("fill") or np.nan)
    vote = None
    if "learner" in weights:
        features, labels, folds, *rest = weights["lessons"]
        lessons = Lessons(features.numpy(), labels.numpy(), folds.numpy(), *rest)
        vote = voter([*lessons.fit(weights["learner"]).values()])

    # A closure is pickled by value, so the model loads where the engine is not installed.
    def predict(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.rename(columns=lambda name: str(name).strip())
        if absent := [name for name in columns if name not in rows]:
            raise ValueError(f"these feature columns are missing: {', '.join(absent)}")
        given = rows[columns].to_numpy(dtype=np.float64)
        features = (np.where(np.isnan(given), fill, given) - mean) / scale
        if len(bad := np.argwhere(~np.isfinite(features))):
            raise ValueError(f"row {bad[0, 0]} has no number in column {columns[bad[0, 1]]!r}")
        if vote:
            return pd.DataFrame(dict.fromkeys(names, classes[vote(features)]), index=rows.index)
        logits = []
        for network in networks:
            hidden = torch.from_numpy(features).to(dtype)
            for weight, bias in network[:-1]:
                hidden = linear(hidden, weight, bias).relu()
            logits.append(linear(hidden, *network[-1]).double())
        votes = torch.stack(logits)
        votes = votes.softmax(2).sum(0, keepdim=True) if jointly else votes
        predictions = dict(zip(names, classes[votes.argmax(2).numpy()], strict=True))
        return pd.DataFrame(predictions, index=rows.index)

    return Exported(predict, pd.DataFrame([mean], columns=columns))
