"""A BIDS dataset and its preprocessed derivatives, as a plan selects from them.

Only the folders of the participants in hand are ever listed.
"""

import os
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
import xxhash

from latentbold.core.errors import InputError, for_each, listing, unknown
from latentbold.core.files import natural, participant_id
from latentbold.dataset import derivatives, names
from latentbold.dataset.events import in_time_order, join_runs, require_one_value
from latentbold.dataset.names import VERSIONS, Entities, File, acquisition, closest, passes, stem
from latentbold.dataset.order import number_runs
from latentbold.dataset.participants import read_participants
from latentbold.dataset.run import Run, timing
from latentbold.dataset.scans import Scans, scans_in
from latentbold.plan import Plan
from latentbold.tables.columns import find_column
from latentbold.tables.files import read_table
from latentbold.tables.syntax import fold


class Dataset:
    """Finds each participant's runs, and reads their events.

    Parameters
    ----------
    preprocessed
        The folder of derivatives, or one above it. Default: `root/derivatives`.
    """

    def __init__(self, root: Path, plan: Plan, preprocessed: Path | None = None) -> None:
        if not names.participants_in(root):
            raise InputError(f"{root} has no sub-* folders. Give the top of a BIDS dataset.")
        self.root = root
        self.plan = plan
        self._searched = preprocessed or root / "derivatives"
        self.places = [root, self._searched]
        self._listings: dict[tuple[Path, str], list[File]] = {}
        self._fingerprints: dict[str, set[str]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy lists the folders again, so that a workflow sees the dataset as it is when run."""
        return Dataset, (self.root, self.plan, self._searched)

    @cached_property
    def participants(self) -> list[str]:
        """Everyone with a raw or preprocessed folder whom the plan does not exclude."""
        roots = [self.root, *self._candidates[:1]]
        everyone = {name for root in roots for name in names.participants_in(root)}
        for entry in self._exclusions:
            name = f"sub-{entry['sub']}"
            if name not in everyone and name not in self._listed:
                raise unknown("participant", name, sorted(everyone), "data.exclude")
        gone = {f"sub-{entry['sub']}" for entry in self._exclusions if len(entry) == 1}
        if not everyone - gone:
            raise InputError("data.exclude leaves no participant.")
        return sorted(everyone - gone, key=natural)

    @cached_property
    def participant_table(self) -> pd.DataFrame:
        """The rows of `participants.tsv`, to be joined by `participant_id`."""
        return read_participants(self.root / "participants.tsv")

    @property
    def described(self) -> pd.DataFrame:
        """`participant_table`, or if there is no such file a table that says nothing."""
        exists = (self.root / "participants.tsv").exists()
        return self.participant_table if exists else pd.DataFrame({"participant_id": []})

    @property
    def without_data(self) -> list[str]:
        """Those in `participants.tsv` who have no folder, and whom the plan does not exclude."""
        known = {*self.participants, *(f"sub-{entry['sub']}" for entry in self._exclusions)}
        return [name for name in self._listed if name not in known]

    @cached_property
    def preprocessed(self) -> Path:
        """The folder that holds the preprocessed participants."""
        if len(self._candidates) == 1:
            return self._candidates[0]
        raise InputError(
            f"Several folders hold preprocessed BOLD: {listing(self._candidates)}. "
            "Choose one with --derivatives."
            if self._candidates
            else f"No preprocessed images match sub-*/[ses-*/]func/*_desc-preproc_bold.nii[.gz] in "
            f"{self._searched} or the folders below it. Give fMRIPrep's output with --derivatives."
        )

    @property
    def has_derivatives(self) -> bool:
        """Whether any folder holds preprocessed BOLD."""
        return bool(self._candidates)

    @property
    def tasks(self) -> list[str]:
        """The tasks for which the first participant with any has events."""
        for participant in self.participants:
            events = self._raw(participant, "events", ".tsv")
            if found := {file.entities["task"] for file in events if "task" in file.entities}:
                return sorted(found)
        raise InputError(
            f"{self.root} has no sub-*/[ses-*/]func/*_task-*_events.tsv files. "
            "Give the top of the raw dataset, not its derivatives."
        )

    @cached_property
    def task(self) -> str:
        """The task that the plan names, or the only one with events."""
        if self.plan.data.task:
            task = self.plan.data.task.removeprefix("task-")
            events = (f for p in self.participants for f in self._raw(p, "events", ".tsv"))
            if not any(file.entities.get("task") == task for file in events):
                raise unknown("task with events named", task, self.tasks, "data.task")
            return task
        if len(self.tasks) > 1:
            raise InputError(
                f"{self.root} has several tasks: {listing(self.tasks)}. "
                f'Choose one under [data] in the plan, such as task = "{self.tasks[0]}".'
            )
        return self.tasks[0]

    @cached_property
    def version(self) -> dict[str, list[str]]:
        """The space, resolution and so on of everyone's images: those of the first participant."""
        usable = (name for name in self.participants if self.without_images(name) != [name])
        return derivatives.single_version(self.images(next(usable, self.participants[0])))

    @property
    def space(self) -> str | None:
        """The space that the images name."""
        (space,) = self.version["space"]
        return None if space == "none" else space

    def images(self, participant: str) -> list[File]:
        """List the preprocessed volumes that pass the plan's filters."""
        return self._images(participant, self._filters)

    def without_images(self, participant: str) -> list[str]:
        """Name, as `data.exclude` would, the participant or their runs that lack an image."""
        try:
            images = [acquisition(image.entities) for image in self.images(participant)]
        except InputError:
            return [participant]
        runs = self._acquisitions(participant).values()
        return [stem(run) for run in runs if not any(names.within(i, run) for i in images)]

    def runs(self, participant: str) -> list[Run]:
        """List a participant's runs in order, less those that the plan excludes."""
        kept = self._kept(participant, self._acquisitions(participant))
        derivatives.single_version(self.images(participant))
        images = self._images(participant, self._filters | self.version)
        runs = for_each(lambda n: self._run(participant, n, kept[n], images), kept)
        if len({run.bold for run in runs}) < len(runs):
            raise InputError(
                f"One image serves several of {listing(run.name for run in runs)}. "
                "Give the images the same entities as their events."
            )
        return runs

    def event_files(self, participant: str) -> list[Path]:
        """Return the files that `events` reads: one a run, in order, then any scans tables."""
        runs = self._with_events(participant).values()
        return [
            *(self._events(participant, run) for run in runs),
            *scans_in(self.root / participant),
        ]

    def events(self, participant: str) -> pd.DataFrame:
        """Read all of a participant's runs into one table (see `dataset.events`)."""
        tables = {}
        scans = Scans(self.root / participant)
        for number, run in self._with_events(participant).items():
            path = self._events(participant, run)
            table = in_time_order(read_table(path))
            for name in ("participant_id", "run"):
                require_one_value(table, name)
            if not names.within(run, names.parse_name(path).entities):  # several runs may share it
                table.index = table.index + f" (for {stem(run)})"
            added = {"session": run["ses"]} if "ses" in run else {}
            for name, value in scans.row(run).items():
                if fold(name) in self.plan.columns_named and not find_column(table, name):
                    added[name] = value
            tables[number] = table.assign(**added)
        return join_runs(participant, tables, self.plan)

    def selects_as(self, plan: Plan, participants: list[str], with_images: bool) -> bool:
        """Tell whether another plan selects the same files of these participants."""
        other = Dataset(self.root, plan, self._searched)
        return all(
            other.event_files(who) == self.event_files(who)
            and (not with_images or other.runs(who) == self.runs(who))
            for who in participants
        )

    def fingerprints(self, participant: str) -> set[str]:
        """Hash what tells a participant from others: BOLD, and events with response times."""
        if participant in self._fingerprints:
            return set(self._fingerprints[participant])
        found = self._fingerprints[participant] = {
            _sampled_hash(run.bold) for run in self.runs(participant)
        }
        for content in (path.read_bytes() for path in self.event_files(participant)):
            if b"response_time" in content[:4096].lower():
                found.add(xxhash.xxh3_128_hexdigest(content)[:16])
        return set(found)

    @cached_property
    def _candidates(self) -> list[Path]:
        return derivatives.find_derivatives(self._searched)

    @cached_property
    def _exclusions(self) -> list[dict[str, str]]:
        return [names.parse_entities(participant_id(entry)) for entry in self.plan.data.exclude]

    @property
    def _listed(self) -> list[str]:
        return list(self.described["participant_id"])

    @cached_property
    def _filters(self) -> dict[str, list[str]]:
        data = self.plan.data
        sessions = [] if data.session == ["all"] else data.session
        given = {"task": [self.task], "ses": sessions, "space": [data.space] if data.space else []}
        return {
            key: [value.removeprefix(f"{key}-") for value in values]
            for key, values in (given | data.filter).items()
            if values
        }

    def _files(self, root: Path, participant: str) -> list[File]:
        """List a participant's files, and those at the top that they may inherit."""
        if (root, "") not in self._listings:
            self._listings[root, ""] = names.files_in(root)
        if (root, participant) not in self._listings:
            own = names.participant_files(root, participant)
            self._listings[root, participant] = own and self._listings[root, ""] + own
        return self._listings[root, participant] or self._listings[root, ""]

    def _raw(self, participant: str, suffix: str, *extensions: str) -> list[File]:
        files = self._files(self.root, participant)
        return [file for file in files if file.suffix == suffix and file.extension in extensions]

    def _derived(self, participant: str) -> list[File]:
        return self._files(self.preprocessed, participant)

    def _images(self, participant: str, filters: dict[str, list[str]]) -> list[File]:
        files = self._derived(participant)
        return derivatives.images(files, filters, self.preprocessed / participant)

    def _acquisitions(self, participant: str) -> dict[int, Entities]:
        """Find every run of which there is any trace: events, or a raw or preprocessed image."""
        files = self._raw(participant, "bold", ".nii", ".nii.gz")
        files += [f for f in self._raw(participant, "events", ".tsv") if "sub" in f.entities]
        if len(self._candidates) == 1:
            files += [f for f in self._derived(participant) if f.suffix == "bold" and f.is_volume]
        filters = {key: values for key, values in self._filters.items() if key not in VERSIONS}
        seen = {stem(run): run for run in (acquisition(file.entities) for file in files)}
        runs: list[Entities] = []
        for run in sorted(seen.values(), key=len, reverse=True):
            if passes(run, filters) and not any(names.within(run, other) for other in runs):
                runs.append(run)
        if not runs:
            raise InputError(
                f"{self.root / participant} has no run that matches "
                f"{listing(f'{key} = ' + '/'.join(values) for key, values in filters.items())}. "
                f"Available: {listing(seen)}. Mend [data] in the plan, or add the participant "
                "to data.exclude."
            )
        sessions = sorted({run.get("ses", "none") for run in runs}, key=natural)
        if len(sessions) > 1 and not self.plan.data.session:
            raise InputError(
                f"The dataset has several sessions: {listing(sessions)}. Under [data] in the plan, "
                f'choose one (session = "{sessions[0]}") or list several in order to combine them.'
            )
        return number_runs(runs, self.root / participant, self.plan)

    def _with_events(self, participant: str) -> dict[int, Entities]:
        """List the runs, less excluded ones that have no events to learn from."""
        runs = self._acquisitions(participant)
        kept, tables = self._kept(participant, runs), self._raw(participant, "events", ".tsv")
        return {n: run for n, run in runs.items() if n in kept or names.inherited(tables, run)}

    def _kept(self, participant: str, runs: dict[int, Entities]) -> dict[int, Entities]:
        excluded = [entry for entry in self._exclusions if f"sub-{entry['sub']}" == participant]
        for entry in excluded:
            if not any(names.within(entry, run) for run in runs.values()):
                raise unknown("run", stem(entry), map(stem, runs.values()), "data.exclude")
        kept = {
            n: run for n, run in runs.items() if not any(names.within(e, run) for e in excluded)
        }
        if not kept:
            raise InputError(f"data.exclude leaves {participant} no run. Exclude the participant.")
        return kept

    def _events(self, participant: str, run: Entities) -> Path:
        chosen = {key: values[0] for key, values in self._filters.items() if key in VERSIONS}
        tables = self._raw(participant, "events", ".tsv")
        plain = [  # an events file may carry the `rec` or `echo` of the image beside it
            File(file.path, acquisition(file.entities), file.suffix, file.extension)
            for file in tables
        ]
        path = closest(tables, {**run, **chosen}) or closest(plain, run)
        if path is None:
            raise InputError(
                f"{stem(run)}_events.tsv is missing from {self.root / participant}. Available: "
                f"{listing(file.path.name for file in tables)}. Add it, or add the run to "
                "data.exclude."
            )
        return path

    def _run(self, participant: str, number: int, run: Entities, images: list[File]) -> Run:
        found = [image for image in images if names.within(acquisition(image.entities), run)]
        if len(found) != 1:
            raise InputError(
                f"{listing(image.path for image in found)} are the same run. Keep only one."
                if found
                else f"{stem(run)} has no preprocessed BOLD in {self.preprocessed / participant}. "
                f'Preprocess it, or add "{stem(run)}" to data.exclude.'
            )
        (bold,) = found

        def derived(suffix: str, *extensions: str) -> list[File]:
            files = self._derived(participant)
            return [f for f in files if f.suffix == suffix and f.extension in extensions]

        place = {key: [bold.entities.get(key, "none")] for key in ("space", "res", "cohort")}
        masks = [f for f in derived("mask", ".nii", ".nii.gz") if passes(f.entities, place)]
        mask = closest(masks, bold.entities | {"desc": "brain"})
        if mask is None:
            raise InputError(
                f"{bold.path} has no brain mask: no {stem(bold.entities | {'desc': 'brain'})}"
                "_mask.nii.gz beside it. Add that file."
            )
        confounds = closest(derived("timeseries", ".tsv"), bold.entities | {"desc": "confounds"})
        if confounds and confounds.exists() and not confounds.stat().st_size:
            confounds = None
        raw = names.inherited(self._raw(participant, "bold", ".json"), {**bold.entities, **run})
        own = names.inherited(derived("bold", ".json"), bold.entities)
        t_r, start, notes = timing([f.path for f in raw], [f.path for f in own], bold.path)
        events = self._events(participant, run)
        return Run(
            participant,
            number,
            acquisition(bold.entities),
            self.space,
            events,
            bold.path,
            mask,
            confounds,
            t_r,
            start,
            notes,
        )


def _sampled_hash(path: Path) -> str:
    """Hash scattered stretches of a BOLD file, which is enough to tell it from another."""
    size, digest = path.stat().st_size, xxhash.xxh3_64()
    with path.open("rb") as stream:
        for part in range(1, 17):  # irrational steps never keep time with the volumes
            digest.update(os.pread(stream.fileno(), 4096, int(size * (part * 2**0.5 % 1))))
    return digest.hexdigest()
