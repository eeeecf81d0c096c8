"""Layouts of recent datasets, tested on small noise replicas with the official structure."""

import itertools
import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from ferbench.core.errors import UnreadableError
from ferbench.core.sheet import Source
from ferbench.datasets.manifest import write_manifest
from ferbench.io.frames import read_frames
from ferbench.io.segments import select_sample_segment
from support.case_files import get_case_file
from support.dataset_helpers import create_files, get_read_error, read_sheet, run_check
from support.replica_helpers import write_file

USAGES = ["Training"] * 4 + ["PublicTest", "PrivateTest", "PrivateTest"]
PIXELS = np.random.default_rng(0).integers(0, 256, (7, 48, 48), np.uint8)
VOTES = "Usage,Image name,neutral,happiness,surprise,sadness,anger,disgust,fear,contempt,unknown,NF"


def get_entries(sheet):
    return {
        sample.source.sample: (sample.label, sample.split or sample.fold or sample.subject)
        for sample in sheet.samples
    }


def get_skip_reasons(sheet):
    return {skipped.sample: skipped.reason for skipped in sheet.skipped}


def get_defaults(sheet):
    return sheet.name, sheet.usual_protocol, sheet.metric, sheet.aligner


def write_pixels(path, template="{emotion},{pixels},{usage}\n"):
    rows = [("emotion", "pixels", "Usage")]
    rows += [(n, " ".join(map(str, PIXELS[n].ravel())), usage) for n, usage in enumerate(USAGES)]
    write_file(path, "".join(template.format(emotion=e, pixels=p, usage=u) for e, p, u in rows))
    return path


def write_votes(path, usages=USAGES):
    votes = [
        "4,0,0,1,3,2,0,0,0,0",  # Four of the nine that count.
        "0,5,1,1,1,1,1,0,0,0",  # Single votes do not count, so five are a majority.
        "0,0,0,0,0,0,0,0,0,10",
        "0,0,0,0,0,0,0,6,4,0",
        "2,0,0,0,0,0,0,0,8,0",
        "0,0,0,5,5,0,0,0,0,0",
        "0,0,0,0,10,0,0,0,0,0",
    ]
    names = [f"fer{n:07}.png" if n != 2 else "" for n in range(7)]
    write_file(path, "\n".join([VOTES, *map(",".join, zip(usages, names, votes, strict=False))]))
    return path


@pytest.mark.parametrize(
    ("name", "template"),
    [
        ("fer2013.csv", "{emotion},{pixels},{usage}\n"),
        ("icml_face_data.csv", "{emotion}, {usage}, {pixels}\n"),
        ("fer2013.csv", '"{emotion}";"{usage}";"{pixels}"\r\n\r\n'),
    ],
)
def test_fer2013_as_a_table(tmp_path, name, template):
    table = write_pixels(tmp_path / "fer2013" / name, template)
    sheet = read_sheet(tmp_path)
    assert get_defaults(sheet) == ("fer2013", "official", "accuracy", "cropped")
    assert [sample.label[:2] for sample in sheet.samples] == "an di fe ha sa su ne".split()  # noqa: SIM905
    assert Counter(s.split for s in sheet.samples) == {"train": 4, "validation": 1, "test": 2}
    assert np.array_equal([next(iter(read_frames(s.source))) for s in sheet.samples], PIXELS)
    assert read_sheet(table).samples == sheet.samples


def test_a_table_is_checked_and_written_as_a_manifest(tmp_path):
    table = write_pixels(tmp_path / "raw/fer2013.csv")
    manifest_path = tmp_path / "fer2013.csv"
    status, lines = run_check(table, "--write-manifest", manifest_path)
    assert (status, "Sizes 48x48 (7)" in lines) == (0, True)
    assert read_sheet(manifest_path).samples == read_sheet(table).samples
    table.write_text(table.read_text().replace(",Training", " 7,Training", 1))
    status, lines = run_check(table)
    assert status == 1
    assert "face00000: row 2 of fer2013.csv has 2305 pixels" in " ".join(lines)


