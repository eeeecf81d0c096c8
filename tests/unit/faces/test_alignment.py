"""The default aligner, on synthetic faces with known ground truth."""

import functools
import subprocess
import sys
import tracemalloc

import cv2
import numpy as np
import pytest
from ai_edge_litert.interpreter import Interpreter
from hypothesis import given, settings
from hypothesis import strategies as st

from ferbench.core.clip import STATUSES
from ferbench.core.config import Crop
from ferbench.core.errors import FerbenchError, SampleError
from ferbench.core.sheet import Source
from ferbench.datasets.simulator.render import sequence
from ferbench.datasets.synthetic.expressions import BASIC
from ferbench.faces import align, crops
from ferbench.faces.align import align_frames, align_sample, make_aligner
from ferbench.faces.alignment_metrics import measure_alignment
from ferbench.faces.schemes import IBUG, MESH
from ferbench.io.transforms import apply_affine, warp_image
from support import face_scenes as scenes
from support.replica_media import render_profile_views


@pytest.fixture(scope="module")
def mesh():
    return make_aligner("mesh")


@functools.cache
def render_recording(subject=0, label="surprise", **options):
    return sequence(3, subject, label, thermal=False, glasses=False, **options)


def render_frames(*arguments, **options):
    return list(render_recording(*arguments, **options).frames[..., ::-1].copy())


def get_statuses(clip):
    return [STATUSES[status] for status in clip.status]


def measure_error(clip, true_landmarks):
    return scenes.measure_point_error(clip.landmarks, clip.scheme, true_landmarks, IBUG.name)


@pytest.mark.parametrize("crop", [Crop(), Crop(rule="paper", eye_span=0.3, nose_height=0.85)])
def test_the_crop_has_the_papers_geometry(mesh, crop):
    image, _ = scenes.transform_image(render_frames()[0], (500, 400), 1.4, 20)
    clip = align_frames([image], mesh, crop)
    points = apply_affine(clip.transforms[0], MESH.points(clip.landmarks[0], crops.ANCHORS))
    outer_left, inner_left, inner_right, outer_right, nose = points
    assert inner_left[1] == pytest.approx(inner_right[1], abs=0.01)
    assert np.linalg.norm(outer_right - outer_left) == pytest.approx(crop.eye_span * 104, abs=0.01)
    assert points[:4, 0].mean() == pytest.approx(51.5, abs=0.01)
    assert nose[1] + 0.5 == pytest.approx(crop.nose_height * 128, abs=0.01)
    direct = warp_image(image, clip.transforms[0], (104, 128), grey=True)
    assert cv2.absdiff(clip.face, direct).max() <= 2


def test_without_stabilization_every_frame_of_a_clip_has_the_papers_geometry(mesh):
    def measure_nose_error(steady):
        clip = align_frames(
            render_frames(frames=16), mesh, Crop(rule="paper", steady=steady), 0, "last"
        )
        # The onset and the apex get a second fit after they are cropped.
        inner = zip(clip.transforms[1:-1], clip.landmarks[1:-1], strict=True)
        noses = np.array(
            [
                apply_affine(transform, MESH.points(landmarks, ["nose_tip"]))[0]
                for transform, landmarks in inner
            ]
        )
        return abs(noses[:, 1] + 0.5 - 128 * 2 / 3).max()

    assert measure_nose_error(steady=False) < 0.01 < measure_nose_error(steady=True)


def test_a_clip_is_tracked_and_its_wide_crops_show_the_whole_face_in_rgb(mesh):
    clip = align_frames(render_frames(frames=16), mesh, onset=0, apex="last")
    assert measure_error(clip, render_recording(frames=16).landmarks).max() < 0.1
    assert set(get_statuses(clip)) == {"fitted", "carried"}
    assert (clip.onset, clip.apex, clip.choices) == (0, 15, {"rotation": "0"})
    assert clip.volume.shape == (16, 128, 104) and clip.landmarks.shape == (16, 468, 3)
    face = apply_affine(clip.wide_transforms[1], render_recording(frames=16).landmarks[15])
    assert face.min() > 0 and face.max() < 159
    expected = warp_image(
        render_recording(frames=16).frames[15], clip.wide_transforms[1], (160, 160)
    )
    assert cv2.absdiff(clip.wide[1], expected).max() <= 1


