"""The notes under a table of differences: how they were tested, and what is undecided."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from statistics import median_low

from engine.statistics.comparisons import MOST_SEEDS
from engine.tables.entries import Entry
from engine.tables.examples import example_warnings, sums_for
from engine.tables.frame import Frame
from engine.tables.notes import conditional, name_of_test, pairing
from engine.tables.numbers import counted
from engine.tables.table import MethodNote

_BY_HAND = (
    " Fix the number beforehand, or give seeds a min and a max: adding seeds by hand until "
    "p < 0.05 finds a gap that is not there about 17% of the time."
)


def difference_notes(frame: Frame, entries: Sequence[Entry], whole: Sequence[Entry]) -> list[str]:
    """`whole` has the entries of the cells that are not shown too."""
    lead = f"Each variant minus {frame.label(frame.sweep.baseline)}{pairing(frame)}."
    sizes: dict[bool, dict[str, int]] = {False: defaultdict(int), True: defaultdict(int)}
    for entry in (
        e for e in whole if e.difference and e.difference.p is not None and not e.is_apart
    ):
        sizes[entry.is_average][entry.metric] += 1
    warnings = list(example_warnings(frame))
    if not sizes[False] and warnings:
        return [MethodNote(lead), *warnings]
    if not sizes[False]:
        is_fixed = frame.seedless or any(entry.is_constant for entry in whole)
        lack = "The seeds have no effect, so" if is_fixed else "With one seed"
        return [MethodNote(f"{lead} {lack} there is no interval.")]
    cells, averages = (max(found.values(), default=0) for found in sizes.values())
    most = "up to " if len(set(sizes[False].values())) > 1 else ""
    apart = f", and apart from them over its {counted(averages, 'average')}" if averages else ""
    margins = [
        f"±{margin * frame.scale(metric):g} of {frame.heading(metric)}"
        for metric in frame.metrics
        if (margin := frame.layout.of("margin", metric))
    ]
    test = (
        f"{lead} p is from a two-sided {name_of_test(frame)}, corrected over each metric's {most}"
        f"{counted(cells, 'comparison')} in the whole table{apart}. The 95% intervals are not "
        f"corrected for that, and {conditional(frame)}"
        + (f" Equivalent: shown to lie within {', '.join(margins)}." if margins else "")
    )
    method = [test, *_apart(frame, entries), *_undecided(frame, entries)]
    return [*map(MethodNote, method), *warnings]


def _apart(frame: Frame, entries: Sequence[Entry]) -> Iterator[str]:
    compared = (entry for entry in entries if entry.is_apart and entry.difference)
    labels = {p.label: e.is_iqm for e in compared for p in frame.points_at(e.position) if p.members}
    for label, is_iqm in labels.items():
        yield (
            f"{label}: the difference of the two interquartile means, not paired, with its "
            "bootstrap interval and no test."
            if is_iqm
            else f"{label}: p is corrected over its own comparisons."
        )


def _undecided(frame: Frame, entries: Sequence[Entry]) -> Iterator[str]:
    undecided = [(e.seeds_needed, e.metric) for e in entries if e.seeds_needed is not None]
    needed = [n for n, metric in undecided if math.isfinite(n) or not sums_for(frame, metric)]
    if beyond := len(undecided) - len(needed):
        yield (
            f"If the differences are as measured, {counted(beyond, 'undecided comparison')} would "
            f"probably stay so on these test examples, even with {MOST_SEEDS:,} seeds."
        )
    if not needed or len(frame.splits) > 1:
        return
    half, most = (
        f"about {seeds:.0f}" if math.isfinite(seeds) else f"over {MOST_SEEDS:,}"
        for seeds in (median_low(needed), max(needed))
    )
    which = "the undecided comparison" if len(needed) == 1 else f"the {len(needed)} undecided"
    which = which.replace("the ", "the other ") if beyond else which
    which = which if half == most else f"half of {which}. All of them would take {most}"
    yield (
        f"If the differences are as measured, {half} seeds would probably settle {which}."
        + ("" if frame.adaptive else _BY_HAND)
    )
