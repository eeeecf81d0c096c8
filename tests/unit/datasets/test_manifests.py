"""Reading and writing manifests, duplicate removal and ratings."""

import csv
import shutil
import unicodedata

import openpyxl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ferbench.core import limits
from ferbench.core.config import Dataset
from ferbench.core.errors import FerbenchError
from ferbench.datasets.labels import normalize_label
from ferbench.datasets.manifest import write_manifest
from ferbench.datasets.reading import describe_path, read_dataset
from ferbench.io.paths import list_source_files
from ferbench.io.tables import read_table
from support.dataset_helpers import format_csv, get_manifest_error, read_as_manifest, write_bytes

HEADER = ["path", "subject", "label", "apex", "room"]
ROWS = [
    ["clips/a.mp4", "007", "happiness", "12", "lab, north"],
    ["clips/b.mp4", "007", "fear", "last", "lab"],
    ["clips/é.mp4", "NA", "happiness", "", "café"],
    ["clips/d.mp4", "NA", "fear", "3", ""],
    ["clips/e.mp4", "7", "fear", "3", "=1+1"],
]


def transform_column(column, transform):
    index = HEADER.index(column)
    return [HEADER, *([*row[:index], transform(row[index]), *row[index + 1 :]] for row in ROWS)]


@pytest.fixture
def directory(tmp_path):
    for row in ROWS:
        write_bytes(tmp_path / "data" / row[0])
    return tmp_path / "data"


def test_clean_manifest(directory):
    sheet = read_as_manifest(directory, [HEADER, *ROWS])
    assert [(s.source.sample, s.subject, s.label, s.source.apex) for s in sheet.samples] == [
        ("clips/a.mp4", "007", "happiness", "12"),
        ("clips/b.mp4", "007", "fear", "last"),
        ("clips/d.mp4", "NA", "fear", "3"),
        ("clips/e.mp4", "7", "fear", "3"),
        ("clips/é.mp4", "NA", "happiness", "auto"),
    ]
    assert sheet.samples[0].source.path == str(directory / "clips/a.mp4")
    assert sheet.samples[0].extra == {"room": "lab, north"}
    assert sheet.notes == []
    assert not sheet.synthetic


