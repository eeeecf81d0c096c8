"""Features of the aligned face from a pretrained image model. Requires the extra ``embedding``.

torch and transformers take seconds to import, so they are imported inside the functions.
"""

import math
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ferbench.core.clip import HEIGHT, Clip
from ferbench.core.errors import FerbenchError, format_suggestion
from ferbench.descriptors.blocks import validate_integer
from ferbench.faces.views import render_faces
from ferbench.io.hub import download_model, format_recovery_hint

# Other weight formats are pickles.
_REQUIRED_FILES = ("config.json", "preprocessor_config.json", "*.safetensors")
_IMAGE_TYPES = ("colour", "grey_crop")


def prepare(model: str, revision: str | None = None, **_: Any) -> Path:
    """Locate the model, and download it if it is not cached.

    Parameters
    ----------
    model
        The path of a directory, or a model's name on the Hugging Face Hub.
    revision
        A branch, tag or commit hash of that model. None means the main branch.

    Returns
    -------
    Path
        The directory with the model's configuration and weights.
    """
    directory = Path(model).expanduser()
    if not directory.is_dir():
        directory = download_model(model, revision, ["*.json", *_REQUIRED_FILES])
    if not all(any(directory.glob(pattern)) for pattern in _REQUIRED_FILES):
        raise FerbenchError(
            f"'{model}' is not an image model that ferbench can load: it needs config.json, "
            "preprocessor_config.json and weights in safetensors format."
        )
    return directory


@lru_cache(maxsize=1)
def _load_model(model: str, revision: str | None) -> tuple[Any, Any]:
    import torch
    import transformers
    from transformers.models.auto.image_processing_auto import AutoImageProcessor

    directory = prepare(model, revision)
    torch.set_num_threads(1)  # a fixed summation order, independent of the core count
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    options: dict[str, Any] = {"local_files_only": True, "trust_remote_code": False}
    try:
        processor = AutoImageProcessor.from_pretrained(directory, **options)
        network, loading_info = transformers.AutoModel.from_pretrained(
            directory, use_safetensors=True, output_loading_info=True, **options
        )
    except Exception as error:  # each architecture and file format has its own errors
        raise FerbenchError(
            f"Cannot load the embedding model '{model}': {error}\n"
            + format_recovery_hint(model, revision)
        ) from None
    if missing := sorted(key for key in loading_info["missing_keys"] if "pooler" not in key):
        raise FerbenchError(f"'{model}' lacks weights, which would be random: {missing[0]}, ...")
    return processor, getattr(network, "vision_model", network).float().eval()


def embed_faces(
    faces: np.ndarray, model: str, revision: str | None = None, size: int = 224, cells: int = 4
) -> np.ndarray:
    """Compute the embeddings of aligned faces.

    Parameters
    ----------
    faces : ndarray of uint8, shape (faces, height, width) or (faces, height, width, 3)
        Greyscale or RGB images.
    model, revision
        See `prepare`.
    size : int
        Each face is resized to `size` x `size` pixels.
    cells : int
        The last feature map is average-pooled to `cells` x `cells` regions. Since faces are
        aligned, a region covers the same part of every face.

    Returns
    -------
    ndarray of float32, shape (faces, features)
        The class token, if the model has one, followed by the pooled regions.
    """
    import torch

    size, cells = validate_integer("size", size, 1024), validate_integer("cells", cells, 16)
    processor, network = _load_model(model, revision)
    images = [
        Image.fromarray(face).resize((size, size), Image.Resampling.BICUBIC).convert("RGB")
        for face in faces
    ]
    pixels = processor(images, do_resize=False, do_center_crop=False, return_tensors="pt")
    with torch.inference_mode():
        try:
            hidden_states = network(pixel_values=pixels["pixel_values"]).last_hidden_state
        except (ValueError, RuntimeError, TypeError) as error:
            raise FerbenchError(
                f"'{model}' cannot embed an image of {size} pixels; check `size`: {error}"
            ) from None
        class_tokens = []
        if (
            hidden_states.ndim == 3
        ):  # a transformer's tokens: any special ones, then a square of patches
            side = math.isqrt(hidden_states.shape[1])
            class_tokens = [hidden_states[:, 0]] if hidden_states.shape[1] > side**2 else []
            hidden_states = (
                hidden_states[:, -(side**2) :].transpose(1, 2).unflatten(2, (side, side))
            )
        regions = torch.nn.functional.adaptive_avg_pool2d(hidden_states, cells).permute(0, 2, 3, 1)
        return torch.cat([*class_tokens, regions.flatten(1)], dim=1).numpy()


def _render_key_frames(clip: Clip, image_type: str) -> np.ndarray:
    """Return the key frames: undistorted RGB squares, or greyscale crops to be stretched."""
    if image_type not in _IMAGE_TYPES:
        hint = format_suggestion(str(image_type), _IMAGE_TYPES)
        raise FerbenchError(f"Invalid embedding setting picture='{image_type}': {hint}")
    frames = clip.key_frames()
    return (
        render_faces(clip, HEIGHT, True, len(frames))
        if image_type == "colour"
        else clip.volume[frames]
    )


def describe_clip(clip: Clip, picture: str = "colour", **settings: Any) -> np.ndarray:
    """Compute the descriptor ``embedding``: the mean embedding of the key frames.

    Parameters
    ----------
    clip : Clip
        An aligned sample.
    picture : {"colour", "grey_crop"}
        The input image: an undistorted RGB square, or the greyscale crop.
    **settings
        Passed to `embed_faces`.

    Returns
    -------
    ndarray of float32, shape (features,)
    """
    return embed_faces(_render_key_frames(clip, picture), **settings).mean(axis=0)


def describe_mirrored(clip: Clip, picture: str = "colour", **settings: Any) -> np.ndarray:
    """Compute `describe_clip` for the horizontally flipped face.

    Unlike a flipped face's histogram, the result is not a permutation of the original features.
    """
    return embed_faces(_render_key_frames(clip, picture)[:, :, ::-1], **settings).mean(axis=0)
