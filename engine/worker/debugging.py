"""What `--debug` adds to a trial's process."""

import os
import pdb
import pickle
import sys
import traceback
from contextlib import suppress
from importlib.machinery import SourceFileLoader
from typing import Any

from engine.method.shipped import as_users


def name_code_as_users() -> None:
    """It runs from the trial's copy, but a debugger's breakpoints are in the user's own files."""
    compile_source: Any = SourceFileLoader.source_to_code

    def source_to_code(loader: Any, data: Any, path: Any, *more: Any, **options: Any) -> Any:
        return compile_source(loader, data, as_users(os.fspath(path)), *more, **options)

    SourceFileLoader.source_to_code = source_to_code  # type: ignore[assignment]


def examined(error: BaseException) -> BaseException:
    """After a post-mortem, if there is a terminal: a copy that the driver can raise."""
    text = as_users("".join(traceback.format_exception(error)))
    if os.isatty(0):
        print(text, file=sys.stderr)
        pdb.post_mortem(error.__traceback__)
    copy: BaseException = RuntimeError(f"{type(error).__name__}: {error}")
    if type(error).__module__.partition(".")[0] in ("builtins", "engine"):
        with suppress(Exception):
            copy = pickle.loads(pickle.dumps(error))
    copy.add_note(f"\nIn the trial's process:\n{text}")
    return copy
