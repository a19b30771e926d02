"""The commands that analyse data."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from latentbold.cli import options
from latentbold.core.errors import InputError
from latentbold.core.version import __version__

if TYPE_CHECKING:
    from latentbold.report.results import Results


@click.command("run", cls=options.LabelsCommand)
@options.dataset
@click.argument("level", type=click.Choice(list(options.LEVELS)), metavar="participant|group")
@options.labels
@options.resources
@options.no_report
@click.option("--draft", is_flag=True, help="Keep OUT's finished results until `group` succeeds.")
@click.version_option(__version__, prog_name="latentbold")
def run(**given: Any) -> None:
    """Analyse a BIDS dataset as its plan says.

    `participant` fits behaviour and the first level. `group` brings every participant up to date
    and goes on to group maps, ROI tests, verdicts and the report.
    """
    from latentbold import api
    from latentbold.cli import settings

    level: Any = options.LEVELS[given["level"]]
    arguments = settings.dataset_arguments(given) | settings.resources(given["out"], given)
    results = api.run(**arguments, level=level, report=not given["no_report"], draft=given["draft"])
    if level == "group":
        conclude(results)
    else:
        _say_if_drafted(results, given["out"])
        if results.root == given["out"].absolute() and not results.finished and results.report:
            click.echo("The report and group results there are out of date until you run `group`.")
        click.echo(f"Results: {results.root}")


@click.command(cls=options.LabelsCommand)
@options.dataset
@options.labels
@options.resources
@click.option("--no-report", is_flag=True, hidden=True)
def check(**given: Any) -> None:
    """Write designs and VIFs and list all input problems, without reading a voxel."""
    from latentbold import api
    from latentbold.cli import settings
    from latentbold.core.files import participant_id

    results = api.check(
        **settings.dataset_arguments(given), **settings.resources(given["out"], given)
    )
    asked = set(map(participant_id, given["labels"]))
    checked = [name for name in results.participants if name in asked or not asked]
    if rivals := results.rivals():
        click.echo(f"\nHow modulators correlate with what else could explain them:\n{rivals}\n")
    click.echo(f"Checked {len(checked)} participant(s): ready to run.")
    _say_if_drafted(results, given["out"])
    click.echo(f"Designs and vif.tsv: {results.root}")


@click.command(cls=options.LabelsCommand)
@options.dataset
@options.labels
@options.resources
def export(**given: Any) -> None:
    """Write each design's events and modulators as FSL and SPM files."""
    from latentbold import api
    from latentbold.cli import settings

    results = api.export(
        **settings.dataset_arguments(given), **settings.resources(given["out"], given)
    )
    _say_if_drafted(results, given["out"])
    click.echo(f"Exported to {results.root / 'export'}")


@click.command()
@click.argument("trials", type=options.PATH)
@click.argument("out", type=options.PATH)
@click.option("--model", "models", multiple=True, metavar="M", help="A name, or my_models.py:name.")
@click.option("--method", metavar="X", help="hierarchical (the default), individual or pooled.")
@click.option("--column", "columns", multiple=True, metavar="ROLE=NAME", help="An input's column.")
@click.option("--set", "fixed", multiple=True, metavar="PARAMETER=VALUE", help="Hold it fixed.")
@options.plan
@options.resources
@options.no_report
def fit(trials: Path, out: Path, **given: Any) -> None:
    """Fit and compare learning models, on a BIDS folder or one table with participant_id."""
    from latentbold import api
    from latentbold.cli import settings

    results = api.fit(
        trials,
        plan=given["plan"],
        models=given["models"],
        method=given["method"],
        columns=_pairs(given["columns"], "column"),
        set=_pairs(given["fixed"], "set"),
        report=not given["no_report"],
        **settings.resources(out, given),
    )
    conclude(results)


@click.command()
@click.argument("maps", type=options.PATH)
@click.argument("out", type=options.PATH)
@options.plan
@options.resources
@options.no_report
def infer(maps: Path, out: Path, **given: Any) -> None:
    """Run the group and ROI stages on contrast maps made elsewhere.

    MAPS is a table with participant_id, contrast, path (relative to the table) and covariates.
    """
    from latentbold import api
    from latentbold.cli import settings

    report = not given["no_report"]
    conclude(api.infer(maps, plan=given["plan"], report=report, **settings.resources(out, given)))


def conclude(results: "Results") -> None:
    """Print the table that answers the question, and where to read on."""
    if answer := results.answer():
        click.echo(f"\n{answer}\n")
    click.echo(f"Report: {results.report}" if results.report else f"Results: {results.root}")


def _say_if_drafted(results: "Results", out: Path) -> None:
    if results.root != out.absolute():
        click.echo(f"The results in {out} are unchanged, and this run's files are in its draft.")


def _pairs(words: tuple[str, ...], flag: str) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise InputError(f"--{flag} {word}: write it as name=value.")
    return dict(word.split("=", 1) for word in words)
