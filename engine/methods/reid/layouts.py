"""The public data sets as they are distributed, and others that are laid out like them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from engine.method import InputError, MissingData, is_stray
from engine.methods.reid.samples import JUNK, Dataset, Sample

_IMAGE = re.compile(r"(\.(jpe?g|png|bmp|tiff?|webp))+$", re.IGNORECASE)
_STILL_NAME = re.compile(r"(-1|\d+)_c(\d+)", re.IGNORECASE)
_FRAME_NAME = re.compile(r"\d+_?C(\d+)_?F\d+", re.IGNORECASE)
_CAMERA = re.compile(r"(?:.*?[^a-z])??c(?:am(?:era)?)?[_-]?(\d+)", re.IGNORECASE)
_PLAIN_FOLDERS = ("train", "query", "gallery")
_STILL_FOLDERS = (
    ("bounding_box_train", "query", "bounding_box_test"),
    ("image_train", "image_query", "image_test"),
    _PLAIN_FOLDERS,
)
_OR_A_TABLE = "Images laid out in any other way can be listed in a table, for data.format: table."


class Layout(NamedTuple):
    title: str
    folder: str
    holds: tuple[tuple[str, ...], ...]
    """The sets of folders that it may have, the usual one first."""
    video: bool
    read: Callable[[list[Path]], Dataset]


def read_layout(layout: Layout, path: Path) -> Dataset:
    """Reads the data set at `path`, or in the folder that an archive unpacked there."""
    try:
        dataset = layout.read(_folders(layout, path))
    except OSError as error:
        raise InputError(f"cannot read {error.filename}: {error.strerror}.", "path") from None
    for split, samples in dataset.splits.items():
        if not samples:
            raise InputError(f"{layout.title} at {path} has no {split} images.", "path")
    return dataset


def image_names(folder: Path, skipped: Counter[str]) -> list[str]:
    """The images in a folder, in an order that their extensions do not affect."""
    names = [name for name in os.listdir(folder) if not is_stray(name)]  # noqa: PTH208
    images = [name for name in names if _IMAGE.search(name)]
    skipped["files that are not images"] += len(names) - len(images)
    return sorted(images, key=lambda name: (stem(name), name))


def stem(name: str) -> str:
    return _IMAGE.sub("", name)


def _folders(layout: Layout, path: Path) -> list[Path]:
    for names in layout.holds:
        if root := _root(layout, path, names):
            return [root / name for name in names]
    raise MissingData(
        f"{layout.title} is not at {path}. That folder should hold "
        f"{'; or '.join(map(', '.join, layout.holds))}. Unpack it there, name the folder above it "
        "with --data-root or ENGINE_DATA, or try --profile demo, which needs no download. "
        + _OR_A_TABLE,
        "path",
    )


def _root(layout: Layout, path: Path, names: tuple[str, ...]) -> Path | None:
    level = [path] if path.is_dir() else []
    for _ in range(3):
        found = [one for one in level if all((one / part).is_dir() for part in names)]
        # Market-1501 and DukeMTMC-reID hold the same folders: only the name tells them apart.
        others = {other.folder for other in LAYOUTS.values()} - {layout.folder}
        found = [one for one in found if one == path or one.name not in others]
        found = [one for one in found if one.name == layout.folder] or found
        if len(found) > 1:
            raise InputError(
                f"both {found[0]} and {found[1]} look like {layout.title}. Name one in data.path.",
                "path",
            )
        if found:
            return found[0]
        level = [one for above in level for one in _subfolders(above) if os.access(one, os.R_OK)]
    return None


def _subfolders(folder: Path) -> list[Path]:
    with os.scandir(folder) as entries:
        return sorted(Path(one.path) for one in entries if one.is_dir() and not is_stray(one.name))


def _parse(pattern: re.Pattern[str], folder: Path, name: str, example: str) -> list[int]:
    if match := pattern.match(name):
        return [int(group) for group in match.groups()]
    raise InputError(
        f"{folder / name} is not named like {example}. Remove it, or check data.format. "
        + _OR_A_TABLE,
        "path",
    )


def _read_stills(folders: list[Path]) -> Dataset:
    """A split holds images named for their identities, or else a folder for each identity."""
    skipped: Counter[str] = Counter()
    people = {split: _person_folders(split) for split in folders}
    numbers = _numbered({person.name for own in people.values() for person in own})

    def samples(split: Path) -> Iterator[Sample]:
        for folder in people[split] or [split]:
            place = str(folder)
            for name in image_names(folder, skipped):
                if folder is split:
                    identity, camera = _parse(_STILL_NAME, folder, name, "0002_c1s1_000451_03.jpg")
                else:
                    (camera,) = _parse(_CAMERA, folder, name, "c1_0451.jpg, with its camera")
                    identity = numbers[folder.name]
                if identity == JUNK:
                    skipped["junk"] += 1
                else:
                    yield Sample(identity, camera, place, name)

    train, query, gallery = (list(samples(folder)) for folder in folders)
    return Dataset(train, query, gallery, skipped)


def _person_folders(split: Path) -> list[Path]:
    folders = _subfolders(split)
    return [] if folders and image_names(split, Counter()) else folders


def _numbered(names: set[str]) -> dict[str, int]:
    """A name in digits is its number, and the other names come after those."""
    numbers = {name: int(name) for name in names if re.fullmatch(r"-1|\d+", name)}
    words = enumerate(sorted(names - numbers.keys()), max([0, *numbers.values()]) + 1)
    return numbers | {name: number for number, name in words}


def _read_tracklet_folders(folders: list[Path]) -> Dataset:
    skipped: Counter[str] = Counter()

    def samples(split: Path) -> Iterator[Sample]:
        for person in _subfolders(split):
            if not person.name.isdecimal():
                raise InputError(f"{person} is not named for an identity, like 0001.", "path")
            for folder in _subfolders(person):
                if names := image_names(folder, skipped):
                    (camera,) = _parse(_FRAME_NAME, folder, names[0], "0001_C6_F0099_X30823.jpg")
                    yield Sample(int(person.name), camera, str(folder), "/".join(names))
                else:
                    skipped["empty tracklets"] += 1

    train, query, gallery = (list(samples(folder)) for folder in folders)
    return Dataset(train, query, gallery, skipped)


def _read_mars(folders: list[Path]) -> Dataset:
    root = folders[0].parent
    skipped: Counter[str] = Counter()
    train, test = (_mars_tracklets(root, split, skipped) for split in ("train", "test"))
    rows = [row for line in _matrix(root / "info/query_IDX.mat", "query_IDX") for row in line]
    if not all(1 <= row <= len(test) for row in rows):
        raise InputError(f"{root}/info/query_IDX.mat names rows that there are not.", "path")
    skipped["junk"] = (train + test).count(None)
    # The official gallery includes the queries.
    splits = (train, [test[row - 1] for row in rows], test)
    kept = [[sample for sample in split if sample] for split in splits]
    return Dataset(kept[0], kept[1], kept[2], skipped)


def _mars_tracklets(root: Path, split: str, skipped: Counter[str]) -> list[Sample | None]:
    """One entry for each row of the split's index: None where it is junk."""
    listing = root / f"info/{split}_name.txt"
    names = listing.read_text(encoding="utf-8-sig", errors="replace").split()
    rows = _matrix(root / f"info/tracks_{split}_info.mat", f"track_{split}_info")
    tracklets: list[Sample | None] = []
    folder, on_disk = root, {}
    for first, last, identity, camera in rows:
        if not 1 <= first <= last <= len(names):
            raise InputError(f"{listing} ends at frame {len(names)}, before frame {last}.", "path")
        if identity == JUNK:
            tracklets.append(None)
            continue
        if folder.name != names[first - 1][:4]:
            folder = root / f"bbox_{split}" / names[first - 1][:4]
            on_disk = {stem(name): name for name in image_names(folder, skipped)}
        try:
            frames = [on_disk[stem(name)] for name in names[first - 1 : last]]
        except KeyError as error:
            raise InputError(f"{folder} lacks {error}, which {listing} lists.", "path") from None
        tracklets.append(Sample(identity, camera, str(folder), "/".join(frames)))
    return tracklets


def _matrix(file: Path, key: str) -> list[list[int]]:
    from scipy.io.matlab import MatReadError, loadmat

    with file.open("rb") as stream:
        try:
            return loadmat(stream)[key].astype(int).tolist()
        except (KeyError, IndexError, OSError, ValueError, MatReadError):
            raise InputError(f"{file} is not a MATLAB file that holds {key}.", "path") from None


LAYOUTS = {
    "market1501": Layout(
        "Market-1501", "Market-1501-v15.09.15", _STILL_FOLDERS, False, _read_stills
    ),
    "dukemtmc_reid": Layout("DukeMTMC-reID", "DukeMTMC-reID", _STILL_FOLDERS, False, _read_stills),
    "mars": Layout("MARS", "MARS", (("bbox_train", "bbox_test", "info"),), True, _read_mars),
    "dukemtmc_video": Layout(
        "DukeMTMC-VideoReID", "DukeMTMC-VideoReID", (_PLAIN_FOLDERS,), True, _read_tracklet_folders
    ),
}
