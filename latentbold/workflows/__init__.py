"""What runs when and where: Nipype graphs and Slurm."""
