"""Refuse tables that are valid, and would fit, but cannot be what was meant."""

import re
from collections import Counter
from collections.abc import Sequence
from difflib import SequenceMatcher

import numpy as np

from latentbold.behavior.data.setup import Setup
from latentbold.behavior.data.trials import ABSENT, Trials
from latentbold.behavior.modeling.definition import Choice, Number
from latentbold.core.errors import InputError, listing
from latentbold.tables.columns import source

_NO_RESPONSE = re.compile(
    r"none|miss(ed|ing)?|no[ _-]?(resp(onse)?|choice|answer)|time[ _-]?out"
    r"|too[ _-]?(slow|late)|[-.?]",
    re.IGNORECASE,
)
LARGE_CODES = (99.0, -99.0, 999.0, -999.0, 9999.0, -9999.0)
_CODES = ("0", "-1", "9", "-9", *(f"{code:g}" for code in LARGE_CODES))
_ANOTHER_ROW = 'set data.trial and use columns = {{ {} = {{ column = "...", where = {{...}} }} }}'


def check_shape(trials: Sequence[Trials], settings: Setup) -> None:
    """Refuse inputs that never come with a choice, and screens that pass for trials."""
    for role, kind in settings.model.inputs.items():
        for one in trials:
            may_lack = isinstance(kind, Choice) or _may_lack(trials, one, role)
            if not may_lack and not (one.present(role) & one.stepped).any():
                raise InputError(
                    f"{source(one.rows.events)}: column '{one.names[role]}' is n/a on every trial "
                    f"with a {settings.model.responses[0]}. If it is on another row of the trial, "
                    f"{_ANOTHER_ROW.format(role)}."
                )
    streaks, lead = [], settings.model.responses[0]
    for one in trials:
        choices = one.values[lead][one.present(lead)]
        streaks += np.diff(np.flatnonzero(choices[1:] != choices[:-1])).tolist()
    if len(streaks) >= 20 and (rows := np.gcd.reduce(streaks)) > 1 and len(set(streaks)) > 1:
        raise InputError(
            f"{source(trials[0].rows.events)}: every {lead} appears on {rows} rows running, so the "
            f"rows seem to be screens, and each {lead} would count {rows} times. Set data.trial to "
            f"the column that numbers the trials, or pick one row a trial with `where`."
        )


def _may_lack(trials: Sequence[Trials], one: Trials, role: str) -> bool:
    """Tell whether a participant may have no value of an input, as one who never gambled."""
    kind = one.settings.model.inputs[role]
    if isinstance(kind, Number) and kind.forgone and role in one.unread:
        return True
    by_design = (isinstance(kind, Number) and kind.forgone) or not one.asked(role).any()
    return bool(by_design) and any(len(other.known(role)) for other in trials)


def check_ratings(trials: Sequence[Trials], role: str) -> None:
    """Refuse ratings that never vary, whose likelihood has no maximum."""
    for one in trials:
        if np.ptp(one.known(role)) == 0:
            one.refuse(
                role,
                one.present(role),
                f"is this participant's only {role}, so there is nothing to fit. Check the column, "
                "or add them to data.exclude.",
            )


def check_numbers(trials: Sequence[Trials], role: str) -> None:
    """Refuse codes such as -999, a lone wild value, mixed units, and outcomes that are all 0."""
    each = [one.known(role) for one in trials]
    values = np.concatenate(each)
    sizes, counts = np.unique(np.abs(values), return_counts=True)
    usual = sizes[~np.isin(sizes, LARGE_CODES)]
    wild = [code for code in LARGE_CODES if len(usual) > 1 and abs(code) > 5 * usual[-1]]
    if len(sizes) > 2 and len(values) >= 100 and counts[-1] == 1 and sizes[-1] >= 10 * sizes[-2]:
        wild += [sizes[-1], -sizes[-1]]
    remedy = f"Correct it, or if it stands for n/a add it to missing = {{ {role} = [...] }}."
    for one in trials:
        wrong = np.isin(one.values[role], wild) & one.stepped
        one.refuse(role, wrong, f"is far from every usual {role}. {remedy}")
    if not trials[0].settings.model.inputs[role].causes:
        return
    if not values.any():
        problem = f"is the {role} of every trial, so nothing can be learned. Check the column."
        trials[0].refuse(role, trials[0].present(role), problem)
    paid = [
        (np.abs(own[own != 0]), one) for own, one in zip(each, trials, strict=True) if own.any()
    ]
    low, high = (np.median([end(own) for own, _ in paid]) for end in (np.min, np.max))
    for own, one in paid:
        if len(own) >= 10 and (own.min() > 9 * high or 9 * own.max() < low):
            problem = (
                f"and this participant's other {role}s are far from everyone else's, which run "
                f"from {low:g} to {high:g}. Give all in the same unit."
            )
            one.refuse(role, np.abs(one.values[role]) > 0, problem)


