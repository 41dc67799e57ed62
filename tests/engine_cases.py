"""Random models for the engine, and their answers by textbook formulas in log space."""

from dataclasses import dataclass, field
from itertools import product

import numpy as np
from scipy import linalg, special, stats

from sojourn import _core
from sojourn._core import CONTINUOUS, ENTRY, POISSON, SNAPSHOT, UNCHANGED, Term

FAMILIES = ["normal", "poisson", "categorical", "multivariate", "allowed"]


def log(x):
    with np.errstate(divide="ignore"):
        return np.log(x)


def operator(sizes, discrete, gap, kind):
    """The matrix of one interval, from the matrix of the moves' sizes."""
    identity = np.eye(len(sizes))
    if discrete:
        if gap == 0:
            return identity
        q = sizes / sizes.sum(1, keepdims=True)
        stay = np.diag(np.diag(q))
        before = q if kind in (SNAPSHOT, ENTRY) else stay
        last = {SNAPSHOT: q, ENTRY: q - stay, CONTINUOUS: q, UNCHANGED: stay}[kind]
        return np.linalg.matrix_power(before, int(gap) - 1) @ last
    exits = sizes.sum(1)
    scaled = (sizes - np.diag(exits)) * gap
    if kind in (CONTINUOUS, UNCHANGED):
        return np.diag(np.exp(-exits * gap)) @ (identity + sizes * (kind == CONTINUOUS))
    free = np.linalg.inv(identity - scaled) if kind == POISSON else linalg.expm(scaled)
    reachable = np.linalg.matrix_power(identity + (sizes > 0), len(sizes)) > 0
    return np.where(reachable, free.clip(0), 0) @ (sizes if kind == ENTRY else identity)


@dataclass
class Outcome:
    family: str
    y: np.ndarray
    states: list
    x: np.ndarray
    values: np.ndarray
    table: object = None

    def term(self, lanes):
        if self.family == "categorical":
            return Term.categorical(lanes.pack_codes(self.y), 3, self.table)
        if self.family == "allowed":
            return Term.allowed(lanes.pack_codes(self.y), self.table)
        x = [lanes.pack(column.copy()) for column in self.x.T]
        if self.family == "multivariate":
            return Term.multivariate_normal(
                [lanes.pack(y.copy()) for y in self.y.T], self.states, x
            )
        return getattr(Term, self.family)(lanes.pack(self.y), self.states, x)

    def logs(self, values, d):
        out, n = np.zeros((len(self.y), d)), len(self.states)
        if self.family in ("categorical", "allowed"):
            table = self.table
            if self.family == "categorical":
                table = np.ones((3, d))
                table[:, self.states] = 0
                for (state, symbol), value in zip(self.table, values, strict=True):
                    table[symbol, state] = value
            return np.where(self.y[:, None] < 0, 0, log(table * 1.0)[self.y])
        if self.family == "multivariate":
            means, sds, correlations = values[: 9 * n].reshape(3, 3, n)
            effects = values[9 * n :].reshape(3, n, self.x.shape[1])
            for k, state in enumerate(self.states):
                upper = np.zeros((3, 3))
                upper[np.triu_indices(3, 1)] = correlations[:, k]
                covariance = (upper + upper.T + np.eye(3)) * np.outer(sds[:, k], sds[:, k])
                for row, z in enumerate(self.y - means[:, k] - self.x @ effects[:, k].T):
                    seen = ~np.isnan(z)
                    part = covariance[np.ix_(seen, seen)]
                    square = z[seen] @ np.linalg.solve(part, z[seen])
                    out[row, state] = -(square + np.linalg.slogdet(2 * np.pi * part)[1]) / 2
            return out
        y = self.y[:, None]
        if self.family == "normal":
            linear = self.x @ values[2 * n :].reshape(n, self.x.shape[1]).T
            logs = stats.norm.logpdf(y, values[:n] + linear, values[n : 2 * n])
        else:
            linear = self.x @ values[n:].reshape(n, self.x.shape[1]).T
            logs = stats.poisson.logpmf(y, values[:n] * np.exp(linear))
        out[:, self.states] = np.where(np.isnan(y), 0, logs)
        return out


