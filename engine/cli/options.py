"""Arguments that several commands share."""

import os
from pathlib import Path
from typing import Annotated

from typer import Argument, Option


def stored_sweeps(incomplete: str) -> list[str]:
    """For the shell's completion, which has no time to ask a cluster or a bucket."""
    from engine.store import Store
    from engine.store.files import default_storage
    from engine.store.sweeps import sweep_names
    from engine.store.tags import tag_names

    folder = os.environ.get("ENGINE_STORAGE") or str(default_storage())
    names = [] if "://" in folder else [*sweep_names(Store(folder)), *tag_names(Store(folder))]
    return [name for name in names if name.startswith(incomplete)]


def typed(**options: str | Path | bool | None) -> list[str]:
    """The words that give these options to another command."""
    words = []
    for name, value in options.items():
        flag = f"--{name.replace('_', '-')}"
        words += [] if not value else [flag] if value is True else [flag, str(value)]
    return words


SweepName = Annotated[
    str,
    Argument(
        metavar="SWEEP",
        help="A sweep's name, NAME@TAG, or its spec file.",
        autocompletion=stored_sweeps,
    ),
]
SpecFile = Annotated[Path, Argument(metavar="SPEC", help="A spec file.")]
Profile = Annotated[
    str | None,
    Option(metavar="NAME", help="One of the spec's profiles. The sweep's name gains -NAME."),
]
Sets = Annotated[
    list[str] | None,
    Option(
        "--set",
        metavar="KEY=VALUE",
        help="Overlays the spec, such as config.epochs=20. Changing a config adds a digest to "
        "the sweep's name, unless you set name too.",
    ),
]
Where = Annotated[
    list[str] | None,
    Option(
        metavar="AXIS=VALUE",
        help="Only these cells, such as noise.rate=0.4 or variant=PL. An axis given twice "
        "means either value.",
    ),
]
Storage = Annotated[
    str | None,
    Option(
        metavar="PATH|URI",
        help="Where results are stored. [default: ENGINE_STORAGE, the cluster's store or ./runs]",
    ),
]
Local = Annotated[bool, Option("--local", help="Uses this machine, whatever ./cluster.yaml says.")]
Cluster = Annotated[
    Path | None,
    Option(
        metavar="FILE",
        help="A file for `ray up`, or for Slurm. [default: ./cluster.yaml, once filled in]",
    ),
]
Address = Annotated[
    str | None,
    Option(
        "--address",
        metavar="ADDRESS",
        help="A running Ray cluster, by its dashboard's URL or its own address. [default: "
        "RAY_ADDRESS]",
    ),
]
DataRoot = Annotated[
    str | None,
    Option(
        metavar="PATH|URI", help="What data.path is relative to. [default: ENGINE_DATA or ./data]"
    ),
]
AsJson = Annotated[bool, Option("--json", help="Prints one JSON object.")]
Inline = Annotated[
    bool, Option("--inline", help="Trains on this machine without Ray, and so starts sooner.")
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Writes to a file.")]
