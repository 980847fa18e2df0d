"""The process that drives a detached sweep, by itself or as the head of Slurm's jobs."""

import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from engine.cluster import ENDINGS


def main(folder: Path, after: str) -> int:
    """`after` is the job of the head whose place it takes."""
    from engine.cluster.detaching import Order
    from engine.cluster.launch import launch_in
    from engine.cluster.relay import Relay
    from engine.driver.sweep import Outcome, run_sweep
    from engine.project.frozen import thaw

    sys.stdin.read()
    order, launch = Order.take(), launch_in(folder)
    relay = Relay(launch.append)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's `&` has it ignored

    def sweep(address: str | None = None) -> Outcome:
        frozen = thaw(launch.frozen.read_bytes())
        return run_sweep(replace(order.request, address=address), relay, frozen=frozen)

    if order.slurm:
        from engine.cluster.slurm_head import Head

        code = relay.carry_out(lambda: Head(launch, order, relay).lead(sweep, after))
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, ENDINGS)
        threading.Thread(target=_await_stop, args=[lambda: launch.is_stopped], daemon=True).start()
        code = relay.carry_out(sweep)
    if launch.ending():
        launch.frozen.unlink()
    return code


def _await_stop(is_stopped: Callable[[], bool]) -> None:
    """By a file, since it may be asked on another login node."""
    while not is_stopped():
        time.sleep(1)
    os.kill(os.getpid(), signal.SIGINT)


if __name__ == "__main__":
    # Before an import starts a thread. Ray and Tune would put their own handlers in place of any.
    signal.pthread_sigmask(signal.SIG_BLOCK, ENDINGS)
    sys.exit(main(Path(sys.argv[1]), sys.argv[2]))
