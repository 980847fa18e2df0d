"""A report as one HTML file that needs no other file and no network."""

import base64
from collections import defaultdict
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, StrictUndefined

from engine.project.diffs import summary
from engine.reading.logged import Where
from engine.reading.wording import shown
from engine.schedule.cost import duration
from engine.spec.layout import VARIANT
from engine.store import Snapshot, Store
from engine.tables.figures import Drawing, drawings
from engine.tables.numbers import counted
from engine.tables.report import Report
from engine.tables.table import Row, Table, Text, printable

_WIDTH = 170


def as_html(report: Report, store: Store | None, most_figures: int | None = None) -> str:
    """Without the `store`, it has no section of figures."""
    snapshot = report.frame.snapshot
    notes: list[str] = []
    found = list(drawings(report, store, notes)) if store else []
    if most_figures is not None and len(found) > most_figures:
        notes.append(
            f"These are {most_figures} of {len(found)} figures. "
            "`engine report --format html` draws them all."
        )
        found = _some_of_each_kind(found, most_figures)
    figures = [
        (drawing.caption, base64.b64encode(drawing.files("png", dpi=220)[0]).decode())
        for drawing in found
    ]
    environment = Environment(autoescape=True, undefined=StrictUndefined, trim_blocks=True)
    environment.filters["printable"] = printable
    environment.filters["row_name"] = _row_name
    environment.filters["summary"] = summary
    template = environment.from_string((files(__package__) / "page.html").read_text("utf-8"))
    return template.render(
        title=report.frame.title,
        sweep=snapshot.sweep,
        sections=report.sections(),
        advice=report.advice,
        width=_WIDTH,
        figures=figures if store else None,
        figure_notes=notes,
        sources=_sources(snapshot, report.frame.metrics),
        failures=_failures(snapshot),
        compute=_compute(snapshot),
        libraries=_libraries(snapshot),
    )


def _row_name(row: Row, table: Table) -> str:
    """In words that need no column heads."""
    named = ((head, stub) for head, stub in zip(table.stub_heads, row.stubs, strict=True) if stub)
    return ", ".join(stub if head in ("", VARIANT) else f"{head}: {stub}" for head, stub in named)


def _some_of_each_kind(found: list[Drawing], count: int) -> list[Drawing]:
    kinds = [drawing.name.partition("-")[0] for drawing in found]
    by_turn = sorted(range(len(found)), key=lambda index: kinds[:index].count(kinds[index]))
    return [found[index] for index in sorted(by_turn[:count])]


def _sources(snapshot: Snapshot, metrics: Sequence[str]) -> list[tuple[str, list[str]]]:
    """Each table trial of a command, with the line of each value."""
    trials = (
        (cell, snapshot.results.get(key))
        for cell in snapshot.sweep.cells
        for key in cell.keys or ()
    )
    return [
        (
            f"{cell.label} (seed {result.seed})",
            [
                f"{name} = {result.metrics[name]:.10g} from "
                + shown(Where(at.file, at.line, at.text))
                for name in metrics
                if (at := result.sources.get(name))
            ],
        )
        for cell, result in trials
        if result and result.sources
    ]


def _failures(snapshot: Snapshot) -> list[tuple[str, list[str], str]]:
    """Each cause, with the trials that it struck and the first one's traceback."""
    sweep = snapshot.sweep
    cells = {key: cell.label for cell in reversed(sweep.cells) for key in cell.trial_keys()}
    names, tracebacks = defaultdict(list), dict[str, str]()
    for key, failure in snapshot.failures.items():
        trial = sweep.trials[key]
        names[failure.reason].append(f"{cells.get(key, trial.method)} (seed {trial.seed})")
        tracebacks.setdefault(failure.reason, failure.traceback)
    for cell in sweep.cells:
        for suggestion in cell.search.suggestions if cell.search else ():
            if suggestion.refusal:
                names[suggestion.refusal].append(f"{cell.label} with {suggestion.params}")
    return [(reason, struck, tracebacks.get(reason, "")) for reason, struck in names.items()]


def _compute(snapshot: Snapshot) -> Table | None:
    cells = snapshot.sweep.cells
    roles = {key: "search" for cell in cells for key in cell.trial_keys()}
    roles |= {key: "table" for cell in cells for key in cell.keys or ()}
    spent = defaultdict(list)
    for key, result in (snapshot.pruned | snapshot.results).items():
        if key in snapshot.sweep.trials:
            device = str(result.placement.get("device", "unknown"))
            spent[device, roles.get(key, "upstream")].append(result.device_seconds)
    rows = [
        Row(stubs, [Text(counted(len(seconds), "trial")), Text(duration(sum(seconds)))])
        for stubs, seconds in sorted(spent.items())
    ]
    return Table("", ("device", "for"), [("finished",), ("device time",)], rows) if rows else None


def _libraries(snapshot: Snapshot) -> list[str]:
    results = snapshot.results.values()
    return sorted({f"{name} {v}" for result in results for name, v in result.libraries.items()})
