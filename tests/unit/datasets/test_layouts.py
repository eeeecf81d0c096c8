"""Directory layouts of the classic datasets, path patterns and `ferbench check`."""

import csv
import itertools
import shutil
from collections import Counter
from pathlib import Path

import pytest

from ferbench.core import limits
from ferbench.core.config import Dataset
from ferbench.datasets import check as inspection
from ferbench.datasets.layouts import cmu
from ferbench.io.frames import read_frames
from support import replicas
from support.case_files import get_case_file
from support.dataset_helpers import create_files, get_read_error, read_sheet, run_check

TWO_LABELS = ("anger", "happiness")


def get_actual_entries(sheet):
    return sorted(
        (Path(sample.source.path), sample.subject, sample.label) for sample in sheet.samples
    )


def get_expected_entries(takes):
    return sorted((take.path, take.subject, take.label) for take in takes)


@pytest.fixture(scope="module")
def ckplus(tmp_path_factory):
    return replicas.write_ckplus(tmp_path_factory.mktemp("ck"), real_counts=True, blank=True)


def test_ckplus_with_the_real_counts(ckplus):
    sheet = read_sheet(ckplus.root)
    assert get_actual_entries(sheet) == get_expected_entries(ckplus.samples)
    assert (len(sheet.samples), len({sample.subject for sample in sheet.samples})) == (309, 106)
    assert {Path(skipped.path) for skipped in sheet.skipped} == set(ckplus.left_out)
    assert (sheet.name, sheet.published_as, sheet.synthetic) == ("ckplus", "ckplus", True)
    source = sheet.samples[0].source
    assert (source.sample, source.onset, source.apex) == ("S001_001", "0", "last")
    assert source.landmarks.endswith("Landmarks/S001/001")


@pytest.mark.parametrize("classes", ["all", "anger,contempt,disgust,fear,happy,sad,surprise"])
def test_ckplus_with_seven_classes(ckplus, classes):
    labels = Counter(sample.label for sample in read_sheet(ckplus.root, classes=classes).samples)
    assert labels == replicas.CKPLUS_COUNTS


@pytest.mark.parametrize("wrappers", [("", "", ""), ("a/cohn-kanade-images", "b/Emotion", "c")])
def test_ckplus_under_other_wrappers(tmp_path, wrappers):
    replica = replicas.write_ckplus(tmp_path, people=2, wrappers=wrappers, blank=True)
    create_files(tmp_path, "__MACOSX/S005/001/._S005_001_00000001.png")
    assert get_actual_entries(read_sheet(tmp_path)) == get_expected_entries(replica.samples)


def test_ckplus_without_its_labels(ckplus):
    assert "not its labels" in get_read_error(ckplus.root / "extended-cohn-kanade-images")


def test_kaggles_copy_is_rejected_with_a_pattern_that_extracts_subjects(tmp_path):
    names = ["happy/S010_006_00000013", "happy/S010_006_00000014", "anger/S011_004_00000019"]
    create_files(tmp_path, *(f"CK+48/{name}.png" for name in names))
    message = get_read_error(tmp_path)
    assert "It is not CK+" in message
    sheet = read_sheet(message.splitlines()[-1].strip(" '"))
    assert [sample.subject for sample in sheet.samples] == ["S011", "S010", "S010"]
    assert sheet.published_as is None


def test_mmi(tmp_path):
    views = {1: "right", 21: "profile", 28: "sideways", 53: "full"}
    replica = replicas.write_mmi(tmp_path, views=views, labels=("disgust", "sadness"), frames=10)
    sheet = read_sheet(tmp_path)
    assert get_actual_entries(sheet) == get_expected_entries(replica.samples)
    assert len(sheet.skipped) == len(replica.left_out)
    sources = {Path(sample.source.path): sample.source for sample in sheet.samples}
    for take in replica.samples:
        source = sources[take.path]
        assert int(source.rotation or 0) == take.facts["rotation"]
        assert source.view == ("full" if take.facts["view"] == "full" else "two")
        assert (
            abs(int(source.apex) - take.apex) <= 1 if take.facts["oao"] else source.apex == "auto"
        )
        frames = read_frames(source)
        assert frames.choices == {"deinterlace": "true", "pixel_aspect": "1.06667"}
        assert next(iter(frames)).shape[:2] == ((384, 288) if source.rotation else (288, 384))
    replica.samples[0].path.with_suffix(".xml").write_text("<broken")
    assert "S001-001.xml cannot be read" in read_sheet(tmp_path).skipped[0].reason


