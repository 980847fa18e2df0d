"""What a table's reader should know: what its user has vouched for, and what looks amiss."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.filesize import decimal

from engine.driver.twins import twin_warnings
from engine.migrations.reads import earlier_warnings
from engine.plan.plan import Plan
from engine.plan.rereading import about_missing
from engine.project.changes import listed
from engine.store import Result, Store

LARGE_DOWNLOAD_BYTES = 10_000_000

_COMPARED = "These runs were chosen by their results, so only `engine compare`'s verdicts hold."


def table_notes(plan: Plan) -> list[str]:
    """A NUL stands for a number of trials."""
    ledger, counts = plan.ledger, Counter[str]()
    for key, verdict in ledger.reuse.verdicts.items():
        if verdict.causes and key in ledger.results and key not in ledger.trained:
            result, names = ledger.results[key], listed(verdict.causes)
            counts[
                f"{names} changed after \0 of {result.method}, reused under its version "
                f"{result.version}."
                if verdict.vouched_by == "version"
                else f"Kept by --same-results across an edit of {names}: \0."
            ] += 1
    return [
        *(text.replace("\0", f"{n} trial{'s' * (n > 1)}") for text, n in counts.items()),
        *earlier_warnings(ledger.results.values(), ledger.reuse.taken.project),
        *([_COMPARED] if plan.judge else twin_warnings(plan)),
    ]


def missing_columns(plan: Plan, store: Store) -> Iterator[str]:
    """About each name in `report.metrics` that the sweep's commands have not given."""
    layout, results = plan.sweep.options.report, plan.ledger.results
    trials = (plan.ledger.trials[key] for cell in plan.chosen for key in cell.keys or ())
    if trial := next((t for t in trials if t.recipe.method.command and t.key in results), None):
        for name in (layout and layout.metrics) or ():
            if not any(name in result.metrics for result in results.values()):
                yield about_missing(store, results[trial.key], trial.recipe, name)


def download_advice(results: Sequence[Result], data_root: str) -> str | None:
    """If every one of these trials wrote the same large files."""
    if len(results) < 2:
        return None
    sizes = ({(path, kept.size) for path, kept in result.kept.items()} for result in results)
    folders = Counter({data_root: min(result.unkept_bytes for result in results)})
    for path, size in set.intersection(*sizes):
        if "/" in path and not path.endswith((".pt", ".pth", ".ckpt")):
            folders[path.partition("/")[0]] += size
    if (largest := folders.most_common(1)[0])[1] < LARGE_DOWNLOAD_BYTES:
        return None
    return (
        f"Every trial wrote the same {decimal(largest[1])} in {largest[0]}/. If that is a "
        f"download, have them share it: `project: {{shared: [{largest[0]}]}}`."
    )
