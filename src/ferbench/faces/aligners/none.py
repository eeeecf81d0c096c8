"""`aligner: none`: each frame is a pre-cropped face, stretched to the crop size."""

import numpy as np

from ferbench.core.sheet import Source
from ferbench.faces.aligners.landmarker import Fit, PointMap
from ferbench.faces.schemes import NONE


class NoAligner:
    """A `Landmarker` that returns an empty set of landmarks for every frame."""

    searches = False
    carriers = ()
    preserve_aspect_ratio = False
    """If False, a frame is stretched to the crop's shape, and a blank one counts as no face."""

    def start(self, source: Source, to_upright: PointMap) -> None:
        """Do nothing: this aligner has no state."""

    def fit(self, frame: np.ndarray, index: int, near: np.ndarray | None) -> Fit | None:
        return Fit(np.empty((0, 2)), NONE.name)