def test_oulu_reads_the_subset_at_the_given_path(tmp_path):
    replica = replicas.write_oulu(tmp_path, people=2, labels=TWO_LABELS, frames=2)
    for directory, name, camera, light in [
        ("", "oulu", "VL", "Strong"),
        ("OriginalImg/VL/Dark", "oulu_vl_dark", "VL", "Dark"),
        ("OriginalImg/NI", "oulu_ni_strong", "NI", "Strong"),
    ]:
        sheet, traits = read_sheet(tmp_path / directory), {"camera": camera, "light": light}
        assert get_actual_entries(sheet) == get_expected_entries(
            take for take in replica.samples if take.facts == traits
        )
        assert (sheet.name, sheet.traits, sheet.people) == (name, traits, "oulu")
        assert sheet.published_as == ("oulu" if name == "oulu" else None)
        assert sheet.synthetic
    assert "Read VL/Strong. For VL/Weak, VL/Dark, NI/Strong" in read_sheet(tmp_path).notes[0]


def test_oulu_cropped(tmp_path):
    options = {"cameras": ["VL"], "lights": ["Strong"], "cropped": True}
    replica = replicas.write_oulu(tmp_path, people=2, labels=TWO_LABELS, frames=2, **options)
    sheet = read_sheet(tmp_path)
    assert get_actual_entries(sheet) == get_expected_entries(replica.samples)
    assert (sheet.name, sheet.traits["release"]) == ("oulu_cropped", "cropped")


def test_cremad_with_lfs_pointers(tmp_path):
    replica = replicas.write_cremad(tmp_path, people=2, labels=TWO_LABELS, frames=2, lfs_stubs=2)
    sheet = read_sheet(tmp_path)
    assert get_actual_entries(sheet) == get_expected_entries(replica.samples)
    assert {Path(skipped.path) for skipped in sheet.skipped} == set(replica.left_out)
    assert {sample.source.apex for sample in sheet.samples} == {"none"}
    status, lines = run_check(tmp_path)
    assert (status, sum("Git LFS pointer" in line for line in lines)) == (1, 2)


@pytest.mark.real
def test_all_real_cremad_names(real_data, tmp_path):
    shutil.copy(real_data / "crema-d/VideoDemographics.csv", tmp_path)
    shutil.copy(real_data / "crema-d/processedResults/summaryTable.csv", tmp_path)
    with (real_data / "crema-d/SentenceFilenames.csv").open() as file:
        create_files(
            tmp_path, *(f"VideoFlash/{row['Filename']}.flv" for row in csv.DictReader(file))
        )
    sheet = read_sheet(tmp_path)
    assert (len(sheet.samples), len(sheet.skipped), sheet.notes) == (7438, 4, [])
    assert len({sample.subject for sample in sheet.samples}) == 91
    assert sheet.samples[0].extra["sex"] == "Male"
    agreed = sum(sample.extra.get("face_vote") == sample.label for sample in sheet.samples)
    assert agreed / 7438 == pytest.approx(0.663, abs=0.002)


def test_ravdess_keeps_one_copy_of_each_recording(tmp_path):
    replica = replicas.write_ravdess(tmp_path, people=2, labels=TWO_LABELS, frames=2, song=True)
    sheet = read_sheet(tmp_path)
    assert get_actual_entries(sheet) == get_expected_entries(replica.samples)
    assert {Path(s.path) for s in sheet.skipped} == {t.facts["twin"] for t in replica.samples}
    assert len(sheet.skipped) == 8
    assert all(skipped.reason.startswith("duplicate of") for skipped in sheet.skipped)
    for take in replica.samples:
        take.path.unlink()
    ids = [sample.source.sample for sample in sheet.samples]
    assert [sample.source.sample for sample in read_sheet(tmp_path).samples] == ids


def test_nvie_by_the_papers_rule(tmp_path):
    replica = replicas.write_nvie(tmp_path, people=2, frames=2)
    sheet = read_sheet(
        tmp_path / "manifest.csv", ratings=tmp_path / "ratings.csv", published_as="nvie"
    )
    assert get_actual_entries(sheet) == get_expected_entries(replica.samples)
    assert {Path(skipped.path) for skipped in sheet.skipped} == set(replica.left_out)
    assert [len(list(read_frames(sample.source))) for sample in sheet.samples] == [2] * 6
    assert "no column 'label'" in get_read_error(tmp_path / "manifest.csv")


