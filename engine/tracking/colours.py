"""A colour for each cell."""

from collections.abc import Iterator
from itertools import cycle, product

_FIRST = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#7f3c8d", "#8c564b")
_LEVELS = range(0, 256, 36)


def colours() -> Iterator[str]:
    """After the first eight, each is the farthest from those before it. Hundreds differ."""
    return cycle(_distinct())


def _distinct() -> Iterator[str]:
    # Without those that vanish against MLflow's light or its dark background.
    gaps = {
        (r, g, b): 10**9
        for r, g, b in product(_LEVELS, repeat=3)
        if 50 < 0.3 * r + 0.59 * g + 0.11 * b < 185
    }
    first = (tuple(bytes.fromhex(colour[1:])) for colour in _FIRST)
    while gaps:
        r, g, b = chosen = next(first, None) or max(gaps, key=gaps.__getitem__)
        yield f"#{bytes(chosen).hex()}"
        gaps = {
            (x, y, z): min(gap, 3 * (x - r) ** 2 + 4 * (y - g) ** 2 + 2 * (z - b) ** 2)
            for (x, y, z), gap in gaps.items()
            if (x, y, z) != chosen
        }