def random_outcome(rng, family, rows, d, covariates=0, every_state=False):
    states = [int(i) for i in rng.permutation(d)[: d if every_state else rng.integers(1, d + 1)]]
    n, x, table = len(states), rng.normal(size=(rows, covariates)), None
    effects = 0.3 * rng.normal(size=n * covariates)
    if family in ("categorical", "allowed"):
        y = rng.integers(-1, 3, rows).astype(np.int32)
        table = [(state, symbol) for state in states for symbol in range(3)]
        values = rng.dirichlet(np.full(3, 3), n).ravel()
        if family == "allowed":
            table, values = (rng.random((3, d)) < 0.7) | (np.arange(d) == d - 1), np.empty(0)
        return Outcome(family, y, states, x, values, table)
    if family == "normal":
        y, values = 2 * rng.normal(size=rows), [rng.normal(size=n), rng.uniform(0.7, 2, n), effects]
    elif family == "poisson":
        y, values = rng.poisson(3, rows).astype(float), [rng.uniform(1, 5, n), effects]
    else:
        y = rng.normal(size=(rows, 3))
        spreads = rng.uniform(0.7, 2, 3 * n), rng.uniform(-0.4, 0.4, 3 * n)
        values = [rng.normal(size=3 * n), *spreads, effects, -effects, effects / 2]
    y[rng.random(y.shape) < 0.2] = np.nan
    return Outcome(family, y, states, x, np.concatenate(values))


@dataclass
class Case:
    lengths: list
    d: int
    discrete: bool
    moves: list
    chain_values: np.ndarray
    """Bases, effects and the initial law."""
    gaps: object = 1.0
    kinds: object = SNAPSHOT
    x: np.ndarray = field(default_factory=lambda: np.empty((0, 0)))
    effects: list = field(default_factory=list)
    weights: np.ndarray | None = None
    outcomes: list = field(default_factory=list)

    @property
    def offsets(self):
        return np.concatenate([[0], np.cumsum(self.lengths)]).astype(np.int64)

    @property
    def values(self):
        return np.concatenate([self.chain_values, *(outcome.values for outcome in self.outcomes)])

    def engine(self):
        lanes = _core.Lanes(self.offsets)
        return _core.Engine(
            lanes,
            states=self.d,
            discrete=self.discrete,
            moves=self.moves,
            gaps=self.gaps if np.isscalar(self.gaps) else lanes.pack(self.gaps),
            kinds=self.kinds if np.isscalar(self.kinds) else lanes.pack_codes(self.kinds),
            covariates=[lanes.pack(column.copy()) for column in self.x.T],
            effects=self.effects,
            weights=self.weights,
            terms=[outcome.term(lanes) for outcome in self.outcomes],
        )

    def subjects(self, values, block=None, initial=None):
        """For each, the logs of its initial law, its operators and its emission vectors."""
        rows, moves, start = self.offsets[-1], len(self.moves), len(self.chain_values)
        law = values[start - self.d : start]
        logs = np.zeros((rows, self.d)) if block is None else block.copy()
        for outcome in self.outcomes:
            logs += outcome.logs(values[start : start + len(outcome.values)], self.d)
            start += len(outcome.values)
        gaps, kinds = np.broadcast_to(self.gaps, rows), np.broadcast_to(self.kinds, rows)
        known = {}

        def matrix(row):
            key = row if self.effects else (gaps[row], kinds[row])
            if key not in known:
                sizes = np.zeros((self.d, self.d))
                for move, base in zip(self.moves, values, strict=False):
                    sizes[move] = base
                for (m, c), effect in zip(self.effects, values[moves:], strict=False):
                    sizes[self.moves[m]] *= np.exp(effect * self.x[row, c])
                known[key] = log(operator(sizes, self.discrete, gaps[row], kinds[row]))
            return known[key]

        for s, (first, end) in enumerate(zip(self.offsets, self.offsets[1:], strict=False)):
            operators = [matrix(row) for row in range(first + 1, end)]
            yield log(law if initial is None else initial[s]), operators, logs[first:end]


def path_score(subject, path):
    law, operators, logs = subject
    moves = sum(t[i, j] for t, i, j in zip(operators, path, path[1:], strict=False))
    return law[path[0]] + moves + logs[np.arange(len(path)), path].sum()


