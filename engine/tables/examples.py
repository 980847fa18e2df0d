"""What a metric's intervals cover under `report.examples`, and the sentences that say so."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np

from engine.project.changes import listed
from engine.statistics.examples import Examples, ExampleSet
from engine.store.records import MetricSums, SetSums
from engine.tables.entries import Entry
from engine.tables.frame import Frame, moved

SEEDS_ONLY = "reflect the seeds only: they are conditional on the fixed test set."


def sums_for(frame: Frame, metric: str) -> MetricSums | None:
    """None if its intervals are over seeds alone. Where no metric has scores, none has any."""
    if not frame.examples:
        return None
    sums = frame.snapshot.examples
    if sums and sums.metrics:
        return sums.metrics.get(metric)
    return MetricSums(sets=[], faults=sums.faults if sums else {})


def examples_of(frame: Frame, entries: Sequence[Entry]) -> Examples | None:
    """`entries` are of one metric."""
    if not entries or (sums := sums_for(frame, entries[0].metric)) is None:
        return None
    places = {cell.id: place for place, cell in enumerate(frame.sweep.cells)}
    weights = np.zeros((len(entries), len(places)))
    for row, entry in zip(weights, entries, strict=True):
        row[[places[cell] for cell in entry.weights]] = list(entry.weights.values())
    sets = [
        ExampleSet(
            np.array([places[cell] for cell in own.cells]),
            own.clusters,
            np.array(own.across),
            np.array(own.within),
        )
        for own in sums.sets
    ]
    return Examples(sets, weights)


def covers(frame: Frame, metric: str) -> str:
    return "seeds" if sums_for(frame, metric) is None else "seeds and examples"


def coverage(frame: Frame, metrics: Sequence[str]) -> str:
    """What the intervals of `metrics` cover, as the end of a sentence."""
    found = {metric: sums for metric in metrics if (sums := sums_for(frame, metric))}
    if not found:
        return SEEDS_ONLY
    sets = [own for sums in found.values() for own in sums.sets]
    if not sets:
        return "are withheld: they should cover the test examples, whose scores are lacking."
    sizes = set(map(_size, sets))
    size = sizes.pop() if len(sizes) == 1 else "test examples"
    pairing = "id" if all(own.has_ids for own in sets) else "row"
    text = f"cover the seeds and the {size} (paired by {pairing}, and taken as independent draws)"
    if others := [frame.label(metric) for metric in metrics if metric not in found]:
        text += (
            f" for {', '.join(map(frame.label, found))}. For {', '.join(others)}, no column of "
            f"{frame.examples} agrees, so they {SEEDS_ONLY[:-1]}"
        )
    if any(len(sums.sets) > 1 for sums in found.values()) and frame.layout.averages:
        text += ". In an average, test sets that differ count as independent"
    return f"{text}."


def example_warnings(frame: Frame) -> Iterator[str]:
    if not frame.examples or not frame.reported:
        return
    names = {cell.id: frame.describe(at) or cell.variant for at, cell in frame.cells.items()}
    faults: dict[str, dict[str, None]] = defaultdict(dict)
    found = [sums for metric in frame.metrics if (sums := sums_for(frame, metric))]
    if not found:
        metrics = ", ".join(map(frame.label, frame.metrics))
        yield f"Warning: no column of {frame.examples} has the reported mean of {metrics}."
    for sums in found:
        for cell, fault in (*sums.faults.items(), *_unpaired(frame, sums)):
            faults[fault][names[cell]] = None
    for fault, cells in faults.items():
        remedy = " Train them again with --rerun." * fault.endswith("in the store")
        if fault.startswith("is not among"):
            remedy = " If they were trained before they wrote it, use --rerun."
        yield (
            f"Warning: {frame.examples} {fault}. So there is no interval or test for: "
            f"{listed(list(cells), 6, '; ')}.{remedy}"
        )
    if len(frame.sweep.seeds) > 1 and any(_is_shuffled(s) for sums in found for s in sums.sets):
        yield (
            f"Warning: the seeds do not agree on which rows of {frame.examples} score well. If "
            "each writes them in its own order, the intervals miss the test set: add an id column."
        )


def _size(own: SetSums) -> str:
    clusters = f"{own.clusters:,} clusters of " if own.clusters < own.rows else ""
    return f"{clusters}{own.rows:,} test examples"


def _unpaired(frame: Frame, sums: MetricSums) -> Iterator[tuple[str, str]]:
    """The cells whose examples are not their baseline's, or not their first rival's."""
    sets = {cell: own for own in sums.sets for cell in own.cells}
    for at, cell in frame.cells.items():
        others = [moved(at, 0, frame.baseline or 0)]
        if frame.compared in frame.axes:
            others.append(moved(at, frame.dimensions.index(frame.compared), 0))
        for other in filter(None, map(frame.cells.get, others)):
            own, theirs = sets.get(cell.id), sets.get(other.id)
            if own and theirs and own is not theirs:
                what = "length" if own.rows != theirs.rows else "ids"
                yield cell.id, f"differs in its {what} between cells that are compared"


def _is_shuffled(own: SetSums) -> bool:
    """Whether runs of one cell correlate no more than chance would have it."""
    across, within = np.diagonal(own.across), np.diagonal(own.within)
    several = across != 0
    chance = 3 / np.sqrt(own.clusters * max(1, several.sum()))
    is_telling = not own.has_ids and own.rows >= 100
    return bool(is_telling and across[several].sum() < chance * within[several].sum())
