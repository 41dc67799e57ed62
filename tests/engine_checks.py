"""Comparisons of the engine with its oracles, and small cases for them."""

import numpy as np
from numpy.testing import assert_allclose

from engine_cases import (
    Case,
    Outcome,
    by_recursion,
    path_score,
)
from sojourn import _core


def every_level():
    for level in _core.simd_levels():
        _core.set_simd_level(level)
        yield level


def check(case, oracle=by_recursion, block=None, initial=None, tol=1e-10):
    """Compares every output by row and by subject, on every SIMD level."""
    engine, inputs = case.engine(), (case.values, block, initial)
    subjects = list(case.subjects(*inputs))
    answers = [oracle(subject) for subject in subjects]
    logliks = np.array([answer[0] for answer in answers])
    total = logliks.sum() if case.weights is None else logliks @ case.weights
    for _ in every_level():
        assert_allclose(engine.subject_logliks(*inputs), logliks, rtol=tol, atol=tol)
        assert_allclose([engine.loglik(*inputs), engine.score(*inputs)[0]], total, tol, tol)
        assert_allclose(engine.smooth(*inputs), np.vstack([a[1] for a in answers]), atol=tol)
        if oracle is by_recursion:
            assert_allclose(engine.filter(*inputs), np.vstack([a[3] for a in answers]), atol=tol)
        paths = np.split(engine.viterbi(*inputs), case.offsets[1:-1])
        for subject, path, answer in zip(subjects, paths, answers, strict=True):
            if np.isfinite(answer[0]):
                assert_allclose(path_score(subject, path), answer[2], rtol=tol, atol=tol)
            else:
                assert (path == -1).all()


def differences(function, point, step=1e-5):
    """Central differences, with steps in proportion to the entries."""
    gradient = np.zeros(point.shape)
    for k in np.ndindex(point.shape):
        nudge = np.zeros(point.shape)
        nudge[k] = step * (point[k] if 0 < point[k] < 1e-3 else max(abs(point[k]), 0.05))
        gradient[k] = (function(point + nudge) - function(point - nudge)) / (2 * nudge[k])
    return gradient


def check_gradient(case, tol=1e-5):
    engine, values = case.engine(), case.values
    expected = differences(engine.loglik, values)
    for _ in every_level():
        assert_allclose(engine.score(values)[1], expected, rtol=tol, atol=tol)


def normal(y, means, sd=1.0):
    values = np.append(means, np.full(len(means), sd))
    return Outcome(
        "normal", np.asarray(y, float), list(range(len(means))), np.empty((len(y), 0)), values
    )


def from_matrix(matrix, initial, lengths, *outcomes, discrete=True, **options):
    matrix = np.asarray(matrix, float)
    moves = [(int(i), int(j)) for i, j in np.argwhere(matrix)]
    values = np.append(matrix[matrix > 0], initial)
    return Case(lengths, len(matrix), discrete, moves, values, outcomes=list(outcomes), **options)


def seen(states, d):
    codes = np.asarray(states, np.int32)
    return Outcome("allowed", codes, [], None, np.empty(0), np.eye(d, dtype=bool))


def limits(values, floor=0.0):
    return np.arange(len(values)), np.full(len(values), floor)


LEFT_TO_RIGHT = [[0.999, 0.001, 0], [0, 0.999, 0.001], [0, 0, 1]]


def sticky(rng, lengths, d, stay, apart):
    rows = sum(lengths)
    path = rng.integers(d, size=rows)[np.cumsum(rng.random(rows) > stay) % rows]
    matrix = stay * np.eye(d) + (1 - stay) * rng.dirichlet(np.full(d, 5), d)
    outcome = normal(apart * path + rng.normal(size=rows), apart * np.arange(d))
    return from_matrix(matrix, np.full(d, 1 / d), lengths, outcome)
