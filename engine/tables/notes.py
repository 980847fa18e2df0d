"""The sentences under a table: what a reader needs in order to believe it."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence

from engine.method.selection import MEAN, Selection
from engine.project.changes import listed
from engine.project.diffs import summary
from engine.statistics.aggregates import RESAMPLES
from engine.store import CellRecord, SearchRecord, SweepRecord
from engine.store.records import BorrowedTable
from engine.tables.entries import GAPS, Entry, search_failed
from engine.tables.examples import coverage, example_warnings
from engine.tables.frame import Frame, Position
from engine.tables.numbers import counted
from engine.tables.table import TIED, MethodNote

_IQM = (
    "the interquartile mean of all runs on {over}, with its 95% interval from a stratified "
    f"bootstrap of {RESAMPLES:,} resamples, which is too narrow with few seeds. It is not ranked."
)
_UNRANKED = "Cells that lost seeds, or have only one, are not ranked."
_APPLIES = " This applies to: "
_GAP_NAMES = {
    "failed": "Failed",
    "blocked": "Blocked by a failed trial upstream",
    "not finite": "Not finite, and left out",
    "missing": "Missing (not trained yet)",
}


def key_to_marks(frame: Frame, entries: Sequence[Entry], best: str) -> str:
    standings = {entry.standing for entry in entries}
    parts = {
        "best": f"{best}: the best {_rivals(frame)}.",
        "tied": f"{TIED}: not shown to be behind it ({name_of_test(frame)}, p ≥ 0.05 when "
        "corrected over all pairs), which is no sign that they are equal.",
        "unranked": _UNRANKED,
    }
    return " ".join(part for standing, part in parts.items() if standing in standings)


def legend(frame: Frame, entries: Sequence[Entry]) -> str:
    """What a table without its method notes must still say."""
    seeds, standings = frame.sweep.seeds, {entry.standing for entry in entries}
    runs = "n seeds" if frame.adaptive else counted(len(seeds), "seed")
    runs += f" × {len(frame.splits)} splits" * (len(frame.splits) > 1)
    spread = (
        f"Mean ± sd over {runs}{'' if _is_seeded(frame) else ', in repeats that no seed reached'}."
    )
    if len(seeds) * len(frame.splits) == 1:
        spread = "One seed, so there is no sd, interval or test."
    elif len(frame.splits) == 1:
        covered = conditional(frame) if frame.examples else "cover the seeds only."
        spread += f" Intervals {covered}"
    marks = {
        "best": f"*: the best {_rivals(frame)}.",
        "tied": f"{TIED}: not shown to be behind it.",
        "unranked": _UNRANKED,
    }
    return " ".join([spread, *(text for standing, text in marks.items() if standing in standings)])


def _rivals(frame: Frame) -> str:
    return "variant" if frame.compared == "variant" else frame.label(frame.compared or "")


def conditional(frame: Frame) -> str:
    """What intervals cover, as the end of a sentence."""
    if len(frame.splits) == 1:
        return coverage(frame, frame.metrics)
    axes = " and ".join(map(frame.label, frame.replicates))
    return f"cover {axes} too. Intervals are corrected for overlapping training sets."


def value_notes(
    frame: Frame, cells: Mapping[Position, CellRecord], entries: Sequence[Entry]
) -> list[str]:
    shown = [cell for at in cells for cell in frame.repeats[at].values()]
    seeds = frame.sweep.seeds
    runs = f"{counted(len(seeds), 'seed')} ({_seeds(seeds)})"
    if adaptive := frame.adaptive:
        runs = (
            f"n seeds, from {adaptive.min} to {adaptive.max}: they were added until a cell's "
            f"difference from {frame.label(frame.sweep.baseline)} was decided or known to "
            f"±{adaptive.within * frame.scale(frame.metrics[0]):g}. Differences use the seeds "
            f"that both have, and tests and intervals are corrected for "
            f"{counted(len(adaptive.looks), 'look')}"
        )
    if len(frame.splits) > 1:
        most = "up to " if len({len(some) for some in frame.repeats.values()}) > 1 else ""
        runs += f" × {most}{len(frame.splits)} splits"
    if len(seeds) * len(frame.splits) == 1:
        spread = f"One seed ({seeds[0]}), so there is no sd, interval or test."
    elif frame.examples:
        spread = f"Mean ± sd over {runs}. Intervals and tests {conditional(frame)}"
        if adaptive:
            spread += " The rule for adding seeds looked at the seeds alone."
    else:
        spread = f"Mean ± sd over {runs}. Spreads and intervals {conditional(frame)}"
    if frame.components:
        spread += f" Δ is the difference from {frame.label(frame.sweep.baseline)}."
    return [
        MethodNote(" ".join([spread, *_steps(frame, shown), *_budgets(frame, shown)])),
        *_late(frame, shown),
        *_averages(frame, entries),
        *_gaps(frame, cells, entries),
        *_evaluations(frame, shown),
        *map(MethodNote, _sources(frame, entries)),
        *_seedless(frame, cells),
        *example_warnings(frame),
        *map(MethodNote, _code(frame, shown)),
        *caveats(frame.sweep, shown),
    ]


def pairing(frame: Frame) -> str:
    return ", paired by seed" if _is_seeded(frame) else ", in repeats that no seed reached"


def _is_seeded(frame: Frame) -> bool:
    return all(result.is_seeded for result in frame.snapshot.results.values())


def name_of_test(frame: Frame) -> str:
    return "paired t test" if frame.layout.test == "paired" else "moderated t test"


def caveats(sweep: SweepRecord, cells: Sequence[CellRecord]) -> list[str]:
    """What has changed since these cells were trained, and what their methods warn of."""
    old = [cell.label for cell in cells if cell.outdated]
    mixed = (
        f"Warning: from before an edit, and so not to be compared with the other cells: "
        f"{listed(old, 6, '; ')}. Run the sweep without --where."
    )
    own = dict.fromkeys(caveat for cell in cells for caveat in cell.caveats)
    return [*[mixed] * bool(old), *sweep.doubts, *(_placed(caveat, cells) for caveat in own)]


def quoted_note(sources: Mapping[str, Sequence[str]]) -> str:
    """`sources` are by label."""
    cited = (f"{label}: {'; '.join(dict.fromkeys(own))}" for label, own in sources.items() if own)
    lead = "Quoted rows were not trained here, and enter no test or ranking."
    return MethodNote(" ".join([lead, *(text.removesuffix(".") + "." for text in cited)]))


def borrowed_note(sweep: SweepRecord, name: str, table: BorrowedTable) -> str:
    unlike = [part for part, own in protocol_of(sweep).items() if table.protocol.get(part) != own]
    lead = (
        f"Rows marked {name} are from that table, over {counted(len(table.seeds), 'seed')} "
        f"({_seeds(table.seeds)}), and enter no test or ranking."
    )
    warning = [f"Warning: it differs from this sweep in {', '.join(unlike)}."] if unlike else []
    return " ".join([lead, *warning, *(f"Of {name}: {text}" for text in table.caveats)])


def protocol_of(sweep: SweepRecord) -> dict[str, list[str]]:
    """What a record knows of how its results were measured."""
    keys = (key for cell in sweep.cells for key in cell.keys or ())
    parts = {
        "select": {cell.select for cell in sweep.cells},
        "objective": {str(cell.objective) for cell in sweep.cells},
        "data": {sweep.trials[key].data for key in keys},
    }
    return {part: sorted(found) for part, found in parts.items()}


def _placed(caveat: str, cells: Sequence[CellRecord]) -> str:
    """With the variants that it is about, if the table has others of their method, or it warns."""
    about = {cell.variant: cell.method for cell in cells if caveat in cell.caveats}
    others = (c for c in cells if c.method in about.values() or caveat.startswith("Warning"))
    if all(cell.variant in about for cell in others):
        return caveat
    return f"{caveat}{_APPLIES}{listed(list(about), 6, '; ')}."


def unplaced(note: str) -> str:
    """A caveat as its method gave it."""
    return note.partition(_APPLIES)[0]


def _seedless(frame: Frame, cells: Mapping[Position, CellRecord]) -> Iterator[str]:
    if same := {at: cell for at, cell in cells.items() if at in frame.seedless}:
        keys = {key for c in same.values() for key in c.config if key.rpartition(".")[2] == "seed"}
        cause = f"The setting `{min(keys)}` is the likely cause: use run.seed." if keys else ""
        names = [frame.describe(at) or cell.variant for at, cell in same.items()]
        yield (
            f"Warning: the seeds have no effect, since all give one result: "
            f"{listed(names, 6, '; ')}. Between such cells there is no test and no winner. {cause}"
        ).strip()


def advice(frame: Frame) -> list[str]:
    """For the table's author, and not for its readers."""
    lines = [f"Warning: {warning}" for warning in frame.warnings]
    unknown = [metric for metric in frame.metrics if frame.direction(metric) is None]
    if unknown and frame.compared and frame.reported:
        lines.append(
            f"No best value is marked for {', '.join(unknown)}, and no difference is called better "
            "or worse: say which way is better with report.maximize or report.minimize."
        )
    return lines


