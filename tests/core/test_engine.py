"""The Rust engine, driven directly."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sojourn as sj
from engine_cases import (
    Outcome,
    by_enumeration,
    random_case,
    random_chain,
    random_outcome,
)
from engine_checks import (
    LEFT_TO_RIGHT,
    check,
    check_gradient,
    differences,
    every_level,
    from_matrix,
    limits,
    normal,
    seen,
    sticky,
)
from sojourn import _core
from sojourn.errors import DataError, ModelError


@pytest.mark.parametrize("seed", range(60))
def test_small_models_match_enumeration(seed):
    check(random_case(seed), by_enumeration)


@pytest.mark.parametrize("seed", range(100, 140))
def test_larger_models_match_the_recursion_in_logs(seed):
    check(random_case(seed, states=(2, 19), longest=12))


@pytest.mark.parametrize("seeds", np.arange(200, 300).reshape(5, -1))
def test_gradients_match_differences(seeds):
    cases = [random_case(seed, states=(1, 8), longest=6) for seed in seeds]
    possible = [case for case in cases if np.isfinite(case.engine().loglik(case.values))]
    assert len(possible) >= 5
    for case in possible:
        check_gradient(case)


@pytest.mark.parametrize("discrete", [False, True])
def test_a_block_and_initial_laws_have_gradients(discrete):
    rng = np.random.default_rng(1)
    case = random_chain(rng, [3, 1, 9, 4, 2, 2, 5, 3, 3, 1], 3, discrete)
    case.weights = rng.uniform(1, 2, 10)
    block, initial = rng.normal(size=(33, 3)), rng.uniform(0.1, 1, (10, 3))
    check(case, block=block, initial=initial)
    engine, values = case.engine(), case.values
    _, gradient, _, by_block, by_initial = engine.score(values, block, initial)
    assert_allclose(
        gradient, differences(lambda v: engine.loglik(v, block, initial), values), atol=1e-6
    )
    assert_allclose(
        by_block, differences(lambda b: engine.loglik(values, b, initial), block), atol=1e-6
    )
    assert_allclose(
        by_initial, differences(lambda p: engine.loglik(values, block, p), initial), atol=1e-6
    )


@pytest.mark.parametrize(
    ("discrete", "gap"), [(True, 1.0), (True, 300.0), (False, 0.3), (False, 90.0)]
)
def test_a_hundred_states_with_few_moves(discrete, gap):
    matrix = 0.3 * np.eye(100, k=1) + 0.2 * np.eye(100, k=-1) + discrete * np.eye(100)
    y = 50 + np.random.default_rng(2).normal(size=9).cumsum()
    outcome = normal(y, np.arange(100.0), 2.0)
    check(from_matrix(matrix, np.full(100, 0.01), [5, 4], outcome, discrete=discrete, gaps=gap))


@pytest.mark.parametrize("lengths", [[2500], [700, 3, 1300, 40, 513]])
@pytest.mark.parametrize(("stay", "apart"), [(0.9, 2), (0.95, 0.4), (0.9999, 0.05)])
def test_long_sequences_whether_or_not_the_chain_forgets(lengths, stay, apart):
    case = sticky(np.random.default_rng(3), lengths, 3, stay, apart)
    check(case)
    check_gradient(case, tol=1e-3)


def test_a_long_sequence_at_irregular_times():
    rng = np.random.default_rng(4)
    case = random_chain(rng, [900, 20], 3, discrete=False)
    case.gaps, case.weights = rng.choice([0.1, 0.5, 2], 920), np.array([2.0, 0.5])
    case.kinds = rng.integers(5, size=920).astype(np.int32)
    case.outcomes = [random_outcome(rng, "poisson", 920, 3, covariates=1)]
    check(case)
    check_gradient(case, tol=1e-4)


@pytest.mark.parametrize("lengths", [[6] * 200, [1200]])
def test_the_best_path_sums_over_the_state_at_a_break(lengths):
    """Breaks without effects leave the model as it is."""
    rng = np.random.default_rng(12)
    times = np.concatenate([2.0 * np.arange(n) for n in lengths])
    y = np.where(rng.random(1200) < 0.5, rng.normal(size=1200), np.nan)
    panel = sj.Panel.from_arrays(y, lengths, times)
    breaks = [0.5, 1.0, 5.0] if len(lengths) > 1 else list(np.arange(481.0, 560, 2))
    rates, emission = rng.uniform(0, 0.5, (3, 3)) * (1 - np.eye(3)), sj.Normal([-1, 0, 1], 1)
    whole, cut = (
        sj.HMM(sj.CTMC(rates, initial=[0.2, 0.3, 0.5], breaks=cuts), emission)
        for cuts in ([], breaks)
    )
    for _ in every_level():
        assert_array_equal(cut.viterbi(panel), whole.viterbi(panel))


@pytest.mark.parametrize("discrete", [False, True])
def test_covariates_that_change_now_and_then(discrete):
    rng = np.random.default_rng(13)
    case = random_chain(rng, [9, 7, 7, 6, 5, 5, 4, 3, 3, 2, 1], 4, discrete)
    case.x = rng.normal(size=(52, 1))[np.cumsum(rng.random(52) < 0.15)]
    case.chain_values = np.append(case.chain_values[: len(case.moves)], [0.3, -0.4, *[0.25] * 4])
    case.effects, case.gaps = [(0, 0), (2, 0)], rng.integers(1, 4, 52).astype(float)
    case.outcomes = [normal(rng.normal(size=52), [-1, 0, 1, 2])]
    check(case)
    check_gradient(case)


@pytest.mark.parametrize("apart", [0.3, 6.0])
def test_a_long_left_to_right_sequence_with_false_alarms(apart):
    """It spans several blocks, and is slow to forget or tempts the best path to leap."""
    path = np.repeat([0, 1, 0, 1, 2], [6000, 40, 3000, 5000, 4000])
    y = apart * path + np.random.default_rng(14).normal(size=len(path))
    outcome = normal(y, apart * np.arange(3))
    check(from_matrix(LEFT_TO_RIGHT, [1, 0, 0], [len(y)], outcome), tol=1e-7)


def test_a_periodic_chain_never_forgets():
    y = np.random.default_rng(5).normal(size=5000)
    check(
        from_matrix(np.roll(np.eye(3), 1, 1), [0.2, 0.3, 0.5], [5000], normal(y, [0, 0.02, 0.04]))
    )


def test_an_impossible_subject_leaves_the_others_alone():
    states = np.repeat([0, 1, 0, 0, 1, 2, 1, 0, 0], [400, 400, 400, 300, 300, 300, 1, 1, 2])
    case = from_matrix(LEFT_TO_RIGHT, np.ones(3), [1200, 900, 2, 2], seen(states, 3))
    assert_array_equal(np.isfinite(case.engine().subject_logliks(case.values)), [0, 1, 0, 1])
    check(case)
    with pytest.raises(DataError, match="impossible"):
        case.engine().em(case.values, *limits(case.values), 5, 0.0, False)


@pytest.mark.parametrize("name", ["false_alarm", "outlier_first"])
def test_reference_underflow_cases(shared, name):
    reference = json.loads((shared / "reference" / "hmm.json").read_text())["underflow"]
    model, expected = reference["model"], reference["cases"][name]
    y = np.concatenate([np.full(n, value) for value, n in expected["value_and_repeats"]])
    case = from_matrix(model["matrix"], model["initial"], [len(y)], normal(y, model["mean"]))
    check(case, tol=1e-9)
    for _ in every_level():
        assert case.engine().loglik(case.values) == pytest.approx(expected["loglik"], rel=1e-12)
        assert np.isfinite(case.engine().score(case.values)[1]).all()


def test_the_gradient_survives_underflow():
    y = np.repeat([0.0, 6, 0, 3, 6], [20, 70, 200, 10, 10])
    check_gradient(from_matrix(LEFT_TO_RIGHT, [1, 1e-3, 1e-3], [310], normal(y, [0.1, 3, 6])), 1e-3)


@pytest.mark.parametrize("gaps", [5000.0, np.full(2, 5000.0)])
def test_a_transition_probability_below_the_smallest_double(gaps):
    case = from_matrix([[0, 2], [0, 0]], [1, 1], [2], seen([0, 0], 2), discrete=False, gaps=gaps)
    loglik, gradient, *_ = case.engine().score(case.values)
    assert_allclose([loglik, gradient[0]], [-10_000, -5000], rtol=1e-11)
    assert_array_equal(case.engine().viterbi(case.values), [0, 0])


@pytest.mark.parametrize("gap", [1e-12, 1e-3, 1.0, 30.0, 600.0])
def test_many_moves_at_equal_rates_are_accurate_relative_to_their_size(gap):
    case = from_matrix(
        np.eye(40, k=1), np.ones(40), [2], seen([0, 38], 40), discrete=False, gaps=gap
    )
    assert case.engine().loglik(case.values) == pytest.approx(
        stats.poisson.logpmf(38, gap), abs=2e-12
    )


@pytest.mark.parametrize("gap", [1e-3, 1e3, 1e9])
def test_a_stiff_generator(gap):
    """Two fast states share one slow way out, so the time to leave them is exponential."""
    matrix = [[0, 1e4, 1e-9], [3e4, 0, 1e-9], [0, 0, 0]]
    case = from_matrix(matrix, np.ones(3), [2], seen([0, 2], 3), discrete=False, gaps=gap)
    expected = np.log(-np.expm1(-1e-9 * gap))
    assert case.engine().loglik(case.values) == pytest.approx(expected, abs=1e-12)


def test_a_zero_base_has_a_gradient_and_a_tiny_one_takes_a_vast_factor():
    case = from_matrix([[0, 1], [1, 0]], [1, 1], [2], seen([0, 0], 2), discrete=False, gaps=2.0)
    assert_allclose(case.engine().score(np.array([0.0, 0, 1, 1]))[1][:2], [-2, 0], atol=1e-12)
    shifted = replace(case, x=np.full((2, 1), 2000.0), effects=[(0, 0)])
    loglik, gradient, *_ = shifted.engine().score(np.array([np.exp(-400), 1, 0.2, 1, 1]))
    plain = case.engine().score(case.values)
    assert_allclose([loglik, gradient[0] * np.exp(-400)], [plain[0], plain[1][0]], rtol=1e-12)
    assert shifted.engine().loglik(np.array([1, 1, 1.0, 1, 1])) == -np.inf


@pytest.mark.parametrize("lengths", [[60_000], [50] * 1200])
def test_threads_change_no_bit(lengths):
    case = sticky(np.random.default_rng(6), lengths, 4, 0.9, 1)
    results = []
    for threads in (1, 2):
        _core.set_threads(threads)
        engine, values = case.engine(), case.values
        by_row = [method(values) for method in (engine.filter, engine.smooth, engine.viterbi)]
        climbed = engine.em(values, *limits(values), 4, 1e-9, True)[:2]
        results.append([engine.loglik(values), *engine.score(values)[:3], *by_row, *climbed])
    for one, two in zip(*results, strict=True):
        assert_array_equal(one, two)


@pytest.mark.parametrize("method", ["score", "viterbi"])
def test_an_interrupt_stops_a_block_and_spoils_nothing(method):
    """Left alone, the busy call would take many seconds over its one block."""
    rng = np.random.default_rng(15)
    rates = 0.3 * (np.eye(150, k=1) + np.eye(150, k=-1))
    outcome, gaps = normal(rng.normal(size=500), np.arange(150.0)), rng.uniform(1, 2, 500)
    case = from_matrix(rates, np.ones(150), [500], outcome, discrete=False, gaps=gaps)
    engine, still, busy = case.engine(), case.values, case.values
    still[: len(case.moves)] = 0
    busy[: len(case.moves)] = 500
    expected = engine.score(still)[1]

    def interrupt(*_):
        raise KeyboardInterrupt

    previous = signal.signal(signal.SIGVTALRM, interrupt)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.05)
    with pytest.raises(KeyboardInterrupt):
        getattr(engine, method)(busy)
    signal.signal(signal.SIGVTALRM, previous)
    assert_array_equal(engine.score(still)[1], expected)


def test_no_probability_exceeds_one():
    y = np.random.default_rng(16).normal(size=603)
    case = from_matrix(LEFT_TO_RIGHT, [1, 0, 0], [3] * 201, normal(y, [0, 1, 2]))
    for _ in every_level():
        engine = case.engine()
        assert engine.smooth(case.values).max() == engine.filter(case.values).max() == 1


def test_a_poisson_mean_of_zero_allows_only_zeros():
    counts = Outcome(
        "poisson", np.array([0.0, 0, 300]), [0, 1], np.empty((3, 0)), np.array([0.0, 280])
    )
    check(from_matrix(np.full((2, 2), 0.5), [0.5, 0.5], [3], counts))


def test_values_out_of_range_are_impossible():
    rng = np.random.default_rng(11)
    case = random_chain(rng, [4], 2, discrete=False)
    case.outcomes = [random_outcome(rng, "multivariate", 4, 2, every_state=True)]
    engine = case.engine()
    for position, value in [(0, -1), (0, 1e300), (1, np.nan), (2, -1), (10, 0), (16, 1.01)]:
        values = case.values
        values[position] = value
        assert engine.loglik(values) == engine.score(values)[0] == -np.inf
        assert np.isnan(engine.smooth(values)).all()
        assert (engine.viterbi(values) == -1).all()
    assert engine.loglik(case.values, np.array([[0, np.nan]] * 4)) == -np.inf


@pytest.mark.parametrize(
    ("error", "change"),
    [
        (ModelError, {"d": 501}),
        (ModelError, {"moves": [(0, 2)]}),
        (ModelError, {"moves": [(0, 1), (0, 1)]}),
        (ModelError, {"effects": [(0, 0)]}),
        (ModelError, {"weights": np.ones(3)}),
        (ModelError, {"outcomes": [normal([1, 2, 3], [0, 1, 2])]}),
        (ModelError, {"outcomes": [seen([0, 1, 0], 3)]}),
        (ModelError, {"chain_values": np.ones(3)}),
        (DataError, {"lengths": [3, 0]}),
        (DataError, {"gaps": 0.5}),
        (DataError, {"gaps": np.array([1, np.nan, 1])}),
        (DataError, {"gaps": np.ones(4)}),
        (DataError, {"kinds": _core.POISSON}),
        (DataError, {"weights": np.zeros(1)}),
        (DataError, {"x": np.full((3, 1), np.inf)}),
        (DataError, {"outcomes": [seen([0, 2, 0], 2)]}),
    ],
)
def test_malformed_input_is_refused(error, change):
    case = replace(from_matrix(np.full((2, 2), 0.5), [1, 1], [3]), **change)
    with pytest.raises(error):
        case.engine().loglik(case.values)


def test_an_unknown_simd_level_is_refused():
    environment = os.environ | {"SOJOURN_SIMD": "mmx"}
    run = subprocess.run(
        [sys.executable, "-c", "import sojourn"], env=environment, capture_output=True
    )
    assert b"SOJOURN_SIMD" in run.stderr
    with pytest.raises(ValueError, match="baseline"):
        _core.set_simd_level("mmx")
