"""Finding a method in a variant's code, so that the plan has that code's settings and defaults."""

import os
import sys
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

from engine.method.edits import Edit, File, content_in
from engine.method.errors import InputError
from engine.method.find import Method, find_method
from engine.method.imports import own_modules_apart
from engine.method.shipped import as_users, on_this_node, use_copy


def find_edited(edit: Edit, reference: str, named_in: Path | None = None) -> Method:
    """Its modules go by the user's paths, and nothing else in this process sees them."""
    files, paths = dict(edit.files), list(sys.path)
    if (place := reference.rpartition(":")[0]).endswith(".py"):  # or its link would lead away
        file = (named_in.parent if named_in else Path.cwd()) / Path(place).expanduser()
        if (users := as_users(str(file.resolve()))) in files and files[users] is None:
            raise InputError(f"{edit.label} has no file {place}.")
        files.setdefault(users, File(content_in(None, users)))
    with tempfile.TemporaryDirectory() as scratch, own_modules_apart() as modules:
        _fill(copy := Path(scratch).resolve(), edit.top, files)
        nearby = (as_users(os.path.abspath(p)) + "/" for p in (*paths, "."))  # noqa: PTH100
        inside = [path for path in nearby if path.startswith(f"{edit.top}/")]
        sys.path[:0] = (f"{copy}{p[len(edit.top) : -1]}" for p in inside if "-packages/" not in p)
        use_copy(edit.top, str(copy))
        try:
            method = find_method(reference, named_in)
            for module in modules():
                module.__file__ = as_users(str(module.__file__))
        except InputError as error:
            raise InputError(
                f"in {edit.label}, " * bool(edit.label) + as_users(str(error))
            ) from None
        finally:
            use_copy(edit.top, edit.top)
            sys.path[:] = paths
    return replace(method, find=partial(find_edited, edit))


def _fill(copy: Path, users: str, files: dict[str, File | None]) -> None:
    """With links to all that is as it was."""
    below = {p[len(users) + 1 :].partition("/")[0] for p in files if p.startswith(f"{users}/")}
    real = on_this_node(users)
    for name in below | {entry.name for entry in (real.iterdir() if real.is_dir() else ())}:
        file = files.get(path := f"{users}/{name}")
        if file and file.content is not None:
            (copy / name).write_bytes(file.content)
        elif file or name not in below:
            (copy / name).symlink_to(real / name)
        elif any(other.startswith(f"{path}/") for other in files):
            (copy / name).mkdir()
            _fill(copy / name, path, files)
