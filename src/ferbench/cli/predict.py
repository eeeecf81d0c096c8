"""`ferbench predict`: classify new videos, directories of frames or stills."""

import csv
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ferbench.core.errors import FerbenchError, SampleError
from ferbench.io.files import escape_cell

if TYPE_CHECKING:
    from ferbench.predictor import Model

Row = dict[str, Any]


def _print_table(rows: Iterable[Row], header: list[str]) -> None:
    writer = csv.writer(sys.stdout, delimiter="\t", lineterminator="\n")
    for index, row in enumerate(rows):
        if not index:
            writer.writerow(header)
        cells = row | {
            f"p_{name}": probability for name, probability in row["probabilities"].items()
        }
        writer.writerow(escape_cell(cells.get(name)) for name in header)
        sys.stdout.flush()


def _print_json(rows: Iterable[Row]) -> None:
    for index, row in enumerate(rows):
        print("," if index else "[\n", json.dumps(row), sep="", flush=True)
    print("]")


def _predict_recording(
    model: Model, path: Path, figure_path: Path | None, columns: Row
) -> Iterator[Row]:
    from ferbench.faces.drawing import draw_tracking

    prediction = model.predict(path, **columns)
    if figure_path:
        draw_tracking(prediction.clip, figure_path)
    row: Row = {"predicted": prediction.label, "probabilities": prediction.probabilities}
    yield row | {"onset": prediction.onset, "apex": prediction.apex}


def _predict_timeline(model: Model, path: Path, figure_path: Path, columns: Row) -> Iterator[Row]:
    windows = []
    for window in model.timeline(path, **columns):
        windows.append(window)
        row: Row = {"start": window.start, "end": window.end, "predicted": window.label}
        row["probabilities"] = window.probabilities
        yield row | ({"error": window.error} if window.error else {})
    from ferbench.timeline.drawing import draw_timeline

    description = f"{model.about['method']}, trained on {model.about['dataset']}"
    title = f"{path.resolve().name}: {description}"
    if model.about["synthetic"]:
        title += " (synthetic)"
    try:
        draw_timeline(windows, figure_path, title)
    except OSError as error:
        raise SampleError(
            f"{figure_path} cannot be written ({error.strerror}): use --pictures"
        ) from error
    print(f"The timeline is drawn in {figure_path}", file=sys.stderr)


def predict(
    model: Annotated[
        Path, typer.Argument(help="From `ferbench run models`: results/DATASET/models/METHOD.h5.")
    ],
    recordings: Annotated[
        list[Path], typer.Argument(help="Videos, directories of frames or stills.")
    ],
    every: Annotated[
        float | None,
        typer.Option(
            metavar="SECONDS", help="Classify windows of this length, and plot a timeline."
        ),
    ] = None,
    fps: Annotated[
        float | None, typer.Option(help="With --every: the frame rate of a directory of frames.")
    ] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
    figure_directory: Annotated[
        Path | None,
        typer.Option(
            "--pictures", help="Output directory for a figure of each tracked face or timeline."
        ),
    ] = None,
    onset: Annotated[
        str | None, typer.Option(help="A frame index from 0, a time, a file name, or auto.")
    ] = None,
    apex: Annotated[str | None, typer.Option(help="As for --onset, or last or none.")] = None,
    column: Annotated[
        list[str] | None,
        typer.Option(
            "--set",
            help="A manifest column, such as onset_path=neutral.jpg or thermal_path=heat.npy.",
        ),
    ] = None,
    plugin: Annotated[
        list[Path] | None,
        typer.Option(help="A plugin file with the model's custom descriptors or estimator."),
    ] = None,
    trust: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="A module, class or function that the model may call."),
    ] = None,
    face_models: Annotated[
        Path | None, typer.Option(help="A directory with the face networks.")
    ] = None,
) -> None:
    """Classify new recordings, with calibrated probabilities. Exits with 1 if any fails."""
    from ferbench.predictor import Model

    if fps is not None and every is None:
        raise FerbenchError("--fps is for a timeline: give --every too.")
    if malformed := [text for text in column or () if "=" not in text]:
        raise FerbenchError(f"--set takes COLUMN=VALUE, not '{malformed[0]}'.")
    columns = {"onset": onset, "apex": apex} | dict(text.split("=", 1) for text in column or ())
    predictor = Model(model, plugin or (), trust or (), face_models)
    synthetic = predictor.about["synthetic"]
    if synthetic:
        print("This model was trained on synthetic faces.", file=sys.stderr)
    failed_paths = []

    def iter_rows() -> Iterator[Row]:
        for number, path in enumerate(recordings, 1):
            name = f"{number}-{path.resolve().stem}"
            if every is None:
                results = _predict_recording(
                    predictor, path, figure_directory and figure_directory / f"{name}.png", columns
                )
            else:
                figure_path = (figure_directory or Path()) / f"{name}.timeline.png"
                results = _predict_timeline(
                    predictor, path, figure_path, columns | {"every": every, "fps": fps}
                )
            row = {
                "path": str(path),
                "predicted": None,
                "probabilities": {},
                "synthetic": synthetic,
            }
            try:
                yield from (row | result for result in results)
            except SampleError as error:
                failed_paths.append(path)
                print(f"{path}: {error}", file=sys.stderr)
                yield row | {"error": str(error)}

    if as_json:
        _print_json(list(iter_rows()) if every is None else iter_rows())
    else:
        prediction_columns = ["predicted", *(f"p_{name}" for name in predictor.classes)]
        result_columns = (
            [*prediction_columns, "onset", "apex"]
            if every is None
            else ["start", "end", *prediction_columns]
        )
        _print_table(iter_rows(), ["path", *result_columns, "synthetic", "error"])
    raise typer.Exit(bool(failed_paths))
