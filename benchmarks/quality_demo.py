"""Accuracy of the face detectors and the face mesh on the demo's neutral and apex frames."""

import cv2
import numpy as np

from ferbench.core.config import Demo
from ferbench.datasets.simulator.render import sequence
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.faces.aligners.mesh.networks import Networks, make_square_around
from ferbench.faces.cascade import viola_jones
from ferbench.faces.schemes import EVALUATION_POINTS, IBUG, MESH


def evaluate_frame(
    networks: Networks, frame: np.ndarray, true_points: np.ndarray
) -> tuple[float, bool]:
    """Run BlazeFace, the face mesh and Viola-Jones on one frame.

    Parameters
    ----------
    networks : Networks
        BlazeFace and the face mesh.
    frame : ndarray of uint8, shape (height, width, 3)
        An RGB image.
    true_points : ndarray of shape (68, 2)
        The ground-truth iBUG landmarks, in pixels.

    Returns
    -------
    error : float
        The mesh's mean error as a fraction of the pupil distance, or NaN without a detection.
    is_detected : bool
        Whether the Viola-Jones box is centred within 0.4 pupil distances of the nose.
    """
    image = cv2.cvtColor(frame, cv2.COLOR_RGB2BGR)
    pupil_distance = IBUG.get_pupil_distance(true_points)
    error = np.nan
    if faces := networks.detect(image):
        initial_points, _ = networks.mesh(image, faces[0].square)
        points, _ = networks.mesh(image, make_square_around(initial_points))
        offsets = MESH.points(points, EVALUATION_POINTS) - IBUG.points(
            true_points, EVALUATION_POINTS
        )
        error = np.linalg.norm(offsets, axis=1).mean() / pupil_distance
    box = next(viola_jones.detect_faces(cv2.cvtColor(frame, cv2.COLOR_RGB2GRAY)), None)
    return error, box is not None and np.linalg.norm(
        box[:2] - true_points[29]
    ) < 0.4 * pupil_distance


def main() -> None:
    networks, demo, results = Networks(), Demo(), []
    for subject in range(demo.people):
        for label in BASIC:
            recording = sequence(demo.seed, subject, label, frames=2, thermal=False)
            pairs = zip(recording.frames, recording.landmarks, strict=True)
            results += [
                evaluate_frame(networks, frame, true_points) for frame, true_points in pairs
            ]
    errors, is_detected = np.transpose(results)
    print(f"BlazeFace finds {np.isfinite(errors).sum()} of {len(results)} faces")
    print(f"Viola-Jones finds {is_detected.sum():.0f} of {len(results)} faces")
    print(f"Mesh error: mean {np.nanmean(errors):.1%}, worst {np.nanmax(errors):.1%}")


if __name__ == "__main__":
    main()
