"""Why the autoscaler's launches fail, and whether waiting could help."""

import re
import time
from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

from engine.runtime.private import AutoscalerLog, Event
from engine.store.files import redact

PATIENCE_SECONDS = 60
"""A refusal must last this long to count as permanent, since a new IAM role is slow to spread."""
FAILED_SETUPS = 2
"""So many nodes must fail their setup, each of which Ray has tried three times."""

_LONGEST_QUOTE = 400


class _Kind(NamedTuple):
    name: str
    pattern: str
    permanent: bool
    advice: str


_QUOTA = _Kind(
    "the account's quota is used up, or is 0",
    r"MaxSpotInstanceCountExceeded|VcpuLimitExceeded|InstanceLimitExceeded|(?i:quota)",
    True,
    'On AWS, ask Service Quotas for vCPUs of "All G and VT Spot Instance Requests", or of '
    '"Running On-Demand G and VT instances"',
)
_KINDS = (
    _QUOTA,
    _Kind(
        "the cloud has no capacity for it now",
        r"Insufficient\w*Capacity|UnfulfillableCapacity|SpotMaxPriceTooLow|POOL_EXHAUSTED",
        False,
        "Ray keeps trying. Another instance type, another region or on-demand nodes may be quicker",
    ),
    _Kind(
        "the head lacks a permission",
        r"UnauthorizedOperation|AuthFailure|AccessDenied|OptInRequired|locate credentials",
        True,
        "Give the head's instance profile the policy in clusters/aws-iam.yaml",
    ),
    _Kind(
        "the cloud refuses its node_config",
        r"^Invalid[\w.]+:",
        True,
        "Correct the cluster's file, and run `ray up` again",
    ),
    _Kind("the cloud refused", "", False, "Ray keeps trying"),
)


class Launches:
    """What has gone wrong with each node type since this was made."""

    def __init__(self, log: AutoscalerLog) -> None:
        self._log = log
        self._refusals: dict[str, tuple[_Kind, str, float]] = {}
        self._setups: dict[str, list[str]] = defaultdict(list)
        self._starting: set[str] = set()
        self._first_wave: set[str] = set()
        """The nodes that were starting when a setup first failed. They may yet join."""
        self._follows_nodes = False
        for event in log.news():
            self._follow(event)

    def look(self) -> None:
        for event in self._log.news():
            self._follow(event)
            if event.kind == "refused":
                kind = next(kind for kind in _KINDS if re.search(kind.pattern, event.detail))
                before, _, since = self._refusals.get(event.node_type, (None, "", 0))
                since = since if before == kind else time.monotonic()
                self._refusals[event.node_type] = kind, _quoted(event.detail), since
            elif event.kind == "launched":
                self._refusals.pop(event.node_type, None)
            elif event.kind == "setup failed":
                if not self._setups:
                    self._first_wave = set(self._starting)
                self._setups[event.node_type].append(_quoted(event.detail))
            elif event.kind == "joined":
                self._setups.pop(event.node_type, None)

    def causes(self) -> list[str]:
        """Sentences, without their last full stop."""
        refused = [
            f"No {name} node can be launched: {kind.name} ({detail}). {kind.advice}"
            for name, (kind, detail, _) in self._refusals.items()
        ]
        return refused + [
            f"The setup of a {name} node failed: {details[-1]}. Its output is in "
            f"{self._log.folder}/monitor.out on the head"
            for name, details in self._setups.items()
        ]

    def are_hopeless(self, node_types: Collection[str], had_nodes: bool) -> bool:
        """Whether none of these types will ever join. A quota that once gave nodes may again."""

        def is_hopeless(name: str) -> bool:
            if len(self._setups.get(name, ())) >= FAILED_SETUPS:
                return not self._first_wave & self._starting
            if name not in self._refusals or self._starting or not self._follows_nodes:
                return False
            kind, _, since = self._refusals[name]
            lasting = time.monotonic() - since >= PATIENCE_SECONDS
            return kind.permanent and lasting and not (kind == _QUOTA and had_nodes)

        return bool(node_types) and all(map(is_hopeless, node_types))

    def _follow(self, event: Event) -> None:
        if event.node:
            self._follows_nodes = True  # Ray's older autoscaler does not say what is starting
            (self._starting.add if event.kind == "starting" else self._starting.discard)(event.node)


def _quoted(text: str) -> str:
    text = redact(text).rstrip(". ")
    return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"
