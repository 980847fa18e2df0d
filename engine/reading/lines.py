"""The numbers in lines of text.

A line is cut at its numbers. What they mean follows from the text between them, which is worked out
once for all lines of that shape.
"""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache
from typing import Any, NamedTuple

from engine.method.command import RULES
from engine.reading.logged import (
    EPOCH,
    SCORE,
    SPLITS,
    STEP,
    Logged,
    Name,
    Where,
    counter_of,
    named,
    of_row,
)

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
"""For patterns that are offered to the user."""

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TOKEN = re.compile(
    r"(?<![\w@])(?<!\w[-.])(?<![Tt]op )(?<![Rr]ank )((?:[-+−]?\.?\d"
    r"(?:\w|[.,:]\d|\.(?=[eE][-+]?\d)|(?<=[eE])[-+]\d|-\d)*|[-+]?(?i:nan|inf(?:inity)?)(?![\w-])))"
)
_WHOLE = re.compile(
    r"[-+]?(?:(?:[1-9]\d{0,2}(?:,\d{3})+|\d+)(?:\.\d*)?(?:e[-+]?\d+)?|\.\d+(?:e[-+]?\d+)?"
    r"|nan|inf(?:inity)?)",
    re.IGNORECASE,
)
_NAME = re.compile(
    r"(?<![\w/@.'-])(?P<words>(?:[^\W\d][\w'@-]* ){0,3})['\"]?"
    r"(?!is\b)(?P<base>[^\W\d][\w/@.-]{0,99})"
    r"(?: ?\((?P<note>[\w %@-]{1,20})\))?['\"]?\s*(?P<sign>[=:|]|(?<= )is\b:?|)\s*"
    r"(?:(?:tensor|array|np\.\w+)\(|['\"])?$"
)
_COUNTED = re.compile(
    r"(?i)(?<!best[ _])(?<![\w/])(?:(epoch|ep)|(?:global[ _])?step|iter(?:ation)?|episode|round)"
    r"(?: ?\(\w+\))?[\s:=#\[(|]*$"
)
_SCALED = re.compile(r" ?[kKMBG]\b(?![=:/@-])| \d{3}\b|%\|(?:[#█-▏]|  )")
"""What follows a number that is no value as it stands: `950 K`, or a bar's percentage."""
_ENDS_A_PAIR = re.compile(r"%?\s*(?:$|[|,;()\[\]±]|\.(?:\s|$)|- )")
_SPLIT_WORD = re.compile(rf"(?i)(?<![\w/@.-])({SPLITS})(?![\w/@-]|'s)")
_ANNOUNCED = re.compile(rf"(?i)(?<![a-z/])({SPLITS})(?![a-z/])")
_WORD = re.compile(r"[^\W\d_][\w'@/.-]*")
_NO_NAME = re.compile(
    r"(?i)info|debug|warning|from|to|of|is|was|in|on|at|by|for|with|and|the|a|an|than|took|set|"
    r"python|version|new|results?|it|m?s|it/s|s/it|\w*/step|[ap]m|mon|tue|wed|thu|fri|sat|sun|"
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
_RULE = re.compile(r"[\s|:=+─━-]*")
_MOST_NUMBERS = 300


class Mismatch(Exception):
    """A pattern took something that is no number."""


def drawings(line: str) -> list[str]:
    """Without colours. A terminal is left with the last."""
    line = _ESCAPE.sub("", line) if "\x1b" in line else line
    line = re.sub("\x08+", "\r", line) if "\b" in line else line
    return [part for part in line.split("\r") if part.strip()] or [""]


def as_shown(line: str) -> str:
    return drawings(line)[-1]


def number(text: str) -> float | None:
    text = re.sub(r"^tensor\(([^,)]*).*", r"\1", text.strip()).removesuffix("%").strip()
    return _number(text)


def _number(token: str) -> float | None:
    token = token.replace("−", "-")
    return float(token.replace(",", "")) if _WHOLE.fullmatch(token) else None


def of_object(content: dict[str, Any], where: Where) -> Logged:
    texts = (part for part in content.values() if isinstance(part, str))
    return of_row(dict(_numbers_in(content)), texts, where)


def _numbers_in(value: Any, prefix: str = "") -> Iterator[tuple[str, float]]:
    """Nested names are joined by a slash."""
    for name, part in value.items():
        if isinstance(part, dict):
            yield from _numbers_in(part, f"{prefix}{name}/")
        elif type(one := part[0] if type(part) is list and len(part) == 1 else part) in (
            int,
            float,
        ):
            yield prefix + name, float(one)


class Lines:
    """One file's, in their order."""

    def __init__(self, patterns: Sequence[str], objective: str | None) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns if pattern != RULES]
        self._has_rules = not patterns or RULES in patterns
        self._taken = {name for pattern in self._patterns for name in pattern.groupindex}
        self._sought = "" if self._patterns else re.split(r"[_/]", objective or "\0")[-1]
        self._before, self._header = "", list[str]()
        self._section = ""

    def read(self, line: str, file: str, at: int) -> Iterator[Logged]:
        *covered, shown = drawings(line)
        for text in (text for text in covered if self._sought in text):
            yield self._logged(text, Where(file, at, text[:500]))._replace(is_redrawn=True)
        yield self._logged(shown, Where(file, at, shown[:500]))

    def _logged(self, text: str, where: Where) -> Logged:
        logged = self._by_rules(text, where)
        if not self._patterns:
            return logged
        own = list(self._groups(text))
        counters = {kind: value for name, value in own if (kind := counter_of(name.base))}
        others = (one for one in logged.values if self._taken.isdisjoint(one[0][:3]))
        return logged._replace(
            values=[*own, *others] if self._has_rules else own, counters=logged.counters | counters
        )

    def _by_rules(self, text: str, where: Where) -> Logged:
        if self._has_rules and text.lstrip()[:1] == "{":
            with suppress(ValueError, OverflowError, RecursionError):
                return of_object(json.loads(text), where)
        pieces = _TOKEN.split(text, _MOST_NUMBERS)
        numbers = [_number(token) for token in pieces[1::2]]
        kinds = (
            n is not None and 1 + ("." in t) for n, t in zip(numbers, pieces[1::2], strict=True)
        )
        shape = _shape(tuple(pieces[::2]), tuple(kinds), self._section)
        self._section = shape.section
        known: list[Any] = numbers
        values = [(name, known[index]) for index, name in shape.names]
        counters = {kind: known[index] for kind, index in shape.counters}
        part = None if shape.part is None else (known[shape.part], known[shape.part + 1])
        if self._has_rules and (row := self._row(text, where, is_read=bool(values))):
            return row
        return Logged(values, counters, where, part)

    def _groups(self, text: str) -> Iterator[tuple[Name, float]]:
        for pattern in self._patterns:
            for times, found in enumerate(pattern.finditer(text)):
                for name, taken in found.groupdict().items():
                    if taken and (value := number(taken.rstrip(".,"))) is not None:
                        before = _lead(_TOKEN.sub(" ", text[: found.start(name)]))
                        yield Name(name, name, name, before + " again" * times), value
                    elif taken:
                        raise Mismatch(f"metrics.pattern took {taken!r} for {name}, in: {text}")

    def _row(self, text: str, where: Where, is_read: bool) -> Logged | None:
        """Of a table: numbers, perhaps after a label, under as many names."""
        if _RULE.fullmatch(text):
            return None
        before, self._before = self._before, text
        cells = [] if is_read else _cells(text)
        values = [number(cell.partition("/")[0]) for cell in cells]
        if len(cells) < 2 or values[1:].count(None) > len(cells) // 3 or values[-1] is None:
            self._header = []
            return None
        if not self._header:
            names = _cells(before, len(cells))
            self._header = (
                names if all(map(_WORD.match, names)) and len({*names}) == len(names) else []
            )
        if len(self._header) != len(cells):
            return None
        row = {n: v for n, v in zip(self._header, values, strict=True) if v is not None}
        return of_row(row, cells, where)


