"""Wang et al.'s 1,120 thermal features: statistics of the temperature change in each cell."""

import numpy as np

from ferbench.core.clip import ThermalPair

CELL_SIZE = 4
ROWS, COLUMNS = 21, 20
STATISTICS = ("mean", "deviation", "minimum", "maximum")
EYE_BAND = range(3, 10)
"""The excluded rows of cells: eyeglasses are opaque to a thermal camera."""
_KEPT_ROWS = [row for row in range(ROWS) if row not in EYE_BAND]


def compute_difference_features(onset: np.ndarray, apex: np.ndarray) -> np.ndarray:
    """Summarise ``apex - onset`` in each 4 x 4 cell outside `EYE_BAND`.

    Parameters
    ----------
    onset, apex : ndarray, shape (84, 80)
        Aligned thermal crops.

    Returns
    -------
    ndarray of float64, shape (1120,)
        Flattened (14 rows, 20 columns, 4 `STATISTICS`), in the unit of the crops.
    """
    change = np.subtract(apex, onset, dtype=np.float64)
    cells = change.reshape(ROWS, CELL_SIZE, COLUMNS, CELL_SIZE)[_KEPT_ROWS]
    statistics = [summarise(cells, axis=(1, 3)) for summarise in (np.mean, np.std, np.min, np.max)]
    return np.stack(statistics, axis=-1).ravel()


def describe_pair(pair: ThermalPair) -> np.ndarray:
    """Compute the descriptor ``thermal``: `compute_difference_features` of the pair's crops."""
    return compute_difference_features(*pair.crops)


def describe_pair_as_published(pair: ThermalPair) -> np.ndarray:
    """Compute the descriptor ``thermal_published``.

    Each frame is cropped by its own four points, so a lowered jaw compresses the apex crop.
    """
    return compute_difference_features(pair.crops[0], pair.own_apex)


def _get_region(row: int, column: int) -> str:
    if row < EYE_BAND.start:
        return "forehead"
    if row < 13:
        return "nose" if 7 <= column < 13 else "cheeks"
    return "mouth" if 5 <= column < 15 else "cheeks"


def feature_cells() -> list[tuple[int, int]]:
    """Return the (row, column) of each feature's cell in the 21 x 20 grid."""
    return [(row, column) for row in _KEPT_ROWS for column in range(COLUMNS) for _ in STATISTICS]


def feature_regions() -> list[str]:
    """Return each feature's region: forehead, nose, cheeks or mouth (which includes the chin)."""
    return [_get_region(*cell) for cell in feature_cells()]
