"""Numbers as a table prints them."""

import json
import math
from collections.abc import Callable, Sequence
from statistics import median
from typing import Any

from engine.tables.entries import Entry

_MOST_PLACES = 7


def format_for(entries: Sequence[Entry], digits: int | None) -> str:
    """One format for a metric: three significant digits of its smallest mean, and one of its sd."""
    if digits is not None:
        return f".{digits}f"
    sizes = [abs(entry.mean) for entry in entries if entry.mean]
    if (
        sizes
        and all(e.is_constant and (e.mean or 0) % 1 == 0 for e in entries)
        and max(sizes) < 1e12
    ):
        return ".0f"
    if not sizes:
        return ".2f"
    places = max(2 - _exponent(min(sizes)), 2 if max(sizes) < 1000 else 0)
    if min(sizes) >= 0.1 and max(sizes) >= 10:  # percentages, of which one may be near zero
        places = min(places, 2)
    # An sd below a billionth of the mean is rounding error.
    if spreads := [e.sd for e in entries if e.sd and e.sd > 1e-9 * abs(e.mean or 0)]:
        places = max(places, min(-_exponent(median(spreads)), places + 3, _MOST_PLACES))
    return ".3e" if places > _MOST_PLACES or max(sizes) >= 1e9 else f".{places}f"


def p_text(p: float) -> str:
    if p < 0.001:
        return "<0.001"
    return f"{p:.4f}" if 0.0495 <= p < 0.0505 else f"{p:.3f}"


def value_text(value: Any) -> str:
    """A setting, such as one that a search chose."""
    if isinstance(value, float):
        return f"{value:.4g}"
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def alike(column: Sequence[Any]) -> Callable[[Any], str]:
    """Writes each of a column's values as `value_text` does, but with the same decimal places."""
    texts = [value_text(value) for value in column if isinstance(value, float)]
    places = max((len(text.partition(".")[2]) for text in texts), default=0)
    form = ".3e" if any("e" in text for text in texts) else f".{places}f"
    return lambda value: format(value, form) if isinstance(value, float) else value_text(value)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def _exponent(value: float) -> int:
    return math.floor(math.log10(value))
