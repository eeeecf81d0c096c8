"""The network ``resnet18`` (He et al. 2016), its layers named as in torchvision and timm."""

from collections.abc import Iterator, Mapping
from pathlib import Path

import torch
from safetensors import SafetensorError
from safetensors.torch import load_file
from torch import nn
from torch.nn.functional import max_pool2d, relu

from ferbench.core.errors import FerbenchError
from ferbench.io.hub import format_recovery_hint
from ferbench.models.networks.pretrained import prepare
from ferbench.models.networks.samples import Samples
from ferbench.models.networks.trainer import Trainer


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride > 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, maps: torch.Tensor) -> torch.Tensor:
        added = self.bn2(self.conv2(relu(self.bn1(self.conv1(maps)), True)))
        return relu(added + self.downsample(maps), True)


class Body(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(3, 64, 7, 2, 3, bias=False), nn.BatchNorm2d(64)
        self.layer1, self.layer2, self.layer3, self.layer4 = (
            nn.Sequential(_Block(max(width // 2, 64), width), _Block(width, width))
            for width in (64, 128, 256, 512)
        )

    def forward(self, faces: torch.Tensor) -> torch.Tensor:
        maps = max_pool2d(self.bn1(self.conv1(faces.expand(-1, 3, -1, -1))), 3, 2, 1)
        return self.layer4(self.layer3(self.layer2(self.layer1(relu(maps)))))

    def load(self, weights: str, revision: str | None = None) -> None:
        try:
            tensors = load_file(prepare(weights, revision))
            self.load_state_dict({k: v for k, v in tensors.items() if not k.startswith("fc.")})
        except SafetensorError as error:
            raise FerbenchError(
                f"Cannot read the weights '{weights}': {error}\n"
                + format_recovery_hint(weights, revision)
            ) from None
        except RuntimeError as error:
            raise FerbenchError(f"'{weights}' holds no ResNet-18: {str(error)[:300]}") from None


class Resnet18(Trainer):
    def __init__(
        self,
        classes: int,
        shape: tuple[int, ...],
        seed: int,
        weights: str,
        epochs: int = 12,
        rate: float = 0.01,
        revision: str | None = None,
    ) -> None:
        torch.manual_seed(seed)
        self.weights, self.revision, self.body = weights, revision, Body()
        super().__init__(self.body, 512, classes, shape[0], seed, epochs, rate)

    def fit(
        self, training: Samples, validation: Samples, folder: Path, done: int
    ) -> Iterator[Mapping[str, float]]:
        if not done:
            self.body.load(self.weights, self.revision)
        yield from super().fit(training, validation, folder, done)
