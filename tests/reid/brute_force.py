"""The official evaluation, one query and one gallery item at a time."""

import numpy as np


def reference_scores(query, gallery):
    firsts, trapezoids, steps = [], [], []
    features = np.asarray(gallery.features)
    for feature, identity, camera in zip(np.asarray(query.features), *query[1:], strict=True):
        order = np.argsort(((features - feature) ** 2).sum(1), kind="stable")
        people, cameras = gallery.identities[order], gallery.cameras[order]
        people = people[(people != -1) & ~((people == identity) & (cameras == camera))]
        ranks = (np.flatnonzero(people == identity) + 1).tolist()
        if not ranks:
            continue
        trapezoid = step = 0
        for hit, rank in enumerate(ranks, 1):
            step += hit / rank
            trapezoid += 1 if rank == 1 else (hit / rank + (hit - 1) / (rank - 1)) / 2
        firsts.append(ranks[0])
        trapezoids.append(trapezoid / len(ranks))
        steps.append(step / len(ranks))
    return {
        "map": 100 * np.mean(trapezoids),
        "map_step": 100 * np.mean(steps),
        "skipped_queries": len(query.features) - len(firsts),
        **{f"rank{k}": 100 * np.mean(np.array(firsts) <= k) for k in (1, 5, 10, 20)},
    }
