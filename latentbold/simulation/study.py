"""Write a simulated BIDS dataset, with derivatives, its plan and the planted truth."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import tomlkit

from latentbold.behavior.estimation.groups import LEAST_FOR_A_PRIOR
from latentbold.bids_templates.catalog import PLAN, Template
from latentbold.core.errors import InputError
from latentbold.core.files import label, new_folder, write_atomic
from latentbold.core.version import __version__
from latentbold.dataset import TrialsTable
from latentbold.geometry.images import image_bytes
from latentbold.plan import make_plan
from latentbold.simulation import bold
from latentbold.simulation.brain import Brain
from latentbold.tables.files import table_bytes

log = logging.getLogger("latentbold")

SPACE = "space-MNI152NLin2009cAsym"
PREPROCESSED = "derivatives/simulated"
TRUTH = "derivatives/truth"
BETWEEN_PARTICIPANTS = 0.25
FULL_SIZE_MM = 2.5


@dataclass(frozen=True)
class Simulation:
    """What to simulate. Without `participants` or `runs`, the template or `choices` decides."""

    template: str
    participants: int | None = None
    runs: int | None = None
    seed: int = 0
    null: bool = False
    full_size: bool = False
    choices: Path | None = None


def simulate(study: Simulation, out: Path, threads: int) -> None:
    """Write the dataset into a new folder. The same study, written there already, is left as is."""
    template = Template(study.template)
    settings = asdict(study) | {"choices": study.choices and study.choices.name}
    described = _description(f"Simulated {template.name} study", "raw", settings)
    existing = out / "dataset_description.json"
    if not study.choices and existing.is_file() and existing.read_text() == described:
        log.info("%s already holds this simulated study.", out)
        return
    with new_folder(out) as folder:
        events = _events(template, study)
        writer = _DatasetWriter(template, study, folder)
        writer.shared_files(described, list(events))
        sizes = writer.effect_sizes(list(events))
        with ThreadPoolExecutor(threads) as pool:
            done = pool.map(writer.participant, events, events.values(), sizes, range(len(events)))
            for count, name in enumerate(done, start=1):
                log.info("[%d/%d] Simulated %s", count, len(events), name)


def _events(template: Template, study: Simulation) -> dict[str, pd.DataFrame]:
    task, defaults = template.task, template.simulation
    if study.choices is None:
        runs = study.runs or defaults["runs"]
        return {
            f"sub-{index + 1:02d}": task.simulate(_rng(study, 1, index), runs)
            for index in range(study.participants or defaults["participants"])
        }
    if not hasattr(task, "screens"):
        raise InputError(f"The template {template.name} cannot take real choices.")
    table = TrialsTable(study.choices, make_plan({}))
    if len(table.participants) < (study.participants or 0):
        raise InputError(f"{study.choices} has only {len(table.participants)} participants.")
    events = {}
    for index, name in enumerate(table.participants[: study.participants]):
        trials = table.events(name).drop(columns=["participant_id", "_trial"])
        trials = trials[trials["run"].isin(trials["run"].unique()[: study.runs])]
        events[f"sub-{index + 1:02d}"] = task.screens(trials, _rng(study, 1, index))
    return events


def _plan(template: Template, participants: int) -> str:
    """Return the template's plan, without hierarchical fits if there are too few for them."""
    document: Any = tomlkit.parse(template.text(PLAN))
    for fit in document["behavior"].values():
        if participants < LEAST_FOR_A_PRIOR and "method" not in fit:
            fit["method"] = "individual"
    return tomlkit.dumps(document)


def _rng(study: Simulation, *keys: int) -> np.random.Generator:
    return np.random.default_rng([study.seed, *keys])


def _description(name: str, kind: str, settings: dict[str, Any] | None = None) -> str:
    made = {"Name": "latentbold", "Version": __version__, "Description": json.dumps(settings or {})}
    content = {"Name": name, "BIDSVersion": "1.10.0", "DatasetType": kind, "GeneratedBy": [made]}
    return json.dumps(content, indent=2) + "\n"