def test_rows_of_pixels_in_a_manifest_with_subjects(tmp_path):
    write_pixels(tmp_path / "p.csv")
    write_file(tmp_path / "m.csv", "path,row,subject,label\np.csv,2,a,x\np.csv,3,b,y\np.csv,4,a,x")
    assert list(get_entries(read_sheet(tmp_path / "m.csv"))) == ["p.csv@2", "p.csv@3", "p.csv@4"]
    write_file(tmp_path / "m.csv", "path,subject,label\np.csv,a,x")
    assert "the column 'row'" in get_read_error(tmp_path / "m.csv")
    create_files(tmp_path, "a.png", "b.png")
    write_file(tmp_path / "m.csv", "path,row,subject,label\na.png,front,a,x\nb.png,back,b,y")
    assert read_sheet(tmp_path / "m.csv").samples[0].extra == {"row": "front"}


@pytest.mark.parametrize(
    ("change", "expected_message"),
    [
        (lambda text: text[:-2000], "row 8 has 2 cells"),
        (lambda text: text.replace("\n6,", "\n7,"), "row 8: emotion is '7'"),
        (lambda text: text.replace("PublicTest", "x"), "row 6: Usage is 'x'"),
        (lambda text: text.replace("Usage", ""), "no header with the columns"),
    ],
)
def test_invalid_pixel_tables(tmp_path, change, expected_message):
    table = write_pixels(tmp_path / "fer2013.csv")
    table.write_text(change(table.read_text()))
    assert expected_message in get_read_error(tmp_path)


@given(st.lists(st.sampled_from(["0", "255", "256", "-1", "1.5", "x"]), min_size=1, max_size=2))
def test_a_row_gives_its_pixels_or_a_reason(tmp_path_factory, last_cells):
    path = tmp_path_factory.mktemp("row") / "p.csv"
    path.write_text("pixels\n" + " ".join(["9"] * 63 + last_cells))
    source = Source("a", str(path), row="2")
    if last_cells in (["0"], ["255"]):
        assert next(iter(read_frames(source)))[-1, -2:].tolist() == [9, int(last_cells[0])]
    else:
        with pytest.raises(UnreadableError, match="row 2 of"):
            read_frames(source)


@pytest.mark.parametrize("as_files", [False, True])
def test_ferplus_by_the_authors_majority_rule(tmp_path, as_files):
    votes = write_votes(tmp_path / "fer2013new.csv")
    assert "Put fer2013.csv beside it" in get_read_error(tmp_path)
    if as_files:
        create_files(tmp_path, *(f"data/FER2013Train/fer{n:07}.png" for n in (0, 1, 3, 4, 5, 6)))
    else:
        write_pixels(tmp_path / "fer2013.csv")
        assert "layout=ferplus" in read_sheet(tmp_path).notes[-1]
    sheet = read_sheet(tmp_path, layout="FER+")
    assert get_defaults(sheet) == ("ferplus", "official", "accuracy", "cropped")
    assert get_entries(sheet) == {
        "face00001": ("happiness", "train"),
        "face00003": ("contempt", "train"),
        "face00006": ("anger", "test"),
    }
    assert [reason.split()[-1] for reason in get_skip_reasons(sheet).values()] == [
        *("votes", "FER+", "'unknown'", "votes")
    ]
    assert read_sheet(votes).samples == sheet.samples
    if not as_files:
        assert np.array_equal(next(iter(read_frames(sheet.samples[1].source))), PIXELS[3])


@pytest.mark.parametrize("usages", [USAGES[:-1], USAGES[::-1]])
def test_votes_with_mismatched_rows(tmp_path, usages):
    write_pixels(tmp_path / "fer2013.csv")
    assert "joined by row" in get_read_error(write_votes(tmp_path / "fer2013new.csv", usages))


def test_votes_that_were_sorted(tmp_path):
    header, first, second, *rest = write_votes(tmp_path / "fer2013new.csv").read_text().split("\n")
    write_file(tmp_path / "fer2013new.csv", "\n".join([header, second, first, *rest]))
    assert "it has been sorted" in get_read_error(tmp_path)


