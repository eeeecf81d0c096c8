"""`aligner: cascade`: Viola-Jones, then the incremental tracker of Asthana et al. (2014)."""

from collections.abc import Iterator, Sequence
from pathlib import Path

import cv2
import numpy as np

from ferbench.core.sheet import Source
from ferbench.faces.aligners.landmarker import Fit, PointMap
from ferbench.faces.cascade import viola_jones
from ferbench.faces.cascade.model import read_cascade, run_stages
from ferbench.faces.schemes import PUPILS
from ferbench.io.transforms import apply_affine, fit_similarity, invert_affine

ACCEPT_THRESHOLD, UPDATE_THRESHOLD = 0.4, 0.65
"""Verifier scores from which a fit is returned, and from which it may update the cascade."""
UPDATE_INTERVAL = 5
"""Number of fits that reach `UPDATE_THRESHOLD` per update."""
UPDATE_EXAMPLES = 10
PASS_COUNT = 2


class CascadeAligner:
    """A `Landmarker` that detects and tracks a face with a trained cascade.

    Parameters
    ----------
    path : Path
        A file written by `train_cascade`.
    incremental : bool
        Whether to adapt the regressors to the face within each sample.
    """

    searches = True
    carriers: Sequence[int] = ()

    def __init__(self, path: Path, *, incremental: bool = True) -> None:
        self.trained = read_cascade(Path(path))
        self.incremental = incremental
        self._scheme, self._shape = self.trained.face_model.scheme, self.trained.face_model.shape
        self.start()

    def start(self, source: Source | None = None, to_upright: PointMap | None = None) -> None:
        """Restore the trained cascade, so that no sample's result depends on another."""
        self.cascade = self.trained
        self._rng = np.random.default_rng(0)
        self._good_fit_count = 0

    def fit(self, frame: np.ndarray, index: int, near: np.ndarray | None) -> Fit | None:
        """See `ferbench.faces.aligners.landmarker.Landmarker`."""
        for points in self._iter_initial_shapes(frame, near):
            image, transform = self.cascade.face_model.extract_close_up(
                frame, self._shape.parameters(points)
            )
            parameters = self._shape.parameters(apply_affine(transform, points))
            for _ in range(PASS_COUNT):
                parameters = run_stages(
                    self.cascade.face_model, self.cascade.stages, image, parameters
                )
            score = self.cascade.score_fit(image, parameters)
            if score < ACCEPT_THRESHOLD:
                continue
            if self.incremental and near is not None and score >= UPDATE_THRESHOLD:
                self._update_cascade(image, parameters)
            points = apply_affine(invert_affine(transform), self._shape.shapes(parameters))
            return Fit(points, self._scheme.name, min(score / UPDATE_THRESHOLD, 1.0))
        return None

    def _iter_initial_shapes(
        self, frame: np.ndarray, near: np.ndarray | None
    ) -> Iterator[np.ndarray]:
        """Yield initial landmarks: `near`, then the mean shape in each compatible detected box."""
        if near is not None:
            yield near[:, :2]
        grey = frame if frame.ndim == 2 else cv2.cvtColor(frame, cv2.COLOR_BGR2GRAY)
        pupils = self._scheme.points(self._shape.mean, PUPILS)
        for box in viola_jones.detect_faces(grey):
            points = apply_affine(
                fit_similarity(pupils, viola_jones.estimate_pupils(box)), self._shape.mean
            )
            if near is None or self._is_same_face(points, near[:, :2]):
                yield points

    def _is_same_face(self, points: np.ndarray, near: np.ndarray) -> bool:
        size, previous_size = map(self._scheme.get_pupil_distance, (points, near))
        displacement = np.linalg.norm(points.mean(axis=0) - near.mean(axis=0))
        return bool(0.7 < size / previous_size < 1.4 and displacement < 1.5 * previous_size)

    def _update_cascade(self, image: np.ndarray, parameters: np.ndarray) -> None:
        if self._good_fit_count % UPDATE_INTERVAL == 0:
            self.cascade = self.cascade.with_update(image, parameters, UPDATE_EXAMPLES, self._rng)
        self._good_fit_count += 1
