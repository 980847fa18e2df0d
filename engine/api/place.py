"""Where a command runs, and which store it uses."""

import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from engine.method import InputError
from engine.method.version import STORE_MARKER
from engine.runtime.cluster import NoAnswer
from engine.runtime.cluster.file import DEFAULT_FILE, ClusterFile, read_cluster
from engine.store import Store, open_store
from engine.store.files import redact

if TYPE_CHECKING:
    from engine.runtime.cluster.jobs import Jobs


@dataclass(frozen=True)
class Place:
    """With neither a `file` nor an `address`, this machine."""

    file: ClusterFile | None = None
    """It gives the default store, and the cluster unless there is an `address`."""
    address: str | None = None

    @property
    def is_local(self) -> bool:
        return self.file is None and self.address is None

    @property
    def cluster(self) -> ClusterFile | None:
        """The file of the cluster that sweeps run on."""
        return None if self.address else self.file

    def __str__(self) -> str:
        if self.cluster:
            return f"the cluster {self.cluster.name} ({self.cluster.path})"
        return redact(f"the cluster at {self.address}") if self.address else "this machine"

    def storage(self, given: str | Path | None) -> str:
        named = given or os.environ.get("ENGINE_STORAGE") or (self.file and self.file.storage)
        return str(named or "runs")

    def mlflow(self, storage: str | Path | None) -> str | None:
        """The cluster file's MLflow, which mirrors that file's store and no other."""
        if self.file and self.file.storage in (None, self.storage(storage)):
            return self.file.mlflow
        return None

    def no_answer(self, cause: NoAnswer) -> InputError:
        file = self.cluster.path if self.cluster else "FILE"
        return InputError(
            redact(
                f"the head of {self} does not answer ({cause}). Start it with `ray up {file}`, or "
                "use this machine with --local."
            )
        )

    @contextmanager
    def jobs(self) -> "Iterator[Jobs]":
        """Raises `NoAnswer`."""
        from engine.runtime.cluster.head import login_of
        from engine.runtime.cluster.jobs import DASHBOARD_PORT, Jobs, jobs_at
        from engine.runtime.cluster.ssh import tunnel

        if self.cluster is None:
            assert self.address is not None
            yield jobs_at(self.address)
            return
        with tunnel(login_of(self.cluster), DASHBOARD_PORT) as port:
            try:
                jobs = Jobs(f"http://127.0.0.1:{port}")
            except NoAnswer:
                raise NoAnswer("the machine is up, but Ray is not running on it") from None
            yield jobs


def choose_place(
    local: bool = False, cluster: str | Path | None = None, address: str | None = None
) -> Place:
    """With none of them: `RAY_ADDRESS`, else a filled-in `./cluster.yaml`, else this machine."""
    if sum(map(bool, (local, cluster, address))) > 1:
        raise InputError("give only one of --local, --cluster and --address.")
    if cluster:
        file = read_cluster(Path(cluster))
        if file.unfilled:
            raise InputError(f"fill in the placeholders at {', '.join(file.unfilled)}.")
        return Place(file)
    address = address or os.environ.get("RAY_ADDRESS") or None
    if local or address == "local":
        return Place()
    default = read_cluster(DEFAULT_FILE) if DEFAULT_FILE.is_file() else None
    return Place(None if default is None or default.unfilled else default, address)


def find_store(storage: str | Path | None, place: Place | None = None) -> Store:
    """The store to read results from. A folder that only the cluster has is read over SSH."""
    place = place or choose_place()
    uri = place.storage(storage)
    if place.file is None or not lies_on_cluster(storage, place):
        return open_store(uri)
    from engine.runtime.cluster.copy import copy_store
    from engine.runtime.cluster.head import login_of

    try:
        copy = copy_store(login_of(place.file), uri)
    except NoAnswer as cause:
        raise Place(place.file).no_answer(cause) from None
    open_store(copy.uri)  # it checks the format
    return copy


def lies_on_cluster(storage: str | Path | None, place: Place) -> bool:
    """Whether the store is a folder of the cluster file's machines that this one does not have."""
    uri = place.storage(storage)
    if place.file is None:
        return False
    if uri.startswith("~/"):
        return True
    return uri.startswith("/") and not os.path.exists(Path(uri, STORE_MARKER))  # noqa: PTH110


def tracking_uri_on(place: Place, storage: str | None) -> str | None:
    """The MLflow that the head writes to, if this machine or the cluster's file names one."""
    from engine.runtime.cluster.jobs import LOOPBACK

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
    from engine.runtime.cluster.head import login_of
    from engine.runtime.cluster.jobs import LOOPBACK
    from engine.runtime.cluster.ssh import tunnel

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
            except NoAnswer:
                stack.close()
                tunnelled = False
        if uri:
            os.environ["MLFLOW_TRACKING_URI"] = uri
            stack.callback(os.environ.pop, "MLFLOW_TRACKING_URI")
        yield tunnelled


def _require_answer(port: int) -> None:
    from http.client import HTTPConnection, HTTPException

    connection = HTTPConnection("127.0.0.1", port, timeout=10)
    try:
        connection.request("GET", "/health")
        connection.getresponse()
    except (OSError, HTTPException) as error:
        raise NoAnswer(str(error)) from None
    finally:
        connection.close()
