"""How many samples each round takes, and when a round's learning rate falls."""

import math
from fractions import Fraction


def last_round(expansion_rate: float) -> int:
    """⌈1/ER⌉: the first round that selects every unlabelled sample."""
    return math.ceil(1 / _as_written(expansion_rate))


def selected_count(unlabelled: int, expansion_rate: float, round_: int) -> int:
    """The size of Pᵗ in Eq. 10: ⌊m·ER·t⌋, and at most m."""
    return min(unlabelled, math.floor(unlabelled * _as_written(expansion_rate) * round_))


def subset_a_count(selected: int, alpha: float) -> int:
    """The size of Aᵗ in Eq. 11: ⌊α·selected⌋. Bᵗ (Eq. 12) is the rest."""
    return math.floor(selected * _as_written(alpha))


def is_late(epoch: int, epochs: int) -> bool:
    """Whether a zero-based epoch lies in the last 15/70 of its round."""
    return 70 * epoch >= 55 * epochs


def _as_written(share: float) -> Fraction:
    # In binary, 100 * 0.29 is just under 29, and its floor would lose a sample.
    return Fraction(share).limit_denominator(10**9)
