"""Per-sample alignment metrics: head pose, crop jitter and landmark error."""

import dataclasses

import cv2
import numpy as np

from ferbench.core.clip import FALLBACKS, HEIGHT, STATUSES, Clip
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.faces.aligners.given import read_given_landmarks
from ferbench.faces.pose import classify_pose, estimate_yaw_pitch
from ferbench.faces.schemes import EVALUATION_POINTS, NONE, SCHEMES
from ferbench.faces.segments import get_first_frame
from ferbench.io.frames import read_frames
from ferbench.io.transforms import apply_affine

_MAX_JITTER_PAIRS = 12
"""Maximum number of consecutive frame pairs on which jitter is measured."""
_MAX_LANDMARK_FILES = 4
"""Maximum number of landmark files read per clip. Reading all costs as much as optical flow."""


def measure_alignment(clip: Clip, source: Source) -> dict[str, float | str | None]:
    """Compute all alignment metrics of a sample.

    Parameters
    ----------
    clip : Clip
        The aligned sample.
    source : Source
        The sample's input files, including any ground-truth landmarks.

    Returns
    -------
    dict
        ``jitter``, ``landmark_error`` and the keys of `measure_pose`. A metric that is undefined
        for the sample is None.
    """
    return {
        "jitter": measure_jitter(clip),
        "landmark_error": measure_landmark_error(clip, source),
        **measure_pose(clip),
    }


def measure_pose(clip: Clip) -> dict[str, float | str | None]:
    """Summarise the head pose and the fallback level of a clip.

    Parameters
    ----------
    clip : Clip
        The aligned sample.

    Returns
    -------
    dict
        ``aligned_by`` is the least accurate of `FALLBACKS` from onset to apex, ``yaw`` and
        ``pitch`` are medians over the key frames in degrees, and ``pose`` is their class. All are
        None for a clip without landmarks.
    """
    if clip.scheme == NONE.name:
        return dict.fromkeys(("aligned_by", "yaw", "pitch", "pose"))
    angles = [
        estimate_yaw_pitch(clip.landmarks[i], SCHEMES[clip.scheme]) for i in clip.key_frames()
    ]
    yaw, pitch = np.median(angles, axis=0).round(1).tolist()
    worst_fallback = max(clip.fallbacks[clip.onset : clip.apex + 1], default=0)
    return {
        "aligned_by": FALLBACKS[worst_fallback],
        "yaw": yaw,
        "pitch": pitch,
        "pose": classify_pose(yaw, pitch),
    }


def measure_jitter(clip: Clip) -> float | None:
    """Measure the displacement of the nose bridge between consecutive crops.

    The displacement is estimated from pixels, so it is comparable between aligners.

    Parameters
    ----------
    clip : Clip
        The aligned sample.

    Returns
    -------
    float or None
        RMS displacement in crop pixels, or None if no pair of frames can be measured.
    """
    has_face = clip.status != STATUSES.index("filled")
    pair_starts = np.flatnonzero(has_face[:-1] & has_face[1:])
    if not len(pair_starts):
        return None
    sampled_starts = pair_starts[
        np.linspace(0, len(pair_starts) - 1, min(len(pair_starts), _MAX_JITTER_PAIRS)).astype(int)
    ]
    top = HEIGHT // 4
    if clip.scheme != NONE.name:  # The nose is higher in a crop shifted to contain the lips.
        nose_tip = SCHEMES[clip.scheme].points(clip.landmarks[pair_starts[0]], ["nose_tip"])
        top = int(
            np.clip(
                apply_affine(clip.transforms[pair_starts[0]], nose_tip)[0, 1].round() - 53, 0, top
            )
        )
    band = clip.volume[:, top : top + HEIGHT // 2, 24:-24]
    centre = np.array([[band.shape[2], band.shape[1]]], dtype=np.float32) / 2
    squared_distances = []
    for index in sampled_starts:
        before, after = band[index], band[index + 1]
        after = cv2.add(after, cv2.mean(before)[0] - cv2.mean(after)[0])
        tracked, is_tracked, _ = cv2.calcOpticalFlowPyrLK(
            before, after, centre, centre.copy(), winSize=(40, 40), maxLevel=0
        )
        if is_tracked.item():
            squared_distances.append(((tracked - centre) ** 2).sum())
    return float(np.sqrt(np.mean(squared_distances))) if squared_distances else None


def measure_landmark_error(clip: Clip, source: Source) -> float | None:
    """Measure the error of the pupils, eye corners and mouth corners against the ground truth.

    Parameters
    ----------
    clip : Clip
        The aligned sample.
    source : Source
        Its ``landmarks`` are the ground truth.

    Returns
    -------
    float or None
        Mean distance as a fraction of the true interpupillary distance, or None if no frame has
        both fitted and ground-truth landmarks.
    """
    if not source.landmarks or clip.scheme == NONE.name:
        return None
    rotation = clip.choices.get("rotation", source.rotation)
    view = clip.choices.get("view", "full") if source.view == "two" else source.view
    try:
        frames = read_frames(dataclasses.replace(source, rotation=rotation, view=view))
        true_fits = read_given_landmarks(source, frames.to_upright, _MAX_LANDMARK_FILES)
    except SampleError:
        return None
    true_fits = {index - get_first_frame(clip): fit for index, fit in true_fits.items()}
    face_indices = np.flatnonzero(clip.status != STATUSES.index("filled")).tolist()
    common_indices = [index for index in face_indices if index in true_fits]
    if not common_indices:
        return None
    predicted_points = SCHEMES[clip.scheme].points(
        clip.landmarks[common_indices], EVALUATION_POINTS
    )
    scheme = SCHEMES[true_fits[common_indices[0]].scheme]
    true_landmarks = np.array([true_fits[i].points for i in common_indices])
    distances = np.linalg.norm(
        predicted_points - scheme.points(true_landmarks, EVALUATION_POINTS), axis=-1
    ).mean(axis=1)
    pupil_distances = scheme.get_pupil_distance(true_landmarks)
    return (
        float(np.mean(distances[pupil_distances > 0] / pupil_distances[pupil_distances > 0]))
        if pupil_distances.any()
        else None
    )