def _seeds(seeds: Sequence[int]) -> str:
    if len(seeds) > 3 and list(seeds) == list(range(seeds[0], seeds[0] + len(seeds))):
        return f"{seeds[0]} to {seeds[-1]}"
    return ", ".join(map(str, seeds))


def _steps(frame: Frame, cells: Sequence[CellRecord]) -> Iterator[str]:
    step = frame.label("step").lower()
    rules: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in cells:
        rule = f"the last {step}"
        if cell.select == "best_val" and cell.objective:
            extreme = "highest" if cell.objective.direction == "maximize" else "lowest"
            rule = f"the {step} with the {extreme} {frame.label(cell.objective.metric)}"
        elif (selection := Selection.of(cell.select)).rule == MEAN:
            which = f"the last {selection.window}" if selection.window else "all"
            rule = f"the mean of {which} {step}s"
        rules[rule][frame.label(cell.variant)] = None
    parts = [
        f"{rule} ({', '.join(names)})" if len(rules) > 1 else rule for rule, names in rules.items()
    ]
    if parts:
        yield f"Each result is from {' or '.join(parts)}."
    last = _of_last_step(cells)
    if names := [frame.label(metric) for metric in frame.metrics if metric in last]:
        yield f"From the last {step} instead: {', '.join(names)}."


