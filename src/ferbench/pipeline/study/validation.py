"""What would waste a run or cost finished results, refused before any job starts."""

import sys
from pathlib import Path

from ferbench.core.config import Config
from ferbench.core.errors import FerbenchError, format_suggestion
from ferbench.io.files import read_json
from ferbench.pipeline.job import RECORDS
from ferbench.pipeline.study.inputs import DEMO, Input, feature_file, prediction_files
from ferbench.registry.catalogue import Registry


def check_config(config: Config, registry: Registry, datasets: list[Input]) -> None:
    if config.results.is_file() or set("{}<>") & set(str(config.results)):
        raise FerbenchError(f"results must name a folder, without {{ }} < >, not {config.results}.")
    if lacking := sorted(registry.extras - set(registry.available_extras)):
        raise FerbenchError(
            f"The optional extra '{lacking[0]}' is not installed: in the ferbench folder, run "
            f"pip install '.[{lacking[0]}]'"
        )
    for name, pattern in config.features.items():
        if len(datasets) > 1 and "{dataset}" not in str(pattern):
            raise FerbenchError(
                f"With several datasets, the path of the features '{name}' needs {{dataset}}."
            )
        if not any(feature_file(pattern, each.name).is_file() for each in datasets):
            raise FerbenchError(f"The features '{name}' are not at {pattern}: no such file.")
    _keep_inputs_apart(config, datasets)
    _check_presentation(config, registry, [each.name for each in datasets])


def read_paths(config: Config, datasets: list[Input]) -> list[Path]:
    """The files and folders of a user's that the config names."""
    read = [*config.plugins, config.cascade_data.path]
    for each in datasets:
        read += [None if each.built_in else each.path, each.settings.ratings]
        read += [feature_file(pattern, each.name) for pattern in config.features.values()]
        patterns = (pattern for own in config.predictions.values() for pattern in own)
        read += prediction_files(patterns, each.name, "*")
    return [path.resolve() for path in read if path and path.exists()]


def _keep_inputs_apart(config: Config, datasets: list[Input]) -> None:
    """A run overwrites files in a dataset's results, so no input may be there."""
    folders = [(config.results / each.name).resolve() for each in datasets]
    demo = (config.results / DEMO).resolve()
    drawn = (config.results / RECORDS / "draw_demo.json").exists()
    for path in read_paths(config, datasets):
        inside = any(map(path.is_relative_to, [*folders, demo]))
        if inside and not (drawn and path.is_relative_to(demo)):
            raise FerbenchError(
                f"{path} is an input, but lies where this run writes its results. Move it, or set "
                "results to another folder."
            )


def _check_presentation(config: Config, registry: Registry, datasets: list[str]) -> None:
    methods = [*registry.methods, *config.predictions]
    running = methods if config.methods is None else [*config.methods, *config.predictions]
    if config.reference is not None and config.reference not in running:
        raise FerbenchError(
            f"The reference '{config.reference}' is not one of the study's methods: "
            f"{format_suggestion(config.reference, running)}"
        )
    for name, shown in config.display_names.items():
        if name not in (known := [*datasets, *methods]):
            raise FerbenchError(
                f"display_names has '{name}', which is no method or dataset: "
                f"{format_suggestion(name, known)}"
            )
        if not shown.strip():
            raise FerbenchError(f"display_names gives '{name}' an empty name.")
    for names in (running, datasets):
        seen: dict[str, str] = {}
        for name in names:
            shown = " ".join(config.display_names.get(name, name).split())
            if (other := seen.setdefault(shown, name)) != name:
                raise FerbenchError(f"display_names would call both {other} and {name} '{shown}'.")


def check_has_input(config: Config, data: Input) -> None:
    if not (
        data.sheet.has_recordings or data.feature_files or config.predictions or config.methods
    ):
        raise FerbenchError(
            f"{data.path} has no column 'path', so '{data.name}' has no recordings. Add that "
            "column, or give features or predictions in the config."
        )


def check_reachable(config: Config, data: Input) -> None:
    states = [state for camera in data.raw.values() for state in camera.values()]
    unreadable = [state.unreadable for state in states if state.unreadable]
    if len(unreadable) > config.max_excluded * len(states):
        raise FerbenchError(
            f"{len(unreadable)} of the {len(states)} recordings of '{data.name}' cannot be read, "
            f"such as {unreadable[0]}, and max_excluded allows {config.max_excluded:.0%}. Is a "
            "drive not mounted?"
        )


def check_against_last_run(config: Config, data: Input, camera: str) -> None:
    """Results are never replaced by those of other data by accident, or of data half away."""
    file = config.results / data.name / f"{camera}.json"
    try:
        earlier = read_json(file)
        folder, then = Path(earlier["folder"]), earlier["raw"]
    except OSError, ValueError, KeyError:
        return
    now = data.raw[camera]
    way_out = f"If that is for good, delete {file} and run again."
    related = any(s in now and now[s].digest == digest for s, (digest, _) in then.items())
    if then and not (related or folder == data.folder or data.given_name or data.built_in):
        raise FerbenchError(
            f"{config.results / data.name} holds the results of other data, from {folder}. Give "
            f"this dataset a name of its own with name=NAME, or replace them with name={data.name}."
        )
    read = {sample: path for sample, (_, path) in then.items() if path}
    if lost := [now[s].unreadable for s in read if s in now and now[s].unreadable]:
        raise FerbenchError(
            f"{len(lost)} of the recordings of '{data.name}' that the last run read cannot be read "
            f"now, such as {lost[0]}. Bring them back, or take them out of the dataset. {way_out}"
        )
    if not (related or folder == data.folder) or data.built_in or data.sheet.layout == "manifest":
        return
    if gone := [
        path for s, path in read.items() if s not in now and not (data.folder / path).exists()
    ]:
        text = (
            f"{len(gone)} of {len(then)} recordings of '{data.name}' are gone, such as {gone[0]}."
        )
        if len(gone) > config.max_excluded * len(then):
            raise FerbenchError(f"{text} Is a drive not mounted? {way_out}")
        print(text, file=sys.stderr)
