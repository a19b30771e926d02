"""The commands that set a study up, register it and send it to a cluster."""

import json
from pathlib import Path
from typing import Any

import click

from latentbold.cli import analyse, options
from latentbold.cli.environment import use_writable_caches
from latentbold.core.errors import InputError

PASSED_ON = {
    "plan": "--plan",
    "derivatives": "--derivatives",
    "task": "--task-id",
    "session": "--session-label",
    "space": "--space",
    "desc": "--desc-label",
    "bids_filter_file": "--bids-filter-file",
    "smoothing": "--smoothing",
    "seed": "--random-seed",
    "work_dir": "--work-dir",
}


@click.command()
@click.argument("out", type=options.PATH)
@options.resources
@options.no_report
def demo(out: Path, **given: Any) -> None:
    """Simulate a small study in OUT/bids and analyse it."""
    from latentbold import api
    from latentbold.cli import settings

    _simulate("bandit", out / "bids", given["nprocs"])
    resources = settings.resources(out / "results", given)
    analyse.conclude(api.run(out / "bids", report=not given["no_report"], **resources))


@click.command()
@click.argument("template")
@click.argument("out", type=options.PATH)
@click.option("--participants", type=click.IntRange(1, 5000), metavar="N", help="Default: 12.")
@click.option("--runs", type=click.IntRange(1, 100), metavar="N", help="Default: the template's.")
@click.option("--seed", type=click.IntRange(0), default=0, metavar="S", help="Default: 0.")
@click.option("--null", is_flag=True, help="Plant nothing.")
@click.option("--full-size", is_flag=True, help="Voxels of 2.5 mm, on fMRIPrep's grid.")
@click.option("--choices", type=options.PATH, metavar="TRIALS", help="Real choices, for agents'.")
@click.option("--nprocs", type=click.IntRange(1, 4096), metavar="N", help="Processors to use.")
def simulate(template: str, out: Path, nprocs: int | None, **study: Any) -> None:
    """Simulate a study: its dataset, plan and planted truth.

    TEMPLATE is bandit, charpentier2020 or dunne2016.
    """
    _simulate(template, out, nprocs, **study)
    click.echo(f"Simulated dataset: {out}\nAnalyse it with: latentbold {out} RESULTS group")


def _simulate(template: str, out: Path, nprocs: int | None, **study: Any) -> None:
    out = out.absolute()
    use_writable_caches(out.parent / ".work")
    from latentbold.simulation.study import Simulation, simulate
    from latentbold.workflows.resources import allotted_processors

    simulate(Simulation(template, **study), out, nprocs or allotted_processors())


@click.command()
@click.argument("bids", type=options.PATH)
@click.option("--template", metavar="T", help="Start from charpentier2020, dunne2016 or bandit.")
@click.option("--from", "model", type=options.PATH, metavar="FILE", help="A BIDS Stats Model.")
@options.derivatives
@click.option("-t", "--task-id", "--task", "task", help="The task, where there are several.")
@click.option("--space", help="The space, where there are several.")
def init(bids: Path, template: str | None, model: Path | None, **given: Any) -> None:
    """Print a commented starting plan, drawn from the dataset."""
    from latentbold.authoring import starting_plan, translation
    from latentbold.bids_templates.catalog import Template
    from latentbold.dataset.survey import Survey

    if template and model:
        raise InputError("Give either --template or --from, not both.")
    data = {key: given[key] for key in ("task", "space") if given[key]}
    survey = Survey(bids, given["derivatives"], data)
    if model:
        text = translation.translated_text(model, survey)
    elif template:
        text = starting_plan.from_template(survey, Template(template))
    else:
        text = starting_plan.from_dataset(survey)
    click.echo(text, nl=False)


@click.command()
def schema() -> None:
    """Print the plan's JSON Schema, for editors."""
    from latentbold.plan.reference import json_schema

    click.echo(json.dumps(json_schema(), indent=2))


@click.command()
@click.argument("plan", type=options.PATH)
def lock(plan: Path) -> None:
    """Freeze a plan and every file that it names."""
    from latentbold.plan import load_plan

    loaded = load_plan(plan)
    from latentbold.authoring.preregister import lock

    digest, *files = lock(loaded, plan.absolute())
    click.echo(f"Locked. Keep these beside the plan: {', '.join(map(str, files))}", err=True)
    click.echo("Quote this digest in the preregistration:", err=True)
    click.echo(digest)


