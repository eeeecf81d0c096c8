"""Alignment of the onset and apex frames of a sample's thermal recording."""

import contextlib
import functools
from collections.abc import Callable
from pathlib import Path

import numpy as np

from ferbench.core import config
from ferbench.core.clip import Clip, ThermalPair
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.faces.align import align_frames
from ferbench.faces.aligners.mesh.aligner import MeshAligner
from ferbench.faces.onset_apex import parse_frame_number
from ferbench.faces.schemes import NONE
from ferbench.faces.segments import get_first_frame, is_segment
from ferbench.faces.thermal import crop as thermal_crop
from ferbench.faces.thermal import tone_mapping as thermal_tones
from ferbench.faces.thermal.known_points import (
    count_quarter_turns,
    map_visible_points,
    read_given_points,
)
from ferbench.faces.thermal.motion import register_frames
from ferbench.faces.thermal.points import find_points
from ferbench.io import positions
from ferbench.io.frames import read_frames
from ferbench.io.paths import THERMAL_SUFFIXES
from ferbench.io.temperatures.recordings import Recording, check_scene, check_skin
from ferbench.io.transforms import (
    apply_affine,
    compose_affine,
    fit_similarity,
    invert_affine,
    warp_image,
)

_MAX_SPREAD = 0.08
"""Maximum mean disagreement between the renderings of one frame, in eye distances."""
_MAX_EYE_ERROR = 0.25
"""Maximum distance between the apex's detected and registered eyes, in eye distances."""
_MIN_CORRELATION = 0.6
_MAX_APEX_CANDIDATES = 32
_POINTS_HINT = "give thermal_points in the manifest"

_get_mesh_aligner = functools.cache(MeshAligner)


def align_thermal(
    source: Source,
    settings: config.Thermal,
    visible: Clip | None,
    *,
    face_models: Path | None = None,
) -> ThermalPair:
    """Read and align one thermal recording.

    Parameters
    ----------
    source : Source
        The sample, with its ``thermal_*`` columns.
    settings : config.Thermal
        The dataset's thermal settings.
    visible : Clip or None
        The sample's aligned visible clip, if it has one.
    face_models : Path or None
        Directory of the mesh's networks. By default, the user's cache.

    Returns
    -------
    ThermalPair

    Raises
    ------
    SampleError
        If the recording cannot be read or aligned. The message gives the reason.
    """
    if not source.thermal_path:
        raise SampleError("there is no thermal recording")
    recording = Recording(source.thermal_path, settings, source.thermal_onset_path)
    onset, apex = _choose_onset_apex(source, recording, visible)
    quarter_turns = count_quarter_turns(source, visible) if settings.registered and visible else 0
    if source.thermal_points:
        quarter_turns = 0

    def read_frame(index: int) -> np.ndarray:
        frame = np.ascontiguousarray(np.rot90(recording[index], -quarter_turns))
        check_scene(frame, settings)
        return frame

    onset_frame = read_frame(onset)
    if source.thermal_points:
        origin, landmarks = "given", read_given_points(source.thermal_points)
    elif settings.registered and visible and visible.scheme != NONE.name:
        origin, landmarks = "visible", map_visible_points(source, visible, onset_frame.shape)
    else:
        origin, landmarks = "found", [_detect_reliable_points(onset_frame, face_models)]
    for points in landmarks:
        thermal_crop.check_layout(points, f"the {origin} points")
    to_crop = thermal_crop.compute_crop_transform(landmarks[0])
    onset_crop = thermal_crop.crop_frame(onset_frame, to_crop)
    check_skin(onset_crop[thermal_crop.SKIN_REGION], settings)

    if apex is None:
        apex = _detect_apex(read_frame, range(onset, len(recording)), onset_crop, face_models)
    apex_frame = read_frame(apex)
    _check_frame_pair(onset_frame, apex_frame)
    if origin == "found":
        # If detection fails at the apex, registration can still propagate the onset's points.
        with contextlib.suppress(SampleError):
            landmarks.append(_detect_reliable_points(apex_frame, face_models))
    motion, apex_points, correlation = _register_apex(
        onset_frame, apex_frame, landmarks, trusted=origin == "given"
    )
    apex_to_crop = compose_affine(to_crop, invert_affine(motion))
    apex_crop = thermal_crop.crop_frame(apex_frame, apex_to_crop)
    check_skin(apex_crop[thermal_crop.SKIN_REGION], settings)

    points = np.array([landmarks[0], apex_points], dtype=np.float32)
    choices = {"thermal_points_from": origin}
    if recording.unnumbered_file_count:
        choices["thermal_unnumbered_files"] = str(recording.unnumbered_file_count)
    if origin != "given" and not quarter_turns:
        choices["thermal_points"] = " ".join(f"{value:.2f}" for value in points.ravel())
    frame_cells = {"thermal_onset": str(onset), "thermal_apex": str(apex)}
    for column, text in positions.format_frame_cells(
        frame_cells, source.thermal_path, THERMAL_SUFFIXES
    ).items():
        if getattr(source, column) in ("auto", "") and not recording.is_pair:
            choices[column] = text
    return ThermalPair(
        crops=np.array([onset_crop, apex_crop]),
        points=points,
        transforms=np.array([to_crop, apex_to_crop], dtype=np.float32),
        overlay=thermal_crop.draw_overlay(apex_frame, apex_points),
        quality=max(correlation, 0.0),
        choices=choices,
        own_apex=warp_image(
            apex_frame, thermal_crop.compute_crop_transform(apex_points), thermal_crop.CROP_SIZE
        ),
    )


