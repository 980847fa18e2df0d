"""Which cells' searches learn from each other: `search.share`."""

import json
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from engine.method import DataPath, nearest
from engine.spec.cell import Cell
from engine.spec.overlay import Spec
from engine.spec.settings import fields_of, types_of
from engine.spec.source import Node

Tuners = tuple[Cell, ...]


class Circle(NamedTuple):
    """Searches that share with each other."""

    members: list[Tuners]
    common: str = ""
    """What they have in common, and no other search has."""


_SPLIT = r"k?folds?|splits?|cv|hold(out)?|held(out)?|partitions?|loso"
_SPLIT_VALUE = re.compile(_SPLIT)
_SPLIT_NAME = re.compile(rf"{_SPLIT}|data(sets?)?|subjects?|seeds?|test|val(id(ation)?)?")


def circles_of(
    spec: Spec, share: bool | Sequence[str], tuners: Mapping[Cell, Tuners]
) -> dict[Tuners, Circle]:
    studies = list(dict.fromkeys(tuners.values()))
    if not (share and studies):
        return {study: Circle([study]) for study in studies}
    axes = studies[0][0].position
    folds = [node.text for node in spec.report.get("replicates", Node(None)).items()]
    for node in () if share is True else spec.search["share"].items():
        if node.text not in axes:
            raise node.error(
                f"search.share takes true, false or axes, and there is no axis {node.text!r}. "
                f"{nearest(node.text, axes)}"
            )
        if node.text in folds:
            raise node.error(
                f"search.share: {node.text} is among report.replicates, so one cell's validation "
                "rows may be another's test rows. Leave it out, or use search.mean_over."
            )
    circles = defaultdict(list)
    for study in studies:
        if share is True:
            rows = [_rows(cell, folds) for cell in study]
        else:
            rows = [{a: p.text for a, p in c.position.items() if a not in share} for c in study]
        circles[json.dumps(rows, sort_keys=True, default=str)].append(study)
    return {study: Circle(some, common) for common, some in circles.items() for study in some}


def _rows(cell: Cell, folds: Sequence[str]) -> dict[str, object]:
    """All about a cell that may decide which rows it validates on."""
    fields = fields_of(cell.method.config)
    given = {key: node.plain() for key, node in cell.settings.items()}
    paths = {k for k in given if k in fields and DataPath in types_of(fields[k].annotation)}
    given |= {axis: point.text for axis, point in cell.position.items() if axis not in given}
    return {
        name: value
        for name, value in given.items()
        if name in paths or name in folds or _has(_SPLIT_NAME, name) or _has(_SPLIT_VALUE, value)
    }


def _has(word: re.Pattern[str], text: object) -> bool:
    words = re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", str(text))
    return any(word.fullmatch(one.lower()) for one in words)