@click.command()
@click.argument("out", type=options.PATH)
@click.argument("folder", type=options.PATH, metavar="DIR")
@click.option(
    "--smallest-effect",
    type=click.FloatRange(0.001, 10),
    default=0.2,
    metavar="D",
    help="The least Cohen's d worth finding. Default: 0.2.",
)
def replicate(out: Path, folder: Path, smallest_effect: float) -> None:
    """Draft the next study's plan from finished results."""
    from latentbold.authoring.findings import BASES
    from latentbold.authoring.replicate import replicate

    sizes = replicate(out.absolute(), folder.absolute(), smallest_effect)
    if len(sizes):
        shown = sizes.astype({"n_80": float, "n_90": float}).round(2)
        click.echo(shown.to_string(index=False, na_rep="n/a", float_format="{:g}".format))
        for basis in sizes["basis"].unique():
            click.echo(f"{basis}: {BASES[basis].format(smallest_effect)}")
    else:
        click.echo("Nothing was significant, so the plan has no hypotheses yet.")
    click.echo(f"Plan: {folder / 'latentbold.toml'}")


@click.command(cls=options.LabelsCommand)
@options.dataset
@click.argument(
    "level", type=click.Choice(["group"]), required=False, expose_value=False, metavar=""
)
@options.labels
@click.option("--account", help="The Slurm account.")
@click.option("--partition", help="The Slurm partition.")
@click.option("--array-limit", type=click.IntRange(1), metavar="N", help="Tasks to run at once.")
@click.option("--sbatch", multiple=True, metavar="OPTION", help="Such as --sbatch=--qos=long.")
@click.option("--container", "--image", type=options.PATH, metavar="SIF", help="Run jobs in this.")
@click.option(
    "--nprocs", type=click.IntRange(1, 4096), default=1, metavar="N", help="For each job."
)
@click.option(
    "--mem-gb",
    type=click.FloatRange(0, min_open=True),
    metavar="G",
    help="For each job. Default: from the size of the data.",
)
@click.option("-w", "--work-dir", type=options.PATH, metavar="DIR", help="Default: OUT/.work.")
@click.option("--dry-run", is_flag=True, help="Write the job scripts and submit nothing.")
@options.no_report
def submit(**given: Any) -> None:
    """Run the whole analysis on Slurm.

    The behavioural fit, an array with a task for each unfinished participant, and the group stage
    each wait for the one before. Scripts and logs go to OUT/slurm.
    """
    from latentbold.cli import settings
    from latentbold.core.files import require, without_dots

    given = {key: without_dots(v) if isinstance(v, Path) else v for key, v in given.items()}
    arguments = settings.dataset_arguments(given)
    use_writable_caches(given["work_dir"] or given["out"] / ".work")
    from latentbold.dataset import Dataset
    from latentbold.stages.analysis import Command
    from latentbold.stages.inputs import on_dataset
    from latentbold.workflows import sbatch, slurm

    flags = ["--no-report"] if given["no_report"] else []
    for key, flag in PASSED_ON.items():
        values = given[key] if isinstance(given[key], tuple) else [given[key]]
        flags += [f"{flag}={value}" for value in values if value is not None]
    named = [given[key] for key in PASSED_ON if isinstance(given[key], Path)]
    paths = [given["bids"], given["out"], *named, *arguments["plan"].files]
    folders = {path.parent if path.is_file() else path for path in paths}
    if given["container"] and not given["dry_run"]:
        require(given["container"])
    if given["work_dir"]:
        given["work_dir"].mkdir(parents=True, exist_ok=True)
    cluster = slurm.Cluster(
        **{key: given[key] for key in ("account", "partition", "array_limit", "container")},
        **{key: given[key] for key in ("nprocs", "mem_gb")},
        options=given["sbatch"],
        binds=tuple(sorted(f for f in folders if not folders & set(f.parents))),
    )
    dataset = Dataset(given["bids"], arguments["plan"], given["derivatives"])
    analysis, damaged = on_dataset(Command.CHECK, dataset, given["out"], given["labels"], False)
    scripts = slurm.write_jobs(analysis, damaged, flags, cluster)
    states = ["written"] * len(scripts) if given["dry_run"] else sbatch.submit(scripts)
    for script, state in zip(scripts, states, strict=True):
        click.echo(f"{script.path}: {state if given['dry_run'] else f'job {state}'}")
