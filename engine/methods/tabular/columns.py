"""Cells as numbers and as classes. What is wrong or ambiguous is refused, with its place."""

import re
import unicodedata
from collections.abc import Callable
from itertools import pairwise

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from engine.method import InputError

Place = Callable[[int], str]
"""Names a row of a column, for a message."""

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_COULD_BE_THOUSANDS = r"^[+-]?[1-9]\d{0,2}[.,]\d{3}$"
_MISSING = ("", "na", "n/a", "#n/a", "nan", "null")
NOT_A_FEATURE = "If the column is not a feature, list it in data.drop."


class Numbers:
    """Converts one file's features, and sees that they agree on a decimal mark."""

    def __init__(self, decimal: str | None, delimiter: str | None) -> None:
        self._decimal = decimal
        self.first_blank: str | None = None
        """The place of the first cell that holds no value. Such cells become NaN."""
        self._first: dict[str, str] = {}
        # Files with semicolons come from places where a point can group thousands.
        self._certain = {decimal} if decimal else set() if delimiter == ";" else {"."}

    def convert(self, cells: pa.Array, place: Place) -> np.ndarray:
        kind = cells.type
        if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
            parsed = cells.cast(pa.float64(), safe=False)
        else:
            parsed = self._parse(as_text(cells, place), place)
        values = parsed.to_numpy(zero_copy_only=False)
        if not (finite := np.isfinite(values)).all():
            wrong = ~finite & ~are_missing(as_text(cells, place))
            row = int(wrong.argmax() if wrong.any() else finite.argmin())
            cell = cells[row].as_py()
            found = "the cell is empty" if cell in (None, "") else f"{cell!r} is not a number"
            if wrong.any():
                raise InputError(f"{place(row)}: {found}. Mend or remove the row. {NOT_A_FEATURE}")
            self.first_blank = self.first_blank or f"{place(row)}: {found}"
        return values

    def refuse_doubt(self) -> None:
        """Call it after the last cell, as any one such as 0,5 settles what 1,234 means."""
        for mark in self._first.keys() - self._certain:
            raise InputError(
                f"{self._first[mark]} could have decimals or thousands, and no other cell tells "
                f'which. Set data.decimal: "{mark}", or save numbers without thousands separators.',
                key="decimal",
            )

    def _parse(self, text: pa.Array, place: Place) -> pa.Array:
        for mark in ".,":
            if mark in self._first and mark in self._certain:
                continue
            if (row := pc.index(marked := pc.match_substring(text, mark), True).as_py()) >= 0:
                self._meet(mark, text[row].as_py(), place(row))
                plain = pc.match_substring_regex(text.filter(marked), _COULD_BE_THOUSANDS)
                if not pc.all(plain).as_py():
                    self._certain.add(mark)
        if "," in self._first:
            text = pc.replace_substring(text, ",", ".")
        try:
            return text.cast(pa.float64())
        except pa.ArrowInvalid:
            text = pc.replace_substring(text, "−", "-")
            return pc.if_else(pc.match_substring_regex(text, _NUMBER), text, None).cast("float64")

    def _meet(self, mark: str, cell: str, place: str) -> None:
        if not re.fullmatch(r"[-+−\d.,eE]+", cell):
            raise InputError(f"{place}: {cell!r} is not a number. {NOT_A_FEATURE}")
        self._first.setdefault(mark, f"{place}: {cell!r}")
        other = "," if mark == "." else "."
        if other == self._decimal or other in self._first:
            rival = self._first.get(other, "data.decimal")
            raise InputError(
                f"{place}: {cell!r} has {mark!r}, but {rival} has {other!r}. Save all numbers "
                f"with one decimal mark and no thousands separators. {NOT_A_FEATURE}"
            )


def as_text(cells: pa.Array, place: Place) -> pa.Array:
    try:
        return pc.utf8_trim_whitespace(cells.cast(pa.string())).fill_null("")
    except pa.ArrowNotImplementedError:
        raise InputError(
            f"{place(0)}: a cell must hold one value, not {cells.type}. Give each value a column. "
            f"{NOT_A_FEATURE}"
        ) from None


def are_missing(text: pa.Array) -> np.ndarray:
    return pc.is_in(pc.utf8_lower(text), pa.array(_MISSING)).to_numpy(zero_copy_only=False)


def categories(text: pa.Array, place: Place, what: str) -> tuple[np.ndarray, list[str] | list[int]]:
    """Each cell's position among the sorted distinct values, and those: integers if all are."""
    encoded = text.dictionary_encode()
    spellings, codes = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()

    def first_place(spelling: str) -> str:
        return place(int((codes == spellings.index(spelling)).argmax()))

    for spelling in spellings:
        if spelling.casefold() in _MISSING:
            found = f"{spelling!r}, which stands for a missing value" if spelling else "empty"
            raise InputError(
                f"{first_place(spelling)}: the {what} is {found}. Give the row a {what}, or "
                "remove it."
            )
    whole = [re.fullmatch(r"([+-]?\d+)(?:[.,]0*)?", spelling) for spelling in spellings]
    for one, other in () if all(whole) else pairwise(sorted(spellings, key=_look)):
        if _look(one) == _look(other):
            raise InputError(
                f"{first_place(other)}: {other!a} differs from {one!a} only in letter case or in "
                f"how it was typed. Spell them alike if they are one {what}, or rename one if not."
            )
    values = [int(match[1]) for match in whole if match] if all(whole) else spellings
    distinct = sorted(set(values))
    position = {value: index for index, value in enumerate(distinct)}
    return np.array([position[value] for value in values])[codes], distinct


def _look(spelling: str) -> str:
    """What is left of a spelling without its case, invisible characters and closing period."""
    if len(spelling) == 1:  # a single letter's case can be the class, as in handwriting
        return spelling
    plain = " ".join(unicodedata.normalize("NFKC", spelling).casefold().split())
    return "".join(filter(str.isprintable, plain)).rstrip(".")
