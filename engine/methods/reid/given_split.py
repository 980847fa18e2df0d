"""A one-shot split that is given, as a list of the labelled samples."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from engine.method import InputError
from engine.methods.reid.layouts import stem
from engine.methods.reid.samples import Sample


def read_split(file: Path, train: Sequence[Sample], video: bool) -> set[Sample]:
    """One sample of each identity. A line is the end of an image's path, or of a tracklet's.

    A tracklet's path is that of its folder, or of its first frame.
    """
    try:
        lines = file.read_text(encoding="utf-8-sig").splitlines()
    except (OSError, UnicodeError) as error:
        raise InputError(f"cannot read {file} as UTF-8 text: {error}.", "one_shot") from None
    by_name = defaultdict(list)
    for sample in train:
        for path in (stem(sample.frames()[0]), *[sample.folder] * video):
            by_name[path.rpartition("/")[2]].append((f"/{path}", sample))
    chosen: dict[int, tuple[Sample, int]] = {}
    for number, line in enumerate(map(str.strip, lines), 1):
        if not line:
            continue
        end = "/" + stem(line.replace("\\", "/").removeprefix("./").strip("/"))
        found = [one for path, one in by_name[end.rpartition("/")[2]] if path.endswith(end)]
        if len(found) != 1:
            raise InputError(
                f"{file}, line {number}: {line!r} names {len(found)} training samples. Each line "
                "must name one, by as much of the end of its path as that takes.",
                "one_shot",
            )
        if (first := chosen.setdefault(found[0].identity, (found[0], number))[1]) != number:
            raise InputError(
                f"{file}: lines {first} and {number} show one identity. Remove either.", "one_shot"
            )
    if lacking := {one.identity: one for one in train if one.identity not in chosen}:
        raise InputError(
            f"{file} lacks {len(lacking)} of the training identities, such as that of "
            f"{lacking[min(lacking)].frames()[0]}. List one sample of each.",
            "one_shot",
        )
    return {sample for sample, _ in chosen.values()}
