"""Options that several commands share, in fMRIPrep's and FitLins's spellings."""

import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

PATH = click.Path(path_type=Path, readable=False)
LABEL_FLAGS = ("--participant-label", "--participant_label")
LEVELS = {
    "participant": "participant",
    "group": "group",
    "run": "participant",
    "session": "participant",
    "subject": "participant",
    "dataset": "group",
}

Decorator = Callable[[Callable[..., Any]], Callable[..., Any]]


def together(*decorators: Decorator) -> Decorator:
    """Apply several options as one."""

    def apply(function: Callable[..., Any]) -> Callable[..., Any]:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return apply


class LabelsCommand(click.Command):
    """A command whose `--participant-label` takes any number of labels, as in other BIDS Apps."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        spread: list[str] = []
        listing = False
        for word in args:
            if listing and not word.startswith("-") and word not in LEVELS and "/" not in word:
                spread += [word] if spread[-1] in LABEL_FLAGS else [LABEL_FLAGS[0], word]
            else:
                listing = word in LABEL_FLAGS
                spread.append(word)
        return super().parse_args(ctx, spread)


def _gigabytes(ctx: click.Context, option: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    size = re.fullmatch(r"(\d+\.?\d*)\s*([MGT]?)B?", value.upper())
    if not size or not float(size[1]):
        raise click.BadParameter("give a size such as 8000 (MB) or 8G")
    return float(size[1]) * {"G": 1, "T": 1024}.get(size[2], 1 / 1024)


def _verbosity(ctx: click.Context, option: click.Parameter, value: int) -> None:
    if value:
        logging.getLogger("latentbold").setLevel(logging.DEBUG)


plan = click.option("--plan", type=PATH, metavar="FILE", help="The plan.")
no_report = click.option("--no-report", is_flag=True, help="Draw no report, pages or figures.")
derivatives = click.option(
    "-d",
    "--derivatives",
    type=PATH,
    metavar="DIR",
    help="The preprocessed data. Default: the one such folder in BIDS/derivatives.",
)
dataset = together(
    click.argument("bids", type=PATH),
    click.argument("out", type=PATH),
    click.option(
        "--plan",
        "--model",
        "-m",
        type=PATH,
        metavar="FILE",
        help="A plan, or a BIDS Stats Model. Default: BIDS/code/latentbold.toml.",
    ),
    derivatives,
    click.option("-t", "--task-id", "--task", "task", help="Sets data.task."),
    click.option("--session-label", "session", multiple=True, help="Sets data.session."),
    click.option("--space", help="Sets data.space."),
    click.option("--desc-label", "desc", help="Sets data.filter.desc."),
    click.option("--bids-filter-file", type=PATH, metavar="FILE", help="Its 'bold' filters."),
    click.option("-s", "--smoothing", metavar="FWHM", help="Sets first_level.smoothing_fwhm."),
    click.option("--random-seed", "seed", type=click.IntRange(0), help="Sets the plan's seed."),
)
labels = click.option(
    *LABEL_FLAGS, "labels", multiple=True, metavar="L ...", help="Only these participants."
)
resources = together(
    click.option(
        "--nprocs",
        "--n-cpus",
        "--n_cpus",
        "--nthreads",
        "nprocs",
        type=click.IntRange(1, 4096),
        metavar="N",
        help="Processors to use. Default: those allotted by Slurm, the cgroup or the machine.",
    ),
    click.option(
        "--mem-gb",
        type=click.FloatRange(0, min_open=True),
        metavar="G",
        help="Memory that steps running at once may share. Default: likewise.",
    ),
    click.option("--mem", "--mem-mb", "--mem_mb", "mem", callback=_gigabytes, hidden=True),
    click.option("--omp-nthreads", type=int, hidden=True, expose_value=False),
    click.option("-w", "--work-dir", type=PATH, metavar="DIR", help="Default: OUT/.work."),
    click.option("--plugin", metavar="NAME", help="A Nipype plugin to run the steps, such as SGE."),
    click.option(
        "-v", "--verbose", count=True, callback=_verbosity, expose_value=False, help="Say more."
    ),
)
