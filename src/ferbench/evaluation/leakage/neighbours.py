"""Approximate nearest-neighbor search for duplicate candidates among thumbnails."""

import cv2
import numba
import numpy as np
import scipy.linalg

from ferbench.evaluation.leakage.signatures import THUMBNAIL_SIDE

NEIGHBOR_COUNT = 4
_EMBEDDING_SIZE = 48
_MAX_TRAINING_EXAMPLES = 4000
_MAX_CROP_FRACTION = 0.15
"""The maximum fraction cropped from each edge of a training example."""
_MEAN_CELL_SIZE, _PROBE_COUNT = 256, 12
"""The mean number of thumbnails per cell, and the number of cells searched per query."""
_MAX_CELL_SIZE = 8 * _MEAN_CELL_SIZE
_BATCH_SIZE = 2048


class ThumbnailIndex:
    """An inverted file index over low-dimensional embeddings of thumbnails.

    Parameters
    ----------
    thumbnails : uint8 ndarray of shape (n_thumbnails, 32, 32)
        The thumbnails to index. Their mirror images are embedded too, as queries.
    """

    def __init__(self, thumbnails: np.ndarray) -> None:
        rng = np.random.default_rng(0)
        examples = rng.integers(
            len(thumbnails), size=min(_MAX_TRAINING_EXAMPLES, 20 * len(thumbnails))
        )
        mean, axes = _fit_lda(thumbnails[examples], rng)
        batches = [*_split_batches(thumbnails), *_split_batches(thumbnails[:, :, ::-1])]
        self._points = np.concatenate(
            [_normalize_rows((_downsample_thumbnails(batch) - mean) @ axes) for batch in batches]
        )
        unmirrored = self._points[: len(thumbnails)]
        centers = _fit_cell_centers(unmirrored, rng)
        self._probes = _find_nearest_cells(self._points, centers, _PROBE_COUNT)
        cells = _group_by_cell(self._probes[: len(thumbnails), :1], len(centers))
        # Only nearly identical thumbnails overfill a cell, so a subsample represents them.
        self._cells = [cell[:: len(cell) // _MAX_CELL_SIZE + 1].copy() for cell in cells]

    def nearest(self, rows: np.ndarray, group_ids: np.ndarray) -> np.ndarray:
        """Pair each query with its `NEIGHBOR_COUNT` nearest neighbors from other groups.

        Parameters
        ----------
        rows : int ndarray of shape (n_queries,)
            The indices of the query thumbnails.
        group_ids : int ndarray of shape (n_thumbnails,)
            The group of each indexed thumbnail.

        Returns
        -------
        int ndarray of shape (n_pairs, 3)
            Unique rows of the lower index, the higher index, and 1 if one must be mirrored.
        """
        queries = np.concatenate([rows, rows + len(group_ids)])
        best_scores = np.full((len(group_ids), NEIGHBOR_COUNT), -np.inf, np.float32)
        best_indices = np.full(best_scores.shape, -1)
        queries_by_cell = _group_by_cell(self._probes[queries], len(self._cells))
        for cell_members, cell_queries in zip(self._cells, queries_by_cell, strict=True):
            for query_batch in _split_batches(queries[cell_queries]):
                scores = self._points[query_batch] @ self._points[cell_members].T
                _update_neighbors(
                    scores, query_batch, cell_members, group_ids, best_scores, best_indices
                )
        first = np.nonzero(best_indices >= 0)[0]
        mirrored, second = np.divmod(best_indices[best_indices >= 0], len(group_ids))
        pairs = np.column_stack([np.minimum(first, second), np.maximum(first, second), mirrored])
        return np.unique(pairs, axis=0)


def _split_batches(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _BATCH_SIZE] for start in range(0, len(rows), _BATCH_SIZE)]


def _normalize_rows(rows: np.ndarray) -> np.ndarray:
    return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-6)


def _downsample_thumbnails(thumbnails: np.ndarray) -> np.ndarray:
    """Halve the resolution, flatten, and normalize to zero mean and unit norm."""
    rows = thumbnails[:, ::2].astype(np.float32) + thumbnails[:, 1::2]
    downsampled = (rows[:, :, ::2] + rows[:, :, 1::2]).reshape(len(thumbnails), -1)
    return _normalize_rows(downsampled - downsampled.mean(axis=1, keepdims=True))


