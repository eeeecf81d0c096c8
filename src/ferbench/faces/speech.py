"""Classification of a dataset's clips as speech or as neutral-to-apex expressions.

A *swing* is a monotonic movement along a clip's principal direction of change. A posed expression
has one, or two if it returns to neutral. Speech oscillates with every syllable. A single clip can
be misclassified, so the dataset's clips vote.
"""

import contextlib
import dataclasses
from collections.abc import Iterable

import cv2
import numpy as np
from scipy.ndimage import uniform_filter1d

from ferbench.core.clip import HEIGHT, WIDTH, Clip
from ferbench.core.config import Crop
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.faces.align import align_sample
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.faces.onset_apex import compute_clip_changes
from ferbench.faces.schemes import NONE
from ferbench.io import positions
from ferbench.io.frames import Frames, make_caching_reader
from ferbench.io.segments import select_sample_segment

_MIN_SPEECH_SWINGS = 4
"""A posed clip may have three swings, if the face settles before or after the expression."""
_MIN_SWING_FRACTION = 0.25
"""Minimum swing amplitude, as a fraction of the clip's range."""
_MIN_SWING_AMPLITUDE = 0.5
"""Minimum swing in the units of `compute_expression_changes`, where parting lips give 1 to 5."""
_SIGNAL_COMPONENTS = 5
"""Principal components that count as movement. A swing must exceed twice the residual's RMS."""
_DETREND_FRAMES = 51
"""Length of the moving average that is subtracted before finding the principal direction."""
_MAX_FRAMES = 300
"""Maximum number of frames examined at the start of each clip."""


def detect_apex_mode(sources: Iterable[Source], aligner: Landmarker, crop: Crop) -> dict[str, str]:
    """Decide whether a dataset's sequences are speech or run from neutral to an apex.

    Parameters
    ----------
    sources : Iterable[Source]
        The sequences to examine. Those that cannot be aligned are skipped.
    aligner : Landmarker
        Fits the landmarks.
    crop : Crop
        Crop geometry.

    Returns
    -------
    dict
        ``apex`` is "none" for speech and otherwise "auto". ``note`` gives the user the evidence.
    """
    swing_counts, read = [], make_caching_reader()
    for source in sorted(
        sources, key=lambda source: (source.path, positions.get_sort_key(source.onset))
    ):
        with contextlib.suppress(SampleError):  # The alignment stage reports the reason.
            truncated_source = _truncate_source(source, read(source))
            swing_counts.append(
                count_swings(align_sample(truncated_source, aligner, crop, read=read))
            )
    speech_count = sum(count >= _MIN_SPEECH_SWINGS for count in swing_counts)
    posed_count = sum(0 < count < _MIN_SPEECH_SWINGS for count in swing_counts)
    # Static clips, as of a neutral class, abstain, but speech needs a third of all the clips.
    is_speech = speech_count > posed_count and 3 * speech_count >= len(swing_counts)
    evidence = (
        f"Of {len(swing_counts)} examined, the face oscillates in {speech_count}, moves in one "
        f"direction and possibly back in {posed_count}, and is static in "
        f"{len(swing_counts) - speech_count - posed_count}."
        if swing_counts
        else "None of those examined could be aligned."
    )
    if is_speech:
        return {
            "apex": "none",
            "note": f"The clips were taken as speech, so each is used whole. {evidence} If they "
            "do run from neutral to an apex, set the dataset's apex to auto.",
        }
    return {
        "apex": "auto",
        "note": "The clips were taken to run from neutral to an apex, which is searched for. "
        f"{evidence} To use them whole, as for speech, set the dataset's apex to none.",
    }


def _truncate_source(source: Source, frames: Frames) -> Source:
    """Return `source` with no apex, limited to its first `_MAX_FRAMES` frames."""
    source = dataclasses.replace(source, apex="none")
    segment = select_sample_segment(frames, source)[0]
    stop = segment.start + _MAX_FRAMES
    if frames.count_stored_frames(min(segment.stop or stop + 1, stop + 1)) <= stop:
        return source
    return dataclasses.replace(source, onset=str(segment.start), offset=str(stop - 1))


def count_swings(clip: Clip) -> int:
    """Count the swings of the face along the clip's principal direction of change.

    Parameters
    ----------
    clip : Clip
        The aligned sample.

    Returns
    -------
    int
        The number of monotonic movements whose amplitude exceeds all the thresholds.
    """
    if clip.scheme == NONE.name:
        clip = dataclasses.replace(clip, volume=_register_crops(clip.volume))
    changes = compute_clip_changes(clip)
    changes = changes - changes.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(changes @ changes.T)
    total_range = np.ptp(eigenvectors[:, -1]) * np.sqrt(max(eigenvalues[-1], 0))
    noise = np.sqrt(
        max(eigenvalues[:-_SIGNAL_COMPONENTS].sum(), 0)
        / max(len(changes) - _SIGNAL_COMPONENTS - 1, 1)
    )
    min_amplitude = max(_MIN_SWING_FRACTION * total_range, _MIN_SWING_AMPLITUDE, 2 * noise)

    # Slow head rotation can change the image more than the lips do.
    detrended = changes - uniform_filter1d(changes, _DETREND_FRAMES, axis=0)
    principal_axis = np.linalg.eigh(detrended @ detrended.T)[1][:, -1] @ detrended
    curve = changes @ principal_axis / max(np.linalg.norm(principal_axis), 1e-9)
    swing_count, direction, low, high = 0, 0, curve[0], curve[0]
    for value in curve:
        low, high = min(low, value), max(high, value)
        if direction <= 0 and value - low > min_amplitude:
            swing_count, direction, high = swing_count + 1, 1, value
        elif direction >= 0 and high - value > min_amplitude:
            swing_count, direction, low = swing_count + 1, -1, value
    return swing_count


def _register_crops(volume: np.ndarray) -> np.ndarray:
    """Register pre-cropped faces to the first, since no landmarks removed their head motion."""
    template, motion = cv2.pyrDown(volume[0]), np.eye(2, 3, dtype=np.float32)
    stop_criteria = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 20, 1e-3)
    faces = np.empty(volume.shape, np.float32)
    for face, registered in zip(volume, faces, strict=True):
        try:
            motion[:] = cv2.findTransformECC(
                template, cv2.pyrDown(face), motion.copy(), cv2.MOTION_AFFINE, stop_criteria
            )[1]
        except cv2.error as error:
            # If ECC does not converge, keep the previous motion. Match the message, because
            # `error.code` is shared by all instances.
            if f"({cv2.Error.StsNoConv}:" not in str(error):
                raise
        registered[:] = cv2.warpAffine(
            face.astype(np.float32),
            motion * (1, 1, 2),
            (WIDTH, HEIGHT),
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderValue=np.nan,
        )
    # Pixels that are out of bounds in any frame take their value from the first frame.
    return np.where(np.isnan(faces).any(axis=0), volume[0], faces).astype(np.uint8)
