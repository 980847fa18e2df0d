"""AlphaPose's JSON as a table: one row for each frame, with one person and a label."""

import csv
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from engine.method import InputError
from engine.methods.noisy_labels.detections import COCO_JOINTS, read_detections, read_text
from engine.methods.noisy_labels.frames import TIMESTAMP, Frame, frames_of, time_in
from engine.methods.tabular.headers import DELIMITERS

_JOINTS = ["nose"] + [
    f"{side}_{part}"
    for part in ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
    for side in ("left", "right")
]
_VALUES = ("x", "y", "confidence")
KEYPOINTS = [f"{joint}_{value}" for joint in _JOINTS for value in _VALUES]
BOOKKEEPING = ("frame", "recording", "subject", "activity", "trial", "track_idx")

_SENSOR_FIELDS = 42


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


def import_with_label_file(
    files: Sequence[Path], label_file: Path, people: Sequence[str] = (), all_joints: bool = False
) -> Imported:
    """Labels each frame with the tag that UP-Fall's label file has for its timestamp."""
    tags = read_tags(label_file)
    by_file, counts = _read_all(files, people)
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
    return _tabulate(rows, counts, all_joints)


def import_with_labels(
    files: Sequence[Path],
    labels: Sequence[str],
    gap: float,
    people: Sequence[str] = (),
    all_joints: bool = False,
) -> Imported:
    """Gives all frames of a file its label. A pause of over `gap` seconds starts a recording.

    Time is followed across files, so two cameras' views share a recording. A file whose frames are
    not named by timestamp is one recording.
    """
    if len(labels) != len(files) or not all(label.strip() for label in labels):
        raise InputError(
            f"give one --label for each file, in the same order: there are {len(files)} files "
            f"and {sum(bool(label.strip()) for label in labels)} labels."
        )
    by_file, counts = _read_all(files, people)
    starts = recording_starts([f.time for own in by_file for f in own if f.time], gap)
    rows = []
    for file, label, frames in zip(files, labels, by_file, strict=True):
        for frame in frames:
            recording = starts[frame.time].isoformat() if frame.time else str(file)
            rows.append((frame, {"recording": recording, "label": label.strip()}))
    return _tabulate(rows, counts, all_joints)


def recording_starts(times: Sequence[datetime], gap: float) -> dict[datetime, datetime]:
    """For each time, the first time of its recording."""
    starts: dict[datetime, datetime] = {}
    previous = None
    for time in sorted(set(times)):
        continues = previous is not None and (time - previous).total_seconds() <= gap
        starts[time] = starts[previous] if previous and continues else time
        previous = time
    return starts


def read_tags(file: Path) -> dict[datetime, Tag]:
    """UP-Fall's label file: headers, then rows of a timestamp, 42 sensor values and a Tag."""
    lines = read_text(file).splitlines()
    sample = next((line for line in lines if TIMESTAMP.search(line)), "")
    # A row with decimal commas still has more of its delimiter, as whole numbers have no comma.
    reader = csv.reader(lines, delimiter=max(DELIMITERS, key=sample.count), skipinitialspace=True)
    tags: dict[datetime, Tag] = {}
    for row in reader:
        cells, where = [cell.strip() for cell in row], f"{file}, line {reader.line_num}"
        time = time_in(cells[0], where) if cells else None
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


def _read_all(
    files: Sequence[Path], people: Sequence[str]
) -> tuple[list[list[Frame]], Counter[str]]:
    if len(people) not in (0, 1, len(files)):
        raise InputError(f"give --person once, or once for each of the {len(files)} files.")
    by_file: list[list[Frame]] = []
    counts: Counter[str] = Counter()
    for number, file in enumerate(files):
        detections = read_detections(file)
        counts["detections"] += len(detections)
        person = people[number % len(people)].strip() if people else None
        if (frames := frames_of(detections, file, person, counts)) in by_file:
            raise InputError(f"{file} repeats {files[by_file.index(frames)]}. Give only one.")
        by_file.append(frames)
    return by_file, +counts


def _tabulate(
    rows: Sequence[tuple[Frame, Mapping[str, Any]]], counts: Counter[str], all_joints: bool
) -> Imported:
    found = [(frame.name, about, frame.person) for frame, about in rows if frame.person]
    if not found:
        raise InputError("no frame has a person in it. Check AlphaPose's output.")
    joints = sorted({len(person.keypoints) // 3 for *_, person in found})
    if all_joints and joints[1:]:
        raise InputError(f"--all-joints needs one model, and these have {joints} joints.")
    more = range(COCO_JOINTS, joints[-1])
    names = KEYPOINTS + [f"joint{n}_{value}" for n in more for value in _VALUES if all_joints]
    if more and not all_joints:
        counts["joints left out of a person"] = len(more)
    is_tracked = any(person.track for *_, person in found)
    records = [
        {"frame": name, **about}
        | ({"track_idx": person.track} if is_tracked else {})
        | dict(zip(names, person.keypoints, strict=False))
        for name, about, person in found
    ]
    counts["frames without a person"] += len(rows) - len(records)
    counts["recordings"] = len({record["recording"] for record in records})
    return Imported(pa.Table.from_pylist(records), {"rows": len(records), **counts})
