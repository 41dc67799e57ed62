"""Generators from regular and Poisson looks: consistency, and coverage under each assumption."""

import json

import numpy as np
import pytest
from scipy.linalg import expm

import inspection_cases as cases
import sojourn as sj
from inspection_cases import PAIR, without_times


def assert_near(estimate, truth, largest_se):
    assert cases.standard_errors_off(estimate, truth) < 4
    assert np.max(estimate.se) < largest_se


def test_the_limit_of_equation_8_is_that_of_the_reference(shared):
    reference = json.loads((shared / "reference/reliability.json").read_text())["four_state"]
    expected = reference["poisson_rate_8"]["limit_of_equation_8"]
    np.testing.assert_allclose(cases.LIMIT_OF_EQUATION_8, expected, rtol=1e-12)


@pytest.mark.parametrize("hidden", [False, True], ids=["direct", "through a signal"])
@pytest.mark.parametrize(("looks", "timed"), [(20_000, True), (200_000, False)])
def test_poisson_looks_recover_the_generator(looks, hidden, timed):
    for estimate, truth in cases.long_run(looks, hidden, timed).values():
        assert_near(estimate, truth, largest_se=80 / np.sqrt(looks))


def test_intervals_cover_under_their_own_assumption():
    """The bounds allow for so few replicates; benches/inspections.py holds 1,000 to 92-98%."""
    for name, shares in cases.coverage(120).items():
        assert np.min(shares) >= 0.89, name
        assert np.mean(shares) < 1, name


def test_the_error_in_the_rate_of_looks_is_subtracted():
    """Rates 1 and 2 seen at rate 12 for 2,000: the variance is 1.008e-3; a plus gives 1.091e-3."""
    matrix = 12 * np.linalg.inv(12 * np.eye(2) - PAIR)
    counts = 24_000 * np.array([[2], [1]]) / 3 * matrix
    table = {"id": np.arange(8) // 2, "y": [0, 0, 0, 1, 1, 0, 1, 1], "n": counts.repeat(2)}
    panel = sj.Panel(table, "id", outcome="y", count="n", poisson_span=1 / 12)
    for model in (sj.CTMC(2), sj.DTMC(2)):
        estimate = model.fit(panel).generator()
        np.testing.assert_allclose(estimate.value, PAIR, rtol=1e-4)
        assert estimate.se[0, 1] ** 2 == pytest.approx(1.008e-3, rel=2e-3)


def test_the_error_in_the_rate_of_looks_is_added_if_they_make_the_jumps():
    """A binomial share of the looks, times their Poisson rate."""
    looks = sj.DTMC(np.eye(2) + PAIR / 2.2).sample(1_001, seed=1)
    counts = looks.transitions().to_numpy()
    chance, rate = counts[0, 1] / counts[0].sum(), 1_000 / 450
    variance = rate**2 * (chance * (1 - chance) / counts[0].sum() + chance**2 / 1_000)
    estimate = sj.DTMC(2).fit(looks).generator(poisson_span=450, method="uniformized")
    assert estimate.value[0, 1] == pytest.approx(rate * chance)
    assert estimate.se[0, 1] ** 2 == pytest.approx(variance, rel=1e-4)


def test_an_invalid_resolvent_gives_the_most_likely_generator():
    looks = sj.DTMC({0: {1: 0.2}, 1: {2: 0.2}, 2: {0: 0.2}}).sample(500, seed=1)
    estimate = sj.DTMC(3).fit(looks).generator(poisson_span=100)
    direct = sj.CTMC(3).fit(without_times(looks, 100)).generator()
    np.testing.assert_allclose(estimate.value, direct.value, atol=1e-4)
    np.testing.assert_allclose(estimate.se, direct.se, atol=1e-3)
    assert "most likely valid generator" in estimate.notes[0]
    with pytest.raises(sj.ModelError, match="CTMC"):
        sj.DTMC(3).fit(looks).generator()


def test_the_method_may_name_the_formula_or_the_interval():
    fit = sj.DTMC(2).fit(sj.DTMC(expm(0.2 * PAIR)).sample(2_000, seed=0))
    for delta, drawn in [
        (fit.generator(), fit.generator(method="simulation", n=300)),
        (fit.generator(method="euler"), fit.generator(method="euler", interval="simulation")),
    ]:
        np.testing.assert_array_equal(drawn.value, delta.value)
        np.testing.assert_allclose(drawn.se, delta.se, rtol=0.15)
        assert (drawn.se != delta.se).all()
    with pytest.raises(sj.ModelError, match="needs poisson_span"):
        fit.generator(method="uniformized")
    with pytest.raises(sj.ModelError, match="regular looks"):
        fit.generator(method="euler", poisson_span=10)


@pytest.mark.parametrize("timed", [True, False])
def test_a_held_signal_is_recovered_only_when_fitted_as_one(timed):
    signal = sj.Categorical(probs=[[0.7, 0.25, 0.05], [0.1, 0.2, 0.7]])
    held = sj.HMM(sj.CTMC(PAIR, initial=0), signal, signal="held")
    panel = held.simulate(1, until=20_000, seed=3).observe(rate=6)
    if not timed:
        panel = without_times(panel, 20_000)
    fit = held.fit(panel)
    assert_near(fit.generator(), PAIR, 0.1)
    given = {"up": [0], "safe": [0, 1]}
    assert_near(fit.reliability([0.3, 1], **given), held.reliability([0.3, 1], **given), 0.03)
    fresh = sj.HMM(sj.CTMC(PAIR, initial=0), signal).fit(panel).generator()
    assert abs(fresh.value - PAIR).max() > 10 * fresh.se.max()
