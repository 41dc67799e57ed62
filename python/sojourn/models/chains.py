"""Markov chains. On its own, a chain is the model of states that are seen directly."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np

from sojourn._typing import Covariates, Floats, Initial, Label
from sojourn.arguments import as_number
from sojourn.data.panel import Panel
from sojourn.errors import ModelError
from sojourn.models.model import Model
from sojourn.states import find
from sojourn.structure.initial import InitialLaw
from sojourn.structure.rates import RateFunction
from sojourn.structure.spelling import numbered, read_moves, with_covariates
from sojourn.structure.structure import Structure

Formulas = str | Mapping[tuple[Label, Label], str] | None


class Chain(Model):
    """What `CTMC` and `DTMC` share."""

    _numbered = False
    """Whether the states were left to be numbered from 0, and no argument names one."""
    _symmetric = False
    """Whether nothing tells one state from another."""

    def __init__(
        self,
        moves: Any,
        states: Sequence[Label] | None,
        step: float | None,
        initial: Initial,
        covariates: Formulas,
        breaks: Sequence[float] | None,
    ) -> None:
        read = with_covariates(read_moves(moves, states, step), covariates, breaks)
        self._structure = Structure(read, InitialLaw.of(initial, read.states))
        labelled = states is not None or isinstance(moves, Mapping) or hasattr(moves, "loc")
        self._numbered = not labelled and not _name_states(initial, covariates)
        self._symmetric = isinstance(moves, int | np.integer) and not self._structure.initial.given
        self._check()

    @classmethod
    def progressive(cls, n: int, states: Sequence[Label] | None = None, **options: Any) -> Self:
        """A chain of `n` states that may move to any later one. `options` are the class's own.

        Examples
        --------
        >>> sj.CTMC.progressive(3).parameter_names
        ('rate[0->1]', 'rate[0->2]', 'rate[1->2]')
        """
        labels = numbered(n, states)
        chain = cls({label: labels[k + 1 :] for k, label in enumerate(labels)}, **options)
        named = _name_states(options.get("initial"), options.get("covariates"))
        chain._numbered = states is None and not named
        return chain

    def resolved(
        self, panel: Panel | None = None, covariates: Covariates | None = None
    ) -> tuple[Structure, Floats]:
        if panel is not None and self._numbered and self._vector is None:
            structure, labels = self._structure, self._labels_in(panel)
            if labels is not None and not any("->" in name for name in structure.mentioned):
                moves = replace(structure.moves, states=labels)
                initial = replace(structure.initial, states=labels)
                return self.at(replace(structure, moves=moves, initial=initial), None).resolved(
                    panel
                )
        return super().resolved(panel, covariates)

    def _labels_in(self, panel: Panel) -> tuple[Label, ...] | None:
        """The data's own labels, if they are not ours and it is plain which state each one is."""
        seen = list(next(iter(panel.outcomes.values())).coded()[1])
        evidence = panel.evidence.sets if panel.evidence else ()
        seen += sorted({label for labels in evidence for label in labels} - {*seen}, key=str)
        from_one = tuple(range(1, len(self.states) + 1))
        if len(seen) > len(from_one) or all(find(label, self.states) is not None for label in seen):
            return None
        if all(find(label, from_one) is not None for label in seen):
            return from_one
        are_labels = not any(isinstance(label, float) for label in seen)
        return (
            tuple(seen) if self._symmetric and are_labels and len(seen) == len(from_one) else None
        )


def _name_states(initial: Initial, covariates: Formulas) -> bool:
    """Whether these arguments rely on what the states are called."""
    in_order = initial is None or isinstance(initial, str | list | tuple | np.ndarray)
    by_name = isinstance(initial, str) and initial != "stationary"
    return not in_order or by_name or isinstance(covariates, Mapping)


class CTMC(Chain):
    """A Markov chain in continuous time.

    Parameters
    ----------
    moves
        A number of states, labelled from 0, with every move allowed; a dict from each state to
        those it can move to; a dict of dicts of rates or `Rate`s; or a generator matrix of
        either, whose diagonal may be left at 0.
    states
        The labels, in order. By default a dict's keys, then the states that are only targets.
    initial
        The law at each subject's first row: a state, a list, a dict or "stationary".
    covariates
        A formula for all log-rates, or a dict from (from, to) to formulas. An interval has the
        covariates of the row that starts it.
    breaks
        Times at which the rates may change. `rate[1->2]:after[5]` is the change in the log-rate
        at time 5.

    Examples
    --------
    >>> machine = sj.CTMC({"up": {"down": 0.1}, "down": {"up": 0.9}})
    >>> machine.stationary().round(6)
    array([0.9, 0.1])
    """

    def __init__(
        self,
        moves: Any,
        states: Sequence[Label] | None = None,
        *,
        initial: Initial = None,
        covariates: Formulas = None,
        breaks: Sequence[float] | None = None,
    ) -> None:
        super().__init__(moves, states, None, initial, covariates, breaks)

    @classmethod
    def from_function(cls, f: Callable[..., Any], start: Any, **options: Any) -> Self:
        """A chain whose generator is any function of parameters.

        Parameters
        ----------
        f
            Returns the generator. It takes one argument for each parameter, or else one that is
            shaped like `start`: an array, a dict or a number.
        start
            Starting values: a dict by name, or a list, named by the arguments of `f` or else
            `theta[0]` and so on. Parameters may take any value at which no rate is negative.
        **options
            As for `CTMC`.

        Examples
        --------
        >>> pair = sj.CTMC.from_function(lambda a: [[0, a], [a * a, 0]], {"a": 3.0})
        >>> pair.stationary().round(6)
        array([0.75, 0.25])
        """
        return cls(RateFunction(f, start), **options)


class DTMC(Chain):
    """A Markov chain in discrete time.

    Parameters
    ----------
    moves
        As for `CTMC`, with probabilities. A state may stay put unless a matrix says not.
    step
        The time that one step takes. Every gap in the data must be a whole number of steps.
    states, initial, covariates, breaks
        As for `CTMC`. Covariates act on the log-odds of each move against staying put.

    Examples
    --------
    >>> sj.DTMC({"well": {"ill": 0.5}}).transition_matrix(2)
    array([[0.25, 0.75],
           [0.  , 1.  ]])
    """

    def __init__(
        self,
        moves: Any,
        states: Sequence[Label] | None = None,
        *,
        step: float = 1.0,
        initial: Initial = None,
        covariates: Formulas = None,
        breaks: Sequence[float] | None = None,
    ) -> None:
        if not as_number(step, "step") > 0:
            raise ModelError(f"step must be a positive time, not {step!r}.")
        super().__init__(moves, states, float(step), initial, covariates, breaks)
