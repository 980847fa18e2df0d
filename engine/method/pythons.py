"""The Python that a command runs with, where that is not engine's own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

from engine.method.errors import InputError
from engine.method.shipped import current_shipment, on_this_node

NAMES = ("python", "python3")

_MARKS = {"VIRTUAL_ENV": "pyvenv.cfg", "CONDA_PREFIX": "conda-meta"}


def activated() -> str | None:
    """The environment whose `python` the user would get. A cluster's nodes have their own."""
    folders = {f"{prefix}/bin": prefix for name in _MARKS if (prefix := os.environ.get(name))}
    found = (folders[path] for path in os.get_exec_path() if path in folders)
    having = (prefix for prefix in found if Path(prefix, "bin/python").exists())
    return None if current_shipment() else next(having, None)


def looks_like_one(text: str) -> bool:
    return bool(re.match(r"python|~|.*/", text)) or Path(text, "bin/python").exists()


def normalised(given: str | None) -> str | None:
    """One text for an environment, however it was named, and None for engine's own."""
    if not given or ("/" not in given and not Path(given).is_dir()):
        return None if given in NAMES else given
    path = Path(os.path.abspath(Path(given).expanduser()))  # noqa: PTH100
    path = path.parent.parent if path.name in NAMES and _kind(path.parent.parent) else path
    if path.resolve() == Path(sys.prefix).resolve() or path == Path(sys.executable):
        return None
    starts = ((".", Path.cwd()), ("~", Path.home()))
    return next((f"{m}/{path.relative_to(s)}" for m, s in starts if s in path.parents), str(path))


def program_of(python: str | None, launch: str) -> str:
    if python is None:
        return sys.executable
    path = Path(launch, Path(python).expanduser())
    named = python if "/" not in python else path / "bin/python" if path.is_dir() else path
    if not (program := shutil.which(named)):
        raise InputError(f"there is no Python at {named}. Name one, or its environment's folder.")
    with Path(program).open("rb") as file:
        if file.read(2) != b"#!":
            return program
    words = [program, "-Sc", "import sys; print(sys.executable)"]  # as pyenv's shims are scripts
    done = subprocess.run(words, capture_output=True, text=True, cwd=on_this_node(launch))
    if done.returncode:
        raise InputError(f"{program} does not run: {' '.join(done.stderr.split())}")
    return done.stdout.strip()


def variables_for(program: str, scratch: Path) -> dict[str, str]:
    """As if its environment were activated. Nothing of engine's own is found in its place."""
    folder, own = Path(program).parent, Path(sys.executable).parent
    path = [str(folder), *(p for p in os.get_exec_path() if p != str(own) or not _kind(own.parent))]
    if any((folder / name).resolve() != Path(program).resolve() for name in NAMES):
        scratch.mkdir(exist_ok=True)
        for name in NAMES:
            (scratch / name).symlink_to(program)
        path.insert(0, str(scratch))
    kind = _kind(folder.parent)
    return {"PATH": os.pathsep.join(path)} | ({kind: str(folder.parent)} if kind else {})


def _kind(folder: Path) -> str | None:
    return next((name for name, mark in _MARKS.items() if (folder / mark).exists()), None)
