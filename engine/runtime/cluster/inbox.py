"""A job's end of `Jobs.upload`."""

import os

from engine.runtime.cluster import ClusterError


def take_upload(uri: str) -> bytes:
    """Reads what was uploaded as `uri`, and removes it from the head's memory."""
    from ray._raylet import GcsClient  # type: ignore[attr-defined]  # it has no stub

    client = GcsClient(address=os.environ["RAY_ADDRESS"])
    content = client.internal_kv_get(uri.encode(), namespace=None)
    if content is None:
        raise ClusterError("the job took so long to start that Ray dropped its order.")
    client.internal_kv_del(uri.encode(), False, namespace=None)
    return bytes(content)
