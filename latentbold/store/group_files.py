"""The images and cluster tables of a voxel-wise test or a conjunction."""

from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from latentbold.geometry.maps import values_at
from latentbold.group.circularity import Selection
from latentbold.group.settings import Atlas
from latentbold.store import names
from latentbold.store.records import Work
from latentbold.store.selections import stamped
from latentbold.tables.columns import column, numbers
from latentbold.tables.files import read_table

if TYPE_CHECKING:
    from latentbold.group.inference import GroupResult

_COLUMNS = {  # for each of a result's values, the column that lists its file
    "effect": "effect_map",
    "t": "t_map",
    "F": "t_map",
    "z": "z_map",
    "p": "p_map",
    "pcorr": "p_map",
    "thresholded": "thresholded_map",
    "clusters": "cluster_labels",
}


def write_result(
    work: Work,
    result: "GroupResult",
    start: str,
    correction: str,
    atlas: Atlas | None,
    source: Selection,
) -> dict[str, Path]:
    """Write a result's images and cluster tables. Return them by their columns in an index."""
    statistic = "F" if "F" in result.values else "t"
    mask = work.image(f"{start}_mask.nii.gz", result.geometry.mask_image(result.mask))
    first = ["x", "y", "z", "peak_t", "n_voxels", "p_corrected"]
    clusters = result.clusters[[*first, *result.clusters.columns.drop(first)]]
    clusters = clusters.assign(correction="uncorrected" if correction == "none" else correction)
    tables = {}
    for name, table in (("clusters", clusters), ("peaks", result.peaks)):
        table = table.rename(columns={"peak_t": f"peak_{statistic}", "t": statistic})
        if atlas:
            named, labels = (
                atlas_names(atlas),
                values_at(atlas.image, table[["x", "y", "z"]].to_numpy()),
            )
            table["region"] = [named.get(n, str(n)) if n else None for n in map(round, labels)]
        tables[name] = work.table(f"{start}_{name}.tsv", table)
    special = {
        "thresholded": names.statmap(start, f"{statistic}_desc-thresholded"),
        "clusters": f"{start}_desc-clusters_dseg.nii.gz",
    }
    images = {
        _COLUMNS[name]: work.image(
            special.get(name, names.statmap(start, name)), stamped(result.image(name), source)
        )
        for name in result.values
        if not (name == "p" and "pcorr" in result.values)
    }
    if result.counts is not None:
        everywhere = np.ones(result.counts.shape, bool)
        counts = result.geometry.image(result.counts[everywhere], everywhere)
        images["count_map"] = work.image(names.statmap(start, "n"), counts)
    return {"mask": mask, "cluster_table": tables["clusters"], **images}


def atlas_names(atlas: Atlas) -> dict[int, str]:
    """Read the name of each of an atlas's labels."""
    if atlas.names is None:
        return {}
    table = read_table(atlas.names)
    named = zip(numbers(table, "index"), column(table, "name"), strict=True)
    return {int(number): str(name) for number, name in named if number > 0}
