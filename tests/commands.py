"""The command line's tree."""

import typer

from engine.cli import app


def _walk(command, words):
    yield words, command
    for name in command.list_commands(None) if hasattr(command, "list_commands") else ():
        yield from _walk(command.get_command(None, name), (*words, name))


COMMANDS = dict(_walk(typer.main.get_command(app), ()))


def flags_of(words):
    return sorted(flag for param in COMMANDS[words].params for flag in param.opts if flag[0] == "-")
