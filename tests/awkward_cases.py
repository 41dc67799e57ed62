"""Random combinations of model features, each with a small and awkward table."""

from typing import NamedTuple

import numpy as np
import pandas as pd

import sojourn as sj

# Each family, with outcomes that it can show, made from a noisy number that rises with the state.
FAMILIES = {
    sj.Normal: lambda z: z,
    sj.StudentT: lambda z: z,
    sj.LogNormal: np.exp,
    sj.Gamma: np.exp,
    sj.Weibull: np.exp,
    sj.Exponential: lambda z: z.clip(0),
    sj.Beta: lambda z: 1 / (1 + np.exp(2 - z / 2)),
    sj.Poisson: lambda z: np.round(z * z),
    sj.NegativeBinomial: lambda z: np.round(z * z),
    sj.Binomial: lambda z: np.round(z).clip(0, 5),
    sj.Categorical: lambda z: np.round(z / 2),
}
UNBOUNDED = (sj.Normal, sj.StudentT, sj.LogNormal, sj.Gamma, sj.Weibull, sj.Exponential)


class Case(NamedTuple):
    model: sj.Model
    frame: pd.DataFrame
    columns: dict
    options: dict

    def panel(self):
        return sj.Panel(self.frame, "id", **self.columns)


class Dice:
    def __init__(self, seed):
        self.rng = np.random.default_rng(seed)

    def pick(self, *choices):
        return choices[self.rng.integers(len(choices))]

    def chance(self, p):
        return self.rng.random() < p


def awkward_case(seed):
    """May itself raise one of the library's errors, as a model that makes no sense does."""
    dice = Dice(seed)
    size, discrete = dice.pick(1, 2, 2, 2, 3, 3, 3, 4), dice.chance(0.35)
    moves = _moves(dice, size)
    frame = _histories(dice, moves, discrete)
    model = _chain(dice, moves, discrete, frame)
    hidden = dice.chance(0.65)
    columns = {"time": "t", "outcome": "y"}
    if hidden:
        model = _hidden(dice, model, frame, columns)
    else:
        frame["y"] = frame.state.astype(float)
    _mark_rows(dice, frame, columns, moves, hidden)
    options = dice.pick(*[{}] * 8, {"method": "bfgs"}, {"method": "em"}, {"max_iter": 2})
    return Case(_constrained(dice, model), frame.sample(frac=1, random_state=0), columns, options)


def _moves(dice, size):
    is_allowed = dice.pick(
        lambda i, j: True,
        lambda i, j: True,
        lambda i, j: j > i,
        lambda i, j: abs(i - j) == 1,
        lambda i, j: i < size - 1,
        lambda i, j: dice.chance(0.5),
    )
    return {i: [j for j in range(size) if j != i and is_allowed(i, j)] for i in range(size)}


def _histories(dice, moves, discrete):
    rng, rows = dice.rng, []
    restlessness, longest = dice.pick(0.0, 0.2, 0.2, 0.4, 0.4, 1.0), dice.pick(2, 4, 8, 20)
    for subject in range(dice.pick(1, 2, 5, 12)):
        state = 0 if dice.chance(0.7) else rng.integers(len(moves))
        for look in range(rng.integers(1 if subject else 2, longest + 1)):
            rows.append((subject, state))
            if look and state and not moves[state]:
                break
            if moves[state] and dice.chance(restlessness):
                state = dice.pick(*moves[state])
    frame = pd.DataFrame(rows, columns=["id", "state"])
    n = len(frame)
    gaps = dice.pick(np.ones(n), rng.exponential(size=n), 10 ** rng.uniform(-4, 4, n))
    gaps = np.ceil(gaps) if discrete else gaps * dice.pick(1, 1, 1, 1e-7, 1e7)
    frame["t"] = pd.Series(gaps).groupby(frame.id).cumsum()
    frame["x"] = dice.pick(
        rng.normal(size=n),
        rng.normal(size=n),
        rng.normal(60, 10, n) * 365,
        rng.normal(2000, 5, n),
        rng.normal(size=n) * 1e-7,
        frame.id % 2,
        frame.state,
        rng.standard_cauchy(n) ** 3,
    )
    frame["g"] = rng.choice(["a", "b", "c"], n, p=[0.6, 0.3, 0.1])
    return frame


def _formula(dice, p):
    return dice.pick("~ x", "~ x", "~ g", "~ x + g") if dice.chance(p) else None


def _chain(dice, moves, discrete, frame):
    size, rng = len(moves), dice.rng
    options = {
        "initial": dice.pick(None, None, None, None, "stationary", [1 / size] * size),
        "covariates": _formula(dice, 0.25),
        "breaks": [float(np.floor(frame.t.mean()) or frame.t.mean())] if dice.chance(0.1) else None,
    }
    spelling = dice.pick(*["moves"] * 5, "values", "values", "shared", "function")
    if spelling == "values":
        largest = 0.3 if discrete else dice.pick(1, 1, 1e-6, 1e6)
        moves = {i: {j: largest * rng.random() for j in moves[i]} for i in moves}
    elif spelling == "shared" and not discrete:
        moves = {
            i: {j: (1 + i) * sj.Rate("up" if j > i else "down") for j in moves[i]} for i in moves
        }
    elif spelling == "function" and not discrete:
        pattern = np.array([[j in moves[i] for j in moves] for i in moves]) / frame.t.mean()

        def generator(a, b):
            return np.triu(pattern) * a + np.tril(pattern) * np.exp(min(b, 50))

        return sj.CTMC.from_function(generator, {"a": 1.0, "b": 0.0}, **options)
    return (sj.DTMC if discrete else sj.CTMC)(moves, **options)


