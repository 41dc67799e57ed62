"""Hidden Markov models."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from sojourn._typing import Initial, Signal
from sojourn.emissions.table import EmissionTable
from sojourn.errors import ModelError, unknown
from sojourn.models.chains import Chain
from sojourn.models.model import Model
from sojourn.structure.initial import InitialLaw


class HMM(Model):
    """A chain that is seen only through outcomes.

    Parameters
    ----------
    chain
        A `CTMC` or a `DTMC`. Without an initial law, one is estimated.
    emission
        A family such as `Normal()`; a dict that gives each state its own, or `None` if it emits
        nothing; or a list with one for each outcome column.
    initial
        Replaces the chain's initial law.
    initial_covariates
        A formula for the log-odds of each first state against the first possible one.
    signal
        "fresh" if the outcome is drawn anew at each look; "held" if it is drawn on entering a
        state and kept until the next jump.

    Examples
    --------
    >>> y = np.repeat([0.0, 5.0, 0.0], 20) + np.random.default_rng(1).normal(size=60)
    >>> fit = sj.HMM(sj.CTMC(2), sj.Normal()).fit(y)
    >>> fit.model.viterbi(y)[18:22]
    array([0, 0, 1, 1])
    """

    def __init__(
        self,
        chain: Chain,
        emission: Any,
        *,
        initial: Initial = None,
        initial_covariates: str | None = None,
        signal: Signal = "fresh",
    ) -> None:
        if not isinstance(chain, Chain):
            raise ModelError(f"An HMM takes a CTMC or a DTMC first, not {chain!r}.")
        if signal not in ("fresh", "held"):
            raise ModelError(unknown("signal", signal, ["fresh", "held"]))
        structure = chain._assigning({})
        law = structure.initial if initial is None else InitialLaw.of(initial, chain.states)
        if initial_covariates is not None and law.stationary:
            raise ModelError("A stationary initial law takes its covariates from the rates.")
        self._structure = replace(
            structure,
            initial=replace(law, estimated=True, formula=initial_covariates, learnt_from=0),
            emissions=EmissionTable.of(emission, chain.states),
            held_signal=signal == "held",
        )
        self._check()
