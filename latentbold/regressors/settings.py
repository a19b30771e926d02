"""The settings of designs and of exclusion rules, as a plan states them."""

from collections.abc import Iterator, Sequence
from itertools import chain
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from latentbold.core import limits
from latentbold.core.errors import InputError, unknown
from latentbold.core.settings import Kind, Many, Name, Reference, Section, refer
from latentbold.regressors.names import Hrf, check_basis, modulated, suffixes
from latentbold.tables.settings import Where
from latentbold.tables.syntax import names_in, weights

HIGH_VIF = 5

Share = Annotated[float, Field(ge=0, le=1)]


def _spaced(hrf: Any) -> Any:
    return " + ".join(term.strip() for term in hrf.split("+")) if isinstance(hrf, str) else hrf


def _is_period(seconds: float) -> float:
    if 0 < seconds < 10:
        raise ValueError("it is a period in seconds, such as 128, and not a rate in Hz")
    return seconds


HrfName = Annotated[Hrf, BeforeValidator(_spaced)]
HighPass = Annotated[NonNegativeFloat, AfterValidator(_is_period)]


class DesignOptions(Section):
    """How events and confounds become the columns of a design."""

    hrf: HrfName = "spm"
    """The haemodynamic response. Derivatives add the regressors `<name>_derivative` and
    `<name>_dispersion`; "fir" makes `<name>_delay_<n>` in place of `<name>`."""
    fir_delays: Many[NonNegativeInt] = []
    """For "fir": the delays to estimate, in volumes, such as `[0, 1, 2, 3, 4, 5]`."""
    high_pass_seconds: HighPass = 128
    """The cut-off period of the cosine drift basis; 0 for none."""
    confounds: Many[str] = []
    """Columns of the confounds files: names, shell patterns, or nilearn's strategies ("motion",
    "wm_csf", "high_pass", "scrub", "simple", "scrubbing", "compcor")."""
    censor_fd: PositiveFloat | None = None
    """Give a regressor to each volume whose framewise displacement is over this, in mm."""
    runs: Literal["separate", "concatenate"] = "separate"
    """Whether runs share their task regressors."""
    zscore: bool = False
    """Divide each modulator by its SD, which is one for all of a participant's runs."""
    orthogonalize: bool = False
    """Take from each modulator what its event and the modulators before it explain, as SPM can."""
    late_events: Literal["error", "drop"] = "error"
    """What to do with events that start after their run ends, as when a scan was cut short."""


class Part(Section):
    """One of several selections that share an event's regressors."""

    where: Where = {}
    """The rows to take, among those that the event's own `where` allows."""
    onset: str | None = None
    """The column of onsets. Default: the event's."""
    duration: NonNegativeFloat | str | None = None
    """Seconds, or a column. Default: the event's."""
    modulators: Many[str] | dict[str, str] | None = None
    """Default: the event's. A table such as `{ rpe = "rpe_self" }` feeds a modulator from a column
    of another name."""


class Rows(NamedTuple):
    """One selection of an event's rows: its conditions, and where its timing and modulators are."""

    wheres: list[Where]
    onset: str
    duration: float | str
    modulators: dict[str, str]


class EventSection(Section):
    """Rows of the events that share regressors."""

    where: Where | None = None
    """The rows to take; it sees `run`, latents, `missed` and derived columns too. Default: those
    whose `trial_type` is the event's name."""
    onset: str = "onset"
    """The column of onsets."""
    duration: NonNegativeFloat | str = "duration"
    """Seconds, or a column."""
    modulators: Many[str] | dict[str, str] = []
    """Latents or columns; each makes a regressor `<event>_x_<modulator>`. A table such as
    `{ value = "rl.chosen_value" }` names them."""
    center: bool = True
    """Subtract each modulator's mean over this event's trials in the run (in all runs, when they
    are concatenated)."""
    amplitude: str | None = None
    """A column that gives the height of the event's own regressor, as it stands. Rows where it is
    n/a are left out and counted."""
    parts: list[Part] = []
    """Several selections, such as screens with their own onset columns, to merge."""
    optional: bool = False
    """Allow the event, or a value in its `where`, to occur for no one in the dataset."""

    def selections(self, name: str) -> list[Rows]:
        """Give each part with the event's own keys filled in. `name` is the event's."""
        found = []
        for part in self.parts or [Part()]:
            wheres = [where for where in (self.where, part.where or None) if where is not None]
            given = self.modulators if part.modulators is None else part.modulators
            found.append(
                Rows(
                    wheres or [{"trial_type": name}],
                    part.onset or self.onset,
                    self.duration if part.duration is None else part.duration,
                    given if isinstance(given, dict) else {column: column for column in given},
                )
            )
        return found

    def may_be_absent(self, name: str) -> bool:
        """Tell whether it is no surprise that the event never occurs, as with missed trials."""
        wheres = [where for rows in self.selections(name) for where in rows.wheres]
        return self.optional or any(
            (key.rpartition(".")[2] == "missed" and value in (True, [True]))
            or value in ({"missing": True}, "n/a")
            for where in wheres
            for key, value in where.items()
        )

    def modulator_names(self) -> list[str]:
        """List the modulators of all parts, in order."""
        return list(dict.fromkeys(key for rows in self.selections("") for key in rows.modulators))


