"""The table as pictures: differences, effects, and a metric along an axis or against another."""

from collections import defaultdict
from collections.abc import Iterator
from functools import partial
from typing import Any

from matplotlib.figure import Figure

from engine.spec.layout import VARIANT
from engine.statistics.contrasts import LEVEL
from engine.tables.effects import by_table, term_text
from engine.tables.entries import Difference, Entry, cells_of
from engine.tables.examples import coverage
from engine.tables.figures.drawing import (
    COLUMN_INCHES,
    Drawing,
    Panels,
    by_panel,
    legend_of,
    panelled,
    style_of,
    wrapped,
)
from engine.tables.frame import Frame, is_number
from engine.tables.notes import pairing
from engine.tables.report import Report

_FOREST_LINES = 56

Lines = list[tuple[str, Difference | None]]
"""Labelled intervals, and headings."""


def forests(report: Report) -> Iterator[Drawing]:
    frame = report.frame
    for metric in frame.metrics:
        groups = defaultdict(list)
        for entry in sorted(report.entries, key=lambda entry: entry.position):
            if entry.metric == metric and entry.difference and not entry.is_apart:
                groups[entry.position[1:]].append(entry)
        caption = (
            f"{frame.heading(metric)}: each variant minus {frame.label(frame.sweep.baseline)}"
            f"{pairing(frame)}, with its 95% interval if it has two seeds or more. A filled point "
            "has a corrected p below 0.05."
        )
        caption += f" Intervals {coverage(frame, [metric])}" if frame.examples else ""
        ordered = [group for _, group in sorted(groups.items())]
        size = max(1, _FOREST_LINES // (1 + max(map(len, ordered), default=0)))
        for start in range(0, len(ordered), size):
            draw = partial(_forest, frame, ordered[start : start + size], metric)
            yield Drawing(f"forest-{metric}", caption, draw)


def trends(report: Report) -> Iterator[Drawing]:
    frame = report.frame
    numeric = [
        axis
        for axis in frame.axes
        if len(values := [p.value for p in frame.points[axis] if not p.members]) > 2
        and all(is_number(value) and abs(value) < float("inf") for value in values)
    ]
    for axis, metric in ((axis, metric) for axis in numeric[-1:] for metric in frame.metrics):
        found = [
            (entry.position, entry)
            for entry in report.entries
            if entry.metric == metric and entry.values and not entry.is_average
        ]
        caption = f"{frame.heading(metric)} by {frame.label(axis)}: mean ± sd over seeds."
        for panels in by_panel(frame, found, VARIANT, axis):
            yield Drawing(f"trend-{metric}", caption, partial(_trend, frame, panels, axis, metric))


def effects(report: Report) -> Iterator[Drawing]:
    frame = report.frame
    for group in by_table(report.effects):
        full = group[0].full
        lines: Lines = [(wrapped(term_text(frame, found), 30), found.effect) for found in group]
        lines.append(("Shapley values", None))
        lines += [(wrapped(term_text(frame, e), 30), e.shapley) for e in group if e.shapley]
        name = ", ".join(
            filter(None, (frame.heading(full.metric), frame.describe(full.position, (VARIANT,))))
        )
        caption = (
            f"{name}: each component's main effect, the pairwise interactions and the Shapley "
            "values, with 95% t intervals."
        )
        caption += f" They {coverage(frame, [full.metric])}" if frame.examples else ""
        draw = partial(_intervals, [("Effects", None), *lines], name)
        yield Drawing(f"effects-{full.metric}", caption, draw)


def scatters(report: Report) -> Iterator[Drawing]:
    frame, names = report.frame, report.frame.layout.scatter or ()
    columns = [cells_of(frame, name, frame.scale(name)).values() for name in names]
    found = [
        (x.position, (x, y))
        for x, y in zip(*columns, strict=True)
        if x.values and y.values and x.position in report.cells
    ]
    for panels in by_panel(frame, found, frame.compared or VARIANT):
        x, y = map(frame.heading, names)
        caption = f"{y} against {x}: mean ± sd over seeds."
        yield Drawing(f"scatter-{'-'.join(names)}", caption, partial(_scatter, frame, panels, x, y))


def _scatter(frame: Frame, panels: Panels[tuple[Entry, Entry]], across: str, up: str) -> Figure:
    legend = legend_of(frame, frame.compared or VARIANT, panels)
    figure, axes = panelled(list(panels), across, up, legend)
    for panel, lines in zip(axes, panels.values(), strict=True):
        for index, ((x, y),) in sorted(lines.items()):
            style: dict[str, Any] = style_of(index) | {"linestyle": "none", "elinewidth": 0.6}
            panel.errorbar([x.mean or 0], [y.mean or 0], y.sd or 0, x.sd or 0, **style)
    return figure


def _forest(frame: Frame, groups: list[list[Entry]], metric: str) -> Figure:
    """Headings take a line of their own, unless each would have one variant under it."""
    lines: Lines = []
    alone = len({entry.position[0] for group in groups for entry in group}) == 1
    for group in groups:
        heading = frame.describe(group[0].position, (VARIANT,))
        if heading and not alone:
            lines.append((heading, None))
        for entry in group:
            variant = frame.name_of(VARIANT, entry.position[0])
            lines.append((wrapped(heading if heading and alone else variant, 30), entry.difference))
    who = frame.name_of(VARIANT, groups[0][0].position[0]) if alone else "variant"
    baseline = frame.label(frame.sweep.baseline)
    return _intervals(lines, f"{frame.heading(metric)}: {who} − {baseline}")


def _intervals(lines: Lines, axis_label: str) -> Figure:
    tallest = max(label.count("\n") for label, _ in lines) + 1
    height = 0.55 + (0.04 + 0.1 * tallest) * max(3, len(lines))
    figure = Figure((COLUMN_INCHES, height), layout="constrained")
    panel = figure.add_subplot()
    panel.axvline(0, color="0.5", linewidth=0.6, linestyle="--")
    for y, (label, found) in enumerate(lines):
        if found is None:
            box = {"facecolor": "white", "edgecolor": "none", "pad": 1}
            place = panel.get_yaxis_transform()
            panel.text(0, y, wrapped(label, 200), transform=place, va="center", bbox=box,
                       weight="bold", size=6.5, in_layout=False)  # fmt: skip
            continue
        mean, _, low, high, p = found
        if low is not None and high is not None:
            panel.plot([low, high], [y, y], color="black", linewidth=0.9)
        is_clear = p is not None and p < LEVEL
        panel.plot(mean, y, "o", color="black", markerfacecolor="black" if is_clear else "white")
    ticks = {y: label for y, (label, found) in enumerate(lines) if found}
    panel.set_yticks(list(ticks), list(ticks.values()))
    panel.set_ylim(len(lines) - 0.4, -0.6)
    panel.tick_params(axis="y", length=0)
    panel.spines["left"].set_visible(False)
    panel.set_xlabel(wrapped(axis_label, 36))
    return figure


def _trend(frame: Frame, panels: Panels[Entry], axis: str, metric: str) -> Figure:
    legend = legend_of(frame, VARIANT, panels)
    figure, axes = panelled(list(panels), frame.label(axis), frame.heading(metric), legend)
    place, points = frame.dimensions.index(axis), frame.points[axis]
    ticks = dict(sorted((point.value, point.label) for point in points if not point.members))
    for panel, lines in zip(axes, panels.values(), strict=True):
        for index, entries in sorted(lines.items()):
            found = sorted((points[e.position[place]].value, e.mean, e.sd or 0) for e in entries)
            x, mean, sd = zip(*found, strict=True)
            panel.errorbar(x, mean, sd, elinewidth=0.6, capsize=1.5, **style_of(index))
        if min(ticks) > 0 and max(ticks) >= 30 * min(ticks):
            panel.set_xscale("log")
            panel.minorticks_off()
        room = 44 if len(axes) == 1 else 20
        every = -(-sum(len(label) + 1 for label in ticks.values()) // room)
        panel.set_xticks(list(ticks)[::every], list(ticks.values())[::every])
    return figure
