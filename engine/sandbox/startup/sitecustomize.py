"""Joins the trial's watch in a child process, then runs the `sitecustomize` that this hides."""

import os
import sys

if __name__ == "sitecustomize" and sys.version_info >= (3, 7):
    import importlib.machinery

    import engine_command
    import engine_watch

    sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
    engine_watch.join()
    engine_command.join()
    spec = importlib.machinery.PathFinder.find_spec(__name__)
    if spec and spec.loader:
        from importlib.util import module_from_spec

        sys.modules[__name__] = module_from_spec(spec)
        spec.loader.exec_module(sys.modules[__name__])
