"""A spec's `ablate:`: from components to the variants of a design."""

from collections.abc import Iterator, Mapping
from itertools import combinations
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from engine.spec import kinds
from engine.spec.settings import METHOD, Settings, over, overlaps, with_method
from engine.spec.source import Node

FULL = "Full"
MOST_FACTORS = 12

Design = Literal["leave_one_out", "add_one", "cumulative", "factorial"]


class Ablation(kinds.Part):
    """Variants that lack some of a method's components.

    ```yaml
    ablate:
      components:
        dropout: {dropout: 0}
        EMA: {ema: false}
    ```

    This makes `Full`, `w/o dropout` and `w/o EMA`. The table gets a ✓ column for each component,
    and Δ beside each score. `Full` is the baseline, unless `baseline` names another. Any `variants`
    come after these.
    """

    components: dict[str, kinds.Settings] = Field(default={})
    """Each component's name, to the settings that remove it.

    Two components may not set one key to different values.
    """
    design: Annotated[
        list[Design],
        BeforeValidator(
            lambda v: [v] if isinstance(v, str) else v, json_schema_input_type=Design | list[Design]
        ),
        Field(min_length=1),
    ] = Field(default=["leave_one_out"])
    """`leave_one_out`, `add_one`, `cumulative` or `factorial`, or a list of them.

    For the components A, B and C, these are the variants beside `Full`:

    - `leave_one_out`: `w/o A`, `w/o B` and `w/o C`.
    - `add_one`: `w/o A, B, C`, and each component alone.
    - `cumulative`: `w/o A, B, C`, `w/o B, C` and `w/o C`.
    - `factorial`: every combination, of up to 12 components.

    For a factorial design, `engine report --effects` gives three kinds of figure. A main effect is
    the mean score with a component minus the mean without it. The interaction A × B is what A is
    worth with B, minus what it is worth without. A Shapley value is what a component adds, averaged
    over all orders of adding them. Each has a 95% t interval over the seeds that all combinations
    have, not corrected for their number.
    """

    def removals(self) -> list[tuple[str, ...]]:
        """The components that each variant lacks, fewest first."""
        names = tuple(self.components)
        found = {(), *(some for design in self.design for some in _removals(design, names))}
        return sorted(found, key=lambda some: (len(some), [names.index(name) for name in some]))


def label_of(removed: tuple[str, ...]) -> str:
    return f"w/o {', '.join(removed)}" if removed else FULL


def ablated(ablate: Mapping[str, Node], others: Mapping[str, Node]) -> dict[str, Settings]:
    """The design's variants. `others` are the spec's own."""
    given = ablate.get("components", Node(None)).mapping()
    if not given:
        raise next(iter(ablate.values())).error(
            "ablate needs `components:`, each with the settings that remove it, such as "
            "`{EMA: {ema: false}}`."
        )
    ablation = Ablation.model_validate({key: node.plain() for key, node in ablate.items()})
    if "factorial" in ablation.design and len(given) > MOST_FACTORS:
        raise ablate["design"].error(f"a factorial design takes at most {MOST_FACTORS} components.")
    settings = {name: with_method(node) for name, node in given.items()}
    for name in (name for name, keys in settings.items() if not keys):
        raise given[name].error(f"give the settings that remove {name}, such as {{ema: false}}.")
    for one, other in combinations(settings, 2):
        _require_agreement(one, other, settings)
    variants: dict[str, Settings] = {}
    for removed in ablation.removals():
        if (label := label_of(removed)) in others:
            raise others[label].error(f"`ablate` makes a variant {label!r} too. Rename this one.")
        if label in variants:
            raise ablate["components"].error(
                f"two variants would be {label!r}. Rename a component."
            )
        variants[label] = over(*(settings[name] for name in removed))
    return variants


def _removals(design: str, names: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    count = len(names)
    if design == "cumulative":
        yield from (names[kept:] for kept in range(count))
        return
    sizes = {"leave_one_out": [1], "add_one": [max(0, count - 1), count]}
    for size in sizes.get(design, range(count + 1)):
        yield from combinations(names, size)


def _require_agreement(one: str, other: str, settings: Mapping[str, Settings]) -> None:
    for key, node in settings[one].items():
        for theirs, second in settings[other].items():
            if overlaps(key, theirs) and (key, node.plain()) != (theirs, second.plain()):
                raise second.error(
                    f"the components {one} ({node.place}) and {other} set "
                    f"{'method' if key == METHOD else key} differently, so no variant could lack "
                    "both. Give each a setting of its own, or list them under `variants:`."
                )
