"""A doubt as the user sees it: each reading with its line, and the YAML that chooses it."""

import json
import re
from typing import Any

from engine.method import Objective
from engine.method.command import Command
from engine.reading.doubts import Doubt, Option
from engine.reading.logged import Where


def worded(doubt: Doubt, command: Command, objective: Objective | None) -> str:
    lines = [f"{doubt.text}.", *(f"  {shown(where)}" for where in doubt.lines)]
    if doubt.options:
        which = "one of these" if doubt.options[1:] else "this"
        where = f"the stage {command.stage}" if command.stage else "the spec"
        lines.append(f"  Put {which} in {where}, in place of any such key. It trains nothing:")
    for option in doubt.options[:6]:
        number = "" if option.number is None else f"{option.number:.10g}"
        says = ", ".join(filter(None, [number, option.meaning]))
        source = f" from {shown(option.where)}" if option.where else ""
        lines += [f"  # {says}{source}"] * bool(says or source)
        lines += (f"  {line}" for line in _answer(option, command, objective))
    return "\n".join(lines)


def shown(where: Where) -> str:
    file = where.file.partition("\t")[0]
    text = "".join(letter if letter.isprintable() else " " for letter in where.text.strip())
    place = f"{file}, entry {-where.line}" if where.line < 0 else f"{file}:{where.line}"
    return place + f": {text[:200]}" * bool(text)


def _answer(option: Option, command: Command, objective: Objective | None) -> list[str]:
    answer, lines = dict(option.answer), []
    if (name := answer.pop("objective", None)) and objective:
        lines.append(f"{objective.direction}: {_yaml(name)}")
    if answer:
        keys = command.reading | answer
        keys["choose"] = command.choose | answer.get("choose", {})
        keys["accept"] = [*command.accept, *answer.get("accept", ())]
        lines.append(f"metrics: {_yaml({key: value for key, value in keys.items() if value})}")
    return lines


def _yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_yaml(k)}: {_yaml(part)}" for k, part in value.items()) + "}"
    if isinstance(value, list):
        return _yaml(value[0]) if len(value) == 1 else f"[{', '.join(map(_yaml, value))}]"
    if re.fullmatch(r"(?!(?i:true|false|null|nan|inf)$)[A-Za-z_][\w/@.-]*", value):
        return str(value)
    return "'" + value.replace("'", "''") + "'" if value.isprintable() else json.dumps(value)
