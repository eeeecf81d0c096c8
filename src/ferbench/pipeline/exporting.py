"""A study's faces and folds as plain files: NumPy arrays or PNG pictures, and tables."""

import math
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from ferbench.core.errors import FerbenchError
from ferbench.core.text import format_count
from ferbench.evaluation.splits import LabelledSample
from ferbench.evaluation.training import make_inner_folds, make_validation_split
from ferbench.faces.views import render_faces
from ferbench.io.files import PARTIAL_PREFIX, read_json, write_json, write_text, write_tsv
from ferbench.io.store import read_shard
from ferbench.pipeline import locks
from ferbench.pipeline.study.features import Features
from ferbench.pipeline.study.runs import Split
from ferbench.pipeline.study.study import Study
from ferbench.report.formatting import append_warnings

MOST_ROWS = 20_000_000
"""In one table of folds, which has a row for every fold and sample."""
_FOLD_COLUMNS = ("fold", "part", "inner_fold", "dataset", "index", "sample")

Places = dict[str, int]
"""Each exported sample's index."""


@dataclass(frozen=True)
class Look:
    size: int
    colour: bool
    frames: int
    format: str

    @property
    def shape(self) -> tuple[int, ...]:
        return self.frames, self.size, self.size, 3 if self.colour else 1


def export(study: Study, out: Path, look: Look) -> list[str]:
    """The folder appears whole or not at all. Returns a line on each dataset."""
    root = study.config.results
    locks.acquire(root)
    if outdated := [job.name for job in study.target("folds") if not job.is_current()]:
        raise FerbenchError(f"{outdated[0]} is out of date: export again.")
    for data in study.datasets:
        if data.path.is_dir() and out.resolve().is_relative_to(data.path.resolve()):
            raise FerbenchError(f"{out} lies inside the raw data at {data.path}: set --out.")
    for split in study.splits:
        if split.folds * len(split.training.sources) > MOST_ROWS:
            raise FerbenchError(
                f"{split.folds:,} folds of {len(split.training.sources):,} samples are over the "
                f"limit of {MOST_ROWS:,} rows: export another protocol than {split.folding.name}."
            )
    lost = {name: _lost(features) for name, features in study.features.items()}
    places = {
        name: {
            s: i for i, s in enumerate(s.sample for s in f.sources if s.sample not in lost[name])
        }
        for name, f in study.features.items()
    }
    try:
        out.absolute().parent.mkdir(parents=True, exist_ok=True)
        faces = sum(len(places[name]) for name, f in study.features.items() if _has_faces(f))
        _check_room(out, faces * math.prod(look.shape) * (look.format == "npy"))
        with tempfile.TemporaryDirectory(
            prefix=PARTIAL_PREFIX, dir=out.absolute().parent
        ) as scratch:
            new = Path(scratch, "new")
            lines = [
                _write_dataset(
                    new / name, features, _classes(study, features), places[name], lost[name], look
                )
                for name, features in study.features.items()
            ]
            for split in study.splits:
                table = new.joinpath(*split.wildcards.values(), "folds.tsv")
                write_tsv(table, _FOLD_COLUMNS, _fold_rows(split, places))
            new.replace(out.resolve())
    except OSError as error:
        raise FerbenchError(f"{out} cannot be written: {error.strerror}.") from error
    return [*lines, f"Wrote {out}."]


def _check_room(out: Path, size: int) -> None:
    if size > (free := shutil.disk_usage(out.absolute().parent).free):
        raise FerbenchError(
            f"The faces take {size / 1e9:,.1f} GB, and {free / 1e9:,.1f} GB are free at {out}: "
            "lower --size or --frames."
        )


def _has_faces(features: Features) -> bool:
    return any(source.path for source in features.sources)


def _lost(features: Features) -> dict[str, str]:
    """The samples without a face, where others have one, each with the reason."""
    if not _has_faces(features):
        return {}
    unseen = {s.sample: "has no visible recording" for s in features.sources if not s.path}
    return unseen | read_json(features.graph.root / features.data.name / "faces.json")["failures"]


