"""AlphaPose's JSON as a table: one row for each frame, holding its most confident person."""

import csv
import json
import math
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from engine.method import InputError
from engine.methods.tabular.sources import DELIMITERS

_JOINTS = ["nose"] + [
    f"{side}_{part}"
    for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]
KEYPOINTS = [f"{joint}_{value}" for joint in _JOINTS for value in ("x", "y", "confidence")]
BOOKKEEPING = ("frame", "recording", "subject", "activity", "trial")

_TIMESTAMP = re.compile(r"(\d{4}-\d\d-\d\d)[T ](\d\d)[_:](\d\d)[_:](\d\d(?:\.\d+)?)")
_SENSOR_FIELDS = 42


class Frame(NamedTuple):
    name: str
    time: datetime | None
    score: float
    keypoints: list[float] | None
    """None if nobody was found."""


class Tag(NamedTuple):
    """The last four fields of a row of UP-Fall's label file."""

    subject: int
    activity: int
    trial: int
    label: int

    @property
    def recording(self) -> str:
        return f"subject{self.subject}-activity{self.activity}-trial{self.trial}"


class Imported(NamedTuple):
    table: pa.Table
    counts: dict[str, int]
    """What was read and what was dropped."""


def import_with_label_file(files: Sequence[Path], label_file: Path) -> Imported:
    """Labels each frame with the tag that UP-Fall's label file has for its timestamp."""
    tags = read_tags(label_file)
    by_file, counts = _read_all(files)
    frames = [frame for own in by_file for frame in own]
    tagged = [(frame, tags[frame.time]) for frame in frames if frame.time in tags]
    if not tagged:
        raise InputError(
            f"no frame, such as {frames[0].name!r}, has its timestamp in {label_file}. Check that "
            "the label file covers these recordings, or give each file a label with --label."
        )
    counts["frames without a label"] = len(frames) - len(tagged)
    # AlphaPose writes nothing for an empty frame, so those show only in the label file.
    recordings, seen = {tag[:3] for _, tag in tagged}, {frame.time for frame in frames}
    counts["frames without a person"] += sum(
        tag[:3] in recordings and time not in seen for time, tag in tags.items()
    )
    rows = [(frame, {"recording": tag.recording, **tag._asdict()}) for frame, tag in tagged]
    return _tabulate(rows, counts)


def import_with_labels(files: Sequence[Path], labels: Sequence[str], gap: float) -> Imported:
    """Gives all frames of a file its label. A pause of over `gap` seconds starts a recording.

    Time is followed across files, so two cameras' views share a recording. A file whose frames are
    not named by timestamp is one recording.
    """
    if len(labels) != len(files) or not all(label.strip() for label in labels):
        raise InputError(
            f"give one --label for each file, in the same order: there are {len(files)} files "
            f"and {sum(bool(label.strip()) for label in labels)} labels."
        )
    by_file, counts = _read_all(files)
    starts = recording_starts([f.time for own in by_file for f in own if f.time], gap)
    rows = []
    for file, label, frames in zip(files, labels, by_file, strict=True):
        for frame in frames:
            recording = starts[frame.time].isoformat() if frame.time else str(file)
            rows.append((frame, {"recording": recording, "label": label.strip()}))
    return _tabulate(rows, counts)


def recording_starts(times: Sequence[datetime], gap: float) -> dict[datetime, datetime]:
    """For each time, the first time of its recording."""
    starts: dict[datetime, datetime] = {}
    previous = None
    for time in sorted(set(times)):
        continues = previous is not None and (time - previous).total_seconds() <= gap
        starts[time] = starts[previous] if previous and continues else time
        previous = time
    return starts


def best_per_frame(detections: Sequence[Any], file: Path) -> list[Frame]:
    """Each frame's most confident person. Copies such as `<timestamp> (1).png` are one frame."""
    best: dict[datetime | str, Frame] = {}
    for number, detection in enumerate(detections, 1):
        frame = _frame(detection, f"{file}, detection {number}")
        key = frame.time or frame.name
        if key not in best or frame.score > best[key].score:
            best[key] = frame
    return list(best.values())


