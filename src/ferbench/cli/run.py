"""`ferbench run`: run the installed workflow from any directory."""

from argparse import Namespace
from pathlib import Path
from typing import Annotated

import typer
import yaml

from ferbench.assets import asset
from ferbench.core.errors import FerbenchError
from ferbench.pipeline.job import RECORDS

TARGETS = ("all", "papers", "models", "faces", "features", "folds")
PluginOption = Annotated[
    list[Path] | None,
    typer.Option("--plugin", help="A plugin of the recorded study that may be imported."),
]
_MULTI_VALUE_OPTIONS = ("--config", "-C", "--configfile", "--configfiles")


def _normalize_arguments(arguments: list[str]) -> list[str]:
    """Move targets that `--config` would consume to the front, and resolve bundled profiles."""
    targets: list[str] = []
    other_arguments: list[str] = []
    option = ""
    for token in (
        part
        for argument in arguments
        for part in (argument.split("=", 1) if argument.startswith("--profile=") else [argument])
    ):
        option = token if token.startswith("-") else option
        bundled_profile = asset("config/profiles") / Path(token).name
        if (
            other_arguments[-1:] == ["--profile"]
            and not Path(token).exists()
            and bundled_profile.is_dir()
        ):
            token = str(bundled_profile)
        (
            targets if token in TARGETS and option in _MULTI_VALUE_OPTIONS else other_arguments
        ).append(token)
    return targets + other_arguments


def _check_configfile(path: Path) -> None:
    """Reject an unreadable or invalid file. Snakemake would print a traceback or no line number."""
    try:
        yaml.safe_load(path.read_bytes())
    except OSError as error:
        raise FerbenchError(f"The config file {path} cannot be read: {error.strerror}.") from None
    except yaml.YAMLError as error:
        raise FerbenchError(f"The config file {path} is not valid YAML in UTF-8: {error}") from None


def parse_snakemake_options(arguments: list[str]) -> Namespace:
    """Parse Snakemake's arguments, and validate ``--config`` and ``--configfile``.

    Parameters
    ----------
    arguments : list of str
        The command-line arguments.

    Returns
    -------
    Namespace
        Snakemake's options, with the unrecognised arguments in ``unknown``.
    """
    from snakemake.cli import get_argument_parser

    options, unknown = get_argument_parser().parse_known_args(arguments)
    options.unknown = unknown
    for path in options.configfile or ():
        _check_configfile(Path(path))
    if malformed := [entry for entry in options.config or () if "=" not in entry]:
        raise FerbenchError(f"--config takes KEY=VALUE without spaces, not '{malformed[0]}'.")
    return options


def run(
    context: typer.Context,
    show_log: bool = typer.Option(
        False, "--show-log", help="Print Snakemake's log instead of progress bars."
    ),
) -> None:
    """Run the workflow in the current directory. Accepts Snakemake's arguments.

    \b
    ferbench run                                   the synthetic demo
    ferbench run --config data=PATH methods=a,b    one dataset
    ferbench run --configfile study.yaml           many; add -n for a dry run
    ferbench run papers --config data=PATH         the papers' tables and figures
    ferbench run models --config data=PATH         models for `ferbench predict`
    ferbench run --profile slurm ...               on a cluster

    It uses all cores by default. Snakemake's log is kept in .snakemake/log.
    """
    run_workflow(context.args, show_log)


def run_workflow(arguments: list[str], show_log: bool = False) -> None:
    """Run Snakemake in this process.

    Parameters
    ----------
    arguments : list of str
        Snakemake's command-line arguments.
    show_log : bool
        Whether to print Snakemake's log instead of progress bars.

    Raises
    ------
    SystemExit
        If the workflow fails.
    """
    from snakemake.cli import main
    from snakemake_interface_logger_plugins.registry import LoggerPluginRegistry

    from ferbench.cli import progress
    from ferbench.pipeline.wiring import Jobs

    normalized = _normalize_arguments(arguments)
    options = parse_snakemake_options(normalized)
    for path in (Path(target) for target in options.targets or () if target not in TARGETS):
        if not any(map(_is_results_directory, path.absolute().parents)) and (
            path.is_dir() or path.suffix in (".csv", ".xlsx", ".yaml", ".yml")
        ):
            option = "--configfile " if path.suffix.startswith(".y") else "--config data="
            raise FerbenchError(
                f"{path} is not a target. Did you mean: ferbench run {option}{path}"
            )
    default_arguments = [] if options.cores or options.jobs or options.profile else ["--cores=all"]
    wants_log = options.dryrun or options.verbose or options.printshellcmds or options.logger
    if not (show_log or wants_log):
        LoggerPluginRegistry().register_plugin("snakemake_logger_plugin_ferbench", progress)
        default_arguments.append("--logger=ferbench")
    try:
        main([f"--snakefile={asset('Snakefile')}", *default_arguments, *normalized])
    except SystemExit as system_exit:
        if system_exit.code:
            raise
        # Snakemake calls no handler when there is nothing to be done.
        if not options.dryrun and Jobs.latest and Jobs.latest.has_executed:
            Jobs.latest.end()


def _is_results_directory(directory: Path) -> bool:
    return (directory / RECORDS).is_dir()