@pytest.mark.real
def test_both_label_sets_of_one_table(real_data):
    directory = get_case_file(real_data, "fer2013/fer2013.csv").parent
    first, plus = read_sheet(directory), read_sheet(directory, layout="ferplus")
    assert (len(first.samples), len(plus.samples), len(plus.skipped)) == (61, 60, 1)
    assert all(sample in first.samples for sample in plus.samples)


def test_rafdb(tmp_path):
    codes = {"train_00001": 5, "train_00002": 1, "train_00003": 7, "test_0001": 6, "test_0002": 2}
    text = "".join(f"{stem}.jpg {code}\r\n" for stem, code in codes.items())
    write_file(tmp_path / "basic/EmoLabel/list_patition_label.txt", text)
    write_file(tmp_path / "compound/EmoLabel/list_patition_label.txt", "test_0001.jpg 11\n")
    create_files(tmp_path, "compound/Image/aligned/test_0001_aligned.jpg")
    for stem in [*list(codes)[:-1], "test_0009"]:
        create_files(
            tmp_path / "basic/Image", f"aligned/{stem}_aligned.jpg", f"original/{stem}.jpg"
        )
    sheet = read_sheet(tmp_path)
    assert get_defaults(sheet) == ("rafdb", "official", "war_uar", "cropped")
    assert get_entries(sheet) == {
        "test_0001": ("anger", "test"),
        "train_00001": ("sadness", "train"),
        "train_00002": ("surprise", "train"),
        "train_00003": ("neutral", "train"),
    }
    assert all("basic/Image/aligned" in sample.source.path for sample in sheet.samples)
    assert get_skip_reasons(sheet) == {
        "test_0002": "has a label but no recording",
        "test_0009": "not in the list of labels",
    }
    originals = read_sheet(tmp_path / "basic/Image/original")
    assert (get_entries(originals), originals.aligner) == (get_entries(sheet), "")
    assert "basic expressions" in get_read_error(tmp_path / "compound")
    write_file(tmp_path / "basic/EmoLabel/list_patition_label.txt", "train_00001.jpg 0\n")
    assert "line 1 is 'train_00001.jpg 0'" in get_read_error(tmp_path)


def test_affectnet(tmp_path):
    codes = {"train_set/0": "1", "train_set/1": 7, "train_set/2": "6", "val_set/0": "4"}
    for name, code in (codes | {"val_set/1": None}).items():
        part, number = name.split("/")
        create_files(tmp_path / part, f"images/{number}.jpg", f"annotations/{number}_aro.npy")
        np.save(tmp_path / part / f"annotations/{number}_exp.npy", code)
    sheet = read_sheet(tmp_path)
    assert get_defaults(sheet) == ("affectnet", "official", "accuracy", "cropped")
    assert list(get_entries(sheet).values()) == [
        *(("happiness", "train"), ("contempt", "train"), ("anger", "train"), ("fear", "test"))
    ]
    assert get_skip_reasons(sheet) == {"val_set/1": "its label is no code from 0 to 10"}
    assert "validation set is used for testing" in sheet.notes[0]
    assert "Unpack both" in get_read_error(tmp_path / "train_set")


def test_affectnets_older_release(tmp_path):
    header = "subDirectory_filePath,face_x,face_y,face_width,face_height,facial_landmarks,"
    row = "{},9,9,90,90,1.5;2.5,{},0.1,-0.2\n".format
    lists = tmp_path / "Manually_Annotated_file_lists"
    rows = row("689/a.jpg", 0) + row("7/b.JPG", 2) + row("7/c.png", 10)
    write_file(lists / "training.csv", f"{header}expression,valence,arousal\n{rows}")
    write_file(lists / "validation.csv", row("7/d.jpg", 3))
    create_files(
        tmp_path / "Manually_Annotated_Images", "689/a.jpg", "7/b.JPG", "7/c.png", "7/d.jpg"
    )
    sheet = read_sheet(tmp_path)
    assert get_entries(sheet) == {
        "689/a.jpg": ("neutral", "train"),
        "7/b.JPG": ("sadness", "train"),
        "7/d.jpg": ("surprise", "test"),
    }
    assert get_skip_reasons(sheet) == {"7/c.png": "class no face is not among the chosen classes"}
    assert not sheet.aligner


