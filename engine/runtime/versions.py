"""What must be the same on all the machines of a sweep."""

import hashlib
import sys
from collections.abc import Mapping, Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

import engine

ADVICE = (
    "Install the same everywhere: `ray up` with the cluster's file brings its nodes level with "
    "this checkout."
)

_ROOT = Path(engine.__file__).parent
_LIBRARIES = ("numpy", "pyarrow", "pydantic", "timm", "torch", "torchvision")


def own_sources() -> list[str]:
    files = (file for file in _ROOT.rglob("*.py") if not file.name.startswith("."))
    return sorted(file.relative_to(_ROOT).as_posix() for file in files)


def own_versions(sources: Sequence[str]) -> dict[str, str]:
    """A checkout keeps its version number while it is edited, so its code is compared too.

    Only the user's `sources` count, since `ray up` never deletes a file from a node.
    """
    digest = hashlib.sha256()
    for name in sources:
        content = (_ROOT / name).read_bytes() if (_ROOT / name).is_file() else b"absent"
        digest.update(name.encode() + b"\0" + content + b"\0")
    return {
        "engine": f"{version('engine')} (code {digest.hexdigest()[:8]})",
        "ray": _release("ray"),
    }


def node_versions(sources: Sequence[str]) -> dict[str, str]:
    """Nodes train, so their libraries count too. The user's machine only sends files."""
    python = "{}.{}".format(*sys.version_info)
    libraries = {name: _release(name) for name in _LIBRARIES}
    return own_versions(sources) | {"Python": python} | libraries


def mismatch(
    ours: Mapping[str, str], here: str, theirs: Mapping[str, str], there: str
) -> str | None:
    differences = [
        f"{name} is {ours[name]} on {here} and {theirs[name]} on {there}"
        for name in ours
        if theirs.get(name, ours[name]) != ours[name]
    ]
    return f"versions differ: {'; '.join(differences)}. {ADVICE}" if differences else None


def _release(name: str) -> str:
    """A CPU build and a CUDA build of one release count as the same."""
    try:
        return version(name).partition("+")[0]
    except PackageNotFoundError:
        return "absent"
