"""Datasets without subjects, with an official split or with numeric labels."""

from collections import Counter

import pytest
from PIL import Image

from ferbench.core.config import parse_config
from ferbench.core.errors import FerbenchError
from ferbench.datasets.manifest import write_manifest
from support.dataset_helpers import (
    create_files,
    get_manifest_error,
    get_read_error,
    read_as_manifest,
    read_sheet,
    run_check,
    write_bytes,
)

NAMES = ["a.png", "b.png", "c.png", "d.png"]


@pytest.fixture
def directory(tmp_path):
    for name in NAMES:
        write_bytes(tmp_path / name)
    return tmp_path


def make_table(**columns):
    columns = {"path": NAMES, "label": ["sad", "fear"] * 2} | columns
    return [list(columns), *zip(*columns.values(), strict=True)]


def get_splits(sheet):
    return [sample.split for sample in sheet.samples]


@pytest.mark.parametrize(
    "columns", [{}, {"id": "1234"}, {"subject": [""] * 4, "model": "aabb"}, {"subset": "aabb"}]
)
def test_a_manifest_without_subjects_adds_a_note(directory, columns):
    sheet = read_as_manifest(directory, make_table(**columns))
    assert (len(sheet.samples), sheet.has_subjects, sheet.usual_protocol) == (4, False, "sample10")
    assert "Subjects are unknown" in sheet.notes[-1]


@pytest.mark.parametrize(
    "column", ["Participant ID", "subj", "SubjectID", "actor", "subjcet", "ID", "name", "pid"]
)
def test_a_subject_column_under_another_name_is_reported(directory, column):
    assert "no column 'subject'; rename" in get_manifest_error(
        directory, make_table(**{column: "aabb"})
    )


def test_subjects_for_some_rows_only(directory):
    assert "row 5: no subject" in get_manifest_error(
        directory, make_table(subject=["a", "a", "b", ""])
    )


@pytest.mark.parametrize(
    "split",
    [
        ["train", "TRAIN ", "val", "test"],
        ["Training", "Training", "PublicTest", "PrivateTest"],
        ["train_set", "train set", "Dev", "Testing"],
    ],
)
def test_a_split_in_its_usual_spellings_is_written_back(directory, split):
    sheet = read_as_manifest(directory, make_table(split=split))
    assert get_splits(sheet) == ["train", "train", "validation", "test"]
    assert (sheet.usual_protocol, sheet.samples[0].extra) == ("official", {})
    write_manifest(sheet, directory / "again.csv")
    assert read_sheet(directory / "again.csv").samples == sheet.samples


@pytest.mark.parametrize("split", ["ABAB", ["train", "train", "test", "spare"]])
def test_an_unrecognized_split_stays_an_extra_column(directory, split):
    sheet = read_as_manifest(directory, make_table(subject="aabb", split=split))
    assert (get_splits(sheet), sheet.usual_protocol) == ([""] * 4, "subject10")
    assert "The split is not used" in sheet.notes[0]
    write_manifest(sheet, directory / "again.csv")
    again = read_sheet(directory / "again.csv")
    assert [sample.extra["split"] for sample in again.samples] == list(split)


def test_incomplete_and_misspelled_splits(directory):
    assert "'tset' for d.png" in get_manifest_error(
        directory, make_table(split=["train", "train", "test", "tset"])
    )
    assert (
        get_splits(read_as_manifest(directory, make_table(split=["train", "val"] * 2)))
        == ["train", "test"] * 2
    )
    assert get_splits(read_as_manifest(directory, make_table(split=["test"] * 4))) == [""] * 4
    assert (
        "must be 'split'"
        in read_as_manifest(directory, make_table(usage=["train", "test"] * 2)).notes[0]
    )


@pytest.mark.parametrize(
    "columns", [{}, {"subject": "aaab", "split": ["train"] * 3 + ["test"]}, {"fold": "1122"}]
)
def test_duplicates_are_kept_where_published_results_include_them(directory, columns):
    for name in NAMES:
        write_bytes(directory / name, bytes(9000))
    assert len(read_as_manifest(directory, make_table(**columns)).samples) == 4


def test_one_file_in_two_splits_and_one_row_twice(directory):
    rows = make_table(split=["train", "train", "test", "test"])
    sheet = read_as_manifest(directory, [*rows, rows[2], ("a.png", "sad", "test")])
    assert [sample.source.sample for sample in sheet.samples] == ["a.png", "a.png#2", *NAMES[1:]]
    assert [skipped.sample for skipped in sheet.skipped] == ["b.png"]


@pytest.mark.parametrize("labels", [{0: "Angry", 1: "sad"}, "0=anger, 1=sad", "{0:anger,01:sad}"])
def test_numbers_get_names(directory, labels):
    sheet = read_as_manifest(
        directory, make_table(label=["0", "1.0e+00", "0.0", "01"]), labels=labels
    )
    assert [sample.label for sample in sheet.samples] == ["anger", "sadness"] * 2


