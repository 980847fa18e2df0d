"""What a slot's trials print, their children and native code included.

It comes through a pipe: a file would hold secrets, and `echo > /dev/stderr` would empty it.
"""

import os
import select
import threading
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from engine.worker.failures import masked


class Output:
    def __init__(self, secrets: Mapping[str, str], copy: Path | None) -> None:
        """All of it also goes to the file `copy`, or else to this process's standard error."""
        self._source, self.descriptor = os.pipe()
        os.set_blocking(self._source, False)
        self._secrets, self._copy = secrets, copy
        self._heard = bytearray()
        self._lock = threading.Lock()
        self._is_open = True
        threading.Thread(target=self._listen, daemon=True).start()

    def take(self, to_the_end: bool) -> bytes:
        """What has come since the last call. Before the end, what may begin a secret waits."""
        with self._lock:
            self._drain()
            if not self._heard:
                return b""
            text = os.fsencode(masked(self._secrets, os.fsdecode(bytes(self._heard))))
            secrets = () if to_the_end else map(os.fsencode, self._secrets.values())
            starts = (secret[:n] for secret in secrets for n in range(1, len(secret)))
            self._heard = bytearray(max(filter(text.endswith, starts), key=len, default=b""))
            news = text.removesuffix(self._heard)
        if news:
            with suppress(OSError), open(self._copy or os.dup(2), "ab") as copy:  # noqa: PTH123
                copy.write(news)
        return news

    def close(self) -> None:
        self.take(to_the_end=True)
        os.close(self.descriptor)

    def _listen(self) -> None:
        """So that no trial waits on a full pipe while the slot is busy with the store."""
        waiting = select.poll()
        waiting.register(self._source, select.POLLIN)
        while self._is_open:
            waiting.poll()
            with self._lock:
                self._drain()
        os.close(self._source)

    def _drain(self) -> None:
        with suppress(BlockingIOError):
            for _ in range(64 * self._is_open):  # a trial may print without a pause
                if not (part := os.read(self._source, 2**16)):
                    self._is_open = False
                    return
                self._heard += part
