"""The numbers in lines of text."""

import json
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from engine.method import InputError
from engine.worker.command.steps import COUNTER, Values

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_WHOLE = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+)"
_NUMBER = rf"[-+]?(?:{_WHOLE}(?:\.\d+)?(?:e[-+]?\d+)?|\.\d+|nan|inf(?:inity)?)"
_SPLIT = r"train|training|val|valid|validation|dev|eval|test"
_ITEM = re.compile(
    rf"""(?<![\w/@.-])(?:
        (?P<best>best\ +)?(?P<name>[^\W\d][\w/@.-]{{0,99}})["']?\ *[=:]\s*
        (?:(?:tensor|array|np\.\w+)\(|["'])?(?P<value>(?>{_NUMBER}))(?!\w|[.:,-]\d)
        | (?P<split>{_SPLIT})(?![\w/@-])
    )""",
    re.IGNORECASE | re.VERBOSE,
)
_HAS_SPLIT = re.compile(rf"(?<![a-z])({_SPLIT})(?![a-z])", re.IGNORECASE)


def as_shown(line: str) -> str:
    """What a terminal is left with: no colours, and only the last drawing of a progress bar."""
    return _ESCAPE.sub("", line).rstrip("\r\n").rpartition("\r")[2].replace("\b", "")


def number(text: str) -> float | None:
    text = re.sub(r"^tensor\(([^,)]*).*", r"\1", text.strip()).removesuffix("%").strip()
    is_number = re.fullmatch(rf"{_NUMBER}|[-+]?\d+\.", text, re.IGNORECASE)
    return float(text.replace(",", "")) if is_number else None


def numbers_in(value: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    """Those of a JSON object. Nested names are joined by a slash."""
    for name, part in value.items():
        if isinstance(part, dict):
            yield from numbers_in(part, f"{prefix}{name}/")
        elif isinstance(part, int | float) and not isinstance(part, bool):
            yield prefix + name, float(part)


class Lines:
    """Where a script prints both `train loss: 1` and `val loss: 2`, there is no one `loss`.

    So each value is given under both names, and `surplus` says which of them to leave out.
    """

    def __init__(self, patterns: Sequence[str], objective: str | None) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self.objective = objective
        self._full_names: dict[str, set[str]] = defaultdict(set)

    def values(self, line: str) -> Values:
        line = as_shown(line)
        if self._patterns:
            return dict(self._groups(line))
        if line.lstrip().startswith("{"):
            with suppress(ValueError, OverflowError, RecursionError):
                return dict(numbers_in(json.loads(line)))
        return dict(self._pairs(line)) if ":" in line or "=" in line else {}

    def surplus(self) -> set[str]:
        """Raises `InputError` if the objective is ambiguous."""
        surplus = set()
        for name, full in self._full_names.items():
            if len(full) > 1 and name == self.objective:
                raise InputError(
                    f"the objective {name} stands for several values in the output: "
                    f"{', '.join(sorted(full))}. Name one of them, or give metrics.pattern."
                )
            is_full = len(full) > 1 or self.objective in full - {name}
            surplus |= {name} if is_full else full - {name}
        return surplus

    def _groups(self, line: str) -> Iterator[tuple[str, float]]:
        for found in (found for pattern in self._patterns for found in pattern.finditer(line)):
            for name, text in found.groupdict().items():
                if text and (value := number(text.rstrip(".,"))) is not None:
                    yield name, value
                elif text:
                    raise InputError(f"metrics.pattern took {text!r} for {name}, in: {line}")

    def _pairs(self, line: str) -> Iterator[tuple[str, float]]:
        split = ""
        for item in _ITEM.finditer(line):
            if item["split"]:
                split = f"{item['split'].lower()}_"
                continue
            name, value = item["name"], float(item["value"].replace(",", ""))
            if item["best"] or line[: item.start()].lower().endswith(f"best {split[:-1]} "):
                name = f"best_{name}"
            elif not (COUNTER.fullmatch(name) or _HAS_SPLIT.search(name)):
                self._full_names[name].add(split + name)
                yield split + name, value
            yield name, value
