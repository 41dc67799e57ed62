"""Comparisons of a model with the plain-Python reference, and with its own differences."""

import numpy as np
import pytest

from reference import multistate
from sojourn.fitting.coordinates import Coordinates, count_free


def assert_matches(model, panel, oracle, study, subjects):
    """The panel's table has the rows of `subjects` in any order, indexed by their places."""
    assert model.loglik(panel) == pytest.approx(
        oracle.loglik(study, subjects), rel=1e-10, abs=1e-10
    )
    filtered, smoothed, path = (
        decode(panel).sort_index().to_numpy()
        for decode in (model.filter, model.smooth, model.viterbi)
    )
    end = 0
    for rows in subjects:
        own = slice(end, end := end + len(rows))
        trellis = oracle.trellis(study, rows, multistate.poisson_rate(subjects))
        laws, best = trellis.smooth(), oracle.best_score(trellis)
        if len(oracle.nodes) ** len(rows) <= 256:
            _, laws, best = trellis.enumerated()
        for ours, theirs in ((filtered, trellis.filter()), (smoothed, laws)):
            np.testing.assert_allclose(ours[own], [*map(oracle.by_state, theirs)], atol=1e-10)
        assert oracle.best_score(trellis, path[own]) == pytest.approx(best, rel=1e-10, abs=1e-10)


def assert_gradient(model, panel, step=1e-5, tolerance=2e-6):
    """Along each free parameter's own scale, under the model's constraints."""
    likelihood, values = model.bound(panel)
    axes = np.eye(count_free(likelihood.structure, values))
    space = Coordinates(likelihood.structure, values, {}, basis=axes)
    score = likelihood.score(values)
    assert score.loglik == pytest.approx(likelihood.loglik(values), rel=1e-12, abs=1e-12)
    differences = [
        (likelihood.loglik(space.values(shift)) - likelihood.loglik(space.values(-shift)))
        / 2
        / step
        for shift in step * axes
    ]
    gradient = space.pull_back(values, score.gradient)
    np.testing.assert_allclose(gradient, differences, rtol=tolerance, atol=tolerance)