def _cells(text: str, most: int | None = None) -> list[str]:
    """A header's may be followed by a progress bar."""
    text = re.sub(r": +\d+%\|.*", "", text).rpartition(": ")[2].strip(" \t|│")
    for between in (r"\s*[|│]\s*", r"\s*,\s*", r"\s{2,}|\t", r"\s+"):
        if len(cells := re.split(between, text)) > 1 and most in (None, len(cells)):
            return cells
    return []


class _Shape(NamedTuple):
    """By the places of a line's numbers."""

    names: list[tuple[int, Name]]
    counters: list[tuple[str, int]]
    part: int | None
    section: str
    """The split that a line without values has announced, while that holds."""


@lru_cache(2**14)
def _shape(texts: tuple[str, ...], kinds: tuple[int, ...], section: str) -> _Shape:
    """A kind is 0 for what only looks like a number, 1 for a whole one and 2 for any other."""
    texts = tuple(re.sub(r"(?i)\b(top|rank) (\d)", r"\1-\2", text) for text in texts)
    names: list[tuple[int, Name]] = []
    counters, part, split, before, ema = dict[str, int](), None, "", "", False
    for index, kind in enumerate(kinds if "Namespace(" not in texts[0] else ()):
        left, right = texts[index][-200:], texts[index + 1]
        before = f"{before[-400:]} {left}"
        found = _NAME.search(left)
        said = _SPLIT_WORD.findall(left[: found.start("base")] if found else left)
        split, ema = said[-1] if said else split, ema or bool(re.search(r"\bEMA\b", left))
        if not kind:
            continue
        is_fraction = kind == 1 and right.strip() == "/" and kinds[index + 1 : index + 2] == (1,)
        if counted := _COUNTED.search(left):
            counters.setdefault(EPOCH if counted[1] else STEP, index)
        elif index == 0 and kind == 1 and _NUMBERED.match(f"{left.strip()}#{right}"):
            counters[STEP] = index
        is_pair = found and _is_pair(found, index, texts, kinds)
        if found and is_pair and not _SCALED.match(right):
            names.append((index, _named(found, split, ema, _lead(before))))
            if counter := counter_of(found["base"]):
                counters.setdefault(counter, index)
        elif names and names[-1][0] == index - 1 and left.strip("% ") == "(" and right[:1] in ")%":
            names.append((index, names[-1][1]._replace(is_average=True)))
        is_date = (
            left == "/" or texts[index + 2 : index + 3] == ("/",) or _is_timed(kinds, texts, index)
        )
        is_value = is_pair and not counted and kind == 1 and not re.search(r"(?i)batch\W*$", left)
        if is_fraction and not (is_date or is_value or counters.get(EPOCH) == index):
            part = index
    marks = "".join(f" +{kind}" for kind in counters if names and counters[kind] > names[0][0])
    said = [word.lower() for word in _ANNOUNCED.findall(" ".join(texts))]
    if said or (counters and (part is None or EPOCH in counters)):
        has_values = any(not counter_of(name.base) for _, name in names)
        section = said[-1] if len({*said}) == 1 and not (has_values or "train" in said[-1]) else ""
    marks += f" under {section}" * bool(section)
    names = [(index, name._replace(lead=name.lead + marks)) for index, name in names]
    return _Shape(names, list(counters.items()), part, section)


