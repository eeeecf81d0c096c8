"""Networks that are trained end to end."""

from ferbench.core.declarations import Descriptor, Network

PIXELS = Descriptor(
    "pixels",
    "ferbench.faces.views:describe",
    settings={"size": 64, "colour": False, "frames": 1},
    pixels=True,
)

CNN = Network(
    "cnn",
    "ferbench.models.networks.cnn:Cnn",
    size=48,
    frames=4,
    threads=8,
    extra="networks",
    summary="A small convolutional network, trained from nothing",
)
RESNET18 = Network(
    "resnet18",
    "ferbench.models.networks.resnet:Resnet18",
    settings={"weights": "timm/resnet18.a1_in1k", "revision": None},
    size=96,
    colour=True,
    frames=4,
    threads=8,
    extra="networks",
    prepare="ferbench.models.networks.pretrained:prepare",
    hub_model="weights",
    summary="ResNet-18, trained on ImageNet and then fine-tuned",
    citation="He et al. 2016",
)