def test_a_result_does_not_depend_on_what_was_aligned_before(mesh):
    first = align_frames(render_frames(), make_aligner("mesh"))
    align_frames(render_frames(1)[:1], mesh)
    repeated = align_frames(iter(render_frames()), mesh)
    assert np.array_equal(first.volume, repeated.volume)
    assert np.array_equal(first.landmarks, repeated.landmarks)


def test_a_still_face_with_sensor_noise_gives_a_static_crop(mesh):
    rng = np.random.default_rng(0)
    frames = [scenes.add_noise(render_frames()[0], 4, rng) for _ in range(15)]
    clip = align_frames(frames, mesh)
    assert scenes.measure_crop_drift(clip.transforms) < 0.1
    assert measure_alignment(clip, Source(""))["jitter"] < 0.1


@pytest.mark.parametrize("speed", [0.3, 1, 5])
def test_the_crop_follows_a_known_head_motion(mesh, speed):
    frames, motions = scenes.simulate_head_motion(
        render_frames()[0], 20, np.random.default_rng(0), speed=speed
    )
    assert scenes.measure_crop_drift(align_frames(frames, mesh).transforms, motions) < 0.2


def test_a_pairs_crops_register_though_framing_light_and_expression_differ(mesh):
    frames = render_frames(label="happiness", head_motion=0)
    apex, motion = scenes.transform_image(frames[-1], (640, 400), 1.7, -12, (400, 190))
    clip = align_frames([frames[0], cv2.convertScaleAbs(apex, alpha=0.7)], mesh, pair=True)
    assert (clip.onset, clip.apex, get_statuses(clip)) == (0, 1, ["fitted", "fitted"])
    assert scenes.measure_crop_drift(clip.transforms, np.array([np.eye(2, 3), motion])) < 0.3
    with pytest.raises(SampleError, match="no face in the onset photo"):
        align_frames([frames[0] * 0, apex], mesh, pair=True)


def test_jitter_measures_a_shaking_crop(mesh):
    clip = align_frames(render_frames()[:1] * 6, mesh)
    clip.volume[1::2] = np.roll(clip.volume[1::2], 1, axis=2)
    measured = measure_alignment(clip, Source(""))
    assert (measured["jitter"], measured["landmark_error"]) == (pytest.approx(1, abs=0.05), None)


@pytest.mark.parametrize("blank", [[3, 9], [0, 1], [5]])
def test_frames_without_a_face_are_marked_as_filled(mesh, blank):
    frames = [frame * 0 if index in blank else frame for index, frame in enumerate(render_frames())]
    clip = align_frames(frames, mesh, onset=0, apex="last")
    assert [index for index, name in enumerate(get_statuses(clip)) if name == "filled"] == blank
    assert clip.volume.std(axis=(1, 2)).min() > 10
    face_indices = sorted(set(range(10)) - set(blank))
    assert (clip.onset, clip.apex) == (face_indices[0], face_indices[-1])
    assert get_statuses(clip)[clip.onset] == get_statuses(clip)[clip.apex] == "fitted"
    assert clip.choices.get("apex") == ("8" if 9 in blank else None)
    assert clip.quality < len(face_indices) / 10


def test_a_hidden_face_is_not_tracked(mesh):
    frames = render_frames()
    bricks = cv2.cvtColor(scenes.load_faceless_images()["brick"][:240, :240], cv2.COLOR_GRAY2BGR)
    frames[4:6] = [bricks, bricks]
    assert get_statuses(align_frames(frames, mesh))[4:7] == ["filled", "filled", "fitted"]


