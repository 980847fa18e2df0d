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
    """
    from engine.api.lookup import sweep_name
    from engine.api.ui import show
    from engine.cluster.place import choose_place
    from engine.driver.watcher import Watcher

    name = None if sweep is None else sweep_name(sweep, profile, sets or ())
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        show(choose_place(local, cluster), storage, name, port, opens, Watcher().notice)