MANIFEST_VARIANTS = {
    "semicolons": format_csv([HEADER, *ROWS], delimiter=";"),
    "tabs": format_csv([HEADER, *ROWS], delimiter="\t"),
    "byte-order mark": "\ufeff" + format_csv([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "old Mac lines": format_csv([HEADER, *ROWS], lineterminator="\r"),
    "Excel's hint": "sep=;\n" + format_csv([HEADER, *ROWS], delimiter=";"),
    "title": "Faces, by subject, 2024\n\n" + format_csv([HEADER, *ROWS], delimiter=";"),
    "headers": [[" Path", "SUBJECT ", "Label\xa0", "Apex", "Room"], *ROWS],
    "empty rows": [[], HEADER, [""] * 5, *ROWS[:2], [], *ROWS[2:], [" ", ""]],
    "two files joined": [HEADER, *ROWS[:2], HEADER, ["# second day"], *ROWS[2:]],
    "pandas index": [["", *HEADER], *([str(i), *row] for i, row in enumerate(ROWS))],
    "other order": [row[::-1] for row in (HEADER, *ROWS[::-1])],
    "spellings": transform_column("label", {"happiness": " Happy", "fear": "FEARFUL "}.get),
    "spaces": transform_column("subject", " {} ".format),
    "floats and NA": transform_column(
        "apex", lambda a: f"{a}.0" if a.isdigit() else a.upper() or "NA"
    ),
    "backslashes": transform_column("path", lambda path: ".\\" + path.replace("/", "\\")),
    "drive letter": transform_column(
        "path", lambda path: "C:\\Users\\Zoë\\" + path.replace("/", "\\")
    ),
    "path case": transform_column("path", str.upper),
    "Mac accents": transform_column("path", lambda path: unicodedata.normalize("NFD", path)),
}


@pytest.mark.parametrize("variant", MANIFEST_VARIANTS)
def test_format_variants_give_the_clean_result(directory, variant):
    assert (
        read_as_manifest(directory, MANIFEST_VARIANTS[variant]).samples
        == read_as_manifest(directory, [HEADER, *ROWS]).samples
    )


def test_workbook_gives_the_clean_result(directory):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me", "first"])
    sheet = workbook.create_sheet()
    for row in [["Our faces"], [], HEADER, *ROWS]:
        sheet.append([int(cell) if cell.isdigit() else cell for cell in row])
    sheet["B4"].number_format = sheet["B5"].number_format = "000"
    sheet["E8"].data_type = "s"
    workbook.save(directory / "m.xlsx")
    actual = read_dataset(Dataset(path=directory / "m.xlsx"))
    assert actual.samples == read_as_manifest(directory, [HEADER, *ROWS]).samples


def test_ids_survive_a_move_and_a_new_label(directory, tmp_path):
    before = read_as_manifest(directory, [HEADER, *ROWS])
    moved = shutil.move(directory, tmp_path / "else where")
    after = read_as_manifest(moved, transform_column("label", {"fear": "b", "happiness": "a"}.get))
    assert [s.source.sample for s in after.samples] == [s.source.sample for s in before.samples]


def test_all_problems_are_reported_together_with_row_numbers(directory):
    message = get_manifest_error(
        directory,
        "A title\npath,subject,label,onset,apex,rotation\n"
        "clips/a.mp4,,fear\n\n"
        "clips/b.mp4,s1,\n"
        "clips/d.mp4,s1,fear,9,2\n"
        "clips/e.mp4,S1,fear,0,soon,45\n"
        "clips/é.mp4,s2,fear,0,1,0,stray\n",
    )
    for fragment in [
        "row 3: no subject",
        "row 5: no label",
        "row 6: onset 9 comes after apex 2",
        "row 7: apex is 'soon'",
        "rotation is '45'",
        "row 8 has 7 cells",
        "'s1' (row 5) and 'S1' (row 7)",
    ]:
        assert fragment in message


@pytest.mark.parametrize(
    ("table", "expected_message"),
    [
        ("", "is empty"),
        ([HEADER], "no rows"),
        ([["path", "subjects", "label"], ROWS[0][:3]], "rename 'subjects'"),
        ([[*HEADER[:4], "Label"], *ROWS], "2 columns are named 'label'"),
        (transform_column("path", "gone/{}".format), "none of its paths exists"),
        (transform_column("subject", lambda _: "ann"), "one subject only (ann)"),
        (transform_column("label", lambda _: "fear"), "one class only"),
        ('path,subject,label\na,s,"x\nb,t,y\nc,u,z\n', "row 2 cannot be read: a quote"),
        ('path,subject,label\na,s,"x\nb,t,y\nc,u,z"\n', "row 2 cannot be read: a quote"),
        ("sample,path,subject,label\nx,clips/a.mp4,s,a\nx,clips/b.mp4,t,b", "also in row 2"),
        ("path,onset_path,subject,label\nclips/a.mp4,n.png,s,a", "must both be stills"),
    ],
)
def test_errors_name_the_cause(directory, table, expected_message):
    assert expected_message in get_manifest_error(directory, table)


@pytest.mark.parametrize(
    ("name", "content", "expected_message"),
    [
        ("m.csv", format_csv([HEADER, *ROWS]).encode("cp1252"), r"not UTF-8 text \(line 4\)"),
        ("m.txt", format_csv([HEADER, *ROWS]).encode("utf-16"), "not UTF-8"),
        ("m.xlsx", b"path,subject,label", "not a readable Excel workbook"),
        ("m.xls", b"\xd0\xcf", "Save it as .xlsx"),
        ("m.zip", b"PK", "Unpack it"),
        ("m.mp4", b"video", "ferbench predict"),
    ],
)
def test_errors_identify_unsupported_file_types(tmp_path, name, content, expected_message):
    write_bytes(tmp_path / name, content)
    with pytest.raises(FerbenchError, match=expected_message):
        read_dataset(Dataset(path=tmp_path / name))


@pytest.mark.parametrize("limit", ["MAX_SAMPLES", "MAX_CLASSES", "MAX_TABLE_BYTES"])
def test_limits(directory, monkeypatch, limit):
    monkeypatch.setattr(limits, limit, 1)
    assert "over the limit" in get_manifest_error(directory, [HEADER, *ROWS])


def test_a_missing_file_stays_a_sample(directory):
    (directory / "clips/a.mp4").unlink()
    samples = read_as_manifest(directory, [HEADER, *ROWS]).samples
    assert len(samples) == 5
    assert [len(list_source_files(sample.source)) for sample in samples] == [0, 1, 1, 1, 1]


def test_kinds_and_their_files(tmp_path):
    for name in ["a.png", "n.png", "seq/2.png", "seq/10.png", "seq/notes.txt", "t/1.csv", "p.txt"]:
        write_bytes(tmp_path / name)
    sheet = read_as_manifest(
        tmp_path,
        "sample;path;onset_path;Thermal Path;thermal_points;subject;label\n"
        "1;a.png;n.png;;;s;x\n2;n.png;;;;s;y\n3;seq;;t;p.txt;t;x\n4;;;t;1 2 3 4 5 6 7 8.5;t;y\n",
    )
    sources = [sample.source for sample in sheet.samples]
    assert [source.kind for source in sources] == ["pair", "still", "sequence", "absent"]
    assert sources[3].thermal_points == "1 2 3 4 5 6 7 8.5"
    assert [[file.name for file in list_source_files(source)] for source in sources] == [
        ["a.png", "n.png"],
        ["n.png"],
        ["2.png", "10.png", "1.csv", "p.txt"],
        ["1.csv"],
    ]


def test_likely_typos_get_a_note(directory):
    rows = [[*row[:2], "anger", row[3]] for row in ROWS]
    rows[0][2] = "angre"
    notes = " ".join(
        read_as_manifest(directory, [["path", "subject", "label", "apex frame"], *rows]).notes
    )
    assert "'apex_frame' is only kept" in notes
    assert "'angre' is a class of its own; is it 'anger'?" in notes


def test_synthetic_by_marker_or_column(directory, tmp_path):
    assert read_as_manifest(
        directory, [[*HEADER, "synthetic"], *([*row, "TRUE"] for row in ROWS)]
    ).synthetic
    write_bytes(directory / "clips/SYNTHETIC.txt")
    assert read_as_manifest(directory, [HEADER, *ROWS]).synthetic
    (directory / "clips/SYNTHETIC.txt").rename(tmp_path / "SYNTHETIC.txt")
    assert read_as_manifest(directory, [HEADER, *ROWS]).synthetic


def test_classes(directory):
    table = [HEADER, *ROWS[:4], ["clips/e.mp4", "7", "Bored"]]
    sheet = read_as_manifest(directory, table, classes="Happy,bored")
    assert {sample.label for sample in sheet.samples} == {"happiness", "bored"}
    assert [skipped.sample for skipped in sheet.skipped] == ["clips/b.mp4", "clips/d.mp4"]
    assert "did you mean 'fear'" in get_manifest_error(directory, table, classes="faer,bored")


@pytest.mark.parametrize(
    ("subject", "label", "kept", "reason"),
    [
        ("007", "happy", True, "duplicate of clips/a.mp4"),
        ("007", "fear", False, "labelled fear and happiness"),
    ],
)
@pytest.mark.parametrize("copy", ["clips/a copy.mp4", "clips/a.mp4"])
def test_a_duplicate_recording(directory, copy, subject, label, kept, reason):
    write_bytes(directory / copy, (directory / "clips/a.mp4").read_bytes())
    sheet = read_as_manifest(directory, [HEADER, [copy, subject, label, "12"], *ROWS])
    expected_ids = ["clips/a.mp4"] if kept else []
    assert [s.source.sample for s in sheet.samples if "/a" in s.source.sample] == expected_ids
    assert len(sheet.skipped) == 2 - kept
    assert all(reason in skipped.reason for skipped in sheet.skipped)


def test_equal_files_of_two_subjects_stay_but_one_file_cannot_show_both(directory):
    write_bytes(directory / "clips/f.mp4", (directory / "clips/a.mp4").read_bytes())
    sheet = read_as_manifest(directory, [HEADER, ["clips/f.mp4", "NA", "happy", "12"], *ROWS])
    assert (len(sheet.samples), sheet.skipped) == (6, [])
    assert "Subjects 007 and NA share a recording" in sheet.notes[-1]
    sheet = read_as_manifest(directory, [HEADER, ["clips/a.mp4", "NA", "happy", "12"], *ROWS])
    assert ["subjects 007 and NA" in skipped.reason for skipped in sheet.skipped] == [True] * 2


def test_identical_directories_are_dropped_and_near_duplicates_are_kept(tmp_path):
    for name, first in [("a", b"1"), ("b", b"1"), ("c", b"2"), ("d", b"3")]:
        write_bytes(tmp_path / name / f"{name}1.bmp", first + bytes(9000))
        write_bytes(tmp_path / name / f"{name}2.bmp", bytes(9001))
    sheet = read_as_manifest(tmp_path, "path,subject,label\nb,s,x\na,s,x\nc,s,y\nd,t,y")
    assert [sample.source.sample for sample in sheet.samples] == ["a", "c", "d"]


def test_segments_of_one_recording_are_samples_unless_two_people_share_frames(directory):
    start = "path,subject,label,onset,apex\nclips/b.mp4,u,x\nclips/d.mp4,v,y\nclips/a.mp4,s,x,0,9\n"
    apart = read_as_manifest(directory, start + "clips/a.mp4,t,y,10,19")
    assert [s.source.sample for s in apart.samples[:2]] == ["clips/a.mp4@0-9", "clips/a.mp4@10-19"]
    assert len(read_as_manifest(directory, start + "clips/a.mp4,s,y,0,19").samples) == 4
    assert len(read_as_manifest(directory, start + "clips/a.mp4,t,y,0,19").samples) == 2


@pytest.mark.parametrize("suffix", ["csv", "tsv", "xlsx"])
def test_a_written_manifest_reads_back(directory, tmp_path, suffix):
    sheet = read_as_manifest(directory, [HEADER, *ROWS])
    sheet.synthetic = True
    path = tmp_path / "out" / f"edit.{suffix}"
    write_manifest(sheet, path)
    again = read_dataset(Dataset(path=path))
    assert (again.samples, again.synthetic) == (sheet.samples, True)
    if suffix == "xlsx":
        assert {
            c.data_type for row in openpyxl.load_workbook(path).active for c in row if c.value
        } == {"s"}
    else:
        assert "'=1+1" in path.read_text()
    with pytest.raises(FerbenchError, match="exists already"):
        write_manifest(sheet, path)


CELLS = st.text('ab07,;\t"é |', min_size=1, max_size=6).map(str.strip).filter(bool)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=5), st.sampled_from(",;\t"))
def test_arbitrary_cells_round_trip(tmp_path_factory, cells, separator):
    path = tmp_path_factory.getbasetemp() / "cells.csv"
    path.write_bytes(format_csv([("x", "y"), *cells], delimiter=separator).encode())
    rows = read_table(path, ["x", "y"])
    assert [(row.number, row["x"], row["y"]) for row in rows] == [
        (number, *pair) for number, pair in enumerate(cells, 2)
    ]


