"""Inference with BlazeFace and Face Mesh, each on one square region of one image.

A *square* is the (2, 3) similarity from the image to the unit square of a network's input. Images
are uint8, grey or BGR.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np
from ai_edge_litert.interpreter import Interpreter

from ferbench.faces.aligners.mesh import weights
from ferbench.faces.schemes import MESH
from ferbench.io.transforms import (
    apply_affine,
    as_complex,
    from_complex,
    get_scale,
    invert_affine,
    resample_bilinear,
    warp_image,
)

MESH_SIZE = 192

_SQUARE_SCALE = 1.5
"""Side of the squares on which the mesh was trained, in face sizes."""
_MIN_HIGHLIGHT = 170
"""A darker input is brightened until its highlights reach this grey level."""


def make_square(centre: complex, side: float, angle: float = 0.0) -> np.ndarray:
    """Build the similarity from an image to the unit square of a network's input.

    Parameters
    ----------
    centre : complex
        x + iy, in image pixels.
    side : float
        Side length in image pixels.
    angle : float
        Clockwise rotation of the square in the image, in radians.

    Returns
    -------
    ndarray of shape (2, 3)
    """
    factor = np.exp(-1j * angle) / side
    return from_complex(factor, 0.5 + 0.5j - factor * centre)


def make_square_around(points: np.ndarray) -> np.ndarray:
    """Return the (2, 3) square in which to refit the mesh, given its points (468, 2 or 3)."""
    z = as_complex(points)
    eye_vector = z[263] - z[33]
    direction = eye_vector / abs(eye_vector)
    levelled = z / direction
    low = complex(levelled.real.min(), levelled.imag.min())
    high = complex(levelled.real.max(), levelled.imag.max())
    side = _SQUARE_SCALE * max((high - low).real, (high - low).imag)
    return make_square((low + high) / 2 * direction, side, float(np.angle(eye_vector)))


@dataclass(frozen=True)
class Box:
    """A face detection."""

    score: float
    """The detector's probability."""
    centre: complex
    size: float
    """The side of the face's box, in pixels."""
    keypoints: np.ndarray
    """(6, 2): the eyes on the image's left and right, nose tip, mouth, and both ears."""

    def is_same_face(self, other: Box) -> bool:
        """Return whether `other` has about the same position and size."""
        is_near = abs(self.centre - other.centre) < 0.4 * other.size
        return is_near and 0.6 < self.size / other.size < 1.6

    @property
    def square(self) -> np.ndarray:
        """The square in which to fit the mesh."""
        left, right = as_complex(self.keypoints[:2])
        return make_square(self.centre, _SQUARE_SCALE * self.size, float(np.angle(right - left)))