def test_dfew(tmp_path):
    clips = range(1, 8)
    for fold, part in itertools.product(range(1, 6), ("train", "test")):
        rows = (f"{n},{n}\n" for n in clips if (n % 5 + 1 == fold) == (part == "test"))
        path = tmp_path / f"EmoLabel_DataSplit/{part}(single-labeled)/set_{fold}.csv"
        write_file(path, "video_name,label\n" + "".join(rows))
    for n in range(1, 9):
        create_files(tmp_path / "Clip", f"clip_224x224/{n:05}/{n:05}_00001.jpg")
        create_files(tmp_path / "Clip", f"clip_224x224_16f/{n:05}/1.jpg")
    sheet = read_sheet(tmp_path)
    assert get_defaults(sheet) == ("dfew", "official", "war_uar", "cropped")
    assert [sample.label[:2] for sample in sheet.samples] == "ha sa ne an su di fe".split()  # noqa: SIM905
    assert "".join(sample.fold for sample in sheet.samples) == "2345123"
    assert {sample.source.apex for sample in sheet.samples} == {"none"}
    assert list(get_skip_reasons(sheet)) == ["00008"]
    assert sheet.notes[0] == "Read clip_224x224. For clip_224x224_16f, give that directory."
    short = read_sheet(tmp_path / "Clip/clip_224x224_16f")
    assert get_entries(short) == get_entries(sheet)
    assert "_16f" in short.samples[0].source.path
    write_manifest(sheet, tmp_path / "m.csv")
    assert read_sheet(tmp_path / "m.csv").usual_protocol == "official"
    path.unlink()
    assert "do not divide the clips into folds" in get_read_error(tmp_path)


