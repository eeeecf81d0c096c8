"""Classify new recordings with a final model, which was trained on an entire dataset."""

import contextlib
import dataclasses
import importlib.metadata
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np

from ferbench.core.clip import Clip, ThermalPair
from ferbench.core.config import Config, Crop, Thermal
from ferbench.core.declarations import Aligner, Descriptor, resolve_object
from ferbench.core.errors import FerbenchError, SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.reading import describe_path
from ferbench.descriptors.extraction import compute_descriptor
from ferbench.evaluation.features import get_part_columns
from ferbench.faces.align import align_frames, align_sample, make_aligner
from ferbench.faces.aligners.landmarker import Landmarker
from ferbench.faces.onset_apex import compute_expression_curve
from ferbench.faces.precropped import PRECROPPED_GEOMETRY, is_face_crop
from ferbench.faces.segments import get_onset_apex_cells, is_segment
from ferbench.fingerprints import code, imports
from ferbench.io import store
from ferbench.io.arrays import Channels, ImageLike, as_frame, is_single_image
from ferbench.io.frames import read_frames
from ferbench.models.calibration import predict_probabilities
from ferbench.models.hub_trust import check_hub_model
from ferbench.models.networks.fitted import FittedNetwork
from ferbench.models.serialization.estimators import read_estimator
from ferbench.models.serialization.migration import migrate_about
from ferbench.registry.catalogue import Entry, Registry, find_missing_extra
from ferbench.registry.plugins import load_module
from ferbench.timeline.clips import TrainingProfile, iter_clips
from ferbench.timeline.excerpts import open_recording
from ferbench.timeline.tracking import FaceTracker
from ferbench.timeline.windows import Steps, Window, aggregate_windows, classify_steps

# The last frame counts as the apex if it has at least this fraction of the peak intensity.
_MIN_LAST_FRAME_INTENSITY = 0.6
# Steps of a file per classifier call: a kernel method takes as long for one as for a batch.
_TIMELINE_BATCH_SIZE = 16
_EMBEDDING_PREPARE = "ferbench.descriptors.embedding:prepare"


@dataclasses.dataclass
class Prediction:
    """The result of `Model.predict`."""

    label: str
    probabilities: dict[str, float]
    """The calibrated probability of each class."""
    features: np.ndarray
    """The estimator's input, shape (features,)."""
    clip: Clip
    """The aligned recording."""
    onset: int | str
    apex: int | str
    """Passing `onset` and `apex` to `Model.predict` reproduces this prediction."""