_NUMBERED = re.compile(r"\[#\]\s|#:\t|#\s+[\w/@-]+[:=]?\s+$")
"""A line that begins with its step's bare number, as the boosting libraries' do."""


def _is_timed(kinds: Sequence[int], texts: Sequence[str], index: int) -> bool:
    """As in `01/31 10:00:00`."""
    return kinds[index + 2 : index + 3] == (0,) and texts[index + 2] == " " and "[" in texts[index]


def _is_pair(found: re.Match[str], index: int, texts: Sequence[str], kinds: Sequence[int]) -> bool:
    """Without a sign between them, a word and a number must stand apart from any sentence."""
    left, right, sign = texts[index], texts[index + 1], found["sign"]
    if sign == "|":
        return len(kinds) == 1 and left.count("|") == 2 and right.strip() == "|"
    if sign == "is":
        return bool(SCORE.search(found["base"]))
    if sign or counter_of(found["base"]):
        return bool(sign) or left[-1].isspace()
    is_followed = bool(kinds[index + 1 :]) and bool(re.fullmatch(r"%?\s+\S+( \S+)?\s*", right))
    is_apart = bool(_ENDS_A_PAIR.match(right)) or is_followed
    is_plain = kinds[index] == 2 or "|" in left
    return left[-1].isspace() and is_apart and is_plain and not _NO_NAME.fullmatch(found["base"])


def _named(found: re.Match[str], split: str, ema: bool, lead: str) -> Name:
    base, words = found["base"], [word.removesuffix("'s") for word in found["words"].split()]
    words = words[max((n + 1 for n, w in enumerate(words) if _NO_NAME.fullmatch(w)), default=0) :]
    if "best" in map(str.lower, words):
        name = named(base, [w for w in words if w.lower() != "best"], split, lead)
        return Name(f"best_{base}", f"best_{base}", f"best_{name.whole}", lead)
    note = [word for word in (found["note"] or "").split() if word != "%"]
    split = next(filter(_SPLIT_WORD.fullmatch, note), split)
    return named(base, [*["EMA"] * (ema and "EMA" not in words), *words, *note], split, lead)


@lru_cache(2**12)
def _lead(text: str) -> str:
    *words, name = _WORD.findall(text) or [""]
    plain = (w if w.lower().startswith("rank") else re.sub(r"\d+", "", w) for w in words)
    return " ".join([*[word for word in plain if not _NO_NAME.fullmatch(word)][-7:], name])
