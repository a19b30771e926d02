"""Compute a conjunction from its images, and write what it found."""

from typing import Any

import numpy as np
import pandas as pd
from nibabel.affines import apply_affine

from latentbold import group, roi
from latentbold.core.errors import InputError
from latentbold.dataset import Step
from latentbold.geometry.maps import ImageLike, read_volume
from latentbold.stages.group.conjunction import Term
from latentbold.stages.group.outputs import load, write_result
from latentbold.stages.group.study import ThisStudy

_CLEAR_CORRELATION = 0.1


def require_independent(
    pairs: list[tuple[Term, Term, list[tuple[str, str]]]], step: Step, threads: int
) -> None:
    """Refuse the global null for maps whose residuals are clearly correlated."""
    for first, second, people in pairs:
        left, right = first.rows, second.rows
        assert left is not None and right is not None
        values = load([pd.concat([left, right])], False, threads).values.astype(float)
        one, two = (part - part.mean(axis=0) for part in np.split(values, [len(left)]))
        rows = [(list(left.index).index(a), list(right.index).index(b)) for a, b in people]
        r, p = group.residual_correlation(one, two, rows)
        found = f"the residuals of {first.title} and {second.title} correlate at r = {r:.2f}"
        if abs(r) > _CLEAR_CORRELATION and p < 0.01:
            raise InputError(
                f'the global null assumes independent maps, but {found}. Use null = "conjunction".'
            )
        if first.study is second.study:
            step.note(f"The global null assumes independent maps; {found}.")


def write(
    this: ThisStudy, name: str, terms: list[Term], start: str, step: Step, threads: int
) -> dict[str, Any]:
    """Write a conjunction's maps and tables, and return its row of the index."""
    spec = this.plan.conjunction[name]
    images, masks, dofs = zip(*(_t_map(term, threads) for term in terms), strict=True)
    t_maps = group.load_maps(images, masks)
    result = group.conjunction(t_maps, dofs, spec.null, spec.p, spec.min_voxels, spec.tail)
    surviving = result.values["clusters"] > 0
    facts = {
        "conjunction": name,
        "of": ", ".join(spec.of),
        "dof": ", ".join(f"{dof:g}" for dof in dofs),
        "null": f"{spec.null} null",
        "p_uncorrected": spec.p,
        "min_voxels": spec.min_voxels,
        "tail": spec.tail,
        "space": this.space,
        "n_voxels": int(surviving.sum()),
    }
    if spec.null == "global":
        strict = group.conjunction(t_maps, dofs, "conjunction", spec.p, spec.min_voxels, spec.tail)
        both = result.values["clusters"][strict.values["clusters"] > 0]
        counts = np.bincount(both, minlength=len(result.clusters) + 1)[1:]
        result.clusters["n_voxels_conjunction_null"] = counts
        facts["n_voxels_conjunction_null"] = len(both)
        facts["conjunction_null_map"] = f"{start}_desc-allpresent_dseg.nii.gz"
        step.image(str(facts["conjunction_null_map"]), strict.image("clusters"))
    overlaps, places = [], apply_affine(result.affine, np.argwhere(result.mask))
    for title, image in spec.overlap.items():
        values, source = read_volume(image)
        theirs = roi.sample(values, source.affine, places) > 0
        shared, dice = group.overlap(surviving, theirs)
        counted = {
            "n_conjunction": facts["n_voxels"],
            "n_map": int(theirs.sum()),
            "n_shared": shared,
        }
        overlaps.append({"conjunction": name, "map": title, **counted, "dice": dice})
    return (
        facts | write_result(this, result, start, step, "none", spec.atlas) | {"overlap": overlaps}
    )


def _t_map(term: Term, threads: int) -> tuple[ImageLike, ImageLike | None, float]:
    if term.saved:
        return term.file("t_map"), term.file("mask"), term.saved["dof"]
    data = load([term.study.rows(term.contrast)], False, threads)
    result = group.infer(data, settings=group.Settings("none"))
    return result.image("t"), None, result.details["dof"]
