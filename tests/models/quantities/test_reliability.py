"""Reliability and the coupled process, against reference values and a plain simulation."""

import inspect
import json

import numpy as np
import pytest
from scipy.linalg import expm

import sojourn as sj

GENERATOR = np.array([[-6.0, 4, 1, 1], [3, -5, 1, 1], [1, 2, -5, 2], [0, 2, 2, -4]])
EMISSION = np.array([[5, 5, 0, 0], [3, 5, 2, 0], [1, 2, 5, 2], [0, 2, 3, 5]]) / 10
MEANS = np.array([0.0, 1, 2, 3])
UP, SAFE = [1, 2], {"y1", "y2"}
CHAIN = sj.CTMC(GENERATOR, states=[1, 2, 3, 4], initial={1: 1})
SYMBOLS = sj.Categorical(probs=EMISSION, categories=["y1", "y2", "y3", "y4"])
HELD, FRESH = sj.HMM(CHAIN, SYMBOLS, signal="held"), sj.HMM(CHAIN, SYMBOLS)


@pytest.fixture
def reference(shared):
    return json.loads((shared / "reference/reliability.json").read_text())


def test_the_four_state_system_matches_the_reference(reference):
    case = reference["four_state"]
    t = case["times"]
    for name, value in {
        "reliability_states_only": CHAIN.reliability(t, up=UP),
        "reliability_with_signals": HELD.reliability(t, up=UP, safe=SAFE),
        "mttf_with_signals": FRESH.mttf(up=UP, safe=SAFE, signal="held"),
        "availability": FRESH.availability(t, up=UP),
        "stationary": HELD.stationary(),
    }.items():
        np.testing.assert_allclose(value, case[name], rtol=1e-12, err_msg=name)


def test_the_stiff_system_matches_the_reference(reference):
    case = reference["stiff"]
    plant = sj.CTMC({1: {2: 2e-9}, 2: {1: 1e4, 3: 1e-9}}, initial={1: 1})
    np.testing.assert_allclose(plant.transition_matrix(case["t"])[0], case["first_row"], rtol=1e-12)
    assert plant.mttf(up=UP) == pytest.approx(case["mttf"], rel=1e-12)
    failure = plant.failure_probability(case["t"], up=UP)
    np.testing.assert_allclose(failure, case["first_row"][2], rtol=1e-12)


def simulate(draw_safe, n=40_000, jumps=60):
    """Entry times, states from 0, and whether each sojourn's signal is safe: jumps by paths."""
    rng, leaving = np.random.default_rng(1), -np.diag(GENERATOR)
    thresholds = np.cumsum(GENERATOR / leaving[:, None] + np.eye(4), axis=1)
    times, states = np.zeros((jumps, n)), np.zeros((jumps, n), dtype=int)
    for k in range(1, jumps):
        times[k] = times[k - 1] + rng.exponential(1 / leaving[states[k - 1]])
        states[k] = (rng.random((n, 1)) > thresholds[states[k - 1]]).sum(axis=1)
    return times, states, draw_safe(states, rng)


def assert_mean(value, draws):
    assert abs(value - np.mean(draws)) < 4 * np.std(draws) / np.sqrt(len(draws))


@pytest.mark.parametrize(
    ("emission", "safe", "draw_safe"),
    [
        (SYMBOLS, SAFE, lambda x, rng: rng.random(x.shape) < EMISSION[:, :2].sum(axis=1)[x]),
        (
            sj.Normal(mean=MEANS, sd=[1, 1, 1, 1]),
            (-1.5, 2.0),
            lambda x, rng: abs(rng.normal(MEANS[x]) - 0.25) < 1.75,
        ),
    ],
    ids=["symbols", "continuous"],
)
def test_a_signal_matches_simulation(emission, safe, draw_safe):
    model, given = sj.HMM(CHAIN, emission, signal="held"), {"up": UP, "safe": safe}
    times, states, is_safe = simulate(draw_safe)
    working, paths = (states < 2) & is_safe, np.arange(times.shape[1])
    life = times[working.argmin(axis=0), paths]
    assert_mean(model.reliability(0.5, **given), life > 0.5)
    assert_mean(model.mttf(**given), life)

    looks = np.array([(times <= t).sum(axis=0) - 1 for t in (0, 0.25, 0.5)])
    assert_mean(model.availability(0.5, **given), working[looks[-1], paths])
    assert_mean(model.reliability(0.6, every=0.25, **given), working[looks, paths].all(axis=0))
    seen = states[looks, paths]
    passed = (seen < 2) & draw_safe(seen, np.random.default_rng(2))
    assert_mean(model.reliability(0.6, every=0.25, signal="fresh", **given), passed.all(axis=0))

    time_up = (np.diff(np.minimum(times, 2), axis=0) * working[:-1]).sum(axis=0)
    assert_mean(model.interval_availability(2, **given), time_up / 2)
    failures = working[:-1] & ~working[1:] & (times[1:] > 3) & (times[1:] < 5)
    assert_mean(model.failure_frequency(**given), failures.sum(axis=0) / 2)


