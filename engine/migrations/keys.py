"""Commands' results from before their number of workers was in their key."""

from collections.abc import Mapping
from typing import Any


def without_workers(identity: Mapping[str, Any]) -> dict[str, Any]:
    return {part: value for part, value in identity.items() if part != "workers"}
