"""The figures that the JoCoT paper printed in its Tables 3, 5, 7 and 9, and what they are of."""

import csv
import re
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.method import InputError, Published
from engine.methods.noisy_labels.data import Data

if TYPE_CHECKING:
    from engine.methods.noisy_labels.config import StandardConfig

SOURCE = (
    "as printed in the JoCoT paper (arXiv 2310.06854), which does not give its networks' sizes or "
    "its rows. What it calls noisy label precision is recall here."
)

_CLASSES, _FEATURES, _ROWS_PER_CLASS = 12, 51, 1200


def published(config: "StandardConfig", method: str) -> Published | None:
    """Only for the paper's settings, which are the defaults. It tuned λ, so any λ will do."""
    papers = type(config)()
    changed = {name for name, value in config if value != getattr(papers, name)}
    if changed - {"data", "noise", "lambda_"}:
        return None
    values = _figures().get((method, config.noise.type, config.noise.rate))
    return Published(SOURCE, values) if values and _is_up_fall(config.data) else None


def _is_up_fall(data: Data) -> bool:
    """The paper's skeletons were never released, so they are known by name, shape and split."""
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
