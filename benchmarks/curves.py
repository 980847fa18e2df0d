"""Learning curves that need no training: TaskSet's recorded ones, and LCBench's surrogate.

A task takes a point of the unit cube and gives `STEPS` validation losses, which end at a NaN.
"""

import json
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

STEPS = 50

_LCBENCH = {
    "batch_size": (16, 512, True, True),
    "learning_rate": (1e-4, 0.1, True, False),
    "momentum": (0.1, 0.99, False, False),
    "weight_decay": (1e-5, 0.1, False, False),
    "num_layers": (1, 5, False, True),
    "max_units": (64, 1024, True, True),
    "max_dropout": (0, 1, False, False),
}
"""In the model's order: the ends of each range, whether it is logarithmic, and whether whole."""


class Task(NamedTuple):
    keys: int
    curve: Callable[[np.ndarray], np.ndarray]
    losses: np.ndarray
    """The lowest of each config in a sample of the space."""

    def scrambled(self, seed: list[int]) -> "Task":
        """With its keys swapped and mirrored, so that it says nothing of any other task."""
        random = np.random.default_rng(seed)
        order, flips = random.permutation(self.keys), random.integers(2, size=self.keys)
        return self._replace(curve=lambda point: self.curve(np.abs(flips - point)[order]))


def taskset(folder: Path, half: int) -> list[Task]:
    """Every other of its twelve files. A point gets the curve of the nearest recorded config."""
    return [_recorded(file) for file in sorted(folder.glob("*.json"))[half::2]]


def lcbench(folder: Path) -> list[Task]:
    """Every sixth data set of its list. The loss is the validation error."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    model = onnxruntime.InferenceSession(folder / "model.onnx", options)
    codes = json.loads((folder / "encoding.json").read_text())["OpenML_task_id"]
    names = json.loads((folder / "config_space.json").read_text())["hyperparameters"][0]["choices"]

    def task(code: int) -> Task:
        def curve(point: np.ndarray) -> np.ndarray:
            values = map(_scaled, point, _LCBENCH.values())
            rows = np.column_stack([np.arange(1, STEPS + 1), np.tile([*values], (STEPS, 1))])
            given = {"x_cat": np.full((STEPS, 1), code, np.int32), "x_cont": np.float32(rows)}
            return 100 - model.run(None, given)[0][:, 1].astype(float)

        sample = np.random.default_rng(0).random((1000, len(_LCBENCH)))
        return Task(len(_LCBENCH), curve, np.array([curve(point).min() for point in sample]))

    return [task(codes[name]) for name in names[::6]]


def _recorded(file: Path) -> Task:
    rows = json.loads(file.read_text())
    settings = [[1 - v if k.startswith("beta") else v for k, v in r["hp"].items()] for r in rows]
    points = np.log(settings)
    points = (points - points.min(0)) / np.ptp(points, axis=0)
    # The first loss is from before training.
    curves = np.array([(r["valid"]["loss"] + [np.nan] * STEPS)[1 : STEPS + 1] for r in rows], float)
    curves[np.logical_or.accumulate(~np.isfinite(curves), axis=1)] = np.nan
    losses = np.nan_to_num(curves, nan=np.inf).min(1)
    return Task(points.shape[1], lambda at: curves[((points - at) ** 2).sum(1).argmin()], losses)


def _scaled(place: float, values: tuple[float, float, bool, bool]) -> float:
    low, high, log, whole = values
    value = low * (high / low) ** place if log else low + place * (high - low)
    return round(value) if whole else value