def read_tags(file: Path) -> dict[datetime, Tag]:
    """UP-Fall's label file: headers, then rows of a timestamp, 42 sensor values and a Tag."""
    lines = _text(file).splitlines()
    sample = next((line for line in lines if _TIMESTAMP.search(line)), "")
    # A row with decimal commas still has more of its delimiter, as whole numbers have no comma.
    reader = csv.reader(lines, delimiter=max(DELIMITERS, key=sample.count), skipinitialspace=True)
    tags: dict[datetime, Tag] = {}
    for row in reader:
        cells, where = [cell.strip() for cell in row], f"{file}, line {reader.line_num}"
        time = _time(cells[0], where) if cells else None
        last = cells[1 + _SENSOR_FIELDS :]
        matches = [re.fullmatch(r"(\d+)(?:[.,]0*)?", cell) for cell in last[:4]]
        numbers = [int(match[1]) for match in matches if match]
        if time is None and not numbers:
            continue
        if time is None or len(numbers) != 4 or any(last[4:]):
            raise InputError(
                f"{where}: a row must have 47 fields: a timestamp such as "
                "2018-07-04T12:04:37.711855, 42 sensor values, and whole numbers for subject, "
                "activity, trial and tag. Use the label file as UP-Fall distributes it."
            )
        if tags.setdefault(time, Tag(*numbers)) != Tag(*numbers):
            raise InputError(f"{where}: an earlier row labels {cells[0]} differently. Remove one.")
    if not tags:
        raise InputError(f"{file} is not UP-Fall's label file: no row starts with a timestamp.")
    return tags


def _read_all(files: Sequence[Path]) -> tuple[list[list[Frame]], Counter[str]]:
    by_file: list[list[Frame]] = []
    counts: Counter[str] = Counter()
    for file in files:
        try:
            detections = json.loads(_text(file))
        except json.JSONDecodeError as error:
            raise InputError(f"{file}, line {error.lineno}: not JSON ({error.msg}).") from None
        if not isinstance(detections, list) or not detections:
            raise InputError(f"{file} is not a list of detections, as in alphapose-results.json.")
        if (frames := best_per_frame(detections, file)) in by_file:
            raise InputError(f"{file} repeats {files[by_file.index(frames)]}. Give only one.")
        by_file.append(frames)
        counts["detections"] += len(detections)
    return by_file, counts


def _frame(detection: Any, where: str) -> Frame:
    try:
        name, keypoints = str(detection["image_id"]), [*map(float, detection["keypoints"] or ())]
        score = float(detection["score"]) if any(keypoints) else -math.inf
    except (KeyError, TypeError, ValueError):
        raise InputError(
            f"{where}: it needs an image_id, a score, and keypoints as a flat list of numbers, as "
            "AlphaPose writes them by default."
        ) from None
    if not any(keypoints):
        return Frame(name, _time(name, where), score, None)
    if len(keypoints) != len(KEYPOINTS):
        raise InputError(
            f"{where}: it has {len(keypoints)} keypoint values, not 17 × 3. Run AlphaPose with a "
            "17-joint COCO model."
        )
    if not all(map(math.isfinite, [score, *keypoints])):
        raise InputError(f"{where}: its score or a keypoint is not finite. Remove it.")
    return Frame(name, _time(name, where), score, keypoints)


def _tabulate(rows: Sequence[tuple[Frame, Mapping[str, Any]]], counts: Counter[str]) -> Imported:
    records = [
        {"frame": frame.name, **about, **dict(zip(KEYPOINTS, frame.keypoints, strict=True))}
        for frame, about in rows
        if frame.keypoints
    ]
    if not records:
        raise InputError("no frame has a person in it. Check AlphaPose's output.")
    counts["frames without a person"] += len(rows) - len(records)
    counts["recordings"] = len({record["recording"] for record in records})
    return Imported(pa.Table.from_pylist(records), {"rows": len(records), **counts})


def _time(text: str, where: str) -> datetime | None:
    # The last one, as a folder in an image's path can be named by time too.
    found = _TIMESTAMP.findall(text)
    try:
        return datetime.fromisoformat("{}T{}:{}:{}".format(*found[-1])) if found else None
    except ValueError:
        raise InputError(f"{where}: {text!r} is not a real time. Mend it.") from None


def _text(file: Path) -> str:
    try:
        return file.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {file} as UTF-8 text: {error}.") from None
