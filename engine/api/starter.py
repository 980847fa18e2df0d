"""`init`: the shipped specs, examples and cluster files, copied out of the installed package."""

import json
import re
from collections.abc import Iterator
from pathlib import Path

import engine
from engine.method import InputError

_PACKAGE = Path(engine.__file__).parent
_PATTERNS = (
    "ablations/*.yaml",
    "search_spaces/*.yaml",
    "examples/*.*",
    "examples/recipes/**/*.py",
    "examples/recipes/**/*.yaml",
    "cluster.yaml",
    "clusters/*",
    "spec.schema.json",
    "SKILL.md",
)
_MOUNT = re.compile(r"(?m)^(  ~/\S+: )(engine|constraints\.txt|pyproject\.toml|README\.md)$")


def init(folder: Path) -> tuple[list[Path], list[Path]]:
    """Returns the files that it wrote, and those that were there with other contents and stay."""
    written, kept = [], []
    try:
        for name, text in _files():
            file = folder / name
            if not file.exists():
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_text(text, encoding="utf-8")
                written.append(file)
            elif file.read_bytes() != text.encode():
                kept.append(file)
    except OSError as error:
        raise InputError(f"cannot write {error.filename}: {error.strerror}.") from None
    return written, kept


def _files() -> Iterator[tuple[Path, str]]:
    """Cluster files send a checkout to the nodes, so they are aimed at this installation."""
    root = _PACKAGE / "starter" if (_PACKAGE / "starter").is_dir() else _PACKAGE.parent

    def aimed(mount: re.Match[str]) -> str:
        source = _PACKAGE if mount[2] == "engine" else root / mount[2]
        return mount[1] + json.dumps(str(source), ensure_ascii=False)

    for file in sorted(file for pattern in _PATTERNS for file in root.glob(pattern)):
        yield file.relative_to(root), _MOUNT.sub(aimed, file.read_text(encoding="utf-8"))
