"""A diagnostic image of one sample's tracking."""

from pathlib import Path

import cv2
import numpy as np

from ferbench.core.clip import HEIGHT, Clip
from ferbench.io.files import write_atomically
from ferbench.io.transforms import apply_affine

_PANEL_SIZE = 3 * HEIGHT
_STRIP_FRAME_COUNT = 7


def _draw_landmarks(clip: Clip, slot: int, frame_index: int) -> np.ndarray:
    """Return the enlarged BGR wide crop of `slot` (0: onset, 1: apex) with its landmarks."""
    zoom = _PANEL_SIZE / clip.wide.shape[1]
    image = cv2.resize(cv2.cvtColor(clip.wide[slot], cv2.COLOR_RGB2BGR), (_PANEL_SIZE, _PANEL_SIZE))
    points = apply_affine(clip.wide_transforms[slot], clip.landmarks[frame_index])
    for x, y in ((points + 0.5) * zoom - 0.5).round().astype(int).tolist():
        cv2.circle(image, (x, y), 1, (0, 255, 255), -1, cv2.LINE_AA)
    return image


def draw_tracking(clip: Clip, path: Path) -> None:
    """Write a PNG of the onset and apex with their landmarks, above the crops between them.

    Parameters
    ----------
    clip : Clip
        The aligned sample.
    path : Path
        Output file, written atomically.
    """
    panels = np.hstack([_draw_landmarks(clip, 0, clip.onset), _draw_landmarks(clip, 1, clip.apex)])
    strip = np.hstack(list(clip.volume[clip.get_spaced_frames(_STRIP_FRAME_COUNT)]))
    strip = np.pad(strip, ((0, 0), (0, panels.shape[1] - strip.shape[1])))
    image = np.vstack([panels, cv2.cvtColor(strip, cv2.COLOR_GRAY2BGR)])
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(cv2.imencode(".png", image)[1].tobytes())
