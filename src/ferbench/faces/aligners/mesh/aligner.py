"""`aligner: mesh`: BlazeFace proposes faces, and Face Mesh fits or rejects them."""

import math
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np

from ferbench.core.clip import DETECTOR, UNSURE
from ferbench.core.sheet import Source
from ferbench.faces.aligners.landmarker import Fit, PointMap
from ferbench.faces.aligners.mesh import fallback
from ferbench.faces.aligners.mesh.networks import Box, Networks, make_square, make_square_around
from ferbench.faces.aligners.mesh.search import is_blank, iter_search_windows
from ferbench.faces.schemes import MESH
from ferbench.io.transforms import apply_affine, as_complex, get_scale, invert_affine

_PROPOSAL_THRESHOLD = 0.35
"""Detector probability from which a box is passed to the mesh."""
_DETECTION_THRESHOLD = 0.65
"""Detector probability that a face must reach, initially or when centred and upright."""
_MAX_PROPOSALS = 8
_PRESENCE_THRESHOLD = 2.0
"""Mesh logit below which there is no face."""
_CONVERGENCE_TOLERANCE = 0.06
"""The mesh is run again if a corner of its square moves by this fraction of the side."""
_FALLBACK_THRESHOLD, _MAX_FALLBACK_BOXES = 0.4, 3
"""Minimum detector probability, and maximum number, of rejected boxes tried as a fallback."""
_MAX_KEYPOINT_ERROR = 0.2
"""Distance from the detector's keypoints, in box sizes, from which a fallback mesh is not used."""
_BOX_SIZE = 1.6
"""Side length of a detector's box, in outer eye corner distances."""
_CORNERS = np.array([[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]])
_CARRIERS = (105, 107, 159, 61, 39, 0, 181, 17, 149, 152)
"""Brow, upper eyelid, lip and jaw landmarks on the image's left and the midline."""


