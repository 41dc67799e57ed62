"""Generators from regular and Poisson looks: consistency, and coverage under each assumption."""

import json

import numpy as np
import pytest
from scipy.linalg import expm

import sojourn as sj

GENERATOR = np.array([[-6.0, 4, 1, 1], [3, -5, 1, 1], [1, 2, -5, 2], [0, 2, 2, -4]])
MOSTLY_RIGHT = sj.Categorical(probs=0.05 + 0.8 * np.eye(4))
PAIR = np.array([[-1.0, 1], [2, -2]])


def outcomes(panel):
    return panel.to_frame()[next(iter(panel.outcomes))].to_numpy()


def assert_near(estimate, truth):
    """A rate of 0 may be estimated on the boundary, where it has no error."""
    assert np.all(abs(estimate.value - truth) <= 4 * estimate.se + 1e-6)
    assert np.max(estimate.se) < 0.1


@pytest.mark.parametrize("hidden", [False, True], ids=["direct", "through a signal"])
def test_a_million_poisson_looks(shared, hidden):
    def seen(chain):
        return sj.HMM(chain, MOSTLY_RIGHT) if hidden else chain

    reference = json.loads((shared / "reference/reliability.json").read_text())["four_state"]
    span = 125_000
    timed = seen(sj.CTMC(GENERATOR, initial=0)).simulate(1, until=span, seed=1).observe(rate=8)
    untimed = sj.Panel.from_arrays(outcomes(timed), poisson_span=span)
    start = 1 - np.eye(4)
    assert_near(seen(sj.CTMC(start)).fit(timed).generator(), GENERATOR)
    assert_near(seen(sj.CTMC(start)).fit(untimed).generator(), GENERATOR)

    discrete = seen(sj.DTMC(0.1 + 0.6 * np.eye(4))).fit(outcomes(timed))
    assert_near(discrete.generator(poisson_span=span), GENERATOR)
    printed = discrete.generator(poisson_span=span, method="uniformized")
    assert_near(printed, reference["poisson_rate_8"]["limit_of_equation_8"])
    assert_near(discrete.inspection_rate(span), 8)


def independent_looks(seed):
    return sj.CTMC(PAIR, initial=0).simulate(1, until=300, seed=seed).observe(rate=12)


def untimed_fit(model, seed):
    return model.fit(sj.Panel.from_arrays(outcomes(independent_looks(seed)), poisson_span=300))


def jumps_at_looks(seed, rate=2.2):
    rng = np.random.default_rng(seed)
    looks = sj.DTMC(np.eye(2) + PAIR / rate).sample(1 + rng.poisson(rate * 300), seed=rng)
    return sj.DTMC(2).fit(looks).generator(poisson_span=300, method="uniformized")


def regular_fit(seed):
    return sj.DTMC(2).fit(sj.DTMC(expm(0.2 * PAIR)).sample(2_000, seed=seed))


COVERED = {
    "times recorded": (lambda s: sj.CTMC(2).fit(independent_looks(s)).generator(), PAIR),
    "span only": (lambda s: untimed_fit(sj.CTMC(2), s).generator(), PAIR),
    "resolvent": (lambda s: untimed_fit(sj.DTMC(2), s).generator(), PAIR),
    "uniformized": (jumps_at_looks, PAIR),
    "logarithm": (lambda s: regular_fit(s).generator(), 0.2 * PAIR),
    "euler": (lambda s: regular_fit(s).generator(method="euler"), expm(0.2 * PAIR) - np.eye(2)),
    "inspection rate": (lambda s: untimed_fit(sj.DTMC(2), s).inspection_rate(), 12),
    "reliability": (
        lambda s: untimed_fit(sj.CTMC(2), s).reliability([0.5, 2], up=0, initial=0),
        np.exp([-0.5, -2]),
    ),
}


@pytest.mark.parametrize("name", COVERED)
def test_intervals_cover_under_their_own_assumption(name):
    estimator, truth = COVERED[name]
    estimates = map(estimator, range(500))
    coverage = np.mean([(e.lower <= truth) & (truth <= e.upper) for e in estimates], axis=0)
    print(name, np.unique(coverage))
    assert ((coverage >= 0.92) & (coverage <= 0.98)).all()


def test_the_error_in_the_rate_of_looks_is_subtracted():
    """Rates 1 and 2 seen at rate 12 for 2,000: the variance is 1.008e-3, not 1.091e-3 with a plus."""
    matrix = 12 * np.linalg.inv(12 * np.eye(2) - PAIR)
    counts = 24_000 * np.array([[2], [1]]) / 3 * matrix
    table = {"id": np.arange(8) // 2, "y": [0, 0, 0, 1, 1, 0, 1, 1], "n": counts.repeat(2)}
    panel = sj.Panel(table, "id", outcome="y", count="n", poisson_span=1 / 12)
    for model in (sj.CTMC(2), sj.DTMC(2)):
        estimate = model.fit(panel).generator()
        np.testing.assert_allclose(estimate.value, PAIR, rtol=1e-4)
        assert estimate.se[0, 1] ** 2 == pytest.approx(1.008e-3, rel=2e-3)


def test_an_invalid_resolvent_gives_the_most_likely_generator():
    looks = sj.DTMC({0: {1: 0.2}, 1: {2: 0.2}, 2: {0: 0.2}}).sample(500, seed=1)
    estimate = sj.DTMC(3).fit(looks).generator(poisson_span=100)
    direct = sj.CTMC(3).fit(sj.Panel.from_arrays(outcomes(looks), poisson_span=100)).generator()
    np.testing.assert_allclose(estimate.value, direct.value, atol=1e-4)
    np.testing.assert_allclose(estimate.se, direct.se, atol=1e-3)
    assert "most likely valid generator" in estimate.notes[0]
    with pytest.raises(sj.ModelError, match="CTMC"):
        sj.DTMC(3).fit(looks).generator()


def test_the_method_may_name_the_formula_or_the_interval():
    fit = regular_fit(0)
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
        panel = sj.Panel.from_arrays(outcomes(panel), poisson_span=20_000)
    fit = held.fit(panel)
    assert_near(fit.generator(), PAIR)
    given = {"up": [0], "safe": [0, 1]}
    assert_near(fit.reliability([0.3, 1], **given), held.reliability([0.3, 1], **given))
    fresh = sj.HMM(sj.CTMC(PAIR, initial=0), signal).fit(panel).generator()
    assert abs(fresh.value - PAIR).max() > 10 * fresh.se.max()