def test_a_clip_that_is_mostly_without_a_face_is_rejected(mesh):
    frames = render_frames()[:4] + [render_frames()[0] * 0] * 6
    with pytest.raises(SampleError, match="no face in 6 of 10 frames"):
        align_frames(frames, mesh)
    with pytest.raises(SampleError, match="no face in or near frame 9, the apex"):
        align_frames(frames, mesh, apex="last")
    assert align_frames(frames, mesh, onset=0, apex=3).apex == 3


def test_a_face_too_small_to_track_is_rejected_with_the_reason(mesh):
    image, _ = scenes.transform_image(render_frames()[0], (160, 120), 0.1)
    with pytest.raises(SampleError, match="too small"):
        align_frames([image] * 3, mesh)


@pytest.mark.parametrize("name", ["black", "dark noise", "12 blobs", "coins", "clock"])
def test_an_image_without_a_face_is_rejected(mesh, name):
    with pytest.raises(SampleError, match="no face found"):
        align_frames([scenes.load_faceless_images()[name]], mesh)


def test_small_dark_and_tilted_faces_are_found(mesh):
    true_landmarks = render_recording().landmarks[0]
    width = np.linalg.norm(true_landmarks[16] - true_landmarks[0])
    for name, (image, motion) in scenes.make_degraded_images(
        render_frames()[0], width, np.random.default_rng(0)
    ).items():
        assert (
            measure_error(align_frames([image], mesh), apply_affine(motion, true_landmarks)) < 0.12
        ), name


@pytest.mark.parametrize(("scale", "absent"), [(0.5, []), (0.5, [4, 5]), (0.8, [4, 5]), (0.3, [0])])
def test_a_smaller_face_in_the_background_is_never_tracked(mesh, scale, absent):
    bystander, _ = scenes.transform_image(render_frames(1)[0], scale=scale)
    background = scenes.paste_image(np.full((300, 480, 3), 110, np.uint8), bystander, 250, 20)
    frames = [
        background if i in absent else scenes.paste_image(background, f, 0, 30)
        for i, f in enumerate(render_frames())
    ]
    clip = align_frames(frames, mesh)
    assert measure_error(clip, render_recording().landmarks + np.array([0, 30])).max() < 0.3
    assert [index for index, name in enumerate(get_statuses(clip)) if name == "filled"] == absent


def test_a_face_is_found_again_after_a_jump(mesh):
    background = np.full((260, 700, 3), 110, np.uint8)
    frames = [
        scenes.paste_image(background, frame, 450 * (i > 4), 0)
        for i, frame in enumerate(render_frames())
    ]
    clip = align_frames(frames, mesh)
    assert "filled" not in get_statuses(clip)
    assert cv2.absdiff(clip.volume, align_frames(render_frames(), mesh).volume).mean() < 3


@pytest.mark.parametrize("quarter_turns", [1, 2, 3])
def test_a_sideways_clip_is_turned_upright_and_that_is_recorded(mesh, quarter_turns):
    frames = [np.rot90(frame, quarter_turns) for frame in render_frames()[:3]]
    clip = align_frames(frames, mesh)
    assert clip.choices["rotation"] == str(90 * quarter_turns)
    explicit = align_frames(frames, mesh, rotation=90 * quarter_turns)
    assert "rotation" not in explicit.choices
    assert np.array_equal(clip.volume, align_frames(render_frames()[:3], mesh).volume)
    assert np.array_equal(clip.volume, explicit.volume)


@pytest.mark.parametrize(("side", "quarter_turns"), [("left", 0), ("right", 0), ("right", 1)])
def test_the_frontal_half_is_chosen_and_the_recorded_choices_repeat_it(
    mesh, tmp_path, side, quarter_turns
):
    for index, profile in enumerate(render_profile_views(render_recording(), 3, 0)[:3]):
        halves = [render_frames()[index], profile[..., ::-1]][:: 1 if side == "left" else -1]
        cv2.imwrite(tmp_path / f"{index}.png", np.rot90(np.hstack(halves), quarter_turns))
    clip = align_sample(Source("", str(tmp_path), "sequence", view="two"), mesh)
    assert (clip.choices["view"], clip.choices["rotation"]) == (side, str(90 * quarter_turns))
    assert measure_error(clip, render_recording().landmarks[:3]).max() < 0.1
    for choices in (clip.choices, {"view": side}):
        repeated = align_sample(Source("", str(tmp_path), "sequence", **choices), mesh)
        assert np.array_equal(repeated.volume, clip.volume)