def check_levels(trials: Sequence[Trials], role: str, levels: Sequence[str]) -> None:
    """Refuse a level that is a slip or a code for no response, or options that never meet."""
    stated = role == "choice" and trials[0].offered is not None
    counts = Counter(label for one in trials for label in one.values[role].tolist())
    users = Counter(label for one in trials for label in set(one.values[role].tolist()))
    for level in sorted(levels, key=counts.__getitem__):
        others = [other for other in levels if other != level]
        reason = _twin(level, others, counts, loose=not stated)
        if not reason and not stated and len(others) >= 2:
            if _means_no_response(trials, role, level):
                reason = "looks like a code for no response"
            elif 30 * counts[level] < np.median([counts[other] for other in others]):
                reason = f"appears only {counts[level]} time(s), beside {listing(others, 6)}"
            elif users[level] == 1 and len(trials) >= 5 and len(levels) <= 10:
                reason = f"appears for one participant alone, beside {listing(others, 6)}"
        if reason:
            real = (
                " If it is a real option, list them all in `options`." if role == "choice" else ""
            )
            remedy = (
                f"Correct it, map it with `recode`, or add it to missing = {{ {role} = [...] }}."
            )
            for one in trials:
                one.refuse(role, one.values[role] == level, f"{reason}. {remedy}{real}")
    if role == "choice" and not stated:
        _check_connected(trials)


def _twin(level: str, others: Sequence[str], counts: Counter[str], *, loose: bool) -> str | None:
    """Find a commoner level of which this one seems to be a misspelling."""

    def plain(label: str) -> str:
        return re.sub(r"(?<=\w)[ _]|\s", "", label).casefold()

    for other in others:
        same = plain(level) == plain(other)
        # Names in a series, such as arm_1 and arm_2, are alike without being slips.
        slip = (
            loose
            and 10 * counts[level] < counts[other]
            and level[:-1] != other[:-1]
            and re.sub(r"\d", "", level) != re.sub(r"\d", "", other)
            and SequenceMatcher(None, plain(level), plain(other)).ratio() >= 0.75
        )
        if same or slip:
            return f"looks like another spelling of '{other}'"
    return None


def _means_no_response(trials: Sequence[Trials], role: str, level: str) -> bool:
    """Tell whether a level says so in words, or is a usual code and never leads anywhere."""
    if _NO_RESPONSE.fullmatch(level):
        return True
    inputs = trials[0].settings.model.inputs
    results = [name for name, kind in inputs.items() if role in kind.causes]
    if level not in _CODES or not results:
        return False
    seen = {
        value
        for one in trials
        for name in results
        for value in one.values[name][(one.values[role] == level) & one.present(name)].tolist()
    }
    return seen <= {0.0} or (len(seen) == 1 and level != "0")


def _check_connected(trials: Sequence[Trials]) -> None:
    """Refuse sets of options that never meet in a run: they cannot all have been on offer."""
    sets: list[tuple[set[str], Trials]] = []
    for one in trials:
        runs = one.labels("run")
        for run in dict.fromkeys(runs.tolist()):
            met = set(one.values["choice"][runs == run].tolist()) - {ABSENT}
            if len(met) > 1 and not any(met <= known for known, _ in sets):
                joined = met.union(*(known for known, _ in sets if known & met))
                sets = [entry for entry in sets if not entry[0] & met] + [(joined, one)]
    if len(sets) > 1:
        (first, _), (second, one) = sets[:2]
        one.refuse(
            "choice",
            np.isin(one.values["choice"], list(second)),
            f"is one of the options {listing(sorted(second), 6)}, which never share a run with "
            f"{listing(sorted(first), 6)}. If they are other names for the same options, map them "
            'with `recode`; if the options on offer vary, give columns = { offered = "..." }.',
        )
