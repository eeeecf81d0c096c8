"""Segments of recordings, marked by frame index, by time or by a frame's file name."""

import dataclasses
import datetime
import functools

import av
import cv2
import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core import limits
from ferbench.core.config import Crop, Dataset
from ferbench.core.errors import FerbenchError, SampleError, UnreadableError
from ferbench.datasets.check import inspect_dataset
from ferbench.datasets.manifest import read_manifest, write_manifest
from ferbench.datasets.reading import describe_path, read_dataset
from ferbench.datasets.simulator.render import sequence
from ferbench.faces.align import align_sample, make_aligner
from ferbench.faces.segments import get_first_frame, get_onset_apex_cells
from ferbench.io import segments, videos
from ferbench.io.files import read_tsv
from ferbench.io.frames import make_caching_reader, read_frames
from ferbench.io.positions import get_sort_key
from support.case_files import get_case_file
from support.replica_media import write_av_frames, write_video
from support.workflow_helpers import run_workflow

TEXTURE = cv2.resize(np.random.default_rng(0).integers(0, 256, (6, 8, 3), np.uint8), (64, 48))


def make_distinct_frames(count):
    """Return ``count`` frames that all differ."""
    frames = [np.roll(TEXTURE, number, axis=1) for number in range(count)]
    for number, frame in enumerate(frames):
        frame[:16, :16] = number % 251
    return frames


def read_segment(source, read=read_frames):
    return list(segments.select_sample_segment(read(source), source)[0])


def write_csv_manifest(directory, *rows, columns="path,subject,label,onset,apex"):
    (directory / "manifest.csv").write_text("\n".join([columns, *rows]))
    return directory / "manifest.csv"


def are_clips_equal(first, second):
    arrays = ("volume", "landmarks", "wide", "onset", "apex")
    return all(np.array_equal(getattr(first, name), getattr(second, name)) for name in arrays)


@functools.cache
def render_smile():
    return sequence(3, 0, "happiness", frames=10, size=(160, 160), thermal=False, glasses=False)


@pytest.fixture(scope="module")
def mesh():
    return make_aligner("mesh")


@pytest.fixture(scope="module")
def talk(tmp_path_factory):
    """700 frames, blank but for a smile from 100 and another from 650."""
    path = tmp_path_factory.mktemp("talk") / "talk.mp4"
    frames = [np.zeros_like(render_smile().frames[0])] * 700
    frames[100:110] = frames[650:660] = render_smile().frames
    write_video(path, frames, "libx264", options={"preset": "ultrafast", "g": "60", "qp": "15"})
    return path


@pytest.fixture
def decoded(monkeypatch):
    """A list that grows by one with each frame that is decoded."""
    decoded_frames, decode = [], videos._decode_frames

    def count_decoded(*arguments):
        for frame in decode(*arguments):
            decoded_frames.append(None)
            yield frame

    monkeypatch.setattr(videos, "_decode_frames", count_decoded)
    return decoded_frames


def align_samples(sources, aligner, crop):
    """Align the sources in the order, and with the reader, of an alignment job."""
    read = make_caching_reader()
    for source in sorted(sources, key=lambda item: get_sort_key(item.onset)):
        try:
            yield source, align_sample(source, aligner, crop, read=read)
        except SampleError as error:
            yield source, error


def test_a_long_video_is_read_once_and_only_its_segments_are_aligned(
    talk, mesh, decoded, monkeypatch
):
    monkeypatch.setattr(limits, "MAX_FRAMES", 50)
    marks = [("26s", "0:26.36"), (100, 109), (102, 107), (300, 310), (695, 720), (400, 500)]
    sources = [describe_path(talk, onset=a, apex=b, deinterlace="no") for a, b in marks]
    results = dict(align_samples(sources, mesh, Crop()))
    assert 700 <= len(decoded) < 800
    late, early, inner, blank, beyond, long = (results[source] for source in sources)
    assert [len(clip.volume) for clip in (late, early, inner)] == [10, 10, 6]
    assert get_onset_apex_cells(late) == {"onset": 650, "apex": 659}
    assert "no face" in str(blank)
    assert not isinstance(blank, UnreadableError)
    assert "frame 720, but the frames are 0 to 699" in str(beyond)
    assert "over 50 frames" in str(long)
    for source in sources[:3]:
        assert are_clips_equal(align_sample(source, mesh), results[source])
    with pytest.raises(SampleError, match="over 50 frames"):
        align_sample(describe_path(talk), mesh)


