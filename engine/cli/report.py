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

    It trains nothing, and works while the sweep runs. A name gives the sweep as it was swept. A
    spec file gives it with the file's present `report:`. That is refused if the spec's settings
    have changed, and it warns if code that the trials read has. Where there is no store, it reads
    the MLflow at `MLFLOW_TRACKING_URI`.

    `text` and `md` have the table, the differences from the baseline, what the searches chose, and
    all notes. `html` is one file that adds the figures, the failures, the compute used and the
    command that reproduces it.

    `tex` needs booktabs and graphicx. Input it, or compile it alone. Its labels are `tab:SWEEP` and
    `tab:SWEEP:differences`, with `:2` and so on for further tables. A character that pdflatex's
    default fonts lack appears as its code.

    `json` has an unrounded, unscaled object for each cell and metric. `variant`, `grid` and
    `metric` name it, and `params` is what its search chose. `n`, `values`, `mean` and the sample's
    `sd` are its results, and `published` is the paper's figure. `diff` is its mean difference from
    the baseline over the seeds that both have, with its `verdict`, its `p`, and the 95% interval
    from `low` to `high`. Caveats go to standard error.

    Some tables add fields: `components` under `ablate`, `quoted` and `source` with quoted rows,
    `code_diff` where variants differ in code, and `covers` under `report.examples`, which is `seeds
    and examples`, `seeds` or null. `csv` has the same rows, and also the averages, the seeds that
    are lacking and the caveats.

    `--effects` gives each component's main effect, each pair's interaction and the Shapley values,
    from the seeds that all combinations have. Their 95% t intervals are not corrected for their
    number. In JSON a row has `term`, `grid`, `metric`, `n`, `effect`, `ci_low` and `ci_high`, and a
    main effect's also has `shapley`, `shapley_low` and `shapley_high`.

    `--figures` writes figures one column wide, and `captions.txt`. They are curves with seed bands,
    each metric along a numeric axis, a forest plot of the differences, the effects and the
    `scatter`. A search adds its best score against compute, the objective against each key,
    parallel coordinates, importances and any Pareto front. A curve is drawn through at most 1,000
    evenly spaced steps.

    In the figure `tuning`, the band is a pointwise 80% interval for the median best score of
    repeated searches. That level holds only for independent draws, which `sampler: random` without
    a pruner comes nearest to.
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
