"""`engine init`, `methods` and `schema`: help with writing specs."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument

from engine.cli.options import Output
from engine.cli.output import emit


def init(folder: Annotated[Path, Argument(metavar="[DIR]", help="The folder.")] = Path()) -> None:
    """Copies the shipped specs, examples and cluster files into a folder. It overwrites nothing.

    Example: engine init my-study

    They include the JSON Schema of specs, and `SKILL.md`, which teaches `engine compare` to a
    coding agent. The cluster files are set to send this installation of engine to their nodes.
    """
    from engine.api import starter

    written, kept = starter.init(folder)
    for file in kept:
        print(f"Kept your {file}, which differs from the shipped one.", file=sys.stderr)
    print(f"Wrote {len(written)} files to {folder.absolute()}. From there, try:", file=sys.stderr)
    print("  engine sweep examples/digits.yaml", file=sys.stderr)


def _installed(incomplete: str) -> list[str]:
    from importlib.metadata import entry_points

    names = entry_points(group="engine.methods").names
    return sorted(name for name in names if name.startswith(incomplete))


def methods(
    name: Annotated[
        str | None,
        Argument(help="A method's name, or file.py:function.", autocompletion=_installed),
    ] = None,
) -> None:
    """Lists the methods, or one method's keys with their defaults and meanings.

    Example: engine methods jocot

    The list has the built-in methods, and those that a package offers under the entry point
    `engine.methods`. A key's meaning is its field's docstring.
    """
    from engine.api.reference import describe_method, list_methods

    print(describe_method(name) if name else list_methods())


def schema(output: Output = None) -> None:
    """Prints the JSON Schema of specs, for editors.

    Example: engine schema -o spec.schema.json

    An editor with a YAML language server completes and checks a spec that starts with `#
    yaml-language-server: $schema=spec.schema.json`. The schema leaves `config` open, since its keys
    depend on the method.
    """
    from engine.api.reference import spec_schema

    emit(spec_schema(), output)
