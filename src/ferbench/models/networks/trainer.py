"""Training loop and inference for the built-in PyTorch networks."""

import math
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import nn
from torch.nn import functional

from ferbench.descriptors.blocks import validate_integer
from ferbench.models.fitting import parse_positive_numbers
from ferbench.models.networks import TRAINING_STATE_PREFIX
from ferbench.models.networks.augmentation import augment_faces, warp_faces
from ferbench.models.networks.muon import Muon
from ferbench.models.networks.samples import Samples

_BATCH_SIZE_RANGE = (16, 256)
"""Minimum and maximum batch size. Within this range, an epoch has about 32 batches."""
_WARMUP_FRACTION = 0.04
"""Fraction of the steps with a rising learning rate, which then decays linearly to 0."""
_TEST_TIME_ZOOMS = (1.0, 0.92, 0.85)


class ClassifierHead(nn.Module):
    """A linear layer on the frames' mean features and their change from first frame to last."""

    def __init__(self, width: int, frames: int, classes: int) -> None:
        super().__init__()
        self.frames = frames
        self.linear = nn.Linear(width * min(frames, 2), classes)
        nn.init.zeros_(self.linear.weight)

    def forward(self, feature_maps: torch.Tensor) -> torch.Tensor:
        """Map features (samples * frames, width, rows, columns) to logits (samples, classes)."""
        features = feature_maps.mean((2, 3)).float().unflatten(0, (-1, self.frames))
        change = [features[:, -1] - features[:, 0]] if self.frames > 1 else []
        with torch.autocast(feature_maps.device.type, enabled=False):
            return self.linear(torch.cat([features.mean(1), *change], 1))


