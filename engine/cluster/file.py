"""A cluster file: Ray's own format, with the engine's settings under `metadata.engine`."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from engine.cluster.slurm import SlurmFile, read_slurm
from engine.method import InputError, nearest
from engine.spec.source import Node, read_yaml

DEFAULT_FILE = Path("cluster.yaml")
PLACEHOLDER = "FILL-IN"

_SETTINGS = ("storage", "data", "mlflow")


@dataclass(frozen=True)
class ClusterFile:
    path: Path
    content: dict[str, Any]
    unfilled: list[str]
    """The places of the placeholders that are left."""
    storage: str | None = None
    data: str | None = None
    """The data root: a bucket's URI, or a folder that every node has."""
    mlflow: str | None = None
    """The tracking URI, as the head reaches it."""

    @property
    def name(self) -> str:
        return str(self.content["cluster_name"])


def read_cluster(path: Path) -> ClusterFile | SlurmFile:
    if not path.is_file():
        raise InputError(f"there is no cluster file {path}.")
    root = read_yaml(path)
    parts = root.mapping()
    if parts.get("provider", Node(None)).mapping().get("type", Node(None)).value == "slurm":
        return read_slurm(path, root)
    if "cluster_name" not in parts or not parts.get("provider", Node(None)).mapping():
        raise InputError(
            f"{path} is not a file for `ray up`: it needs `cluster_name` and `provider`. To leave "
            "it aside, add --local."
        )
    own = parts.get("metadata", Node(None)).mapping().get("engine", Node(None)).mapping()
    for key, node in own.items():
        if key not in _SETTINGS:
            raise node.error(f"unknown key {key!r}. {nearest(key, _SETTINGS)}")
        if not isinstance(node.value, str | None):
            raise node.error(f"{key} must be a path or a URI.")
        if node.value and not re.match(r"/|~/|[\w+.-]+://", node.value):
            raise node.error(f"{key} must be a URI, or a path that starts with / or ~/.")
    # A placeholder that an alias repeats is named once, where it is written.
    unfilled: dict[str, str] = {}
    for text, place in _placeholders(root):
        unfilled.setdefault(text, place)
    settings = {key: node.value for key, node in own.items()}
    return ClusterFile(path, root.plain(), list(dict.fromkeys(unfilled.values())), **settings)


def _placeholders(node: Node) -> Iterator[tuple[str, str]]:
    if isinstance(node.value, dict | list):
        for child in node.mapping().values() if isinstance(node.value, dict) else node.value:
            yield from _placeholders(child)
    elif PLACEHOLDER in node.text:
        yield node.text, node.place
