"""The people that AlphaPose found in each image, from any of the forms of its JSON."""

import json
import math
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from engine.method import InputError, is_stray

COCO_JOINTS = 17
_STARTING_WITH_COCO = (17, 26, 68, 133, 136)
# Where COCO's joints are among OpenPose's 18, and then the neck.
_FROM_OPENPOSE = (0, 15, 14, 17, 16, 5, 2, 6, 3, 7, 4, 11, 8, 12, 9, 13, 10, 1)
_OPENPOSE_KEYS = {"people": "pose_keypoints_2d", "bodies": "joints"}


class Detection(NamedTuple):
    image: str
    keypoints: list[float]
    """x, y and confidence of each joint, with COCO's 17 first. Empty if nobody was found."""
    score: float = -math.inf
    track: int | None = None


def read_detections(path: Path) -> list[Detection]:
    """Of a JSON file, or of a folder with one for each image."""
    files = [path]
    if path.is_dir():
        files = sorted(file for file in path.glob("*.json") if not is_stray(file.name))
    if not (detections := [one for file in files for one in _detections(file)]):
        raise InputError(f"{path} holds no detections.")
    return detections


def read_text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {file} as UTF-8 text: {error}.") from None


def _detections(file: Path) -> Iterator[Detection]:
    try:
        content = json.loads(read_text(file))
    except json.JSONDecodeError as error:
        raise InputError(f"{file}, line {error.lineno}: not JSON ({error.msg}).") from None
    if isinstance(content, list):
        for number, entry in enumerate(content, 1):
            yield _detection(None, entry, "keypoints", f"{file}, detection {number}")
        return
    if not isinstance(content, dict) or content.keys() & _OPENPOSE_KEYS:
        content = {file.stem: content}
    for image, entries in content.items():
        key = "keypoints"
        if isinstance(entries, dict) and (forms := entries.keys() & _OPENPOSE_KEYS):
            key, entries = _OPENPOSE_KEYS[min(forms)], entries[min(forms)]
        if not isinstance(entries, list):
            raise InputError(
                f"{file} is not AlphaPose's output: {image!r} has no list of people or bodies."
            )
        if not entries:
            yield Detection(image, [])
        yield from (_detection(image, entry, key, f"{file}, image {image!r}") for entry in entries)


def _detection(image: str | None, entry: Any, key: str, where: str) -> Detection:
    try:
        image = str(entry["image_id"]) if image is None else image
        keypoints = [*map(float, entry[key] or ())]
        if not any(keypoints):
            return Detection(image, [])
        score = entry.get("score", entry.get("scores"))
        score = fmean(keypoints[2::3]) if score is None else float(score)
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{where}: it needs an image's name, and {key} as a flat list of numbers."
        ) from None
    sizes = _STARTING_WITH_COCO if key == "keypoints" else (len(_FROM_OPENPOSE),)
    if len(keypoints) / 3 not in sizes:
        raise InputError(
            f"{where}: it has {len(keypoints)} keypoint values. It needs 3 for each joint of a "
            f"COCO or Halpe model, which in this form has {' or '.join(map(str, sizes))}."
        )
    if not all(map(math.isfinite, [score, *keypoints])):
        raise InputError(f"{where}: its score or a keypoint is not finite. Remove it.")
    if key != "keypoints":
        keypoints = [keypoints[3 * joint + value] for joint in _FROM_OPENPOSE for value in range(3)]
    return Detection(image, keypoints, score, _track(entry.get("idx")))


def _track(idx: Any) -> int | None:
    """Without a tracker AlphaPose writes 0 for everybody, inside one list or two."""
    while isinstance(idx, list) and len(idx) == 1:
        (idx,) = idx
    return int(idx) if isinstance(idx, int | float) and math.isfinite(idx) else None
