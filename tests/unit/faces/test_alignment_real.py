"""The default aligner on real faces. benchmarks/quality_alignment.py measures all of them."""

import cv2
import numpy as np
import pytest
from PIL import ExifTags, Image

from ferbench.core.clip import STATUSES
from ferbench.core.errors import SampleError
from ferbench.core.sheet import Source
from ferbench.faces.align import align_frames, align_sample, make_aligner
from ferbench.faces.alignment_metrics import measure_alignment
from ferbench.faces.landmark_files import read_points
from ferbench.faces.schemes import MESH, WEBMORPH
from ferbench.io.frames import read_frames
from ferbench.io.tables import read_table
from ferbench.io.transforms import apply_affine, fit_similarity, make_similarity, warp_image
from support import face_scenes as scenes

pytestmark = pytest.mark.real


@pytest.fixture(scope="module")
def mesh():
    return make_aligner("mesh")


@pytest.fixture(scope="module")
def photos(real_data):
    return sorted(real_data.glob("london/neutral_front/*.jpg"))


@pytest.fixture(scope="module")
def videos(real_data):
    paths = sorted(real_data.glob("crema-d/VideoFlash/*.flv"))
    assert len(paths) == 4
    return [list(read_frames(Source("", str(path), "sequence"))) for path in paths]


def test_held_out_london_people_are_near_the_ground_truth(mesh, photos):
    sources = [Source("", str(p), landmarks=str(p.with_suffix(".tem"))) for p in photos[1::2]]
    errors = [
        measure_alignment(align_sample(source, mesh), source)["landmark_error"]
        for source in sources
    ]
    assert len(errors) == 51 and np.mean(errors) < 0.025


def test_the_ground_truth_and_the_mesh_give_the_same_crop(mesh, photos):
    source = Source("", str(photos[0]), landmarks=str(photos[0].with_suffix(".tem")))
    clips = [align_sample(source, aligner) for aligner in (mesh, make_aligner("given"))]
    assert scenes.measure_crop_drift(np.concatenate([clip.transforms for clip in clips])) < 1.5


def test_mirror_permutations_fit_the_mean_real_face(mesh, photos):
    fitted = [align_sample(Source("", str(path)), mesh).landmarks[0, :, :2] for path in photos[:10]]
    annotated = [read_points(path.with_suffix(".tem")) for path in photos]
    for scheme, faces in [(MESH, fitted), (WEBMORPH, annotated)]:
        points = np.mean(faces, axis=0)
        flipped = (points * (-1, 1))[scheme.mirror]
        distances = np.linalg.norm(
            apply_affine(fit_similarity(flipped, points), flipped) - points, axis=1
        )
        assert distances.max() < 0.08 * scheme.get_pupil_distance(points)


def test_nearly_all_cmu_stills_are_aligned_upright(mesh, real_data):
    rotations = []
    for row in read_table(real_data / "cmu-faces" / "stills.csv"):
        try:
            clip = align_sample(Source("", str(real_data / "cmu-faces" / row["path"])), mesh)
        except SampleError:
            continue
        rotations.append(clip.choices["rotation"])
    assert len(rotations) >= 156 and set(rotations) == {"0"}


def test_crema_clips_are_tracked_in_every_frame_with_few_fits(mesh, videos):
    for frames in videos:
        clip = align_frames(frames, mesh, apex="none")
        assert len(clip.status) == len(frames) and STATUSES.index("filled") not in clip.status
        assert np.mean(clip.status == STATUSES.index("fitted")) < 0.45
        dense = scenes.fit_every_frame(frames, mesh)
        distances = np.linalg.norm((clip.landmarks - dense)[..., :2], axis=-1).mean(axis=1)
        assert np.mean(distances / MESH.get_pupil_distance(dense)) < 0.015


def test_a_real_crop_is_static_and_follows_the_head(mesh, videos):
    rng, face = np.random.default_rng(0), videos[0][0]
    still = align_frames([scenes.add_noise(face, 4, rng) for _ in range(15)], mesh)
    assert scenes.measure_crop_drift(still.transforms) < 0.1
    frames, motions = scenes.simulate_head_motion(face, 30, rng)
    assert scenes.measure_crop_drift(align_frames(frames, mesh).transforms, motions) < 0.5


def test_degraded_london_photos_are_still_aligned(mesh, photos):
    rng = np.random.default_rng(0)
    assert photos
    for path in photos[::26]:
        true_landmarks = read_points(path.with_suffix(".tem"))
        width = np.linalg.norm(true_landmarks[109] - true_landmarks[112])
        for name, (image, motion) in scenes.make_degraded_images(
            cv2.imread(path), width, rng
        ).items():
            points = align_frames([image], mesh).landmarks[0]
            error = scenes.measure_point_error(
                points, MESH.name, apply_affine(motion, true_landmarks), WEBMORPH.name
            )
            assert error < 0.08, (path.name, name)


def test_a_sideways_real_face_comes_out_upright_with_or_without_a_tag(mesh, videos, tmp_path):
    frames = videos[0][:4]
    upright = align_frames(frames, mesh)
    sideways = align_frames([np.rot90(frame) for frame in frames], mesh)
    assert np.array_equal(sideways.volume, upright.volume)
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = 6
    Image.fromarray(np.rot90(frames[0])[..., ::-1]).save(tmp_path / "a.jpg", exif=exif, quality=95)
    tagged = align_sample(Source("", str(tmp_path / "a.jpg")), mesh)
    assert tagged.choices == {"rotation_tag": "90", "rotation": "0"}
    assert cv2.absdiff(tagged.face, upright.volume[0]).mean() < 6


def test_the_apex_of_a_real_mouth_that_opens_and_closes_is_found(mesh, videos):
    """The first clip's mouth is widest open at frame 12."""
    opening = videos[0][:13]
    assert align_frames(opening, mesh).apex == 12
    assert abs(align_frames(opening + opening[-2::-1], mesh).apex - 12) <= 2


def iter_thumbnails(photos):
    """Yield 48-pixel grey faces, framed as loosely as FER2013's, with their true landmarks."""
    rng = np.random.default_rng(0)
    for photo in photos:
        points = read_points(photo.with_suffix(".tem"))
        left, right = WEBMORPH.points(points, ("left_outer", "right_outer"))
        scale = rng.normal(25, 2.5) / np.linalg.norm(right - left)
        transform = make_similarity(
            scale, rng.normal(0, 0.12), (left + right) / 2, rng.normal((23.5, 18), 2)
        )
        yield (
            warp_image(cv2.imread(photo), transform, (48, 48), grey=True),
            apply_affine(transform, points),
        )


def test_thumbnails_of_held_out_people_are_near_the_ground_truth(mesh, photos):
    errors = [
        scenes.measure_point_error(
            align_frames([face], mesh).landmarks[0], MESH.name, true_landmarks, WEBMORPH.name
        )
        for face, true_landmarks in iter_thumbnails(photos[1::2])
    ]
    assert np.mean(errors) < 0.04 and max(errors) < 0.1


@pytest.mark.parametrize("quarter_turns", [1, 2])
def test_a_rotated_thumbnail_is_made_upright(mesh, photos, quarter_turns):
    faces = [np.rot90(face, quarter_turns).copy() for face, _ in iter_thumbnails(photos[1::10])]
    assert {align_frames([face], mesh).choices["rotation"] for face in faces} == {
        str(90 * quarter_turns)
    }