@pytest.mark.slow
def test_two_segments_of_a_26_minute_video(tmp_path, mesh, decoded):
    frames = [np.zeros((96, 96, 3), np.uint8)] * 39_000
    face = [cv2.resize(frame, (96, 96)) for frame in render_smile().frames for _ in range(3)]
    frames[500:530] = frames[38_000:38_030] = face
    write_video(tmp_path / "a.mp4", frames, "libx264", options={"preset": "ultrafast", "qp": "15"})
    path = write_csv_manifest(tmp_path, "a.mp4,a,fear,500,529", "a.mp4,b,anger,25:20,25:21.16")
    sources = [sample.source for sample in read_manifest(path).samples]
    clips = [clip for _, clip in align_samples(sources, mesh, Crop())]
    assert [(get_first_frame(clip), len(clip.volume)) for clip in clips] == [
        (500, 30),
        (38_000, 30),
    ]
    assert len(decoded) < 38_100


@pytest.mark.parametrize(
    "marks",
    [
        {"onset": "4s", "offset": "4.36s"},
        {"onset": 98, "apex": 109},
        {"onset": 100, "apex": "none", "offset": 109},
        {"onset": 648, "apex": "none", "offset": 659},
    ],
)
def test_the_reported_onset_and_apex_give_the_same_clip(talk, mesh, marks):
    clip = align_sample(describe_path(talk, **marks), mesh)
    cells = get_onset_apex_cells(clip)
    assert cells["onset"] in (100, 650)
    assert are_clips_equal(align_sample(describe_path(talk, **marks | cells), mesh), clip)


def test_the_detected_onset_and_apex_of_a_long_recording_give_the_same_clip(
    tmp_path, mesh, monkeypatch
):
    for module in ("io.segments", "faces.segments"):
        monkeypatch.setattr(f"ferbench.{module}.MAX_UNSEGMENTED_FRAMES", 12)
    rise = list(render_smile().frames)
    write_video(tmp_path / "a.mkv", rise[:1] * 4 + rise + rise[::-1], "ffv1")
    clip = align_sample(describe_path(tmp_path / "a.mkv"), mesh)
    cells = get_onset_apex_cells(clip)
    assert 3 <= cells["onset"] < 11 <= cells["apex"] <= 15
    assert clip.choices["apex"] == str(cells["apex"])
    assert are_clips_equal(align_sample(describe_path(tmp_path / "a.mkv", **cells), mesh), clip)


def test_a_short_recording_is_segmented_only_if_several_rows_share_it(tmp_path):
    write_video(tmp_path / "a.mkv", make_distinct_frames(30), "ffv1")
    rows = ["a.mkv,a,fear,5,9", "a.mkv,b,anger,20,22"]
    (single_sample,) = read_manifest(write_csv_manifest(tmp_path, rows[0])).samples
    assert len(read_segment(single_sample.source)) == 30
    samples = read_dataset(Dataset(path=write_csv_manifest(tmp_path, *rows))).samples
    lengths = {sample.source.sample: len(read_segment(sample.source)) for sample in samples}
    assert lengths == {"a.mkv@5-9": 5, "a.mkv@20-22": 3}


@pytest.fixture(
    scope="module",
    params=[
        *[(suffix, "libx264") for suffix in ("mp4", "mkv", "ts", "avi", "flv", "h264")],
        *[("avi", "mpeg4"), ("mpg", "mpeg2video"), ("wmv", "wmv2"), ("webm", "libvpx")],
    ],
    ids="-".join,
)
def encoded(request, tmp_path_factory):
    suffix, codec = request.param
    path = tmp_path_factory.mktemp("encoded") / f"a.{suffix}"
    options = {"g": "12"} | ({} if codec in ("wmv2", "libvpx") else {"bf": "2"})
    options |= {"x264-params": "open-gop=1"} if codec == "libx264" else {}
    write_video(path, make_distinct_frames(90), codec, options=options)
    return path, list(read_frames(describe_path(path, deinterlace="no")))


@given(st.lists(st.tuples(st.integers(0, 80), st.integers(0, 9), st.booleans()), max_size=5))
def test_segments_in_any_order_are_the_frames_of_one_pass(encoded, spans):
    path, all_frames = encoded
    assert len(all_frames) == 90
    read = make_caching_reader()
    for start, extra_count, uses_times in spans:
        onset, offset = (
            f"{index / 25}s" if uses_times else index for index in (start, start + extra_count)
        )
        source = describe_path(path, onset=onset, offset=offset, deinterlace="no")
        assert np.array_equal(
            read_segment(source, read), all_frames[start : start + extra_count + 1]
        )