class Model:
    """A final model: ``Model("results/mine/models/gabor.h5").predict("clip.mp4")``.

    Loading and applying a model calls only estimators and pure functions on an allowlist.

    Parameters
    ----------
    path : str or Path
        A model file written by ``ferbench run models``.
    plugins : Sequence[str or Path]
        The plugin files that declare the model's custom descriptors or estimator.
    trusted : Sequence[str]
        Other classes, functions or modules that the model may call.
    face_models : str or Path or None
        Directory of the mesh aligner's networks. By default, the user's cache.

    Raises
    ------
    FerbenchError
        If the file is not a model, or a plugin that it uses is missing or has changed.
    """

    def __init__(
        self,
        path: str | Path,
        plugins: Sequence[str | Path] = (),
        trusted: Sequence[str] = (),
        face_models: str | Path | None = None,
    ) -> None:
        self.path = Path(path)
        self._face_models = Path(face_models) if face_models else None
        registry = Registry.from_config(Config(plugins=[*map(Path, plugins)]))
        modules = [load_module(origin).__name__ for origin in registry.plugins]
        with store.open_validated(self.path, "model") as file:
            self.about: dict[str, Any] = migrate_about(
                json.loads(file.attrs["about"]), file.attrs["format_version"]
            )
            self.estimator = read_estimator(file["estimator"], trusted=[*trusted, *modules])
            self._cascade = file["cascade"][()] if "cascade" in file else None
        if self.about["ferbench"] != (version := importlib.metadata.version("ferbench")):
            warnings.warn(
                f"{self.path} was trained by ferbench {self.about['ferbench']}. The changelog says "
                f"whether {version} aligns or describes faces differently.",
                stacklevel=2,
            )
        self.classes: list[str] = self.about["classes"]
        self._descriptors = [
            _restore_descriptor(registry, block, trusted) for block in self.about["blocks"]
        ]
        if isinstance(self.estimator, FittedNetwork):
            self.estimator.bind(
                _get_unchanged_entry(registry.methods, "network", **self.about["network"]).item
            )
        self._registry = registry
        # Renamed plugin files are skipped here: they have passed the check of `plugin_code`.
        directories = imports.get_plugin_directories(registry.plugins)
        del directories[
            imports.FERBENCH_KEY
        ]  # only entries of the given plugins may cause a file read
        executed_files = (entry for entry in self.about["imported"] if entry[0] in directories)
        if changed_path := imports.find_changed_file(executed_files, directories):
            raise FerbenchError(
                f"{changed_path} has changed since the model was trained: train it again."
            )

    @cached_property
    def _aligner(self) -> Landmarker:
        declaration = self._registry.find(Aligner, self.about["aligner"]).item
        if self._cascade is None:
            return make_aligner(declaration, face_models=self._face_models)
        with tempfile.NamedTemporaryFile(delete_on_close=False) as file:
            self._cascade.tofile(file.name)
            return make_aligner(declaration, cascade=Path(file.name))

    @cached_property
    def _fallback_aligner(self) -> Landmarker:
        name = self._registry.find(Aligner, self.about["aligner"]).item.landmarks_by
        return make_aligner(name, face_models=self._face_models)

    def _select_alignment(self, frames: Iterable[np.ndarray]) -> tuple[Landmarker, Crop]:
        """Return the aligner and the crop geometry for ``frames``.

        For a model trained on pre-cropped faces, a frame that is not a face crop is cropped to
        resemble one.
        """
        if self._registry.find(Aligner, self.about["aligner"]).item.landmarks_by:
            first_frame = next(iter(frames), None)
            if first_frame is not None and not is_face_crop(
                first_frame, lambda: self._fallback_aligner
            ):
                return self._fallback_aligner, PRECROPPED_GEOMETRY
        return self._aligner, Crop(**self.about["crop"])

    def _align_reproducibly(
        self,
        align: Callable[[Any, Any], Clip],
        frame_count: int,
        onset: Any,
        apex: Any,
        path: str = "",
    ) -> tuple[Clip, dict[str, int | str]]:
        """Return the aligned clip, and the explicit onset and apex that reproduce it exactly."""
        clip = self._align_as_trained(align, frame_count, onset, apex)
        onset_apex = get_onset_apex_cells(clip, path)
        # Explicit onset and apex frames are fitted during tracking and affect face selection.
        spans_clip = clip.onset == 0 and clip.apex == len(clip.volume) - 1
        is_reproducible = spans_clip and (
            is_segment(clip) or not clip.has_apex or len(clip.volume) <= 2
        )
        if not is_reproducible and (str(onset), str(apex)) != (
            str(onset_apex["onset"]),
            str(onset_apex["apex"]),
        ):
            automatic_choices = {
                name: clip.choices[name] for name in onset_apex if name in clip.choices
            }
            clip = align(onset_apex["onset"], onset_apex["apex"])
            clip.choices |= automatic_choices
        return clip, onset_apex

    def _align_as_trained(
        self, align: Callable[[Any, Any], Clip], frame_count: int, onset: Any, apex: Any
    ) -> Clip:
        """Align a recording, choosing an omitted onset or apex as for the training clips."""
        if apex is None and self.about["clips"] == "speech":
            apex = "none"
        if (
            apex is None
            and self.about["clips"] == "rising"
            and frame_count <= 2 * self.about["longest"]
        ):
            with contextlib.suppress(SampleError):  # the search below may not need the last frame
                clip = align(onset or 0, "last")
                curve = compute_expression_curve(clip)
                if len(curve) <= 2 or curve[-1] >= _MIN_LAST_FRAME_INTENSITY * curve.max():
                    return clip
        return align("auto" if onset is None else onset, "auto" if apex is None else apex)

    def _compute_features(self, name: str, clip: Clip, thermal: ThermalPair | None) -> np.ndarray:
        """Return the estimator's input, shape (features,), with NaN for missing descriptors."""
        vectors: dict[str, np.ndarray] = {}
        columns = []
        for descriptor, block in zip(self._descriptors, self.about["blocks"], strict=True):
            record = thermal if descriptor.needs == "thermal" else clip
            if record is None:
                if not getattr(self.estimator, "allows_missing", False):
                    raise SampleError(f"{self.about['method']} needs a thermal recording too")
                columns.append(np.full(block["width"], np.nan, np.float32))
                continue
            is_unexpected_still = (
                descriptor.pixels and descriptor.settings["frames"] > len(clip.volume) == 1
            )
            if is_unexpected_still and not self.about["stills"]:
                raise SampleError("is a still, and the network was trained on pairs or clips")
            if (key := repr(descriptor)) not in vectors:
                try:
                    vectors[key] = compute_descriptor(descriptor, name, record)
                except SampleError:
                    # As in training, a detector-only face has no landmark features.
                    trains_on_missing = getattr(self.estimator, "trains_on_missing", False)
                    if not (
                        trains_on_missing and descriptor.landmarks and descriptor.needs == "face"
                    ):
                        raise
                    columns.append(np.full(block["width"], np.nan, np.float32))
                    continue
            columns.append(vectors[key][get_part_columns(len(vectors[key]), block["piece"])])
            if len(columns[-1]) != block["width"]:
                raise FerbenchError(
                    f"'{descriptor.name}' gives {len(columns[-1])} values for {name}, but the "
                    f"model was trained on {block['width']}."
                )
        return np.concatenate([np.empty(0, np.float32), *columns])

    def _align_thermal(self, source: Source, clip: Clip) -> ThermalPair | None:
        if not source.thermal_path:
            return None
        from ferbench.faces.thermal.align import align_thermal

        settings = Thermal(**self.about["thermal"])
        return align_thermal(source, settings, clip, face_models=self._face_models)

    def predict(
        self,
        recording: str | Path | ImageLike | Iterable[ImageLike],
        onset: int | str | None = None,
        apex: int | str | None = None,
        *,
        channels: Channels = "rgb",
        **columns: Any,
    ) -> Prediction:
        """Classify one recording.

        Parameters
        ----------
        recording : str, Path, image or iterable of images
            The path of a video, a directory of frames or a still; or images in memory, as Pillow
            images or uint8 arrays of shape (height, width) or (height, width, channels).
        onset, apex : int or str or None
            As in a manifest: a frame index from 0, "auto" or "last"; for a path, also a time or a
            file name. `apex` may be "none", for speech. None chooses as for the training clips.
        channels : {"rgb", "bgr"}
            Channel order of colour arrays.
        **columns
            Manifest columns, such as ``onset_path``, ``rotation`` or ``thermal_path``. For images
            in memory: ``rotation``, ``view``, and ``pair=True`` for two separate photos.

        Returns
        -------
        Prediction
            The ``label``, the ``probabilities`` by class, the ``features``, the aligned ``clip``,
            and the ``onset`` and ``apex`` that reproduce them.

        Raises
        ------
        SampleError
            If the recording cannot be classified. The message gives the reason.
        """
        thermal = None
        if isinstance(recording, str | os.PathLike):
            name, path = str(recording), Path(recording)

            def align(onset: Any, apex: Any) -> Clip:
                return align_sample(
                    describe_path(path, onset=onset, apex=apex, **columns), aligner, crop
                )

            source = describe_path(path, **columns)
            aligner, crop = self._select_alignment(file_frames := read_frames(source))
            clip, onset_apex_values = self._align_reproducibly(
                align, file_frames.count, onset, apex, source.path
            )
            thermal = self._align_thermal(source, clip)
        else:
            name, frames = "the array", list(_convert_images(recording, channels))
            aligner, crop = self._select_alignment(frames)
            clip, onset_apex_values = self._align_reproducibly(
                lambda *onset_apex: align_frames(frames, aligner, crop, *onset_apex, **columns),
                len(frames),
                onset,
                apex,
            )
        features = self._compute_features(name, clip, thermal)
        probabilities = dict(
            zip(self.classes, self._predict_probabilities([features])[0].tolist(), strict=True)
        )
        return Prediction(
            max(probabilities, key=probabilities.__getitem__),
            probabilities,
            features,
            clip,
            **onset_apex_values,
        )

    def _predict_probabilities(self, features: list[np.ndarray]) -> np.ndarray:
        return predict_probabilities(self.estimator, np.array(features), self.about["sharpness"])

    def timeline(
        self,
        recording: str | Path | Iterable[ImageLike],
        every: float = 0.5,
        *,
        fps: float | None = None,
        channels: Channels = "rgb",
        **columns: Any,
    ) -> Iterator[Window]:
        """Classify a recording of any length in consecutive windows, while reading it.

        Parameters
        ----------
        recording : str, Path or iterable of images
            See `predict`. An iterable is consumed lazily, so it may be a live camera.
        every : float
            The length of a window, in seconds.
        fps : float or None
            The frame rate. Required for a directory of frames and for images in memory.
        channels, **columns
            See `predict`. The onset, apex, offset and thermal columns are not accepted.

        Yields
        ------
        Window
            Its ``start`` and ``end`` in seconds, ``label``, ``probabilities`` and ``error``.

        Raises
        ------
        SampleError
            If reading fails, after the windows up to the failure have been yielded.
        """
        needs = {descriptor.needs for descriptor in self._descriptors}
        if "thermal" in needs and not getattr(self.estimator, "allows_missing", False):
            raise FerbenchError(f"{self.about['method']} needs thermal data, so has no timeline.")
        for name, value in columns.items():
            if value is not None and name.startswith(("onset", "apex", "offset", "thermal")):
                raise FerbenchError(f"A timeline covers an entire visible recording: omit {name}.")
        timed_frames: Iterable[tuple[float | None, np.ndarray]]
        if isinstance(recording, str | os.PathLike):
            name, batch_size = str(recording), _TIMELINE_BATCH_SIZE
            source = describe_path(name, **columns)
            aligner, crop = self._select_alignment(
                frame for _, frame in read_frames(source).iter_timed_frames()
            )
            frames, rotation, view = open_recording(source, aligner)
            timed_frames = frames.iter_timed_frames()
        else:
            name, batch_size = "the array", 1  # no batching: it may be a live camera
            source = describe_path(name, **columns)
            images = iter(_convert_images(recording, channels))
            aligner, crop = self._select_alignment(first_frames := [*islice(images, 1)])
            aligner.start(source, np.asarray)
            rotation, view = int(source.rotation) if source.rotation else None, source.view
            timed_frames = ((None, frame) for frame in chain(first_frames, images))
        steps = Steps(timed_frames, every, fps)
        tracker = FaceTracker(aligner, crop, rotation, view or "full")
        needs_motion = "motion" in needs or any(
            descriptor.pixels and descriptor.settings["frames"] > 2
            for descriptor in self._descriptors
        )
        profile = TrainingProfile(
            self.about["clips"] == "speech", self.about["longest"], needs_motion
        )
        clips = iter_clips(steps, tracker, profile)
        outcomes = classify_steps(
            clips,
            partial(self._compute_features, name, thermal=None),
            self._predict_probabilities,
            batch_size,
        )
        yield from aggregate_windows(outcomes, every, self.classes)
        if steps.failure:
            raise steps.failure


