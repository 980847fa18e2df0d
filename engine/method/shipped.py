"""A user's files as a cluster's nodes, and a trial's process, see them.

A job carries copies of the project, the spec and the method's code, which each node unpacks in a
scratch folder of its own. A trial has its own copy of the project. Everything goes on naming files
by the user's paths, and only opening one goes through `locate`.
"""

import json
import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

FOLDER = "engine-job-files"
"""Stands for the root of the user's filesystem."""
INDEX = "engine-job.json"


class _Shipment(NamedTuple):
    root: Path
    home: str
    links: dict[str, str]
    """Paths as specs name them, to the files that they are once symbolic links are followed."""
    import_roots: list[str]
    project: str | None = None
    """The project's root, if its snapshot was sent."""
    commit: str | None = None
    executable: Sequence[str] = ()
    """Ray unpacks files without their modes."""
    edits: Mapping[str, Any] = {}
    """Each variant of the code, by its label."""


_project_copy: tuple[str, str] | None = None


def use_copy(root: str, copy: str) -> None:
    """From now on this process finds the user's files under `root` in `copy`."""
    global _project_copy
    _project_copy = None if root == copy else (root, copy)


def on_this_node(path: str) -> Path:
    """Where the job's copy of the user's `path` is or would be."""
    return Path(f"{shipment.root}{path}" if (shipment := current_shipment()) else path)


def locate(path: Path) -> Path:
    """This process's copy of the user's `path`, or `path` itself if there is none."""
    if _project_copy:
        with suppress(ValueError):
            inside = Path(as_users(os.path.normpath(path.absolute()))).relative_to(_project_copy[0])
            if (copy := _project_copy[1] / inside).exists():
                return copy
    if (shipment := current_shipment()) is None:
        return path
    named = [Path(str(path.absolute()).rpartition(f"/{FOLDER}")[2] or "/")]
    with suppress(ValueError):  # a `~` has been expanded to this node's home
        named.append(Path(shipment.home) / named[0].relative_to(Path.home()))
    for own in map(str, named):
        copy = shipment.root / os.path.normpath(shipment.links.get(own, own)).lstrip("/")
        if copy.exists():
            return copy
    return path


def as_users(text: str) -> str:
    """`text` with the user's own paths in place of their copies'."""
    shipment = current_shipment()
    if _project_copy:
        text = text.replace(_project_copy[1], _project_copy[0])
    return text.replace(str(shipment.root), "") if shipment else text


def import_roots() -> list[str]:
    """Where this node has the modules that the spec names as `module:function`."""
    shipment = current_shipment()
    return [str(locate(Path(root))) for root in shipment.import_roots] if shipment else []


@cache
def current_shipment() -> _Shipment | None:
    # Ray puts a job's working directory on the PYTHONPATH of each of its processes.
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        is_rays = Path(entry).name.startswith("_ray_pkg_")
        if (folder := _lasting(Path(entry)) if is_rays else Path(entry)) is not None:
            with suppress(OSError):
                index = json.loads((folder / INDEX).read_bytes())
                return _Shipment((folder / FOLDER).resolve(), **index)
    return None


def enter_shipment() -> None:
    """For a process that Ray has started in the job's working directory, which may go."""
    if shipment := current_shipment():
        os.chdir(shipment.root.parent)


def _lasting(unpacked: Path) -> Path | None:
    """A copy of a job's files that Ray leaves alone, or None if they are no sweep's.

    Each node that joins a job removes its working directory and unpacks it again, under a lock.
    Where nodes share TMPDIR, they all have the same one.
    """
    from filelock import FileLock

    if not (lasting := unpacked.with_name(f"engine{unpacked.name}")).exists():
        with FileLock(f"{unpacked}.zip.lock"):
            if not (unpacked / INDEX).exists():
                return None
            if not lasting.exists():
                with tempfile.TemporaryDirectory(dir=unpacked.parent) as drafts:
                    draft = Path(shutil.copytree(unpacked, Path(drafts, "files")))
                    try:
                        draft.rename(lasting)
                    except OSError:  # a network disk had hidden another node's
                        if not lasting.exists():
                            raise
    return lasting