def _fit_lda(examples: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the mean and the axes that maximize variance between images relative to duplicates.

    This is linear discriminant analysis, in which each class is an image and a cropped copy.
    """
    examples = np.concatenate([examples[::2], examples[1::2, :, ::-1]])
    augmented = []
    for thumbnail in examples:
        start, end = rng.uniform(0, _MAX_CROP_FRACTION, (2, 2))
        scale = 1 - start - end
        affine = np.column_stack([np.diag(scale), THUMBNAIL_SIDE * start + (scale - 1) / 2])
        gamma_adjusted = thumbnail.astype(np.float32) ** rng.uniform(0.7, 1.4)
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        augmented.append(
            cv2.warpAffine(
                gamma_adjusted, affine, gamma_adjusted.shape, None, flags, cv2.BORDER_REPLICATE
            )
        )
    originals = _downsample_thumbnails(examples)
    differences = (_downsample_thumbnails(np.array(augmented)) - originals).astype(float)
    within_scatter = differences.T @ differences / len(differences)
    within_scatter += np.eye(len(within_scatter)) * (0.05 * within_scatter.diagonal().mean() + 1e-9)
    _, axes = scipy.linalg.eigh(np.cov(originals.T), within_scatter)
    return originals.mean(axis=0), axes[:, -_EMBEDDING_SIZE:].astype(np.float32)


def _fit_cell_centers(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Run four iterations of spherical k-means."""
    cell_count = len(points) // _MEAN_CELL_SIZE + 1
    subsample = points[rng.permutation(len(points))[: 64 * cell_count]]
    centers = subsample[:cell_count].copy()
    for _ in range(4):
        np.add.at(centers, _find_nearest_cells(subsample, centers, 1)[:, 0], subsample)
        centers = _normalize_rows(centers)
    return centers


def _find_nearest_cells(points: np.ndarray, centers: np.ndarray, count: int) -> np.ndarray:
    """Return each point's ``count`` nearest cells, the nearest first."""
    count = min(count, len(centers))
    return np.concatenate(
        [_find_top_columns(batch @ centers.T, count) for batch in _split_batches(points)]
    )


def _group_by_cell(cells: np.ndarray, cell_count: int) -> list[np.ndarray]:
    """Return, for each cell, the indices of the rows of ``cells`` that contain it."""
    order = np.argsort(cells, axis=None, kind="stable")
    order //= cells.shape[1]
    return np.split(order, np.bincount(cells.ravel(), minlength=cell_count).cumsum()[:-1])


@numba.njit(inline="always")
def _insert_sorted(values: np.ndarray, indices: np.ndarray, value: float, index: int) -> None:
    """Insert into ``values``, sorted in descending order, and ``indices``; drop the last entry."""
    position = len(values) - 1
    while position and values[position - 1] < value:
        values[position], indices[position] = values[position - 1], indices[position - 1]
        position -= 1
    values[position], indices[position] = value, index


@numba.njit(cache=True)
def _find_top_columns(scores: np.ndarray, count: int) -> np.ndarray:
    """Return the columns of each row's ``count`` largest scores. Ties go to the first column."""
    columns = np.zeros((len(scores), count), np.int32)
    values = np.empty(count, np.float32)
    for row in range(len(scores)):
        values[:] = min_score = -np.inf
        for column in range(scores.shape[1]):
            if scores[row, column] > min_score:
                _insert_sorted(values, columns[row], scores[row, column], column)
                min_score = values[-1]
    return columns


@numba.njit(cache=True)
def _update_neighbors(
    scores: np.ndarray,
    query_batch: np.ndarray,
    cell_members: np.ndarray,
    group_ids: np.ndarray,
    best_scores: np.ndarray,
    best_indices: np.ndarray,
) -> None:
    """Merge ``scores`` into ``best_scores`` and ``best_indices`` in place.

    In ``query_batch`` and ``best_indices``, an index >= ``len(group_ids)`` denotes a mirrored
    thumbnail.
    """
    for row in range(len(query_batch)):
        query = query_batch[row] % len(group_ids)
        min_score = best_scores[query, -1]
        for column in range(len(cell_members)):
            if (
                scores[row, column] > min_score
                and group_ids[cell_members[column]] != group_ids[query]
            ):
                neighbor = cell_members[column] + query_batch[row] - query
                _insert_sorted(
                    best_scores[query], best_indices[query], scores[row, column], neighbor
                )
                min_score = best_scores[query, -1]
