"""Regions of interest: masks, their values, tests and sample sizes."""

from latentbold.core.lazy import exports

__all__, __getattr__, __dir__ = exports(
    __name__,
    {
        "latentbold.geometry.maps": "load_map",
        "latentbold.geometry.volumes": "Grid sample",
        ".regions": "Region from_image spheres",
        ".power": "sample_size",
        ".statistics": "Precision RegionTest region_test",
        "latentbold.stats.multiplicity": "holm",
    },
)
