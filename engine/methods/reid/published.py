"""The figures that the SPUE-Net paper printed in its Tables 1 to 3, and the configs they are of."""

import csv
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from engine.method import InputError, Published
from engine.methods.reid.data import Data

if TYPE_CHECKING:
    from engine.methods.reid.config import ReidConfig

SOURCE = (
    "as printed in Self-Paced Uncertainty Estimation for One-shot Person Re-Identification "
    "(arXiv 2104.09152)."
)

_SIZES = {
    "market1501": (12_936, 3_368, 15_913),
    "dukemtmc_reid": (16_522, 2_228, 17_661),
    "mars": (8_298, 1_980, 11_310),
    "dukemtmc_video": (2_196, 702, 2_636),
}
"""Training, query and gallery samples, without junk."""


def published(config: "ReidConfig", method: str) -> Published | None:
    """Only for the paper's settings, which are the defaults, on a whole benchmark."""
    data = config.data
    if data.format not in _SIZES:
        return None
    papers = type(config).model_validate({"data": {"format": data.format}})
    changed = {name for name, value in config if value != getattr(papers, name)}
    changed -= {"data", "expansion_rate", "fast_gpu", *config.unused()}
    row = method
    if row == "spue_net" and changed == {"rounds"} and config.steps() == 1:
        row, changed = "initial", set()
    elif row == "spue_net" and changed == {"alpha"} and config.recipe().alpha == 1:
        row, changed = "without_c", set()
    if changed or data.identities or data.val_identities or data.labels != "one_shot":
        return None
    rate = None if row == "initial" else getattr(config, "expansion_rate", None)
    values = _figures().get((data.format, row, rate))
    return Published(SOURCE, values) if values and _is_whole(data) else None


@cache
def _is_whole(data: Data) -> bool:
    """Other images can be laid out as a benchmark's are."""
    try:
        return tuple(map(len, data.read().splits.values())) == _SIZES[data.format]
    except InputError:
        return False


@cache
def _figures() -> dict[tuple[str, str, float | None], dict[str, float]]:
    figures = {}
    for line in csv.DictReader(Path(__file__).with_suffix(".csv").read_text().splitlines()):
        format_, row, rate = map(line.pop, ("format", "row", "expansion_rate"))
        values = {metric: float(value) for metric, value in line.items() if value}
        figures[format_, row, float(rate) if rate else None] = values
    return figures
