"""torch's compiler, which the first optimizer imports, and which takes as long as torch itself.

It is the one module that a preloader imports sooner than the script would. That is only for a
script that never compiles, and changes nothing of where an import looks. This runs under any Python
from 3.7.
"""

from __future__ import annotations

import atexit
import os
import signal
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

MODULE = "torch._dynamo"
USED, UNSETTLED = "compiler-used", "unsettled"
"""Files in the command's folder. The second says that the script has made such a change."""

_CHANGES = ("os.putenv", "os.unsetenv", "os.chdir")
"""A change of sys.path has no event of its own, and is looked for at every other."""


def look_on(folder: str, is_early: bool) -> None:
    """In a fork. If the compiler `is_early`, a change ends the command, which then starts again."""
    if "torch" not in sys.modules or sys.version_info < (3, 9):  # it has not all of the events
        return
    if MODULE in sys.modules and not is_early:  # the script's own imports have brought it
        return
    paths, variables = list(sys.path), os.environ._data  # type: ignore[attr-defined]

    def leave(name: str) -> None:
        os.close(os.open(os.path.join(folder, name), os.O_CREAT | os.O_WRONLY, 0o600))

    def unsettle(*_: object, **__: object) -> None:
        paths.clear()
        leave(UNSETTLED)
        if is_early:
            os.killpg(0, signal.SIGKILL)

    def hear(event: str, arguments: tuple[Any, ...]) -> None:
        if event in _CHANGES:
            is_same = event == "os.putenv" and variables.get(arguments[0]) == arguments[1]
        else:
            is_same = sys.path == paths or sys.path == paths[1:]  # before the script's folder joins
        if is_same or not paths:
            return
        spec = getattr(sys.modules.get(MODULE), "__spec__", None)
        if not getattr(spec, "_initializing", False):
            unsettle()

    def end() -> None:
        hear("", ())
        paths.clear()  # Python itself empties sys.path as it ends
        if MODULE in sys.modules:
            leave(USED)

    if is_early:  # what it compiles would depend on what the script had patched before its import
        vars(sys.modules[MODULE])["optimize"] = unsettle
    sys.addaudithook(hear)
    atexit.register(end)
