"""A trial as a plan knows it, and what is wanted of it."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

from engine.plan.pause import Steps
from engine.plan.recipes import Recipe, digest


class Rule(Protocol):
    """When a search's trial stops early."""

    def judge(self) -> Callable[[Steps], bool]:
        """What says, of one curve as it grows, whether it should have stopped."""


class Want(NamedTuple):
    recipe: Recipe
    seed: int
    rule: Rule | None = None
    """Set if the trial may stop early."""
    weights: bool = False


@dataclass(eq=False)
class Trial:
    key: str
    recipe: Recipe
    seed: int
    needs: list["Trial"]
    other_keys: Sequence[str] = ()
    """Under which it was begun, before an edit."""
    rerun: int = 0
    """A stored result counts only if its `rerun` is at least this."""
    height: int = 0
    """The length of the longest chain of trials that waits for it."""
    whole: bool = False
    """Whether something needs it trained to the end."""
    weights: bool = False
    rules: list[Rule] = field(default_factory=list)

    @property
    def upstream(self) -> dict[str, str]:
        """The keys of its needs, by name."""
        return {name: need.key for name, need in zip(self.recipe.needs, self.needs, strict=True)}


def writer_of(pack: Iterable[Any]) -> str:
    """Names trials, each with a `key` and a `rerun`, as writers outside their folder."""
    return digest([[trial.key, trial.rerun] for trial in pack])[:12]
