"""Regions of interest: masks, their values, tests and sample sizes."""

from latentbold.geometry.maps import load_map
from latentbold.geometry.volumes import Grid, sample
from latentbold.roi.regions import Region, from_image, spheres
from latentbold.roi.statistics import RegionTest, holm, region_test, sample_size

__all__ = [
    "Grid",
    "Region",
    "RegionTest",
    "from_image",
    "holm",
    "load_map",
    "region_test",
    "sample",
    "sample_size",
    "spheres",
]
