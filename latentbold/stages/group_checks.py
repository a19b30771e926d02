"""Refuse all that can be refused at the group level before any first-level fit or permutation."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import pandas as pd

from latentbold.core.errors import InputError, blame, for_each
from latentbold.core.files import require
from latentbold.dataset import Dataset, MapsTable
from latentbold.dataset.maps import COLUMNS, FILES
from latentbold.geometry.base import Geometry, require_one_geometry
from latentbold.geometry.maps import read_geometry
from latentbold.geometry.spaces import is_native
from latentbold.group import circularity
from latentbold.group.study import THIS, Study
from latentbold.roi.settings import Hypothesis
from latentbold.stages.analysis import Analysis
from latentbold.stages.circularity import known_selections, refuse_circular
from latentbold.stages.conjunctions import finished_test
from latentbold.stages.regions import draw_region, require_in_space
from latentbold.stages.sample import Imaging, dataset_study, given_study, studies_of
from latentbold.stages.voxelwise import model_of, tests_of
from latentbold.store.designs import DesignReview
from latentbold.store.fits import BehaviorTables
from latentbold.store.group import Groundwork, RegionMask
from latentbold.store.group_files import atlas_names
from latentbold.store.names import split_contrast
from latentbold.store.products import Tables
from latentbold.store.records import Work
from latentbold.store.studies import SavedStudy


def check_planned(
    analysis: Analysis[Dataset], review: DesignReview, behavior: BehaviorTables | None
) -> Groundwork:
    """Check the group level against the maps that the first level will make."""
    plan, dataset = analysis.plan, analysis.source
    if is_native(dataset.space):
        if plan.group or plan.roi or plan.conjunction or plan.model_selection:
            raise _not_standard(dataset.space)
        return Groundwork()
    images = [(who, dataset.runs(who)[0].bold) for who in review.remaining]
    rows = [(who, name) for who in review.remaining for name in plan.t_contrasts]
    maps = pd.DataFrame(rows, columns=["participant_id", "contrast"]).reindex(columns=COLUMNS)
    study = dataset_study(analysis, maps, review.remaining, behavior)
    return _Checks(analysis, study, _one_geometry(images), fitted=True).run()


def check_given(analysis: Analysis[MapsTable]) -> Groundwork:
    """Check the group level against a user's maps."""
    source = analysis.source
    if is_native(source.space):
        raise _not_standard(source.space)
    analysis.plan.check_references(source.contrasts)
    named = source.table.melt("participant_id", FILES).dropna().drop_duplicates("value")
    images = list(zip(named["participant_id"], map(Path, named["value"]), strict=True))
    for_each(require, (path for _, path in images if not path.is_file()))
    analysis.store.make(Tables.key("grids"), _compare_headers, images)
    return _Checks(analysis, given_study(analysis), read_geometry(images[0][1]), fitted=False).run()


def _not_standard(space: str | None) -> InputError:
    return InputError(
        f"The images are in the space '{space}', which is each participant's own, so neither MNI "
        "coordinates nor voxels correspond between them. Group tests and ROIs need images in a "
        "standard space."
    )


def _one_geometry(images: list[tuple[str, Path]]) -> Geometry:
    found = for_each(lambda image: read_geometry(image[1]), images)
    require_one_geometry(
        {f"{who} ({path})": g for (who, path), g in zip(images, found, strict=True)}
    )
    return found[0]


def _compare_headers(work: Work, images: list[tuple[str, Path]]) -> Tables:
    _one_geometry(images)
    return Tables()


class _Checks:
    """`fitted` says whether the plan's own fits and GLMs make the maps."""

    def __init__(self, analysis: Imaging, this: Study, geometry: Geometry, fitted: bool) -> None:
        self.analysis, self.plan, self.fitted = analysis, analysis.plan, fitted
        self.this, self.geometry, self.studies = this, geometry, studies_of(analysis, this)
        self.regions: dict[str, RegionMask] = {}

    def run(self) -> Groundwork:
        checks: list[Callable[[], None]] = [
            *(partial(self._region, name) for name in self.plan.roi),
            *(partial(self._test, *test) for test in tests_of(self.analysis)),
            *(partial(self._conjunction, name) for name in self.plan.conjunction),
            *(partial(self._hypothesis, hypothesis) for hypothesis in self.plan.hypothesis),
        ]
        for_each(lambda check: check(), checks)
        refuse_circular(self.analysis, self.studies, known_selections(self.plan, self.studies))
        return Groundwork(regions=self.regions)

    def _region(self, name: str) -> None:
        with blame(f"roi.{name}"):
            self.regions[name] = draw_region(self.analysis, name, self.geometry)

    def _test(self, name: str, contrast: str) -> None:
        model = model_of(self.plan, self.studies, name, contrast)
        test = model.test
        with blame(model.title):
            for each in model.contrasts if self.fitted else ():
                for key in self.plan.glm[split_contrast(self.plan, each)[0]].behavior:
                    fit = self.plan.behavior[key]
                    circularity.require_own_priors(model, key, fit.method, fit.prior_by)
            for other in model.studies[1:]:
                self._require_geometry(other.rows(model.contrasts[0])["path"].iloc[0])
            if test.atlas:
                require_in_space(test.atlas.image, self.this.space)
                atlas_names(test.atlas)

    def _conjunction(self, name: str) -> None:
        spec = self.plan.conjunction[name]
        with blame(f"conjunction.{name}"):
            for other, contrast, test in spec.terms(self.plan.studies):
                study = self.studies[other or THIS]
                if isinstance(study, SavedStudy):
                    finished = finished_test(study.name, study.tests, contrast, test)
                    self.this.require_space(study.name, (finished or study).space)
                    self._require_geometry(
                        finished.t_map if finished else study.rows(contrast)["path"].iloc[0]
                    )
            for image in spec.overlap.values():
                require_in_space(image, self.this.space)
            if spec.atlas:
                require_in_space(spec.atlas.image, self.this.space)
                atlas_names(spec.atlas)

    def _hypothesis(self, hypothesis: Hypothesis) -> None:
        with blame(f"The hypothesis '{hypothesis.title}'"):
            name = hypothesis.group
            if name and model_of(self.plan, self.studies, name, hypothesis.contrast).design.is_f:
                raise InputError(f"group.{name} is an F test, which has no sign to predict.")

    def _require_geometry(self, image: Path | str) -> None:
        require_one_geometry({"this study's": self.geometry, str(image): read_geometry(image)})
