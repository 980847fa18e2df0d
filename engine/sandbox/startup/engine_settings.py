"""Ending a command whose parser makes of a setting something else than its cell says.

This runs under any Python from 3.7.
"""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

CELL, CONTRADICTION = "cell.json", "contradiction"


def cell_in(folder: str) -> Any:
    import json

    with open(os.path.join(folder, CELL), encoding="utf-8") as file:
        return json.load(file)


def check_argparse(argparse: Any, folder: str) -> None:
    parse = argparse.ArgumentParser.parse_known_args

    def parse_known_args(parser: Any, args: Any = None, namespace: Any = None) -> Any:
        parsed, rest = parse(parser, args, namespace)
        words = sys.argv[1:] if args is None else [*map(str, args)]
        # A launcher hands the rest on, and a list of the script's own is no command line.
        is_launcher = any(action.nargs == argparse.REMAINDER for action in parser._actions)
        if not is_launcher and {*words} <= {*sys.argv} and (words or not sys.argv[1:]):
            for option, (key, value) in cell_in(folder)["options"].items():
                _compare(parser, parsed, words, option, key, value, folder)
            for option, (key, value) in cell_in(folder)["withheld"].items():
                _compare_withheld(parser, parsed, option, key, value, folder)
        return parsed, rest

    argparse.ArgumentParser.parse_known_args = parse_known_args


def check_click(click: Any, folder: str) -> None:
    parse = click.Command.parse_args

    def parse_args(command: Any, context: Any, args: Any) -> Any:
        rest = parse(command, context, args)
        for option, (key, value) in cell_in(folder)["options"].items():
            is_on = context.params.get(key.replace("-", "_")) is True
            if value is False and is_on and option not in sys.argv:
                cause = f"the script has it on. Use its negative flag, as in `no-{key}: true`."
                _stop(folder, key, value, cause)
        return rest

    click.Command.parse_args = parse_args


def check_literals(folder: str, library: str) -> None:
    """It reads Python's literals, and takes all else for text."""
    for option, (key, value) in cell_in(folder)["options"].items():
        if value is False and f"{option}=false " in " ".join([*sys.argv, ""]).replace(
            " false", "=false"
        ):
            _stop(
                folder, key, value, f'{library} reads the text "false", which is true. {_CAPITAL}'
            )


_CAPITAL = 'Write "False", in quotes, if the script takes that.'


def _compare(
    parser: Any, parsed: Any, words: list[str], option: str, key: str, value: Any, folder: str
) -> None:
    is_passed = any(word.partition("=")[0] == option for word in words)
    spellings = {option} if is_passed else {option, "--" + option[2:].replace("_", "-")}
    action = next((a for a in parser._actions if spellings & {*a.option_strings}), None)
    if action is None and value is False:
        action = next((a for a in parser._actions if a.dest == key.replace("-", "_")), None)
    if action is None or not hasattr(parsed, action.dest):
        return
    got = getattr(parsed, action.dest)
    said = f"the script's parser has {action.dest}={got!r}."
    if value is False and not is_passed:
        is_named = action.dest == key.replace("-", "_") and not key.startswith(("no-", "no_"))
        is_on = got is (True if is_named or action.const is None else action.const)
        if is_on or (is_named and action.nargs != 0 and got and not isinstance(got, str)):
            negative = next(
                (o for o in action.option_strings if o.startswith("--no")), f"--no-{key}"
            )
            advice = f"Use the script's own negative flag, as in `{negative[2:]}: true`."
            _stop(folder, key, value, f"{{args}} passes nothing for that, and {said} {advice}")
    elif isinstance(value, bool) and is_passed:
        is_named = action.dest == key.replace("-", "_")
        is_text = isinstance(got, str) and isinstance(action.default, bool) and not action.choices
        if (isinstance(got, bool) and got != value and (is_named or action.type is bool)) or (
            is_text and not value
        ):
            advice = 'With `type=bool`, only "" is false.' if action.nargs != 0 else ""
            _stop(folder, key, value, f"{said} {advice}")
    elif is_passed and action.type in (list, tuple):
        _stop(folder, key, value, f"{said} `type=list` splits text into its letters.")
    elif is_passed and action.type in (None, int, float, str) and action.nargs is None:
        is_single = isinstance(value, (int, float, str)) and isinstance(got, (int, float, str))
        if is_single and type(action).__name__ == "_StoreAction" and not _is_same(got, value):
            _stop(folder, key, value, f"{said} Another argument may set it too.")


def _compare_withheld(
    parser: Any, parsed: Any, option: str, key: str, value: Any, folder: str
) -> None:
    for action in (action for action in parser._actions if option in action.option_strings):
        got = getattr(parsed, action.dest, value)
        if not _is_same(got, value):
            cause = (
                f"the command does not pass that, and the script's parser has {action.dest}="
                f"{got!r}. Add `{option} {{{key}}}` to the command, or rename a stage's key."
            )
            _stop(folder, key, value, cause)


def _is_same(got: Any, value: Any) -> bool:
    try:
        return str(got) == str(value) or float(got) == float(value)
    except (TypeError, ValueError):
        return False


def _stop(folder: str, key: str, value: Any, cause: str) -> None:
    import json

    with open(os.path.join(folder, CONTRADICTION), "w", encoding="utf-8") as file:
        file.write(f"the cell says {key}: {json.dumps(value)}, but {cause}".strip())
    os._exit(2)
