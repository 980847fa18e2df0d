"""The Pareto front of a search with several objectives."""

from collections.abc import Mapping, Sequence
from operator import le

from engine.method import Objective


def pareto_front(
    scores: Sequence[Mapping[str, float]], objectives: Sequence[Objective]
) -> list[int]:
    """The places of those that no other beats in one objective without losing in any.

    They come best first by the first objective. Empty scores take no part.
    """
    costs = sorted(
        ([own[o.metric] * (-1 if o.direction == "maximize" else 1) for o in objectives], place)
        for place, own in enumerate(scores)
        if own
    )
    front: dict[int, list[float]] = {}
    for cost, place in costs:  # in this order, only an earlier one can beat a later one
        if not any(other != cost and all(map(le, other, cost)) for other in front.values()):
            front[place] = cost
    return list(front)
