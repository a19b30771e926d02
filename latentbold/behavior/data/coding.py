"""What all participants' trials share: the options, the levels of splits, and the units."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from latentbold.behavior.data import suspects
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import ABSENT, Trials
from latentbold.behavior.modeling.definition import Label, Rating
from latentbold.core import limits
from latentbold.core.errors import InputError, listing
from latentbold.tables.columns import spell


@dataclass(frozen=True)
class Coding:
    """The facts about a whole study that one participant's fit needs.

    Attributes
    ----------
    levels
        Each categorical input's levels, in the order of their indices.
    splits
        Each split parameter's levels.
    spread, size
        The range and the largest size of each input that gives a parameter its units.
    starts
        The parameters that are held at a midpoint, and its value.
    """

    levels: Mapping[str, Sequence[str]]
    splits: Mapping[str, Sequence[str]]
    spread: Mapping[str, float]
    size: Mapping[str, float]
    starts: Mapping[str, float] = field(default_factory=dict)

    @property
    def options(self) -> Sequence[str]:
        """The levels of `choice`; none in a model of ratings."""
        return self.levels.get("choice", ())


def _sorted(labels: Iterable[str]) -> list[str]:
    distinct = set(labels) - {ABSENT}
    try:
        return sorted(distinct, key=lambda label: (float(label), label))
    except ValueError:
        return sorted(distinct)


def _rounded(values: Iterable[float]) -> float:
    """Round the first positive value to one digit, so that small edits leave the units alone."""
    return next((float(f"{value:.1g}") for value in values if value > 0), 1.0)


def survey(trials: Sequence[Trials], settings: Setup) -> Coding:
    """Find a study's coding, and refuse trials that cannot be what was meant."""
    model = settings.model
    suspects.check_shape(trials, settings)
    levels = {
        role: levels_of(trials, settings, role)
        for role, kind in model.inputs.items()
        if isinstance(kind, Label)
    }
    for role, found in levels.items():
        stated = role == "choice" and settings.options is not None
        if not (stated or isinstance(settings.levels(role), tuple)):
            suspects.check_levels(trials, role, found)
        _require_count(trials, settings, role, found)
    if settings.payoffs:
        _require_payoffs(trials, settings, levels["choice"])
    splits = {
        name: _sorted(level for one in trials for level in one.levels[name][one.stepped].tolist())
        for name in settings.split
    }
    if (cells := math.prod(map(len, splits.values()))) > limits.SPLIT_CELLS or sum(
        map(len, splits.values())
    ) > limits.SPLIT_PARAMETERS:
        raise InputError(
            f"{settings.label}.split: the columns have too many levels ({cells} combinations). "
            f"The limits are {limits.SPLIT_PARAMETERS} levels and {limits.SPLIT_CELLS} "
            "combinations."
        )
    spread, size = units(trials, settings)
    ratings = [role for role, kind in model.inputs.items() if isinstance(kind, Rating)]
    for role in dict.fromkeys([*spread, *ratings]):
        suspects.check_numbers(trials, role)
    for role in ratings:
        suspects.check_ratings(trials, role)
    return Coding(levels, splits, spread, size)


def units(trials: Sequence[Trials], settings: Setup) -> tuple[dict[str, float], ...]:
    """Find the spread and size of the inputs that give units, from their central 95%."""
    model, spread, size = settings.model, {}, {}
    for role in sorted(
        {unit for p in model.parameters.values() for unit in (p.per, p.like) if unit}
    ):
        values = np.concatenate([one.known(role) for one in trials])
        low, high = np.quantile(values, [0.025, 0.975], method="nearest")
        spread[role] = _rounded([high - low, np.ptp(values), abs(high)])
        size[role] = _rounded([max(abs(low), abs(high)), np.abs(values).max()])
    return spread, size


