"""A worker's job: a node of Ray, until it is idle, Slurm ends it, or the head is gone."""

import os
import signal
import sys
import time
from contextlib import suppress

from engine.cluster import ENDINGS

IDLE_SECONDS = 30
_LOST_LOOKS = 5


def main(address: str, cpus: str, gpus: str, name: str) -> int:
    from engine.cluster import slurm
    from engine.runtime.elastic import own_node
    from engine.worker import eviction

    job, patience = (
        os.environ["SLURM_JOB_ID"],
        float(os.getenv("ENGINE_IDLE_SECONDS", IDLE_SECONDS)),
    )
    with own_node(address, cpus, gpus, job) as node:
        held, changed_at, needed_at, lost = None, time.time(), time.time(), 0
        while lost < _LOST_LOOKS and time.time() < needed_at + patience:
            if node.has_ended():
                return 1
            if signal.sigtimedwait(ENDINGS, 1):
                break
            try:
                seen, lost = node.look(), 0
            except OSError:
                lost, needed_at = lost + 1, time.time()
                continue
            if held != (held := seen.held.get(job)):
                changed_at = time.time()
            # Tune keeps an actor after its task. One that has had none is still starting.
            is_starting = held is None or (any(held) and eviction.last_task() < changed_at)
            if seen.waiting or is_starting or eviction.is_busy():
                needed_at = time.time()
        if lost >= _LOST_LOOKS:
            with suppress(slurm.SlurmError):
                slurm.cancel(slurm.queued(name), "--state=PENDING")
        eviction.announce()
        deadline = time.time() + (IDLE_SECONDS if lost else slurm.WARNING_SECONDS)
        while eviction.is_busy() and time.time() < deadline and not node.has_ended():
            time.sleep(0.3)
    return 0


if __name__ == "__main__":
    # Ray's processes inherit this, and so outlive Slurm's SIGTERM while their trials save.
    signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
    sys.exit(main(*sys.argv[1:]))
