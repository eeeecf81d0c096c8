"""`aligner: given`: the landmarks supplied with the dataset."""

from pathlib import Path

import numpy as np

from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.faces.aligners.landmarker import Fit, PointMap
from ferbench.faces.landmark_files import SUFFIXES, infer_scheme, read_openface_table, read_points
from ferbench.io.containers import make_unreadable_error
from ferbench.io.paths import is_image, list_frames


class GivenAligner:
    """A `Landmarker` that reads the files in a sample's ``landmarks`` column."""

    searches = False
    carriers = ()

    def __init__(self) -> None:
        self._fits: dict[int, Fit] = {}

    def start(self, source: Source, to_upright: PointMap) -> None:
        self._fits = read_given_landmarks(source, to_upright)
        if not source.landmarks:
            raise SampleError("aligner 'given' needs a file or directory in the 'landmarks' column")
        if not self._fits:
            name = Path(source.landmarks).name
            raise SampleError(f"no landmarks in {name} match the sample's frames")

    def fit(self, frame: np.ndarray, index: int, near: np.ndarray | None) -> Fit | None:
        return self._fits.get(index)


def read_given_landmarks(
    source: Source, to_upright: PointMap, max_files: int = 0
) -> dict[int, Fit]:
    """Read the landmarks supplied with a sample.

    Parameters
    ----------
    source : Source
        Its ``landmarks`` is a landmark file, a directory of them, a CSV table, or empty.
    to_upright : PointMap
        Maps points from file coordinates to the upright frame.
    max_files : int
        If positive, read at most this many evenly spaced files of a directory.

    Returns
    -------
    dict of int to Fit
        Keyed by frame index, for the frames that have landmarks.

    Raises
    ------
    SampleError
        If a file is invalid, or the files differ in their number of landmarks.
    """
    if not source.landmarks:
        return {}
    landmark_path = Path(source.landmarks)
    if landmark_path.suffix.lower() == ".csv" and not is_image(source.path):
        points_by_frame = read_openface_table(landmark_path)
    else:
        files = list(_match_landmark_files(source, landmark_path).items())
        file_indices = np.linspace(
            0, len(files) - 1, min(len(files), max_files or len(files))
        ).astype(int)
        points_by_frame = {files[i][0]: read_points(files[i][1]) for i in file_indices}
    if len({len(points) for points in points_by_frame.values()}) > 1:
        raise SampleError(f"the files in {landmark_path.name} differ in their number of landmarks")
    return {
        index: Fit(to_upright(points), infer_scheme(points, landmark_path).name)
        for index, points in points_by_frame.items()
    }


def _match_landmark_files(source: Source, landmark_path: Path) -> dict[int, Path]:
    """Map frame indices to landmark files: by stem for images, and by file order for a video."""
    path = Path(source.path)
    if source.kind == "pair":
        frame_paths = [Path(source.onset_path), path]
    else:
        frame_paths = list_frames(path) if path.is_dir() else [path]
    if not landmark_path.is_dir():
        matching_indices = [
            index
            for index, frame_path in enumerate(frame_paths)
            if frame_path.stem == _get_frame_stem(landmark_path)
        ]
        if source.kind == "sequence":
            return dict.fromkeys(matching_indices, landmark_path)
        return {max(matching_indices, default=len(frame_paths) - 1): landmark_path}
    try:
        landmark_files = list_frames(landmark_path, SUFFIXES)
    except OSError as error:
        raise make_unreadable_error(landmark_path, error) from error
    if not (path.is_dir() or is_image(path.name)):
        return dict(enumerate(landmark_files))
    files_by_stem = {_get_frame_stem(file): file for file in landmark_files}
    return {
        index: files_by_stem[frame_path.stem]
        for index, frame_path in enumerate(frame_paths)
        if frame_path.stem in files_by_stem
    }


def _get_frame_stem(file: Path) -> str:
    return file.stem.removesuffix("_landmarks")
