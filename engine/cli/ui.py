"""`engine ui`."""

from typing import Annotated

from typer import Option

from engine.cli.options import Storage


def ui(
    port: Annotated[int, Option(min=1, max=65535, help="The port on this machine.")] = 5000,
    storage: Storage = None,
) -> None:
    """Serves MLflow's UI on the stored results.

    Example: engine ui --port 5001
    """
    from engine.api.ui import serve
    from engine.api.watcher import Watcher
    from engine.store import open_store

    serve(open_store(storage), port, Watcher())
