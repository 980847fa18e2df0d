"""A user's files as a cluster's nodes see them.

A job carries copies of the spec and the method's code, which each node unpacks in a scratch folder
of its own. Everything goes on naming them by the user's paths, and only opening one goes through
`locate`. Outside a job, these functions change nothing.
"""

import json
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

FOLDER = "engine-job-files"
"""Stands for the root of the user's filesystem."""
INDEX = "engine-job.json"


class _Shipment(NamedTuple):
    root: Path
    home: str
    links: dict[str, str]
    """Paths as specs name them, to the files that they are once symbolic links are followed."""
    import_roots: list[str]


def locate(path: Path) -> Path:
    """This node's copy of the user's `path`, or `path` itself if the job has none."""
    if (shipment := _shipment()) is None:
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
    shipment = _shipment()
    return text.replace(str(shipment.root), "") if shipment else text


def import_roots() -> list[str]:
    """Where this node has the modules that the spec names as `module:function`."""
    shipment = _shipment()
    return [f"{shipment.root}{root}" for root in shipment.import_roots] if shipment else []


@cache
def _shipment() -> _Shipment | None:
    # Ray puts a job's working directory on the PYTHONPATH of each of its processes.
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        with suppress(OSError):
            index = json.loads(Path(entry, INDEX).read_bytes())
            return _Shipment(Path(entry, FOLDER).resolve(), **index)
    return None
