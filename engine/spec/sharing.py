"""Which cells' searches learn from each other: `search.share`."""

import json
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
            rows = [_but_for_variant(cell, folds) for cell in study]
        else:
            rows = [{a: p.text for a, p in c.position.items() if a not in share} for c in study]
        circles[json.dumps(rows, sort_keys=True, default=str)].append(study)
    return {study: Circle(some, common) for common, some in circles.items() for study in some}


def _but_for_variant(cell: Cell, folds: Sequence[str]) -> dict[str, object]:
    """Its place on the axes, and any data or fold that its variant sets."""
    fields = fields_of(cell.method.config)
    paths = [key for key in fields if DataPath in types_of(fields[key].annotation)]
    data = {key.rpartition(".")[0] or key for key in paths}  # with the settings beside a path
    given = {
        key: node.plain()
        for key, node in cell.settings.items()
        if key in folds or any(f"{key}.".startswith(f"{part}.") for part in data)
    }
    return given | {a: p.text for a, p in cell.position.items() if a != "variant" or a in folds}
