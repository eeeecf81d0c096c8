"""Tone mapping of high-dynamic-range (HDR) video, as phones record it, to standard range (SDR).

FFmpeg's conversion takes many times as long as decoding. This one is a lookup table and a matrix.
"""

import cv2
import numpy as np

_REFERENCE_WHITE = 203
"""HDR reference white in cd/m2, from ITU-R BT.2408. It maps to SDR white."""
_KNEE = 0.85
"""Levels above this are compressed, to retain highlights brighter than reference white."""
_GAMUT_MATRIX = np.array(
    [[1.119, -0.101, -0.018], [-0.008, 1.133, -0.125], [-0.073, -0.588, 1.661]]
)
"""BT.2020 to BT.709 in BGR, for linear light. On gamma-encoded levels it is close for skin tones.
"""


def _decode_hlg(signal: np.ndarray) -> np.ndarray:
    """Convert an HLG signal in [0, 1] to cd/m2 on a 1,000 cd/m2 display, by ITU-R BT.2100."""
    bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
    return 1000 * np.where(signal <= 0.5, signal**2 / 3, bright) ** 1.2


def _decode_pq(signal: np.ndarray) -> np.ndarray:
    """Convert a PQ signal in [0, 1] to cd/m2."""
    root = signal ** (32 / 2523)
    ratio = np.maximum(root - 107 / 128, 0) / (2413 / 128 - 2392 / 128 * root)
    return 10_000 * ratio ** (8192 / 1305)


def _build_lookup_table(luminance: np.ndarray) -> np.ndarray:
    level = (luminance / _REFERENCE_WHITE) ** (1 / 2.4)
    compressed = _KNEE + (1 - _KNEE) * np.tanh((level - _KNEE) / (1 - _KNEE))
    return (255 * np.where(level > _KNEE, compressed, level)).round().astype(np.uint8)


# Keyed by the transfer characteristics code in ITU-T H.273.
_LOOKUP_TABLES = {
    code: _build_lookup_table(curve(np.arange(256) / 255))
    for code, curve in ((16, _decode_pq), (18, _decode_hlg))
}


def convert_to_sdr(frame: np.ndarray, transfer: int) -> np.ndarray:
    """Tone-map an HLG or PQ frame.

    Parameters
    ----------
    frame : ndarray of uint8, shape (height, width, 3)
        BGR pixels.
    transfer : int
        The ITU-T H.273 transfer characteristics code: 16 for PQ, 18 for HLG.

    Returns
    -------
    ndarray of uint8, shape (height, width, 3)
        BGR pixels. For any other code, ``frame`` itself.
    """
    if transfer not in _LOOKUP_TABLES:
        return frame
    return cv2.transform(cv2.LUT(frame, _LOOKUP_TABLES[transfer]), _GAMUT_MATRIX)
