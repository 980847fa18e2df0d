"""A spec as YAML text."""

import io
from collections.abc import Mapping, Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.comments import CommentedMap, CommentedSeq


def spec_text(spec: Mapping[str, Any], heading: str = "", sources: Sequence[str] = ()) -> str:
    """`sources` has a comment for each of the spec's overrides."""
    lines = _comment(heading, "")
    for key, value in spec.items():
        if key == "overrides":
            lines.append("overrides:\n")
            for index, override in enumerate(value):
                lines += _comment(sources[index] if sources else "", "  ")
                lines.append(f"  - {_dump(_inline(override))}")
        elif isinstance(value, dict):
            lines.append(_dump({key: {name: _inline(part) for name, part in value.items()}}))
        else:
            lines.append(_dump({key: _inline(value)}))
    return "".join(lines)


def _comment(text: str, indent: str) -> list[str]:
    printable = ("".join(c if c.isprintable() else " " for c in line) for line in text.splitlines())
    return [f"{indent}# {line}".rstrip() + "\n" for line in printable]


def _inline(value: Any) -> Any:
    if isinstance(value, dict):
        value = CommentedMap({key: _inline(part) for key, part in value.items()})
    elif isinstance(value, list):
        value = CommentedSeq(map(_inline, value))
    else:
        return value
    value.fa.set_flow_style()
    return value


def _dump(value: Any) -> str:
    yaml = YAML()
    yaml.width = 1_000_000
    stream = io.StringIO()
    yaml.dump(value, stream)
    return stream.getvalue()
