"""Reaching a cluster's head: its Jobs API, its store and its MLflow."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from urllib.parse import urlsplit

from engine.cluster import NoAnswer
from engine.cluster.copy import copy_store
from engine.cluster.file import ClusterFile
from engine.cluster.head import SomeoneElses, login_of
from engine.cluster.jobs import DASHBOARD_PORT, LOOPBACK, Jobs, jobs_at
from engine.cluster.place import Place
from engine.cluster.ssh import tunnel
from engine.store import Store, open_store


@contextmanager
def jobs_of(place: Place) -> Iterator[Jobs]:
    """Raises `NoAnswer`."""
    if place.cluster is None:
        assert place.address is not None
        yield jobs_at(place.address)
        return
    with tunnel(login_of(place.cluster), DASHBOARD_PORT) as port:
        try:
            jobs = Jobs(f"http://127.0.0.1:{port}")
        except NoAnswer:
            raise NoAnswer("the machine is up, but Ray is not running on it") from None
        yield jobs


def copy_of_store(file: ClusterFile, folder: str) -> Store:
    """A store that is a folder of the cluster's machines, read over SSH."""
    try:
        copy = copy_store(login_of(file), folder)
    except NoAnswer as cause:
        raise Place(file).no_answer(cause) from None
    open_store(copy.uri)  # it checks the format
    return copy


def tracking_uri_on(place: Place, storage: str | None) -> str | None:
    """The MLflow that the head writes to, if this machine or the cluster's file names one."""

    own = os.environ.get("MLFLOW_TRACKING_URI")
    if place.cluster is None:
        return own
    only_here = own and (own.startswith("sqlite:") or urlsplit(own).hostname in LOOPBACK)
    return place.mlflow(storage) if only_here or not own else own


@contextmanager
def cluster_mlflow(
    place: Place, storage: str | Path | None, port: int | None = None
) -> Iterator[bool]:
    """Makes the cluster file's MLflow this process's, unless it has one or the cluster is down.

    Gives whether that took a tunnel, which listens on `port` until the context ends.
    """

    named = place.mlflow(storage)
    if not (place.file and named) or os.environ.get("MLFLOW_TRACKING_URI"):
        yield False
        return
    parts = urlsplit(named)
    uri = named if parts.hostname not in (*LOOPBACK, None) else None
    with ExitStack() as stack:
        if tunnelled := parts.scheme == "http" and parts.hostname in LOOPBACK:
            try:
                here = stack.enter_context(tunnel(login_of(place.file), parts.port or 80, port))
                _require_answer(here)
                uri = f"http://127.0.0.1:{here}{parts.path}"
            except (NoAnswer, SomeoneElses):
                stack.close()
                tunnelled = False
        if uri:
            os.environ["MLFLOW_TRACKING_URI"] = uri
            stack.callback(os.environ.pop, "MLFLOW_TRACKING_URI")
        yield tunnelled


def _require_answer(port: int) -> None:

    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/health")
        connection.getresponse()
    except (OSError, HTTPException) as error:
        raise NoAnswer(str(error)) from None
    finally:
        connection.close()
