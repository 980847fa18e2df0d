"""Five families of tasks. A task takes a point of the unit cube and gives `STEPS` validation
losses, which end at a NaN if the run diverged."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata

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


_IMAGENET = ("lr", "epochs", "batch_size", "warm_up", "momentum", "weight_decay", "label_smoothing")
_DEBERTA = ("learning_rate", "num_train_epochs", "train_batch_size", "warm_up", "cls_drop_out")
_LOGARITHMIC = ("lr", "learning_rate", "batch_size", "weight_decay")
_RATES_WEIGHT = 3


class Task(NamedTuple):
    curve: Callable[[np.ndarray], np.ndarray]
    points: np.ndarray
    """A sample of the space."""
    losses: np.ndarray
    """The lowest of each."""

    @property
    def keys(self) -> int:
        return self.points.shape[1]

    def regret(self, loss: float) -> float:
        """0 for the sample's best config, and 1 for its median one or worse."""
        best = self.losses.min()
        return float(min(1, (loss - best) / (np.median(self.losses) - best)))


def sensible(tasks: Sequence[Task]) -> np.ndarray:
    """The best quarter of a sample of configs, by mean rank. Defaults are drawn from these."""
    sample = tasks[0].points[:200]
    losses = [[np.nan_to_num(t.curve(point), nan=np.inf).min() for point in sample] for t in tasks]
    order = rankdata(losses, axis=1).mean(0).argsort(kind="stable")
    return sample[order[: len(order) // 4]].round(5)


def taskset(folder: Path, half: int = 1) -> list[Task]:
    """Every other of its twelve files."""

    def task(rows: list[Any]) -> Task:
        points = [[1 - v if "beta" in k else v for k, v in row["hp"].items()] for row in rows]
        # The first loss is from before training.
        curves = [(row["valid"]["loss"] + [np.nan] * STEPS)[1 : STEPS + 1] for row in rows]
        return _recorded(np.log(points), curves)

    files = sorted((folder / "taskset").glob("*.json"))[half::2]
    return [task(json.loads(file.read_text())) for file in files]


def imagenet(folder: Path) -> list[Task]:
    def run(row: Any) -> tuple[Any, np.ndarray]:
        seen = [(step["epoch"] + 1, step["top_1"]) for step in row["learning_curve"]]
        warm_up = row["lr_peak_epoch"] / row["epochs"]
        return row | {"warm_up": warm_up}, _stretched([(0, 0.001), *seen], row["epochs"])

    return [_tuned(folder / "opda" / n, run, _IMAGENET)[0] for n in ("alexnet", "convnext")]


def deberta(folder: Path) -> list[Task]:
    def run(row: Any) -> tuple[Any, np.ndarray]:
        steps, seen = row["total_model_steps"], row["learning_curves"]["matched"]
        warm_up = row["warmup_steps"] * row["num_train_epochs"] / steps
        return row | {"warm_up": warm_up}, _stretched([(0, 1 / 3), *seen], steps)

    return _tuned(folder / "opda/deberta", run, _DEBERTA)


def jocor(folder: Path) -> list[Task]:
    """What `benchmarks.search.lambdas` has recorded, in each of six noise settings."""
    tasks = json.loads((folder / "lambdas.json").read_text())
    return [_recorded(np.arange(len(runs))[:, None], 100 - np.array(runs)) for runs in tasks]


def lcbench(folder: Path) -> list[Task]:
    """Every sixth data set of its list. The loss is the validation error."""
    import onnxruntime

    folder, options = folder / "lcbench", onnxruntime.SessionOptions()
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
        return Task(curve, sample, np.array([curve(point).min() for point in sample]))

    return [task(codes[name]) for name in names[::6]]


FAMILIES = {family.__name__: family for family in (taskset, imagenet, jocor, lcbench, deberta)}


def _tuned(
    folder: Path, run: Callable[[Any], tuple[Any, np.ndarray]], keys: Sequence[str]
) -> list[Task]:
    """The first of `keys` is the learning rate."""
    tasks = []
    for file in sorted(folder.glob("*tuning.results.jsonl")):
        rows, curves = zip(*map(run, map(json.loads, file.read_text().splitlines())), strict=True)
        points = [[np.log(row[k]) if k in _LOGARITHMIC else row[k] for k in keys] for row in rows]
        tasks.append(_recorded(np.array(points), curves, _RATES_WEIGHT))
    return tasks


def _stretched(accuracies: Sequence[tuple[float, float]], length: float) -> np.ndarray:
    """As errors in percent. A run that ends before its length has diverged."""
    steps, values = zip(*accuracies, strict=True)
    at = np.linspace(0, length, STEPS + 1)[1:]
    return 100 - 100 * np.interp(at, steps, values, right=np.nan)


def _recorded(settings: np.ndarray, losses: Any, first_weight: float = 1) -> Task:
    """A point gets the curve of the nearest run."""
    points = (settings - settings.min(0)) / np.ptp(settings, axis=0)
    weights = np.array([first_weight, *[1] * (points.shape[1] - 1)]) ** 2
    curves = np.array(losses, float)
    curves[np.logical_or.accumulate(~np.isfinite(curves), axis=1)] = np.nan
    lowest = np.nan_to_num(curves, nan=np.inf).min(1)
    return Task(lambda at: curves[((points - at) ** 2 @ weights).argmin()], points, lowest)


def _scaled(place: float, values: tuple[float, float, bool, bool]) -> float:
    low, high, log, whole = values
    value = low * (high / low) ** place if log else low + place * (high - low)
    return round(value) if whole else value
