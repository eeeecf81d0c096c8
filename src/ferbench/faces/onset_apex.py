"""Selection of a clip's onset and apex, given or detected, on frames that contain the face."""

import numpy as np

from ferbench.core.clip import HEIGHT, STATUSES, WIDTH, Clip
from ferbench.core.errors import SampleError
from ferbench.faces.apex import compute_expression_changes, compute_intensity, find_apex, find_onset
from ferbench.faces.schemes import NONE, SCHEMES
from ferbench.io.transforms import apply_affine

_MAX_FRAME_SHIFT = 3
"""Maximum shift, in frames, from a given onset or apex without a face to a frame with one."""


def parse_frame_number(text: str, column: str) -> int | str:
    """Parse an onset or apex cell of a manifest.

    Parameters
    ----------
    text : str
        The cell. An empty one means "auto".
    column : str
        The column's name. Only "apex" allows "none".

    Returns
    -------
    int or str
        A frame index, "auto", "last" or "none".

    Raises
    ------
    SampleError
        If `text` is anything else.
    """
    keywords = ("auto", "last", "none") if column == "apex" else ("auto", "last")
    if text.isdecimal():
        return int(text)
    if text and text not in keywords:
        raise SampleError(
            f"{column} is '{text}', not a frame number from 0 or {', '.join(keywords)}"
        )
    return text or "auto"


def choose_onset_apex(clip: Clip, onset: int | str, apex: int | str, pair: bool) -> None:
    """Set a clip's onset and apex, and record in ``clip.choices`` any that was not as requested.

    Parameters
    ----------
    clip : Clip
        Modified in place.
    onset, apex : int or str
        Results of `parse_frame_number`.
    pair : bool
        Whether the clip is a pair of photos, whose onset and apex are always 0 and 1.

    Raises
    ------
    SampleError
        If an index is out of range or has no face nearby, the onset follows the apex, or at least
        half of the relevant frames have no face.
    """
    length = len(clip.status)
    face_indices = np.flatnonzero(clip.status != STATUSES.index("filled"))
    first = _resolve_frame_index(onset, "onset", face_indices, length)
    last = _resolve_frame_index(apex, "apex", face_indices, length)
    if pair or length == 1:
        clip.onset, clip.apex = 0, length - 1
        return
    if first is not None and last is not None and first > last:
        raise SampleError(f"the onset, frame {first}, comes after the apex, frame {last}")
    face_indices = face_indices[face_indices >= (first or 0)]
    if apex == "none":
        clip.has_apex, first, last = False, int(face_indices[0]), int(face_indices[-1])
    if first is None or last is None:
        curve = compute_expression_curve(clip, face_indices)
        last = int(face_indices[find_apex(curve)]) if last is None else last
        first = (
            int(face_indices[find_onset(curve[face_indices <= last])]) if first is None else first
        )
    clip.onset, clip.apex = first, last

    # Unless the apex is a given index, frames without a face are counted over the entire clip.
    start, stop = (first, last + 1) if isinstance(apex, int) else (0, length)
    face_count = np.count_nonzero(clip.status[start:stop] != STATUSES.index("filled"))
    if 2 * face_count <= stop - start:
        raise SampleError(f"no face in {stop - start - face_count} of {stop - start} frames")
    for column, requested, chosen in (("onset", onset, first), ("apex", apex, last)):
        if clip.has_apex and chosen != (length - 1 if requested == "last" else requested):
            clip.choices[column] = str(chosen)


def compute_clip_changes(clip: Clip, frame_indices: np.ndarray | None = None) -> np.ndarray:
    """Apply `compute_expression_changes` to frames of a clip.

    Parameters
    ----------
    clip : Clip
        The aligned sample.
    frame_indices : np.ndarray or None
        The frames to use, by default all. The first is the neutral reference.

    Returns
    -------
    ndarray of float32, shape (n_frames, n_pixels)
    """
    frame_indices = np.arange(len(clip.status)) if frame_indices is None else frame_indices
    return compute_expression_changes(
        clip.volume[frame_indices], _get_eye_centres(clip, frame_indices[0])
    )


def compute_expression_curve(clip: Clip, frame_indices: np.ndarray | None = None) -> np.ndarray:
    """Compute the expression intensity of frames of a clip, on an arbitrary scale.

    Parameters
    ----------
    clip : Clip
        The aligned sample.
    frame_indices : np.ndarray or None
        The frames to use, by default all. The first is the neutral reference.

    Returns
    -------
    ndarray of float32, shape (n_frames,)
    """
    return compute_intensity(compute_clip_changes(clip, frame_indices))


def _resolve_frame_index(
    requested: int | str, column: str, face_indices: np.ndarray, length: int
) -> int | None:
    """Return the frame with a face nearest to `requested`, or None for "auto" and "none"."""
    number = length - 1 if requested == "last" else requested
    if isinstance(number, str):
        return None
    if number >= length:
        raise SampleError(f"{column} is frame {number}, but the frames are 0 to {length - 1}")
    nearest = int(face_indices[abs(face_indices - number).argmin()])
    if abs(nearest - number) > _MAX_FRAME_SHIFT:
        raise SampleError(f"no face in or near frame {number}, the {column}")
    return nearest


def _get_eye_centres(clip: Clip, index: int) -> np.ndarray:
    """Return the (2, 2) eye centres in crop `index`, or typical ones if there are no landmarks."""
    if clip.scheme == NONE.name:
        return np.array([[0.3, 0.38], [0.7, 0.38]]) * (WIDTH, HEIGHT)
    eyes = SCHEMES[clip.scheme].points(clip.landmarks[index], ("left_eye", "right_eye"))
    return apply_affine(clip.transforms[index], eyes)
