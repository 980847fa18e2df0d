"""Adding seeds where they are needed, at error rates that hold however the results fall.

A comparison is judged only at a few numbers of seeds that are fixed beforehand. Each of these looks
gets an equal share of the error rate, so the rate holds at all of them at once, and therefore at
whichever one the comparison stops.
"""

from collections.abc import Collection, Iterable, Sequence

from engine.statistics.comparisons import Tests


def next_counts(
    counts: Sequence[int],
    pairs: Sequence[tuple[int, int]],
    tests: Iterable[Tests],
    looks: Sequence[int],
    within: float,
    held: Collection[int] = (),
) -> list[int]:
    """Each cell's number of seeds, after `tests` (one for each metric) of cells and baselines.

    A pair that has one of the `held` cells gets no more.
    """
    wanted = list(counts)
    for found in tests:
        for (cell, baseline), is_open in zip(
            pairs, found.undecided & (found.reach > within), strict=True
        ):
            if is_open and cell not in held and baseline not in held:
                wanted[cell] = next((look for look in looks if look > counts[cell]), counts[cell])
                wanted[baseline] = max(wanted[baseline], wanted[cell])
    return wanted
