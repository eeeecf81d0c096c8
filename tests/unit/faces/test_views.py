"""The square face images that are the input of networks."""

import cv2
import numpy as np
import pytest

from ferbench.datasets.simulator import render
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.views import render_faces


@pytest.mark.parametrize("shape", [(48, 48), (100, 100, 3)])
def test_a_precropped_face_at_its_original_size_is_unchanged(shape):
    image = np.random.default_rng(0).integers(0, 256, shape, dtype=np.uint8)
    clip = align_frames([image], make_aligner("cropped"), channels="rgb")
    rendered = render_faces(clip, shape[0], colour=len(shape) == 3, frames=1)
    np.testing.assert_array_equal(rendered.squeeze(), image)


def test_a_disc_stays_round_in_an_image_of_any_shape():
    image = cv2.circle(np.zeros((200, 300), np.uint8), (150, 100), 60, 255, -1)
    disc = render_faces(align_frames([image], make_aligner("none")), 90, False, 1).squeeze() > 127
    assert disc.any(axis=0).sum() == pytest.approx(disc.any(axis=1).sum(), abs=1)


def test_each_frame_of_a_clip_keeps_its_colour_and_matches_the_geometry_of_a_still():
    frames = render.sequence(3, 0, "happiness", frames=5, thermal=False).frames.copy()
    frames[2, ..., 2] //= 2
    clip = align_frames(frames, make_aligner("mesh"), onset=0, apex=4, channels="rgb")
    faces = render_faces(clip, 64, True, 5)[:, :, 8:-8].astype(float)
    blue = faces[..., 2].mean(axis=(1, 2))
    assert blue[2] == pytest.approx(blue[1] / 2, rel=0.05)
    assert np.abs(faces[-1] - render_faces(clip, 64, True, 1)[0, :, 8:-8]).mean() < 4