def test_inspected_reliability_falls_to_the_true_one():
    curve = [CHAIN.reliability(1, up=UP, every=h) for h in (0.5, 0.1, 1e-6)]
    seen = np.linalg.matrix_power(expm(0.1 * GENERATOR)[:2, :2], 10)[0].sum()
    assert curve[0] > curve[1] == pytest.approx(seen)
    assert curve[2] == pytest.approx(np.exp(-2), rel=1e-5)


def test_the_failure_rate_is_the_slope_of_the_log_reliability():
    t, given = np.array([0.1, 0.7, 3]), {"up": UP, "safe": SAFE}
    before, after = np.log(HELD.reliability([t - 1e-6, t + 1e-6], **given))
    np.testing.assert_allclose(HELD.failure_rate(t, **given), (before - after) / 2e-6, rtol=1e-7)


def test_two_repairable_units_have_their_textbook_means():
    lam, mu = 1e-7, 0.5
    plant = sj.CTMC({2: {1: 2 * lam}, 1: {2: mu, 0: lam}, 0: {1: 2 * mu}})
    down = (lam / (lam + mu)) ** 2
    assert plant.mttf(up=[1, 2], initial=2) == pytest.approx((3 * lam + mu) / (2 * lam**2), 1e-12)
    assert plant.mttr(up=[1, 2]) == pytest.approx(1 / (2 * mu), 1e-12)
    assert plant.mtbf(up=[1, 2]) == pytest.approx(1 / (down * 2 * mu), 1e-12)
    np.testing.assert_allclose(plant.steady_availability(up=[0]), down, rtol=1e-12)


def test_a_system_that_may_never_fail_has_an_infinite_mean():
    part = sj.CTMC({"new": {"sound": 3, "failed": 1}}, initial={"new": 1})
    assert part.mttf(up=["new", "sound"]) == np.inf
    assert part.reliability(np.inf, up=["new", "sound"]) == pytest.approx(0.75)
    assert part.mttf(up=["sound"]) == 0


def test_the_coupled_process_has_the_entries_of_its_definition():
    pairs, generator = HELD.coupled_states(), HELD.coupled_generator()
    assert pairs[:2] == [(1, "y1"), (1, "y2")]
    for (row, column), rate in np.ndenumerate(generator):
        (i, y), (j, z) = divmod(row, 4), divmod(column, 4)
        assert rate == pytest.approx(GENERATOR[i, j] * (y == z if i == j else EMISSION[j, z]))
    np.testing.assert_allclose(
        HELD.coupled_transition_matrix(0.3), expm(0.3 * generator), atol=1e-14
    )
    fresh = FRESH.coupled_transition_matrix(0.3)
    assert fresh[1, 6] == pytest.approx(expm(0.3 * GENERATOR)[0, 1] * EMISSION[1, 2])
    law = HELD.coupled_stationary()
    np.testing.assert_allclose(law @ generator, 0, atol=1e-14)
    np.testing.assert_allclose(law @ fresh, law)
    np.testing.assert_allclose(
        HELD.coupled_stationary(within=SAFE), law.reshape(4, 4)[:, :2].sum(1)
    )

    def f(state, outcome):
        return state * int(outcome[1]) ** 2

    applied = [HELD.apply_generator(f, *pair) for pair in pairs]
    np.testing.assert_allclose(applied, generator @ [f(*pair) for pair in pairs])


def test_the_generator_applies_to_functions_of_a_continuous_signal():
    model = sj.HMM(CHAIN, sj.Normal(mean=MEANS, sd=[2, 2, 2, 2]), signal="held")
    expected = GENERATOR[0, 1:] @ (MEANS[1:] ** 2 + 4 - 0.5**2)
    assert model.apply_generator(lambda _, y: y * y, 1, 0.5) == pytest.approx(expected)
    with pytest.raises(sj.ModelError, match="infinitely many"):
        model.coupled_generator()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda: FRESH.reliability(1, up=UP, safe=SAFE), 'every=h .* signal="held"'),
        (lambda: FRESH.coupled_generator(), "no generator"),
        (lambda: CHAIN.reliability(1, up=UP, safe=SAFE), "seen directly"),
        (lambda: HELD.reliability(1, up=UP, safe={"y9"}), "no outcome 'y9'"),
        (lambda: CHAIN.reliability(1), "up="),
        (lambda: CHAIN.reliability(1, up=[7]), "no state 7"),
        (lambda: CHAIN.reliability(1, up=UP, every=0), "every"),
        (lambda: CHAIN.mttf(up=UP, every="weekly"), "every"),
    ],
)
def test_bad_questions_are_refused(ask, message):
    with pytest.raises(sj.ModelError, match=message):
        ask()


def test_a_fit_shows_the_arguments_of_each_quantity():
    shown = inspect.signature(sj.DTMC(2).fit([0, 0, 1, 1, 0]).reliability).parameters
    assert {"t", "up", "safe", "every", "initial", "level", "method"} < shown.keys()
    assert "self" not in shown


def test_a_mistyped_argument_is_not_ignored():
    with pytest.raises(TypeError, match="Did you mean 'every'"):
        CHAIN.mttf(up=UP, evry=1)