def _get_unchanged_entry(
    entries: dict[str, Entry], kind: str, name: str, plugin_code: str
) -> Entry:
    """Return ``entries[name]``; raise if it is missing, has changed or lacks its extra."""
    if name not in entries:
        raise FerbenchError(
            f"The model uses the {kind} '{name}': name the plugin that declares it."
        )
    if plugin_code and plugin_code != code.hash_declaration(entries[name], with_ferbench=False):
        raise FerbenchError(
            f"The {kind} '{name}' has changed since the model was trained: train it again."
        )
    if reason := find_missing_extra(entries[name].item):
        raise FerbenchError(f"The model {reason}.")
    return entries[name]


def _restore_descriptor(
    registry: Registry, block: dict[str, Any], trusted: Sequence[str]
) -> Descriptor:
    """Return a feature block's descriptor with its training settings, and run its `prepare`."""
    entry = _get_unchanged_entry(
        registry.descriptors, "descriptor", block["descriptor"], block["plugin_code"]
    )
    descriptor = entry.with_changes(settings=block["settings"]).item
    if descriptor.prepare == _EMBEDDING_PREPARE:
        check_hub_model(descriptor.settings["model"], entry.item.settings["model"], trusted)
    if descriptor.prepare:
        resolve_object(descriptor.prepare)(**descriptor.settings)
    return descriptor


def _convert_images(recording: Any, channels: Channels) -> Iterator[np.ndarray]:
    images = [recording] if is_single_image(recording) else recording
    return (as_frame(image, channels) for image in images)
