"""A spec and its project as they were when a sweep was launched, for a driver that starts later."""

import pickle
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from engine.method.edits import Edit, File
from engine.project.snapshot import Taken
from engine.project.variants import sendable
from engine.spec import Spec, Sweep


class Frozen(NamedTuple):
    spec: Spec
    taken: Taken


def freeze(sweep: Sweep, taken: Taken) -> bytes:
    project = taken.project
    rules = project.root, project.linked, project.options.get("include", ())
    edits = {cell.code: sendable(cell.edit, *rules) for cell in sweep.cells if cell.edit}
    return pickle.dumps(Frozen(replace(sweep.spec, edits=edits), taken))


def thaw(content: bytes) -> Frozen:
    """Its spec has what undoes the edits since."""
    spec, taken = pickle.loads(content)
    root, files = taken.project.root, dict[str, File | None]()
    for path, code in taken.project.stored.items():
        live, then = Path(root, path), taken.contents[code.name]
        if not live.is_file() or live.read_bytes() != then:
            files[str(live)] = File(then, code.mode)
    return Frozen(replace(spec, edits={**spec.edits, "": Edit("", root, files)}), taken)
