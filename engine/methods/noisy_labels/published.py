"""The figures that the JoCoT paper printed in its Tables 3, 5, 7 and 9, and what they are of."""

import csv
import re
from functools import cache
from pathlib import Path

from engine.method import InputError, Published
from engine.methods.noisy_labels.data import Data

SOURCE = (
    "as printed in the JoCoT paper (arXiv 2310.06854), which does not give its networks' sizes or "
    "its rows. What it calls noisy label precision is recall here."
)

_CLASSES, _FEATURES, _ROWS_PER_CLASS = 12, 51, 1200


def published(data: Data, method: str, noise_type: str, noise_rate: float) -> Published | None:
    """A cell of the paper's tables, if `data` is the paper's."""
    values = _figures().get((method, noise_type, noise_rate))
    return Published(SOURCE, values) if values and _is_up_fall(data) else None


def _is_up_fall(data: Data) -> bool:
    """The paper does not list its rows, so they are known by name, shape and split."""
    if data.path is None or not re.search("up[-_ ]?fall", data.path.name, re.IGNORECASE):
        return False
    if data.balance != _ROWS_PER_CLASS or data.group is not None:
        return False
    try:
        table = data.load().table
    except InputError:
        return False
    return (len(table.classes), len(table.columns)) == (_CLASSES, _FEATURES)


@cache
def _figures() -> dict[tuple[str, str, float], dict[str, float]]:
    figures = {}
    for line in csv.DictReader(Path(__file__).with_suffix(".csv").read_text().splitlines()):
        method, noise, rate = map(line.pop, ("method", "noise_type", "noise_rate"))
        figures[method, noise, float(rate)] = {name: float(v) for name, v in line.items()}
    return figures
