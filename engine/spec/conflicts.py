"""Settings that another part of the spec would silently replace."""

from collections.abc import Iterator, Mapping

from engine.spec.overlay import Spec
from engine.spec.settings import METHOD, Settings, flatten
from engine.spec.source import Node


def grid_conflicts(spec: Spec, axes: Mapping[str, Settings], space: Settings) -> Iterator[str]:
    """`axes` gives the keys that each axis sets."""
    setters = {f"the variant {label!r}": keys for label, keys in spec.variants().items()}
    others = [
        *setters.items(),
        *(("an override", flatten(node.value["config"])) for node in spec.overrides),
        ("the search", space),
        ("search.config", spec.search_config),
    ]
    for axis, keys in axes.items():
        for key, node in keys.items():
            for setter, settings in others:
                if other := _find(spec, settings, key):
                    yield node.problem(
                        f"{'method' if key == METHOD else key} is on the axis {axis!r} and also "
                        f"set by {setter} ({other.place}). Keep it in one place."
                    )
        others.append((f"the axis {axis!r}", keys))
    for key, node in spec.search_config.items():
        if other := _find(spec, space, key):
            yield node.problem(
                f"{key} is searched ({other.place}), so search.config cannot set it."
            )


def replaced_settings(
    spec: Spec, axes: Mapping[str, Settings], space: Settings
) -> Iterator[tuple[Node, str]]:
    """Each `config` value that a lower layer's axis, search or override replaces, and why."""
    replacers = [
        *(
            (f"the axis {axis!r}", keys, f"change or remove grid.{axis}")
            for axis, keys in axes.items()
        ),
        ("the search", space, "take it out of search.space"),
        *(
            ("an override", flatten(node.value["config"]), "change that override")
            for node in spec.overrides
        ),
    ]
    for key, node in spec.config.items():
        for replacer, settings, cure in replacers:
            other = _find(spec, settings, key)
            if other is None or other.layer > node.layer:
                continue
            # Within one layer, `config` is the stated default for what comes after it.
            if other.layer == node.layer and (
                node.layer <= spec.own_layer or replacer == "an override"
            ):
                continue
            sentence = f"{key}: {node.typed()} is replaced by {replacer} ({other.place})."
            yield node, node.problem(f"{sentence} For it to count, {cure}.")


def _find(spec: Spec, settings: Settings, key: str) -> Node | None:
    return next((node for other, node in settings.items() if spec.overlap(key, other)), None)