def test_labels_merge_classes_and_name_every_number(directory):
    rows = make_table(label=["calm", "neutral", "Happy", "fear"])
    sheet = read_as_manifest(
        directory, rows, labels={"calm": "neutral", "joy": "good"}, classes="neutral,good"
    )
    assert [sample.label for sample in sheet.samples] == ["neutral", "neutral", "good"]
    assert "but not 2" in get_manifest_error(
        directory, make_table(label="1212"), labels="0=anger,1=sad"
    )
    assert "but not #div/0!" in get_manifest_error(
        directory, make_table(label=[*"010", "#DIV/0!"]), labels="0=a,1=b"
    )
    assert "write pairs" in get_manifest_error(directory, rows, labels="anger,sad")
    with pytest.raises(FerbenchError, match="each label once"):
        parse_config({"labels": "0=anger,0=sad"})


def test_a_pattern_with_a_split_and_no_subjects(tmp_path):
    create_files(tmp_path, "Train/sad_1.png", "Train/fear_2.png", "test/bored_3.png")
    status, lines = run_check(tmp_path / "{split}/{label}_*.png", "--labels", "sad=low")
    assert status == 1  # The files are not valid images.
    assert {
        "Samples 3 in 3 classes, subjects unknown",
        "Usual protocol official, accuracy",
        "split bored fear low all",
        "train . 1 1 2",
        "test 1 . . 1",
        "Note: The training part has no bored.",
    } <= set(lines)


@pytest.mark.parametrize(
    ("directories", "split"),
    [
        (["Happy", "sad", "other"], [""] * 3),
        (["x/train/sad", "x/train/fear", "x/test/sad"], ["test", "train", "train"]),
        (["train/1", "train/2", "val/1", "val/2"], ["train", "train", "test", "test"]),
        (["train/sad", "train/fear"], ["", ""]),
    ],
)
def test_class_directories(tmp_path, directories, split):
    create_files(tmp_path, "cover.png", *(f"{directory}/1.jpg" for directory in directories))
    sheet = read_sheet(tmp_path)
    assert (sheet.layout, get_splits(sheet), sheet.has_subjects) == ("folders", split, False)
    assert len(sheet.skipped) == 1


@pytest.mark.parametrize(
    "directories",
    [
        ["ann", "bo", "joy"],
        ["01", "02"],
        ["train/ann", "train/bo", "test/cy"],
        ["ann/sad", "ann/fear", "bo/sad", "bo/fear"],
        ["sad/ann", "fear/ann"],
        ["train", "test"],
    ],
)
def test_subject_directories_are_not_detected_as_classes(tmp_path, directories):
    create_files(tmp_path, *(f"{directory}/1.jpg" for directory in directories))
    assert "no known layout" in get_read_error(tmp_path)


def test_explicit_layout_accepts_other_classes_and_notes_likely_subjects(tmp_path):
    create_files(tmp_path, *(f"{label}/s{n}_1.jpg" for label in ("pain", "rest") for n in range(3)))
    notes = " ".join(read_sheet(tmp_path, layout="folders").notes)
    assert "pain, rest are taken as classes" in notes
    assert "s0, s1, s2 occur in several classes" in notes


@pytest.mark.parametrize(
    ("sizes", "aligner"),
    [
        ([(48, 48)] * 2, "cropped"),
        ([(48, 48), (64, 64)], ""),
        ([(128, 120)] * 2, ""),
        ([(224, 224)] * 2, ""),
    ],
)
def test_only_small_equal_squares_are_face_crops(tmp_path, sizes, aligner):
    for label, size in zip(("sad", "fear"), sizes, strict=True):
        (tmp_path / label).mkdir()
        Image.new("L", size).save(tmp_path / label / "1.png")
    assert read_sheet(tmp_path).aligner == aligner


def test_fer2013_as_directories(tmp_path):
    create_files(tmp_path, "train/angry/Training_1.jpg", "train/happy/Training_22.jpg")
    create_files(tmp_path, "test/happy/PublicTest_3.jpg", "test/happy/PrivateTest_4.jpg")
    create_files(tmp_path, "train/angry/Training_1.jpg0.jpg", "train/angry/aug_7.jpg")
    sheet = read_sheet(tmp_path)
    assert Counter(get_splits(sheet)) == {"train": 2, "validation": 1, "test": 1}
    assert (sheet.name, sheet.aligner, sheet.usual_protocol) == ("fer2013", "cropped", "official")
    assert ["augmented" in skipped.reason for skipped in sheet.skipped] == [True, False]
    assert "2 / 1 / 1 samples where FER2013 has 28,709" in sheet.notes[0]
