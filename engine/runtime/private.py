"""Every use of what Ray keeps private. Each has a test, to run before Ray's bound is raised."""

import os
import re
import socket
import ssl
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple
from urllib.parse import urlsplit

import psutil

from engine.method import InputError
from engine.runtime import LOOPBACK, ClusterError, NoAnswer
from engine.store.files import redact

if TYPE_CHECKING:
    from ray.job_submission import JobSubmissionClient

# Ray gives a job the PATH that it was started with, on which its own Python need not be.
RUN_RAYS_PYTHON = r"""raylet=$(sed -n 's/^PPid:\s*//p' /proc/$PPID/status)
python=$(tr '\0' '\n' </proc/$raylet/cmdline | sed -n 's/^--python_worker_command=\(\S*\).*/\1/p')
[ -x "$python" ] || python=python
exec "$python" -P "$@"
"""

# JobSubmissionClient would also connect, to an address that is the head's loopback.
PRINT_DASHBOARD = (
    "import sys; from ray.dashboard.utils import get_address_for_submission_client as find; "
    "print(find(sys.argv[1]))"
)

_OPTION = "--autoscaling-config="

_REFUSED = re.compile(
    r"Failed to launch \S+ node(?:s|\(s\)) of type (\S+?)[:.] (?:Node Launch Exception )?(.*)"
)
_LAUNCHED = re.compile(r"(?:Launched \d+ nodes of|Launching \d+ nodes,) type (\S+)\.$")
_MOVED = re.compile(r"instance (?:\w+->)?(\w+) \(id=([^,]+), type=([^,]*), .*?\): (.*)")
_COMMAND = re.compile(r"-- \(\d+/\d+\) (.*)")
_FAILED_STAGE = re.compile(r"NodeUpdater: \S+ (.* commands) failed")
_RAYS_OWN = re.compile(
    r"\d{4}-\d\d-\d\d \d\d:|Shared connection to|Connection to|bash: (cannot|no) "
)
_COLOUR = re.compile(r"\x1b\[[\d;?]*[A-Za-z]")
_MOST_BYTES = 2**23
_REQUEST_SECONDS = 120
_WRAPPERS = ("requests", "urllib3")


def job_client(url: str, token: str | None, seconds: float) -> "JobSubmissionClient":
    """It raises engine's errors. Ray's own has no time limit, and sends loopback to a proxy."""
    from ray.exceptions import AuthenticationError
    from ray.job_submission import JobSubmissionClient

    parts, trusted = urlsplit(url), ssl.get_default_verify_paths()
    # With an Authorization header, even an empty one, Ray looks for no token of its own.
    header = "X-Ray-Authorization" if "@" in parts.netloc else "Authorization"
    headers = {"Authorization": None, header: token and f"Bearer {token}"}
    options: dict[str, Any] = {
        "allow_redirects": False,  # they would take the token and the order along
        "auth": None if "@" in parts.netloc else lambda request: request,  # and not ~/.netrc's
        "proxies": {"no_proxy": parts.hostname} if parts.hostname in LOOPBACK else None,
    }

    class Client(JobSubmissionClient):
        def _do_request(self, method: str, endpoint: str, **body: Any) -> Any:
            limit = _REQUEST_SECONDS if self._server_ray_version else seconds
            try:
                return super()._do_request(method, endpoint, timeout=limit, **options, **body)
            except AuthenticationError:
                if self._headers.pop(header, None):  # a cluster without tokens refuses any
                    return self._do_request(method, endpoint, **body)
                raise InputError(
                    "the cluster refuses this machine's Ray token, or there is none. Copy "
                    "~/.ray/auth_token from the machine that started it, or set RAY_AUTH_TOKEN."
                ) from None
            except OSError as error:
                cause: BaseException = error
                while cause.__context__ and type(cause).__module__.startswith(_WRAPPERS):
                    cause = cause.__context__
                raise NoAnswer(redact(str(cause))[:200]) from None

        def _raise_error(self, r: Any) -> None:
            cause = "".join(r.text.strip().splitlines()[-1:])[:300]
            asked = f"{r.request.method} {r.request.path_url}"
            raise ClusterError(redact(f"the head refused {asked} ({r.status_code}): {cause}"))

    return Client(url, headers=headers, verify=trusted.cafile or trusted.capath or True)


def ray_version_of(jobs: "JobSubmissionClient") -> str:
    return str(jobs._server_ray_version)


def upload(jobs: "JobSubmissionClient", content: bytes) -> str:
    """Puts `content` in the head's memory, and returns its URI. Ray uploads only from files."""
    name = f"_ray_pkg_{uuid.uuid4().hex}.zip"
    answer = jobs._do_request("PUT", f"/api/packages/gcs/{name}", data=content)
    if answer.status_code != 200:
        jobs._raise_error(answer)
    jobs._package_exists(f"gcs://{name}")  # Ray now drops it once it is unused
    return f"gcs://{name}"


