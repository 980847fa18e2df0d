"""Whether an edit has left alone what its score is measured by: the metric, and the data."""

from engine.method import InputError
from engine.plan.cell import CellPlan
from engine.plan.decider import Decider
from engine.project.changes import code_folder, listed
from engine.project.fingerprints import LOOKS
from engine.project.snapshot import Project
from engine.spec.sides import SIDE, incomparable
from engine.store import Result

_CODE = (".py", ".pyx", ".sh", ".c", ".cc", ".cpp", ".cu", ".h", ".jl", ".lua", ".R", ".r")
_SETTINGS = (".yaml", ".yml", ".toml", ".ini", ".cfg", ".conf", ".gin", ".jsonnet")


def require_same_measure(base: CellPlan, candidate: CellPlan) -> None:
    if base.recipe.objective is None:
        raise InputError("`compare` needs the spec's `maximize:` or `minimize:`.")
    ours, theirs = _measure(candidate), _measure(base)
    for what in (what for what in ours if ours[what] != theirs[what]):
        raise _refusal(base, candidate, what)


def require_same_data(
    base: CellPlan, candidate: CellPlan, results: list[Result], decider: Decider, project: Project
) -> None:
    """`results` has the baseline's first, and the candidate's too once there is one.

    Any file may be data, but for code and settings outside the data root.
    """
    code = code_folder(base.recipe.method)

    def data_of(result: Result) -> dict[str, str]:
        reads = decider.reads(result.reads) if result.reads else None
        return {
            name: mark
            for name, mark in (reads.files.items() if reads else ())
            if reads and mark not in LOOKS and name not in reads.written and name[-1] != "/"
            if not name.endswith((*_CODE, *_SETTINGS))
            or decider.changes.path(name, code).startswith(f"{project.data_root}/")
        }

    theirs = data_of(results[0])
    if results[1:]:
        differing = {name for name, _ in theirs.items() ^ data_of(results[1]).items()}
    else:
        changed = decider.of(candidate.recipe).about_inputs(results[0], candidate.recipe).changed
        differing = theirs.keys() & changed.keys()
    if differing:
        names = sorted(decider.changes.shown(name, code) for name in differing)
        refusal = _refusal(base, candidate, f"what may be data ({listed(names)})")
        raise InputError(f"{refusal} If it is the idea itself, add --same-data.")


def _measure(planned: CellPlan) -> dict[str, object]:
    recipe, command = planned.recipe, planned.recipe.method.command
    return {
        "the objective": recipe.objective,
        "`select`": recipe.select,
        "how metrics are read": command and command.reading,
        "the data": sorted(digest for link in recipe.chain() for digest in link.data.values()),
    }


def _refusal(base: CellPlan, candidate: CellPlan, what: str) -> InputError:
    return incomparable(candidate.cell.grid[SIDE], base.cell.grid[SIDE], what)
