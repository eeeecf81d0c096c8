"""`ferbench clean`: remove the results that are outdated or that no request needs."""

import sys
from argparse import Namespace
from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from ferbench.assets import asset
from ferbench.cli.run import PluginOption, parse_snakemake_options
from ferbench.core.errors import FerbenchError

if TYPE_CHECKING:
    from ferbench.pipeline.cleaning import Inventory


def _build_inventory(options: Namespace, plugins: list[Path]) -> tuple[Inventory, list[Path]]:
    """Return what must be kept, and the files of the requests that a given config supersedes."""
    from snakemake.cli import parse_config
    from snakemake.settings.types import ConfigSettings

    from ferbench.core.config import restore_numeric_strings
    from ferbench.fingerprints.files import enable_cache
    from ferbench.pipeline.cleaning import ALL_TARGETS, Inventory
    from ferbench.pipeline.history import Request, read_last_study, read_requests
    from ferbench.pipeline.wiring import study_of, uses_conda

    files = [asset("config/config.yaml"), *map(Path, options.configfile or ())]
    settings = ConfigSettings(parse_config(options.config), files, options.config)
    config = restore_numeric_strings(settings.overwrite_config, options.config or (), files)
    root = Path(config.get("results") or "results").expanduser()
    inventory, last_study, requests = Inventory(root), read_last_study(root), read_requests(root)
    conda = last_study.conda or uses_conda(options.software_deployment_method)
    if options.configfile or set(settings.config) - {"results"}:
        study = study_of(config | {"results": root}, conda)
        config = study.config.model_dump(mode="json")
        inventory.add_study(study, Request(config=config, conda=conda, targets=ALL_TARGETS))
        plugins = [*plugins, *study.config.plugins]
        superseded = [
            path
            for path, request in requests.items()
            if request.config | {"results": config["results"]} != config
        ]
        recorded = [request for path, request in requests.items() if path not in superseded]
    else:
        enable_cache()
        superseded, recorded = [], list(requests.values())
        if last_study.config and (root / "summary.tsv").exists():
            recorded.append(Request(config=last_study.config, conda=conda, targets=ALL_TARGETS))
        if not recorded:
            raise FerbenchError(
                f"{root} has no record of a run: give the study's --config or --configfile."
            )
    for request in recorded:
        inventory.add_recorded_request(request, plugins)
    return inventory, superseded


def clean(
    context: typer.Context,
    yes: Annotated[bool, typer.Option("--yes", help="Remove without confirmation.")] = False,
    plugin: PluginOption = None,
) -> None:
    """List and remove outdated and orphaned results. Files that you added are never removed.

    \b
    ferbench clean -n                         list them, and remove nothing
    ferbench clean                            keep what is current for any earlier command
    ferbench clean --configfile study.yaml    keep this config's results; --config works too

    An outdated result was made from other data, settings or code. An orphaned one belongs to no
    dataset, protocol, method or shard of a config. Removal needs confirmation, or --yes.
    """
    from ferbench.core.text import format_count
    from ferbench.pipeline import cleaning, locks
    from ferbench.report.terminal import sanitize_text

    options = parse_snakemake_options(context.args)
    if unknown := options.unknown or options.targets or options.directory:
        raise FerbenchError(
            f"clean takes -n, --yes, --plugin, --config and --configfile, not {unknown}."
        )
    inventory, superseded = _build_inventory(options, plugin or [])
    root = inventory.root
    for reason in dict.fromkeys(reason for _, reason in inventory.unverified):
        print(sanitize_text(f"Kept the results of a study unchecked. {reason}"), file=sys.stderr)
    if not options.dryrun and root.exists():
        locks.acquire(root)
    leftovers = list(cleaning.find_leftovers(inventory))
    for leftover in leftovers:
        paths = (
            next(filter(path.is_relative_to, leftover.directories), path) for path in leftover.files
        )
        for path, count in Counter(paths).items():
            contents = (
                f"/ ({format_count(count, 'file')} in it)" if path in leftover.directories else ""
            )
            print(sanitize_text(f"{leftover.reason:12}{path}{contents}"))
    sizes = [path.stat().st_size for leftover in leftovers for path in leftover.files]
    total = f"{format_count(len(sizes), 'file')}, {sum(sizes) / 1e6:.1f} MB"
    if options.dryrun:
        print(f"Would remove {total}.")
        return
    if sizes and not yes:
        if not sys.stdin.isatty():
            raise FerbenchError(f"Nothing was removed. To remove these {total}, add --yes.")
        typer.confirm(f"Remove {total}?", abort=True)
    if sizes:
        for leftover in leftovers:
            cleaning.remove_leftover(root, leftover)
        for path in superseded:
            path.unlink()
    print(f"Removed {total}.")
