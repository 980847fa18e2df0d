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
        metavar="PATH|URI", help="Where results are stored. [default: ENGINE_STORAGE or ./runs]"
    ),
]
DataRoot = Annotated[
    Path | None,
    Option(
        metavar="FOLDER", help="What data.path is relative to. [default: ENGINE_DATA or ./data]"
    ),
]
Output = Annotated[Path | None, Option("--output", "-o", metavar="FILE", help="Writes to a file.")]