def test_a_segment_too_large_to_cache_is_read_again_from_its_key_frame(talk, decoded, monkeypatch):
    monkeypatch.setattr(videos, "_MAX_CACHE_BYTES", 0)
    source = describe_path(talk, onset="26s", apex="26.36s", deinterlace="no")
    frames = segments.select_sample_segment(read_frames(source), source)[0]
    means = [frame.mean() for _ in range(2) for frame in frames]
    assert len(means) == 2 * 10
    assert min(means) > 20
    assert len(decoded) < 662 + 2 * 62


@pytest.mark.parametrize("suffix", ["mp4", "mkv"])
def test_times_at_a_variable_frame_rate(tmp_path, suffix):
    times = [0, 20, 40, 60, 500, 1000, 1010, 1020, 1600, 1640]
    frames = [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in make_distinct_frames(10)]
    write_av_frames(tmp_path / f"a.{suffix}", frames, "libx264", "yuv420p", times=times)
    for time, position in [(0, 0), (0.2, 3), (0.5, 4), (0.9, 4), (1.01, 6), (1.5, 7), (1.65, 9)]:
        source = describe_path(tmp_path / f"a.{suffix}", apex=f"{time}s")
        assert segments.select_sample_segment(read_frames(source), source)[1].apex == str(position)
    with pytest.raises(SampleError, match=r"apex is 5s, but a\.\w+ ends at 1\.\d+s"):
        read_segment(describe_path(tmp_path / f"a.{suffix}", apex="5s"))
    with pytest.raises(SampleError, match="out of order"):
        read_segment(describe_path(tmp_path / f"a.{suffix}", onset=8, apex="1s"))


@pytest.mark.real
def test_real_clips_marked_by_time(real_data, mesh):
    sources = [
        s.source for s in read_manifest(get_case_file(real_data, "times/manifest.csv")).samples
    ]
    marks = [get_onset_apex_cells(clip) for _, clip in align_samples(sources, mesh, Crop())]
    # By the files' timestamps, frame 44 shows from 1.468 s to 1.501 s.
    assert marks == [{"onset": 6, "apex": 44}] * 2


@pytest.mark.parametrize(
    "text",
    ["61.5s", "61,5 S", "61.50 sec", "61500ms", "1:01.5", "01:01,500", "0:01:01.5", "0:1:01.5"],
)
def test_common_time_formats_are_parsed(text):
    assert describe_path("a.mp4", apex=text).apex == "61.5s"


@pytest.mark.parametrize("text", ["1.5", "1,500 ms", "-1s", "0:61", "00:00:01:15", "2 min", "lsat"])
def test_ambiguous_times_are_rejected(text):
    with pytest.raises(FerbenchError, match=r"a time such as 1\.5s"):
        describe_path("a.mp4", apex=text)


def test_times_in_a_workbook_mean_what_excel_shows(tmp_path):
    (tmp_path / "a.mp4").touch()
    workbook = openpyxl.Workbook()
    workbook.active.append(["path", "subject", "label", "onset", "apex", "offset"])
    times = datetime.time(0, 0, 1, 500_000), datetime.time(1, 30), datetime.time(0, 2, 5)
    workbook.active.append(["a.mp4", "a", "fear", *times])
    for cell, number_format in zip(
        workbook.active[2][3:], ("mm:ss.0", "h:mm", "h:mm:ss"), strict=True
    ):
        cell.number_format = number_format
    workbook.save(tmp_path / "a.xlsx")
    source = read_manifest(tmp_path / "a.xlsx").samples[0].source
    assert (source.onset, source.apex, source.offset) == ("1.5s", "90s", "125s")


def test_segments_of_a_video_are_not_duplicates_unless_they_overlap(tmp_path):
    write_video(tmp_path / "a.mkv", make_distinct_frames(50), "ffv1")
    columns = "path,subject,label,onset,apex,offset"
    rows = ["a.mkv,a,fear,0s,none,1s", "a.mkv,b,anger,1s,none,2s"]
    actual = inspect_dataset(Dataset(path=write_csv_manifest(tmp_path, *rows, columns=columns)))
    assert actual.frames == {"a.mkv@0s-none-1s": 26, "a.mkv@1s-none-2s": 25}
    assert not actual.problems
    rows[1] = "a.mkv,b,anger,1s,none,3s"
    for decode in (False, True):
        (problem,) = inspect_dataset(
            Dataset(path=write_csv_manifest(tmp_path, *rows, columns=columns)), decode
        ).problems
        assert problem.sample == "a.mkv@1s-none-3s"
    rows[1] = "a.mkv,b,anger,0.5s,none,2s"
    with pytest.raises(FerbenchError, match="duplicate"):
        read_dataset(Dataset(path=write_csv_manifest(tmp_path, *rows, columns=columns)))


