"""Peak memory and time of one upload to a bucket, and of one download, by the file's size.

python -m benchmarks.transfers [MB ...]

The bucket is SeaweedFS on this machine, which .ci/install-services installs.
"""

import os
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

from engine.store import Store
from tests.cluster import services


def transfer(uri: str, verb: str, file: Path, size: int) -> tuple[int, float]:
    store = Store(uri)
    before, began = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss, time.monotonic()
    if verb == "upload":
        store.upload(file, "file")
    else:
        store.download({"file": (size, file)})
    grown = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before
    return grown // 1024, time.monotonic() - began


def main(sizes: list[int]) -> None:
    os.environ.update(services.S3_ENVIRONMENT)
    with tempfile.TemporaryDirectory() as folder, services.s3_server(Path(folder)) as port:
        uri, file = services.s3_uri("transfers", port), Path(folder, "file")
        for size in sizes:
            with file.open("wb") as opened:
                opened.truncate(size * 2**20)
            for verb in ("upload", "download"):
                with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                    grown, seconds = pool.submit(transfer, uri, verb, file, size * 2**20).result()
                print(f"{verb} of {size} MB: {grown} MB more at the peak, {seconds:.1f} s")


if __name__ == "__main__":
    main([int(word) for word in sys.argv[1:]] or [200, 800])
