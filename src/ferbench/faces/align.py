"""Alignment of a sample's frames into a `Clip`."""

import dataclasses
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import numpy as np

from ferbench.core.clip import CHROMA_SHAPE, WIDE_SIZE, Clip
from ferbench.core.config import Crop
from ferbench.core.declarations import Aligner, resolve_object
from ferbench.core.errors import FerbenchError, SampleError, format_suggestion
from ferbench.core.sheet import Source
from ferbench.faces.aligners.landmarker import Fit, Landmarker, PointMap, fit_or_fall_back
from ferbench.faces.crops import CroppedFrame, crop_tracked_frames, resize_precropped_frames
from ferbench.faces.onset_apex import choose_onset_apex, parse_frame_number
from ferbench.faces.schemes import NONE, SCHEMES
from ferbench.faces.segments import align_segment
from ferbench.faces.tracking.first_detection import Framing, detect_first_face
from ferbench.faces.tracking.frame_cache import FrameCache
from ferbench.faces.tracking.main_face import get_middle_index, select_main_face
from ferbench.faces.tracking.tracker import FILLED, FITTED, Tracker
from ferbench.io.arrays import Channels, ImageLike, as_frame, is_single_image
from ferbench.io.frames import Frames, read_frames, skip_frames
from ferbench.io.transforms import warp_to_rgb
from ferbench.registry.builtin.aligners import ALIGNERS

_DEFAULT_CROP = Crop()
_SEARCH_CACHE_BYTES = 96 << 20
"""Frame cache budget when onset or apex must be detected. Uncached frames are decoded again."""
_MIN_CACHE_BYTES = 12 << 20
"""Frame cache budget otherwise, because the initial face search reads ahead of the tracker."""


def make_aligner(
    name: str | Aligner, *, face_models: Path | None = None, cascade: Path | None = None
) -> Landmarker:
    """Instantiate an aligner.

    Parameters
    ----------
    name : str or Aligner
        The name of a built-in aligner, or an aligner declaration.
    face_models : Path or None
        Directory of the mesh aligner's networks. By default, the user's cache.
    cascade : Path or None
        File of a trained cascade, required by the cascade aligner.

    Returns
    -------
    Landmarker

    Raises
    ------
    FerbenchError
        If `name` is unknown, or the aligner requires `cascade` and it is None.
    """
    builtin_aligners = {declaration.name: declaration for declaration in ALIGNERS}
    if isinstance(name, str) and name not in builtin_aligners:
        raise FerbenchError(
            f"Unknown aligner '{name}': {format_suggestion(name, builtin_aligners)}"
        )
    aligner = builtin_aligners[name] if isinstance(name, str) else name
    if aligner.needs == "cascade" and cascade is None:
        raise FerbenchError(f"The aligner '{aligner.name}' needs the file of a trained cascade.")
    arguments = {"face_models": [face_models], "cascade": [cascade]}.get(aligner.needs, [])
    return resolve_object(aligner.landmarker)(*arguments)


def align_sample(
    source: Source,
    aligner: Landmarker,
    crop: Crop = _DEFAULT_CROP,
    *,
    read: Callable[[Source], Frames] = read_frames,
) -> Clip:
    """Read and align one sample.

    Parameters
    ----------
    source : Source
        The sample's input files and manifest settings.
    aligner : Landmarker
        Fits the landmarks; see `make_aligner`.
    crop : Crop
        Crop geometry.
    read : callable
        Opens the frames of a source.

    Returns
    -------
    Clip

    Raises
    ------
    SampleError
        If the sample cannot be read or aligned. The message gives the reason.
    """
    # `view` selects a half of the upright frame, so it is deferred until the rotation is known.
    is_view_deferred = source.view == "two" or (
        source.view and aligner.searches and not source.rotation
    )
    frames = read(dataclasses.replace(source, view="full") if is_view_deferred else source)
    view = source.view if is_view_deferred else "full"

    def align_frames_of_segment(
        segment: Frames, segment_source: Source, aligner: Landmarker
    ) -> Clip:
        return _align_clip(segment, segment_source, aligner, crop, segment.to_upright, view)

    return align_segment(frames, source, aligner, align_frames_of_segment)