class DesignSpec(DesignOptions):
    """All that decides a GLM's design and contrasts."""

    behavior: Many[str] = []
    """The fits whose latents join the events as columns."""
    events: Annotated[dict[Name, EventSection], Field(min_length=1)]
    """The events, by name."""
    contrasts: dict[Name, str | Annotated[list[str], Field(min_length=1)]] = {}
    """Weighted sums of regressors or confounds; a list makes an F contrast."""
    optional_contrasts: Many[str] = []
    """Contrasts that a participant may lack, as when their fit leaves a modulator constant. They
    get no map for it, and its group tests go on without them and say so."""

    def regressors(self) -> list[str]:
        """Name the task regressors, in the order of the design."""
        return [
            base + ending
            for name, event in self.events.items()
            for base in [name, *(modulated(name, key) for key in event.modulator_names())]
            for ending in suffixes(self.hrf, self.fir_delays)
        ]

    def modulators_in(self, contrast: str) -> list[tuple[str, str]]:
        """List the events and modulators on which a contrast has a weight."""
        rows = self.contrast_weights(["constant", *self._possible_confounds()])[contrast]
        weighted = {name for row in rows for name, weight in row.items() if weight}
        endings = suffixes(self.hrf, self.fir_delays)
        return [
            (name, key)
            for name, event in self.events.items()
            for key in event.modulator_names()
            if any(modulated(name, key) + ending in weighted for ending in endings)
        ]

    def modulator_regressors(self) -> list[str]:
        """Name the task regressors that modulators make."""
        own = {name + end for name in self.events for end in suffixes(self.hrf, self.fir_delays)}
        return [name for name in self.regressors() if name not in own]

    def contrast_weights(self, nuisance: Sequence[str]) -> dict[str, list[dict[str, float]]]:
        """Give each contrast's rows, as weights on the task regressors and these other columns."""
        names = dict.fromkeys([*self.regressors(), *nuisance])
        found = {}
        for name, given in self.contrasts.items():
            rows = [given] if isinstance(given, str) else given
            if isinstance(given, list) and len(given) == 1:
                rows = given * 2  # several rows make an F test, and a repeat changes nothing
            try:
                found[name] = [weights(row, names) for row in rows]
            except InputError as error:
                raise InputError(f"contrasts.{name}: {error}") from None
        return found

    def numeric_columns(self) -> list[str]:
        """Name the columns that give onsets, durations, amplitudes and modulators."""
        found: list[object] = []
        for name, event in self.events.items():
            for rows in event.selections(name):
                found += [event.amplitude, rows.onset, rows.duration, *rows.modulators.values()]
        return list(dict.fromkeys(each for each in found if isinstance(each, str)))

    def references(self) -> Iterator[Reference]:
        yield from refer(Kind.FIT, self.behavior, "behavior")
        for name, event in self.events.items():
            for rows in event.selections(name):
                yield from refer(Kind.COLUMN, chain(*rows.wheres))
        yield from refer(Kind.COLUMN, self.numeric_columns())

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_basis(self.hrf, self.fir_delays)
        count = sum(1 + len(event.modulator_names()) for event in self.events.values())
        if count * len(suffixes(self.hrf, self.fir_delays)) > limits.REGRESSORS:
            raise ValueError(f"it has more regressors than the limit of {limits.REGRESSORS:,}")
        names = self.regressors()
        if repeated := [name for name in set(names) if names.count(name) > 1 or name == "constant"]:
            raise ValueError(f"two regressors would be named '{min(repeated)}'. Rename one")
        if strays := set(self.optional_contrasts) - set(self.contrasts):
            raise unknown("contrast", min(strays), self.contrasts, "optional_contrasts")
        self.contrast_weights(["constant", *self._possible_confounds()])
        return self

    def _possible_confounds(self) -> list[str]:
        """List names in contrasts that only the confounds files can vouch for."""
        if not self.confounds:
            return []
        known = self.regressors()
        rows = [r for c in self.contrasts.values() for r in ([c] if isinstance(c, str) else c)]
        used = [name for row in rows if row not in known for name in names_in(row)]
        return [name for name in used if "_x_" not in name or name.startswith(("trans_", "rot_"))]


class Limits(Section):
    """Limits past which data are left out of the imaging analysis."""

    mean_fd: PositiveFloat | None = None
    """Mean framewise displacement, in mm."""
    max_fd: PositiveFloat | None = None
    """The largest framewise displacement, in mm."""
    high_motion: Share | None = None
    """The share of volumes whose framewise displacement is over `fd_threshold`."""
    missed: Share | None = None
    """The share of trials that were missed."""


class Exclusions(Section):
    """Rules that leave runs or participants out of every GLM. Behavioural fits keep them."""

    run: Limits = Limits()
    """Limits for each run."""
    participant: Limits = Limits()
    """Limits for each participant, over the runs that remain."""
    min_runs: PositiveInt = 1
    """Leave out a participant with fewer runs remaining."""
    fd_threshold: PositiveFloat = 0.5
    """The framewise displacement, in mm, that `high_motion` counts."""
    behavior: str | None = None
    """The fit that tells which trials were missed. Default: a `missed` column of the events or of
    `[columns]`, over the trials where it is not n/a; failing that, the first fit."""

    @property
    def counts_missed(self) -> bool:
        """Whether any rule is about missed trials."""
        return self.run.missed is not None or self.participant.missed is not None

    @property
    def needs_motion(self) -> bool:
        """Whether any rule is about framewise displacement."""
        rules = [*self.run, *self.participant]
        return any(limit is not None and rule != "missed" for rule, limit in rules)

    def references(self) -> Iterator[Reference]:
        yield from refer(Kind.FIT, [self.behavior], "behavior")
        if self.counts_missed and not self.behavior:
            yield Reference(Kind.COLUMN, "missed")
