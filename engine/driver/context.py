"""What a sweep's trials are told about their surroundings."""

import os
import sys
from pathlib import Path

from engine.method.shipped import as_users
from engine.project.snapshot import Project
from engine.spec import Sweep
from engine.store import Store
from engine.worker.task import Context
from engine.worker.warm import loaded_libraries

CHECKPOINT_SECONDS = 120


def context_of(sweep: Sweep, store: Store, project: Project) -> Context:
    passed = sweep.options.pass_env or []
    if unset := [name for name in passed if name not in os.environ]:
        raise sweep.spec.whole["pass_env"].error(
            f"pass_env names {', '.join(unset)}, which is not set. Export it, or take it out."
        )
    return Context(
        store,
        sweep.data_root,
        float(os.environ.get("ENGINE_CHECKPOINT_SECONDS", CHECKPOINT_SECONDS)),
        import_paths=[as_users(str(Path(path).absolute())) for path in sys.path],
        preload=loaded_libraries(),
        environment=sweep.environment,
        timeout=sweep.resources.timeout,
        project=project,
        secrets={name: os.environ[name] for name in passed},
    )
