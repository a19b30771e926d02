"""A results folder, as a notebook reads it. Only its visible files are needed."""

import html
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from latentbold.core.errors import InputError, listing, unknown
from latentbold.core.files import label, natural, participant_id
from latentbold.dataset.names import parse_name, within
from latentbold.geometry.images import open_image
from latentbold.plan import Plan
from latentbold.report.caveats import caveats, lock_caveats, rival_summary, winners
from latentbold.store import names
from latentbold.store.description import DESCRIPTION, Description
from latentbold.store.designs import design_files
from latentbold.store.folder import Store
from latentbold.store.studies import SavedStudy
from latentbold.tables.files import read_result

if TYPE_CHECKING:
    import matplotlib.figure
    from nibabel import Nifti1Image

    from latentbold.report.blocks import Figure

_VERDICTS = {
    "name": "hypothesis",
    "meaning": "tests",
    "mean": "effect",
    "p_deciding": "p",
    "verdict": "verdict",
    "controls": "controls",
    "status": "status",
}
_PARAMETER_TESTS = ["test", "parameter", "comparison", "effect", "ci_low", "ci_high", "p"]


class Results:
    """The tables, maps, designs and figures in an output folder. `open_results` makes one.

    Attributes
    ----------
    root
        The folder.
    finished
        Whether a whole analysis ended there, and nothing has changed since.
    """

    def __init__(self, out: Path | str) -> None:
        self.root = Path(out).absolute()
        if not (self.root / DESCRIPTION).is_file():
            raise InputError(f"{self.root} has no {DESCRIPTION}. Give latentbold's output folder.")
        self._description = Description.read(self.root)
        self.finished = self._description.finished

    @cached_property
    def plan(self) -> Plan:
        """The plan that was run, with every default filled in."""
        return self._description.as_plan(self.root)

    @property
    def report(self) -> Path | None:
        """The report's file, if one was drawn."""
        return self.root / names.REPORT if (self.root / names.REPORT).exists() else None

    @property
    def tables(self) -> list[str]:
        """The names that `table` takes."""
        return sorted(path.stem for path in self.root.glob("*.tsv"))

    @property
    def participants(self) -> list[str]:
        """Those who have any result."""
        listed = [name for name in ("vif", "exclusions", "fits", "sample") if name in self.tables]
        found = {who for name in listed for who in self.table(name)["participant_id"]}
        return sorted(found or {path.name for path in self.root.glob("sub-*/")}, key=natural)

    def table(self, name: str) -> pd.DataFrame:
        """Read a table, such as "hypotheses", "roi_values" or "parameters"."""
        path = self.root / f"{name.removesuffix('.tsv')}.tsv"
        if not path.is_file():
            raise unknown("table", name, self.tables, str(self.root))
        return read_result(path)

    def map(
        self,
        contrast: str,
        stat: str = "t",
        *,
        test: str | None = None,
        participant: str | None = None,
    ) -> "Nifti1Image":
        """Open a group map or, with `participant`, a first-level one.

        Parameters
        ----------
        contrast
            As `glm.contrast`; `first - second` for a paired test; or a conjunction's name.
        stat
            "effect", "t", "F", "z" or "mask". Participants also have "variance". Group maps also
            have "pcorr" (or "p" if uncorrected), "thresholded", "clusters" and "n".
        test
            The group test, where several take this contrast.
        """
        if participant is None:
            files = _by_statistic(self.root / self._row(contrast, test)["mask"])
        elif test is None:
            files = self._own_maps(contrast, participant)
        else:
            raise InputError("A participant's map belongs to no group test. Leave out `test`.")
        if stat not in files:
            raise unknown("statistic", stat, files, contrast)
        return open_image(files[stat])

    def clusters(self, contrast: str, *, test: str | None = None) -> pd.DataFrame:
        """Read a group map's clusters. `significant` marks those that survive its correction."""
        return read_result(self.root / self._row(contrast, test)["cluster_table"])

    def design(
        self, glm: str, participant: str, run: int | None = None, **entities: str
    ) -> pd.DataFrame:
        """Read a design matrix, with a row for each volume.

        Parameters
        ----------
        run, **entities
            Which run, as its file names say: `run=1`, with `ses="pre"` or the like if need be.
            Concatenated runs are one matrix, of which `run` takes that run's rows and columns.
        """
        if glm not in self.plan.glm:
            raise unknown("GLM", glm, self.plan.glm, str(self.root))
        files = design_files(self.root, glm, self._participant(participant))
        if len(files) == 1 and f"constant_run{run}" in (whole := read_result(files[0])):
            own = whole[whole[f"constant_run{run}"] == 1].reset_index(drop=True)
            own = own.loc[:, own.any()].rename(columns=lambda c: c.removesuffix(f"_run{run}"))
            return own.astype(float)
        wanted = entities if run is None else entities | {"run": str(run)}
        found = [path for path in files if within(wanted, {"run": "1"} | parse_name(path).entities)]
        if len(found) != 1:
            raise InputError(
                f"{len(found)} designs of {participant} match {wanted or glm}. Choose by the run "
                f"and other entities of one of these: {listing(path.name for path in files)}."
            )
        return read_result(found[0]).astype(float)

    @property
    def figures(self) -> list[str]:
        """The names of the report's figures, which `plot` takes."""
        return list(self._figures)

    def plot(self, name: str, *, test: str | None = None) -> "matplotlib.figure.Figure":
        """Draw one of `figures`, or the thresholded group map of a contrast."""
        from latentbold.report.brains import brain_figures
        from latentbold.report.drawing import make_figure

        mapped = [row.get("contrast") or row["conjunction"] for row in self._rows]
        if name not in mapped:
            if name not in self._figures:
                raise unknown("figure", name, [*dict.fromkeys(mapped), *self._figures])
            return make_figure(self._figures[name])
        row = self._row(name, test)
        image, unit = self.root / row["thresholded_map"], row.get("statistic", "minimum t")
        if not (drawn := brain_figures(name, name, image, row["space"], unit)):
            raise InputError(f"{name} is a list of regions, which has no picture. See `clusters`.")
        return make_figure(drawn[0])

    def answer(self) -> str:
        """Format the verdicts or else the comparison of the fits, and any parameter tests."""
        shown = [
            table.to_string(index=False, na_rep="n/a", float_format=digits.format)
            for table, digits in self._answers
        ]
        return "\n\n".join(filter(None, [*shown, "\n".join(self._remarks)]))

    def rivals(self) -> str:
        """Format how each modulator correlates with what else could explain its effect."""
        if "rivals" not in self.tables:
            return ""
        table = rival_summary(self.table("rivals"))
        return table.to_string(index=False, na_rep="n/a", float_format="{:.2f}".format)

    def __repr__(self) -> str:
        opening, closing = self._summary()
        return "\n\n".join(filter(None, [opening, self.answer(), closing]))

    def _repr_html_(self) -> str:
        shown = "".join(
            table.to_html(index=False, na_rep="n/a", float_format=digits.format)
            for table, digits in self._answers
        )
        opening, closing = (f"<p>{html.escape(text)}</p>" for text in self._summary())
        more = "".join(f"<p>{html.escape(text)}</p>" for text in self._remarks)
        return opening + shown + more + closing

    @cached_property
    def _remarks(self) -> list[str]:
        found: list[str] = []
        if not self.finished:
            return found
        if "hypotheses" in self.tables:
            controls = self.table("controls") if "controls" in self.tables else None
            found += caveats(self.table("hypotheses"), controls)
        if "parameter_tests" in self.tables:
            found += lock_caveats(self.table("parameter_tests"), "test")
        if "model_selection" in self.tables and "winner" in (rows := self.table("model_selection")):
            selections = rows.groupby("selection", sort=False)
            found += [f"Model selection {name}: {winners(own)}" for name, own in selections]
        return found

    def _summary(self) -> tuple[str, str]:
        state = "finished" if self.finished else "not finished"
        about = f"{self._description.input}, {len(self.participants)} participant(s), {state}"
        return f"latentbold results in {self.root}: {about}.", f"Tables: {listing(self.tables)}."

    @cached_property
    def _answers(self) -> list[tuple[pd.DataFrame, str]]:
        """The main tables, each with the format of its numbers."""
        found, tables = [], self.tables if self.finished else []
        if "hypotheses" in tables:
            table = self.table("hypotheses").reindex(columns=list(_VERDICTS))
            if table["controls"].isna().all():
                table = table.drop(columns="controls")
            found.append((table.rename(columns=_VERDICTS), "{:.3g}"))
        elif "comparison" in tables and "vif" not in tables:
            found.append((self.table("comparison")[["fit", "nll", "bic", "ibic"]], "{:.1f}"))
        if "parameter_tests" in tables:
            table = self.table("parameter_tests")
            decided = ["p_holm", "verdict", "status"] if table["verdict"].notna().any() else []
            found.append((table[[*_PARAMETER_TESTS, *decided]], "{:.3g}"))
        return found

    @property
    def _rows(self) -> list[dict[Any, Any]]:
        indexes = [
            name for name in (names.TESTS, names.CONJUNCTIONS) if (self.root / name).exists()
        ]
        return [row for name in indexes for row in self.table(name).to_dict("records")]

    def _row(self, contrast: str, test: str | None) -> dict[Any, Any]:
        """Find the row of a group test or a conjunction in its index."""
        by_name: dict[str, dict[str | None, dict[Any, Any]]] = {}
        for row in self._rows:
            by_name.setdefault(row.get("contrast") or row["conjunction"], {})[row.get("test")] = row
        if contrast not in by_name:
            raise unknown("group map of", contrast, by_name, str(self.root))
        tests = by_name[contrast]
        if test is None and len(tests) > 1:
            raise InputError(f"{contrast} has several tests. Choose with test=: {listing(tests)}.")
        if test is not None and test not in tests:
            raise unknown("group test", test, tests, contrast)
        return tests[test] if test else next(iter(tests.values()))

    def _participant(self, name: str) -> str:
        known = self.participants
        for spelling in (str(name), participant_id(str(name))):
            if spelling in known:
                return spelling
        raise unknown("participant", name, known, str(self.root))

    def _own_maps(self, contrast: str, participant: str) -> dict[str, Path]:
        who = self._participant(participant)
        if (self.root / names.INPUT_MAPS).exists():
            rows = SavedStudy(self.root.name, self.root).rows(contrast)
            row = rows.reindex([who]).iloc[0].rename({"path": "effect"})
            return {k: Path(row[k]) for k in ("effect", "variance", "mask") if pd.notna(row[k])}
        if contrast not in self.plan.contrasts:
            raise unknown("contrast", contrast, self.plan.contrasts, str(self.root))
        glm, name = map(label, names.split_contrast(self.plan, contrast))
        pattern = "*_model-{}_contrast-{}_mask.nii.gz"
        patterns = pattern.format(glm, name), pattern.format(*map(names.shortened, (glm, name)))
        masks = [path for each in patterns for path in (self.root / who).glob(each)]
        if not masks:
            raise InputError(f"{who} has no map of {contrast} in {self.root}.")
        return _by_statistic(masks[0])

    @cached_property
    def _figures(self) -> dict[str, "Figure"]:
        from latentbold.report.blocks import Figure
        from latentbold.report.catalog import sections_with

        store = Store(self.root)
        blocks = (
            block for part in sections_with("build") for block in part.build(store, self.plan)
        )
        return {block.name: block for block in blocks if isinstance(block, Figure)}


def _by_statistic(mask: Path) -> dict[str, Path]:
    """Find the maps whose names start as a mask's does."""
    start = mask.name.removesuffix("mask.nii.gz")
    found = {"mask": mask}
    for path in sorted(mask.parent.glob(f"{start}*.nii.gz")):
        entities = parse_name(path.with_name(path.name.removeprefix(start))).entities
        if name := entities.get("desc", entities.get("stat")):
            found[name] = path
    return found
