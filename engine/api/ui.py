"""`ui`: MLflow's UI on a store's results."""

import os
import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, suppress
from functools import partial

from engine.api.lookup import find_store
from engine.cluster import ClusterError
from engine.cluster.place import Place
from engine.cluster.reach import cluster_mlflow
from engine.method import InputError, nearest
from engine.store import Store, StoreError
from engine.store.claims import live_drivers
from engine.store.sweeps import folder_of, sweep_names
from engine.tracking.database import tracking_uri
from engine.tracking.passes import Mirrored, SweepMirror, mend_after_kill
from engine.tracking.server import address, is_server, links_at, listen, serve, store_for_turns
from engine.tracking.working_copy import network_file, working_copy

_LOOK_SECONDS = 4

Notice = Callable[[str], None]


def show(
    place: Place, storage: str | None, sweep: str | None, port: int, opens: bool, notice: Notice
) -> None:
    """The MLflow on the cluster's head while that is up, and else one of this machine's own."""
    store = find_store(storage, place)
    names = sweep_names(store)
    if sweep is not None and sweep not in names:
        raise InputError(f"there is no sweep {sweep!r} in {store}. {nearest(sweep, names)}")
    with ExitStack() as stack:
        tunnelled = stack.enter_context(cluster_mlflow(place, storage, port))
        if not names and "MLFLOW_TRACKING_URI" not in os.environ:
            raise InputError(
                f"there are no sweeps in {store}. Run `engine sweep` first, or give --storage."
            )
        listener = None if is_server(tracking_uri(store)) else stack.enter_context(listen(port))
        turns = store_for_turns(store) if names else None
        if names and turns is None:
            notice(f"You cannot write to {store}, so its MLflow is shown as it is.")
        written = None
        if file := network_file(tracking_uri(store)):
            _end_tidily(stack)
            uri = stack.enter_context(working_copy(file, turns, notice))
            os.environ["MLFLOW_TRACKING_URI"], written = uri, _written(store)
        mirrored = _catch_up(store, turns, names, notice) if turns else {}
        first = _print_links(address(tracking_uri(store), port), mirrored, sweep)
        # Without a display, Python would start a text browser in this terminal.
        screens = ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")
        if opens and (sys.platform != "linux" or any(map(os.environ.get, screens))):
            threading.Thread(target=webbrowser.open, args=[first], daemon=bool(listener)).start()
        if listener:
            if turns:
                fresh = partial(find_store, storage, place)
                threading.Thread(target=_follow, args=[fresh, turns, written], daemon=True).start()
            notice("MLflow is starting. Ctrl-C stops it.")
            serve(tracking_uri(store), listener)
        elif tunnelled:
            notice(f"That is a tunnel to the MLflow of {place}. Ctrl-C closes it.")
            threading.Event().wait()


def _end_tidily(stack: ExitStack) -> None:
    """A closed terminal or a `kill` then counts as Ctrl-C, so that the database is saved."""

    def terminate(*_: object) -> None:
        """uvicorn hears SIGTERM itself, and swallows an interrupt that is raised in a request."""
        signal.raise_signal(signal.SIGTERM)

    handlers: dict[int, Callable[..., object]] = {
        signal.SIGHUP: terminate,
        signal.SIGTERM: signal.default_int_handler,
    }
    for number, handler in handlers.items():
        if signal.getsignal(number) == signal.SIG_DFL:
            stack.callback(signal.signal, number, signal.signal(number, handler))


def _written(store: Store) -> dict[str, int]:
    """When each sweep's record was last written."""
    return {n: store.info(f"{folder_of(n)}/sweep.json").mtime_ns for n in sweep_names(store)}


def _catch_up(
    store: Store, turns: Store, names: Sequence[str], notice: Notice
) -> dict[str, Mirrored]:
    mirrored = {name: SweepMirror(store, name, turns).sync(final=True) for name in names}
    mend_after_kill(store)
    for warning in dict.fromkeys(text for one in mirrored.values() for text in one.warnings):
        notice(warning)
    return mirrored


def _print_links(base: str, mirrored: Mapping[str, Mirrored], sweep: str | None) -> str:
    """All of one sweep's links, or the first of each sweep's. Returns the one to open."""
    by_sweep = {name: links_at(base, one) for name, one in mirrored.items()}
    own = by_sweep.get(sweep or next(iter(by_sweep), "")) if sweep or len(by_sweep) == 1 else None
    links = own or {name: found["Runs"] for name, found in by_sweep.items() if found}
    print("\n".join([base, *(f"{name}: {link}" for name, link in links.items())]), flush=True)
    return own["Runs"] if own else base


def _follow(fresh_store: Callable[[], Store], turns: Store, written: dict[str, int] | None) -> None:
    """Keeps up with sweeps that are driven on other machines, and so write to their own MLflow.

    With `written`, no driver writes to this MLflow. So it follows this machine's sweeps too, and
    those that began and ended between two looks.
    """

    def driven_elsewhere() -> set[str]:
        time.sleep(_LOOK_SECONDS)
        store = fresh_store()
        drivers = [d for d in live_drivers(store) if d.sweep]
        if written is None:
            return {d.sweep for d in drivers if not d.is_here}
        news = dict(_written(store).items() - written.items())
        written.update(news)
        return {d.sweep for d in drivers} | news.keys()

    while True:
        with suppress(StoreError, ClusterError, InputError):
            if not (names := driven_elsewhere()):
                time.sleep(3 * _LOOK_SECONDS if written is None else 0)
                continue
            store, mirrors = fresh_store(), dict[str, SweepMirror]()
            while names or mirrors:
                for name in names:
                    mirrors.setdefault(name, SweepMirror(store, name, turns)).keep_up(True)
                for name in mirrors.keys() - names:
                    mirrors.pop(name).sync(final=True)
                names = driven_elsewhere()
