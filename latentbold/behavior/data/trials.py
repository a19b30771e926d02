"""Read a model's inputs from one participant's events, one value a trial."""

import re
from typing import Any

import numpy as np
import pandas as pd

from latentbold.behavior.data.rows import TrialRows
from latentbold.behavior.data.setup import Setup
from latentbold.behavior.modeling.definition import Label, Number, Rating, ResponseTime
from latentbold.core.errors import InputError, listing
from latentbold.tables.columns import column, find_column, numbers, source, spell
from latentbold.tables.selection import is_among, select_rows

ABSENT = ""
"""A categorical input's value where it is n/a."""
_SLOWEST = 100.0  # seconds; no decision takes longer, and none takes fewer milliseconds


class Trials:
    """One participant's trials, as a model will read them.

    Attributes
    ----------
    values
        Each input: floats with NaN for n/a, or text with `ABSENT`.
    offered
        The options on offer on each trial, if the table says.
    answered, stepped
        Whether each trial has a choice, or in a model without one a rating; and whether it is run.
    forced, missed, reset
        Whether each trial's choice was imposed, it lacks a response, and it starts learning afresh.
    unread
        The inputs that have no column, and so take their defaults.
    levels, payoffs
        Each split parameter's level, and each option's stated payoff, on each trial.
    """

    def __init__(self, events: pd.DataFrame, settings: Setup) -> None:
        self.settings, self.rows = settings, TrialRows(events, settings.where)
        self.names: dict[str, str] = {}
        self._sources: dict[str, np.ndarray] = {}
        self.values: dict[str, np.ndarray] = {}
        self.unread: set[str] = set()
        model, count = settings.model, len(self.rows)
        for role in model.inputs:
            self.values[role] = np.where(self.asked(role), self._read(role), self._nothing(role))
        for choice, role in model.times.items():  # software writes 0 or -1 beside no response
            self.values[role] = np.where(self.present(choice), self.values[role], np.nan)
        leading = model.responses[:1] if model.choices else model.responses
        self.answered = np.any([self.present(role) for role in leading], axis=0)
        self.stepped = self.answered | model.every_trial
        self.rows.refuse_duplicates(self.stepped)
        self.missed = np.zeros(count, dtype=bool)
        for role in model.responses:
            if role in model.choices or not model.inputs[role].optional:
                self.missed |= self.asked(role) & ~self.present(role)
        self.offered = self._offered() if self._given("offered") else None
        self.forced = self._forced() if self._given("forced") else np.zeros(count, dtype=bool)
        self.levels = {name: self._condition(by) for name, by in settings.split.items()}
        self.reset = self._resets()
        self.payoffs = {spell(key): self._payoff(name) for key, name in settings.payoffs.items()}
        for role in model.inputs:
            self._check(role)

    def __len__(self) -> int:
        return len(self.rows)

    def labels(self, name: str) -> np.ndarray:
        """Return each trial's `session`, `run` or `trial`, from 1 where the table has none."""
        if name in self.rows.events:
            return self.rows.events[name].to_numpy()[self.rows.first]
        return np.arange(1, len(self) + 1) if name == "trial" else np.ones(len(self), dtype=int)

    def place(self, role: str, trial: int) -> str:
        """Name the file, line and column that gave a trial its value of an input."""
        row = self._sources[role][trial]
        where = self.rows.place(row if row >= 0 else self.rows.first[trial])
        return f"{where}, column '{self.names[role]}'"

    def present(self, role: str) -> np.ndarray:
        """Mark the trials on which an input has a value."""
        values = self.values[role]
        return ~np.isnan(values) if values.dtype == float else values != ABSENT

    def known(self, role: str) -> np.ndarray:
        """Return the values of an input that the step will see."""
        return self.values[role][self.present(role) & self.stepped]

    def by_row(self, role: str) -> np.ndarray:
        """Give each row of the events its trial's value of a numeric input."""
        return np.append(self.values[role], np.nan)[self.rows.of_row]

    def asked(self, role: str) -> np.ndarray:
        """Mark the trials to which an input applies."""
        when = self.settings.model.inputs[role].when
        return self.values[when[0]] == when[1] if when else np.ones(len(self.rows), dtype=bool)

    def untimed(self) -> np.ndarray:
        """Mark the trials on which a choice lacks the time that the model predicts with it."""
        lacking = np.zeros(len(self), dtype=bool)
        for choice, role in self.settings.model.times.items():
            lacking |= self.present(choice) & ~self.present(role)
        return lacking

    def refuse(self, role: str, wrong: np.ndarray, problem: str) -> None:
        """Raise an error at the first marked trial, if there is one."""
        if wrong.any():
            trial = int(wrong.argmax())
            found = spell(self.values[role][trial]) if self.present(role)[trial] else "n/a"
            raise InputError(f"{self.place(role, trial)}: '{found}' {problem}")

    def _nothing(self, role: str) -> Any:
        return np.nan if isinstance(self.settings.model.inputs.get(role), Number) else ABSENT

    def _given(self, role: str) -> bool:
        found = find_column(self.rows.events, role) is not None
        return role in self.settings.columns or (found and role in self.settings.model.roles)

    def _read(self, role: str, entry: Any = None) -> np.ndarray:
        settings, events = self.settings, self.rows.events
        kind, entry = settings.model.inputs.get(role), entry or settings.columns.get(role, role)
        default = kind.default if isinstance(kind, Number) else None
        if default is not None and (entry == "none" or not self._given(role)):
            self.names[role], self._sources[role] = role, self.rows.first
            self.unread.add(role)
            return np.full(len(self.rows), float(default))
        name, where = (entry, None) if isinstance(entry, str) else (entry.column, entry.where)
        try:
            cells = column(events, name)
        except InputError as error:
            raise InputError(
                f"{error} Name the column for {settings.model.name}'s input '{role}' with "
                f'columns = {{ {role} = "..." }}, or --column {role}=NAME.'
            ) from None
        rows = self.rows.selected if where is None else select_rows(events, where)
        present = cells.notna().to_numpy() & (rows | self.rows.unnumbered)
        if role in settings.missing:
            present = present & ~is_among(cells, list(settings.missing[role]))
        stray = present & self.rows.unnumbered
        if (role == "choice" or isinstance(kind, Rating)) and stray.any():
            raise InputError(
                f"{self.rows.place(stray.argmax())}: this {role} has no trial number. Give it "
                "one, or leave the row out with `where`."
            )
        if not isinstance(kind, Number):
            values = np.where(present, self._spelt(role, cells), ABSENT)
        elif cells.dtype == float and not np.isinf(cells.to_numpy()).any():
            values = cells.to_numpy()
        else:
            values = numbers(cells.where(present & rows).to_frame(name), name)
        self.names[role], self._sources[role] = name, self.rows.pick(name, present, values, rows)
        return np.append(values, self._nothing(role))[self._sources[role]]

    def _spelt(self, role: str, cells: pd.Series) -> np.ndarray:
        """Spell cells as text, after the plan's recoding and then the model's own spellings."""
        codes, distinct = pd.factorize(cells)
        recoded = self.settings.recode.get("choice" if role == "offered" else role, {})
        mapping = {spell(code): level for level, group in recoded.items() for code in group}
        words = [mapping.get(spell(cell), spell(cell)) for cell in distinct]
        kind = self.settings.model.inputs.get(role)
        if isinstance(kind, Label) and isinstance(kind.levels, tuple):
            known = {
                spelling.casefold(): level
                for level in kind.levels
                for spelling in (level, *kind.aliases.get(level, ()))
            }
            known |= dict.fromkeys(map(str.casefold, kind.missing), ABSENT)
            words = [known.get(word.casefold(), word) for word in words]
        return np.array([*words, ABSENT])[codes]

    def _offered(self) -> list[frozenset[str]]:
        entry = self.settings.columns.get("offered", "offered")
        if isinstance(entry, list | tuple):
            columns = [self._read("offered", name).tolist() for name in entry]
            return [frozenset(cells) - {ABSENT} for cells in zip(*columns, strict=True)]
        cells, chosen = self._read("offered").tolist(), set(self.values["choice"].tolist())
        lists = {cell: [cell] if cell in chosen else re.split("[|,;]", cell) for cell in set(cells)}
        sets = {
            cell: frozenset(self._spelt("offered", pd.Series(parts).str.strip()).tolist())
            for cell, parts in lists.items()
        }
        return [sets[cell] - {ABSENT} for cell in cells]

    def _forced(self) -> np.ndarray:
        self.values["forced"] = flags = np.char.lower(self._read("forced"))
        yes, no = ["1", "true", "yes", "forced"], ["0", "false", "no", "free"]
        wrong = self.present("choice") & ~np.isin(flags, yes + no)
        self.refuse("forced", wrong, "does not say whether the choice was forced. Use 1 or 0.")
        return np.isin(self.values.pop("forced"), yes)

    def _condition(self, name: str) -> np.ndarray:
        """Read a column that describes whole trials, from whichever of their rows has it."""
        cells = column(self.rows.events, name)
        labels, present = self._spelt("", cells), cells.notna().to_numpy()
        picked = self.rows.pick(name, present, labels, self.rows.selected)
        if (picked < 0).any():
            elsewhere = np.append(picked, 0)[self.rows.of_row] < 0
            picked = np.maximum(picked, self.rows.pick(name, present, labels, elsewhere))
        if (wrong := (picked < 0) & self.stepped).any():
            raise InputError(
                f"{self.rows.place(self.rows.first[wrong.argmax()])}: column '{name}' is n/a, but "
                f"{self.settings.label} needs it on every trial, to split or to reset by."
            )
        return np.append(labels, ABSENT)[picked]

    def _payoff(self, name: str) -> np.ndarray:
        values = numbers(self.rows.events, name)
        picked = self.rows.pick(name, ~np.isnan(values), values, np.ones(len(values), dtype=bool))
        return np.append(values, np.nan)[picked]

    def _resets(self) -> np.ndarray:
        """Mark resets. One that falls on a trial that the step skips moves to the next."""
        reset, name = np.zeros(len(self), dtype=bool), self.settings.reset_column
        names = [name, "session"] if name == "run" and "session" in self.rows.events else [name]
        for name in names:
            if name is not None and (name != "run" or "run" in self.rows.events):
                blocks = self._condition(name)
                known = np.flatnonzero(blocks != ABSENT)
                reset[known[1:]] |= blocks[known[1:]] != blocks[known[:-1]]
        steps = np.flatnonzero(self.stepped)
        moved = np.zeros(len(self), dtype=bool)
        moved[steps] = np.diff(reset.cumsum()[steps], prepend=0) > 0
        return moved

    def _check(self, role: str) -> None:
        kind, name = self.settings.model.inputs[role], self.settings.model.name
        values, present = self.values[role], self.present(role)
        if isinstance(kind, Label) and isinstance(kind.levels, tuple):
            self.refuse(
                role,
                present & ~np.isin(values, kind.levels),
                f"is not a {role} that {name} knows: {listing(kind.levels)}. Correct it, map it "
                f"with recode, or if it means no response add it to missing = {{ {role} = [...] "
                f"}}.",
            )
        if isinstance(kind, Label) and kind.unavailable:
            wrong = present & (values == self.values[kind.unavailable])
            problem = f"was not on offer, according to '{self.names[kind.unavailable]}'."
            self.refuse(role, wrong, f"{problem} Correct one of the two.")
        if isinstance(kind, Number) and not kind.signed:
            self.refuse(role, values < 0, f"is negative, which {name}'s {role} cannot be.")
        if isinstance(kind, ResponseTime):
            self._check_times(role)
        model = self.settings.model
        if not (kind.optional or role in model.responses or role in model.continuous):
            wrong = ~present & self.asked(role) & self.stepped
            self.refuse(
                role,
                wrong,
                f"cannot be the {role} of a trial of {name}. Fill it in, or leave the row out "
                "with `where`.",
            )
        if role == "choice" and self.offered is not None:
            pairs = zip(values.tolist(), self.offered, strict=True)
            wrong = present & np.array([choice not in offer for choice, offer in pairs])
            on_offer = listing(sorted(self.offered[wrong.argmax()]))
            self.refuse(
                role,
                wrong,
                f"was not on offer (on offer: {on_offer}). Correct the row, or if it means no "
                f"response add it to missing = {{ choice = [...] }}.",
            )
        if role == model.responses[0] and not self.answered.any():
            raise InputError(
                f"{source(self.rows.events)}: column '{self.names[role]}' holds no {role} on the "
                f"rows that {self.settings.label} reads. If it is on another row of the trial, set "
                f'data.trial and use columns = {{ {role} = {{ column = "...", where = {{...}} }} '
                "}. If this participant never responded, add them to data.exclude."
            )

    def _check_times(self, role: str) -> None:
        times = self.values[role]
        missing = f"If it stands for n/a, add it to missing = {{ {role} = [...] }}."
        self.refuse(
            role,
            times <= 0,
            f"is no response time, which must be above zero. Time it from the stimulus. {missing}",
        )
        self.refuse(
            role,
            times > _SLOWEST,
            f"is over {_SLOWEST:g}, so it seems to be in milliseconds. Give seconds: for example, "
            f'seconds = "{self.names[role]} / 1000" under [columns], and columns = {{ {role} = '
            f'"seconds" }} in the fit. {missing}',
        )
        rises = np.diff(times[~np.isnan(times)]) > 0
        if len(rises) >= 20 and rises.mean() > 0.85:
            problem = "and the times after it keep rising, so they seem to be read off a clock."
            self.refuse(role, times > 0, f"{problem} Subtract each stimulus's onset.")
