"""Thermal recordings in their configured unit, and plausibility checks of that unit."""

from pathlib import Path

import numpy as np

from ferbench.core import config
from ferbench.core.errors import SampleError, UnreadableError
from ferbench.io.containers import make_unreadable_error
from ferbench.io.failures import is_missing
from ferbench.io.paths import THERMAL_SUFFIXES, find_unnumbered_names, list_file_names, list_frames
from ferbench.io.temperatures.files import FrameStack, check_frame_size, open_stack

ZERO_CELSIUS = 273.15
SKIN_RANGE_CELSIUS = (24.0, 42.0)
"""The range of the median temperature of a living face."""

_MIN_SKIN_FRACTION = 0.002
"""The fraction of a frame that the smallest usable face covers."""
_MAX_MAGNITUDE = np.float64(1e20)
"""A larger value marks missing data, and overflows float32 in the registration."""


def _to_greyscale(frame: np.ndarray, name: str) -> np.ndarray:
    if frame.ndim == 2:
        return frame
    colours = frame[..., :3]
    if (np.ptp(colours, axis=-1) > 0.06 * colours.max()).mean() > 0.02:
        raise SampleError(
            f"{name} is a false-colour image, and a palette cannot be converted back to "
            "temperatures: export the temperatures, or grey frames with thermal.unit: relative"
        )
    return colours[..., colours.shape[-1] // 2]


def _compute_roughness(counts: np.ndarray) -> float:
    return float(np.abs(np.diff(counts.astype(np.float32))).mean())


def _check_byte_order(frame: np.ndarray, name: str) -> None:
    """Detect swapped bytes, which turn steps of one count between pixels into steps of 256."""
    rows = frame[::4].astype(np.float64)
    if rows.min() < -(2**15) or rows.max() >= 2**16 or (rows % 1).any():
        return
    counts = rows.astype(np.int32).astype(np.uint16)
    is_padded = np.ptp(counts & 0xFF) == 0
    if not is_padded and _compute_roughness(counts) > 8 * _compute_roughness(counts.byteswap()):
        raise SampleError(
            f"{name} holds byte-swapped 16-bit counts: it is noise as stored and an image with "
            "each pair of bytes exchanged. Export it again with the other byte order"
        )


def _read_converted_frame(
    stack: FrameStack, index: int, name: str, settings: config.Thermal
) -> np.ndarray:
    frame = stack.read_frame(index)
    if frame.ndim not in (2, 3) or frame.dtype.kind not in "uif":
        raise SampleError(f"{name} does not hold frames of real numbers")
    check_frame_size(frame.shape, name)
    frame = _to_greyscale(frame, name)
    if invalid_count := np.count_nonzero(~(np.abs(frame) < _MAX_MAGNITUDE)):
        raise SampleError(f"{name} has {invalid_count} pixels that are NaN, infinite or over 1e20")
    _check_byte_order(frame, name)
    if stack.radiometric and settings.unit != "celsius":
        raise SampleError(
            f"{name} is a FLIR JPEG, which is read in degrees Celsius, but thermal.unit is "
            f"{settings.unit}: set it to celsius"
        )
    if frame.dtype == np.uint8 and settings.unit in ("celsius", "kelvin"):
        raise SampleError(
            f"{name} is an 8-bit image with no temperature scale, but thermal.unit is "
            f"{settings.unit}: set it to relative, or to counts with thermal.scale and offset"
        )
    if stack.white != 255 and settings.unit == "counts":
        frame = np.ceil(frame.astype(int) * stack.white / 255)
    offset = -ZERO_CELSIUS if settings.unit == "kelvin" else settings.offset
    return (frame.astype(np.float64) * (settings.scale or 1.0) + offset).astype(np.float32)


class Recording:
    """The frames of a stack file, a directory of frames, or an onset file and an apex file.

    ``recording[i]`` is float32 (height, width), in degrees Celsius or relative intensity. Frames
    are converted on access.

    Parameters
    ----------
    path : str | Path
        The stack file, the directory, or the apex file of a pair.
    settings : config.Thermal
        The unit, scale and offset of the stored values.
    onset_path : str | Path
        The onset file of a pair, otherwise empty.
    """

    def __init__(
        self, path: str | Path, settings: config.Thermal, onset_path: str | Path = ""
    ) -> None:
        self.settings = settings
        self.is_pair = bool(onset_path)
        paths = [Path(onset_path), Path(path)] if onset_path else [Path(path)]
        for file in paths:
            if is_missing(file):
                raise UnreadableError(f"the thermal recording {file} does not exist")
            if self.is_pair and file.is_dir():
                raise SampleError(f"{file.name} is a directory, but a thermal pair is two files")
        self._stack = None
        self.files = paths
        self.unnumbered_file_count = 0
        """The number of files in the directory that were skipped for having no frame number."""
        if paths[0].is_dir():
            self.files = _list_frame_files(paths[0])
            names = [
                name
                for name in list_file_names(paths[0])
                if name.lower().endswith(THERMAL_SUFFIXES)
            ]
            self.unnumbered_file_count = len(find_unnumbered_names(names))
        elif not self.is_pair:
            self._stack = open_stack(paths[0])

    def __len__(self) -> int:
        return self._stack.count if self._stack else len(self.files)

    def __getitem__(self, index: int) -> np.ndarray:
        index = range(len(self))[index]
        if self._stack:
            return _read_converted_frame(self._stack, index, self.files[0].name, self.settings)
        file = self.files[index]
        stack = open_stack(file)
        if stack.count != 1:
            raise SampleError(f"{file.name} holds {stack.count} frames, where one is expected")
        return _read_converted_frame(stack, 0, file.name, self.settings)


def _list_frame_files(directory: Path) -> list[Path]:
    try:
        files = list_frames(directory, suffixes=THERMAL_SUFFIXES)
    except OSError as error:
        raise make_unreadable_error(directory, error) from error
    if not files:
        raise UnreadableError(f"{directory} holds no thermal frames ({' '.join(THERMAL_SUFFIXES)})")
    if len(suffixes := {file.suffix.lower() for file in files}) > 1:
        raise SampleError(
            f"{directory} mixes {' and '.join(sorted(suffixes))} files, so it is unclear which are "
            "the thermal frames: keep one kind in it"
        )
    return files


def _is_skin(celsius: np.ndarray | float) -> np.ndarray:
    return np.logical_and(SKIN_RANGE_CELSIUS[0] <= celsius, celsius <= SKIN_RANGE_CELSIUS[1])


def _suggest_settings(celsius: float, settings: config.Thermal) -> str:
    """Suggest the thermal settings under which this reading would be a skin temperature."""
    offset = -ZERO_CELSIUS if settings.unit == "kelvin" else settings.offset
    stored = (celsius - offset) / (settings.scale or 1.0)
    format_counts = "counts, with thermal.scale: {} and thermal.offset: {}".format
    readings = [
        (stored, "degrees Celsius", "celsius"),
        (stored - ZERO_CELSIUS, "kelvin", "kelvin"),
        ((stored - 32) / 1.8, "degrees Fahrenheit", format_counts(0.555556, -17.7778)),
        (
            stored * 0.01 - ZERO_CELSIUS,
            "hundredths of a kelvin",
            format_counts(0.01, -ZERO_CELSIUS),
        ),
        (stored * 0.04 - ZERO_CELSIUS, "steps of 0.04 kelvin", format_counts(0.04, -ZERO_CELSIUS)),
    ]
    for reading, kind, setting in readings:
        if _is_skin(reading):
            return f"the stored {stored:.6g} looks like {kind}; if so, set thermal.unit: {setting}"
    return (
        f"the stored value is {stored:.6g}; check thermal.unit, and for counts thermal.scale and "
        "thermal.offset, or set thermal.unit: relative if the camera is not calibrated"
    )


def _make_implausible_error(region: str, celsius: float, settings: config.Thermal) -> SampleError:
    return SampleError(
        f"implausible skin temperature: with thermal.unit: {settings.unit} {region} reads "
        f"{celsius:.1f} degrees Celsius, "
        f"outside {SKIN_RANGE_CELSIUS[0]:.0f} to {SKIN_RANGE_CELSIUS[1]:.0f}; "
        + _suggest_settings(celsius, settings)
    )


def check_scene(frame: np.ndarray, settings: config.Thermal) -> None:
    """Raise `SampleError` if too little of a frame has skin temperature to be a face.

    Parameters
    ----------
    frame : ndarray, shape (height, width)
        Degrees Celsius.
    settings : config.Thermal
        The check is skipped for the unit ``relative``.
    """
    if settings.unit != "relative" and _is_skin(frame).mean() < _MIN_SKIN_FRACTION:
        raise _make_implausible_error(
            "the frame's warm part", float(np.percentile(frame, 98)), settings
        )


def check_skin(face: np.ndarray, settings: config.Thermal) -> None:
    """Raise `SampleError` if a face's median temperature is outside `SKIN_RANGE_CELSIUS`.

    Parameters
    ----------
    face : ndarray
        The face's pixels in degrees Celsius, of any shape.
    settings : config.Thermal
        The check is skipped for the unit ``relative``.
    """
    median = float(np.median(face))
    if settings.unit != "relative" and not _is_skin(median):
        raise _make_implausible_error("the face", median, settings)
