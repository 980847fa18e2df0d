"""The imports that a Python command begins with."""

import ast
import sys
import warnings
from collections.abc import Sequence
from itertools import takewhile
from pathlib import Path
from typing import NamedTuple

_HARMLESS_OPTIONS = ("-u", "-B", "-O", "-OO")


class Import(NamedTuple):
    text: str
    """After as many empty lines as put it on its own, which a warning may name."""
    packages: tuple[str, ...]


class Script(NamedTuple):
    words: tuple[str, ...]
    """Of the command, up to the script's name."""
    imports: tuple[Import, ...]


def script_of(words: Sequence[str]) -> Script | None:
    """Of `python script.py ...`, if a library is among the imports that come before all else."""
    end = 1 + len([*takewhile(_HARMLESS_OPTIONS.__contains__, words[1:])])
    name = words[end] if end < len(words) else ""
    if not Path(words[0]).name.startswith("python") or name[:1] == "-" or name[-3:] != ".py":
        return None
    try:
        with warnings.catch_warnings(action="ignore"):
            module = ast.parse(Path(name).read_bytes())
    except (OSError, SyntaxError, ValueError, RecursionError):
        return None
    folder, imports = Path(name).resolve().parent, []
    for statement in module.body[ast.get_docstring(module) is not None :]:
        packages = _packages(statement)
        if not packages or any((folder / f"{package}.py").exists() for package in packages):
            break
        imports.append(Import("\n" * (statement.lineno - 1) + ast.unparse(statement), packages))
    if all(package in sys.stdlib_module_names for one in imports for package in one.packages):
        return None
    return Script(tuple(words[: end + 1]), tuple(imports))


def _packages(statement: ast.stmt) -> tuple[str, ...]:
    if isinstance(statement, ast.Import):
        return tuple(alias.name.partition(".")[0] for alias in statement.names)
    if isinstance(statement, ast.ImportFrom) and statement.module and not statement.level:
        return (statement.module.partition(".")[0],)
    return ()