class _DatasetWriter:
    def __init__(self, template: Template, study: Simulation, folder: Path) -> None:
        self.template, self.study, self.folder = template, study, folder
        self.settings = template.simulation
        self.task = f"task-{self.settings['task']}"
        voxel_mm = FULL_SIZE_MM if study.full_size else self.settings["voxel_mm"]
        self.brain = Brain.of(voxel_mm, full_box=study.full_size)
        self.effects = [] if study.null else self.settings["effect"]
        self.patterns = [self.brain.blob(effect["centres"]) for effect in self.effects]
        self.mask = self._image(self.brain.mask.astype(np.uint8))

    def _write(self, name: str, content: bytes | str) -> None:
        write_atomic(self.folder / name, content)

    def _image(self, volume: np.ndarray) -> bytes:
        return image_bytes(self.brain.image(volume))

    def shared_files(self, description: str, participants: list[str]) -> None:
        rng = _rng(self.study, 0)
        people = {"participant_id": participants, "age": rng.integers(19, 45, len(participants))}
        sidecar = {"TaskName": self.settings["task"], "RepetitionTime": self.template.task.TR}
        self._write("dataset_description.json", description)
        self._write("README", "Simulated by latentbold. No image here comes from a scanner.\n")
        self._write("participants.tsv", table_bytes(pd.DataFrame(people)))
        self._write(f"{self.task}_bold.json", json.dumps(sidecar, indent=2))
        self._write(f"{self.task}_events.json", self.template.text("events.json"))
        self._write(f"code/{PLAN}", _plan(self.template, len(participants)))
        for folder, name in ((PREPROCESSED, "Simulated BOLD"), (TRUTH, "Planted effects")):
            self._write(f"{folder}/dataset_description.json", _description(name, "derivative"))
        for name, regions in self.settings.get("stand_ins", {}).items():
            self._write(f"code/{name}", self._image(self._stand_in(regions)))
        for effect, pattern in zip(self.effects, self.patterns, strict=True):
            planted = self._image((effect["size"] * pattern).astype(np.float32))
            self._write(f"{TRUTH}/{SPACE}_desc-{label(effect['name'])}_effect.nii.gz", planted)

    def _stand_in(self, regions: str | list[dict[str, Any]]) -> np.ndarray:
        if isinstance(regions, str):
            return self.brain.grey.astype(np.float32)
        volume = np.zeros(self.brain.mask.shape, np.uint8)
        for region in regions:
            volume[self.brain.distance(region["centres"]) <= region["radius"]] = region["label"]
        return volume

    def effect_sizes(self, participants: list[str]) -> np.ndarray:
        """Vary each effect between participants, around exactly its stated mean."""
        spread = _rng(self.study, 2).standard_normal((len(participants), len(self.effects)))
        means = np.array([effect["size"] for effect in self.effects])
        sizes = means * (1 + BETWEEN_PARTICIPANTS * (spread - spread.mean(axis=0)))
        rows = [
            (name, effect["name"], *centre, size)
            for name, own in zip(participants, sizes, strict=True)
            for effect, size in zip(self.effects, own, strict=True)
            for centre in effect["centres"]
        ]
        table = pd.DataFrame(rows, columns=["participant_id", "effect", "x", "y", "z", "size"])
        self._write(f"{TRUTH}/effects.tsv", table_bytes(table))
        return sizes

    def participant(self, name: str, events: pd.DataFrame, sizes: np.ndarray, index: int) -> str:
        task = self.template.task
        hidden = [column for column in events if column.startswith("true_")]
        truth = events[["run", "trial", "trial_type", *hidden]]
        self._write(f"{TRUTH}/{name}/{name}_{self.task}_truth.tsv", table_bytes(truth))
        for run, rows in events.groupby("run"):
            stem = f"{name}/func/{name}_{self.task}_run-{int(run)}"
            self._write(f"{stem}_events.tsv", table_bytes(rows.drop(columns=["run", *hidden])))
            n = max(task.VOLUMES, int((rows["onset"] + rows["duration"]).max() / task.TR) + 2)
            rng = _rng(self.study, 3, index, int(run))
            motion = bold.head_motion(rng, n)
            signals = [
                (size * bold.time_course(events, run, effect, task.TR, n), pattern)
                for effect, pattern, size in zip(self.effects, self.patterns, sizes, strict=True)
            ]
            image = self.brain.image(bold.volumes(rng, self.brain, task.TR, motion, signals))
            image.header.set_zooms((*image.header.get_zooms()[:3], task.TR))
            timing = {"SkullStripped": True, "SliceTimingCorrected": True, "StartTime": task.TR / 2}
            sidecar = json.dumps({"RepetitionTime": task.TR, **timing}, indent=2)
            stem = f"{PREPROCESSED}/{stem}"
            self._write(f"{stem}_desc-confounds_timeseries.tsv", table_bytes(motion))
            self._write(f"{stem}_{SPACE}_desc-brain_mask.nii.gz", self.mask)
            self._write(f"{stem}_{SPACE}_desc-preproc_bold.json", sidecar)
            self._write(f"{stem}_{SPACE}_desc-preproc_bold.nii.gz", image_bytes(image))
        return name
