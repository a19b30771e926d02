"""The `latentbold` command: dispatch, and exit statuses."""

import errno
import gc
import sys
from concurrent.futures import BrokenExecutor
from difflib import get_close_matches
from pathlib import Path
from typing import NoReturn

import click

from latentbold.cli import analyse, environment, study
from latentbold.core.errors import InputError
from latentbold.core.version import __version__

AGAIN = "Run the same command again to go on; finished steps are kept."


class _Main(click.Group):
    def format_usage(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        formatter.write_usage("latentbold", "BIDS OUT participant|group [OPTIONS]")
        formatter.write_usage("latentbold", "COMMAND [ARGS]...", prefix="   or: ")

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        self.format_commands(ctx, formatter)
        options = (p for p in analyse.run.params if isinstance(p, click.Option))
        rows = (option.get_help_record(ctx) for option in options)
        with formatter.section("Options"):
            formatter.write_dl([row for row in rows if row])


@click.group(cls=_Main, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="latentbold")
def commands() -> None:
    """Model-based fMRI, from choices in BIDS events to a group verdict.

    `participant` fits behaviour and the first level. `group` brings every participant up to date
    and goes on to group maps, ROI tests, verdicts and the report. Try: latentbold demo OUT
    """


for _module in (analyse, study):
    for _command in vars(_module).values():
        if isinstance(_command, click.Command) and _command is not analyse.run:
            commands.add_command(_command)


def main() -> NoReturn:
    """Exit with 0 when done, 2 for a problem with the input or the plan, and 1 otherwise."""
    environment.prepare()
    try:
        _dispatch(sys.argv[1:])
    except click.ClickException as error:
        error.show()
        sys.exit(error.exit_code)
    except InputError as error:
        _fail(2, str(error))
    except click.Abort:
        _fail(1, f"Stopped. {AGAIN}")
    except (MemoryError, BrokenExecutor) as error:
        _fail(1, str(error) or f"Out of memory. Give the job more, or lower --nprocs. {AGAIN}")
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EROFS, errno.ENOTDIR):
            _fail(2, f"{error.filename}: {error.strerror}. Choose a place that you can write to.")
        if error.errno == errno.ENAMETOOLONG:
            _fail(2, f"{error.filename}: {error.strerror}. Shorten the names that it is made of.")
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        _fail(1, f"The disk is full ({error.strerror}). Free some space. {AGAIN}")
    gc.freeze()  # spares the exit a sweep of everything that was imported
    sys.exit(0)


def _dispatch(words: list[str]) -> None:
    first = words[0] if words else "--help"
    named = first in (*commands.commands, "-h", "--help", "--version")
    meant = not Path(first).exists() and get_close_matches(first, commands.commands, n=1)
    if not named and meant and not set(words) & set(analyse.options.LEVELS):
        raise InputError(f"There is no command or folder '{first}'. Did you mean '{meant[0]}'?")
    command = commands if named else analyse.run
    command.main(words or ["--help"], "latentbold", standalone_mode=False)


def _fail(status: int, message: str) -> NoReturn:
    click.echo(f"Error: {message}", err=True)
    sys.exit(status)