def test_london_unpacked_twice(tmp_path):
    replica = replicas.write_london(tmp_path / "a", people=2)
    shutil.copytree(tmp_path / "a", tmp_path / "b")
    sheet = read_sheet(tmp_path)
    assert get_actual_entries(sheet) == get_expected_entries(replica.samples)
    assert [bool(sample.source.landmarks) for sample in sheet.samples] == [True, False] * 2
    create_files(tmp_path, "b/neutral_front/001_03.jpg")
    assert "one copy of the dataset" in get_read_error(tmp_path)


@pytest.mark.real
def test_real_london(real_data):
    sheet = read_sheet(real_data / "london")
    assert Counter(sample.label for sample in sheet.samples) == {"neutral": 102, "happiness": 102}
    assert sheet.samples[0].extra == {"age": "24", "gender": "female", "ethnicity": "white"}
    assert not sheet.synthetic


@pytest.mark.parametrize(
    ("pattern", "name", "kind"),
    [
        ("{subject}/{label}/*.mp4", "{}/{}/take 1.MP4", "sequence"),
        ("{subject}\\{label}", "{}/{}/1.png", "sequence"),
        ("**/{subject}-{label}.jpg", "day (1)/x/{}-{}.jpg", "still"),
        ("{subject}/{subject}_{label}_?.avi", "{0}/{0}_{1}_a.avi", "sequence"),
    ],
)
def test_patterns(tmp_path, pattern, name, kind):
    create_files(tmp_path, name.format("007", "Happy"), name.format("bo", "bored"), "stray.mov")
    sheet = read_sheet(tmp_path, layout=pattern)
    assert [(sample.subject, sample.label, sample.source.kind) for sample in sheet.samples] == [
        ("007", "happiness", kind),
        ("bo", "bored", kind),
    ]
    assert [(s.sample, s.reason) for s in sheet.skipped] == [
        ("stray.mov", "does not fit the pattern")
    ]


def test_a_pattern_in_the_path_with_more_fields(tmp_path):
    create_files(tmp_path, "1/dim/a/sad.png", "2/lit/b/fear.png")
    first = read_sheet(tmp_path / "{fold}/{light}/{subject}/{label}.png").samples[0]
    assert (first.fold, first.extra, first.label) == ("1", {"light": "dim"}, "sadness")


@pytest.mark.parametrize(
    ("layout", "expected_message"),
    [
        (None, "2 mp4; for example clips/ann_lee_sad.mp4"),
        (None, "A subject is never guessed"),
        ("clips/{subject}_{label}.mp4", "subject could be 'ann' or 'ann_lee'"),
        ("clips/{subject}_*.mp4", "needs {label}"),
        ("clips/{actor}_{label}.mp4", "write it for {actor}"),
        ("{subject}/{label}/*.mp4", "nothing fits the pattern"),
        ("mmi", "not in the mmi layout"),
        ("ravdes", "did you mean 'ravdess'"),
    ],
)
def test_layout_errors_name_the_cause(tmp_path, layout, expected_message):
    create_files(tmp_path, "clips/ann_lee_sad.mp4", "clips/bo_fear.mp4")
    assert expected_message in get_read_error(tmp_path, layout=layout)


def test_a_file_name_in_a_legacy_encoding(tmp_path):
    for name in ("zo\udceb-sad.png", "bo-fear.png"):
        (tmp_path / name).touch()
    assert "not UTF-8" in get_read_error(tmp_path, layout="{subject}-{label}.png")


def test_links_two_datasets_and_too_many_files(tmp_path, monkeypatch):
    create_files(tmp_path, "store/1001_DFA_ANG_XX.flv", "store/1002_DFA_SAD_XX.flv", "root/readme")
    (tmp_path / "root/linked").symlink_to(tmp_path / "store")
    (tmp_path / "store/loop").symlink_to(tmp_path / "root")
    assert len(read_sheet(tmp_path / "root").samples) == 2
    create_files(tmp_path, "root/neutral_front/001_03.jpg")
    assert "several datasets" in get_read_error(tmp_path / "root")
    assert len(read_sheet(tmp_path / "root", layout="CREMA-D").samples) == 2
    monkeypatch.setattr(limits, "MAX_FILES", 3)
    assert "over 3 files" in get_read_error(tmp_path / "root")


@pytest.mark.slow
def test_check_shows_counts_and_methods_and_writes_a_manifest(ckplus, tmp_path):
    status, lines = run_check(ckplus.root, "--write-manifest", tmp_path / "ck.csv")
    assert status == 0
    assert {
        "Dataset ckplus (synthetic)",
        "samples 45 59 25 69 28 83 309",
        f"Frames 6 to 8 a sample, median 7; {sum(take.frames for take in ckplus.samples)} in all",
        "The class counts equal those published for CK+.",
        "Left out: 284",
    } <= set(lines)
    applying, refused = " ".join(lines).split("Methods that apply")[1].split("Not run", 1)
    assert "motion_lbp_gabor" in applying
    assert "svm_thermal" in refused
    assert read_sheet(tmp_path / "ck.csv").samples == read_sheet(ckplus.root).samples


