"""The Ray job that drives a sweep on a cluster's head."""

import json
import os
import signal
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pydantic import TypeAdapter

from engine.cluster import ClusterError
from engine.cluster.messages import Order
from engine.cluster.relay import Relay
from engine.driver.sweep import Outcome, run_sweep
from engine.method import InputError
from engine.method.shipped import FOLDER, enter_shipment
from engine.runtime.private import take_upload
from engine.runtime.versions import mismatch, own_versions

HEAD_FOLDER = "~/engine-runs"
"""Where the head keeps logs, and MLflow if it has no server, when the store is a bucket."""

_JOB_LOG = os.dup(1)  # standard output goes to the sweep's log while Ray runs


def main(order_uri: str) -> int:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, {signal.SIGINT, signal.SIGTERM})
    relay = Relay(_write)
    return relay.carry_out(lambda: _carry_out(order_uri, relay))


def _carry_out(order_uri: str, relay: Relay) -> Outcome:
    if (content := take_upload(order_uri)) is None:
        raise ClusterError("the job took so long to start that Ray dropped its order.")
    given = json.loads(content)
    ours = own_versions(given["sources"])
    if problem := mismatch(given["versions"], "this machine", ours, "the head"):
        raise InputError(problem)
    order = TypeAdapter(Order).validate_python(given)
    _require_shared_folder(order)
    os.environ.update(order.environment)
    os.environ.setdefault("ENGINE_LOCAL_FOLDER", str(Path(HEAD_FOLDER).expanduser()))
    enter_shipment()
    # Relative paths then mean here what they meant to the user.
    folder = Path(FOLDER + order.folder)
    folder.mkdir(parents=True, exist_ok=True)
    os.chdir(folder)
    data_root = order.request.data_root or os.environ.get("ENGINE_DATA") or order.default_data_root
    request = replace(order.request, data_root=data_root, address=os.environ["RAY_ADDRESS"])
    return run_sweep(request, relay)


def _require_shared_folder(order: Order) -> None:
    with suppress(OSError):
        if order.shared_inode is None or Path(order.folder).stat().st_ino == order.shared_inode:
            return
    raise InputError(
        f"the store {order.request.storage} is a folder of this machine, which the head does not "
        "see. Give --storage a bucket, or the full path of a folder that every node mounts."
    )


def _write(line: bytes) -> None:
    while line:
        line = line[os.write(_JOB_LOG, line) :]


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
