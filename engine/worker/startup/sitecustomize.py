"""Starts the trial's watch in a child process, then runs the `sitecustomize` that this hides."""

import importlib.machinery
import os
import sys

if __name__ == "sitecustomize":
    import engine_command
    import engine_watch

    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    engine_watch.join()
    engine_command.join()
    if (hidden := importlib.machinery.PathFinder.find_spec(__name__)) and hidden.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module_from_spec(hidden)
        hidden.loader.exec_module(sys.modules[__name__])
