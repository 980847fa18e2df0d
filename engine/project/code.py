"""The files that a method's imports name, found without running it.

They go to a cluster and into logged models.
"""

import ast
import os
from collections.abc import Iterator
from pathlib import Path

from engine.method.imports import import_root
from engine.spec.schema import SpecFile
from engine.store.files import STORE_MARKER

_CONFIG_SUFFIXES = {".cfg", ".gin", ".ini", ".json", ".toml", ".yaml", ".yml"}
_SOURCE_SUFFIXES = {".c", ".cc", ".cpp", ".cu", ".cuh", ".h", ".py", ".pyx"}


def code_files(file: Path) -> list[Path]:
    """The code and config files of `file`'s package, or a lone file, and their local imports."""
    root = import_root(file)
    found: set[Path] = set()
    waiting = list(_unit(root, file.relative_to(root).parts[0].removesuffix(".py")))
    installed = root.name in ("site-packages", "dist-packages")
    names: set[str] = set()
    while waiting:
        path = waiting.pop()
        if path in found:
            continue
        found.add(path)
        if path.suffix == ".py" and not installed:
            for name in set(_imports(path)) - names:
                names.add(name)
                waiting += _unit(root, name)
    return sorted(found)


def _unit(root: Path, name: str) -> Iterator[Path]:
    """The files of the top-level module or package `name` under `root`."""
    if (root / f"{name}.py").is_file():
        yield root / f"{name}.py"
    package = (root / name / "__init__.py").is_file()
    if name == "engine":
        return
    for folder, subfolders, files in os.walk(root / name):
        if {STORE_MARKER, "pyvenv.cfg"} & set(files):
            subfolders.clear()
            continue
        subfolders[:] = [
            sub for sub in subfolders if sub[0] != "." and sub not in ("mlruns", "runs")
        ]
        for path in (Path(folder, file) for file in files if file[0] != "."):
            if path.suffix in _SOURCE_SUFFIXES or (
                package and path.suffix in _CONFIG_SUFFIXES and not is_spec(path)
            ):
                yield path


def _imports(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except SyntaxError:
        return
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]


def is_spec(path: Path) -> bool:
    content = _yaml(path) if path.suffix in (".yaml", ".yml") else None
    if not isinstance(content, dict):
        return False
    telling = content.keys() & {
        "method",
        "command",
        "extends",
        "variants",
        "grid",
        "search",
        "profiles",
    }
    return "cluster_name" in content or bool(
        telling and content.keys() <= SpecFile.model_fields.keys()
    )


def _yaml(path: Path) -> object:
    from ruamel.yaml import YAML, YAMLError

    try:
        return YAML(typ="safe").load(path)
    except YAMLError:
        return path.read_bytes()
