"""Entries compared: each with its baseline, and with the best of its rivals."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from engine.statistics.aggregates import percentile_interval, resampled_iqms
from engine.statistics.comparisons import Family, Rules, Tests, is_constant
from engine.statistics.contrasts import LEVEL
from engine.tables.averages import families_of
from engine.tables.entries import Difference, Entry
from engine.tables.examples import examples_of
from engine.tables.frame import Frame, moved


def entries_of(frame: Frame, metrics: Sequence[str], scaled: bool = False) -> list[Entry]:
    """For the whole sweep, so that no number depends on which cells are then shown.

    A family of tests is one metric's cells. Its averages are a family of their own, so that asking
    for them changes no cell's p-value.
    """
    entries: list[Entry] = []
    for metric in metrics:
        scale = frame.scale(metric) if scaled else 1
        for family in families_of(frame, metric, scale):
            entries += family
            if any(entry.is_iqm for entry in family):
                _subtract_iqms(frame, family)
                continue
            rules, values = rules_of(frame, metric, scale), values_of(frame, family)
            if any(entry.is_normalised for entry in family):
                rules = rules._replace(margin=None)
            mark_constant(family)
            _compare_with_baseline(frame, family, values, rules)
            _rank(frame, family, values, rules)
    return entries


def mark_constant(entries: Sequence[Entry]) -> None:
    repeated = [np.array([entry.values]) for entry in entries if len(entry.values) > 1]
    constant = bool(repeated) and all(map(is_constant, repeated))
    for entry in entries:
        entry.is_constant = constant and entry.figure is None


def rules_of(frame: Frame, metric: str, scale: float) -> Rules:
    margin, folds = frame.layout.of("margin", metric), None
    if len(frame.replicates) > 1:
        folds = max(2, len({cell.grid_text[frame.replicates[0]] for cell in frame.sweep.cells}))
    looks = len(frame.adaptive.looks) if frame.adaptive else 1
    return Rules(frame.layout.test != "paired", looks, margin and margin * scale, folds)


def values_of(frame: Frame, entries: Sequence[Entry]) -> np.ndarray:
    """As (entries, seeds, splits), with NaN for what is lacking."""
    seeds, splits = frame.sweep.seeds, frame.splits
    runs = [
        [e.runs.get(seed, {}).get(s, math.nan) for seed in seeds for s in splits] for e in entries
    ]
    return np.array(runs).reshape(len(entries), len(seeds), len(splits))


def _baseline_pairs(frame: Frame, entries: list[Entry]) -> list[tuple[int, int]]:
    return [
        (index, baseline)
        for group in _groups(entries, 0, range(len(entries)))
        for baseline in group
        if entries[baseline].position[0] == frame.baseline
        for index in group
        if index != baseline and entries[index].is_outdated == entries[baseline].is_outdated
    ]


def _subtract_iqms(frame: Frame, entries: list[Entry]) -> None:
    """With few seeds the bootstrap's intervals are too narrow to give verdicts or ranks."""
    for index, other in _baseline_pairs(frame, entries):
        entry, baseline = entries[index], entries[other]
        if entry.mean is None or baseline.mean is None:
            continue
        seeds = min(len(entry.runs), len(baseline.runs))
        resampled = entry.resampled - resampled_iqms(baseline.scores, seed=1)
        interval = percentile_interval(resampled) if seeds > 1 else None
        entry.difference = Difference(entry.mean - baseline.mean, seeds, *(interval or ()))


def _compare_with_baseline(
    frame: Frame, entries: list[Entry], values: np.ndarray, rules: Rules
) -> None:
    groups, pairs = _groups(entries, 0, range(len(entries))), _baseline_pairs(frame, entries)
    if not pairs:
        return
    seedless = [index for index, entry in enumerate(entries) if entry.is_seedless]
    family = Family(values, groups, rules, seedless, examples_of(frame, entries))
    tests = family.against(pairs)
    needed = family.seeds_needed(tests)
    direction = frame.direction(entries[0].metric)
    for place, entry in enumerate(entries[index] for index, _ in pairs):
        entry.difference = _difference(tests, place)
        if entry.difference is None or entry.difference.p is None:
            continue
        if tests.equivalent[place]:
            entry.verdict = "equivalent"
        elif entry.difference.p >= LEVEL:
            entry.verdict, entry.seeds_needed = "undecided", float(needed[place])
        elif direction:
            is_better = (entry.difference.mean > 0) == (direction == "maximize")
            entry.verdict = "better" if is_better else "worse"


def _difference(tests: Tests, place: int) -> Difference | None:
    mean, pairs = float(tests.found.mean[place]), int(tests.found.seeds[place])
    if math.isnan(p := float(tests.p[place])):
        return Difference(mean, pairs) if pairs else None
    reach = float(tests.reach[place])
    return Difference(mean, pairs, mean - reach, mean + reach, p)


def _rank(frame: Frame, entries: list[Entry], values: np.ndarray, rules: Rules) -> None:
    """Finds the best of each group of rivals, and those that are not shown to be behind it."""
    direction, compared = frame.direction(entries[0].metric), frame.compared
    if direction is None or compared is None:
        return
    place, sign = frame.dimensions.index(compared), 1 if direction == "maximize" else -1
    rivals = [
        index
        for index, entry in enumerate(entries)
        if entry.values and not frame.points[compared][entry.position[place]].members
    ]
    groups, pairs = _groups(entries, place, rivals), []
    for group in (group for group in groups if len(group) > 1):
        _set_aside([entries[index] for index in group])
        ranked = [index for index in group if entries[index].standing is None]
        if len(ranked) < 2 or len({entries[index].is_outdated for index in group}) > 1:
            continue
        best = max(ranked, key=lambda index: sign * (entries[index].mean or 0.0))
        is_fixed = [entries[index].is_seedless for index in ranked if not frame.replicates]
        if entries[best].is_seedless and sum(is_fixed) > 1:
            continue
        for index in ranked:
            if entries[index].mean == entries[best].mean:
                entries[index].standing = "best"
            elif values[0].size > 1 and not entries[index].is_constant:
                pairs.append((index, best))
    if pairs:
        seedless = [index for index in rivals if entries[index].is_seedless]
        family = Family(sign * values, groups, rules, seedless, examples_of(frame, entries))
        behind = family.behind(pairs)
        for (index, best), is_behind in zip(pairs, behind, strict=True):
            is_behind = is_behind or _has_lost(frame, entries[index], entries[best])
            entries[index].standing = None if is_behind else "tied"


def _has_lost(frame: Frame, entry: Entry, best: Entry) -> bool:
    """By their verdict, which is corrected for fewer pairs. No mark may contradict it."""
    return frame.compared == "variant" and (
        (best.position[0] == frame.baseline and entry.verdict == "worse")
        or (entry.position[0] == frame.baseline and best.verdict == "better")
    )


def _set_aside(rivals: list[Entry]) -> None:
    """The mean of the seeds that survived, or of a single one, is no match for the others'."""
    lost = [{seed for seed, gap in entry.gaps.items() if gap != "missing"} for entry in rivals]
    by_all, has_several = set.intersection(*lost), any(len(entry.runs) > 1 for entry in rivals)
    for entry, own in zip(rivals, lost, strict=True):
        if own > by_all or (has_several and len(entry.runs) == 1):
            entry.standing = "unranked"


def _groups(entries: Sequence[Entry], place: int, among: Sequence[int]) -> list[list[int]]:
    """The entries that differ only in one dimension."""
    groups = defaultdict(list)
    for index in among:
        groups[moved(entries[index].position, place, 0)].append(index)
    return list(groups.values())
