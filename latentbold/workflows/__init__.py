"""What runs when and where: the table of steps as a Nipype graph, and Slurm."""

import os

from latentbold.core.lazy import exports

# Set before Nipype is imported, or it asks a server for its latest version.
os.environ["NIPYPE_NO_ET"] = os.environ["NO_ET"] = "1"

__all__, __getattr__, __dir__ = exports(__name__, {".graph": "init_latentbold_wf"})
