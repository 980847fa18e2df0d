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
    RUN,
    RUNS,
    SCORE,
    SPLITS,
    STEP,
    Logged,
    Missed,
    Name,
    Where,
    counter_of,
    is_split,
    named,
    number,
    of_row,
    whole_number,
)
from engine.reading.printed_tables import Table

NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"
"""For patterns that are offered to the user."""

_ESCAPE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_TOKEN = re.compile(
    r"(?<![\w@])(?<!\w[-.])(?<![Tt]op )(?<![Rr]ank )((?:[-+−]?\.?\d"
    r"(?:\w|[.,:]\d|\.(?=[eE][-+]?\d)|(?<=[eE])[-+]\d|-\d)*|[-+]?(?i:nan|inf(?:inity)?)(?![\w-])))"
)
_NAME = re.compile(
    r"(?<![\w/@.'-])(?P<words>(?:[^\W\d][\w'@-]* ){0,3})['\"]?"
    r"(?!is\b)(?P<base>[^\W\d][\w/@.-]{0,99})"
    r"(?: ?\((?P<note>[\w %@-]{1,20})\))?['\"]?\s*(?P<sign>[=:|]|(?<= )is\b:?|)\s*"
    r"(?:(?:tensor|array|np\.\w+)\(|['\"])?(?P<list>\[)?$"
)
_COUNTED = re.compile(
    rf"(?i)(?<!best[ _])(?<![\w/])(?:(epoch|ep)|({RUNS})|"
    r"(?:global[ _])?step|iter(?:ation)?|episode|round)"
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
    r"python|version|none|null|new|results?|it|m?s|it/s|s/it|\w*/step|[ap]m|mon|tue|wed|thu|fri|sat|sun|"
    r"jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
)
_SLASH = re.compile(r"%? ?/ ?")
_ARROW = re.compile(r"%?\s*(?:-+>|=>|→)\s*")
_SPLIT_AFTER = re.compile(rf"(?i)%? ?[(\[]({SPLITS})[)\]][\s,/|]*")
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
        self._objective, self._table = objective, Table(objective)
        self._place = re.compile(
            rf"{re.escape(self._sought)}\b['\"]?(?=\s*(?:[=:]?\s*(?:\w+\()?[-+\[(]*\.?(\d)|[=:]\s*(?i:none|null|n/a)))"
        )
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
                content = json.loads(text)
                is_null = content.get(self._objective, 0) is None
                return of_object(content, where)._replace(missed=(Missed("", False),) * is_null)
        pieces = _TOKEN.split(text, _MOST_NUMBERS)
        numbers = [whole_number(token) for token in pieces[1::2]]
        kinds = (
            n is not None and 1 + ("." in t) for n, t in zip(numbers, pieces[1::2], strict=True)
        )
        shape = _shape(tuple(pieces[::2]), tuple(kinds), self._section)
        self._section = shape.section
        known: list[Any] = numbers
        values = [(name, known[index]) for index, name in shape.names]
        counters = {kind: known[index] for kind, index in shape.counters}
        part = None if shape.part is None else (known[shape.part], known[shape.part + 1])
        if self._has_rules and (row := self._table.row(text, where, is_read=bool(values))):
            return row
        return Logged(values, counters, where, part, missed=self._missed(text, values))

    def _missed(self, text: str, values: list[tuple[Name, float]]) -> tuple[Missed, ...]:
        sought = self._sought
        if not sought or text.count(sought) <= sum(sought in name.base for name, _ in values):
            return ()
        if any(self._objective in name[:3] for name, _ in values):
            return ()
        places = self._place.finditer(text[:2000])
        return tuple(Missed(_lead(_TOKEN.sub(" ", text[: p.end()])), bool(p[1])) for p in places)

    def _groups(self, text: str) -> Iterator[tuple[Name, float]]:
        for pattern in self._patterns:
            for times, found in enumerate(pattern.finditer(text)):
                for name, taken in found.groupdict().items():
                    if taken and (value := number(taken.rstrip(".,"))) is not None:
                        before = _lead(_TOKEN.sub(" ", text[: found.start(name)]))
                        yield Name(name, name, name, before + " again" * times), value
                    elif taken:
                        raise Mismatch(f"metrics.pattern took {taken!r} for {name}, in: {text}")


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
        found = None if found and found["list"] and right[:1] not in (".", "]") else found
        said = _SPLIT_WORD.findall(left[: found.start("base")] if found else left)
        split, ema = said[-1] if said else split, ema or bool(re.search(r"\bEMA\b", left))
        if not kind:
            continue
        is_fraction = kind == 1 and right.strip() == "/" and kinds[index + 1 : index + 2] == (1,)
        if counted := _COUNTED.search(left):
            kinds_of = (EPOCH if counted[1] else RUN if counted[2] else STEP,) * (
                kind == 1 or not counted[2]
            )
            counters = dict.fromkeys(kinds_of, index) | counters
        elif index == 0 and kind == 1 and _NUMBERED.match(f"{left.strip()}#{right}"):
            counters[STEP] = index
        is_pair = found and _is_pair(found, index, texts, kinds)
        if found and is_pair and not _SCALED.match(right):
            names += _values_from(index, found, (split, ema, _lead(before)), texts, kinds)
            if names and (counter := counter_of(names[-1][1].base)):
                counters.setdefault(counter, names[-1][0])
        elif names and names[-1][0] == index - 1 and left.strip("% ") == "(" and right[:1] in ")%":
            names.append((index, names[-1][1]._replace(is_average=True)))
        is_date = (
            left == "/" or texts[index + 2 : index + 3] == ("/",) or _is_timed(kinds, texts, index)
        )
        is_value = is_pair and not counted and kind == 1 and not re.search(r"(?i)batch\W*$", left)
        if is_fraction and not (is_date or is_value or counters.get(EPOCH) == index):
            part = index
    later = (kind for kind, at in counters.items() if names and at > names[0][0] and kind != RUN)
    marks = "".join(f" +{kind}" for kind in sorted(later, key=counters.__getitem__))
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
    is_score = bool(SCORE.search(found["base"])) and not is_split(found["base"])
    if found["list"]:  # of one number, as NumPy prints it
        is_value = sign == "=" or kinds[index] == 2 or is_score
        return bool(sign) and (right[:2] == ".]" or (right[:1] == "]" and is_value))
    if sign == "|":
        return len(kinds) == 1 and left.count("|") == 2 and right.strip() == "|"
    if sign == "is":
        return bool(SCORE.search(found["base"]))
    if sign or counter_of(found["base"]):
        return bool(sign) or left[-1].isspace()
    is_followed = bool(kinds[index + 1 :]) and bool(re.fullmatch(r"%?\s+\S+( \S+)?\s*", right))
    is_apart = bool(_ENDS_A_PAIR.match(right)) or is_followed
    is_apart = is_apart and not (right.isspace() and any(kinds[index + 1 : index + 2]))
    is_plain = kinds[index] == 2 or "|" in left or is_score
    return left[-1].isspace() and is_apart and is_plain and not _NO_NAME.fullmatch(found["base"])


