"""Signatures: the few thumbnails that represent an aligned sample in duplicate detection."""

import cv2
import numpy as np

from ferbench.core.clip import Clip

THUMBNAIL_SIDE = 32
MAX_THUMBNAILS = 64
_REDUNDANT_CORRELATION = 0.985
"""A frame is omitted if its Laplacian has at least this correlation with a selected frame's."""


def compute_signature(clip: Clip) -> np.ndarray:
    """Select thumbnails that represent all frames of a clip.

    The apex is selected first, then repeatedly the frame least similar to those selected. The limit
    grows with the clip's length (24 of 100 frames), up to `MAX_THUMBNAILS`.

    Parameters
    ----------
    clip : Clip
        The aligned sample.

    Returns
    -------
    uint8 ndarray of shape (n_thumbnails, 1024)
        Flattened 32 x 32 grayscale thumbnails.
    """
    size = THUMBNAIL_SIDE, THUMBNAIL_SIDE
    thumbnails = np.array(
        [cv2.resize(crop, size, interpolation=cv2.INTER_AREA) for crop in clip.volume]
    )
    detail = np.array(
        [cv2.Laplacian(thumbnail, cv2.CV_32F, ksize=3).ravel() for thumbnail in thumbnails]
    )
    detail /= np.linalg.norm(detail, axis=1, keepdims=True) + 1e-6
    selected = [clip.apex]
    max_correlations = np.zeros(len(thumbnails))
    while len(selected) < min(16 + len(thumbnails) // 12, MAX_THUMBNAILS):
        max_correlations = np.maximum(max_correlations, detail @ detail[selected[-1]])
        max_correlations[selected[-1]] = 1
        if max_correlations.min() >= _REDUNDANT_CORRELATION:
            break
        selected.append(int(max_correlations.argmin()))
    return thumbnails[selected].reshape(len(selected), -1)