def test_check_finds_every_problem(tmp_path):
    replica = replicas.write_oulu(tmp_path, people=2, frames=3, cameras=["VL"], lights=["Weak"])
    directories = [take.path for take in replica.samples]
    (directories[0] / "001.jpeg").write_bytes(b"")
    (directories[1] / "001.jpeg").write_bytes(b"no picture")
    (tmp_path / "m.csv").write_text(
        f"sample,path,subject,label,apex,landmarks,fold\na,{directories[0]},s,anger,,,1\n"
        f"b,{directories[1]},s,fear,,,2\nc,{directories[2]},t,anger,3,,2\nd,gone.mp4,t,anger,,,2\n"
        f"e\x1b[2J,{directories[3]},t,anger,,gone.pts,2\n"
    )
    status, lines = run_check(tmp_path / "m.csv", "--published-as", "oulu")
    text = " ".join(lines)
    assert status == 1
    for fragment in [
        "anger 4 80 -76",
        "Problems: 4 a: 001.jpeg is an empty file",
        "c: apex is frame 3, but frames run from 0 to 2",
        "d: gone.mp4 does not exist",
        "e [2J: landmarks does not exist",
        "Only one subject shows fear",
        "The given folds share 1 subject",
    ]:
        assert fragment in text
    assert (
        "b: 001.jpeg is not an image, or is damaged" in run_check(tmp_path / "m.csv", "--decode")[1]
    )


def test_check_finds_truncation_in_videos_that_it_does_not_open(tmp_path, monkeypatch):
    replica = replicas.write_cremad(tmp_path, people=2, labels=TWO_LABELS, frames=2)
    last = replica.samples[-1].path
    last.write_bytes(last.read_bytes()[:-99])
    monkeypatch.setattr(inspection, "MAX_OPENED_VIDEOS", 1)
    result = inspection.inspect_dataset(Dataset(path=tmp_path))
    assert list(result.frames.values()) == [2]
    assert [(p.path, "truncated" in p.reason) for p in result.problems] == [(str(last), True)]


@pytest.mark.parametrize(
    ("layout", "matching", "others", "expected_skipped"),
    [
        (
            "oulu",
            ["VL/Strong/P001/Anger/0.jpeg", "VL/Strong/P002/Fear/0.jpeg"],
            [
                "VL/Strong/P001/Happy/0.jpeg",
                "VL/Strong/P001/Happy/1.jpeg",
                "VL/Strong/P003 (1)/Fear/0.jpeg",
                "NI/Dark/P001/Anger/0.jpeg",
            ],
            ["VL/Strong/P001/Happy", "VL/Strong/P003 (1)/Fear"],
        ),
        (
            "london",
            ["neutral_front/001_03.jpg", "smiling_front/002_08.jpg"],
            ["smiling_front/002_08 (1).jpg", "smiling_left/001_09.jpg", "smiling_left/002_09.jpg"],
            ["smiling_front/002_08 (1).jpg", "smiling_left"],
        ),
        (
            "cremad",
            ["VideoFlash/1001_DFA_ANG_XX.flv", "VideoFlash/1002_DFA_SAD_XX.flv"],
            ["VideoFlash/1003_DFA_SUR_XX.flv", "VideoFlash/1001_DFA_ANG_XX.wav", "docs/a.png"],
            ["VideoFlash/1003_DFA_SUR_XX.flv"],
        ),
        (
            "ravdess",
            ["Actor_01/02-01-06-01-02-01-01.mp4", "Actor_02/02-01-05-01-02-01-02.mp4"],
            ["Actor_03/02-01-05-01-02-01-03 copy.mp4", "Actor_01/03-01-06-01-02-01-01.wav"],
            ["Actor_03/02-01-05-01-02-01-03 copy.mp4"],
        ),
        (
            "{subject}/{label}",
            ["ann/sad/0.png", "bo/fear/0.png"],
            ["cy/sad/take2/0.png", "cy/sad/take2/1.png"],
            ["cy/sad/take2"],
        ),
    ],
)
def test_unmatched_recordings_are_skipped(tmp_path, layout, matching, others, expected_skipped):
    create_files(tmp_path, *matching, *others)
    sheet = read_sheet(tmp_path, layout=layout)
    assert len(sheet.samples) == 2
    assert [(s.sample, Path(s.path)) for s in sheet.skipped] == [
        (n, tmp_path / n) for n in expected_skipped
    ]
    assert all(skipped.reason.startswith("does not fit") for skipped in sheet.skipped)