def align_frames(
    frames: Iterable[ImageLike],
    aligner: Landmarker,
    crop: Crop = _DEFAULT_CROP,
    onset: int | str = "auto",
    apex: int | str = "auto",
    *,
    pair: bool = False,
    rotation: int | None = None,
    view: str = "full",
    channels: Channels = "bgr",
) -> Clip:
    """Align frames that are in memory.

    Parameters
    ----------
    frames : iterable of PIL.Image.Image or ndarray
        Arrays are uint8, of shape (height, width) or (height, width, channels).
    aligner : Landmarker
        Fits the landmarks; see `make_aligner`.
    crop : Crop
        Crop geometry.
    onset, apex : int or str
        A frame index from 0, "auto" or "last". `apex` may also be "none", for speech.
    pair : bool
        Whether `frames` are two separate photos, neutral and then expressive.
    rotation : {0, 90, 180, 270} or None
        Clockwise rotation in degrees that makes the frames upright. Detected if None.
    view : {"full", "left", "right", "two"}
        The half of each frame to use. "two" selects the half with the more frontal face.
    channels : {"bgr", "rgb"}
        Channel order of colour arrays.

    Returns
    -------
    Clip

    Raises
    ------
    SampleError
        If the frames cannot be aligned. The message gives the reason.
    """
    if isinstance(frames, Iterator):
        frames, channels = [as_frame(frame, channels) for frame in frames], "bgr"
    if is_single_image(frames):
        raise FerbenchError("`frames` is one image, not a sequence of frames: pass [image].")
    if rotation not in (None, 0, 90, 180, 270) or view not in ("full", "left", "right", "two"):
        raise FerbenchError(
            "`rotation` must be None, 0, 90, 180 or 270, and `view` must be full, left, right or "
            f"two; got rotation={rotation!r}, view={view!r}."
        )
    source = Source(
        sample="frames",
        kind="pair" if pair else "sequence",
        onset=str(onset),
        apex=str(apex),
        rotation="" if rotation is None else str(rotation),
    )
    rotated_frames = _TransformedFrames(frames, Framing(rotation or 0), channels)
    return _align_clip(rotated_frames, source, aligner, crop, np.asarray, view)


@dataclasses.dataclass
class _TransformedFrames:
    """Re-iterable view of `frames`, converted to grey or BGR arrays, with `framing` applied."""

    frames: Iterable[ImageLike]
    framing: Framing
    channels: Channels = "bgr"

    def __iter__(self) -> Iterator[np.ndarray]:
        return self.onwards(0)

    def onwards(self, skip: int) -> Iterator[np.ndarray]:
        return (
            self.framing(as_frame(image, self.channels)) for image in skip_frames(self.frames, skip)
        )


def _align_clip(
    frames: Iterable[np.ndarray],
    source: Source,
    aligner: Landmarker,
    crop: Crop,
    to_upright: PointMap,
    view: str,
) -> Clip:
    """Align `frames`, to which any ``source.rotation`` has been applied, but not `view`."""
    requested = parse_frame_number(source.onset, "onset"), parse_frame_number(source.apex, "apex")
    required_indices = {number for number in requested if isinstance(number, int)}
    budget_bytes = (
        _SEARCH_CACHE_BYTES if "auto" in requested and "none" not in requested else _MIN_CACHE_BYTES
    )
    start = requested[0] if isinstance(requested[0], int) else 0
    frame_range = range(start, requested[1] + 1) if isinstance(requested[1], int) else None
    pinned_indices = (
        required_indices | {get_middle_index(frame_range)} if frame_range else required_indices
    )
    cache = FrameCache(frames, pinned_indices, budget_bytes)
    if source.kind == "sequence" and cache.get(1) is None:
        source = dataclasses.replace(source, kind="still")
    aligner.start(source, to_upright)

    should_detect_rotation = aligner.searches and not source.rotation
    if view == "two" and not aligner.searches:
        view = "full"
    views = ["left", "right"] if view == "two" else [view]
    detection = detect_first_face(
        cache, aligner, [0, 90, 270, 180] if should_detect_rotation else [0], views
    )
    choices = {"rotation": str(detection.framing.rotation)} if should_detect_rotation else {}
    if view == "two":
        choices["view"] = detection.framing.view
    if detection.framing != Framing():
        cache = FrameCache(
            _TransformedFrames(frames, detection.framing), pinned_indices, budget_bytes
        )

    scheme = SCHEMES[detection.fit.scheme]
    if scheme is NONE:
        cropped_frames = list(
            resize_precropped_frames(cache, getattr(aligner, "preserve_aspect_ratio", False))
        )
    else:

        def track_face(known_fits: dict[int, Fit]) -> list[CroppedFrame]:
            tracked_frames = Tracker(aligner, known_fits, required_indices, crop).track_frames(
                cache
            )
            return list(crop_tracked_frames(tracked_frames, scheme, crop))

        def track_other_face(known_fits: dict[int, Fit]) -> list[CroppedFrame]:
            aligner.start(source, to_upright)
            return track_face(known_fits)

        known_fits = {detection.index: detection.fit}
        if source.kind == "pair":
            known_fits |= _fit_other_photo(cache, aligner, 1 - detection.index)
        cropped_frames = track_face(known_fits)
        if source.kind == "sequence" and aligner.searches:
            cropped_frames = select_main_face(
                cropped_frames, track_other_face, cache, aligner, scheme, frame_range
            )
    clip = _assemble_clip(cropped_frames, cache.length or 0, scheme.name, source.kind == "pair")

    choose_onset_apex(clip, *requested, pair=source.kind == "pair")
    clip.choices |= choices
    for slot, index in enumerate((clip.onset, clip.apex)):
        _finalize_key_frame(
            clip,
            slot,
            next(cropped for cropped in cropped_frames if cropped.index == index),
            cache,
            aligner,
        )
    if scheme is NONE and len(clip.volume) <= 2:
        onset, apex = cache[clip.onset], cache[clip.apex]
        if onset.shape == apex.shape and max(apex.shape) < WIDE_SIZE:
            clip.originals = np.array([onset, apex])
    return clip


