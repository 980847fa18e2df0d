"""`engine compare`."""

import json
import signal
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from typing import Annotated

import typer
from typer import Argument, Option

from engine.cli.options import (
    Address,
    AsJson,
    Cluster,
    DataRoot,
    Inline,
    Local,
    Output,
    Profile,
    Sets,
    SpecFile,
    Storage,
    Where,
    typed,
)
from engine.cli.output import emit

_NO_VERDICT = (
    "No verdict where a trial did not finish. A branch has none of your untracked files: commit or "
    "ignore those that it needs."
)


def compare(
    spec: SpecFile,
    refs: Annotated[
        list[str] | None,
        Argument(
            metavar="[BASELINE [CANDIDATE]...]",
            help="Branches, tags or commits. [default candidate: the working tree]",
        ),
    ] = None,
    as_json: AsJson = False,
    exit_code: Annotated[
        bool, Option("--exit-code", help="Exits with 3 unless all are better.")
    ] = False,
    history: Annotated[
        bool, Option("--history", help="Lists every answer, and measures the total gain.")
    ] = False,
    same_data: Annotated[
        bool, Option("--same-data", help="Vouches that no changed file is data.")
    ] = False,
    output: Output = None,
    profile: Profile = None,
    sets: Sets = None,
    where: Where = None,
    inline: Inline = False,
    local: Local = False,
    cluster: Cluster = None,
    address: Address = None,
    storage: Storage = None,
    data_root: DataRoot = None,
) -> None:
    """Says whether a change of the code helped, from as few runs as that takes.

    Example: engine compare spec.yaml main

    It judges the working tree, or each CANDIDATE, against BASELINE on the spec's objective, which
    must be a validation metric. It takes no search and ignores the spec's `seeds`. Its intervals
    cover seeds, and not test examples.

    The verdict is `better` or `worse` if the interval of the difference leaves out 0. It is
    `equivalent` if no trial reads what changed, if three seeds give the very same scores, or if the
    interval lies within `report.margin`. Otherwise it is `undecided`. The error rate of 5% covers
    all the candidates and cells of one command.

    A candidate is judged after 1, 2, 3, 5 and 8 runs, and dropped as soon as it is not promising.
    The baseline's runs are reused, and asking again gives the same answer. Runs that all score the
    same count as one, so a lucky seed in the code wins nothing. A candidate that you keep was
    chosen partly for its luck, so as the next baseline it trains on fresh seeds.

    Untracked files are part of your edit. Files that git ignores, and the data root, are the same
    on both sides.

    It refuses an edit of the objective, of how metrics are read, or of a file that may be data,
    which is any but code and settings. Commit such a change by itself, or add `--same-data` if the
    file is the idea, as a prompt may be. It cannot see that your script now computes its metric in
    another way.

    `--history` lists every candidate with its commit, diff, verdict and cost. It then trains the
    first baseline and your present files on fresh seeds. Report that total, and never the sum of
    the kept differences. With `-o history.html` it writes a page with a figure.

    `--json` prints `verdict`, `diff`, `low`, `high`, `p`, `seeds`, `trained`, `baseline`,
    `candidate`, `cell`, `commit`, `objective`, `sd`, `runs`, `seconds`, `changes` and `notes`.
    Several answers are listed under `comparisons`, and `--history` adds `total`. If a trial did not
    finish, its candidate has no verdict and the exit code is 1.
    """
    from engine.api import comparing
    from engine.api.status import describe_failures
    from engine.cluster import RESUME, Detached
    from engine.cluster.place import choose_place
    from engine.driver.request import Request
    from engine.driver.watcher import Watcher
    from engine.method import InputError
    from engine.tables.history import answer_lines, fields_of, history_lines, history_page

    if history and refs:
        raise InputError("--history goes without a baseline.")
    suffixes = ("", ".txt", ".json", *[".html"] * history)
    if output and output.suffix not in suffixes:
        raise InputError(f"-o takes a file that ends in {' or '.join(suffixes[1:])}.")
    as_json = as_json or bool(output and output.suffix == ".json")
    request = Request(spec, profile, sets or (), where or (), storage, data_root, inline=inline)
    flags = typed(
        local=local, cluster=cluster, storage=storage, address=address, data_root=data_root
    )
    request = replace(request, same_data=same_data, place_flags=flags)
    place, watcher = choose_place(local, cluster, address), Watcher()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        with redirect_stdout(sys.stderr):  # a method's prints are not the answer
            told = comparing.history(place, request, watcher) if history else None
            outcome = None if told else comparing.compare(place, request, refs or [], watcher)
    except KeyboardInterrupt as cause:
        watcher.notice(str(cause) if isinstance(cause, Detached) else f"Interrupted. {RESUME}")
        raise typer.Exit(130) from None
    if told:
        name, every, totals = told
        asked = [fields_of(one) for one in every if not one.is_total]
        if as_json:
            emit(json.dumps({"comparisons": asked, "total": [*map(fields_of, totals)]}), output)
        elif output and output.suffix == ".html":
            emit(history_page(name, every), output)
        else:
            emit("\n".join(history_lines(every, totals)), output)
        return
    assert outcome and outcome.snapshot
    if answers := outcome.comparisons:
        each = [*map(fields_of, answers)]
        is_one = outcome.complete and not each[1:]
        whole = each[0] if is_one else {"comparisons": each, "trained": outcome.counts.trained}
        emit(json.dumps(whole) if as_json else "\n".join(answer_lines(answers)), output)
    if not outcome.complete:
        causes = describe_failures(outcome.snapshot) or ["A limit of the spec's stopped it."]
        watcher.notice("\n".join([_NO_VERDICT, *filter(None, causes)]))
        raise typer.Exit(1)
    raise typer.Exit(3 * (exit_code and any(one.verdict != "better" for one in answers)))