def _of_last_step(cells: Sequence[CellRecord]) -> set[str]:
    return {m for cell in cells if cell.select == "best_val" for m in cell.last_step or ()}


def _late(frame: Frame, cells: Sequence[CellRecord]) -> Iterator[str]:
    chosen = [cell for cell in cells if cell.select == "best_val"]
    results = [frame.snapshot.results.get(key) for cell in chosen for key in cell.keys or ()]
    late = {m for result in results if result for m in result.late} - _of_last_step(cells)
    if names := [frame.label(metric) for metric in frame.metrics if metric in late]:
        yield f"Reported after training, and so perhaps of the last weights: {', '.join(names)}."


def _budgets(frame: Frame, cells: Sequence[CellRecord]) -> Iterator[str]:
    groups: dict[str, dict[str, None]] = defaultdict(dict)
    for cell in cells:
        if search := cell.search:
            budget = f"{', '.join(map(frame.label, search.space))} {_protocol(frame, cell, search)}"
        else:
            budget = "no search"
        groups[budget][frame.label(cell.variant)] = None
    if list(groups) == ["no search"]:
        yield "This sweep ran no search."
    else:
        yield from (f"{', '.join(names)}: {budget}." for budget, names in groups.items())


def _protocol(frame: Frame, cell: CellRecord, search: SearchRecord) -> str:
    if search.taken_from:
        return f"not tuned here, but taken from the search on {search.taken_from}"
    aim, axes = f"to {cell.objective}", " and ".join(map(frame.label, search.mean_over))
    if search.objectives:
        aim += f" on the Pareto front of {' and '.join(map(frame.label, search.objectives))}"
    if axes:
        aim += f", choosing one config by its mean over {axes}"
    pruning = f", {search.pruner} pruning" if search.pruner not in (None, "none") else ""
    budget = f"with a budget of {counted(search.budget, 'suggestion')}"
    if search.trainings:
        budget = f"in the steps of {search.trainings:g} full trainings"
    along = " and ".join(map(frame.label, search.shared_along))
    shared = f", drawing near the best of cells that differ in {along}" if along else ""
    return (
        f"searched {aim}, {budget}{'' if axes else ' a cell'} ({search.sampler}{pruning}){shared}"
    )


