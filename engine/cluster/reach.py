"""Reaching a cluster's head: its Jobs API, its store and its MLflow."""

import os
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from engine.cluster import ANSWER_SECONDS, LOOPBACK, NoAnswer
from engine.cluster.copy import copy_store
from engine.cluster.file import ClusterFile
from engine.cluster.head import SomeoneElses, login_of
from engine.cluster.place import Place
from engine.cluster.ssh import tunnel
from engine.method import InputError
from engine.runtime.connect import ray_environment
from engine.runtime.private import PRINT_DASHBOARD, job_client
from engine.store import Store, open_store
from engine.store.files import redact

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient as Jobs

DASHBOARD_PORT = 8265


@contextmanager
def jobs_of(place: Place) -> Iterator["Jobs"]:
    """Raises `NoAnswer`."""
    if place.cluster is None:
        assert place.address is not None
        yield jobs_at(place.address)
        return
    with tunnel(login_of(place.cluster), DASHBOARD_PORT) as port:
        try:
            jobs = jobs_at(f"http://127.0.0.1:{port}")
        except NoAnswer:
            raise NoAnswer("the machine is up, but Ray is not running on it") from None
        yield jobs


def jobs_at(address: str) -> "Jobs":
    """`address` is the dashboard's, or any that `ray.init` takes. Raises `NoAnswer`."""
    if not address.isprintable() or " " in address:
        raise InputError(redact(f"{address!r} is not an address."))
    try:
        parts = urlsplit(address if "://" in address else f"//{address}")
        host, port = parts.hostname, parts.port
    except ValueError as error:
        raise InputError(redact(f"{address} is not an address: {error}.")) from None
    if parts.scheme in ("http", "https"):
        return _client(parts.geturl())
    deadline = time.monotonic() + ANSWER_SECONDS
    if not parts.scheme and address != "auto":
        try:
            return _client(f"http://{address}" + ("" if port else f":{DASHBOARD_PORT}"))
        except NoAnswer as error:
            if not port or port == DASHBOARD_PORT or "refused" in str(error):
                raise
    found = urlsplit(_ask_ray(address, deadline - time.monotonic()))
    if address != "auto" and found.hostname in LOOPBACK:  # the head's loopback, not this machine's
        found = found._replace(netloc=f"{host}:{found.port}")
    return _client(found.geturl(), max(5, deadline - time.monotonic()))


def _client(url: str, seconds: float = ANSWER_SECONDS) -> "Jobs":
    with ray_environment(RAY_API_SERVER_ADDRESS=url):  # Ray prefers variables to its argument
        try:
            return job_client(url, _token(), seconds)
        except InputError:
            raise
        except (RuntimeError, OSError, ValueError, KeyError, TypeError):
            raise NoAnswer("what answers there is not Ray's dashboard") from None


def _ask_ray(address: str, seconds: float) -> str:
    """In another process, since Ray would try for minutes."""
    environment = os.environ | {"RAY_API_SERVER_ADDRESS": address}
    command = [sys.executable, "-P", "-c", PRINT_DASHBOARD, address]
    try:
        done = subprocess.run(
            command, env=environment, capture_output=True, text=True, timeout=max(0, seconds)
        )
    except subprocess.TimeoutExpired:
        raise NoAnswer(f"nothing came in {ANSWER_SECONDS} s") from None
    if done.returncode:
        raise NoAnswer("".join(done.stderr.strip().splitlines()[-1:])[:300].rstrip("."))
    return done.stdout.split()[-1]


def _token() -> str | None:
    """Ray would keep the first that it reads, even a wrong one, for as long as a notebook runs."""
    if token := os.environ.get("RAY_AUTH_TOKEN", "").strip():
        return token
    try:
        file = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token")
        return file.expanduser().read_text().strip() or None
    except OSError:
        return None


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
