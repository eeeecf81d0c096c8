"""Random augmentations of training faces that preserve the expression."""

import torch
from torch.nn import functional

_MAX_ROTATION_RADIANS = 0.17
_MAX_LOG_SCALE = 0.12
_MAX_TRANSLATION = 0.12
"""In units of half the image side."""
_ERASE_SIZE_RANGE = 0.15, 0.45
"""Minimum and maximum side of an erased rectangle, as fractions of the image side."""


def warp_faces(faces: torch.Tensor, transforms: torch.Tensor) -> torch.Tensor:
    """Apply one affine transform to all frames of each sample.

    Parameters
    ----------
    faces
        (samples, frames, channels, size, size).
    transforms
        (samples, 2, 3), from output to input coordinates in [-1, 1].

    Returns
    -------
    torch.Tensor
        The shape of `faces`.
    """
    planes = faces.flatten(1, 2)
    grid = functional.affine_grid(transforms.to(faces), list(planes.shape), align_corners=False)
    planes = functional.grid_sample(planes, grid, padding_mode="border", align_corners=False)
    return planes.view(faces.shape)


def augment_faces(
    faces: torch.Tensor, erase_probability: float, generator: torch.Generator
) -> torch.Tensor:
    """Apply a random flip, similarity transform, contrast change and erasing.

    Parameters
    ----------
    faces
        (samples, frames, channels, size, size), with a mean of about 0.
    erase_probability
        Probability that a rectangle of a sample is set to 0.
    generator
        A CPU random number generator.

    Returns
    -------
    torch.Tensor
        The shape of `faces`.
    """
    draws = torch.rand(12, len(faces), generator=generator).to(faces.device)
    mirror, rotation, zoom, x, y, contrast = 2 * draws[:6] - 1
    scale, flip_sign = torch.exp(_MAX_LOG_SCALE * zoom - 0.05), torch.where(mirror < 0, -1, 1)
    cos, sin = (
        scale * torch.cos(_MAX_ROTATION_RADIANS * rotation),
        scale * torch.sin(_MAX_ROTATION_RADIANS * rotation),
    )
    transforms = torch.stack(
        [flip_sign * cos, -sin, _MAX_TRANSLATION * x, flip_sign * sin, cos, _MAX_TRANSLATION * y], 1
    )
    faces = warp_faces(faces, transforms.view(-1, 2, 3))

    coordinates = torch.linspace(0, 1, faces.shape[-1], device=faces.device)
    sides = (
        _ERASE_SIZE_RANGE[0] + (_ERASE_SIZE_RANGE[1] - _ERASE_SIZE_RANGE[0]) * draws[8:10, :, None]
    )
    rows, columns = (coordinates - draws[6:8, :, None]).abs() < sides / 2
    erased = rows[:, :, None] & columns[:, None] & (draws[10] < erase_probability)[:, None, None]
    return faces * (~erased * (1 + 0.2 * contrast[:, None, None]))[:, None, None]
