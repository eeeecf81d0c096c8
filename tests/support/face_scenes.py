"""Synthetic alignment challenges with known ground truth, shared with the quality benchmark."""

import cv2
import numpy as np
import skimage.data

from ferbench.core.clip import HEIGHT, WIDTH
from ferbench.core.sheet import Source
from ferbench.faces.schemes import EVALUATION_POINTS, SCHEMES
from ferbench.io.transforms import (
    apply_affine,
    compose_affine,
    invert_affine,
    make_similarity,
    warp_image,
)

CROP_GRID = np.mgrid[0:WIDTH:8, 0:HEIGHT:8].reshape(2, -1).T


def add_noise(image, sigma, rng):
    """Add Gaussian noise of `sigma` grey levels to a uint8 image."""
    noise = sigma * rng.standard_normal(image.shape, dtype=np.float32)
    return np.clip(image + noise + 0.5, 0, 255).astype(np.uint8)


def transform_image(image, size=None, scale=1.0, degrees=0.0, to=None):
    """Scale and rotate `image`, with its centre moved to `to`; also return the transform."""
    centre = (np.array(image.shape[1::-1]) - 1) / 2
    size = size or tuple(round(scale * length) for length in image.shape[1::-1])
    to = (np.array(size) - 1) / 2 if to is None else to
    transform = make_similarity(scale, np.radians(degrees), centre, to)
    return warp_image(image, transform, size), transform


def paste_image(background, image, left, top):
    scene = background.copy()
    scene[top : top + image.shape[0], left : left + image.shape[1]] = image
    return scene


def simulate_head_motion(image, count, rng, noise=3.0, speed=1.0):
    """Return frames of a head that translates, rolls and scales, and each frame's transform."""
    height, width = image.shape[:2]
    frames, motions = [], []
    for time in range(count):
        scale, roll, x, y = np.sin(speed * time * np.array([0.21, 0.33, 0.27, 0.45]))
        to = (width * (0.5 + 0.04 * x), height * (0.5 + 0.03 * y))
        frame, motion = transform_image(image, (width, height), 1 + 0.06 * scale, 8 * roll, to)
        frames.append(add_noise(frame, noise, rng))
        motions.append(motion)
    return frames, np.array(motions)


def measure_crop_drift(transforms, motions=None):
    """Return the RMS deviation, in crop pixels, of face points from their mean crop positions."""
    to_crop = transforms.astype(float) if motions is None else compose_affine(transforms, motions)
    positions = apply_affine(to_crop, apply_affine(invert_affine(to_crop[0]), CROP_GRID))
    return np.sqrt(((positions - positions.mean(axis=0)) ** 2).sum(axis=-1).mean())


def measure_point_error(points, scheme, true_points, true_scheme):
    """Return the error of pupils, eye and mouth corners, as a fraction of the pupil distance."""
    predicted = SCHEMES[scheme].points(points, EVALUATION_POINTS)
    expected = SCHEMES[true_scheme].points(true_points, EVALUATION_POINTS)
    distance = np.linalg.norm(predicted - expected, axis=-1).mean(axis=-1)
    return distance / SCHEMES[true_scheme].get_pupil_distance(true_points)


def load_faceless_images():
    """Return scikit-image's sample images without a face, and noise images, by name."""
    names = ["brick", "coffee", "coins", "grass", "gravel", "hubble_deep_field", "moon", "page"]
    names += ["rocket", "text", "clock", "checkerboard", "immunohistochemistry", "retina"]
    images = {name: getattr(skimage.data, name)() for name in names}
    images = {
        name: np.flip(image, 2).copy() if image.ndim == 3 else image
        for name, image in images.items()
    }
    rng = np.random.default_rng(0)
    images["black"] = np.zeros((240, 320), np.uint8)
    images["dark noise"] = rng.integers(0, 6, (240, 320), dtype=np.uint8)
    for cells in (6, 12, 24, 48):
        blobs = rng.integers(0, 256, (cells, cells), dtype=np.uint8)
        images[f"{cells} blobs"] = cv2.resize(blobs, (320, 320), interpolation=cv2.INTER_CUBIC)
    return images


def iter_faceless_patches(rng, patches_per_image=6):
    """Yield small random squares of the faceless images and a few more, in grey and in colour."""
    extra_images = {name: getattr(skimage.data, name)() for name in ("cell", "microaneurysms")}
    extra_images |= {"suit": skimage.data.astronaut()[220:], "tripod": skimage.data.camera()[230:]}
    for image in (load_faceless_images() | extra_images).values():
        for _ in range(patches_per_image):
            side = int(min(image.shape[:2]) * rng.uniform(0.25, 1))
            top, left = (rng.integers(length - side + 1) for length in image.shape[:2])
            patch = image[top : top + side, left : left + side]
            yield transform_image(patch, scale=rng.choice([48, 128, 160]) / side)[0]


def contains_face(clip):
    """Return whether every crop contains the brow, nose tip and lip landmarks."""
    points = apply_affine(clip.transforms, clip.landmarks[:, SCHEMES[clip.scheme].expressive])
    return bool(((points > -0.5) & (points < (WIDTH - 0.5, HEIGHT - 0.5))).all())


def fit_every_frame(frames, aligner):
    """Return the landmarks of a full fit on every frame, each initialised from the previous one."""
    aligner.start(Source("", kind="sequence"), np.asarray)
    points, near = [], None
    for index, frame in enumerate(frames):
        near = aligner.fit(frame, index, near).points
        points.append(near)
    return np.array(points)


def make_degraded_images(photo, face_width, rng):
    """Return, by name, degraded versions of `photo`, each with the transform from `photo` to it."""
    identity = np.eye(2, 3)
    corner = rng.uniform((150, 150), (1770, 930))
    return {
        "40 pixels": transform_image(photo, scale=40 / face_width),
        "a tenth of the light": (cv2.convertScaleAbs(photo, alpha=0.1), identity),
        "rolled 30 degrees": transform_image(photo, degrees=rng.choice([-30, 30])),
        "100 pixels in 1080p": transform_image(photo, (1920, 1080), 100 / face_width, to=corner),
    }
