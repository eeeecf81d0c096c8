"""`ferbench export`: a study's faces and folds, for training with any framework."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ferbench.cli.run import PluginOption, parse_snakemake_options, run_workflow
from ferbench.core.errors import FerbenchError


def export(
    context: typer.Context,
    out: Annotated[Path, typer.Option(help="A new or empty output directory.")] = Path("export"),
    size: Annotated[
        int, typer.Option(min=8, max=1024, help="Image width and height in pixels.")
    ] = 112,
    colour: Annotated[
        bool, typer.Option("--colour/--grey", "--color/--gray", help="RGB, or one channel.")
    ] = True,
    frames: Annotated[
        int, typer.Option(min=1, max=1024, help="Frames per sample; 1 selects the apex.")
    ] = 1,
    output_format: Annotated[
        Literal["npy", "png"], typer.Option("--format", help="One array, or one file per frame.")
    ] = "npy",
    plugin: PluginOption = None,
) -> None:
    """Export the aligned faces and the folds, for training outside ferbench.

    \b
    ferbench export --size 64 --grey            the study that wrote results/summary.tsv
    ferbench export --configfile study.yaml     this study; --config works too

    Outdated alignments and folds are recomputed first. Other arguments are passed to Snakemake.
    To evaluate the resulting predictions, use the config key `predictions`.
    """
    from ferbench.core.config import parse_config
    from ferbench.fingerprints.files import WORKING_DIRECTORY
    from ferbench.io.files import write_json
    from ferbench.pipeline import exporting
    from ferbench.pipeline.history import read_last_study
    from ferbench.pipeline.plugin_trust import check_plugins
    from ferbench.pipeline.wiring import Jobs
    from ferbench.report.terminal import sanitize_text

    arguments, options = context.args, parse_snakemake_options(context.args)
    if unexpected := options.unknown or options.targets:
        raise FerbenchError(
            f"export does not take '{unexpected[0]}'. Set the output directory with --out."
        )
    if options.dryrun or options.directory:
        raise FerbenchError("export takes neither -n nor --directory: try `ferbench run folds -n`.")
    if out.is_file() or (out.exists() and any(out.iterdir())):
        raise FerbenchError(
            f"{out} exists already. Delete it, or set another directory with --out."
        )
    overrides = dict(assignment.split("=", 1) for assignment in options.config or ())
    if not options.configfile and overrides.keys() <= {"results"}:
        root = Path(overrides.get("results", "results")).expanduser()
        last_study = read_last_study(root)
        if not last_study.config:
            raise FerbenchError(
                f"{root} has no summary: give the study's --config or --configfile."
            )
        config = last_study.config | {"results": str(root)}
        check_plugins(root, parse_config(config).plugins, plugin or ())
        write_json(file := WORKING_DIRECTORY / "exported.json", config)
        arguments = [
            *arguments,
            "--configfile",
            str(file),
            *(["--sdm", "conda"] if last_study.conda else []),
        ]
    sys.argv[1:] = ["folds", *arguments]  # the workflow reads its targets from sys.argv
    run_workflow(sys.argv[1:])
    if not (jobs := Jobs.latest) or not jobs.has_executed:
        raise FerbenchError("Snakemake did not execute the workflow, so nothing is exported.")
    for line in exporting.export(
        jobs.study, out, exporting.Look(size, colour, frames, output_format)
    ):
        print(sanitize_text(line))
