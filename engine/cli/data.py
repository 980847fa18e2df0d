"""`engine data check` and `engine data import`."""

import sys
from importlib.metadata import entry_points
from typing import Any

import typer
from typer.core import TyperGroup

from engine.cli.options import DataRoot, Profile, Sets, SpecFile, Where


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
    help="Describes and converts data sets.\n\nExample: engine data check ablations/table3.yaml",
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
