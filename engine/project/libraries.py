"""Installed libraries, which count by their versions."""

import json
import os
import platform
import shutil
import sys
from collections.abc import Collection, Iterable
from contextlib import suppress
from functools import cache, lru_cache
from importlib.metadata import distributions, version
from pathlib import Path

from engine.method.made import cache_folder
from engine.store.code import name_of

OWN = ""
"""Stands for the folders of engine's own environment, wherever that lies."""


def search_path() -> str:
    """This environment's programs come first, so `torchrun` is the worker's own too."""
    return os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])


def program_named(name: str) -> str:
    return shutil.which(name, path=search_path()) or ""


def holds_libraries(folder: str) -> bool:
    """As an environment's folder does, or one that `pip install --target` has filled."""
    return bool(installed_in(folder))


def versions_of(modules: Collection[str] | None, folders: Iterable[str]) -> dict[str, str]:
    """Of the libraries that have these `modules`, or of all. The first folder wins."""
    found: dict[str, str] = {}
    for folder in folders:
        for module, (name, release) in installed_in(folder).items():
            if modules is None or module in modules:
                found.setdefault(name, release)
    return found


def installed_versions(place: str) -> dict[str, str]:
    if place != OWN:
        return versions_of(None, [place])
    return versions_of(None, sys.path) | {"python": platform.python_version()}


def loaded_versions() -> dict[str, str]:
    """By this process."""
    return dict(_loaded(len(sys.modules)))


@lru_cache(1)
def _loaded(count: int) -> dict[str, str]:
    return {"python": platform.python_version(), **versions_of(sys.modules, sys.path)}


def is_same(one: str, other: str) -> bool:
    """A build for CUDA and one for the CPU are, since a cluster's head has the second."""

    def plain(release: str) -> tuple[str, str]:
        return release.partition(" ")[0].partition("+")[0], release.partition(" ")[2]

    return plain(one) == plain(other)


@cache
def engine_version() -> str:
    return version("engine")


def last_installed(folder: str) -> int:
    try:
        return os.stat(folder).st_mtime_ns  # noqa: PTH116
    except (OSError, ValueError):
        return 0


def installed_in(folder: str) -> dict[str, list[str]]:
    """A module of each distribution, to its name and version."""
    return _installed_in(folder, last_installed(folder))


@lru_cache(256)
def _installed_in(folder: str, _: int) -> dict[str, list[str]]:
    """Reading them all takes a second."""
    found = (*Path(folder).glob("*.dist-info"), *Path(folder).glob("*-[0-9]*.egg-info"))
    if not (records := sorted((path.name, last_installed(str(path))) for path in found)):
        return {}
    memo = cache_folder() / "libraries" / name_of(repr((folder, records)).encode())
    with suppress(OSError, ValueError):
        return dict(json.loads(memo.read_bytes()))
    libraries = {}
    for distribution in distributions(path=[folder]):
        if (name := distribution.name) in (None, "engine"):
            continue
        rows = (
            line.split(",")[:2] for line in (distribution.read_text("RECORD") or "").split("\n")
        )
        code = sorted(row for row in rows if row[0].endswith((".py", ".so")) and row[0][0] != ".")
        modules = [row[0].partition(".")[0].removesuffix("/__init__") for row in code]
        modules = modules or (distribution.read_text("top_level.txt") or name).split()
        release = distribution.version
        if distribution.read_text("direct_url.json"):  # from a folder or git, so edits keep it
            release += f" {name_of(repr(code).encode())[:8]}"
        # The shallowest, so that a namespace such as `google` stands for none of its members.
        depth = min((module.count("/") for module in modules), default=0)
        for module in (module for module in modules if module.count("/") == depth):
            libraries[module.replace("/", ".")] = [name, release]
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(json.dumps(libraries))
    return libraries