def _signal(dice, frame, name, covariates):
    """A family for the new column `name`."""
    family = dice.pick(sj.Normal, sj.Normal, sj.Normal, sj.Poisson, sj.Categorical, *FAMILIES)
    noise = dice.rng.normal(size=len(frame)) * dice.pick(0, 0.3, 1, 1, 1)
    z = dice.pick(0, 1, 2, 2) * frame.state.to_numpy() + noise + 1
    y = FAMILIES[family](np.round(z) if dice.chance(0.15) else z)
    if family in UNBOUNDED:
        y[-1] += dice.pick(0, 0, 0, 0, 1e6)
        y = y * dice.pick(1, 1, 1, 1e-6, 1e6) + dice.pick(0, 0, 0, 0, 0, 1e9)
    frame[name] = y
    if family is sj.Normal and dice.chance(0.2):
        means = dice.pick(1, 1, 1e3) * np.arange(frame.attrs["size"])
        return family(means, dice.pick(None, 1, 1e-3), covariates=covariates)
    return family(*[5] * (family is sj.Binomial), covariates=covariates)


def _hidden(dice, chain, frame, columns):
    size, covariates = len(chain.states), _formula(dice, 0.15)
    frame.attrs["size"] = size
    emission = _signal(dice, frame, "y", covariates)
    form = dice.pick(*["one"] * 5, "two", "joint", "misclassified", "ending")
    if form == "two":
        emission, columns["outcome"] = [emission, _signal(dice, frame, "y2", None)], ["y", "y2"]
    elif form == "joint":
        frame["y2"] = frame.y + dice.pick(0, 1, 1, 1) * dice.rng.normal(size=len(frame))
        emission, columns["outcome"] = sj.MultivariateNormal(covariates=covariates), ["y", "y2"]
    elif form == "misclassified":
        errors = dice.rng.random(len(frame)) < dice.pick(0, 0.2)
        frame["y"] = ((frame.state + errors) % size).astype(float)
        mistakes = {k: [(k + 1) % size] for k in range(size)}
        emission = sj.Misclassified(mistakes, covariates=covariates)
    elif form == "ending" and size > 1:
        frame["y"] = np.where(frame.state == size - 1, 999, dice.rng.normal(frame.state))
        emission = dict.fromkeys(range(size - 1), sj.Normal()) | {size - 1: sj.Constant(999)}
    signal = "held" if dice.chance(0.05) else "fresh"
    return sj.HMM(chain, emission, initial_covariates=_formula(dice, 0.07), signal=signal)


def _mark_rows(dice, frame, columns, moves, hidden):
    """Blank some outcomes, and use some of a panel's options."""
    last = len(moves) - 1

    def some(share):
        return dice.rng.random(len(frame)) < share

    for name in frame.filter(like="y"):
        frame.loc[some(dice.pick(0, 0, 0, 0.2, 0.7)), name] = np.nan
    if hidden and dice.chance(0.2):
        frame["known"] = frame.state.where(some(0.3) | (frame.state == last))
        columns["known"] = "known"
    if dice.chance(0.25) and (not hidden or "known" in columns):
        columns["exact"] = [last] if last and not moves[last] else not hidden
    elif dice.chance(0.04):
        columns["poisson_span"] = 10.0
        del columns["time"]
    if "y2" not in frame and dice.chance(0.1):
        frame.loc[some(0.2) & (frame.state < 2), "y"] = -99
        columns["censored"] = {-99: [0, 1][: last + 1]}
    if dice.chance(0.2):
        weights = dice.pick([1, 2, 3], [1, 0, 1], [1, 10**6, 1])
        frame["w"] = np.take(weights, frame.id % 3)
        columns[dice.pick("count", "weight")] = "w"
    if dice.chance(0.05):
        frame["t"] = frame.t.where(some(0.7), frame.groupby("id").t.shift().fillna(frame.t))
        columns["repeated"] = True


def _constrained(dice, model):
    try:
        names = model.parameter_names
    except sj.ModelError:  # They depend on the data.
        return model
    if names and dice.chance(0.15):
        model = model.fix({dice.pick(*names): dice.pick(0.5, 0.1, 0.0)})
    if names and dice.chance(0.2):
        group = dice.pick(*names).split("[")[0]
        alike = [name for name in names if name.split("[")[0] == group]
        if len(alike) > 1:
            model = model.tie(dice.rng.choice(alike, 2, replace=False).tolist())
    return model