class _Network:
    """A model whose input is a square RGB image scaled to the range from `black_level` to 1."""

    def __init__(self, path: Path, size: int, black_level: float) -> None:
        self.size, self.black_level = size, black_level
        self.interpreter = Interpreter(str(path), num_threads=1)
        self.interpreter.allocate_tensors()
        self.input = self.interpreter.tensor(self.interpreter.get_input_details()[0]["index"])
        self.outputs = [output["index"] for output in self.interpreter.get_output_details()]

    def to_input_transform(self, unit_square: np.ndarray) -> np.ndarray:
        """Convert a square to the transform from the image to input pixels."""
        transform = unit_square * self.size
        transform[:, 2] -= 0.5
        return transform

    def extract_input(self, image: np.ndarray, transform: np.ndarray, border: int) -> np.ndarray:
        """Warp `image` to the input size.

        An exact low-pass filter is unnecessary, and on a large image costs more than inference.
        When downscaling by 2 or more, each pixel is instead the mean of a few samples.
        """
        downscale = 1 / get_scale(transform)
        if downscale < 2:
            return warp_image(image, transform, (self.size, self.size), border=border)
        supersampling = 2 if downscale < 6 else 4
        supersampled_transform = transform * supersampling
        supersampled_transform[:, 2] += (supersampling - 1) / 2
        patch = resample_bilinear(
            image, supersampled_transform, (self.size * supersampling,) * 2, border
        )
        while len(patch) > self.size:
            patch = cv2.resize(patch, None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        return patch

    def run_inference(self, patch: np.ndarray, highlight: float) -> list[np.ndarray]:
        """Return the output tensors for `patch`, brightened if its `highlight` level is low."""
        if highlight < _MIN_HIGHLIGHT:
            patch = cv2.convertScaleAbs(patch, alpha=_MIN_HIGHLIGHT / max(highlight, 4))
        rgb = cv2.cvtColor(patch, cv2.COLOR_GRAY2RGB if patch.ndim == 2 else cv2.COLOR_BGR2RGB)
        np.multiply(rgb, np.float32((1 - self.black_level) / 255), out=self.input()[0])
        if self.black_level:
            self.input()[0] += self.black_level
        self.interpreter.invoke()
        return [self.interpreter.get_tensor(output) for output in self.outputs]


def _measure_highlight(patch: np.ndarray) -> float:
    """Return the 95th percentile of a subsample of `patch`."""
    values = patch[::4, ::4].ravel()
    rank = len(values) * 19 // 20
    return float(np.partition(values, rank)[rank])


class Detector(_Network):
    """A BlazeFace model.

    Parameters
    ----------
    path : Path
        The TFLite file.
    size : int
        Side length of the input, in pixels.
    layers : sequence of (int, int)
        For each anchor grid, the cells per side and the anchors per cell.
    """

    def __init__(self, path: Path, size: int, layers: Sequence[tuple[int, int]]) -> None:
        super().__init__(path, size, black_level=-1.0)
        grids = []
        for cells, repeats in layers:
            rows, columns = np.mgrid[:cells, :cells]
            centres = (np.stack([columns, rows], axis=-1).reshape(-1, 2) + 0.5) / cells
            grids.append(np.repeat(centres, repeats, axis=0))
        self._anchors = np.concatenate(grids) * size - 0.5

    def __call__(
        self, image: np.ndarray, window: np.ndarray | None = None, threshold: float = 0.5
    ) -> list[Box]:
        """Detect faces.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width[, 3])
            Grey or BGR.
        window : ndarray of shape (2, 3) or None
            The square to search. By default, the entire image.
        threshold : float
            Minimum probability.

        Returns
        -------
        list of Box
            In descending order of score.
        """
        if window is None:
            height, width = image.shape[:2]
            window = make_square(complex(width - 1, height - 1) / 2, max(width, height))
        transform = self.to_input_transform(window)
        patch = self.extract_input(image, transform, cv2.BORDER_CONSTANT)
        boxes, logits = self.run_inference(patch, _measure_highlight(patch))
        anchor_indices = np.flatnonzero(logits.ravel() > np.log(threshold / (1 - threshold)))
        if not len(anchor_indices):
            return []
        scores = 1 / (1 + np.exp(-logits.ravel()[anchor_indices].astype(np.float64)))
        # Each row: centre, (width, height), six keypoints.
        rows = boxes[0, anchor_indices].reshape(-1, 8, 2)
        sizes = rows[:, 1].mean(axis=1) / get_scale(transform)
        points = apply_affine(invert_affine(transform), rows + self._anchors[anchor_indices, None])
        return _merge_detections(scores[sizes > 0], points[sizes > 0], sizes[sizes > 0])


class Networks:
    """The face networks, each single-threaded so that results do not depend on the core count.

    Parameters
    ----------
    face_models : Path or None
        Directory of the network files. By default, the user's cache.
    """

    def __init__(self, face_models: Path | None = None) -> None:
        self._model_directory = face_models
        self.detect = Detector(
            weights.network(weights.DETECTOR, face_models), 128, [(16, 2), (8, 6)]
        )
        """The short-range detector: a face must fill about a sixth of the square's side."""
        self._mesh = _Network(
            weights.network(weights.MESH, face_models), MESH_SIZE, black_level=0.0
        )

    @cached_property
    def detect_full_range(self) -> Detector:
        """The full-range detector, which covers more poses and takes three times as long."""
        return Detector(weights.network(weights.FULL_RANGE, self._model_directory), 192, [(48, 1)])

    def mesh(
        self, image: np.ndarray, window: np.ndarray, *, both_ways: bool = False
    ) -> tuple[np.ndarray, float]:
        """Run Face Mesh on one square of an image.

        Parameters
        ----------
        image : ndarray of uint8, shape (height, width[, 3])
            Grey or BGR.
        window : ndarray of shape (2, 3)
            The square that contains the face.
        both_ways : bool
            Whether to average with a run on the mirrored input, which reduces jitter.

        Returns
        -------
        points : ndarray of float64, shape (468, 3)
            In image pixels, with depth on the same scale.
        presence : float
            The logit that the square contains a face.
        """
        transform = self._mesh.to_input_transform(window)
        patch = self._mesh.extract_input(image, transform, cv2.BORDER_REPLICATE)
        interior = slice(MESH_SIZE // 4, -MESH_SIZE // 4)
        highlight = _measure_highlight(patch[interior, interior])
        output, presence = self._mesh.run_inference(patch, highlight)
        points = output.reshape(-1, 3).astype(np.float64)
        if both_ways:
            output, mirrored_presence = self._mesh.run_inference(cv2.flip(patch, 1), highlight)
            mirrored = output.reshape(-1, 3)[MESH.mirror] * (-1, 1, 1) + (MESH_SIZE, 0, 0)
            points, presence = (points + mirrored) / 2, (presence + mirrored_presence) / 2
        points[:, :2] = apply_affine(invert_affine(transform), points[:, :2] - 0.5)
        points[:, 2] /= get_scale(transform)
        return points, presence.item()


def _merge_detections(scores: np.ndarray, points: np.ndarray, sizes: np.ndarray) -> list[Box]:
    """Merge overlapping detections by score-weighted non-maximum suppression."""
    centres = as_complex(points[:, 0])
    is_unmerged = np.ones(len(scores), dtype=bool)
    boxes = []
    for best in np.argsort(-scores, kind="stable"):
        if not is_unmerged[best]:
            continue
        is_overlapping = is_unmerged & (abs(centres - centres[best]) < 0.4 * sizes[best])
        is_unmerged &= ~is_overlapping
        score_weights = scores[is_overlapping] / scores[is_overlapping].sum()
        keypoints = (score_weights[:, None, None] * points[is_overlapping, 2:]).sum(axis=0)
        centre = complex(score_weights @ centres[is_overlapping])
        size = float(score_weights @ sizes[is_overlapping])
        boxes.append(Box(float(scores[best]), centre, size, keypoints))
    return boxes