def take_upload(uri: str) -> bytes | None:
    """Reads what was uploaded to the head's memory as `uri`, and removes it."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]  # it has no stub

    client = GcsClient(address=os.environ["RAY_ADDRESS"])
    content = client.internal_kv_get(uri.encode(), namespace=None)
    client.internal_kv_del(uri.encode(), False, namespace=None)
    return None if content is None else bytes(content)


def node_records() -> list[Any]:
    """The head's record of each node. `ray.nodes` leaves out the resources of a dead one."""
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    return list(internal_kv_get_gcs_client().get_all_node_info().values())


def cluster_state(address: str) -> Any:
    """What Ray tells an autoscaler: its nodes, and the requests that it has no room for."""
    from ray.autoscaler.v2.sdk import get_cluster_resource_state

    with _asking(address) as client:
        return get_cluster_resource_state(client)


def leave_cluster(address: str, nodes: list[bytes]) -> None:
    """Or else the head would take some seconds to miss them."""
    with _asking(address) as client:
        client.drain_nodes(nodes, 5)


@contextmanager
def _asking(address: str) -> Iterator[Any]:
    """Ray's client would wait for a head that is gone, and then end this process."""
    from ray._common.network_utils import parse_address

    host, port = parse_address(address) or ("", "0")
    socket.create_connection((host, int(port)), 10).close()
    try:
        yield _client(address)
    except Exception as error:
        raise OSError(str(error)) from None


@cache
def _client(address: str) -> Any:
    from ray._raylet import GcsClient  # type: ignore[attr-defined]

    return GcsClient(address=address)


def autoscaler_config() -> tuple[dict[str, Any], float]:
    """The config of the autoscaler of this Ray, if it runs here, and when it started."""
    from ruamel.yaml import YAML

    ours = f"--logs-dir={_log_folder()}"
    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            words = process.cmdline()
            if ours in words and any(word.endswith("monitor.py") for word in words):
                for word in words:
                    if word.startswith(_OPTION):
                        file = Path(word.removeprefix(_OPTION)).expanduser()
                        return dict(YAML(typ="safe").load(file)), process.create_time()
    return {}, 0


def found_no_room(error: Exception) -> bool:
    """Whether Ray Train failed only because its workers did not start in time."""
    from ray.train.v2._internal.exceptions import WorkerGroupStartupTimeoutError

    return isinstance(getattr(error, "controller_failure", None), WorkerGroupStartupTimeoutError)


class Event(NamedTuple):
    kind: Literal["refused", "launched", "starting", "joined", "setup failed", "other"]
    node_type: str
    detail: str = ""
    node: str = ""


class AutoscalerLog:
    """What the autoscaler on this machine does. Ray must be connected.

    Its status says that a launch failed, but drops the cloud's error and omits failed setups.
    """

    def __init__(self) -> None:
        self.folder = _log_folder()
        self._read = 0

    def news(self) -> Iterator[Event]:
        lines, self._read = _lines(self.folder / "monitor.log", self._read)
        for line in lines:
            if found := _MOVED.search(line):
                state, node, node_type, detail = found.groups()
                if state in ("RAY_INSTALL_FAILED", "ALLOCATION_TIMEOUT"):
                    late = detail.startswith("timeout")
                    cause = (
                        f"it did not join in time ({detail})" if late else self._failed_command()
                    )
                    yield Event("setup failed", node_type, cause or detail, node)
                elif state in ("ALLOCATED", "RAY_INSTALLING"):
                    yield Event("starting", node_type, node=node)
                else:
                    yield Event(
                        "joined" if state == "RAY_RUNNING" else "other", node_type, "", node
                    )
            elif found := _REFUSED.search(line):
                yield Event("refused", found[1], re.sub(r"^\(([\w.]+)\)", r"\1", found[2]))
            elif found := _LAUNCHED.search(line):
                yield Event("launched", found[1])

    def _failed_command(self) -> str:
        """The last stage that failed, and the last line printed before. Nodes share the file."""
        failed = printed = ""
        for line in _lines(self.folder / "monitor.out", 0)[0]:
            line = _COLOUR.sub("", line).strip()
            if found := _FAILED_STAGE.search(line):
                failed = f"one of its {found[1].lower()} failed"
                failed += f', after printing "{printed}"' if printed else ""
            elif _COMMAND.search(line):
                printed = ""
            elif line and not _RAYS_OWN.match(line):
                printed = line
        return failed


def _log_folder() -> Path:
    import ray

    here = ray.get_runtime_context().get_node_id()
    socket = next(node["RayletSocketName"] for node in ray.nodes() if node["NodeID"] == here)
    return Path(socket).parent.parent / "logs"


def _lines(file: Path, start: int) -> tuple[list[str], int]:
    """The whole lines from byte `start` on, and where they end."""
    try:
        with file.open("rb") as log:
            size = log.seek(0, os.SEEK_END)
            start = log.seek(max(start if start <= size else 0, size - _MOST_BYTES))  # it rotates
            content = log.read()
    except FileNotFoundError:
        return [], 0
    end = content.rfind(b"\n") + 1
    return content[:end].decode(errors="replace").splitlines(), start + end
