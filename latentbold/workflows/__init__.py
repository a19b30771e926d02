"""What runs when and where: Nipype graphs and Slurm."""

import os

# Set before Nipype is imported, or it asks a server for its latest version.
os.environ["NIPYPE_NO_ET"] = os.environ["NO_ET"] = "1"
