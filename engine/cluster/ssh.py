"""Tunnels to a head, and commands on it."""

import select
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from engine.cluster import ANSWER_SECONDS, NoAnswer
from engine.method import InputError

SSH_FAILED = 255

_READY = b"engine-tunnel-ready"


@dataclass(frozen=True)
class Login:
    host: str
    user: str
    key: Path | None
    options: Sequence[str] = ()

    def ssh(self) -> list[str]:
        """The command, short of the host."""
        options = [
            *self.options,
            "BatchMode=yes",
            "StrictHostKeyChecking=accept-new",
            f"ConnectTimeout={ANSWER_SECONDS}",
            "ServerAliveInterval=10",
            "ExitOnForwardFailure=yes",
            "ControlPath=none",  # a shared connection would keep the tunnel after this ends
            "LogLevel=ERROR",
        ]
        identity = ["-i", str(self.key), "-o", "IdentitiesOnly=yes"] if self.key else []
        return ["ssh", "-l", self.user, *identity, *(w for o in options for w in ("-o", o))]


@contextmanager
def tunnel(login: Login, remote_port: int, port: int | None = None) -> Iterator[int]:
    """A port of this machine that leads to `remote_port` on the head's loopback."""
    if port is None:
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
    forward = ["-L", f"127.0.0.1:{port}:127.0.0.1:{remote_port}"]
    # `cat` ends when its input closes, so the tunnel ends with this process, even a killed one.
    command = [*login.ssh(), *forward, "--", login.host, f"echo {_READY.decode()}; exec cat"]
    with tempfile.TemporaryFile() as errors:
        try:
            process = subprocess.Popen(
                command,
                bufsize=0,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=errors,
                start_new_session=True,
            )
        except FileNotFoundError:
            raise InputError("reaching a cluster needs `ssh`, which is not installed.") from None
        with process:
            try:
                if not _becomes_ready(process):
                    errors.seek(0)
                    raise NoAnswer(gist(errors.read()) or f"nothing came in {ANSWER_SECONDS} s")
                yield port
            finally:
                process.kill()


def gist(errors: bytes) -> str:
    return " ".join(errors.decode(errors="replace").split())[-300:].rstrip(".")


def _becomes_ready(process: "subprocess.Popen[bytes]") -> bool:
    assert process.stdout is not None
    deadline, said = time.monotonic() + ANSWER_SECONDS, b""
    while _READY not in said:  # a login script may print first
        if not select.select([process.stdout], [], [], max(0, deadline - time.monotonic()))[0]:
            return False
        if not (more := process.stdout.read(4096)):
            return False
        said += more
    return True
