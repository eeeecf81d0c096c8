"""`aligner: cropped` accepts any image, and does not distort it."""

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.faces.align import align_frames, make_aligner
from ferbench.io.transforms import apply_affine


@pytest.mark.parametrize("height, width", [(48, 48), (100, 60), (300, 500)])
def test_a_circle_stays_round_and_centred(height, width):
    y, x = np.indices((height, width))
    disc = np.hypot(y - (height - 1) / 2, x - (width - 1) / 2) < min(height, width) / 4
    clip = align_frames([255 * disc.astype(np.uint8)], make_aligner("cropped"))
    moments = cv2.moments(clip.face)
    assert moments["mu20"] == pytest.approx(moments["mu02"], rel=0.02)
    centre = np.array([moments["m10"], moments["m01"]]) / moments["m00"]
    np.testing.assert_allclose(centre, [51.5, 63.5], atol=0.5)
    corners = apply_affine(clip.transforms[0], [[-0.5, -0.5], [width - 0.5, height - 0.5]])
    assert ((corners[1] - corners[0]) / [104, 128]).min() == pytest.approx(1)


@given(
    height=st.integers(1, 400),
    width=st.integers(1, 400),
    level=st.integers(0, 255),
    frames=st.sampled_from([1, 2, 5]),
)
def test_a_blank_image_of_any_size_is_accepted(height, width, level, frames):
    blank = np.full((height, width), level, np.uint8)
    clip = align_frames([blank] * frames, make_aligner("cropped"))
    assert clip.volume.shape == (frames, 128, 104) and (clip.volume == level).all()
    assert clip.wide.shape == (2, 160, 160, 3) and "rotation" not in clip.choices
