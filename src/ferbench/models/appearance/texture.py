"""Shape-free textures: an image's pixels under a piecewise affine warp to a reference shape."""

import cv2
import numpy as np
from scipy.spatial import Delaunay


def build_grid(shape: np.ndarray, pixel_count: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Cover a shape's convex hull with a square grid.

    Parameters
    ----------
    shape
        Landmarks, (points, 2).
    pixel_count
        Approximate number of grid nodes inside the hull.

    Returns
    -------
    inside : np.ndarray
        Boolean mask of the nodes inside the hull, (height, width).
    corners : np.ndarray
        uint16 landmark indices of each inside node's triangle, (nodes, 3).
    weights : np.ndarray
        float32 barycentric coordinates in that triangle, (nodes, 3).
    """
    mesh = Delaunay(shape)
    area = np.abs(0.5 / np.linalg.det(mesh.transform[:, :2])).sum()
    spacing = np.sqrt(area / pixel_count)
    low, high = shape.min(axis=0) + spacing / 2, shape.max(axis=0)
    nodes = np.stack(np.meshgrid(*map(np.arange, low, high, [spacing] * 2, strict=True)), axis=-1)
    triangles = mesh.find_simplex(nodes)
    inside = triangles >= 0
    affine = mesh.transform[triangles[inside]]
    barycentric = np.einsum("nij,nj->ni", affine[:, :2], nodes[inside] - affine[:, 2])
    weights = np.column_stack([barycentric, 1 - barycentric.sum(axis=1)]).astype(np.float32)
    return inside, mesh.simplices[triangles[inside]].astype(np.uint16), weights


def build_warp_matrix(corners: np.ndarray, weights: np.ndarray, point_count: int) -> np.ndarray:
    """Build the linear map from landmark coordinates to grid node coordinates.

    Parameters
    ----------
    corners, weights
        From `build_grid`.
    point_count
        Number of landmarks.

    Returns
    -------
    np.ndarray
        float32 (points, nodes), to right-multiply the landmarks' x or y coordinates.
    """
    matrix = np.zeros((point_count, len(corners)), np.float32)
    matrix[corners, np.arange(len(corners))[:, None]] = weights
    return matrix


def sample_texture(image: np.ndarray, landmarks: np.ndarray, warp: np.ndarray) -> np.ndarray:
    """Sample an image bilinearly at the warped grid nodes.

    Parameters
    ----------
    image
        Greyscale, (height, width).
    landmarks
        (points, 2) or (shapes, points, 2), in pixels.
    warp
        From `build_warp_matrix`.

    Returns
    -------
    np.ndarray
        float32 intensities, (nodes,) or (shapes, nodes).
    """
    x, y = (np.atleast_2d(landmarks[..., axis].astype(np.float32) @ warp) for axis in (0, 1))
    image = image.astype(np.float32, copy=False)
    intensities = cv2.remap(image, x, y, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
    return intensities.reshape(*landmarks.shape[:-2], -1)


def normalize_textures(textures: np.ndarray) -> np.ndarray:
    """Scale to zero mean and unit norm along the last axis, removing brightness and contrast."""
    centred = textures - textures.mean(axis=-1, keepdims=True)
    return centred / np.maximum(np.linalg.norm(centred, axis=-1, keepdims=True), 1e-2)