def format_action_units(*units):
    """Each unit is its number, then one or more pairs of apex and offset start frames."""
    text = ""
    for number, *frames in units:
        markers = zip(itertools.cycle("23"), frames)
        inner = "".join(f'<Marker Type="{kind}" Frame="{frame}"/>' for kind, frame in markers)
        text += f'<ActionUnit Number="{number}">{inner}</ActionUnit>'
    return f"<ActionUnitCoding>{text}</ActionUnitCoding>"


def read_marked_apex(directory, coding):
    for subject, emotion in (("S001", 4), ("S002", 5)):
        create_files(directory, f"{subject}/{subject}-001.avi")
        tag = f'<Coding><Metatag Name="Emotion" Value="{emotion}"/></Coding>'
        (directory / subject / f"{subject}-001.xml").write_text(tag)
        (directory / subject / f"{subject}-001-oao_aucs.xml").write_text(coding)
    return read_sheet(directory).samples[0].source.apex


@pytest.mark.parametrize(
    ("units", "apex"),
    [
        ([(12, 35, 60), (45, 7, 8)], "46"),
        ([(45, 7, 8), (43, 7, 9), (61, 5, 12), ("12", 35, 60)], "46"),
        ([(12, 35, 60), (6, 40, 50), (25, 3, 6, 30, 70)], "44"),
        ([(45, 7, 8)], "auto"),
    ],
)
def test_mmis_apex_is_in_the_expression_not_in_a_blink(tmp_path, units, apex):
    assert read_marked_apex(tmp_path, format_action_units(*units)) == apex


@pytest.mark.real
def test_a_coding_with_a_blink(tmp_path, real_data):
    coding = get_case_file(real_data, "blink-oao_aucs.xml").read_text()
    assert 34 <= int(read_marked_apex(tmp_path, coding)) < 60


@pytest.mark.parametrize("name", ["london_info.csv", "london_faces_info.csv"])
@pytest.mark.parametrize("column", ["face_gender", "face_sex"])
def test_londons_table_from_either_source(tmp_path, name, column):
    create_files(tmp_path, "neutral_front/001_03.jpg", "smiling_front/002_08.jpg")
    (tmp_path / name).write_text(
        f"face_id,face_age,{column},face_eth\n001,24,female,a\n2,,male,b\n"
    )
    first, second = read_sheet(tmp_path).samples
    assert first.extra == {"age": "24", "gender": "female", "ethnicity": "a"}
    assert second.extra["gender"] == "male"
    (tmp_path / name).write_text("id,age\n001,24\n")
    assert name in read_sheet(tmp_path).notes[0]


def test_cmu_as_distributed_by_uci(tmp_path):
    poses, moods = ("straight", "left", "right", "up"), ("neutral", "happy", "sad", "angry")
    for person, *rest in itertools.product(("an2i", "sz24"), poses, moods, ("open", "sunglasses")):
        stem = "_".join([person, *rest])
        bad = stem == "sz24_straight_neutral_open"
        ends = [".bad"] if bad else [".pgm", "_2.pgm", "_4.pgm"]
        create_files(tmp_path, *(f"faces/{person}/{stem}{end}" for end in ends))
    sheet = read_sheet(tmp_path)
    assert (sheet.layout, len(sheet.samples), len(sheet.skipped)) == ("cmu", 15, 175)
    first = sheet.samples[0]
    assert first.source.sample == "an2i/an2i_straight_angry_open.pgm"
    assert (first.subject, first.label, first.extra) == ("an2i", "anger", {"eyes": "open"})

    cmu.write_manifests(tmp_path / "faces", tmp_path / "out")
    sets = {path.stem: read_sheet(path).samples for path in (tmp_path / "out").iterdir()}
    assert sets.pop("stills") == sheet.samples
    assert {name: len(rows) for name, rows in sets.items()} == {
        "pairs": 9,
        "turned": 24,
        "poses": 63,
    }
    for pair in sets["pairs"]:
        assert pair.source.onset_path.endswith(
            f"{pair.subject}_straight_neutral_{pair.extra['eyes']}.pgm"
        )


@pytest.mark.real
def test_real_cmu(real_data):
    samples = read_sheet(real_data / "cmu-faces").samples
    expected_skipped = read_sheet(real_data / "cmu-faces/stills.csv").samples
    assert len(samples) == 156
    assert all(sample in expected_skipped for sample in samples)
