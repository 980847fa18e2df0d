"""A spec's `command:`, `metrics:` and `resume:`."""

import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import PurePath
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from engine.method import InputError, nearest
from engine.method.command import LOGGERS, RULES, STREAMS, Command
from engine.method.template import RESERVED, placeholders, split, split_command
from engine.spec.kinds import Label, Part
from engine.spec.source import Node

Words = str | list[Label]

_Several = BeforeValidator(
    lambda v: [v] if isinstance(v, str) else v, json_schema_input_type=str | list[str] | None
)
_CHOOSE = "metrics.choose."


def is_own_key(key: str) -> bool:
    """Whether a variant with its own command says something of that by it."""
    known = ("from", "pattern", "choose", "runs", "accept")
    return key in ("command", "resume", *(f"metrics.{k}" for k in known)) or key.startswith(_CHOOSE)


class Metrics(Part):
    """Where a command's metrics are read. By default, from what it prints.

    ```yaml
    metrics: {from: "logs/**/metrics.csv"}
    ```

    In lines of text, engine reads JSON objects, pairs such as `name=value`, `name: value` and
    `name value`, and rows of values under a header.

    - `50%` is 50, `98/100` is 98, and `950,000` is 950000. `950 K` and `12ms` are not read.
    - A name takes the words that tell it from others, as in `train_loss` and `val_loss`.
      `best acc: 3` is `best_acc`.

    Each value of the objective is a step. Other values join it by their `epoch` or `step` number,
    or else by the order in which the script prints them. One that comes only after training joins
    whichever step is the result. Without an objective, each metric's result is its last value.

    Where a value that the table or a search needs has two readings, the sweep stops with exit
    code 2. It prints each reading with the `choose`, `runs` or `accept` that picks it. Answering
    trains nothing. `engine explain` shows the line that each number came from.
    """

    source: str = Field("stdout", alias="from")
    """`stdout`, `stderr`, `tensorboard`, `mlflow`, `wandb`, or a file in the trial's folder.

    - `tensorboard` reads the scalars in the event files that the trial writes in its folder.
    - `mlflow` reads what the script logs, unless it sets a tracking URI of its own.
    - `wandb` reads `wandb.log` and the run's summary, with no account or network. `wandb.config`
      has the cell's settings.
    - A `.csv` or `.tsv` file has a header, and a row for each step.
    - A `.json` file has a list of objects, an object of lists, or one object of numbers.
    - Any other file is read line by line, as `stdout` is.

    A path may have placeholders, `*` and `**`. A file of that name that came with the project is
    removed from the trial's folder first, so old numbers are never read. Sources are read while the
    command runs, so append to a file if every step counts. Prefer a logger to a progress bar, which
    rounds.
    """
    pattern: Annotated[list[str] | None, _Several] = None
    r"""A regular expression, or a list of them. Each named group is a metric.

    ```yaml
    metrics: {pattern: 'train loss (?P<train_loss>\S+), val loss (?P<val_loss>\S+)'}
    ```

    They replace the default rules, unless `default` is among them. They are for lines of text, and
    not for loggers, CSV or JSON files.
    """
    choose: dict[str, Annotated[list[str], _Several]] | None = None
    """A metric to the words that choose among its readings, as a doubt offers them.

    ```yaml
    metrics: {choose: {test_acc: before}}
    ```
    """
    runs: Literal["first", "last", "mean", "all"] | None = None
    """Which counts, where one log holds several whole runs, such as folds.

    `mean` is their mean, and `all` joins them as one curve.
    """
    accept: Annotated[list[Literal["traceback", "short"]] | None, _Several] = None
    """What is no sign of a crash: a traceback, or fewer steps than `length`."""


def read_command(given: Mapping[str, Node]) -> Command:
    """`given` has keys that are its own. The command that it returns has no settings yet."""
    given = {key: node for key, node in given.items() if node.value is not None}
    command = Command(_words(given, "command", split_command))
    if "resume" in given:
        command = replace(command, resume=_words(given, "resume", split))
    if node := given.get("metrics.from"):
        command = replace(command, source=_source(node))
    if node := given.get("metrics.pattern"):
        if not command.takes_patterns:
            raise node.error(f"metrics.pattern is for lines of text, and not for {command.source}.")
        command = replace(command, patterns=[_pattern(item) for item in node.items()])
    choose = given["metrics.choose"].mapping() if "metrics.choose" in given else {}
    choose = choose | {
        k.removeprefix(_CHOOSE): v for k, v in given.items() if k.startswith(_CHOOSE)
    }
    runs, accept = given.get("metrics.runs"), given.get("metrics.accept")
    for node, known in ((runs, ("first", "last", "mean", "all")), (accept, ("traceback", "short"))):
        for item in (item for item in (node.items() if node else ()) if item.text not in known):
            raise item.error(f"metrics: {item.text!r} is none of {', '.join(known)}.")
    return replace(
        command,
        choose={k: [item.text for item in v.items()] for k, v in choose.items() if v.value},
        runs=runs.text if runs else None,
        accept=sorted({item.text for item in accept.items()}) if accept else [],
    )


def unreached(key: str, command: Command) -> str:
    if key.partition(".")[0] == "code":
        return (
            f"{key}: a variant of the code is `code: {{ref: BRANCH}}` or `code: {{patch: FILE}}`."
        )
    own = f"{{config.{key}}}" if key in RESERVED else f"{{{key}}}"
    hint = nearest(key, command.named_keys)
    cure = hint if hint.startswith("Did") else f"Add {own} or {{args}} to it."
    return f"{key} reaches no placeholder of `{command.text}`. {cure}"


def _words(given: Mapping[str, Node], key: str, splitter: Callable[[Any], list[str]]) -> list[str]:
    node = given[key]
    if isinstance(node.value, dict) or any(item.mapping() for item in node.items()):
        raise node.error(f"{key}: YAML read a placeholder as a mapping. Put quotes around it.")
    try:
        is_list = isinstance(node.value, list)
        return splitter([item.typed() for item in node.items()] if is_list else node.text)
    except InputError as error:
        raise node.error(f"{key}: {error}") from None


def _source(node: Node) -> str:
    source, known = node.text, (*STREAMS, *LOGGERS)
    if source in known:
        return source
    path = PurePath(source)
    if not (path.suffix or placeholders([path.name])):
        raise node.error(
            f"metrics.from: {source!r} is no source, and no file's name. {nearest(source, known)}"
        )
    if path.is_absolute() or source[0] == "~" or {"args", "overrides"} & {*placeholders([source])}:
        raise node.error(
            f"metrics.from: {source} is not in the trial's folder, so trials would share it. Have "
            "the command write it under {dir}."
        )
    return source


def _pattern(node: Node) -> str:
    try:
        groups = re.compile(node.text).groupindex
    except re.error as error:
        raise node.error(
            f"metrics.pattern: {node.text} is no regular expression: {error}."
        ) from None
    if not groups and node.text != RULES:
        raise node.error(
            f"metrics.pattern: {node.text} names no metric. Write a group as (?P<val_acc>[\\d.]+)."
        )
    return node.text
