"""`engine report`."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Option

from engine.cli.options import Cluster, Local, Output, Profile, Sets, Storage, SweepName
from engine.cli.output import emit


def report(
    sweep: SweepName,
    format: Annotated[
        str | None,
        Option(help="text, md, tex, csv, json or html. [default: by -o's extension, or text]"),
    ] = None,
    output: Output = None,
    figures: Annotated[
        Path | None, Option(metavar="FOLDER", help="Also writes the figures, as PDF and PNG.")
    ] = None,
    metrics: Annotated[
        list[str] | None, Option("--metric", metavar="NAME", help="Lays out this metric instead.")
    ] = None,
    effects: Annotated[
        bool, Option("--effects", help="Each component's effect, for a factorial `ablate:`.")
    ] = False,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Prints a sweep's table from its stored results.

    Example: engine report table3-demo -o table3.tex --figures figures
    """
    from engine.api.lookup import find_results, find_store
    from engine.api.reporting import laid_out, write_figures
    from engine.cli.terminal import screen
    from engine.cluster.place import choose_place
    from engine.tables import FORMATS, render
    from engine.tables.notes import caveats
    from engine.tables.report import Report
    from engine.tables.text import as_text

    store = find_store(storage, choose_place(local, cluster))
    snapshot = find_results(store, sweep, profile, sets or ())
    snapshot = laid_out(snapshot, store, sweep, profile, sets or (), metrics or ())
    extension = output.suffix[1:].lower() if output else None
    format = format or next((known for known in FORMATS if known == extension), "text")
    is_shown = format == "text" and output is None
    if is_shown:
        emit(as_text(Report(snapshot, effects=effects), *screen()), output)
    else:
        emit(render(snapshot, format, store, effects=effects), output)
    record = snapshot.sweep
    notices = caveats(record, record.cells) if format == "json" else []  # it has no place for them
    for line in [*notices, *(write_figures(snapshot, store, figures) if figures else ())]:
        print(line, file=sys.stderr)
