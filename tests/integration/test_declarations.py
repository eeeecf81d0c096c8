"""The manual's example of a plugin that declares a layout, an aligner and a protocol."""

import numpy as np
import pytest

from ferbench import FerbenchError
from ferbench.core.config import parse_config
from ferbench.datasets.simulator import render
from ferbench.io.files import read_tsv
from ferbench.pipeline.study.study import Study
from ferbench.predictor import Model
from support.workflow_helpers import (
    FERBENCH,
    ROOT,
    read_summary,
    run_command,
    run_workflow,
    write_grating_dataset,
)

EXAMPLE = ROOT / "docs/examples/lab.py"


def test_study_uses_a_plugin_layout_aligner_and_protocol(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    landmarks = render.sequence(0, 0, "neutral", frames=2, thermal=False).landmarks[0]
    np.save("booth.npy", (landmarks - landmarks.min(axis=0)) * 96 / np.ptp(landmarks[:, 0]) + 4)
    raw_directory = tmp_path / "raw"
    write_grating_dataset(tmp_path / "made", subject_count=4)
    raw_directory.mkdir()
    for frame in tmp_path.glob("made/*/*/1.pgm"):
        label = ("anger", "fear", "sadness")[int(frame.parent.name[-1])]
        frame.rename(raw_directory / f"lab-{frame.parts[-3][1]}-{label}.pgm")
    arguments = [*FERBENCH, "check", raw_directory, "--plugin", EXAMPLE, "--aligner", "booth"]
    assert "Layout   lab" in run_command(arguments, tmp_path)

    config = {"plugins": EXAMPLE, "aligner": "booth", "protocols": "odd_even", "methods": "gabor"}
    run_workflow(tmp_path, "all", "models", data=raw_directory, **config)
    assert read_summary(tmp_path)["lab", "odd_even", "gabor"]["aligner"] == "booth"
    folds = read_tsv(tmp_path / "results/lab/odd_even/folds.tsv")
    assert [row["fold"] for row in folds] == [*"000111000111"]
    model = Model(tmp_path / "results/lab/models/gabor.h5", plugins=[EXAMPLE])
    assert model.predict(raw_directory / "lab-0-sadness.pgm").label == "sadness"
    assert EXAMPLE.read_text() in (ROOT / "docs/extending.md").read_text()


@pytest.mark.parametrize(
    ("declaration", "message"),
    [
        ('Protocol("p", lambda samples, seed: range(len(samples)))', "share 3 subject"),
        ('Protocol("p", lambda samples, seed: [0, 1])', "one fold for each sample"),
        ('Protocol("p", lambda samples, seed: 1 / 0)', "ZeroDivisionError"),
        ('Protocol("loso", len)', "'loso' is taken"),
        ('Protocol("features", len)', "'features' is taken"),
    ],
)
def test_invalid_plugin_protocol_is_rejected(tmp_path, declaration, message):
    (plugin := tmp_path / "mine.py").write_text(f"from ferbench import Protocol\nP = {declaration}")
    config = {"data": write_grating_dataset(tmp_path / "raw", subject_count=3), "plugins": [plugin]}
    with pytest.raises(FerbenchError, match=message):
        assert Study(parse_config(config | {"protocols": "p"})).target("all")
