"""Keeping a machine's other users out of `engine ui`. Linux tells whose each connection is."""

import os
import socket
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

_TABLES = {Path("/proc/net/tcp"): "", Path("/proc/net/tcp6"): "::ffff:"}
"""Each with what it puts before an IPv4 address."""
_ESTABLISHED = "01"
"""In other states, a socket that its process has closed is listed as root's."""
_REFUSAL = b"This `engine ui` answers only the user who started it. Start your own, with --port.\n"

Address = tuple[str, int]
App = Callable[[Any, Any, Any], Awaitable[None]]


def for_own_user(app: App) -> App:
    """Root comes in too, since it can read the store anyway."""
    if not _can_tell():
        return app

    async def guarded(scope: Any, receive: Any, send: Any) -> None:
        if scope["type"] == "lifespan" or _is_own(scope["client"], scope["server"]):
            await app(scope, receive, send)
        elif scope["type"] == "http":
            await send({"type": "http.response.start", "status": 403, "headers": []})
            await send({"type": "http.response.body", "body": _REFUSAL})

    return guarded


def user_of(client: Address, server: Address) -> int | None:
    """Of the client's end of an open connection within this machine."""
    for table, prefix in [*_TABLES.items()] * 2:  # a table that changes while read may skip a row
        wanted = [_as_listed(prefix + host, port) for host, port in (client, server)]
        with suppress(FileNotFoundError), table.open() as rows:
            for fields in map(str.split, rows):
                if fields[1:4] == [*wanted, _ESTABLISHED]:
                    return int(fields[7])
    return None


def _is_own(client: Address | None, server: Address) -> bool:
    return client is not None and user_of(client, server) in (os.geteuid(), 0)


def _can_tell() -> bool:
    """Under WSL the browser's end is Windows's, and may be in no table."""
    return os.access(next(iter(_TABLES)), os.R_OK) and "microsoft" not in os.uname().release.lower()


def _as_listed(host: str, port: int) -> str:
    packed = socket.inet_pton(socket.AF_INET6 if ":" in host else socket.AF_INET, host)
    words = (int.from_bytes(packed[i : i + 4], sys.byteorder) for i in range(0, len(packed), 4))
    return "".join(f"{word:08X}" for word in words) + f":{port:04X}"
