import pytest
import torch

from engine.methods.reid.augment import apply_views, erase, random_views, sample_frames


def test_crops_have_the_published_shapes_and_lie_inside_the_image():
    views = random_views(4000, torch.Generator().manual_seed(0))
    width, height = views[:, 0, 0].abs(), views[:, 1, 1]
    assert 0.64 - 1e-6 <= (width * height).min() < 0.65
    aspect = 2 * height / width
    assert aspect.min() >= 2 - 1e-6 and 2.9 < aspect.max() <= 3
    assert (views[:, 0, 2].abs() + width).max() <= 1 + 1e-6
    assert (views[:, 1, 2].abs() + height).max() <= 1 + 1e-6
    assert (views[:, 0, 0] < 0).float().mean() == pytest.approx(0.5, abs=0.03)


def test_views_mirror_and_crop():
    image = torch.arange(4.0).expand(2, 3, 2, 4)
    mirror, right_half = [[-1, 0, 0], [0, 1, 0]], [[0.5, 0, 0.5], [0, 1, 0]]
    seen = apply_views(image, torch.tensor([mirror, right_half]))
    assert seen[:, 0, 0].tolist() == [[3, 2, 1, 0], [1.75, 2.25, 2.75, 3]]


def test_frames_repeat_only_in_a_short_tracklet():
    generator = torch.Generator().manual_seed(0)
    assert sorted(sample_frames(16, 16, generator)) == list(range(16))
    short = sample_frames(3, 16, generator)
    assert len(short) == 16 and set(short) == {0, 1, 2}


def test_erasing_covers_one_box_in_every_frame_or_none():
    clips = torch.zeros(2, 2, 3, 10, 20, dtype=torch.uint8)
    draws = torch.tensor([[1.0, 0.0, 0.5, 1.0, 0.2], [1.0, 0.0, 0.5, 1.0, 0.7]])
    expected = clips.clone()
    expected[0, :, :, 2:8, 16:] = 114
    assert erase(clips, draws).equal(expected)