def _averages(frame: Frame, entries: Sequence[Entry]) -> Iterator[str]:
    parts, others, is_partial = [], [], False
    for place, axis in enumerate(frame.dimensions):
        points = frame.points[axis]
        for index in sorted({entry.position[place] for entry in entries}):
            if average := (point := points[index]).average:
                values = ", ".join(points[member].label for member in point.members)
                lack = f" (this sweep lacks {', '.join(map(str, point.absent))})"
                over = f"{frame.label(axis)} {values}{lack if point.absent else ''}"
                is_partial |= bool(point.absent)
                if average.statistic == "mean":
                    parts.append(f"{point.label}: {over}")
                else:
                    others.append(f"{point.label}: {_IQM.format(over=over)}")
                    others[-1] += " Its intervals reflect the seeds only." * bool(frame.examples)
                for metric, bounds in average.bounds.items():
                    members = (points[member] for member in point.members)
                    ranges = ("{}: {:g} to {:g}".format(p.label, *bounds[p.text]) for p in members)
                    normalised = (
                        f"{point.label} is of {frame.label(metric)} normalised, so that these "
                        f"ranges become 0 to 1. {'; '.join(ranges)}."
                    )
                    others.append(MethodNote(normalised))
    if parts:
        note = f"Averages are taken within each seed first. {'; '.join(parts)}."
        yield note if is_partial else MethodNote(note)
    yield from others


def _code(frame: Frame, cells: Sequence[CellRecord]) -> Iterator[str]:
    shown = {name for cell in cells for name in (cell.label, cell.variant)}
    diffs = {name: diff for name, diff in frame.sweep.diffs.items() if name in shown and diff}
    if parts := [f"{frame.label(name)} ({summary(diff)})" for name, diff in diffs.items()]:
        baseline = frame.label(frame.sweep.baseline)
        yield f"Code that differs from that of {baseline}: {listed(parts, 12, '; ')}."


def _gaps(
    frame: Frame, cells: Mapping[Position, CellRecord], entries: Sequence[Entry], most: int = 6
) -> Iterator[str]:
    found: dict[str, dict[Position, set[int]]] = {gap: defaultdict(set) for gap in GAPS}
    for entry in (entry for entry in entries if not entry.is_average):
        for seed, gap in entry.gaps.items():
            found[gap][entry.position].add(seed)
    for gap, places in found.items():
        parts = []
        for position, lacking in sorted(places.items())[:most]:
            seeds = [seed for seed in frame.sweep.seeds if seed in lacking]
            which = f"seed{'s' if seeds[1:] else ''} {_seeds(seeds)}"
            which = "every suggestion failed" if search_failed(cells[position]) else which
            parts.append(f"{frame.describe(position) or cells[position].variant} ({which})")
        if len(places) > most:
            parts.append(f"and {counted(len(places) - most, 'more cell')}")
        if parts:
            yield f"{_GAP_NAMES[gap]}: {'; '.join(parts)}."
    if not frame.adaptive and any(
        0 < len(entry.runs) < len(frame.sweep.seeds) for entry in entries
    ):
        yield MethodNote(
            "n is the number of seeds, where some are lacking. Pairs use seeds that both have."
        )


def _evaluations(frame: Frame, cells: Sequence[CellRecord]) -> Iterator[str]:
    results = frame.snapshot.results
    attempts = {results[key].attempt for cell in cells for key in cell.keys or () if key in results}
    for evaluation in frame.snapshot.evaluations:
        names, lacking = map(frame.label, evaluation.metrics), attempts - evaluation.values.keys()
        if lacking or not set(evaluation.metrics).isdisjoint(frame.metrics):
            note = f"Computed after training, by {evaluation.function}: {', '.join(names)}."
            lack = f"{len(lacking)} of {len(attempts)} trials lack that. Run `engine eval`."
            yield f"{note} Warning: {lack}" if lacking else MethodNote(note)


def _sources(frame: Frame, entries: Sequence[Entry]) -> Iterator[str]:
    printed = [entry for entry in entries if entry.published is not None]
    if printed and frame.layout.published is not False:
        cells = (cell for entry in printed for cell in entry.cells)
        sources = dict.fromkeys(cell.published.source for cell in cells if cell.published)
        averaged = any(entry.is_average for entry in printed)
        yield " ".join(
            [f"Published: {source}" for source in sources]
            + ["Their averages are recomputed from the printed figures."] * averaged
        )
