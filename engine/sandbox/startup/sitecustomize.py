"""Joins the trial's watch in a child process, then runs the `sitecustomize` that this hides."""

import os
import sys

if __name__ == "sitecustomize":
    channel = os.environ.pop("ENGINE_PRELOADER", None)
    is_fork = False
    try:
        if sys.version_info >= (3, 7):  # noqa: UP036
            import importlib.machinery

            import engine_command
            import engine_watch

            if channel:
                import engine_forks

            sys.path[:] = [path for path in sys.path if path != os.path.dirname(__file__)]
            engine_watch.join()
            engine_command.join()
            preloader = engine_forks.Preloader(int(channel)) if channel else None
            spec = importlib.machinery.PathFinder.find_spec(__name__)
            if spec and spec.loader:
                from importlib.util import module_from_spec

                sys.modules[__name__] = module_from_spec(spec)
                spec.loader.exec_module(sys.modules[__name__])
            if preloader:
                preloader.serve()
                is_fork = True
    finally:
        if channel and not is_fork:  # or it would run the script, with no arguments
            os._exit(1)