def write_frame_directory(directory, first, frames):
    directory.mkdir()
    for number, frame in enumerate(frames, first):
        cv2.imwrite(directory / f"img{number}.png", frame[..., ::-1])


def test_a_files_number_is_not_mistaken_for_a_frame_index(tmp_path):
    write_frame_directory(tmp_path / "take", 46, make_distinct_frames(56))
    with pytest.raises(FerbenchError, match=r"46 may be the file img46\.png or .* img92\.png"):
        read_manifest(write_csv_manifest(tmp_path, "take,a,fear,46,52"))
    with pytest.raises(FerbenchError, match=r"img101\.png or .* past the end"):
        describe_path(tmp_path / "take", apex=101)
    with pytest.raises(FerbenchError, match=r"thermal_apex 52 may be the file img52\.png"):
        describe_path("a.mp4", thermal_path=tmp_path / "take", thermal_apex=52)
    with pytest.raises(FerbenchError, match="only a video has times"):
        describe_path(tmp_path / "take", apex="1s")
    for cells, expected in [
        ("img46.png,IMG52", ("0", "6")),
        (r"take\img47.png,img98.png", ("1", "52")),
        ("0,52", ("0", "52")),
        ("3,20", ("3", "20")),
    ]:
        sheet = read_manifest(write_csv_manifest(tmp_path, f"take,a,fear,{cells}"))
        source = sheet.samples[0].source
        assert ((source.onset, source.apex), sheet.notes) == (expected, [])
        write_manifest(sheet, tmp_path / "again.csv")
        assert read_manifest(tmp_path / "again.csv").samples == sheet.samples
        (tmp_path / "again.csv").unlink()
    with pytest.raises(UnreadableError, match="take has no such frame"):
        read_segment(describe_path(tmp_path / "take", apex="img7.png"))


@pytest.mark.real
def test_real_numbered_frames(real_data):
    with pytest.raises(FerbenchError, match=r"(?s)img46\.jpg.*img92\.jpg.*img52\.jpg.*img98\.jpg"):
        read_manifest(get_case_file(real_data, "numbered/manifest.csv"))


@pytest.mark.parametrize(("first", "notes"), [(0, 0), (1, 1)])
def test_indices_into_files_numbered_from_one_produce_a_note(tmp_path, first, notes):
    write_frame_directory(tmp_path / "take", first, make_distinct_frames(12))
    sheet = read_manifest(write_csv_manifest(tmp_path, "take,a,fear,3,10"))
    assert (sheet.samples[0].source.onset, len(sheet.notes)) == ("3", notes)
    assert all("img4.png" in note and "img3.png" in note for note in sheet.notes)


def test_a_detected_apex_is_reported_by_file_name_if_its_index_is_ambiguous(tmp_path, mesh):
    write_frame_directory(tmp_path / "take", 5, render_smile().frames)
    clip = align_sample(describe_path(tmp_path / "take"), mesh)
    cells = get_onset_apex_cells(clip, str(tmp_path / "take"))
    assert cells["apex"] == clip.choices["apex"] == f"img{5 + clip.apex}.png"
    source = describe_path(tmp_path / "take", **cells)
    assert (source.onset, source.apex) == (str(clip.onset), str(clip.apex))


def test_given_landmarks_stay_with_their_frames_in_a_segment(tmp_path):
    write_frame_directory(tmp_path / "take", 0, render_smile().frames)
    (tmp_path / "marks").mkdir()
    for number, points in enumerate(render_smile().landmarks):
        np.savetxt(tmp_path / f"marks/img{number}.txt", points)
    source = describe_path(tmp_path / "take", landmarks=tmp_path / "marks", onset=6, apex=8)
    clip = align_sample(dataclasses.replace(source, offset="8"), make_aligner("given"))
    assert np.allclose(clip.landmarks, render_smile().landmarks[6:9], atol=1e-3)


@pytest.mark.slow
def test_a_study_aligns_the_segments_of_a_video_in_one_job(talk, tmp_path):
    rows = (f"{talk},a,fear,100,109", f"{talk},b,anger,650,659", f"{talk},b,fear,651,657")
    run_workflow(
        tmp_path / "study",
        "results/d/samples.tsv",
        data=write_csv_manifest(tmp_path, *rows),
        name="d",
        methods="majority",
        shard_size=1,
    )
    assert len(list(tmp_path.glob("study/results/d/faces/*.h5"))) == 1
    samples = read_tsv(tmp_path / "study/results/d/samples.tsv")
    actual = sorted((row["onset"], row["apex"], row["frames"]) for row in samples)
    assert actual == [("100", "109", "10"), ("650", "659", "10"), ("651", "657", "7")]