def _values_from(
    index: int,
    found: re.Match[str],
    context: tuple[str, bool, str],
    texts: Sequence[str],
    kinds: Sequence[int],
) -> list[tuple[int, Name]]:
    """A name may have several: `a -> b`, `loss/acc: a/b`, or `a (train) b (val)`."""
    (split, ema, lead), base, words = context, found["base"], found["words"].split()
    note, last = found["note"] or "", index

    def follows(between: re.Pattern[str]) -> bool:
        return bool(between.fullmatch(texts[last + 1])) and any(kinds[last + 1 : last + 2])

    if follows(_ARROW):
        return [(index + 1, _named(base, words, note, *context))]
    if _SPLIT_AFTER.match(texts[index + 1]):
        while follows(_SPLIT_AFTER) and _SPLIT_AFTER.match(texts[last + 2]):
            last += 1
        splits = {at: _SPLIT_AFTER.findall(texts[at + 1])[0] for at in range(index, last + 1)}
        return [(at, _named(base, words, own, *context)) for at, own in splits.items()]
    while follows(_SLASH):
        last += 1
    places = range(index, last + 1)
    parts, splits_of = (
        base.split("/"),
        re.findall(r"(\w+(?:/\w+)+) *$", texts[index][-200:][: found.start("base")]),
    )
    if places[1:] and len(own := (splits_of or [""])[0].split("/")) == len(places):
        return [
            (at, _named(base, [word], note, word * is_split(word), ema, lead))
            for at, word in zip(places, own, strict=True)
        ]
    if len(parts) == len(places) > 1 and not (
        is_split(parts[0]) and not is_split(parts[1].partition("_")[0])
    ):
        return [
            (at, _named(part, words, note, *context))
            for at, part in zip(places, parts, strict=True)
        ]
    is_one = len(places) == 1 or (len(places) == 2 and kinds[last] == 1)  # 98/100
    return [(index, _named(base, words, note, split, ema, lead))] * is_one


def _named(base: str, words: list[str], note: str, split: str, ema: bool, lead: str) -> Name:
    words = [word.removesuffix("'s") for word in words]
    words = words[max((n + 1 for n, w in enumerate(words) if _NO_NAME.fullmatch(w)), default=0) :]
    if "best" in map(str.lower, words):
        name = named(base, [w for w in words if w.lower() != "best"], split, lead)
        return Name(f"best_{base}", f"best_{base}", f"best_{name.whole}", lead)
    noted = [word for word in note.split() if word != "%"]
    split = next(filter(_SPLIT_WORD.fullmatch, noted), split)
    return named(base, [*["EMA"] * (ema and "EMA" not in words), *words, *noted], split, lead)


@lru_cache(2**12)
def _lead(text: str) -> str:
    *words, name = _WORD.findall(text) or [""]
    plain = (w if w.lower().startswith("rank") else re.sub(r"\d+", "", w) for w in words)
    return " ".join([*[word for word in plain if not _NO_NAME.fullmatch(word)][-7:], name])
