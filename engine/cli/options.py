"""Arguments that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

SweepName = Annotated[str, Argument(metavar="SWEEP", help="A sweep's name, or its spec file.")]
SpecFile = Annotated[Path, Argument(metavar="SPEC", help="A spec file.")]
Profile = Annotated[str | None, Option(metavar="NAME", help="One of the spec's profiles.")]
Sets = Annotated[
    list[str] | None,
    Option("--set", metavar="KEY=VALUE", help="Overlays the spec, such as config.epochs=20."),
]
Where = Annotated[
    list[str] | None,
    Option(metavar="AXIS=VALUE", help="Only these cells, such as noise.rate=0.4 or variant=PL."),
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
    Option(metavar="FILE", help="A file for `ray up`. [default: ./cluster.yaml, once filled in]"),
]
Address = Annotated[
    str | None,
    Option("--address", metavar="ADDRESS", help="A running Ray cluster. [default: RAY_ADDRESS]"),
]
DataRoot = Annotated[
    Path | None,
    Option(
        metavar="FOLDER", help="What data.path is relative to. [default: ENGINE_DATA or ./data]"
    ),
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Writes to a file.")]
