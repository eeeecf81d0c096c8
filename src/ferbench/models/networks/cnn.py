"""The network ``cnn``: small enough to be trained from scratch on a laptop."""

import torch
from torch import nn

from ferbench.descriptors.blocks import validate_integer
from ferbench.models.networks.trainer import Trainer


def _make_block(convolution: nn.Conv2d, pooled: bool = False) -> nn.Sequential:
    # Pooling comes first, so that the later layers process a quarter of the values.
    pool = [nn.MaxPool2d(2, ceil_mode=True)] if pooled else []
    return nn.Sequential(
        convolution, *pool, nn.BatchNorm2d(convolution.out_channels), nn.ReLU(True)
    )


def _make_convolution(in_channels: int, out_channels: int) -> nn.Conv2d:
    return nn.Conv2d(in_channels, out_channels, 3, padding=1, bias=False)


class _Stage(nn.Module):
    """Downsampling by 2, followed by a residual block of two convolutions."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        super().__init__()
        self.down = _make_block(_make_convolution(in_channels, out_channels), pooled=True)
        self.refine = nn.Sequential(
            *(_make_block(_make_convolution(out_channels, out_channels)) for _ in range(2))
        )

    def forward(self, feature_maps: torch.Tensor) -> torch.Tensor:
        feature_maps = self.down(feature_maps)
        return feature_maps + self.refine(feature_maps)


class Cnn(Trainer):
    """A small residual CNN.

    Parameters
    ----------
    classes, shape, seed
        See `Trainable`.
    epochs, rate
        See `Trainer`.
    width
        Base channel count. The last layer has four times as many channels.
    """

    def __init__(
        self,
        classes: int,
        shape: tuple[int, ...],
        seed: int,
        epochs: int = 30,
        width: int = 80,
        rate: float = 0.025,
    ) -> None:
        torch.manual_seed(seed)
        width = validate_integer("width", width, 512)
        backbone = nn.Sequential(
            _make_block(nn.Conv2d(shape[-1], width // 2, 4, stride=2, padding=1, bias=False)),
            _Stage(width // 2, 2 * width),
            _Stage(2 * width, 3 * width),
            _make_block(_make_convolution(3 * width, 4 * width), pooled=True),
        )
        super().__init__(backbone, 4 * width, classes, shape[0], seed, epochs, rate)