def _choose_onset_apex(
    source: Source, recording: Recording, visible: Clip | None
) -> tuple[int, int | None]:
    """Return the onset and apex indices. An apex of None must be detected in the thermal frames."""
    last_index = len(recording) - 1
    if last_index < 1:
        raise SampleError(
            "the thermal recording has one frame, but the features compare onset with apex: "
            "give a stack, a directory of frames, or thermal_onset_path"
        )
    if recording.is_pair:
        return 0, 1
    onset, apex = (
        _parse_given_index(source, column, last_index)
        for column in ("thermal_onset", "thermal_apex")
    )
    timing_clip = visible if visible and visible.has_apex and len(visible.status) > 1 else None
    start = get_first_frame(timing_clip) if timing_clip else 0
    length = len(timing_clip.status) if timing_clip else 0
    if timing_clip and is_segment(timing_clip) and None in (onset, apex):
        length = _count_visible_frames(source.path, Path(source.path).stat().st_mtime_ns)
    frame_rate_ratio = last_index / (length - 1) if timing_clip else 0
    if onset is None:
        max_onset = (last_index if apex is None else apex) - 1
        onset = (
            max(min(round((start + timing_clip.onset) * frame_rate_ratio), max_onset), 0)
            if timing_clip
            else 0
        )
    if apex is None and (timing_clip or onset >= last_index - 1):
        apex = min(
            max(
                round((start + timing_clip.apex) * frame_rate_ratio) if timing_clip else last_index,
                onset + 1,
            ),
            last_index,
        )
    if apex is not None and apex <= onset:
        raise SampleError(f"the thermal apex, frame {apex}, is not after the onset, frame {onset}")
    return onset, apex


@functools.lru_cache(1)
def _count_visible_frames(path: str, _mtime_ns: int) -> int:
    """Count the frames of a visible recording, assumed to span the same time as the thermal one."""
    return read_frames(Source("", path, "sequence", deinterlace="false")).count_stored_frames()


def _parse_given_index(source: Source, column: str, last_index: int) -> int | None:
    requested = parse_frame_number(getattr(source, column), column)
    if isinstance(requested, str):
        return last_index if requested == "last" else None
    if requested > last_index:
        raise SampleError(
            f"{column} is frame {requested}, but the thermal frames are 0 to {last_index}"
        )
    return requested


