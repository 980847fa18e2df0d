"""The figures that the JoCoT and JoCoR papers printed, and the configs that they are of."""

import csv
import re
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from engine.method import Config, InputError, Published
from engine.methods.noisy_labels.data import Data

_CLASSES, _FEATURES, _ROWS, _ROWS_PER_CLASS = 12, 51, 220_660, 1200
_SPLIT_KEYS = {"val_path", "test_path", "val_rows", "divide_by"}
_MNIST_DIGEST = "2fdb6eb3eaae924174e00c1c806649d4ac4e8e5c9bb9c5742a7823f19c7aea69"
SIMILAR_DIGITS = {"2": "7", "3": "8", "5": "6", "6": "5", "7": "1"}
# Both papers tuned λ, and neither says which loss its Co-teaching+ had.
_FREE = {"data", "noise", "forget_rate", "lambda_", "extra_softmax", "extra_mean"}


class _Paper(NamedTuple):
    source: str
    file: str
    settings: Mapping[str, Any]
    """Those that are not the defaults."""
    has_data: Callable[[Data], bool]


def published(config: Config, data: Data, method: str, noise: str, rate: float) -> Published | None:
    """A cell of a paper's tables, if the data and the other settings are that paper's."""
    defaults = type(config)()
    changed = {k: v for k, v in config if k not in _FREE and v != getattr(defaults, k)}
    for paper in _PAPERS:
        values = _figures(paper.file).get((method, noise, rate))
        try:
            if values and changed == paper.settings and paper.has_data(data):
                return Published(paper.source, values)
        except InputError:
            return None
    return None


def _is_up_fall(data: Data) -> bool:
    """The paper does not list its rows, so they are known by split, shape, and name or number."""
    changed = {key for key, value in data if value != Data.model_fields[key].default}
    if data.balance != _ROWS_PER_CLASS or not isinstance(data.path, Path) or changed & _SPLIT_KEYS:
        return False
    table = data.load().table
    is_named = bool(re.search("up[-_ ]?fall", data.path.name, re.IGNORECASE))
    shape = len(table.classes), len(table.columns)
    is_by_frame = data.format == "table" and table.groups is None
    return (
        is_by_frame and shape == (_CLASSES, _FEATURES) and (is_named or len(table.labels) == _ROWS)
    )


def _is_mnist(data: Data) -> bool:
    """Fashion-MNIST has the same names and sizes, so only the bytes tell."""
    protocol = data.format, data.val_rows, data.divide_by, data.balance
    return protocol == ("mnist", 0, 255, None) and data.contents()["path"] == _MNIST_DIGEST


_PAPERS = (
    _Paper(
        "as printed in the JoCoT paper (arXiv 2310.06854), which does not give its networks' sizes "
        "or its rows. What it calls noisy label precision is recall here.",
        "published.csv",
        {},
        _is_up_fall,
    ),
    _Paper(
        "as printed in the JoCoR paper (Wei et al., CVPR 2020, arXiv 2003.02752).",
        "published_mnist.csv",
        {
            "hidden": (256,),
            "lr": 1e-3,
            "epochs": 200,
            "decay_from": 0.4,
            "decay_beta1": 0.1,
            "mean_of_last": 10,
            "select": "last",
        },
        _is_mnist,
    ),
)


@cache
def _figures(file: str) -> dict[tuple[str, str, float], dict[str, float]]:
    figures = {}
    for line in csv.DictReader(Path(__file__).with_name(file).read_text().splitlines()):
        method, noise, rate = map(line.pop, ("method", "noise_type", "noise_rate"))
        figures[method, noise, float(rate)] = {name: float(v) for name, v in line.items()}
    return figures
