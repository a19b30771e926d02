"""The commands that set a study up."""
