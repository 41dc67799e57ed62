"""The engine's EM loop."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from engine_cases import (
    FAMILIES,
    by_recursion,
    random_chain,
    random_outcome,
)
from engine_checks import from_matrix, limits, normal, seen, sticky


def test_one_step_is_baum_welch():
    case = sticky(np.random.default_rng(7), [40, 25, 1], 3, 0.7, 1.5)
    y, pairs, posteriors = case.outcomes[0].y, np.zeros((3, 3)), []
    for subject in case.subjects(case.values):
        _, smoothed, _, filtered = by_recursion(subject)
        posteriors.append(smoothed)
        for matrix, alpha, later in zip(np.exp(subject[1]), filtered, smoothed[1:], strict=False):
            pairs += alpha[:, None] * matrix * later / (alpha @ matrix)
    weights = np.vstack(posteriors)
    means = y @ weights / weights.sum(0)
    sds = np.sqrt((weights * (y[:, None] - means) ** 2).sum(0) / weights.sum(0))
    initial = np.mean([smoothed[0] for smoothed in posteriors], 0)
    expected = np.concatenate([(pairs / pairs.sum(1)[:, None]).ravel(), initial, means, sds])

    engine, values = case.engine(), case.values
    stepped, *rest = engine.em(values, *limits(values), 1, 0.0, False)
    assert_allclose(stepped, expected, rtol=1e-10)
    assert rest == [None, 1, False]
    assert_array_equal(
        engine.maximise(values, engine.statistics(values)[1], *limits(values)), stepped
    )
    counts = np.concatenate([pairs.ravel(), 3 * initial, weights.sum(0), 2 * weights.sum(0)])
    assert_allclose(engine.score(values)[2], counts, rtol=1e-10)


@pytest.mark.parametrize("family", FAMILIES[:4])
@pytest.mark.parametrize("discrete", [False, True])
def test_em_climbs_to_where_the_gradient_vanishes(family, discrete):
    rng = np.random.default_rng(8)
    case = random_chain(rng, [30] * 20, 2, discrete)
    case.gaps = rng.integers(1, 3, 600).astype(float)
    hints = np.where(rng.random(600) < 0.5, np.cumsum(rng.random(600) < 0.2) % 2, -1)
    case.outcomes = [seen(hints, 2), random_outcome(rng, family, 600, 2, every_state=True)]
    engine, values = case.engine(), case.values
    steps = [engine.em(values, *limits(values), n, 0.0, False)[0] for n in range(8)]
    assert (np.diff([engine.loglik(step) for step in steps]) > 0).all()

    plain, quick = (engine.em(values, *limits(values), 2000, 1e-9, fast) for fast in (False, True))
    assert quick[2] < plain[2]
    for best, loglik, _, converged in (plain, quick):
        assert converged
        assert loglik == pytest.approx(engine.loglik(best), abs=1e-10)
        assert loglik == pytest.approx(plain[1], abs=1e-7)
        free = np.ones(len(best), bool)
        free[len(case.moves) : len(case.chain_values)] = False
        free[len(case.chain_values) :] = family != "categorical"
        assert_allclose(engine.score(best)[1][free], 0, atol=5e-3)


@pytest.mark.parametrize("accelerate", [False, True])
def test_em_keeps_held_values_ratios_and_floors(accelerate):
    rng = np.random.default_rng(9)
    case = random_chain(rng, [50] * 6, 3, discrete=False)
    case.outcomes = sticky(rng, [300], 3, 0.8, 3).outcomes
    values = case.values
    groups, floors = limits(values)
    groups[[1, 6, 9]], groups[3], floors[12] = -1, groups[2], 1.5
    values[12] = 2
    best = case.engine().em(values, groups, floors, 500, 1e-8, accelerate)[0]
    assert_array_equal(best[[1, 6, 9]], values[[1, 6, 9]])
    assert_allclose([best[2] / best[3], best[6:9].sum(), best[12]], [values[2] / values[3], 1, 1.5])
    assert best[2] != values[2]


def test_em_with_a_large_mean_and_a_state_without_weight():
    y = 1e9 + np.random.default_rng(10).normal(size=200)
    case = from_matrix(np.eye(2), [1, 0], [200], normal(y, [1e9 + 3, 1e9 - 2]))
    best = case.engine().em(case.values, *limits(case.values), 2, 0.0, False)[0]
    assert_allclose(best[4:] - [1e9, 1e9, 0, 0], [(y - 1e9).mean(), -2, y.std(), 1], atol=2e-7)
