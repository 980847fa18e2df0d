"""What a file or a folder was like when a trial read it, in a few bytes."""

import ast
import json
import os
import re
import tomllib
from collections.abc import Container, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from stat import S_ISREG

from engine.method import is_stray
from engine.method.made import cache_folder
from engine.store.code import name_of

ABSENT = "absent"
PRESENT = "present"
"""It was looked for, and not read."""
LOOKS = (ABSENT, PRESENT)
CHANGING = "changing"
"""It changed after it was read, and so equals nothing."""
ALL_FILES = "<all files>"
ALL_UNSTORED = "<all unstored files>"
"""These stand, in a project's root, for the names of its inputs and for its other files."""
STORED, MEANING, SIZE_AND_TIME = "stored:", "means:", "stat:"
NAMES, SOURCES, TREE, LINK = "names:", "sources:", "tree:", "link:"
BORROWED = "?"
"""Starts the fingerprint of what another trial wrote in a shared folder. It may be removed."""

MOST_HASHED_BYTES = 20_000_000
MOST_HASHED_FILES = 200
"""Beyond these, a file outside the snapshot is known by its size and time."""

REPORTS = (".log", ".out", ".err", ".tex", ".html", ".pdf")

_DOCUMENTS = (".md", ".rst", ".png", ".svg", ".jpg", ".csv", ".ipynb")
_UNLISTED = re.compile(r"\..*|slurm-.*\.(out|err)|nohup\.out")
_STRUCTURED = (".py", ".yaml", ".yml", ".toml", ".json")


def fingerprint(path: str, by_content: bool) -> str:
    try:
        stat = os.stat(path)  # noqa: PTH116 - a Path for each of 100,000 files is slow
        if not S_ISREG(stat.st_mode):
            return PRESENT
        if by_content and stat.st_size <= MOST_HASHED_BYTES:
            return MEANING + meaning(path, Path(path).read_bytes())
    except OSError:
        return ABSENT
    return size_and_time(stat)


def size_and_time(stat: os.stat_result) -> str:
    return f"{SIZE_AND_TIME}{stat.st_size}:{stat.st_mtime_ns}"


def link(path: str) -> str:
    try:
        return LINK + os.readlink(path)  # noqa: PTH115
    except OSError:
        return PRESENT if os.path.lexists(path) else ABSENT


def files_under(path: str, follows: bool = True) -> dict[str, str]:
    """The size and time of each file at any depth, or of `path` itself."""
    met: set[str] = set()

    def is_new(folder: str, below: list[str]) -> bool:
        """Links may lead in a circle."""
        if (real := os.path.realpath(folder)) in met or "/__pycache__" in folder:
            below.clear()
            return False
        met.add(real)
        return True

    walk = os.walk(path, followlinks=follows)
    files = (f"{top}/{n}" for top, below, names in walk if is_new(top, below) for n in names)
    found = {f: fingerprint(f, False) for f in (path, *files) if not is_stray(f.rpartition("/")[2])}
    return {file: mark for file, mark in found.items() if mark not in LOOKS}


def tree(path: str, files: Mapping[str, str], unlisted: Container[str]) -> str:
    """`files` are from `files_under`."""
    marks = sorted((f[len(path) :], mark) for f, mark in files.items() if f not in unlisted)
    return TREE + name_of(repr(marks).encode())


def listing(folder: str, names: Iterable[str], unlisted: Container[str], kind: str = NAMES) -> str:
    """Of the `names` in `folder`, less hidden ones, jobs' logs and paths in `unlisted`.

    `make` lists its folder whatever its rules are, so of its listings only `SOURCES` count.
    """
    if kind == SOURCES:
        names = (n for n in names if "." in n and not n.endswith((*REPORTS, *_DOCUMENTS)))
    start = folder.rstrip("/") + "/"
    shown = (
        n
        for n in names
        if not (_UNLISTED.fullmatch(n) or is_stray(n)) and start + n not in unlisted
    )
    return kind + name_of(os.fsencode("/".join(sorted(shown))))


def meaning(path: str, content: bytes) -> str:
    """A digest of a file without its comments and layout, where its kind has any."""
    raw, suffix = name_of(content), Path(path).suffix
    if suffix not in _STRUCTURED or len(content) > 1_000_000:
        return raw
    memo = cache_folder() / "essences" / f"{raw}{suffix}"
    with suppress(OSError):
        if len(known := memo.read_text()) == len(raw):
            return known
    try:
        found = name_of(_essence(suffix, content).encode(errors="backslashreplace"))
    except Exception:  # each parser has its own errors, and a broken file counts byte for byte
        return raw
    with suppress(OSError):
        memo.parent.mkdir(parents=True, exist_ok=True)
        memo.write_text(found)
    return found


def _essence(suffix: str, content: bytes) -> str:
    if suffix == ".py":
        return ast.unparse(ast.parse(content))
    if suffix == ".json":
        return repr(json.loads(content))
    if suffix == ".toml":
        return repr(tomllib.loads(content.decode()))
    from ruamel.yaml import YAML

    # Events and not values: PyYAML takes 1e-3 for text, and Hydra reads "# @package" lines.
    parts = ("value", "style", "tag", "anchor")
    events = YAML(typ="safe", pure=True).parse(content)
    directives = [line for line in content.splitlines() if line.lstrip(b"# ").startswith(b"@")]
    return repr([directives, [[type(e), *(getattr(e, p, None) for p in parts)] for e in events]])
