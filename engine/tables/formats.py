"""A sweep's results in each format."""

from collections.abc import Collection

from engine.method import InputError
from engine.spec.layout import offer
from engine.store import Snapshot, Store
from engine.tables.latex import as_latex
from engine.tables.markdown import as_markdown
from engine.tables.report import Report
from engine.tables.rows import as_csv, as_json, effects_as_csv, effects_as_json
from engine.tables.table import printable
from engine.tables.text import as_text

FORMATS = ("text", "md", "tex", "csv", "json", "html")

_ARTIFACT_FIGURES = 6
"""A sweep waits for its artifacts, and a figure takes up to a second."""
_RUNNING = "The sweep had not ended when this was written, so its numbers may yet change."


def render(
    snapshot: Snapshot,
    format: str,
    store: Store,
    cells: Collection[str] | None = None,
    effects: bool = False,
) -> str:
    """`cells` are the ids of those to show. `store` has the curves, for formats with figures."""
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}. {offer(format, FORMATS)}")
    if format in ("json", "csv") and effects:
        return (effects_as_json if format == "json" else effects_as_csv)(snapshot)
    if format in ("json", "csv"):
        return (as_json if format == "json" else as_csv)(snapshot, cells)
    report = Report(snapshot, cells, effects)
    if format == "text":
        return as_text(report)
    if format == "html":
        from engine.tables.page import as_html  # and so matplotlib

        return as_html(report, store)
    return as_markdown(report) if format == "md" else as_latex(report)


def report_artifacts(snapshot: Snapshot, store: Store, is_running: bool = False) -> dict[str, str]:
    """The files, by name, that MLflow's `report` run holds."""
    from engine.tables.history import history_page
    from engine.tables.page import as_html

    report, sweep = Report(snapshot), snapshot.sweep
    if is_running:
        report.advice = [_RUNNING, *report.advice]
    latex = as_latex(report)
    diffs = [f"# {printable(label)}\n{diff}" for label, diff in snapshot.sweep.diffs.items()]
    return {
        "table.txt": as_text(report),
        "table.md": as_markdown(report),
        "table.tex": latex,
        "table.tex.txt": latex,  # MLflow previews no .tex file
        "table.csv": as_csv(snapshot),
        "table.json": as_json(snapshot),
        "report.html": as_html(report, None if is_running else store, _ARTIFACT_FIGURES),
        **({"history.html": history_page(sweep.name, sweep.history)} if sweep.history else {}),
        **({"diffs.txt": "\n".join(diffs)} if diffs else {}),
    }