def _detect_apex(
    read_frame: Callable[[int], np.ndarray],
    frame_range: range,
    onset_crop: np.ndarray,
    face_models: Path | None,
) -> int:
    """Detect the apex as in a visible clip, on evenly spaced frames normalised to `onset_crop`."""
    candidate_indices = np.unique(
        np.linspace(frame_range[0], frame_range[-1], _MAX_APEX_CANDIDATES).round().astype(int)
    )
    normalized_frames = (
        thermal_tones.normalize_temperatures(read_frame(index), onset_crop)
        for index in candidate_indices
    )
    images = [thermal_tones.compress_to_grey(normalized) for normalized in normalized_frames]
    try:
        clip = align_frames(images, _get_mesh_aligner(face_models), onset=0)
    except SampleError as error:
        raise SampleError(f"no thermal apex was found ({error}): give thermal_apex") from None
    return int(candidate_indices[max(clip.apex, 1)])


def _detect_reliable_points(frame: np.ndarray, face_models: Path | None) -> np.ndarray:
    detection = find_points(frame, _get_mesh_aligner(face_models))
    if detection and detection.spread <= _MAX_SPREAD:
        return detection.points
    if detection is None:
        raise SampleError(f"no face in the thermal onset frame; if there is one, {_POINTS_HINT}")
    raise SampleError(
        f"unreliable thermal fit: detections disagree by {detection.spread:.0%} of the eye "
        f"distance; {_POINTS_HINT}"
    )


def _check_frame_pair(onset_frame: np.ndarray, apex_frame: np.ndarray) -> None:
    """Raise `SampleError` if the frames differ in shape or are identical."""
    if onset_frame.shape != apex_frame.shape:
        sizes = (f"{frame.shape[1]} x {frame.shape[0]}" for frame in (onset_frame, apex_frame))
        raise SampleError(f"the thermal onset and apex differ in size: {' and '.join(sizes)}")
    if np.array_equal(onset_frame, apex_frame):
        raise SampleError(
            "the thermal onset and apex are identical images: a copied file, or a camera that "
            "froze to calibrate"
        )


def _register_apex(
    onset_frame: np.ndarray, apex_frame: np.ndarray, landmarks: list[np.ndarray], trusted: bool
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the onset-to-apex transform, the apex's points and the registered correlation.

    `landmarks` holds the onset's points and optionally the apex's. The apex's initialise and check
    the registration, and supply the jaw tip. If registration fails and they are `trusted`, they are
    used instead, with a correlation of 0.
    """
    has_apex_points = len(landmarks) > 1
    initial_transform = (
        fit_similarity(landmarks[0][:3], landmarks[1][:3]) if has_apex_points else np.eye(2, 3)
    )
    registration = register_frames(onset_frame, landmarks[0], apex_frame, initial_transform)
    points = apply_affine(registration.transform, landmarks[0])
    eye_error = 0.0
    if has_apex_points:
        eye_error = np.linalg.norm(points[:2] - landmarks[1][:2], axis=1).max()
        eye_error /= thermal_crop.get_eye_distance(points)
        points[3] = landmarks[1][3]  # The jaw moves independently of the head.
    if registration.correlation >= _MIN_CORRELATION and eye_error <= _MAX_EYE_ERROR:
        return registration.transform, points, registration.correlation
    if has_apex_points and trusted:
        return initial_transform, landmarks[1], 0.0
    cause = (
        f"the registered frames correlate by only {registration.correlation:.2f}"
        if registration.correlation < _MIN_CORRELATION
        else f"its eyes are {eye_error:.0%} of the eye distance from the onset's registered eyes"
    )
    raise SampleError(
        f"unreliable thermal fit at the apex: {cause}; {_POINTS_HINT} for both frames"
    )
