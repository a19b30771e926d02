"""The names of the files in OUT."""

import re
from collections.abc import Sequence

import xxhash

from latentbold.core.files import label
from latentbold.dataset import Run
from latentbold.dataset.names import stem
from latentbold.plan import Plan
from latentbold.plan.first_level import Variant

FIRST_LEVEL_MAPS = "contrast_maps.tsv"
INPUT_MAPS = "input_maps.tsv"
SAMPLE = "sample.tsv"
COVARIATES = "covariates.tsv"
TESTS = "group_tests.tsv"
CONJUNCTIONS = "conjunctions.tsv"
REPORT = "report.html"
METHODS = "methods.md"
EXACT = ".fits"  # the hidden folder of numbers that only later steps read
_OUR_LABELS = re.compile(r"_(model|contrast|test|selection|conjunction|roi|regressor)-([^_.]+)")
_LONGEST_START = 210  # of the 255 bytes of a file's name; the rest is for its statistic and ending


def fitting(path: str) -> str:
    """Shorten the long labels in a file's name, if together they would make it too long."""
    folder, slash, name = path.rpartition("/")
    if max((found.end() for found in _OUR_LABELS.finditer(name)), default=0) > _LONGEST_START:
        name = _OUR_LABELS.sub(lambda found: f"_{found[1]}-{shortened(found[2])}", name)
    return folder + slash + name


def shortened(text: str) -> str:
    """Cut a label to 32 characters, of which the last 8 tell it from others that start alike."""
    return text if len(text) <= 32 else text[:24] + xxhash.xxh32_hexdigest(text.encode())


def participant_stem(runs: Sequence[Run], space: bool = True, folder: str = "") -> str:
    """Start the name of a participant's file with the entities that all these runs share."""
    entities = {
        key: value
        for key, value in runs[0].entities.items()
        if key != "run" and all(run.entities.get(key) == value for run in runs)
    }
    if space and runs[0].space:
        entities["space"] = runs[0].space
    return f"{runs[0].participant}/{folder}{stem(entities)}"


def variant_stem(variant: Variant, runs: Sequence[Run] | Run, space: bool = True) -> str:
    """Start the name of a GLM's file for one run, or for all of several."""
    model, folder = variant.glm, ""
    if variant.parameter:
        number = repr(variant.value).replace(".", "p").replace("-", "m")
        model, folder = f"{model} sweep {variant.parameter} {number}", "sweeps/"
    if isinstance(runs, Run):
        return f"{runs.participant}/{folder}{runs.name}_model-{label(model)}"
    return f"{participant_stem(runs, space, folder)}_model-{label(model)}"


def statmap(start: str, statistic: str) -> str:
    """End the name of a map of some statistic."""
    return f"{start}_stat-{statistic}_statmap.nii.gz"


def group_stem(space: str | None, **entities: str) -> str:
    """Start the name of a group-level file. Empty entities are left out."""
    pairs = {"space": space or "MNI", **entities}
    return "group/" + stem({key: label(value) for key, value in pairs.items() if value})


def tested_stem(plan: Plan, space: str | None, test: str, contrasts: Sequence[str]) -> str:
    """Start the name of a file of a group test of one contrast, or of the difference of two."""
    (glm, contrast), *subtracted = (split_contrast(plan, name) for name in contrasts)
    for other, name in subtracted:
        contrast += f" minus {name}" if other == glm else f" minus {other} {name}"
    return group_stem(space, model=glm, contrast=contrast, test=test)


def split_contrast(plan: Plan, contrast: str) -> tuple[str, str]:
    """Split `glm.contrast`. A contrast that was made elsewhere may have no GLM."""
    for name, glm in plan.glm.items():
        if contrast.startswith(f"{name}.") and contrast[len(name) + 1 :] in glm.contrasts:
            return name, contrast[len(name) + 1 :]
    dotted = re.fullmatch(r"([A-Za-z]\w*)\.([A-Za-z].*)", contrast)
    return (dotted[1], dotted[2]) if dotted else ("", contrast)