class Trainer:
    """A `Trainable` made of a backbone and a `ClassifierHead`.

    Parameters
    ----------
    backbone
        Maps face images to feature maps.
    width
        Number of the backbone's output channels.
    classes, frames
        Number of classes, and of frames per sample.
    seed
        Seeds the shuffling and the augmentation.
    epochs
        Number of epochs.
    rate
        Base learning rate of the convolution filters.
    """

    def __init__(
        self,
        backbone: nn.Module,
        width: int,
        classes: int,
        frames: int,
        seed: int,
        epochs: int,
        rate: Any,
    ) -> None:
        self.seed, self.epochs = seed, validate_integer("epochs", epochs, 100_000)
        (self.learning_rate,) = parse_positive_numbers("rate", [rate])
        self.module = nn.Sequential(backbone, ClassifierHead(width, frames, classes))
        self.module.to(memory_format=torch.channels_last)  # type: ignore[call-overload,unused-ignore]
        parameters = [*self.module.parameters()]
        self.optimisers = [
            Muon(
                [parameter for parameter in parameters if parameter.ndim == 4], self.learning_rate
            ),
            torch.optim.Adam(
                [parameter for parameter in parameters if parameter.ndim < 4], fused=True
            ),
        ]
        self._zooms: tuple[float, ...] = _TEST_TIME_ZOOMS

    @cached_property
    def device(self) -> torch.device:
        """The device. Weights move there on first use, so that validating settings needs no GPU."""
        device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.module.to(device)
        return device

    @cached_property
    def _supports_bfloat16(self) -> bool:
        if self.device.type == "cuda":
            return torch.cuda.is_bf16_supported(including_emulation=False)
        return bool(torch.cpu.get_capabilities().get("avx512_bf16"))

    def _make_autocast(self) -> torch.autocast:
        return torch.autocast(self.device.type, torch.bfloat16, enabled=self._supports_bfloat16)

    def _standardize_faces(self, faces: np.ndarray) -> torch.Tensor:
        """Return (samples, frames, channels, size, size), standardised per sample."""
        pixels = torch.from_numpy(faces).to(self.device).permute(0, 1, 4, 2, 3).float()
        deviation, mean = torch.std_mean(pixels, (1, 2, 3, 4), keepdim=True)
        return ((pixels - mean) / (deviation + 1)).contiguous()

    def _compute_logits(self, faces: torch.Tensor) -> torch.Tensor:
        with self._make_autocast():
            return self.module(faces.flatten(0, 1).contiguous(memory_format=torch.channels_last))

    def fit(
        self, training: Samples, validation: Samples, folder: Path, done: int
    ) -> Iterator[Mapping[str, float]]:
        """Implement `Trainable.fit`, yielding each epoch's mean training loss."""
        torch.backends.cudnn.deterministic = True  # fixes the summation order on a GPU
        batch_size = min(max(len(training) // 32, _BATCH_SIZE_RANGE[0]), _BATCH_SIZE_RANGE[1])
        batch_count = math.ceil(len(training) / batch_size)
        # Longer training needs a smaller learning rate for the weights to retain as much.
        rates = self.learning_rate / math.sqrt(max(1, self.epochs * batch_count / 1000)), 3e-3
        erase_probability = min(self.epochs / 80, 0.5)  # short training overfits less
        self._zooms = _TEST_TIME_ZOOMS[:1]  # one zoom suffices to select the best epoch
        for epoch in range(done, self.epochs):
            generator = torch.Generator().manual_seed(self.seed * 100_003 + epoch)
            total_loss = torch.zeros((), device=self.device)
            self.module.train()
            for step, (faces, labels) in enumerate(
                training.batches(batch_size, [self.seed, epoch])
            ):
                progress = (epoch * batch_count + step + 0.5) / (self.epochs * batch_count)
                logits = self._compute_logits(
                    augment_faces(self._standardize_faces(faces), erase_probability, generator)
                )
                y_true = torch.from_numpy(labels).to(self.device)
                loss = functional.cross_entropy(logits, y_true, label_smoothing=0.1)
                loss.backward()
                total_loss += loss.detach()
                for optimiser, rate in zip(self.optimisers, rates, strict=True):
                    optimiser.param_groups[0]["lr"] = rate * min(
                        progress / _WARMUP_FRACTION, 1 - progress
                    )
                    with self._make_autocast():
                        optimiser.step()
                    optimiser.zero_grad()
            yield {"loss": total_loss.item() / batch_count}

    @torch.no_grad()
    def scores(self, faces: np.ndarray) -> np.ndarray:
        """Return logits (samples, classes), averaged over zooms and horizontal flips."""
        self.module.eval()
        pixels, logits = self._standardize_faces(faces), []
        for zoom in self._zooms:
            zoomed = warp_faces(pixels, (zoom * torch.eye(2, 3)).expand(len(faces), 2, 3))
            logits += [self._compute_logits(zoomed), self._compute_logits(zoomed.flip(-1))]
        return torch.stack(logits).mean(0).cpu().numpy()

    def get_state(self) -> dict[str, np.ndarray]:
        """Return the weights and the optimisers' state as arrays."""
        state = dict(self.module.state_dict())
        for optimiser_index, optimiser in enumerate(self.optimisers):
            for index, parameter_state in optimiser.state_dict()["state"].items():
                state |= {
                    f"{TRAINING_STATE_PREFIX}{optimiser_index}.{index}.{k}": v
                    for k, v in parameter_state.items()
                }
        return {name: tensor.cpu().numpy() for name, tensor in state.items()}

    def set_state(self, state: dict[str, np.ndarray]) -> None:
        """Restore the arrays from `get_state`. The optimisers' state is optional."""
        weights, optimiser_states = {}, [optimiser.state_dict() for optimiser in self.optimisers]
        for name, array in state.items():
            tensor = torch.tensor(array, device=self.device)
            tensor = (
                tensor.contiguous(memory_format=torch.channels_last) if array.ndim == 4 else tensor
            )
            if name.startswith(TRAINING_STATE_PREFIX):
                _, optimiser_index, index, key = name.split(".")
                optimiser_states[int(optimiser_index)]["state"].setdefault(int(index), {})[key] = (
                    tensor
                )
            else:
                weights[name] = tensor
        self.module.load_state_dict(weights)
        for optimiser, optimiser_state in zip(self.optimisers, optimiser_states, strict=True):
            optimiser.load_state_dict(optimiser_state)