def levels_of(trials: Sequence[Trials], settings: Setup, role: str) -> list[str]:
    """List a categorical input's levels: the model's, the plan's, or all that anyone met."""
    declared = settings.levels(role)
    if isinstance(declared, tuple):
        return list(declared)
    offers = {offer for one in trials for offer in one.offered or ()} if role == "choice" else ()
    seen = (label for one in trials for label in set(one.values[role].tolist()))
    levels = _sorted([*seen, *(option for offer in offers for option in offer)])
    if len(levels) > limits.OPTIONS:
        raise InputError(
            f"{trials[0].place(role, 0)}: there are {len(levels)} different values, such as "
            f"{listing(levels, 3)}, but {role} takes at most {limits.OPTIONS}. Is it the right "
            "column?"
        )
    if role == "choice" and settings.options is not None:
        strays, levels = levels, list(dict.fromkeys(map(spell, settings.options)))
        problem = f"is not among the options of {settings.label}: {listing(levels)}."
        for one in trials:
            one.refuse(role, one.present(role) & ~np.isin(one.values[role], levels), problem)
        if strays := [option for option in strays if option not in levels]:
            raise InputError(f"'{strays[0]}' is offered, but {problem}")
    return levels


def _require_payoffs(trials: Sequence[Trials], settings: Setup, options: list[str]) -> None:
    if set(trials[0].payoffs) != set(options):
        raise InputError(
            f"{settings.label}.payoffs needs one column for each of {listing(options)}."
        )
    for one in trials:
        for option, values in one.payoffs.items():
            offered = [option in offer for offer in one.offered] if one.offered else True
            needed = one.present("choice") & one.present("outcome") & ~one.forced & offered
            problem = f"comes without the payoff of '{option}' that {settings.label}.payoffs names."
            one.refuse("outcome", needed & np.isnan(values), f"{problem} Fill that column in.")


def _require_count(trials: Sequence[Trials], settings: Setup, role: str, levels: list[str]) -> None:
    declared = settings.levels(role)
    too_few = declared is None and role in settings.model.choices and len(levels) < 2
    if too_few or (isinstance(declared, int) and len(levels) != declared):
        raise InputError(
            f"{settings.label}: {settings.model.name} needs {declared or 'at least 2'} levels of "
            f"{role}, but column '{trials[0].names[role]}' has {len(levels)}: {listing(levels)}. "
            "List a choice's options with `options`, merge codes with `recode`, or give the codes "
            "for no response in `missing`."
        )


def assumptions(every: Sequence[Trials], coding: Coding) -> list[str]:
    """Say what was assumed about the trials, and which of them are not scored or teach nothing."""
    counts = {
        "trials were missed, and add nothing to the likelihood": sum(t.missed.sum() for t in every),
        "trials have no row that `where` selects, and are not modelled": sum(
            t.rows.left_out for t in every
        ),
        "trials were forced: they teach, and add nothing to the likelihood": sum(
            t.forced.sum() for t in every
        ),
        "choices have no time: they teach, and add nothing to the likelihood": sum(
            t.untimed().sum() for t in every
        ),
    }
    model = every[0].settings.model
    for role, kind in model.inputs.items():
        if isinstance(kind, Rating):
            lost = sum((t.present(role) & ~t.stepped).sum() for t in every)
            counts[f"trials have a {role} but no choice, and add nothing to the likelihood"] = lost
        elif kind.optional:
            read = [t for t in every if role not in t.unread]
            hidden = sum((t.asked(role) & ~t.present(role) & t.answered).sum() for t in read)
            counts[f"answered trials have no {role}, and teach nothing about it"] = hidden
    notes = [f"the options are {listing(coding.options)}."] if coding.options else []
    if model.times and len(coding.options) == 2:
        notes.append(f"a positive drift leads to '{coding.options[1]}'.")
    notes += [f"{count} {what}." for what, count in counts.items() if count]
    notes += [
        f"{role} spans about {spread:g}; bounds and priors in its units are scaled to match."
        for role, spread in coding.spread.items()
        if spread != 1
    ]
    return notes
