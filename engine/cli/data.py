"""`engine data check`, `engine data upload` and `engine data import`."""

import sys
from importlib.metadata import entry_points
from pathlib import Path
from typing import Annotated, Any

import typer
from typer.core import TyperGroup

from engine.cli.options import Cluster, DataRoot, Profile, Sets, SpecFile, Where


class _Importers(TyperGroup):
    """A command for each `engine.importers` entry point, loaded only when it is asked for."""

    def list_commands(self, ctx: Any) -> list[str]:
        return sorted(entry_points(group="engine.importers").names)

    def get_command(self, ctx: Any, cmd_name: str) -> Any:
        for point in entry_points(group="engine.importers", name=cmd_name):
            importer = typer.Typer(add_completion=False, rich_markup_mode=None)
            importer.command(cmd_name)(point.load())
            return typer.main.get_command(importer)
        return None


app = typer.Typer(
    help="Describes, uploads and converts data sets.\n\n"
    "Example: engine data check ablations/table3.yaml",
    no_args_is_help=True,
)
app.add_typer(
    typer.Typer(
        cls=_Importers,
        help="Converts another tool's output.\n\nExample: engine data import alphapose --help",
        no_args_is_help=True,
    ),
    name="import",
)


@app.command()
def check(
    spec: SpecFile,
    profile: Profile = None,
    sets: Sets = None,
    where: Where = None,
    data_root: DataRoot = None,
) -> None:
    """Describes a spec's data as the engine reads it.

    Example: engine data check ablations/table3.yaml --where dataset=Market-1501

    It prints what the method's `describe()` gives, and trains nothing. For a table, that is the
    rows in each split, the classes, the features and the skipped columns, with warnings of leaks,
    near-duplicates across the split and rare classes. For re-ID data, it is the counts, what was
    skipped, and anything that would spoil the scores.
    """
    from engine.api.data import describe_data
    from engine.driver.request import Request

    described = describe_data(Request(spec, profile, sets or (), where or (), data_root=data_root))
    for title, description in described.items():
        print(title)
        for name, fact in description.facts.items():
            print(f"  {name}: {_words(fact)}")
        for warning in description.warnings:
            print(f"Warning: {warning}", file=sys.stderr)


@app.command()
def upload(
    folder: Annotated[Path, typer.Argument(metavar="FOLDER", help="A data set's folder.")],
    to: Annotated[
        str | None,
        typer.Option(metavar="URI", help="The data root. [default: the cluster's, or ENGINE_DATA]"),
    ] = None,
    cluster: Cluster = None,
) -> None:
    """Puts a folder in a bucket as one archive, which nodes fetch when they need it.

    Example: engine data upload data/MARS

    The folder `X` becomes `X.zip` in the data root. Specs do not change, and a trial has the same
    key as with the unpacked folder. An archive as it was published needs no upload through engine:
    copy it there. It stands for the folder of its name, and may be a `.zip`, `.tar`, `.tar.gz`,
    `.tgz`, `.tar.bz2` or `.tar.xz`.

    A node fetches a data set once, when its first trial needs it, and that time counts towards
    `resources.timeout`. Copies lie in `~/.cache/engine/data`, or under `XDG_CACHE_HOME`. Unpacking
    needs room for the archive and its files, and an old copy stays until you delete it.
    """
    from engine.api.data import upload_data
    from engine.cluster.place import choose_place

    print(upload_data(folder, to, choose_place(cluster=cluster)))


def _words(fact: Any) -> str:
    if isinstance(fact, dict):
        parts = (
            f"{k} ({_words(v)})" if isinstance(v, dict) else f"{k} {_words(v)}"
            for k, v in fact.items()
        )
        return ", ".join(parts) or "none"
    if isinstance(fact, list | tuple):
        return ", ".join(map(_words, fact)) or "none"
    return f"{fact:,}" if type(fact) is int else str(fact)