class MeshAligner:
    """A `Landmarker` and `Searcher` that fits 468 3D landmarks.

    Parameters
    ----------
    face_models : Path or None
        Directory of the networks. By default, the user's cache.
    """

    searches = True
    carriers = sorted({*_CARRIERS, *(MESH.mirror[index] for index in _CARRIERS)})

    def __init__(self, face_models: Path | None = None) -> None:
        self.networks = Networks(face_models)
        self._is_photo = False
        self._rejected_boxes: list[Box] = []
        self._search_failed = False
        """Whether the latest fit searched an entire non-blank frame and found no face."""

    def start(self, source: Source, to_upright: PointMap) -> None:
        # A photo has no neighbouring frames for stabilisation, so a mirrored run is worth its cost.
        self._is_photo = source.kind != "sequence"

    def fit(self, frame: np.ndarray, index: int, near: np.ndarray | None) -> Fit | None:
        self._rejected_boxes, self._search_failed = [], False
        if near is None:
            fit = self._search_levels(frame, iter_search_windows(frame.shape[1], frame.shape[0]))
            self._search_failed = fit is None and not is_blank(frame)
            return fit
        square = make_square_around(near)
        return self._fit_until_converged(frame, square) or self._search_levels(
            frame, [[_scale_square(square, 2.0)]]
        )

    def glance(self, frame: np.ndarray) -> Fit | None:
        return self._search_levels(
            frame, iter_search_windows(frame.shape[1], frame.shape[0], include_rotated=False)
        )

    def other_face(
        self, frame: np.ndarray, taken: Sequence[np.ndarray], smallest: float
    ) -> Fit | None:
        self._rejected_boxes, self._search_failed = [], False
        size = _BOX_SIZE * smallest
        levels = iter_search_windows(
            frame.shape[1], frame.shape[0], include_rotated=False, face_size=size
        )
        return self._search_levels(frame, levels, taken, 0.8 * size) or self.fall_back(
            frame, smallest
        )

    def fall_back(self, frame: np.ndarray, smallest: float = 0) -> Fit | None:
        boxes = self._rejected_boxes
        if self._search_failed:
            boxes = boxes + self.networks.detect_full_range(frame, None, _FALLBACK_THRESHOLD)
        candidates: list[Box] = []
        for box in sorted(boxes, key=lambda box: -box.score):
            is_candidate = box.score >= _FALLBACK_THRESHOLD and box.size >= _BOX_SIZE * smallest
            if is_candidate and not any(map(box.is_same_face, candidates)):
                candidates.append(box)
        by_size = sorted(candidates[:_MAX_FALLBACK_BOXES], key=lambda box: -box.size)
        return next(filter(None, (self._fit_fallback(frame, box) for box in by_size)), None)

    def _search_levels(
        self,
        frame: np.ndarray,
        levels: Iterable[list[np.ndarray]],
        excluded_landmarks: Sequence[np.ndarray] = (),
        min_box_size: float = 0,
    ) -> Fit | None:
        """Fit the largest face of the first level of squares that contains any."""
        for squares in () if is_blank(frame) else levels:
            proposals = [
                box
                for square in squares
                for box in self.networks.detect(frame, square, _PROPOSAL_THRESHOLD)
                if box.size >= min_box_size
                and not any(_contains_box_centre(other, box) for other in excluded_landmarks)
            ]
            top_proposals = sorted(proposals, key=lambda box: -box.score)[:_MAX_PROPOSALS]
            for box in sorted(top_proposals, key=lambda box: -box.size):
                if fit := self._confirm_box(frame, box):
                    self._rejected_boxes = [
                        other
                        for other in self._rejected_boxes
                        if not _contains_box_centre(fit.points, other)
                    ]
                    return fit
                self._rejected_boxes.append(box)
        return None

    def _fit_fallback(self, frame: np.ndarray, proposal: Box) -> Fit | None:
        """Fit a box that the detectors confirm, by a low-confidence mesh or a posed mean face."""
        refined_box = fallback.redetect_face(self.networks, frame, proposal)
        if refined_box is None:
            return None
        points, presence = self.networks.mesh(frame, fallback.make_upright_square(refined_box))
        for _ in range(2):
            if presence < fallback.MIN_PRESENCE:
                return None
            points, presence = self.networks.mesh(frame, make_square_around(points), both_ways=True)
        ensemble_score = fallback.compute_ensemble_score(
            self.networks, frame, refined_box, fallback.compute_score_threshold(points, presence)
        )
        if not ensemble_score or fallback.is_smooth(frame, points):
            return None
        confidence = ensemble_score * _compute_confidence(_PRESENCE_THRESHOLD)
        if (
            min(fallback.measure_keypoint_error(points, box) for box in (proposal, refined_box))
            < _MAX_KEYPOINT_ERROR
        ):
            return Fit(points, MESH.name, confidence, UNSURE)
        return Fit(
            fallback.pose_mean_face(self._mean_face, refined_box), MESH.name, confidence, DETECTOR
        )

    @cached_property
    def _mean_face(self) -> np.ndarray:
        return fallback.compute_mean_face(self.networks)

    def _confirm_box(self, frame: np.ndarray, box: Box) -> Fit | None:
        """Return a fit if both networks are confident of a face and agree on its eye positions."""
        fit = self._fit_until_converged(frame, box.square, min_iterations=2)
        if fit is None:
            return None
        if box.score < _DETECTION_THRESHOLD or not _has_matching_eyes(box, fit):
            square = _scale_square(make_square_around(fit.points), 1.4)
            if not any(
                _has_matching_eyes(other, fit)
                for other in self.networks.detect(frame, square, _DETECTION_THRESHOLD)
            ):
                return None
        return fit

    def _fit_until_converged(
        self, frame: np.ndarray, square: np.ndarray, min_iterations: int = 1
    ) -> Fit | None:
        """Run the mesh up to four times, until the square around its points matches its input."""
        for iteration in range(1, 5):
            points, presence = self.networks.mesh(
                frame, square, both_ways=self._is_photo and iteration > 1
            )
            if presence < _PRESENCE_THRESHOLD:
                return None
            to_frame, square = invert_affine(square), make_square_around(points)
            drift = apply_affine(square, apply_affine(to_frame, _CORNERS)) - _CORNERS
            if iteration >= min_iterations and abs(drift).max() < _CONVERGENCE_TOLERANCE:
                break
        return Fit(points, MESH.name, _compute_confidence(presence))


def _compute_confidence(presence: float) -> float:
    # The logit is 20 or more on a clear face, so its sigmoid would saturate at 1.
    return math.tanh(presence / 12)


def _contains_box_centre(points: np.ndarray, box: Box) -> bool:
    """Return whether the centre of `box` is inside the bounding box of `points`."""
    centre = (box.centre.real, box.centre.imag)
    return bool(((points[:, :2].min(axis=0) < centre) & (centre < points[:, :2].max(axis=0))).all())


def _scale_square(square: np.ndarray, factor: float) -> np.ndarray:
    to_frame = invert_affine(square)
    centre = complex(as_complex(apply_affine(to_frame, [[0.5, 0.5]]))[0])
    return make_square(
        centre, factor * float(get_scale(to_frame)), math.atan2(to_frame[1, 0], to_frame[0, 0])
    )


def _has_matching_eyes(box: Box, fit: Fit) -> bool:
    eyes = MESH.points(fit.points, ("left_eye", "right_eye"))
    return bool(np.linalg.norm(eyes - box.keypoints[:2], axis=1).max() < 0.15 * box.size)
