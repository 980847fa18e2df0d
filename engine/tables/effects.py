"""A factorial ablation's main effects, pairwise interactions and Shapley values."""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from engine.method import InputError
from engine.spec.layout import VARIANT
from engine.statistics.comparisons import Family
from engine.statistics.effects import effect_weights, shapley_weights
from engine.tables.entries import Difference, Entry, cells_of
from engine.tables.examples import covers, example_warnings, examples_of
from engine.tables.frame import Frame
from engine.tables.notes import conditional
from engine.tables.pivot import NOTHING, interval_text
from engine.tables.table import Row, Section, Table, Text
from engine.tables.verdicts import rules_of, values_of


class Effect(NamedTuple):
    term: tuple[str, ...]
    full: Entry
    """The full variant, at its grid point and of its metric."""
    effect: Difference
    shapley: Difference | None


def is_factorial(frame: Frame) -> bool:
    variants = {cell.variant for cell in frame.sweep.cells} & frame.components.keys()
    return any(len(variants) == 2 ** len(names) for names in frame.components.values())


def require_factorial(frame: Frame) -> None:
    if not is_factorial(frame):
        raise InputError(
            f"--effects needs every combination of components, and {frame.sweep.name} lacks some. "
            "Run it with `design: factorial` under `ablate:`; finished trials are reused."
        )


def effects_of(frame: Frame, metrics: Sequence[str], scaled: bool = False) -> Iterator[Effect]:
    """From the seeds that every combination has at a grid point."""
    for metric in metrics if is_factorial(frame) else ():
        entries = list(cells_of(frame, metric, frame.scale(metric) if scaled else 1).values())
        seedless = [index for index, entry in enumerate(entries) if entry.is_seedless]
        values, rules = values_of(frame, entries), rules_of(frame, metric, 1)
        family = Family(values, [], rules, seedless, examples_of(frame, entries))
        groups = defaultdict(list)
        for index, entry in enumerate(entries):
            if entry.cells[0].variant in frame.components:
                groups[entry.position[1:]].append(index)
        for _, group in sorted(groups.items()):
            is_mixed = len({entries[index].is_outdated for index in group}) > 1
            if len(group) == len(frame.components) and not is_mixed:
                yield from _at_one_point(frame, family, {index: entries[index] for index in group})


def effect_row(frame: Frame, found: Effect) -> dict[str, Any]:
    row = {
        "term": list(found.term),
        "grid": {axis: found.full.cells[0].grid[axis] for axis in frame.axes},
        "metric": found.full.metric,
        "n": found.effect.pairs,
        "effect": found.effect.mean,
        "ci_low": found.effect.low,
        "ci_high": found.effect.high,
    }
    if frame.examples:
        row["covers"] = None if found.effect.low is None else covers(frame, found.full.metric)
    if shapley := found.shapley:
        row |= {"shapley": shapley.mean, "shapley_low": shapley.low, "shapley_high": shapley.high}
    return row


def effects_section(frame: Frame, effects: Sequence[Effect], formats: Mapping[str, str]) -> Section:
    tables = []
    for group in by_table(effects):
        full, rows = group[0].full, []
        style = "+" + formats[full.metric]
        total = sum(found.shapley.mean for found in group if found.shapley)
        for found in group:
            texts = [Text(format(found.effect.mean, style)), interval_text(found.effect, style)]
            if shapley := found.shapley:
                has_total = abs(total) > 1e-9 * abs(full.mean or 0)
                share = Text(f"{shapley.mean / total:.0%}") if has_total else NOTHING
                texts += [Text(format(shapley.mean, style)), interval_text(shapley, style), share]
            rows.append(Row((term_text(frame, found),), [*texts, *[Text("")] * (5 - len(texts))]))
        context = [frame.describe(full.position, (VARIANT,)), f"n={group[0].effect.pairs}"]
        caption = f"{frame.title}: effects on {frame.heading(full.metric)}"
        heads = [("effect",), ("95% CI",), ("Shapley",), ("95% CI",), ("share",)]
        tables.append(
            Table(f"{caption} ({', '.join(filter(None, context))})", ("",), [*heads], rows)
        )
    notes = [
        "An effect is the mean with a component minus the mean without it. A × B is how much more "
        "A is worth with B than without it. A Shapley value is what a component adds, averaged "
        "over all orders of adding them. These sum to the full method minus the one with no "
        "component, and the shares are of that sum.",
        "n is the number of seeds that every combination has. The t intervals are not corrected "
        f"for their number, and {conditional(frame)}",
        *example_warnings(frame),
    ]
    return Section(tables, notes if tables else ["No seed is finished in every combination yet."])


def by_table(effects: Sequence[Effect]) -> list[list[Effect]]:
    groups = defaultdict(list)
    for found in effects:
        groups[found.full.metric, found.full.position].append(found)
    return list(groups.values())


def term_text(frame: Frame, found: Effect) -> str:
    return " × ".join(map(frame.label, found.term))


def _at_one_point(frame: Frame, family: Family, entries: Mapping[int, Entry]) -> Iterator[Effect]:
    has = [frame.components[entry.cells[0].variant] for entry in entries.values()]
    names, present = list(has[0]), np.array([list(some.values()) for some in has])
    full = list(entries.values())[present.sum(axis=1).argmax()]
    terms = [term for size in (1, 2) for term in combinations(range(len(names)), size)]
    weights = [effect_weights(present, term) for term in terms]
    weights += [shapley_weights(present, index) for index in range(len(names))]
    found = family.weighted(list(entries), np.array(weights))
    sums = [
        Difference(mean, count, *(() if math.isnan(reach) else (mean - reach, mean + reach)))
        for mean, count, reach in zip(
            found.mean.tolist(), found.seeds.tolist(), found.reach().tolist(), strict=True
        )
    ]
    for term, effect in zip(terms, sums, strict=False):
        if effect.pairs:
            shapley = sums[len(terms) + term[0]] if len(term) == 1 else None
            yield Effect(tuple(names[index] for index in term), full, effect, shapley)
