"""The appearance model's input at the onset and at the apex, for methods that subtract them."""

from dataclasses import replace

import numpy as np

from ferbench.core.clip import Clip
from ferbench.descriptors.appearance.describe import describe_appearance


def describe_appearance_pair(clip: Clip) -> np.ndarray:
    """Compute the descriptor ``appearance_pair``.

    Parameters
    ----------
    clip : Clip
        An aligned sample.

    Returns
    -------
    ndarray of float32
        A weight and an ``appearance`` row for the onset, then the same for the apex. The weights
        (-1, 1) subtract the neutral onset from the apex. A still or a speech clip has no neutral
        frame, so its weights (0.5, 0.5) average the two.
    """
    weights = (-1, 1) if clip.has_apex and clip.onset < clip.apex else (0.5, 0.5)
    onset_clip = replace(
        clip, apex=clip.onset, wide=clip.wide[::-1], wide_transforms=clip.wide_transforms[::-1]
    )
    rows = [describe_appearance(onset_clip), describe_appearance(clip)]
    return np.column_stack([weights, rows]).astype(np.float32).ravel()
