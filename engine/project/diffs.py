"""A unified diff, in a few words."""

import re
from collections.abc import Iterator

_HUNK = re.compile(r"@@ -\d+(?:,(\d+))? \+\d+(?:,(\d+))? @@")
_GIT = re.compile(r'diff --git "?a/.* "?b/(.*?)"?$')
_BINARY = re.compile(r"Binary files (.*) and (.*) differ$")


def summary(diff: str) -> str:
    """Each file with its added and removed lines: `model.py +3 -1, net.py +1 -0`."""
    changes: dict[str, list[str]] = {}
    lines, name = iter(diff.split("\n")), ""
    for line in lines:
        if hunk := _HUNK.match(line):
            old, new = (int(count or 1) for count in hunk.groups())
            changes.setdefault(name, []).extend(_signs(lines, old, new))
        elif line.startswith("--- "):
            name = _name(line[4:], next(lines, "")[4:])
        elif binary := _BINARY.match(line):
            changes.setdefault(_name(*binary.groups()), [])
        elif git := _GIT.match(line):
            changes.setdefault(git[1], [])
    return ", ".join(f"{name} +{s.count('+')} -{s.count('-')}" for name, s in changes.items())


def _signs(lines: Iterator[str], old: int, new: int) -> Iterator[str]:
    """A hunk is read by its lengths, since a removed `-- x` looks like a file's header."""
    while (old > 0 or new > 0) and (line := next(lines, None)) is not None:
        old -= not line.startswith(("+", "\\"))
        new -= not line.startswith(("-", "\\"))
        yield line[:1]


def _name(old: str, new: str) -> str:
    old, new = (header.partition("\t")[0].strip('"\r') for header in (old, new))
    if new == "/dev/null":
        return old.removeprefix("a/")
    return new if new == old else new.removeprefix("b/")
