"""The `engine` command: argument parsing and terminal output.

Commands import what they use when they run, so that `engine --help` is instant.
"""

import gc
import os
import re
import sys
from typing import Annotated

import typer

from engine import _NEEDS_WSL
from engine.api.garbage import seldom_collecting
from engine.cli import (
    best,
    check,
    compare,
    data,
    outputs,
    report,
    revisit,
    start,
    status,
    stop,
    store,
    sweep,
    trials,
    ui,
    wait,
)

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
app.command()(sweep.sweep)
app.command()(compare.compare)
app.command()(wait.wait)
app.command()(status.status)
app.command()(stop.stop)
app.command()(report.report)
app.command()(best.best)
app.command()(outputs.outputs)
app.command()(trials.explain)
app.command()(trials.logs)
app.command()(trials.files)
app.command()(revisit.eval)
app.command()(revisit.tag)
app.command()(revisit.export)
app.command()(ui.ui)
app.command()(start.init)
app.command()(start.methods)
app.command()(start.schema)
app.command()(check.check)
app.add_typer(data.app, name="data")
app.add_typer(store.app, name="store")


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        print(f"engine {version('engine')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Prints engine's version."
        ),
    ] = False,
) -> None:
    """Turns a YAML file into an ablation table.

    Example: engine sweep ablations/single_teacher.yaml --profile demo

    Standard output holds only a command's result. Progress and errors go to standard error.

    The exit code is 0 when the work is done. It is 1 when trials failed or were left undone, or
    when the store or the cluster failed. It is 2 for bad input or a doubt that you must answer, and
    130 after Ctrl-C.

    SWEEP is a sweep's name, `NAME@TAG` for a frozen table, or a spec file with the `--profile` and
    `--set` that it was swept with.

    The store is `./runs`, or `./runs/engine` if `./runs` holds files of yours. Another folder or
    bucket must be new, empty or a store. Everyone who uses a store shares its trials. A sweep's
    name belongs to the first person who used it, known by `ENGINE_OWNER` or else by user name.

    On Windows, engine needs WSL.
    """


def main() -> None:
    if sys.platform == "win32":
        sys.exit(f"error: {_NEEDS_WSL}")
    # On a descriptor of its own, so that a sweep can send descriptor 2 to its log.
    sys.stderr = os.fdopen(os.dup(2), "w", buffering=1, errors="backslashreplace")
    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    with seldom_collecting():
        try:
            run(sys.argv[1:])
        finally:
            gc.freeze()  # or Python would search all that was imported for garbage as it exits


def run(words: list[str]) -> None:
    """Raises `SystemExit`, whose code is 2 for bad input."""
    try:
        app(words, prog_name="engine")
    except Exception as error:
        from engine.cluster import ClusterError
        from engine.method import InputError
        from engine.store import StoreError

        if not isinstance(error, InputError | StoreError | ClusterError):
            raise
        print(re.sub(r"(?m)^(?!  )", "error: ", str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
