"""The whole likelihood in plain Python: any chain, any emission and any kind of row.

A subject is a list of rows in the order of time. A row is a dict with its outcomes and covariates,
and perhaps "time", "kind", "verified", "known", "count", "weight" and "span". Blanks are None.
"""

import functools
import itertools
import math
from dataclasses import dataclass, field
from typing import Any

from reference import emissions, operators
from reference.trellis import Trellis, log


@dataclass(frozen=True)
class Study:
    """How to read the rows, as in the options of a panel."""

    exact: Any = ()
    censored: dict = field(default_factory=dict)
    missing: tuple = ()


@dataclass(frozen=True)
class Model:
    states: list
    values: dict
    """By public name. Each move that is allowed has its own "rate[a->b]" or "prob[a->b]"."""
    step: float | None = None
    breaks: tuple = ()
    initial: Any = None
    """"stationary"; or for a chain seen directly, a dict. An HMM's own law is among `values`."""
    emission: dict | None = None
    """None for a chain that is seen directly, in the column "y"."""
    held: bool = False

    @functools.cached_property
    def nodes(self):
        """The states of the Markov chain, as (state, outcome held, chance of it on entry)."""
        if not self.held:
            return [(state, None, 1.0) for state in self.states]
        return [
            (state, y, chance)
            for state, law in self.emission["y"].items()
            for y, chance in emissions.chances(self.values, "", state, law, {}).items()
            if chance > 0
        ]

    def matrix(self, row, time):
        """The generator or one-step matrix at `time`, in an interval that `row` starts."""
        x = row | {f"after[{moment:g}]": time >= moment for moment in self.breaks}
        sizes = {}
        for a in self.states:
            if self.step is None:
                names = [f"rate[{a}->{b}]" for b in self.states]
                own = [
                    self.values.get(name, 0.0) * math.exp(emissions.shift(self.values, name, x))
                    for name in names
                ]
            else:
                own = emissions.softmax(self.values, [f"prob[{a}->{b}]" for b in self.states], x)
            sizes |= {(a, b): size for b, size in zip(self.states, own, strict=True)}

        def entry(i, j):
            (a, _, _), (b, _, chance) = self.nodes[i], self.nodes[j]
            return sizes[a, b] * (i == j if a == b else chance)

        moves = operators.square(len(self.nodes), entry)
        return moves if self.step else operators.generator(moves)

    def operator(self, row, end, kind):
        """From the state at `row` to that at the time `end`, where a row of this kind stands."""
        start, size = row["time"], len(self.nodes)
        watched = kind in ("continuous", "unchanged")

        def free(matrix):
            return operators.part(matrix, lambda i, j: i == j or not watched)

        if self.step is None:
            cuts = [start, *(b for b in sorted(self.breaks) if start < b < end), end]
            pieces = [
                operators.exponential(free(self.matrix(row, a)), b - a)
                for a, b in itertools.pairwise(cuts)
            ]
            last = self.matrix(row, cuts[-2])
            stay = operators.identity(size)
        else:
            count = round((end - start) / self.step)
            steps = [self.matrix(row, start + k * self.step) for k in range(count)]
            last = stay = operators.identity(size)
            if kind in ("entry", "continuous") and steps:
                last = stay = steps.pop()
            pieces = [free(matrix) for matrix in steps]
        if kind == "entry":
            pieces.append(operators.part(last, lambda i, j: i != j))
        if kind == "continuous":
            pieces.append(operators.square(size, lambda i, j: (stay if i == j else last)[i][j]))
        return functools.reduce(operators.product, pieces, operators.identity(size))

    def first(self, row, allowed):
        """The weight of each node at a subject's first row."""
        if self.emission is None:
            if not isinstance(self.initial, dict):
                return [1.0] * len(self.states)
            law = [self.initial.get(state, 0.0) * (state in allowed) for state in self.states]
            law = law if any(law) else [float(state in allowed) for state in self.states]
            return [p / sum(law) for p in law]
        if self.initial == "stationary":
            generator = operators.generator(self.matrix(row, row["time"]))
            return [float(p) for p in operators.stationary(generator)]
        law = emissions.softmax(self.values, [f"initial[{s}]" for s in self.states], row)
        return [law[self.states.index(state)] * chance for state, _, chance in self.nodes]

    def look(self, study, row):
        """The log-density of the row in each node, and whether it holds an outcome."""
        row, allowed = dict(row), set(self.states)
        keys = self.emission or ["y"]
        columns = [c for key in keys for c in (key if isinstance(key, tuple) else [key])]
        if row.get("known") is not None:
            allowed &= {row["known"]}
        for column in columns:
            y = row[column]
            if y in study.censored:
                allowed &= set(study.censored[y])
            elif y is not None and y not in study.missing:
                if self.emission and not row.get("verified"):
                    continue
                allowed &= {y}
            row[column] = None

        def log_density(state, held):
            if self.held:
                return log(row["y"] in (None, held))
            return emissions.log_density(self.emission or {}, self.values, state, row)

        logs = [log_density(s, y) if s in allowed else -math.inf for s, y, _ in self.nodes]
        return logs, any(row[column] is not None for column in columns)

    def allowed(self, logs):
        return {node[0] for node, x in zip(self.nodes, logs, strict=True) if x > -math.inf}

    def kinds(self, study, rows):
        before = set(self.states)
        for row in rows:
            logs, has_outcome = self.look(study, row)
            now = self.allowed(logs)
            kind = "continuous" if study.exact is True else row.get("kind", "snapshot")
            if kind == "snapshot" and len(now) == 1 and now <= set(study.exact):
                kind = "entry"
            if kind == "continuous" and not has_outcome and len(now) > 1 and now >= before:
                kind = "unchanged"
            if has_outcome or len(now) < len(self.states):
                before = now
            yield kind

    def trellis(self, study, rows, poisson_rate=None):
        looks = [self.look(study, row)[0] for row in rows]
        if poisson_rate and self.step is None:
            steps = [operators.resolvent(self.matrix(row, 0), poisson_rate) for row in rows[:-1]]
        else:
            ends = list(zip(rows, self.kinds(study, rows), strict=True))[1:]
            steps = [
                self.operator(row, end["time"], kind)
                for row, (end, kind) in zip(rows, ends, strict=False)
            ]
        first = self.first(rows[0], self.allowed(looks[0]))
        return Trellis([log(p) for p in first], [operators.logs(step) for step in steps], looks)

    def scored_rows(self, study, rows):
        """With no initial law, a chain seen directly starts when it is first seen."""
        if self.emission or isinstance(self.initial, dict):
            return rows
        return list(itertools.dropwhile(lambda row: not any(self.look(study, row)[0]), rows))

    def loglik(self, study, subjects):
        rate = poisson_rate(subjects)
        return sum(
            weight(rows) * self.trellis(study, scored, rate).loglik()
            for rows in subjects
            if weight(rows) and (scored := self.scored_rows(study, rows))
        )

    def by_state(self, law):
        """A law over the nodes, as one over the states."""
        both = list(zip(self.nodes, law, strict=True))
        return [sum(p for node, p in both if node[0] == state) for state in self.states]

    def best_score(self, trellis, path=None):
        """That of the likeliest path, or of the likeliest one through these states."""
        if path is not None:
            looks = [
                [x + log(node[0] == state) for node, x in zip(self.nodes, look, strict=True)]
                for look, state in zip(trellis.emissions, path, strict=True)
            ]
            trellis = trellis._replace(emissions=looks)
        return trellis.score(trellis.viterbi())


def weight(rows):
    return rows[0].get("count", 1) * rows[0].get("weight", 1)


def poisson_rate(subjects):
    if "span" not in subjects[0][0]:
        return None
    gaps = sum(weight(rows) * (len(rows) - 1) for rows in subjects)
    return gaps / sum(weight(rows) * rows[0]["span"] for rows in subjects)