def test_a_directory_of_one_frame_is_a_still(mesh, tmp_path):
    cv2.imwrite(tmp_path / "1.png", render_frames()[0])
    directory_clip = align_sample(Source("", str(tmp_path), "sequence"), mesh)
    still = align_sample(Source("", str(tmp_path / "1.png")), mesh)
    assert (directory_clip.onset, directory_clip.apex, directory_clip.choices) == (
        0,
        0,
        still.choices,
    )
    assert np.array_equal(directory_clip.volume, still.volume)
    assert measure_alignment(still, Source(""))["jitter"] is None


def iter_apex_misses(mesh, subjects, frames):
    for subject in subjects:
        options = {"frames": frames, "shape": "peak", "head_motion": 1.5, "thermal": False}
        recording = sequence(11, subject, BASIC[subject % 6], **options)
        clip = align_frames(recording.frames[..., ::-1], mesh)
        assert get_statuses(clip)[clip.onset] == get_statuses(clip)[clip.apex] == "fitted"
        assert (clip.choices["onset"], clip.choices["apex"]) == (str(clip.onset), str(clip.apex))
        yield abs(clip.apex - recording.apex) > 2 or recording.levels[clip.onset] > 0.15


def test_onset_and_apex_are_found_through_head_motion(mesh):
    assert sum(iter_apex_misses(mesh, range(10), frames=24)) <= 1


@pytest.mark.slow
def test_onset_and_apex_are_found_in_nine_of_ten_longer_clips(mesh):
    assert sum(iter_apex_misses(mesh, range(10, 50), frames=36)) <= 4


def test_a_blink_is_no_apex_and_a_rising_clip_peaks_at_its_end(mesh):
    frames, true_landmarks = (
        render_frames(label="sadness", frames=16),
        render_recording(label="sadness", frames=16).landmarks,
    )
    for index in (3, 4, 5):
        for eye in ("left_eye", "right_eye"):
            contour = true_landmarks[index, IBUG.groups[eye]].round().astype(np.int32)
            x, y = contour.mean(axis=0).astype(int)
            cv2.fillConvexPoly(frames[index], contour, frames[index][y + 15, x].tolist())
    assert align_frames(frames, mesh).apex >= 14


def test_given_onset_and_apex_are_used_and_fitted(mesh):
    clip = align_frames(render_frames()[:1] * 10, mesh, onset=2, apex=5)
    assert (clip.onset, clip.apex, len(clip.motion)) == (2, 5, 4)
    assert get_statuses(clip)[2:6] == ["fitted", "carried", "carried", "fitted"]
    speech = align_frames(render_frames(), mesh, apex="none")
    assert (speech.has_apex, speech.onset, speech.apex) == (False, 0, 9)
    assert "apex" not in speech.choices


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"apex": 10}, "apex is frame 10, but the frames are 0 to 9"),
        ({"onset": 12}, "onset is frame 12"),
        ({"onset": 7, "apex": 2}, "comes after the apex"),
        ({"apex": -1}, "not a frame number"),
    ],
)
def test_invalid_onset_and_apex_are_rejected(mesh, arguments, message):
    with pytest.raises(SampleError, match=message):
        align_frames(render_frames(), mesh, **arguments)


def test_invalid_arguments_are_named(mesh):
    with pytest.raises(FerbenchError, match="did you mean 'mesh'"):
        make_aligner("mash")
    with pytest.raises(FerbenchError, match="trained cascade"):
        make_aligner("cascade")
    with pytest.raises(FerbenchError, match=r"pass \[image\]"):
        align_frames(render_frames()[0], mesh)
    with pytest.raises(SampleError, match="must be uint8"):
        align_frames([render_frames()[0] / 255], mesh)
    with pytest.raises(SampleError, match="no frames"):
        align_frames([], mesh)
    with pytest.raises(SampleError, match="exactly two frames"):
        align_frames(render_frames(), mesh, pair=True)


