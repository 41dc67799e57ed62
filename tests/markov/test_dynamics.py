"""Propagation and elimination, against SciPy, closed forms and 80-digit arithmetic."""

import json

import numpy as np
import pytest
from scipy.integrate import quad_vec
from scipy.linalg import expm
from scipy.stats import poisson

from sojourn import ModelError
from sojourn.markov.dynamics import Dynamics
from sojourn.markov.elimination import limit_matrix, stationary_law, with_row_sums


def random_generator(seed, size):
    rng = np.random.default_rng(seed)
    return with_row_sums(rng.exponential(size=(size, size)) * (rng.random((size, size)) < 0.7), 0)


def chain(*matrices, breaks=(), step=None):
    return Dynamics(tuple(range(len(matrices[0]))), tuple(map(np.array, matrices)), breaks, step)


@pytest.mark.parametrize("seed", range(8))
def test_transition_matrices_match_expm(seed):
    generator = random_generator(seed, 1 + seed)
    times = np.array([[0, 1e-9, 0.3], [1, 7.7, 250]])
    expected = expm(times[..., None, None] * generator)
    np.testing.assert_allclose(chain(generator).transition_matrix(times), expected, atol=1e-12)


def test_stiff_rates_keep_every_entry(shared):
    case = json.loads((shared / "reference/reliability.json").read_text())["stiff"]
    stiff = chain(with_row_sums(np.array([[0, 2e-9, 0], [1e4, 0, 1e-9], [0, 0, 0]]), 0))
    np.testing.assert_allclose(stiff.transition_matrix(case["t"])[0], case["first_row"], rtol=1e-13)
    spent = stiff.time_spent(np.eye(3)[0], np.inf)
    assert spent[:2].sum() == pytest.approx(case["mttf"], rel=1e-14)
    # The time to failure is exponential to within 1e-26 of its mean.
    assert stiff.transition_matrix(case["mttf"])[0, 2] == pytest.approx(1 - np.exp(-1), rel=1e-12)


@pytest.mark.parametrize("t", [1e-3, 0.4, 30, 400])
def test_equal_rates_give_poisson_tails_in_full(t):
    ladder = chain(with_row_sums(np.eye(25, k=1), 0))
    expected = poisson.pmf(np.arange(24), t)
    np.testing.assert_allclose(ladder.transition_matrix(t)[0, :24], expected, rtol=1e-11)


@pytest.mark.parametrize("discount", [0, 0.3])
def test_breaks_and_discounting_match_quadrature(discount):
    early, late = random_generator(1, 4), random_generator(2, 4)
    dynamics = chain(early, late, breaks=(1.5,))

    def exact(s):
        return expm(early * min(s, 1.5)) @ expm(late * max(s - 1.5, 0))

    for t in [0.7, 1.5, 4]:
        area = quad_vec(lambda s: np.exp(-discount * s) * exact(s), 0, t, points=[1.5])[0]
        np.testing.assert_allclose(dynamics.transition_matrix(t), exact(t), atol=1e-13)
        np.testing.assert_allclose(dynamics.time_spent(np.eye(4), t, discount), area, atol=1e-10)


@pytest.mark.parametrize("step", [None, 0.5])
def test_an_infinite_horizon_is_the_limit_of_long_ones(step):
    matrices = [random_generator(seed, 4) for seed in (3, 4)]
    dynamics = chain(*(expm(m) if step else m for m in matrices), breaks=(1.2,), step=step)
    long, endless = dynamics.time_spent(np.eye(4), [1e6, np.inf], discount=0.1)
    np.testing.assert_allclose(endless, long, rtol=1e-12)
    np.testing.assert_allclose(*dynamics.transition_matrix([1e6, np.inf]), atol=1e-13)


def test_a_step_uses_the_piece_in_which_it_starts():
    early, late = expm(random_generator(5, 3)), expm(random_generator(6, 3))
    dynamics = chain(early, late, breaks=(0.15,), step=0.1)
    np.testing.assert_allclose(dynamics.transition_matrix(0.3), early @ early @ late)
    spent = 0.1 * (np.eye(3) + early + early @ early)
    np.testing.assert_allclose(dynamics.time_spent(np.eye(3), 0.3), spent)
    with pytest.raises(ModelError, match="whole number of steps"):
        dynamics.transition_matrix(0.25)


def test_inspections_agree_with_the_chain_across_breaks():
    dynamics = chain(*(random_generator(seed, 3) for seed in range(3)), breaks=(0.5, 1.2))
    times = 0.4 * np.arange(7)
    np.testing.assert_allclose(
        dynamics.inspected(0.4).transition_matrix(times), dynamics.transition_matrix(times)
    )


@pytest.mark.parametrize("t", [-1, np.nan, "soon", np.timedelta64(1, "D")])
def test_bad_times_are_refused(t):
    with pytest.raises(ModelError, match="t must be"):
        chain(random_generator(0, 2)).transition_matrix(t)


def test_stationary_law_of_a_lopsided_ladder():
    generator = with_row_sums(1e-9 * np.eye(12, k=1) + 1e4 * np.eye(12, k=-1), 0)
    weights = 1e-13 ** np.arange(12)
    np.testing.assert_allclose(stationary_law(generator), weights / weights.sum(), rtol=1e-13)
    flipped = stationary_law(with_row_sums(1e9 * np.eye(60, k=1) + np.eye(60, k=-1), 0))
    assert flipped[-2] == pytest.approx(1e-9)


def test_several_closed_classes():
    rates = np.array([[0, 1, 0, 3], [0, 0, 1, 0], [0, 4, 0, 0], [0, 0, 0, 0.0]])
    np.testing.assert_allclose(limit_matrix(rates)[0], [0, 0.2, 0.05, 0.75])
    np.testing.assert_allclose(stationary_law(rates[:3, :3]), [0, 0.8, 0.2])
    with pytest.raises(ModelError, match="2 closed sets"):
        stationary_law(rates)
