"""commands.md, from the Typer app."""

import inspect
import re
from collections.abc import Iterator
from textwrap import dedent
from typing import Any

import typer

from docs.reference.generator.markdown import described, document, fenced, link, summary, table
from engine.cli import app

_EXAMPLE = "Example:"


def page() -> str:
    (_, root), *commands = _walk("engine", typer.main.get_command(app))
    rows = [(link(name), summary(one.help)) for name, one in commands if not _is_group(one)]
    blocks = [*_about("engine", root), table(["Command", "Does"], rows)]
    for name, command in commands:
        blocks += [f"## {name}", fenced("text", _usage(name, command)), *_about(name, command)]
    return document("Commands", blocks)


def _is_group(command: Any) -> bool:
    return hasattr(command, "list_commands")


def _walk(name: str, command: Any) -> Iterator[tuple[str, Any]]:
    yield name, command
    for word in command.list_commands(None) if _is_group(command) else ():
        if not (inner := command.get_command(None, word)).hidden:
            yield from _walk(f"{name} {word}", inner)


def _usage(name: str, command: Any) -> str:
    if _is_group(command):
        return f"{name} COMMAND"
    arguments = [p for p in command.params if p.param_type_name == "argument"]
    words = [_typed(one) if one.required else f"[{_typed(one)}]" for one in arguments]
    return " ".join([name, *words, *["[OPTIONS]"] * (arguments != command.params)])


def _about(name: str, command: Any) -> Iterator[str]:
    text = described(name, inspect.cleandoc(command.help or ""))
    yield from map(_paragraph, text.split("\n\n"))
    shown = (p for p in command.params if not p.hidden and (p.help or p.opts[0].startswith("-")))
    rows = [(f"`{_typed(one)}`", _meaning(name, one)) for one in shown]
    yield table(["Argument or option", "Meaning"], rows)


def _paragraph(text: str) -> str:
    """Click keeps the lines of a paragraph that starts with a backspace, and so does a page."""
    if text.startswith("\b"):
        return fenced("text", dedent(text.removeprefix("\b").strip("\n")))
    if text.startswith(_EXAMPLE):
        lines = (line.removeprefix(_EXAMPLE).strip() for line in text.splitlines())
        return fenced("console", "\n".join(filter(None, lines)))
    return text


def _typed(parameter: Any) -> str:
    """As it is written on a command line."""
    value = parameter.metavar or parameter.name.upper()
    if parameter.param_type_name == "argument":
        return value.strip("[].") + "..." * (parameter.nargs == -1)
    flags = ", ".join([*parameter.opts, *parameter.secondary_opts])
    return flags if parameter.is_flag else f"{flags} {value}"


def _meaning(command: str, parameter: Any) -> str:
    text = described(f"{command} {parameter.opts[0]}", parameter.help)
    text = re.sub(r"\[default: (.*)\]$", r"Default: \1.", text)
    if parameter.required and parameter.param_type_name == "option":
        return f"{text} Required."
    has_default = parameter.default not in (None, False, "") and "Default: " not in text
    return f"{text} Default: `{parameter.default}`." if has_default else text
