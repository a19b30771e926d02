"""The commands that analyse data."""

from pathlib import Path
from typing import Any

import click

from latentbold import __version__
from latentbold.cli import options
from latentbold.core.errors import InputError

HEADINGS = {"name": "hypothesis", "meaning": "tests", "mean": "effect", "p_deciding": "p"}


@click.command("run", cls=options.Command)
@options.dataset
@click.argument("level", type=click.Choice(list(options.LEVELS)), metavar="participant|group")
@options.labels
@options.resources
@options.no_report
@click.version_option(__version__, prog_name="latentbold")
def run(**given: Any) -> None:
    """Analyse a BIDS dataset as its plan says.

    `participant` fits behaviour and the first level. `group` brings every participant up to date
    and goes on to group maps, ROI tests, verdicts and the report.
    """
    from latentbold.cli import settings

    analysis = settings.dataset_analysis(given)
    if options.LEVELS[given["level"]] == "group":
        settings.execute(analysis, "group", given)
        conclude(analysis.out)
    else:
        settings.execute(analysis, "participant", given)
        click.echo(f"Results: {analysis.out}")


@click.command(cls=options.Command)
@options.dataset
@options.labels
@options.resources
@click.option("--no-report", is_flag=True, hidden=True)
def check(**given: Any) -> None:
    """Write designs and VIFs and list all input problems, without reading a voxel."""
    from latentbold.cli import settings

    analysis = settings.dataset_analysis(given)
    participants = settings.execute(analysis, "check", given)
    click.echo(f"Checked {len(participants)} participant(s): ready to run.")
    click.echo(f"Designs and vif.tsv: {analysis.out}")


@click.command(cls=options.Command)
@options.dataset
@options.labels
@options.resources
def export(**given: Any) -> None:
    """Write each design's events and modulators as FSL and SPM files."""
    from latentbold.cli import settings

    analysis = settings.dataset_analysis(given)
    settings.execute(analysis, "export", given)
    click.echo(f"Exported to {analysis.out}")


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
    from latentbold.cli import settings
    from latentbold.plan import load_plan

    if given["plan"] and any(given[key] for key in ("models", "method", "columns", "fixed")):
        raise InputError("Give either --plan, or --model and its options, not both.")
    if given["plan"]:
        plan = load_plan(given["plan"])
    else:
        from latentbold.authoring.flags import plan_from_flags
        from latentbold.cli.environment import use_writable_caches

        use_writable_caches((given["work_dir"] or out / ".work").absolute())
        pairs = [
            _pairs(given[key], flag) for key, flag in (("columns", "column"), ("fixed", "set"))
        ]
        plan = plan_from_flags(given["models"], given["method"], *pairs)
    source = {"bids" if trials.is_dir() else "trials": trials.absolute()}
    analysis = settings.analysis(plan, out, imaging=False, **source)
    settings.execute(analysis, "fit", given)
    conclude(analysis.out, "comparison.tsv", ["fit", "nll", "bic", "ibic"])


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
    from latentbold.cli import settings
    from latentbold.plan import load_plan, make_plan

    if maps.is_dir():
        raise InputError(
            f"{maps} is a folder. Give a table with one row a map, and the columns participant_id, "
            "contrast, path (relative to the table) and any covariates."
        )
    plan = load_plan(given["plan"]) if given["plan"] else make_plan({})
    analysis = settings.analysis(plan, out, maps=maps.absolute())
    settings.execute(analysis, "infer", given)
    conclude(analysis.out)


def conclude(out: Path, name: str = "hypotheses.tsv", columns: list[str] | None = None) -> None:
    """Print the table that answers the question, and where to read on."""
    from latentbold.tables.files import read_table

    if (out / name).exists() and len(table := read_table(out / name)):
        shown = table[columns or ["name", "meaning", "mean", "p_deciding", "verdict", "status"]]
        shown = shown.rename(columns=HEADINGS)
        digits = ".1f" if columns else ".3g"
        text = shown.to_string(index=False, na_rep="n/a", float_format=lambda x: f"{x:{digits}}")
        click.echo(f"\n{text}\n")
    report = out / "report.html"
    click.echo(f"Report: {report}" if report.exists() else f"Results: {out}")


def _pairs(words: tuple[str, ...], flag: str) -> dict[str, str]:
    for word in words:
        if "=" not in word:
            raise InputError(f"--{flag} {word}: write it as name=value.")
    return dict(word.split("=", 1) for word in words)