def write_workbook(path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.save(path)


def write_frames(directory, template, numbers):
    """Each frame's grey level is its number."""
    directory.mkdir(parents=True)
    for number in numbers:
        image = Image.new("L", (16, 16), number % 256)
        image.save(directory / template.format(number), "PNG", compress_level=0)


def read_key_frame_numbers(sample):
    """Return the gray levels, and so the numbers, of the first, apex and last frames as read."""
    frames, source = select_sample_segment(read_frames(sample.source), sample.source)
    numbers = [int(frame[0, 0]) for frame in frames]
    return (
        numbers[0],
        source.apex if source.apex == "auto" else numbers[int(source.apex)],
        numbers[-1],
    )


def test_casme2(tmp_path):
    clips = [
        (1, "EP02_01f", 8, 10, 12, "happiness"),
        (1, "EP03_02", 20, "/", 24, "others"),
        (2, "EP01_11f", 97, 99, 140, "repression"),
        (2, "EP04_03", 3, 4, 6, "fear"),
        (4, "EP12_01f", 5, 6, 9, "disgust"),
        (2, "EP05_01", 30, 31, 33, "disgust"),
    ]
    for subject, name, onset, *_ in clips[:-1]:
        directory, numbers = f"sub{subject:02}/{name}", range(onset, onset + 5)
        write_frames(tmp_path / "CASME2_RAW_selected" / directory, "img{}.jpg", numbers)
        write_frames(tmp_path / "Cropped" / directory, "reg_img{}.jpg", numbers)
        write_frames(tmp_path / "CASME2-RAW" / directory, "img{}.jpg", range(1, onset + 9))
    assert "not its labels" in get_read_error(tmp_path)
    header = ["Subject", "Filename", None, "OnsetFrame", "ApexFrame", "OffsetFrame", None]
    rows = [[*clip[:2], None, *clip[2:5], None, "4+7", clip[5]] for clip in clips]
    table = [[*header, "Action Units", "Estimated Emotion"], *rows]
    write_workbook(tmp_path / "CASME2-coding-20140508.xlsx", table)
    sheet = read_sheet(tmp_path)
    assert get_defaults(sheet) == ("casme2", "loso", "uf1_uar", "")
    assert [sample.subject for sample in sheet.samples] == ["sub01", "sub01", "sub02", "sub04"]
    assert list(map(read_key_frame_numbers, sheet.samples[:3])) == [
        (8, 10, 12),
        (20, "auto", 24),
        (97, 99, 101),
    ]
    assert "2 clips do not fit their directories (sub01/EP03_02, sub02/EP01_11f)" in sheet.notes[1]
    assert list(get_skip_reasons(sheet)) == ["sub02/EP04_03", "sub02/EP05_01"]
    assert read_sheet(tmp_path / "Cropped").aligner == "cropped"
    assert read_key_frame_numbers(read_sheet(tmp_path / "CASME2-RAW").samples[0]) == (8, 10, 12)
    megc_sheet = read_sheet(tmp_path, labels="MEGC2019")
    assert [sample.label for sample in megc_sheet.samples] == ["positive", "negative"]
    assert get_skip_reasons(megc_sheet)["sub04/EP12_01f"] == "not in the list of megc2019"
    for template in ("CASME2_RAW_selected", "CASME2-RAW"):
        write_manifest(read_sheet(tmp_path / template), tmp_path / f"{template}.csv")
        assert (
            read_sheet(tmp_path / f"{template}.csv").samples
            == read_sheet(tmp_path / template).samples
        )


def test_samm(tmp_path):
    write_frames(tmp_path / "SAMM/006/006_1_2", "006_{:05}.jpg", range(5562, 5567))
    write_frames(tmp_path / "SAMM/007/007_3_1", "007_{:04}.jpg", range(1, 5))
    write_frames(tmp_path / "SAMM/007/007_6_1", "007_{:04}.jpg", range(7, 11))
    header = ["Subject", "Filename", "Onset Frame", "Apex Frame", "Offset Frame"]
    rows = [
        ["006", "006_1_2", 5562, 5564, 5566, "Fear"],
        [7, "007_3_1", 3, 4, 6, "Happiness"],  # A copy that numbers its frames from 1.
        ["007", "007_6_1", 7, 8, 10, "Other"],
    ]
    table = [*[["About the codes"]] * 13, [*header, "Estimated Emotion"], *rows]
    write_workbook(tmp_path / "SAMM_Micro_FACS_Codes_v2.xlsx", table)
    sheet = read_sheet(tmp_path / "SAMM", classes="all")
    assert get_defaults(sheet) == ("samm", "loso", "uf1_uar", "")
    assert list(get_entries(sheet).values()) == [
        ("fear", "006"),
        ("happiness", "007"),
        ("others", "007"),
    ]
    assert list(map(read_key_frame_numbers, sheet.samples)) == [
        (186, 188, 190),
        (1, 2, 4),
        (7, 8, 10),
    ]
    megc_sheet = read_sheet(tmp_path, labels="megc2019")
    assert [sample.label for sample in megc_sheet.samples] == ["negative", "positive"]
    assert "did you mean 'megc2019'" in get_read_error(tmp_path, labels="megc19")


def test_jaffe(tmp_path):
    create_files(tmp_path / "jaffe", "KA.AN1.39.tiff", "NA.FE2.218.tiff", "NA.XX1.1.tiff", "README")
    shutil.copytree(tmp_path / "jaffe", tmp_path / "again", ignore=lambda *_: ["NA.XX1.1.tiff"])
    sheet = read_sheet(tmp_path)
    assert get_defaults(sheet) == ("jaffe", "loso", "accuracy", "")
    assert get_entries(sheet) == {"KA.AN1.39": ("anger", "KA"), "NA.FE2.218": ("fear", "NA")}
    assert [Path(s.path).name for s in sheet.skipped][-1] == "NA.XX1.1.tiff"


def test_kdefs_two_series_show_the_same_people(tmp_path):
    names = ["AF01AFS", "BF01SUS", "AM01ANS", "AM01ANHL", "AM31SAS", "AM31H"]
    create_files(tmp_path, *(f"KDEF/{name[:4]}/{name}.JPG" for name in names))
    sheet = read_sheet(tmp_path)
    assert get_defaults(sheet) == ("kdef", "subject10", "accuracy", "")
    assert get_entries(sheet) == {
        "AF01AFS": ("fear", "F01"),
        "AM01ANS": ("anger", "M01"),
        "AM31SAS": ("sadness", "M31"),
        "BF01SUS": ("surprise", "F01"),
    }
    assert list(get_skip_reasons(sheet).values()) == [
        "a turned head",
        "does not fit the kdef layout",
    ]
