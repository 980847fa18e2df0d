"""Small drawn people under several cameras, for demos and tests. No seed changes them."""

import numpy as np

from engine.methods.reid.samples import Dataset, Sample

_HEIGHT, _WIDTH = 32, 16
_PERSON, _CAMERA, _FRAME = range(3)


def synthetic_dataset(people: int, cameras: int, shots: int, tracklets: bool) -> Dataset:
    """`people` training identities, and as many for testing with one more shot as the query."""

    def samples(first_identity: int, numbers: range) -> list[Sample]:
        return [
            _sample(identity, camera, shot, 2 + (identity + camera + shot) % 5 if tracklets else 1)
            for identity in range(first_identity, first_identity + people)
            for camera in range(1, cameras + 1)
            for shot in numbers
        ]

    return Dataset(
        train=samples(1, range(shots)),
        query=samples(people + 1, range(shots, shots + 1)),
        gallery=samples(people + 1, range(shots)),
    )


def draw(frame: str) -> np.ndarray:
    """The uint8 image, [32, 16, 3], of one of a synthetic sample's frames."""
    identity, camera, shot, number = map(int, frame.split("/"))
    person = np.random.default_rng([_PERSON, identity])
    place = np.random.default_rng([_CAMERA, camera])
    moment = np.random.default_rng([_FRAME, identity, camera, shot, number])
    hair, shirt, trousers = person.uniform(0.05, 0.95, (3, 3))
    waist, half_width = person.integers(15, 20), person.integers(4, 7)
    image = np.empty((_HEIGHT, _WIDTH, 3))
    image[:] = place.uniform(0.35, 0.65, 3) + moment.normal(0, 0.06, 3)
    top, middle = moment.integers(0, 3), _WIDTH // 2 + moment.integers(-1, 2)
    image[top : top + 5, middle - 2 : middle + 2] = hair
    image[top + 5 : top + waist, middle - half_width : middle + half_width] = shirt
    image[top + waist : top + 30, middle - half_width + 1 : middle + half_width - 1] = trousers
    image *= place.uniform(0.85, 1.15, 3) * moment.uniform(0.9, 1.1)
    image += moment.normal(0, 0.04, image.shape)
    return (255 * image.clip(0, 1)).round().astype(np.uint8)


def _sample(identity: int, camera: int, shot: int, length: int) -> Sample:
    names = "/".join(map(str, range(length)))
    return Sample(identity, camera, f"{identity}/{camera}/{shot}", names)