def _classes(study: Study, features: Features) -> list[str]:
    """Where one dataset trains for another, all share one numbering."""
    crossed = any(split.training is not split.test for split in study.splits)
    datasets = study.features.values() if crossed else [features]
    return sorted({sample.label for each in datasets for sample in each.data.sheet.samples})


def _write_dataset(
    folder: Path,
    features: Features,
    classes: list[str],
    places: Places,
    lost: dict[str, str],
    look: Look,
) -> str:
    sheet, has_faces = features.data.sheet, _has_faces(features)
    write_text(folder / "classes.txt", "".join(f"{name}\n" for name in classes))
    rows = [
        {"index": places[s.source.sample], "sample": s.source.sample, "subject": s.subject}
        | {"label": s.label, "class": classes.index(s.label)}
        for s in sheet.samples
        if s.source.sample in places
    ]
    write_tsv(folder / "samples.tsv", ("index", "sample", "subject", "label", "class"), rows)
    excluded = [{"sample": sample, "reason": reason} for sample, reason in sorted(lost.items())]
    write_tsv(folder / "excluded.tsv", ("sample", "reason"), [*excluded, *map(vars, sheet.skipped)])
    about = {"fingerprint": features.data.fingerprint, "synthetic": sheet.synthetic}
    about |= {"aligner": features.data.aligner.base, "seed": features.config.seed}
    write_json(folder / "about.json", about | (asdict(look) if has_faces else {}))
    if has_faces:
        write = _write_array if look.format == "npy" else _write_pictures
        write(folder, _faces(features, places, look), (len(places), *look.shape))
    what = f"of {' x '.join(map(str, look.shape))}" if has_faces else "without faces"
    title = append_warnings(folder.name, sheet.synthetic)
    line = f"{title}: {format_count(len(places), 'sample')} {what}"
    return line + f"; {len(lost):,} more in excluded.tsv" * bool(lost)


Faces = Iterator[tuple[int, np.ndarray]]


def _faces(features: Features, places: Places, look: Look) -> Faces:
    for shard in features.faces:
        file = features.graph.root / features.data.name / "faces" / f"{shard}.h5"
        for sample, clip in read_shard(file):
            yield places[sample], render_faces(clip, look.size, look.colour, look.frames)


def _write_array(folder: Path, faces: Faces, shape: tuple[int, ...]) -> None:
    """Each face goes straight to its place in the file, so that memory holds one only."""
    with (folder / "faces.npy").open("wb") as file:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
        start = file.tell()
        for index, face in faces:
            file.seek(start + index * face.size)
            file.write(face.tobytes())


def _write_pictures(folder: Path, faces: Faces, shape: tuple[int, ...]) -> None:
    (folder / "faces").mkdir()
    for index, face in faces:
        for number, frame in enumerate(face):
            name = f"{index}-{number}" if len(face) > 1 else index
            Image.fromarray(frame.squeeze()).save(folder / f"faces/{name}.png", compress_level=1)


def _training_rows(rows: Sequence[LabelledSample], seed: int) -> Iterator[dict[str, Any]]:
    inner = {
        i: k for k, (_, held) in enumerate(make_inner_folds(rows, seed)) for i in held.tolist()
    }
    validation = set(make_validation_split(rows, seed)[1].tolist())
    for index, row in enumerate(rows):
        part = "validation" if index in validation else "train"
        yield {"sample": row.sample, "part": part, "inner_fold": inner.get(index)}


def _fold_rows(split: Split, places: dict[str, Places]) -> Iterator[dict[str, Any]]:
    saved = read_json(split.job.root.joinpath(*split.wildcards.values(), "split.json"))
    tested, trained = split.test.data.name, split.training.data.name
    test = [LabelledSample(*row) for row in saved["test"] if row[0] in places[tested]]
    training = [LabelledSample(*r) for r in saved.get("training", test) if r[0] in places[trained]]
    for fold in saved["folds"]:
        held_out = [{"sample": row.sample, "part": "test"} for row in test if row.fold == fold]
        others = [row for row in training if row.fold != fold and held_out]
        fitted = _training_rows(others, split.folding.seed) if others else ()
        for name, rows in ((trained, fitted), (tested, held_out)):
            for row in rows:
                yield row | {"fold": fold, "dataset": name, "index": places[name][row["sample"]]}
