"""The plan's `[data]` section: which files to analyse."""

from latentbold.core.settings import Many, Section, TextOrInteger

SHORT_ENTITIES = {
    "session": "ses",
    "acquisition": "acq",
    "ceagent": "ce",
    "reconstruction": "rec",
    "direction": "dir",
    "resolution": "res",
}


class Data(Section):
    """Which files to analyse. Where the dataset offers a choice, the plan must make it."""

    task: TextOrInteger | None = None
    """The task; needed only where the dataset has several."""
    space: TextOrInteger | None = None
    """The space of the preprocessed images; "none" for images that name no space."""
    session: Many[TextOrInteger] = []
    """A session, or several in the order they took place, or "all" for numbered sessions."""
    filter: dict[str, Many[TextOrInteger]] = {}
    """Other entities of the file names, such as `{ res = "2", acq = "mb4" }`. "none" selects
    files without that entity. `desc` defaults to "preproc"."""
    order: list[str] = []
    """The order of runs whose numbers do not give it, such as `["dir-AP", "dir-PA"]`. Needed only
    for learning, and only without `acq_time` in the scans tables."""
    exclude: Many[TextOrInteger] = []
    """Participants (`sub-07`), or runs (`sub-07_run-2`), to leave out. The trials of an excluded
    run still teach the learning model."""
    trial: str | None = None
    """The column that ties a trial's rows together within a run. Default: one row a trial."""
