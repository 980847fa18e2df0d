"""JPEG files of the re-ID benchmarks' sizes and layouts, for timing. The people are drawn."""

from pathlib import Path

import numpy as np
from PIL import Image

from engine.methods.reid.synthetic import draw


def draw_images(root: Path, count: int, people: int = 751) -> dict[str, object]:
    """`count` training images of 128 × 64, as Market-1501's are. Returns the `data` section."""
    for folder, shots in (("bounding_box_train", count), ("query", 2), ("bounding_box_test", 2)):
        for shot in range(shots):
            person, camera = 1 + shot % people, 1 + shot % 6
            file = root / folder / f"{person:04}_c{camera}s1_{shot:06}_00.jpg"
            _save(file, f"{person}/{camera}/{shot}/0", (128, 64))
    return {"format": "market1501", "path": root}


def draw_tracklets(root: Path, count: int, frames: int) -> dict[str, object]:
    """`count` training tracklets of 256 × 128, as MARS's are. Returns the `data` section."""
    for split, people in (("train", count), ("query", 1), ("gallery", 1)):
        for person in range(1, people + 1):
            for frame in range(frames):
                name = f"{person:04}/0001/{person:04}_C1_F{frame:04}_X00000.jpg"
                _save(root / split / name, f"{person}/1/0/{frame}", (256, 128))
    return {"format": "dukemtmc_video", "path": root}


def _save(file: Path, frame: str, size: tuple[int, int]) -> None:
    # A JPEG without grain would be smaller than a real one, and quicker to decode.
    smooth = np.asarray(Image.fromarray(draw(frame)).resize(size[::-1]), np.int16)
    grain = np.random.default_rng(0).integers(-8, 9, (*size, 1), np.int16)
    file.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray((smooth + grain).clip(0, 255).astype(np.uint8)).save(file)
