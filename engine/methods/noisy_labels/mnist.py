"""MNIST, or data of its format such as Fashion-MNIST, in the folder that torchvision makes."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from engine.method import InputError, MissingData
from engine.methods.noisy_labels.table import TEST, TRAIN, Table

_PIXELS = 28 * 28
_NAMES = [
    f"{part}-{kind}-ubyte" for part in ("train", "t10k") for kind in ("images-idx3", "labels-idx1")
]


def mnist_files(folder: Path) -> list[Path]:
    """The training images and labels, and then the test images and labels."""
    files = [folder / "raw" / name for name in _NAMES]
    if absent := [file for file in files if not file.is_file()]:
        raise MissingData(
            f'there is no {absent[0]}. Download MNIST with: python -c "import torchvision; '
            f"torchvision.datasets.MNIST('{folder.parent}', download=True)\"",
            key="path",
        )
    return files


def read_mnist(folder: Path) -> Table:
    """The training file's rows, and then the test file's. Pixels stay bytes, from 0 to 255."""
    from torchvision.datasets.mnist import read_image_file, read_label_file

    files, arrays = mnist_files(folder), []
    for file, reader in zip(files, [read_image_file, read_label_file] * 2, strict=True):
        try:
            arrays.append(reader(str(file)).numpy())
        except (AssertionError, KeyError, RuntimeError, TypeError, ValueError):
            raise InputError(
                f"{file} is not a whole idx file. Download it again.", "path"
            ) from None
    images, labels = arrays[::2], arrays[1::2]
    counts = [len(own) for own in labels]
    if [own.shape for own in images] != [(count, 28, 28) for count in counts]:
        raise InputError(f"{folder} must have a 28×28 image for each label.", key="path")
    classes, codes = np.unique(np.concatenate(labels), return_inverse=True)
    return Table(
        features=np.concatenate(images).reshape(-1, _PIXELS),
        columns=[f"pixel_{number}" for number in range(_PIXELS)],
        labels=codes,
        classes=classes.tolist(),
        parts=np.repeat([TRAIN, TEST], counts),
        origins=pa.table({"row": np.concatenate([np.arange(count) for count in counts])}),
    )