def by_enumeration(subject):
    """The log-likelihood, the posteriors and the score of the best path."""
    n, d = subject[2].shape
    paths = np.array(list(product(range(d), repeat=n)))
    scores = np.array([path_score(subject, path) for path in paths])
    loglik = special.logsumexp(scores)
    with np.errstate(invalid="ignore"):
        weights = np.exp(scores - loglik)
    return loglik, np.einsum("p,ptd->td", weights, paths[..., None] == np.arange(d)), scores.max()


def by_recursion(subject):
    """As `by_enumeration`, and then the filtered probabilities."""
    law, operators, logs = subject
    total = np.logaddexp.reduce
    alpha, beta, best = np.empty_like(logs), np.zeros_like(logs), law + logs[0]
    loglik = 0.0
    with np.errstate(invalid="ignore"):
        for t in range(len(logs)):
            alpha[t] = logs[t] + (total(alpha[t - 1][:, None] + operators[t - 1]) if t else law)
            loglik += total(alpha[t])
            alpha[t] -= total(alpha[t])
        for t, matrix in enumerate(operators):
            best = (best[:, None] + matrix).max(0) + logs[t + 1]
        for t in range(len(logs) - 2, -1, -1):
            beta[t] = total(operators[t] + logs[t + 1] + beta[t + 1], axis=1)
            beta[t] -= beta[t].max()
        posteriors = np.exp(alpha + beta - total(alpha + beta, axis=1, keepdims=True))
    return np.nan_to_num(loglik, nan=-np.inf, neginf=-np.inf), posteriors, best.max(), np.exp(alpha)


def random_chain(rng, lengths, d, discrete, density=1.0):
    pairs = product(range(d), repeat=2)
    moves = [(i, j) for i, j in pairs if (discrete if i == j else rng.random() < density)]
    bases = rng.uniform(0.2, 1, len(moves))
    if discrete:
        origins = np.array(moves)[:, 0]
        bases /= np.bincount(origins, bases)[origins]
    return Case(lengths, d, discrete, moves, np.append(bases, rng.dirichlet(np.full(d, 3))))


def random_case(seed, states=(1, 4), longest=4):
    """A mix of every feature. Its data may be impossible."""
    rng = np.random.default_rng(seed)
    lengths = list(rng.integers(1, longest + 1, rng.integers(1, 12)))
    d, discrete, rows = int(rng.integers(*states, endpoint=True)), seed % 2 == 1, sum(lengths)
    case = random_chain(rng, lengths, d, discrete, density=rng.choice([1, 1, 0.6, 1 / d]))
    kinds = [SNAPSHOT, ENTRY, CONTINUOUS, UNCHANGED] + [POISSON] * (not discrete)
    gaps = [0, 1, 1, 2, 3, 7] if discrete else [1e-3, 0.1, 0.5, 1, 2]
    case.gaps, case.kinds = float(rng.choice(gaps)), int(rng.choice([SNAPSHOT, *kinds]))
    firsts = case.offsets[:-1]
    if rng.random() < 0.5:
        case.kinds = rng.choice(kinds, rows).astype(np.int32)
        case.kinds[firsts] = -1
    if rng.random() < 0.6:
        case.gaps = rng.choice(gaps, rows).astype(float)
        long = (rng.random(rows) < 0.2) & ~np.isin(case.kinds, [CONTINUOUS, UNCHANGED])
        if len(case.moves) == d * (d - 1 + discrete):
            case.gaps[long] = 500
        case.gaps[firsts] = np.nan
    if rng.random() < 0.4 and case.moves:
        case.x = rng.normal(size=(rows, 2))
        case.x[firsts] = np.nan
        case.effects = [(int(rng.integers(len(case.moves))), k % 2) for k in range(3)]
        case.chain_values = np.insert(case.chain_values, -d, 0.4 * rng.normal(size=3))
    if rng.random() < 0.5:
        case.weights = rng.uniform(0.5, 3, len(lengths))
    for family in rng.choice(FAMILIES, rng.integers(1, 3)):
        case.outcomes.append(random_outcome(rng, str(family), rows, d, rng.choice([0, 2])))
    return case
