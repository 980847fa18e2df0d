"""Keeping the values of `pass_env` out of stored files, and putting them back for a trial.

A value gives way to as many stars, so that pickles and other binary formats stay whole.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from engine.store.files import Store

SHORTEST = 8
"""A shorter value, such as `true`, turns up in files by chance."""
_PART_BYTES = 2**24

Places = dict[str, list[tuple[int, int]]]
"""For each variable, the offset and length of each value that was starred."""


def upload_without(secrets: Mapping[str, str], store: Store, file: Path, path: str) -> Places:
    """`file` itself stays as it is."""
    if not (places := _places(secrets, file)):
        store.upload(file, path)
        return {}
    with tempfile.TemporaryDirectory() as folder:
        copy = shutil.copyfile(file, Path(folder, "copy"))
        _star(copy, places)
        store.upload(copy, path)
    return places


def copy_without(secrets: Mapping[str, str], file: Path, copy: Path) -> Places:
    _star(copy, places := _places(secrets, shutil.copyfile(file, copy)))
    return places


def starred(secrets: Mapping[str, str], content: bytes) -> bytes:
    for value in (os.fsencode(value) for value in secrets.values() if len(value) >= SHORTEST):
        content = content.replace(value, b"*" * len(value))
    return content


def put_back(secrets: Mapping[str, str], file: Path, places: Places) -> None:
    """Where a variable is no longer set, or has another length, its stars stay."""
    values = {name: os.fsencode(secrets.get(name, "")) for name in places}
    if fitting := [
        (at, values[n]) for n in places for at, size in places[n] if size == len(values[n])
    ]:
        _overwrite(file, fitting)


def _places(secrets: Mapping[str, str], file: Path) -> Places:
    values = {name: os.fsencode(value) for name, value in secrets.items() if len(value) >= SHORTEST}
    if not values:
        return {}
    places: Places = {}
    with file.open("rb") as opened:
        for start in range(0, file.stat().st_size, _PART_BYTES):
            for name, value in values.items():
                part = os.pread(opened.fileno(), _PART_BYTES + len(value) - 1, start)
                for found in re.finditer(re.escape(value), part):
                    places.setdefault(name, []).append((start + found.start(), len(value)))
    return places


def _star(file: Path, places: Places) -> None:
    _overwrite(file, [(at, b"*" * length) for some in places.values() for at, length in some])


def _overwrite(file: Path, parts: list[tuple[int, bytes]]) -> None:
    with file.open("r+b") as opened:
        for at, part in parts:
            opened.seek(at)
            opened.write(part)
