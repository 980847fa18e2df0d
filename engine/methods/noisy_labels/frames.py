"""One person for each frame of a file of detections, with a count of all that is left out."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path
from typing import NamedTuple

from engine.method import InputError
from engine.methods.noisy_labels.detections import Detection

TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d)[_:](\d\d)[_:](\d\d(?:\.\d+)?)")
SWITCHES = "changes from one tracked person to another"

_COPY = re.compile(r" ?\(\d+\)(?=\.\w+$|$)")
_SAME_WITHIN = 1.0


class Frame(NamedTuple):
    name: str
    time: datetime | None
    person: Detection | None


def frames_of(
    detections: Sequence[Detection], file: Path, person: str | None, counts: Counter[str]
) -> list[Frame]:
    """`person` is a track's number, or `main`. By default it is each frame's most confident."""
    images = _by_image(detections, file)
    track = None if person is None else _followed(images, person, file)
    frames = []
    for name, people in images.items():
        wanted = [one for one in people if track is None or one.track == track]
        chosen = max(wanted, key=lambda one: one.score, default=None)
        counts["frames with several people"] += len(people) > 1
        counts["other people left out"] += len(people) - bool(chosen)
        frames.append(Frame(name, time_in(name, str(file)), chosen))
    frames = _without_copies(frames, counts)
    tracks = [
        frame.person.track for frame in frames if frame.person and frame.person.track is not None
    ]
    counts[SWITCHES] += sum(one != other for one, other in pairwise(tracks))
    return frames


def time_in(text: str, where: str) -> datetime | None:
    # The last one, as a folder in an image's path can be named by time too.
    found = TIMESTAMP.findall(text)
    try:
        return datetime.fromisoformat("{}T{}:{}:{}".format(*found[-1])) if found else None
    except ValueError:
        raise InputError(f"{where}: {text!r} is not a real time. Mend it.") from None


def _by_image(detections: Sequence[Detection], file: Path) -> dict[str, list[Detection]]:
    images: dict[str, list[Detection]] = {}
    for name, own in groupby(detections, key=lambda one: one.image):
        # AlphaPose writes an image's people together, and numbers each video's frames from 0.
        if name in images and not TIMESTAMP.search(name):
            raise InputError(
                f"{file}: image {name!r} comes again after other images. If the file joins several "
                "videos, give each a file of its own. If not, sort it by image_id."
            )
        images.setdefault(name, []).extend(one for one in own if one.keypoints)
    return images


def _followed(images: dict[str, list[Detection]], person: str, file: Path) -> int | None:
    seen: Counter[int | None] = Counter()
    for name, people in images.items():
        tracks = [one.track for one in people]
        if None in tracks or len(set(tracks)) < len(tracks):
            raise InputError(
                f"{file}: the people in {name!r} have no idx of their own, which --person needs. "
                "Run AlphaPose with --pose_track."
            )
        seen.update(tracks)
    if person == "main":
        return max(seen, key=seen.__getitem__, default=None)
    if person not in map(str, seen):
        known = ", ".join(f"{track} (in {count} frames)" for track, count in seen.most_common(5))
        raise InputError(f"{file} has no person {person}. Give --person main, or one of: {known}.")
    return int(person)


def _without_copies(frames: Sequence[Frame], counts: Counter[str]) -> list[Frame]:
    """`<timestamp> (1).png` is a copy of `<timestamp>.png` only if it shows the same skeleton."""
    namesakes: dict[str, list[Frame]] = {}
    distinct = []
    for frame in frames:
        earlier = namesakes.setdefault(_COPY.sub("", frame.name) if frame.time else frame.name, [])
        if any(_distance(frame, other) <= _SAME_WITHIN for other in earlier):
            counts["copies of a frame merged"] += 1
        else:
            earlier.append(frame)
            distinct.append(frame)
    return distinct


def _distance(frame: Frame, other: Frame) -> float:
    one, two = (own.person.keypoints if own.person else [] for own in (frame, other))
    return math.dist(one, two) if len(one) == len(two) else math.inf
