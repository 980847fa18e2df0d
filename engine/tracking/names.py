"""What runs and their keys are called in MLflow, whose lists show only a name's start."""

import hashlib
import json
import re
from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cache
from typing import Any, TypeVar

from engine.tables.frame import Frame
from engine.tables.numbers import value_text

T = TypeVar("T")

_OUTDATED = "(outdated)"


def cell_names(frame: Frame) -> dict[str, str]:
    """By cell id, such as `JoCoR pairflip 0.2`. A number goes bare only where it is the one."""
    mute = [name for name in frame.varying if not frame.speaks_for_itself(name)]
    short = short_keys(frame, mute) if len(mute) > 1 or mute == frame.varying else {}
    names = {}
    for position, cell in frame.cells.items():
        words = []
        for dimension, index in zip(frame.dimensions, position, strict=True):
            if dimension in frame.varying:
                point = frame.points[dimension][index]
                is_switch = isinstance(point.value, bool) or point.text in ("on", "off")
                key = short.get(dimension) or (is_switch and frame.label(dimension))
                words.append(f"{key}={point.text}" if key else frame.label(point.text))
        names[cell.id] = " ".join(words) or cell.label
    return names


def outdated_name(name: str) -> str:
    """Earlier releases put the mark at the end, which MLflow cuts off."""
    return f"{_OUTDATED} {name.removeprefix(_OUTDATED).removesuffix(_OUTDATED).strip()}"


def suggestion_name(params: Mapping[str, Any], short: Mapping[str, str]) -> str:
    return " ".join(f"{short.get(key, key)}={value_text(value)}" for key, value in params.items())


def short_keys(frame: Frame, keys: Iterable[str]) -> dict[str, str]:
    """A key's label in the report, or else its last part, if that tells it from the others."""
    ends = {key: key.rpartition(".")[2] for key in keys}
    uses = Counter(ends.values())
    return {
        key: end if frame.label(key) == key and uses[end] == 1 else frame.label(key)
        for key, end in ends.items()
    }


def safe_keys(values: Mapping[str, T]) -> dict[str, T]:
    """MLflow refuses a whole batch for one key such as `rank@1`."""
    safe = {key: safe_key(key) for key in values}
    uses = Counter(safe.values())
    return {
        name if name == key or uses[name] == 1 else f"{name}_{short_digest(key)[:6]}": values[key]
        for key, name in safe.items()
    }


@cache
def safe_key(key: str) -> str:
    name = re.sub(r"[^\w.:/ -]", "_", key.replace("@", "_at_"))[:230]
    return "/".join(re.sub(r"^\.+|^$", "_", part) for part in name.split("/"))


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def short_digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:16]
