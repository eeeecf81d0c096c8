"""The built-in networks and the manual's example. They need the extra `networks`."""

import itertools

import cv2
import numpy as np
import pytest

from ferbench import SampleError
from ferbench.io.feature_store import write_features
from ferbench.models.networks.samples import Samples
from ferbench.predictor import Model
from support.workflow_helpers import ROOT, make_grating, read_summary, run_workflow, write_rows

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.slow


def test_the_example_learns_real_smiles_and_its_model_predicts(real_data, tmp_path):
    config = {"data": real_data / "london", "name": "d", "aligner": "mesh"}
    example = ROOT / "docs/examples/network.py"
    run_workflow(
        tmp_path, "results/d/models/small.h5", plugins=[example], methods=["small"], **config
    )
    model = Model(tmp_path / "results/d/models/small.h5", plugins=[example])
    assert model.estimator.summary()["inner_accuracy"] > 0.6
    image_path = next((real_data / "london").rglob("*.jpg"))
    assert sum(model.predict(image_path).probabilities.values()) == pytest.approx(1)


def make_disc_frames(label, seed):
    """Return two frames in which a disc appears ("comes") or disappears ("goes").

    The classes differ only in frame order, which flips, rotations and frame means do not reveal.
    """
    background = make_grating(0, seed)
    frames = [background, cv2.circle(background.copy(), (52, 64), 35, 255, -1)]
    return frames if label == "comes" else frames[::-1]


def test_cnn_and_resnet_train_on_clips_and_predict(tmp_path):
    rows = []
    for clip_index, label in enumerate(["comes", "goes"] * 12):
        (clip := tmp_path / f"raw/{clip_index}").mkdir(parents=True)
        for index, frame in enumerate(make_disc_frames(label, clip_index)):
            cv2.imwrite(str(clip / f"{index}.png"), frame)
        split = "test" if clip_index < 10 else "validation" if clip_index < 14 else "train"
        rows.append({"path": clip_index, "label": label, "onset": 0, "apex": 1, "split": split})
    manifest = write_rows(tmp_path / "raw/d.csv", rows)
    variants = {
        "c": {"base": "cnn", "settings": {"epochs": 15, "width": 16}},
        "r": {"base": "resnet18", "settings": {"epochs": 6}},
    }
    config = {"data": manifest, "name": "d", "aligner": "none", "variants": variants}
    output = run_workflow(tmp_path, "all", "results/d/models/r.h5", methods=["c", "r"], **config)
    assert "nanobind" not in output
    summary = read_summary(tmp_path)
    assert {"c", "r"} <= {method for *_, method in summary}
    assert all(float(row["auc"]) > 0.6 for row in summary.values())
    model = Model(tmp_path / "results/d/models/r.h5")
    assert model.estimator.shape == (4, 96, 96, 3)
    frames = make_disc_frames("goes", 100)
    assert model.predict(frames).label == "goes"
    with pytest.raises(SampleError, match="is a still"):
        model.predict(frames[0])
    assert len([*model.timeline(frames * 5, every=0.5, fps=10)]) == 2


def test_resumed_cnn_equals_an_uninterrupted_one(tmp_path):
    from ferbench.models.networks.cnn import Cnn

    ids, labels = [*map(str, range(40))], np.arange(40) % 2
    faces = (make_grating(label, index)[:24, :24].ravel() for index, label in enumerate(labels))
    metadata = {"descriptor": "pixels", "parameters": {}, "code_digest": ""}
    write_features(tmp_path / "p.h5", metadata, zip(ids, faces, strict=True))
    data = Samples(tmp_path / "p.h5", (1, 24, 24, 1), ["a", "b"], ids, ids, labels)
    uninterrupted, interrupted, resumed = (
        Cnn(2, data.shape, 0, epochs=4, width=8) for _ in range(3)
    )
    assert len([*uninterrupted.fit(data, data, tmp_path, 0)]) == 4
    list(itertools.islice(interrupted.fit(data, data, tmp_path, 0), 2))
    resumed.set_state(interrupted.get_state())
    list(resumed.fit(data, data, tmp_path, 2))
    np.testing.assert_equal(resumed.get_state(), uninterrupted.get_state())


def test_resnet_matches_the_transformers_implementation():
    from transformers import ResNetConfig, ResNetModel

    from ferbench.models.networks.resnet import Body

    backbone = Body().eval()
    backbone.load("timm/resnet18.a1_in1k")
    sizes = {"hidden_sizes": [64, 128, 256, 512], "depths": [2] * 4, "layer_type": "basic"}
    reference, weights = ResNetModel(ResNetConfig(**sizes)).eval(), backbone.state_dict()
    # Both state dicts list the layers in the same order, except for the shortcuts.
    reference_names = sorted(reference.state_dict(), key=lambda name: "shortcut" in name)
    backbone_names = sorted(weights, key=lambda name: "downsample" in name)
    reference.load_state_dict(
        {
            name: weights[backbone_name]
            for name, backbone_name in zip(reference_names, backbone_names, strict=True)
        }
    )
    faces = torch.randn(2, 3, 64, 64, generator=torch.Generator().manual_seed(0))
    torch.testing.assert_close(
        backbone(faces), reference(faces).last_hidden_state, atol=1e-4, rtol=1e-4
    )


def test_muon_steps_along_the_gradients_singular_vectors():
    from ferbench.models.networks.muon import orthogonalize_matrix

    gradient = torch.randn(12, 40, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(gradient, full_matrices=False)
    projected = left.T @ orthogonalize_matrix(gradient) @ right.T
    torch.testing.assert_close(projected, torch.diag(projected.diag()), atol=1e-4, rtol=0)
    assert ((projected.diag() > 0.6) & (projected.diag() < 1.25)).all()
