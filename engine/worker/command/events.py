"""The scalars in TensorBoard's event files, read without TensorBoard or TensorFlow.

A file is a series of records: a length of 8 bytes, a checksum of 4, an Event in protobuf's wire
format, and another checksum.
"""

import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from engine.worker.command.steps import Logged

_FLOAT, _DOUBLE = 1, 2
_SPLITS = ("train", "val", "valid", "validation", "eval", "test")


def read_events(file: Path, start: int) -> tuple[list[tuple[float, Logged]], int]:
    """The whole records from the offset `start` on, with their times, and the offset after them."""
    found, size = [], file.stat().st_size
    with file.open("rb") as stream:
        stream.seek(start)
        while len(head := stream.read(12)) == 12:
            (length,) = struct.unpack("<Q", head[:8])
            if start + 16 + length > size:
                break
            event = dict(_fields(stream.read(length + 4)[:-4]))
            start += 16 + length
            values = {_name(tag, file): value for tag, value in _scalars(event.get(5, b""))}
            if values:
                (moment,) = struct.unpack("<d", event.get(1, bytes(8)))
                found.append((moment, Logged(values, event.get(2, 0))))
    return found, start


def _name(tag: str, file: Path) -> str:
    """Keras and `add_scalars` tell curves with one tag apart by their folders."""
    folder = file.parent.name
    if folder.startswith(tag.replace("/", "_") + "_"):
        return folder
    if str(file.parent.parent).endswith(f"/{tag}"):
        return f"{tag}/{folder}"
    is_plain = not tag.lower().startswith(_SPLITS)
    return f"{folder}/{tag}" if folder in _SPLITS and is_plain else tag


def _scalars(summary: bytes) -> Iterator[tuple[str, float]]:
    for value in (dict(_fields(part)) for number, part in _fields(summary) if number == 1):
        tensor = dict(_fields(value.get(8, b"")))
        content = value.get(2) or tensor.get(5) or tensor.get(6) or tensor.get(4) or b""
        kind = tensor.get(1, _FLOAT)
        if (kind, len(content)) in ((_FLOAT, 4), (_DOUBLE, 8)):
            # By way of its shortest text, so that 0.9 is not 0.899999976.
            scalar = np.frombuffer(content, f"<f{len(content)}")[0]
            yield value.get(1, b"").decode(errors="replace"), float(str(scalar))


def _fields(message: bytes) -> Iterator[tuple[int, Any]]:
    at = 0
    while at < len(message):
        key, at = _varint(message, at)
        if key & 7 == 0:
            value, at = _varint(message, at)
            yield key >> 3, value
        else:
            size, at = _varint(message, at) if key & 7 == 2 else (8 if key & 7 == 1 else 4, at)
            yield key >> 3, message[at : at + size]
            at += size


def _varint(message: bytes, at: int) -> tuple[int, int]:
    value = shift = 0
    while True:
        value |= (message[at] & 0x7F) << shift
        at, shift = at + 1, shift + 7
        if message[at - 1] < 0x80:
            return value, at
