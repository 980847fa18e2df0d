"""`engine ui`."""

from typing import Annotated

from typer import Option

from engine.cli.options import Cluster, Local, Storage


def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The port on this machine.")] = 5000,
    storage: Storage = None,
    local: Local = False,
    cluster: Cluster = None,
) -> None:
    """Serves MLflow's UI on the stored results.

    Example: engine ui --port 5001
    """
    from engine.api.ui import show
    from engine.cluster.place import choose_place
    from engine.driver.watcher import Watcher

    show(choose_place(local, cluster), storage, port, Watcher())
