"""Results from before the kernel told what a trial read. They serve while what they recorded holds.

Their lists of reads have no `code`.
"""

import ast
import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from engine.method.shipped import current_shipment
from engine.project import fingerprints as prints
from engine.project.changes import Changes, listed
from engine.project.snapshot import Project
from engine.project.variables import is_incidental, mark_of
from engine.store import Result
from engine.store.code import Reads, name_of


def carried_over(
    reads: Reads, result: Result, changes: Changes, project: Project, code: str
) -> Reads:
    """Libraries are left out, so that a new version retrains nothing unasked."""
    files = {name: then.removeprefix(prints.BORROWED) for name, then in reads.files.items()}
    caches = [name for name in files if files[name] != reads.files[name]]  # they may be removed
    files, written = files | restated(files, changes, code), [*reads.written, *caches]
    variables = {
        name: project.variables.get(name, "") if mark == mark_of(name, os.getenv(name)) else "?"
        for name, mark in result.variables.items()
        if not (is_incidental(name, os.environ) or current_shipment())
    }
    return reads.model_copy(update={"files": files, "written": written, "variables": variables})


def restated(files: Mapping[str, str], changes: Changes, code: str) -> dict[str, str]:
    """Today's fingerprints of the modules that are as they were when docstrings did not count."""
    modules = (
        n for n, then in files.items() if n.endswith(".py") and then.startswith(prints.MEANING)
    )
    paths = {name: changes.path(name, code) for name in modules}
    return {
        name: prints.fingerprint(path, by_content=True)
        for name, path in paths.items()
        if _without_docstrings(path) == files[name]
    }


def earlier_warnings(results: Iterable[Result], project: Project) -> Iterator[str]:
    """What would now have stopped their sweep."""
    uses: dict[str, list[str]] = {}
    for result in results:
        for path, how in result.exchanged.items():
            uses.setdefault(path, []).append(how)
    if paths := [path for path, hows in uses.items() if "skipped" in hows]:
        yield f"Warning: trials' walks passed over {listed(paths)}. --rerun trains them again."
    if paths := [
        path
        for path, hows in uses.items()
        if ("left" in hows or (hows[1:] and "r" in "".join(hows))) and not project.is_shared(path)
    ]:
        yield (
            f"Warning: trials may have read what another wrote, in {listed(paths)}. --rerun "
            "trains them again."
        )


def _without_docstrings(path: str) -> str | None:
    with suppress(OSError, SyntaxError, ValueError):
        tree = _WithoutDocstrings().visit(ast.parse(Path(path).read_bytes()))
        return prints.MEANING + name_of(ast.unparse(tree).encode(errors="backslashreplace"))
    return None


class _WithoutDocstrings(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.Expr | None:
        is_text = isinstance(node.value, ast.Constant) and isinstance(node.value.value, str)
        return None if is_text else node
