"""The Nipype plugins that can run an analysis in place of our own."""

import getpass
import os
import shutil

from latentbold.core.errors import InputError, unknown

PROGRAMS = {
    "Linear": None,
    "MultiProc": None,
    "LegacyMultiProc": None,
    "Condor": "condor_qsub",
    "LSF": "bsub",
    "OAR": "oarsub",
    "PBS": "qsub",
    "SGE": "qsub",
    "SLURM": "sbatch",
}
"""Each plugin, and the program with which it submits jobs. Nipype's others do not wait for them."""


def find_plugin(name: str) -> str:
    """Give a plugin's name as Nipype spells it, and check that it can run here."""
    found = next((each for each in PROGRAMS if each.casefold() == name.casefold()), None)
    if found is None:
        raise unknown("usable Nipype plugin", name, PROGRAMS, "--plugin")
    if program := PROGRAMS[found]:
        if not shutil.which(program):
            raise InputError(
                f"--plugin {name} needs {program}, which was not found. Run this on the cluster, "
                "or leave the option out."
            )
        os.environ.setdefault("LOGNAME", getpass.getuser())  # Nipype names its jobs with it
    return found
