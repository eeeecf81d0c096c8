"""Square, undistorted renderings of an aligned sample at any size, as input for networks."""

import cv2
import numpy as np

from ferbench.core.clip import HEIGHT, WIDE_SIZE, WIDTH, Clip
from ferbench.io.transforms import compose_affine, invert_affine, make_similarity, warp_image


def _make_square_transform(size: int, width: int, height: int) -> np.ndarray:
    """Return the transform that centres an image in a square of side `size`, at full height."""
    centres = ((width - 1) / 2, (height - 1) / 2), ((size - 1) / 2,) * 2
    return make_similarity(size / height, 0, *centres)


def _render_wide_frame(clip: Clip, frame_index: int, size: int) -> np.ndarray:
    """Render the onset or apex from its wide crop or original, with context and full colour."""
    slot = int(frame_index == clip.apex)
    to_wide = clip.wide_transforms[slot].astype(float)
    if clip.scheme == "none":
        to_view = compose_affine(_make_square_transform(size, WIDE_SIZE, WIDE_SIZE), to_wide)
    else:
        to_view = compose_affine(
            _make_square_transform(size, WIDTH, HEIGHT), clip.transforms[frame_index].astype(float)
        )
    if not clip.originals.size:
        return warp_image(
            clip.wide[slot], compose_affine(to_view, invert_affine(to_wide)), (size, size)
        )
    image = warp_image(clip.originals[slot], to_view, (size, size))
    return image if image.ndim == 2 else image[..., ::-1]


def _render_crop_frame(clip: Clip, frame_index: int, size: int, colour: bool) -> np.ndarray:
    """Render any frame from its grey crop and, if `colour` is set, its subsampled chroma."""
    image = clip.volume[frame_index]
    if colour and clip.chroma.size:
        chroma = cv2.resize(clip.chroma[frame_index], (WIDTH, HEIGHT))
        image = cv2.cvtColor(np.dstack([image, chroma]), cv2.COLOR_YCrCb2RGB)
    return warp_image(image, _make_square_transform(size, WIDTH, HEIGHT), (size, size))


def _select_frame_indices(clip: Clip, frame_count: int) -> list[int]:
    if frame_count == 1:
        return [clip.apex if clip.has_apex else (clip.onset + clip.apex) // 2]
    return np.linspace(clip.onset, clip.apex, frame_count).round().astype(int).tolist()


def render_faces(clip: Clip, size: int, colour: bool, frames: int) -> np.ndarray:
    """Render square faces, evenly spaced from onset to apex.

    The square has the height of the crop, and a pre-cropped image is shown entirely. A clip stores
    only the narrow crop between onset and apex, so if such frames are included, the crop's edge
    columns are replicated to fill the square.

    Parameters
    ----------
    clip : Clip
        The aligned sample.
    size : int
        Side length in pixels.
    colour : bool
        Whether to render RGB instead of grey.
    frames : int
        Number of frames. A single one is the apex, or the middle of a clip without an apex.

    Returns
    -------
    ndarray of uint8, shape (frames, size, size, 3 or 1)
    """
    frame_indices = _select_frame_indices(clip, frames)
    has_wide_crops = {*frame_indices} <= {clip.onset, clip.apex}
    faces = np.empty((frames, size, size, 3 if colour else 1), np.uint8)
    for face, frame_index in zip(faces, frame_indices, strict=True):
        image = (
            _render_wide_frame(clip, frame_index, size)
            if has_wide_crops
            else _render_crop_frame(clip, frame_index, size, colour)
        )
        if image.ndim == 3 and not colour:
            image = cv2.cvtColor(image, cv2.COLOR_RGB2GRAY)
        face[:] = np.atleast_3d(image)
    return faces


def describe(clip: Clip, size: int, colour: bool, frames: int) -> np.ndarray:
    """Compute the descriptor ``pixels``, which networks read: `render_faces`, flattened."""
    return render_faces(clip, size, colour, frames).ravel()