def _fit_other_photo(cache: FrameCache, aligner: Landmarker, index: int) -> dict[int, Fit]:
    """Search a pair's other photo independently, since the two may be framed differently."""
    frame = cache.get(index)
    if frame is None or cache.get(2) is not None:
        raise SampleError("a pair must have exactly two frames")
    fit = fit_or_fall_back(aligner, frame, index, None)
    return {index: fit} if fit else {}


def _assemble_clip(
    cropped_frames: list[CroppedFrame], length: int, scheme: str, is_pair: bool
) -> Clip:
    """Stack the crops into a clip, filling each frame without a face from the nearest with one."""
    face_indices = np.array([cropped.index for cropped in cropped_frames])
    if not cropped_frames:
        raise SampleError("no face: the image is blank")
    if is_pair and len(face_indices) < 2:
        raise SampleError(f"no face in the {'apex' if face_indices[0] == 0 else 'onset'} photo")
    nearest = np.searchsorted((face_indices[:-1] + face_indices[1:]) / 2, np.arange(length))
    frames = [cropped_frames[position] for position in nearest]
    status = np.full(length, FILLED, dtype=np.uint8)
    status[face_indices] = [cropped.status for cropped in cropped_frames]
    fallbacks = [cropped.fallback for cropped in frames]
    neutral_chroma = np.full(CHROMA_SHAPE, 128, np.uint8)
    chroma = np.array(
        [neutral_chroma if cropped.chroma is None else cropped.chroma for cropped in frames]
    )
    return Clip(
        volume=np.array([cropped.face for cropped in frames]),
        landmarks=np.array([cropped.points for cropped in frames], dtype=np.float32),
        scheme=scheme,
        transforms=np.array([cropped.transform for cropped in frames], dtype=np.float32),
        status=status,
        onset=0,
        apex=length - 1,
        wide=np.empty((2, WIDE_SIZE, WIDE_SIZE, 3), dtype=np.uint8),
        wide_transforms=np.empty((2, 2, 3), dtype=np.float32),
        quality=sum(cropped.confidence for cropped in cropped_frames) / length,
        fallbacks=fallbacks if any(fallbacks) else (),
        chroma=chroma if (chroma != neutral_chroma).any() else np.empty(0, np.uint8),
    )


def _finalize_key_frame(
    clip: Clip, slot: int, cropped: CroppedFrame, cache: FrameCache, aligner: Landmarker
) -> None:
    """Compute the full fit and the wide crop of the onset (`slot` 0) or the apex (`slot` 1)."""
    index = cropped.index
    clip.wide_transforms[slot] = cropped.wide_transform
    if slot and clip.onset == index:
        clip.wide[1] = clip.wide[0]
        return
    frame = cache[index]
    if clip.status[index] != FITTED:
        fit = fit_or_fall_back(aligner, frame, index, cropped.points)
        if fit is None:
            raise SampleError(f"no face in frame {index}, the {('onset', 'apex')[slot]}")
        clip.landmarks[index], clip.status[index] = fit.points, FITTED
        if fit.fallback != clip.fallback(index):
            frame_indices = range(len(clip.status))
            clip.fallbacks = [
                fit.fallback if i == index else clip.fallback(i) for i in frame_indices
            ]
    clip.wide[slot] = warp_to_rgb(frame, cropped.wide_transform, WIDE_SIZE)
