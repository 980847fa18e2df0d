"""Every use of what Ray keeps private. Each has a test, to run before Ray's bound is raised."""

import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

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


def take_upload(uri: str) -> bytes | None:
    """Reads what was uploaded to the head's memory as `uri`, and removes it."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]  # it has no stub

    client = GcsClient(address=os.environ["RAY_ADDRESS"])
    content = client.internal_kv_get(uri.encode(), namespace=None)
    client.internal_kv_del(uri.encode(), False, namespace=None)
    return None if content is None else bytes(content)


def autoscaler_config() -> tuple[dict[str, Any], float]:
    """The config of the autoscaler that runs on this machine, and when it started."""
    from ruamel.yaml import YAML

    for process in psutil.process_iter():
        with suppress(psutil.Error, OSError):
            words = process.cmdline()
            if any(word.endswith("monitor.py") for word in words):
                for word in words:
                    if word.startswith(_OPTION):
                        file = Path(word.removeprefix(_OPTION)).expanduser()
                        return dict(YAML(typ="safe").load(file)), process.create_time()
    return {}, 0


def unplaced_groups() -> dict[str, list[Mapping[str, float]]]:
    """This job's placement groups that have no place yet, and what their workers ask for."""
    import ray
    from ray._private.state import state
    from ray.core.generated import gcs_pb2

    Group = gcs_pb2.PlacementGroupTableData  # type: ignore[attr-defined]  # made at import
    # `ray.util.placement_group_table` does not say which job a group belongs to.
    job = ray.get_runtime_context().get_job_id()
    groups = map(Group.FromString, state._connect_and_get_accessor().get_placement_group_table())
    return {
        group.placement_group_id.hex(): [dict(bundle.unit_resources) for bundle in group.bundles]
        for group in groups
        if group.creator_job_id.hex() == job and group.state in (Group.PENDING, Group.RESCHEDULING)
    }
