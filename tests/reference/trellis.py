"""Sums and maxima over the paths of one subject, by recursion and by listing every path."""

import itertools
import math
from typing import NamedTuple


def log(x):
    return math.log(x) if x > 0 else -math.inf


def logs(matrix):
    return [[log(x) for x in row] for row in matrix]


def log_sum(terms):
    top = max(terms)
    if top == -math.inf:
        return top
    return top + math.log(sum(math.exp(term - top) for term in terms))


def law(log_weights):
    total = log_sum(log_weights)
    return [math.exp(weight - total) for weight in log_weights]


class Trellis(NamedTuple):
    """Logarithms of the first law, of a matrix for each gap, and of a vector for each row."""

    first: list
    steps: list
    emissions: list

    @property
    def states(self):
        return range(len(self.first))

    def forward(self):
        states = self.states
        rows = [[self.first[i] + self.emissions[0][i] for i in states]]
        for step, emission in zip(self.steps, self.emissions[1:], strict=True):
            last = rows[-1]
            rows.append(
                [log_sum([last[i] + step[i][j] for i in states]) + emission[j] for j in states]
            )
        return rows

    def backward(self):
        states = self.states
        rows = [[0.0 for _ in states]]
        for step, emission in zip(self.steps[::-1], self.emissions[:0:-1], strict=True):
            ahead = [emission[j] + rows[-1][j] for j in states]
            rows.append([log_sum([step[i][j] + ahead[j] for j in states]) for i in states])
        return rows[::-1]

    def loglik(self):
        return log_sum(self.forward()[-1])

    def filter(self):
        return [law(row) for row in self.forward()]

    def smooth(self):
        return self._laws(self.forward(), self.backward())

    def _laws(self, forward, backward):
        both = zip(forward, backward, strict=True)
        return [law([past[i] + future[i] for i in self.states]) for past, future in both]

    def posteriors(self):
        """The law of the state at each row, and of the pair of states at the ends of each gap."""
        states, forward, backward = self.states, self.forward(), self.backward()
        total, pairs = log_sum(forward[-1]), []
        for n, step in enumerate(self.steps):
            ahead = [self.emissions[n + 1][j] + backward[n + 1][j] - total for j in states]
            pairs.append(
                [[math.exp(forward[n][i] + step[i][j] + ahead[j]) for j in states] for i in states]
            )
        return self._laws(forward, backward), pairs

    def viterbi(self):
        states = self.states
        best, origins = [self.first[i] + self.emissions[0][i] for i in states], []
        for step, emission in zip(self.steps, self.emissions[1:], strict=True):
            choices = [max((best[i] + step[i][j], i) for i in states) for j in states]
            best = [choices[j][0] + emission[j] for j in states]
            origins.append([origin for _, origin in choices])
        path = [max(states, key=best.__getitem__)]
        for origin in reversed(origins):
            path.append(origin[path[-1]])
        return path[::-1]

    def score(self, path):
        """The logarithm of the joint density of a path and the outcomes."""
        moves = zip(self.steps, itertools.pairwise(path), strict=True)
        return (
            self.first[path[0]]
            + sum(step[i][j] for step, (i, j) in moves)
            + sum(emission[i] for emission, i in zip(self.emissions, path, strict=True))
        )

    def enumerated(self):
        """The log-likelihood, smoothed laws and best score, from a list of all paths."""
        paths = list(itertools.product(self.states, repeat=len(self.emissions)))
        scores = [self.score(path) for path in paths]
        laws = [[0.0 for _ in self.states] for _ in self.emissions]
        for path, chance in zip(paths, law(scores), strict=True):
            for row, state in zip(laws, path, strict=True):
                row[state] += chance
        return log_sum(scores), laws, max(scores)
