"""Classification of a dataset's clips as speech or posed expressions."""

import cv2
import numpy as np
import pytest

from ferbench.core.config import Crop
from ferbench.datasets.reading import describe_path
from ferbench.datasets.simulator import render
from ferbench.datasets.simulator.demo import write_image
from ferbench.faces.align import align_frames, make_aligner
from ferbench.faces.speech import detect_apex_mode
from ferbench.io import images
from ferbench.io.files import read_tsv
from ferbench.predictor import Model
from support import face_scenes as scenes
from support.replica_mmi import write_mmi
from support.replicas import write_ckplus
from support.workflow_helpers import run_workflow, write_rows

LABELS = ("happiness", "anger", "surprise")


@pytest.fixture(scope="module")
def mesh():
    return make_aligner("mesh")


def render_frames(subject, label, frames, shape, **options):
    options |= {"size": (160, 160), "thermal": False}
    return render.sequence(8, subject, label, frames=frames, shape=shape, **options).frames


def write_clips(directory, clips):
    for number, clip in enumerate(clips):
        for index, frame in enumerate(clip):
            write_image(directory / f"{number}/{index}.bmp", frame)
    return [describe_path(directory / str(number)) for number in range(len(clips))]


@pytest.fixture(scope="module")
def speech_clips():
    return [render_frames(subject, label, 24, "speech") for subject, label in enumerate(LABELS)]


@pytest.fixture(scope="module")
def posed_clips():
    return [
        render_frames(subject, label, frames, "peak", head_motion=3)
        for subject, (label, frames) in enumerate(zip(LABELS, (40, 7, 16), strict=True))
    ]


@pytest.fixture(scope="module")
def static_clips():
    return [render_frames(9, "neutral", 12, "rise", noise=3)] * 4


def test_speech_is_detected_among_static_clips(tmp_path, mesh, speech_clips, static_clips):
    result = detect_apex_mode(write_clips(tmp_path, speech_clips + static_clips), mesh, Crop())
    assert result["apex"] == "none"
    assert "Of 7 examined, the face oscillates in 3" in result["note"]
    assert "is static in 4" in result["note"]


def test_posed_clips_outvote_one_speech_clip(
    tmp_path, mesh, posed_clips, speech_clips, static_clips
):
    result = detect_apex_mode(
        write_clips(tmp_path, posed_clips + speech_clips[:1] + static_clips), mesh, Crop()
    )
    assert result["apex"] == "auto"
    assert "possibly back in 3" in result["note"]


def test_one_speech_clip_among_static_ones_does_not_decide(
    tmp_path, mesh, speech_clips, static_clips
):
    assert (
        detect_apex_mode(write_clips(tmp_path, speech_clips[:1] + static_clips), mesh, Crop())[
            "apex"
        ]
        == "auto"
    )


def test_a_pose_may_settle_first_overshoot_tremble_and_not_quite_relax(tmp_path, mesh):
    rise = render_frames(2, "surprise", 12, "rise")
    frame_indices = [5, 3, 0, 0, 0, 4, 8, 11, 10, *[9, 8, 9, 10] * 5, 6, 4, 3, 3]
    assert (
        detect_apex_mode(write_clips(tmp_path, [rise[frame_indices]]), mesh, Crop())["apex"]
        == "auto"
    )


def test_cropped_faces_that_shake_are_not_taken_for_speech(
    tmp_path, mesh, posed_clips, speech_clips
):
    rng = np.random.default_rng(0)

    def make_shaking_crops(frames):
        faces = align_frames(frames, mesh, channels="rgb").volume
        return [scenes.transform_image(face, to=rng.normal((52, 64), 2))[0] for face in faces]

    for clips, apex in ((posed_clips, "auto"), (speech_clips, "none")):
        sources = write_clips(tmp_path / apex, [*map(make_shaking_crops, clips)])
        assert detect_apex_mode(sources, make_aligner("none"), Crop())["apex"] == apex


def test_samples_that_fail_are_skipped(tmp_path, mesh, speech_clips):
    (tmp_path / "broken.mp4").write_bytes(b"not a video")
    invalid_sources = [
        describe_path(tmp_path / "broken.mp4"),
        *write_clips(tmp_path / "a", [speech_clips[0][:2] * 0]),
    ]
    assert "None of those examined" in detect_apex_mode(invalid_sources, mesh, Crop())["note"]
    assert (
        detect_apex_mode(invalid_sources + write_clips(tmp_path, speech_clips[:1]), mesh, Crop())[
            "apex"
        ]
        == "none"
    )


def test_only_the_start_of_a_long_clip_is_read(tmp_path, monkeypatch):
    face = cv2.resize(render_frames(0, "neutral", 1, "rise")[0], (26, 32))
    sources, read_paths, read_image = (
        write_clips(tmp_path, [[face] * 700]),
        set(),
        images.read_image,
    )
    monkeypatch.setattr(images, "read_image", lambda path: read_paths.add(path) or read_image(path))
    assert "Of 1 examined" in detect_apex_mode(sources, make_aligner("none"), Crop())["note"]
    assert len(read_paths) == 300


@pytest.mark.slow
@pytest.mark.parametrize("write", [write_mmi, write_ckplus])
def test_the_replicas_run_to_an_apex(tmp_path, mesh, write):
    recordings = write(tmp_path).samples
    sources = [
        describe_path(recording.path, view=recording.facts.get("view")) for recording in recordings
    ]
    result = detect_apex_mode(sources, mesh, Crop())
    assert result["apex"] == "auto"
    assert f"Of {len(recordings)} examined, the face oscillates in 0" in result["note"]


@pytest.mark.real
def test_real_speech(real_data, mesh):
    sources = map(describe_path, (real_data / "crema-d/VideoFlash").glob("*.flv"))
    assert detect_apex_mode(sources, mesh, Crop())["apex"] == "none"


@pytest.mark.slow
def test_a_study_of_speech_uses_entire_clips_and_logs_it(tmp_path):
    for subject in range(2):
        for label in LABELS[:2]:
            recording = render.sequence(8, subject, label, frames=40, shape="speech", thermal=False)
            for number, frame in enumerate(recording.frames):
                write_image(tmp_path / f"raw/{subject}/{label}/{number}.jpg", frame)
    rows = [{"path": f"{p}/{c}", "subject": p, "label": c} for p in range(2) for c in LABELS[:2]]
    config = {"data": write_rows(tmp_path / "raw/d.csv", rows), "methods": "majority"}
    assert "taken as speech" in run_workflow(tmp_path, "all", "models", **config)
    assert {row["apex"] for row in read_tsv(tmp_path / "results/d/samples.tsv")} == {"none"}
    assert Model(tmp_path / "results/d/models/majority.h5").about["clips"] == "speech"
    assert "taken as speech" not in run_workflow(tmp_path, **config, apex="auto")
    samples = read_tsv(tmp_path / "results/d/samples.tsv")
    assert samples and all(row["apex"].isdigit() for row in samples)
