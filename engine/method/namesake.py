"""A project's own `engine.py` or `engine/`, as DETR and DeiT have, which this package would hide.

Its names and its submodules are served as this package's, so `from engine import evaluate` works.
"""

import sys
from importlib.machinery import PathFinder
from importlib.util import module_from_spec
from pathlib import Path
from types import ModuleType

_OURS = str(Path(__file__).parent.parent)

_loaded: dict[tuple[str, int], ModuleType] = {}


def serve_namesakes() -> None:
    """Before a project's code is imported, and after its folder has joined `sys.path`."""
    folders = (Path(folder, "engine") for folder in sys.path)
    theirs = (str(folder) for folder in folders if folder.is_dir() and not _is_ours(folder))
    sys.modules["engine"].__path__[:] = dict.fromkeys([_OURS, *theirs])


def has_namesake(folder: Path) -> bool:
    is_package = (folder / "engine" / "__init__.py").is_file() and not _is_ours(folder / "engine")
    return is_package or (folder / "engine.py").is_file()


def namesake() -> ModuleType | None:
    """The first other `engine` on `sys.path`, imported afresh once its file has changed."""
    for folder in sys.path:
        spec = PathFinder.find_spec("engine", [folder])
        if spec is None or spec.origin is None or spec.loader is None:
            continue
        file = Path(spec.origin)
        if _is_ours(file.parent):
            continue
        if (state := (spec.origin, file.stat().st_mtime_ns)) not in _loaded:
            module = _loaded[state] = module_from_spec(spec)
            try:
                exec(compile(file.read_bytes(), file, "exec"), vars(module))
            except BaseException:
                del _loaded[state]
                raise
        return _loaded[state]
    return None


def _is_ours(folder: Path) -> bool:
    return (folder / "method" / "imports.py").exists()
