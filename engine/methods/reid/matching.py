"""What DGM and Stepwise share: the labelled samples are matched against each camera in turn."""

from collections.abc import Callable

import numpy as np

Matcher = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
"""From two sets of tracklets, [A, T, D] and [B, T, D], the rows of each that match one to one."""

_COMPONENTS = 600


def match_each_camera(
    match: Matcher, anchors: np.ndarray, unlabelled: np.ndarray, cameras: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `unlabelled` [m, T, D] that were matched, and each one's row of `anchors`."""
    reduced = principal_components(np.concatenate([anchors, unlabelled]), _COMPONENTS)
    anchors, unlabelled = reduced[: len(anchors)], reduced[len(anchors) :]
    matched = np.full(len(unlabelled), -1)
    for camera in np.unique(cameras):
        seen = np.flatnonzero(cameras == camera)
        anchor_rows, rows = match(anchors, unlabelled[seen])
        matched[seen[rows]] = anchor_rows
    rows = np.flatnonzero(matched >= 0)
    return rows, matched[rows]


def principal_components(tracklets: np.ndarray, count: int) -> np.ndarray:
    """Centred frames along their `count` main axes: [N, T, D] -> [N, T, min(D, count)]."""
    frames = tracklets.reshape(-1, tracklets.shape[2])
    frames = frames - frames.mean(0)
    axes = np.linalg.eigh((frames.T @ frames).astype(np.float64)).eigenvectors[:, ::-1][:, :count]
    return (frames @ axes.astype(frames.dtype)).astype(np.float64).reshape(*tracklets.shape[:2], -1)


def tracklet_distances(a: np.ndarray, b: np.ndarray, metric: np.ndarray) -> np.ndarray:
    """The mean of (x − y)ᵀM(x − y) over frame pairs: [A, T, D], [B, T, D], [D, D] -> [A, B]."""
    a_mapped, b_mapped = (np.tensordot(side, metric, 1) for side in (a, b))
    a_squares, b_squares = (a_mapped * a).sum(2).mean(1), (b_mapped * b).sum(2).mean(1)
    return a_squares[:, None] + b_squares - 2 * a_mapped.mean(1) @ b.mean(1).T
