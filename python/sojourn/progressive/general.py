"""Any number of states with missed looks, as a hidden Markov model."""

from __future__ import annotations

from typing import Any

from sojourn.arguments import as_number, whole_number
from sojourn.emissions.categorical import Categorical
from sojourn.errors import ModelError
from sojourn.models.chains import DTMC, Chain
from sojourn.models.hmm import HMM
from sojourn.states import by_state, find

MISSED = 0


def with_misses(chain: Chain | int, q: Any = 0.2, *, covariates: str | None = None) -> HMM:
    """A chain whose every look shows the state or a 0, with a chance of a 0 for each state.

    Misses that depend on the state say something about it, so they must be modelled. If they do
    not, leave them blank and fit the chain itself.

    Parameters
    ----------
    chain : CTMC, DTMC or int
        A chain with no state called 0. A number gives the progressive `DTMC` on that many states,
        counted from 1, which starts in the first.
    q : float, list or dict
        The starting value of each state's chance of a miss, which is the parameter
        ``emit[state->0]``. A state with 0 is never missed.
    covariates : str, optional
        A formula for the log-odds of a miss.

    Examples
    --------
    >>> pg = sj.progressive
    >>> looks = pg.TwoState(p=0.7, q=(0.2, 0.6), censoring=10).simulate(20_000, seed=1)
    >>> fit = pg.with_misses(2).fit(looks.to_panel(keep_zeros=True))
    >>> fit.params.loc[["emit[1->0]", "emit[2->0]"], "estimate"].round(1).tolist()
    [0.2, 0.6]
    """
    if not isinstance(chain, Chain):
        count = whole_number(chain, "The number of states", 2)
        chain = DTMC.progressive(count, range(1, count + 1), initial={1: 1})
    states = chain.states
    if find(MISSED, states) is not None:
        raise ModelError("0 stands for a missed look here. Give the chain other states=.")
    probs = {}
    for state, given in zip(states, by_state(q, states, "q"), strict=True):
        chance = as_number(given, f"q for state {state!r}")
        if not 0 <= chance <= 1:
            raise ModelError(f"q needs a chance from 0 to 1 for state {state!r}, not {given!r}.")
        probs[state] = {state: 1 - chance, MISSED: chance}
    return HMM(chain, Categorical(probs, [*states, MISSED], covariates=covariates))
