"""The figures that the SPUE-Net paper printed in its Tables 1 to 3, and the configs they are of."""

import csv
from functools import cache
from pathlib import Path

from engine.method import InputError, Published
from engine.methods.reid.data import Data

SOURCE = (
    "as printed in Self-Paced Uncertainty Estimation for One-shot Person Re-Identification "
    "(arXiv 2104.09152)."
)
_EUG_SOURCE = (
    "for EUG at ER 15% and 30%, as printed in arXiv 2104.09152. At those rates EUG's own code "
    "stops with 90% of the samples selected. Ours goes on to all, unless `rounds` is 6 or 3."
)
EUG_ROUNDS = {0.15: 6, 0.3: 3}
"""The last round of EUG's own code, by ER, where it is not ours."""

_SIZES = {
    "market1501": (12_936, 3_368, 15_913),
    "dukemtmc_reid": (16_522, 2_228, 17_661),
    "mars": (8_298, 1_980, 11_310),
    "dukemtmc_video": (2_196, 702, 2_636),
}
"""Training, query and gallery samples, without junk."""


def published(data: Data, row: str, expansion_rate: float | None) -> Published | None:
    """A row of the paper's tables, if `data` is a whole benchmark under the paper's protocol."""
    if data.identities or data.val_identities or data.labels != "one_shot":
        return None
    values = _figures().get((data.format, row, expansion_rate))
    source = _EUG_SOURCE if row == "eug" and expansion_rate in EUG_ROUNDS else SOURCE
    return Published(source, values) if values and _is_whole(data) else None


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
