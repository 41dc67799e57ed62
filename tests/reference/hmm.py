"""A hidden Markov model in discrete time, in plain Python and in log space.

A model is `(initial, transition, emission)`: a list, a list of lists, and a `Normal`, `Poisson` or
`Categorical`. A sequence is a list of outcomes, with None for a missed look.
"""

import math
from typing import NamedTuple

from reference import trellis


class Normal(NamedTuple):
    mean: list
    sd: list

    def log_densities(self, y):
        return [
            -0.5 * ((y - mean) / sd) ** 2 - math.log(sd * math.sqrt(2 * math.pi))
            for mean, sd in zip(self.mean, self.sd, strict=True)
        ]

    def refitted(self, outcomes, weights):
        means = [average(outcomes, w) for w in weights]
        variances = [
            average([(y - mean) ** 2 for y in outcomes], w)
            for mean, w in zip(means, weights, strict=True)
        ]
        return Normal(means, [math.sqrt(variance) for variance in variances])


class Poisson(NamedTuple):
    mean: list

    def log_densities(self, y):
        return [y * math.log(mean) - mean - math.lgamma(y + 1) for mean in self.mean]

    def refitted(self, outcomes, weights):
        return Poisson([average(outcomes, w) for w in weights])


class Categorical(NamedTuple):
    probs: list  # a row for each state; the outcomes are column numbers

    def log_densities(self, y):
        return [trellis.log(row[y]) for row in self.probs]

    def refitted(self, outcomes, weights):
        totals = [[0.0] * len(row) for row in self.probs]
        for row, of_state in zip(totals, weights, strict=True):
            for y, weight in zip(outcomes, of_state, strict=True):
                row[y] += weight
        return Categorical([normalised(row) for row in totals])


def average(values, weights):
    return sum(v * w for v, w in zip(values, weights, strict=True)) / sum(weights)


def normalised(row):
    total = sum(row)
    return [value / total for value in row]


def unrolled(initial, transition, emission, sequence):
    step, silent = trellis.logs(transition), [0.0] * len(initial)
    return trellis.Trellis(
        [trellis.log(p) for p in initial],
        [step] * (len(sequence) - 1),
        [silent if y is None else emission.log_densities(y) for y in sequence],
    )


def loglik(initial, transition, emission, sequences):
    return sum(unrolled(initial, transition, emission, s).loglik() for s in sequences)


def smooth(initial, transition, emission, sequences):
    """For each sequence, the law of the state at each row."""
    return [unrolled(initial, transition, emission, s).smooth() for s in sequences]


def viterbi(initial, transition, emission, sequences):
    """For each sequence, the likeliest path."""
    return [unrolled(initial, transition, emission, s).viterbi() for s in sequences]


def baum_welch(initial, transition, emission, sequences, iterations=1):
    """The model after so many iterations of EM."""
    states = range(len(initial))
    for _ in range(iterations):
        firsts, moves = [0.0 for _ in states], [[0.0 for _ in states] for _ in states]
        outcomes, weights = [], [[] for _ in states]
        for sequence in sequences:
            laws, pairs = unrolled(initial, transition, emission, sequence).posteriors()
            for i in states:
                firsts[i] += laws[0][i]
                weights[i] += [p[i] for p, y in zip(laws, sequence, strict=True) if y is not None]
                for j in states:
                    moves[i][j] += sum(pair[i][j] for pair in pairs)
            outcomes += [y for y in sequence if y is not None]
        initial, transition = normalised(firsts), [normalised(row) for row in moves]
        emission = emission.refitted(outcomes, weights)
    return initial, transition, emission
