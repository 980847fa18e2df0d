"""A stand-in for a network disk. It caches as an NFS client does, but it is FUSE and not NFS."""

import os
import shutil
import subprocess
from contextlib import contextmanager

import pytest

from tests.processes import wait_until


@contextmanager
def mounted(folder, at):
    """One machine's view of `folder`, which forgets no name, miss or size while a test lasts."""
    if not shutil.which("bindfs"):
        pytest.skip("bindfs is not installed: run .ci/install-services")
    for path in (folder, at):
        path.mkdir(exist_ok=True)
    caches = "negative_timeout=900,entry_timeout=900,attr_timeout=900"
    command = ["bindfs", "-f", "--no-allow-other", "-o", caches, folder, at]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as bindfs:
        try:
            wait_until(lambda: os.path.ismount(at) or bindfs.poll() is not None)
            if bindfs.poll() is not None:
                pytest.skip(f"FUSE is unavailable: {bindfs.stderr.read()}")
            yield at
        finally:
            bindfs.terminate()  # which unmounts it
