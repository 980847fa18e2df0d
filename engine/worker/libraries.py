"""The versions of the libraries that this process has loaded."""

import json
import platform
import sys
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import distributions, version
from pathlib import Path

from engine.method.made import cache_folder
from engine.store.code import name_of


def loaded_versions(modules: frozenset[str] = frozenset()) -> dict[str, str]:
    """Of the libraries that `modules` belong to, or by default this process's."""
    return _loaded(len(sys.modules), modules)


@lru_cache(1)
def _loaded(count: int, given: frozenset[str]) -> dict[str, str]:
    modules, found = given or set(sys.modules), dict[str, str]()
    for folder in sys.path:
        for module, (name, release) in installed_in(folder).items():
            if module in modules:
                found.setdefault(name, release)
    return {"python": platform.python_version(), "engine": _engine(), **dict(sorted(found.items()))}


@cache
def _engine() -> str:
    return version("engine")


@cache
def installed_in(folder: str) -> dict[str, list[str]]:
    """A module of each distribution, to its name and version. Reading them all takes a second."""
    if not (names := sorted(path.name for path in Path(folder).glob("*.dist-info"))):
        return {}
    memo = cache_folder() / "libraries" / name_of(repr((folder, names)).encode())
    with suppress(OSError, ValueError):
        return dict(json.loads(memo.read_bytes()))
    found = {}
    for distribution in distributions(path=[folder]):
        name, record = distribution.name, distribution.read_text("RECORD") or ""
        files = (line.partition(",")[0] for line in record.splitlines())
        modules = [
            f.removesuffix(".py").removesuffix("/__init__") for f in files if f.endswith(".py")
        ]
        modules = modules or (distribution.read_text("top_level.txt") or name or "").split()
        # The shallowest, so that a namespace such as `google` stands for none of its members.
        depth = min((module.count("/") for module in modules), default=0)
        for module in (module for module in modules if module.count("/") == depth):
            found[module.replace("/", ".")] = [name, distribution.version]
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(json.dumps(found))
    return found