@given(st.text(max_size=12))
def test_normalize_label_is_idempotent(label):
    assert normalize_label(normalize_label(label)) == normalize_label(label)


def test_describe_path(tmp_path):
    source = describe_path(tmp_path / "a.MOV", apex=12, rotation=-90, view=None)
    assert (source.kind, source.apex, source.rotation, source.view) == ("sequence", "12", "270", "")
    assert describe_path("a.png", onset_path="n.png").kind == "pair"
    with pytest.raises(FerbenchError, match="did you mean 'apex'"):
        describe_path("a.png", apax=1)


RATED = "sample,path,thermal_path,subject\n" + "".join(
    f"{name},clips/{name}.mp4,clips/{name}.mp4,{subject}\n"
    for name, subject in ["as", "bs", "dt", "et"]
)


def test_ratings_are_averaged_over_raters_exactly(directory):
    (directory / "r.csv").write_text(
        "Sample;Rater;Happy;Fear\n"
        "a;1;2;0\na;2;1,5;\n"
        "b;1;1,1;1,3\nb;2;1,2;1,0\n"  # Floating point would break this tie.
        "d;1;0;2\nd;2;0;0,1\n"
        "e;1;0;2\ne;2;0;0\n"
    )
    sheet = read_as_manifest(directory, RATED, ratings=directory / "r.csv")
    assert [(s.source.sample, s.label) for s in sheet.samples] == [
        ("a", "happiness"),
        ("d", "fear"),
    ]
    assert [skipped.reason for skipped in sheet.skipped] == [
        "a tie for the highest mean rating",
        "no mean rating above 1",
    ]


@pytest.mark.parametrize(
    ("ratings", "expected_message"),
    [
        ("sample,happy,fear\na,5,0\nb,0,", "row 2: happy is '5'"),
        ("sample,happy,fear\na,5,0\nb,0,", "row 3: fear is ''"),
        ("sample,happy,fear\nx,2,0", "rates none of the samples"),
        ("sample,valence\na,2", "one column for each rated expression"),
    ],
)
def test_invalid_ratings(directory, ratings, expected_message):
    (directory / "r.csv").write_text(ratings)
    assert expected_message in get_manifest_error(directory, RATED, ratings=directory / "r.csv")


@pytest.mark.real
def test_real_manifests(real_data):
    for name, count, kind in [("stills", 158, "still"), ("pairs", 118, "pair")]:
        sheet = read_dataset(Dataset(path=real_data / f"cmu-faces/{name}.csv"))
        assert [sample.source.kind for sample in sheet.samples] == [kind] * count
        assert len({sample.subject for sample in sheet.samples}) == 20
