"""A command line with placeholders. It is split first and filled in afterwards, with no shell."""

import json
import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from decimal import Decimal
from typing import Any

from engine.method.errors import InputError

ALL_OTHERS = ("args", "overrides", "config")
"""Each stands for every key that has no placeholder of its own."""
RESERVED = ("seed", "dir", *ALL_OTHERS)

_PART = re.compile(r"\{\{|\}\}|\{([+~]*[\w@/][\w@./-]*)\}|[{}]")
_NAMED = re.compile(r"(?<!\$)\{([\w@/][\w@./-]*)\}")
_SHELL = re.compile(r"&&?|\|\|?|;|<|\d?>>?(&\d)?|&>")
_VARIABLE = re.compile(r"[A-Za-z_]\w*=")
_NEGATIVE = re.compile(r"-(\d+|\d*\.\d+)")
"""All that argparse takes for a value, of what starts with a dash."""
_BARE = re.compile(r"(?!(?i:true|false|null|inf|nan)$)[A-Za-z_/][\w./@+-]*|\.+/[\w./@+-]*")
"""What Hydra reads as text without quotes."""


def split(text: str | Sequence[str]) -> list[str]:
    """Raises `InputError` for what only a shell could mean, and for a stray brace."""
    if isinstance(text, str):
        try:
            # In a folded YAML block, a shell's line continuation is followed by a space.
            text = re.sub(r"(?<=\s)\\\s", " ", text)
            words, quoted = shlex.split(text), _with_quotes(text)
        except ValueError as error:
            raise InputError(f"it cannot be split into words: {str(error).lower()}.") from None
        if "".join(quoted).count("\xa0") < text.count("\xa0"):
            raise InputError("it has a no-break space, as pasted text may. Type a plain one.")
        for word in quoted:
            if _SHELL.fullmatch(word) or re.match(r"[^'\"]*\$[{(A-Za-z_]", word):
                raise InputError(
                    f"no shell runs it, so {word} means nothing. Put it in a script, or quote it "
                    "if it is an argument."
                )
    else:
        words = list(text)
    for word in words:
        for part in _PART.finditer(word):
            if part[0] in "{}":
                raise InputError(
                    f"{word} has no placeholder such as {{lr}}. A brace is {{{{, and arithmetic "
                    "goes under `config`, as in `head: !derive width // 2`."
                )
            is_whole = word == "{args}" or word.endswith("{overrides}")
            if part[1] in ("args", "overrides") and not is_whole:
                raise InputError(f"{part[0]} is several arguments, so it cannot be inside {word}.")
    return words


def split_command(text: str | Sequence[str]) -> list[str]:
    if not (words := split(text)):
        raise InputError("it is empty.")
    if _VARIABLE.match(words[0]):
        name, _, value = words[0].partition("=")
        raise InputError(f"no shell runs it, so write `env: {{{name}: {yaml_value(value)}}}`.")
    return words


def joined(words: Sequence[str]) -> str:
    """Text that `split` reads as `words`."""
    needs_quotes = (not w or re.search(r"[\s'\"\\$]", w) or _SHELL.fullmatch(w) for w in words)
    return " ".join(shlex.quote(w) if q else w for w, q in zip(words, needs_quotes, strict=True))


def placeholders(words: Sequence[str]) -> list[str]:
    return [part[1] for word in words for part in _PART.finditer(word) if part[1]]


def named_keys(words: Sequence[str]) -> list[str]:
    own = (name.removeprefix("config.") for name in placeholders(words) if name not in RESERVED)
    return list(dict.fromkeys(own))


