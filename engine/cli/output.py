"""A command's result, on standard output or in a file."""

import sys
from pathlib import Path


def emit(text: str, file: Path | None) -> None:
    text = text.removesuffix("\n") + "\n"
    if file is None:
        sys.stdout.write(text)
        return
    from engine.method import InputError

    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}.") from None
    print(f"Wrote {file}", file=sys.stderr)
