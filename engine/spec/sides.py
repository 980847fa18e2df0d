"""One sweep from a spec as several versions of the code have it, for `engine compare`."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from engine.method import InputError
from engine.method.edits import Code, Edit, edit_of
from engine.spec.cell import Cell
from engine.spec.grid import Point
from engine.spec.overlay import Spec, read_spec
from engine.spec.source import Node
from engine.spec.sweep import Sweep, expand

SIDE = "compared"
"""The axis that it adds. Its first value is the baseline."""
WORKING_TREE = "working tree"


def read_sides(file: Path, profile: str | None, sets: Sequence[str], sides: Sequence[str]) -> Spec:
    """The working tree's spec, with each side's own under `sides`."""
    own = read_spec(file, profile, sets)
    if len({*sides}) < len(sides):
        raise InputError("name each branch, tag or commit once.")
    specs = {}
    for side in sides:
        edit = None if side == WORKING_TREE else edit_of(Code(side))
        specs[side] = spec = read_spec(file, profile, sets, source=edit)
        if edit:
            code = spec.whole.get("code", Node({}))
            spec.whole["code"] = replace(code, value=code.value | {"ref": Node(side, side)})
    margin = {key: node for key, node in own.report.items() if key == "margin"}
    return replace(own, name=history_name(own.name), report=margin, sides=specs)


def history_name(sweep: str) -> str:
    return f"{sweep}-compare"


def expand_any(spec: Spec, data_root: Path | str) -> Sweep:
    if not spec.sides:
        return expand(spec, data_root)
    edits = spec.edits
    sweeps = {
        side: expand(replace(one, edits=edits), data_root) for side, one in spec.sides.items()
    }
    (base, first), *others = sweeps.items()
    for side, sweep in sweeps.items():
        if any(cell.space for cell in sweep.cells):
            raise InputError(
                "`compare` takes no search. Give it the spec that `engine best` writes."
            )
        ours, theirs = _common(sweep), _common(first)
        for what in (what for what in ours if ours[what] != theirs[what]):
            raise incomparable(side, base, what)
    cells = [
        _placed(cell, side, like)
        for side, sweep in sweeps.items()
        for cell, like in zip(sweep.cells, first.cells, strict=True)
    ]
    options = others[-1][1].options.model_copy(update={"seeds": 1, "log_models": False})
    return replace(first, spec=spec, options=options, cells=cells, seeds=[0], notes=[])


def _common(sweep: Sweep) -> dict[str, object]:
    """What all sides must agree in. A lone variant may be named after its script."""
    is_lone, plain = len({cell.variant for cell in sweep.cells}) == 1, sweep.spec.plain()
    cells = [repr(cell.grid) if is_lone else cell.id for cell in sweep.cells]
    keys = {f"`{key}`": plain.get(key) for key in ("env", "pass_env", "project")}
    return {"the objective": sweep.objective, "their cells": cells, **keys}


def incomparable(side: str, base: str, what: str) -> InputError:
    return InputError(
        f"{side} and {base} differ in {what}, so their scores cannot be compared. Commit that "
        "change by itself first."
    )


def _placed(cell: Cell, side: str, like: Cell) -> Cell:
    """The working tree is a variant of the code too, so that no declared version vouches for it."""
    edit = cell.edit or Edit(WORKING_TREE, str(Path.cwd()), {})
    return replace(cell, position={**like.position, SIDE: Point(side, side, {})}, edit=edit)
