"""A process that waits for its standard input to close, then kills those that bear its mark.

Some of Ray's processes outlive a killed driver, and `ray stop` would end other people's too.
"""

import sys
import time
from contextlib import suppress

import psutil

MARK = "ENGINE_RAY_INSTANCE"


def kill_marked(mark: str) -> int:
    killed = 0
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get(MARK) == mark:
                process.kill()
                killed += 1
    return killed


if __name__ == "__main__":
    sys.stdin.read()
    for _ in range(50):  # one may have been starting another
        if not kill_marked(sys.argv[1]):
            break
        time.sleep(0.1)
