"""`engine ui`."""

import signal
from contextlib import suppress
from typing import Annotated

from typer import Argument, Option

from engine.cli.options import Cluster, Local, Profile, Sets, Storage, stored_sweeps


def ui(
    sweep: Annotated[
        str | None,
        Argument(help="A sweep's name or spec file. [default: all]", autocompletion=stored_sweeps),
    ] = None,
    port: Annotated[int, Option(min=1, max=65535, help="The port on this machine.")] = 5000,
    opens: Annotated[bool, Option("--open/--no-open", help="Opens it in a browser.")] = True,
    profile: Profile = None,
    sets: Sets = None,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Serves MLflow's UI on the stored results, and opens a sweep's cells there.

    Example: engine ui table3-demo --port 5001

    It works while a sweep trains. MLflow only mirrors the store, so this first fills a new database
    or catches up an old one. A sweep is an experiment, a cell is a parent run, and its trials are
    that run's children.

    Of its links, Runs has the cells, best first. Side by side has up to 100 cells with the settings
    that differ. Trials has the curves, Searches the suggestions, and Report the table in each
    format.

    MLflow's lists show a curve's last point, which need not be the table's value. So sort by a
    trial's `result/NAME`, a cell's `mean/NAME` or a suggestion's `search/OBJECTIVE`. A cell's means
    have seven digits there, and `engine report` has them in full.

    It listens on 127.0.0.1. To see it from another machine, start it under `ssh -t -L
    5000:127.0.0.1:5000 HOST`. On Linux, except WSL, it answers only you and root. While a cluster's
    head is up, it opens a tunnel to the MLflow there instead, which this machine's other users can
    reach too.

    On a network disk, no sweep writes MLflow's database, since SQLite's locks cannot be trusted
    there. This command works on a local copy, and saves it back with your notes a few seconds after
    a change and when it ends. It also logs the models of `log_models`, so start it in the project's
    folder. Notes in a second `engine ui` on that store are not kept. If another program writes
    `mlflow.db` meanwhile, the copy is saved beside it.
    """
    from engine.api.lookup import sweep_name
    from engine.api.ui import show
    from engine.cluster.place import choose_place
    from engine.driver.watcher import Watcher

    name = None if sweep is None else sweep_name(sweep, profile, sets or ())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        show(choose_place(local, cluster), storage, name, port, opens, Watcher().notice)
