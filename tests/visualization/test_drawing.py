import numpy as np

from mmbodyparse.structures.classes import PASCAL, make_palette
from mmbodyparse.visualization.drawing import (
    blend_labels,
    draw_legend,
    draw_poses,
    make_contact_sheet,
)

PALETTE = make_palette(7)


def test_blend_matches_reference():
    generator = np.random.default_rng(0)
    image = generator.integers(0, 256, (30, 40, 3), np.uint8)
    labels = np.pad(generator.choice(np.uint8([0, 1, 6, 255]), (20, 21)), ((3, 7), (9, 10)))
    colors = np.array(PALETTE + [[255] * 3] * 249)[labels]
    expected = np.where(labels[..., None] > 0, 0.45 * image + 0.55 * colors, image)
    np.testing.assert_allclose(blend_labels(image, labels, PALETTE), expected, atol=0.51)
    np.testing.assert_array_equal(blend_labels(image, 0 * labels, PALETTE), image)


def test_only_links_between_visible_joints_are_drawn():
    pose = np.zeros((14, 3))
    pose[:3] = (10, 50, 0.9), (50, 50, 0.9), (50, 90, 0.1)  # ankle, knee and hip
    canvas = draw_poses(np.zeros((100, 100, 3), np.uint8), pose[None], [1])
    assert canvas[50, 10:51].min() > 200
    assert not canvas[60:].any() and not canvas[:40].any()


def test_legend_shows_each_color_at_the_bottom():
    canvas = draw_legend(np.zeros((200, 300, 3), np.uint8), PASCAL, PALETTE)
    assert not canvas[:150].any()
    assert all((canvas[150:] == color).all(axis=2).sum() > 100 for color in PALETTE[1:])
    assert draw_legend(np.zeros((2, 3, 3), np.uint8), PASCAL, PALETTE).shape == (2, 3, 3)


def test_contact_sheet_places_panels_in_rows():
    panels = [(str(level), np.full((10, 20, 3), level, np.uint8)) for level in (10, 20, 30)]
    sheet = np.asarray(make_contact_sheet(panels, columns=2, side=40))
    height, width = sheet.shape[0] // 2, sheet.shape[1] // 2
    assert sheet[5::height, 5::width, 0].tolist() == [[10, 20], [30, 255]]
    assert (sheet[..., 0] == 10)[:20, :40].all()
