"""The scalars in TensorBoard's event files, read without TensorBoard or TensorFlow.

A file is a series of records: a length of 8 bytes, a checksum of 4, an Event in protobuf's wire
format, and another checksum.
"""

import re
import struct
from collections.abc import Iterator
from functools import lru_cache
from pathlib import PurePath
from typing import IO, Any

import numpy as np

from engine.reading.logged import STEP, Logged, Name, Where

_FLOAT, _DOUBLE = 1, 2
_LONGEST = 2**30
_SPLITS = ("train", "val", "valid", "validation", "eval", "test")


def read_events(stream: IO[bytes], name: str) -> Iterator[tuple[float, Logged]]:
    """The whole records from where `stream` stands, with their times. It is left after them."""
    file = PurePath(name)
    while len(head := stream.read(12)) == 12:
        (length,) = struct.unpack("<Q", head[:8])
        if len(body := stream.read(min(length, _LONGEST) + 4)) < length + 4:
            head += body
            break
        event = dict(_fields(body[:-4]))
        if values := [(_name(tag, file), value) for tag, value in _scalars(event.get(5, b""))]:
            (moment,), step = struct.unpack("<d", event.get(1, bytes(8))), event.get(2, 0)
            yield moment, Logged(values, {STEP: step}, Where(f"{name} at step", step, ""))
    if head:
        stream.seek(-len(head), 1)


@lru_cache(4096)
def _name(tag: str, file: PurePath) -> Name:
    """Keras and `add_scalars` tell curves with one tag apart by their folders."""
    folder, short = file.parent.name, tag
    if folder.startswith(tag.replace("/", "_") + "_"):
        return Name(folder, folder, folder, folder)
    if f"/{file.parent.parent}".endswith(f"/{tag}"):
        return Name(joined := f"{tag}/{folder}", joined, joined, joined)
    if folder in _SPLITS and not tag.lower().startswith(_SPLITS):
        short = f"{folder}/{tag}"
    whole = f"{folder}/{tag}" if folder and not re.search(r"\d", folder) else tag
    return Name(tag, short, whole, whole)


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
