"""What each row says about the state, and about the interval that ends at it."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from sojourn import _core
from sojourn._typing import Bools, Codes, Floats, Ints, Label
from sojourn.data.column import seen_anywhere
from sojourn.data.evidence import CONTINUOUS, ENTRY
from sojourn.data.grid import Grid, first_rows, last_rows
from sojourn.data.panel import Panel
from sojourn.emissions.base import Outcome
from sojourn.errors import DataError, listed, unknown
from sojourn.states import StateSets, find, intersection
from sojourn.structure.structure import Structure


class RowFacts:
    """A panel's rows, in the terms of one model's states.

    Attributes
    ----------
    allowed
        The states that each row allows, by direct sight, evidence or the support of its outcomes.
    usable
        For an outcome that cannot show every row, those that it can.
    kinds
        The engine's kind of each row, or one for all.
    after_the_end
        Rows that follow an exactly timed entry into a state that is never left.
    """

    def __init__(self, structure: Structure, panel: Panel) -> None:
        self.structure, self.panel, self.states = structure, panel, structure.moves.states
        self.usable: dict[Outcome, Bools] = {}
        if structure.emissions is None:
            shown: StateSets | None = self._seen_directly()
        else:
            shown, self.usable = structure.emissions.support(panel)
        evidence = (
            self.state_sets(panel.evidence.codes, panel.evidence.sets) if panel.evidence else None
        )
        self.allowed = intersection(shown, evidence)
        self.after_the_end: Ints | None = None
        self.kinds = self._kinds()

    def _seen_directly(self) -> StateSets:
        if len(self.panel.outcomes) > 1:
            raise DataError("A chain seen directly has one outcome column. For more, use an HMM.")
        (column,) = self.panel.outcomes.values()
        codes, labels = column.coded()
        return self.state_sets(codes, [(label,) for label in labels])

    def state_sets(self, codes: Codes, sets: Sequence[Sequence[Label]]) -> StateSets:
        table = np.zeros((len(sets), len(self.states)), dtype=bool)
        for code, labels in enumerate(sets):
            for label in labels:
                state = find(label, self.states)
                if state is None:
                    raise DataError(
                        f"{unknown('state', label, self.states)} It is in the data: "
                        f"{self.panel.describe_rows(np.flatnonzero(codes == code))}. Name the "
                        "states with states=, or declare an outcome's code with missing= or "
                        "censored=. In a known= column, leave an unknown state blank."
                    )
                table[code, state] = True
        return StateSets.of(codes, table)

    @cached_property
    def possible(self) -> StateSets | None:
        """`allowed`, narrowed by the structural zeros of the emissions."""
        emissions = self.structure.emissions
        if emissions is None:
            return self.allowed
        columns = emissions.columns(self.panel)
        narrower = [
            outcome.state_sets([columns[k] for k in outcome.placement.columns])
            for outcome in emissions.outcomes
        ]
        return intersection(self.allowed, *narrower)

    @cached_property
    def forced(self) -> Codes:
        """The one state that each row allows, or -1."""
        return self.possible.forced() if self.possible else np.full(self.panel.n_rows, -1, np.int32)

    def _kinds(self) -> int | Codes:
        panel = self.panel
        if panel.kinds is None and not panel.exact:
            unrecorded = panel.poisson_span is not None and self.structure.moves.step is None
            return _core.POISSON if unrecorded else _core.SNAPSHOT
        if panel.poisson_span is not None:
            raise DataError("Exact times cannot be combined with poisson_span, which has no times.")
        kinds = np.full(panel.n_rows, _core.SNAPSHOT, dtype=np.int32)
        if panel.exact:
            kinds[self._enters_exactly()] = _core.ENTRY
        if panel.kinds is not None:
            kinds[panel.kinds == ENTRY] = _core.ENTRY
            kinds[panel.kinds == CONTINUOUS] = _core.CONTINUOUS
            kinds[(panel.kinds == CONTINUOUS) & self._shows_no_change()] = _core.UNCHANGED
        entries = np.flatnonzero((kinds == _core.ENTRY) & ~last_rows(panel))
        if len(entries):
            final = np.append(self.structure.moves.absorbing(), False)[self.forced[entries]]
            self.after_the_end = entries[final] + 1 if final.any() else None
        return kinds

    def _enters_exactly(self) -> Bools:
        exact = np.zeros(len(self.states) + 1, dtype=bool)
        for label in self.panel.exact:
            state = find(label, self.states)
            if state is None:
                raise DataError(f"exact= lists states. {unknown('state', label, self.states)}")
            exact[state] = True
        if self.possible is None and self.panel.is_whole:
            raise DataError(
                f"exact= needs rows that can only be in {listed(map(repr, self.panel.exact))}. "
                "Give that state a Constant emission, or mark the rows with known=."
            )
        return exact[self.forced]

    def _shows_no_change(self) -> Bools:
        """Rows that are blank, or are censored to all the states that the last look allowed."""
        silent = self.forced < 0
        if self.structure.emissions is not None:
            seen = seen_anywhere(list(self.panel.outcomes.values()))
            silent &= False if seen is None else ~seen
        if self.possible is not None and silent.any():
            codes, sets = self.possible
            looks = np.flatnonzero(~(silent & self.possible.blank[codes]) | first_rows(self.panel))
            censored = np.flatnonzero(silent[looks])
            now, before = looks[censored], looks[censored - 1]
            silent[now] = (sets[codes[now]] >= sets[codes[before]]).all(axis=1)
        return silent

    def unclear_changes(self) -> Ints:
        """Continuous rows of a `CTMC` that could show either a change or none.

        One has a density and the other a probability, so their sum depends on the unit of time.
        """
        moves, kinds = self.structure.moves, self.kinds
        if (
            moves.step is not None
            or isinstance(kinds, int)
            or not (kinds == _core.CONTINUOUS).any()
        ):
            return np.empty(0, dtype=np.int64)
        firsts, size = first_rows(self.panel), len(self.states)
        watched = (kinds == _core.CONTINUOUS) & ~firsts & (self.panel.gaps > 0)
        if self.structure.emissions is None and (early := self.before_first_sight()) is not None:
            watched &= ~early
        looks = np.flatnonzero((kinds != _core.UNCHANGED) | firsts)
        shown = np.ones((len(looks), size), dtype=bool)
        if self.possible is not None:
            shown = self.possible.sets[self.possible.codes[looks]]
        if self.structure.initial.estimated:
            shown[firsts[looks]] &= np.isin(np.arange(size), self.structure.initial.possible)
        before, after = shown[:-1], shown[1:]
        leads = moves.matrix(np.ones(len(moves.pairs))) > 0
        unclear = (before & after).any(axis=1) & (before @ leads & after).any(axis=1)
        return np.compress(unclear & watched[looks[1:]], looks[1:])

    def before_first_sight(self) -> Bools | None:
        """For a chain seen directly, rows up to each subject's first that says anything."""
        assert self.allowed
        codes = self.allowed.codes
        blank, offsets = self.allowed.blank, self.panel.offsets
        if len(self.states) == 1 or not blank[codes[offsets[:-1]]].any():
            return None
        sights: Ints = np.cumsum(~blank[codes]) - ~blank[codes]
        early: Bools = sights == np.repeat(sights[offsets[:-1]], np.diff(offsets))
        return early

    def blank_only_at_ends(self) -> bool:
        """Whether each subject is seen in one unbroken run, and its other rows say nothing."""
        seen = self.forced >= 0
        if self.allowed is None or not isinstance(self.kinds, int):
            return False
        begins = seen & (first_rows(self.panel) | ~np.roll(seen, 1))
        runs = np.add.reduceat(begins, self.panel.offsets[:-1], dtype=np.int64)
        return bool(runs.max() <= 1 and (seen | self.allowed.blank[self.allowed.codes]).all())

    def intervals(
        self, grid: Grid, skipped: Bools | None
    ) -> tuple[float | _core.PackedNumbers, int | _core.PackedCodes]:
        """The gaps and kinds for the engine. No time passes up to the `skipped` rows."""
        gaps: float | Floats = grid.gaps
        kinds = self.kinds
        if skipped is not None:
            gaps = np.where(skipped[grid.following], 0.0, gaps)
            kinds = np.where(skipped, _core.SNAPSHOT, kinds).astype(np.int32)
        if not isinstance(kinds, int) and grid.real is not None:
            watched = np.isin(kinds, (_core.CONTINUOUS, _core.UNCHANGED))[grid.following]
            added = np.where(watched, _core.UNCHANGED, _core.SNAPSHOT).astype(np.int32)
            added[grid.real] = kinds
            kinds = added
        return (
            gaps if isinstance(gaps, float) else grid.lanes.pack(gaps),
            kinds if isinstance(kinds, int) else grid.lanes.pack_codes(kinds),
        )

    def refusal(self, impossible: Bools) -> DataError:
        """One error for every subject's first row that the model rules out."""
        panel = self.panel
        firsts = impossible & (first_rows(panel) | ~np.roll(impossible, 1))
        late = np.empty(0, dtype=np.int64) if self.after_the_end is None else self.after_the_end
        rows = np.union1d(np.flatnonzero(firsts), late)
        lines = [
            f"  {panel.describe_rows([row])}: "
            + ("it follows an exact entry to a final state" if row in late else self._reason(row))
            for row in rows[:20]
        ]
        more = [f"  and {len(rows) - len(lines):,} more"] if len(rows) > len(lines) else []
        advice = "Correct these rows, or allow what they show in the model."
        return DataError("\n".join(["The model rules out some rows.", *lines, *more, advice]))

    def _reason(self, row: int) -> str:
        if self.possible is None:
            return "no state that can be reached by then shows this outcome"
        codes, sets = self.possible
        if not sets[codes[row]].any():
            return "its outcome cannot occur in the state that it is known to be in"
        now = " or ".join(repr(self.states[k]) for k in np.flatnonzero(sets[codes[row]]))
        start = self.panel.offsets[np.searchsorted(self.panel.offsets, row, side="right") - 1]
        if row == start:
            return f"the initial law does not allow state {now}"
        known = self.forced[start:row][self.forced[start:row] >= 0]
        if not len(known):
            return f"state {now} cannot be reached by then"
        direct = not isinstance(self.kinds, int) and self.kinds[row] != _core.SNAPSHOT
        how = "at that exact time" if direct else "in the time between"
        return f"no allowed moves lead from state {self.states[known[-1]]!r} to {now} {how}"