@settings(max_examples=12)
@given(st.integers(1, 200), st.integers(1, 200), st.sampled_from(["full", "two"]))
def test_noise_of_any_shape_is_rejected_cleanly(mesh, height, width, view):
    noise = np.random.default_rng(0).integers(0, 256, (height, width), dtype=np.uint8)
    with pytest.raises(SampleError, match="no face"):
        align_frames([noise], mesh, view=view)


class LoopingFrames:
    """A long re-iterable clip that, like a video decoder, allocates each frame."""

    def __init__(self, frames, length):
        self.frames, self.length, self.read_count = frames + frames[-2:0:-1], length, 0

    def __iter__(self):
        for index in range(self.length):
            self.read_count += 1
            yield self.frames[index % len(self.frames)].copy()


def measure_peak_bytes(frames, mesh, **arguments):
    tracemalloc.start()
    try:
        clip = align_frames(frames, mesh, **arguments)
        return clip, tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_1080p_frames_are_read_once_and_not_kept(mesh):
    frames = LoopingFrames(
        [scenes.transform_image(frame, (1920, 1080), 2.5)[0] for frame in render_frames()[:3]], 60
    )
    clip, peak = measure_peak_bytes(frames, mesh, onset=0, apex="last")
    assert len(clip.volume) == frames.read_count == 60
    assert peak < 8 * 1920 * 1080 * 3


@pytest.mark.slow
def test_a_clip_of_2000_frames_is_not_held_in_memory(mesh):
    frames = LoopingFrames(
        [scenes.transform_image(frame, (640, 480), 2)[0] for frame in render_frames(frames=16)],
        2000,
    )
    clip, peak = measure_peak_bytes(frames, mesh)
    assert len(clip.volume) == 2000 and "filled" not in get_statuses(clip)
    assert frames.read_count <= 2 * 2000
    assert peak < 300e6  # The frames are 1,843 MB.


@pytest.mark.slow
def test_batch_size_and_cache_size_do_not_change_the_result(mesh, monkeypatch):
    frames = LoopingFrames(render_frames(frames=16), 450)
    expected = align_frames(frames, mesh)
    monkeypatch.setattr(crops, "_BATCH_SIZE", 50)
    monkeypatch.setattr(align, "_SEARCH_CACHE_BYTES", 0)
    batched = align_frames(frames, mesh)
    assert frames.read_count > 900
    assert np.allclose(batched.transforms, expected.transforms, atol=1e-4)
    assert np.allclose(batched.landmarks, expected.landmarks)
    assert cv2.absdiff(batched.wide[1], expected.wide[1]).max() <= 1


def test_the_mesh_loads_neither_the_cascade_nor_heavy_libraries():
    code = (
        "import sys; from ferbench.faces.align import make_aligner; make_aligner('mesh');"
        "print(*sys.modules)"
    )
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout
    assert "ferbench.faces.aligners.mesh.aligner" in loaded.split()
    assert not {"ferbench.faces.cascade.training", "scipy", "sklearn", "numba"} & set(
        loaded.split()
    )


@pytest.fixture
def network_runs(monkeypatch):
    runs, invoke = [], Interpreter.invoke
    monkeypatch.setattr(Interpreter, "invoke", lambda self: runs.append(self) or invoke(self))
    return runs


def test_blank_frames_before_a_clip_cost_one_fit_each_and_are_decoded_once(mesh, network_runs):
    frames = render_frames(frames=16)
    align_frames(frames, mesh, apex="none")
    baseline_run_count = len(network_runs)
    delayed_frames = LoopingFrames([np.full_like(frames[0], 16)] * 8 + frames, 24)
    clip = align_frames(delayed_frames, mesh, apex="none")
    assert (clip.onset, clip.apex, delayed_frames.read_count) == (8, 23, 24)
    assert len(network_runs) - baseline_run_count <= baseline_run_count + 8