def fill(
    words: Sequence[str], settings: Mapping[str, Any], others: Mapping[str, Any], **reserved: Any
) -> list[str]:
    """`others` are the settings for `{args}` and `{overrides}`."""

    def text(part: re.Match[str]) -> str:
        if part[1] is None:
            return part[0][0]
        is_reserved = part[1] in reserved
        return _text(
            reserved[part[1]] if is_reserved else settings[part[1].removeprefix("config.")]
        )

    filled: list[str] = []
    for word in words:
        if word == "{args}":
            filled += (word for item in others.items() for word in _option(*item))
        elif placeholders([word])[-1:] == ["overrides"]:
            start = _PART.sub(text, word.removesuffix("{overrides}"))
            written = _literal if start.startswith("-") else _override
            filled += (f"{start}{key}={written(value)}" for key, value in others.items())
        elif (whole := _PART.fullmatch(word)) and whole[1] and whole[1] not in reserved:
            filled.append(_argument(settings[whole[1].removeprefix("config.")]))
        else:
            filled.append(_PART.sub(text, word))
    return filled


def fill_known(text: str, values: Mapping[str, Any]) -> str:
    """For text in which other braces are only braces."""
    return _NAMED.sub(lambda part: _text(values[part[1]]) if part[1] in values else part[0], text)


def named_in(text: str) -> list[str]:
    return _NAMED.findall(text)


def passes_literals(words: Sequence[str], others: Mapping[str, Any]) -> bool:
    has_flags = any(word.startswith("-") and word.endswith("{overrides}") for word in words)
    return has_flags and any(
        isinstance(value, bool) or _literal(value) != _override(value) for value in others.values()
    )


def yaml_of(settings: Mapping[str, Any]) -> str:
    """Nested by their dots, and written so that YAML 1.1 and 1.2 read the same values."""
    nested: dict[str, Any] = {}
    for key, value in settings.items():
        if other := next((k for k in settings if k.startswith(f"{key}.")), None):
            raise InputError(f"{{config}} cannot hold both {key} and {other}.", other)
        *sections, name = key.split(".")
        into = nested
        for section in sections:
            into = into.setdefault(section, {})
        into[name] = value
    return (
        "".join(f"{yaml_value(key)}: {yaml_value(value)}\n" for key, value in nested.items())
        or "{}\n"
    )


def _with_quotes(text: str) -> list[str]:
    return re.findall(r"""(?:\\.|'[^']*'|"(?:\\.|[^"\\])*"|\S)+""", text)


def _text(value: Any) -> str:
    if isinstance(value, bool | list | dict | None):
        return json.dumps(value, ensure_ascii=False)
    return str(value)


def _argument(value: Any) -> str:
    """argparse takes `-5e-05` for an option."""
    is_negative = isinstance(value, float) and -math.inf < value < 0
    return f"{Decimal(repr(value)):f}" if is_negative else _text(value)


def _literal(value: Any) -> str:
    """Hydra has no dashes before its keys. argparse, Fire and YAML all read this."""
    if isinstance(value, list | dict):
        return repr(value).replace(", ", ",") if "'" not in repr(value) else repr(value)
    return str(value) if isinstance(value, bool) else _text(value)


def _option(key: str, value: Any) -> Iterator[str]:
    if value is False or value is None:
        return
    texts = (
        [] if value is True else [*map(_argument, value if isinstance(value, list) else [value])]
    )
    if len(texts) == 1 and texts[0].startswith("-") and not _NEGATIVE.fullmatch(texts[0]):
        yield f"--{key}={texts[0]}"
    else:
        yield from (f"--{key}", *texts)


def _override(value: Any) -> str:
    if isinstance(value, list):
        return f"[{','.join(map(_override, value))}]"
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{_override(part)}" for key, part in value.items()) + "}"
    if isinstance(value, str) and not _BARE.fullmatch(value):
        # Hydra takes backslashes for escapes only just before a quote.
        escaped = re.sub(r"(\\*)('|\Z)", lambda m: m[1] * 2 + m[2].replace("'", "\\'"), value)
        return f"'{escaped}'"
    return str(value) if isinstance(value, bool) else _text(value)  # Sacred needs the capital


def yaml_value(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(yaml_value, value))}]"
    if isinstance(value, dict):
        return (
            "{"
            + ", ".join(f"{yaml_value(k)}: {yaml_value(part)}" for k, part in value.items())
            + "}"
        )
    if isinstance(value, float):
        return re.sub(r"^(-?\d+)e", r"\1.0e", re.sub("inf|nan", r".\g<0>", repr(value)))
    return json.dumps(value, ensure_ascii=False)
