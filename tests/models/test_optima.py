"""Known optima, EM, threads and intervals, through the public interface."""

import json

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import msm_cases
import sojourn as sj
from reference import hmm
from sojourn import _core


@pytest.fixture(scope="module")
def known(shared):
    return json.loads((shared / "reference" / "hmm.json").read_text())


@pytest.mark.parametrize("country", ["United States", "Japan"])
def test_suicide_rates(shared, known, country):
    table = pd.read_csv(shared / "data" / "suicide_rates.csv")
    panel = sj.Panel(table[table.country == country], time="year", outcome="rate")
    fit, best = sj.HMM(sj.CTMC(2), sj.Normal()).fit(panel), known["suicide_rates"][country]
    assert fit.converged
    assert fit.loglik == pytest.approx(best["loglik"], abs=1e-6)
    found = fit.params.estimate.filter(regex="rate|mean|sd").tolist()
    expected = [best["rate12"], best["rate21"], *best["mean"], *best["sd"]]
    assert found == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("initial", [None, "stationary"])
@pytest.mark.parametrize("states", [2, 3])
def test_earthquakes(shared, known, states, initial):
    panel = sj.Panel(pd.read_csv(shared / "data" / "earthquakes.csv"), time="year", outcome="count")
    fit = sj.HMM(sj.DTMC(states, initial=initial), sj.Poisson()).fit(panel)
    best = known["earthquakes"][str(states)]
    assert fit.converged
    assert fit.loglik == pytest.approx(best["loglik_stationary" if initial else "loglik"], abs=1e-4)
    if initial is None:
        means = fit.params.estimate.filter(like="mean").tolist()
        assert means == pytest.approx(best["rate"], abs=2e-3)


@pytest.mark.parametrize("name", ["false_alarm", "outlier_first"])
def test_underflow(known, name):
    given, case = known["underflow"]["model"], known["underflow"]["cases"][name]
    y = np.concatenate([np.full(count, float(value)) for value, count in case["value_and_repeats"]])
    model = sj.HMM(sj.DTMC(given["matrix"], initial=given["initial"]), sj.Normal(given["mean"], 1))
    assert model.loglik(y) == pytest.approx(case["loglik"], rel=1e-12)
    for laws in (model.filter(y), model.smooth(y)):
        np.testing.assert_allclose(laws.sum(axis=1), 1, rtol=1e-12)
    oracle = given["initial"], given["matrix"], hmm.Normal(given["mean"], [1] * 3), [y.tolist()]
    assert model.viterbi(y).tolist() == hmm.viterbi(*oracle)[0]


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
@pytest.mark.parametrize(("iterations", "n_starts"), [(1, None), (7, None), (7, 1)])
@pytest.mark.parametrize(
    "family",
    [
        hmm.Normal([0, 1, 3], [1, 2, 1]),
        hmm.Poisson([1, 2, 5]),
        hmm.Categorical([[0.5, 0.3, 0.2], [0.2, 0.8, 0], [0.1, 0.3, 0.6]]),
    ],
    ids=lambda family: type(family).__name__,
)
def test_em_without_a_tolerance_is_plain_baum_welch(family, iterations, n_starts):
    def ours(initial, transition, emission):
        signal = getattr(sj, type(emission).__name__)(*emission)
        return sj.HMM(sj.DTMC(transition, initial=initial), signal)

    start = [0.5, 0.3, 0.2], [[0.7, 0.3, 0], [0.1, 0.6, 0.3], [0.2, 0.2, 0.6]], family
    y = ours(*start).sample(90, seed=1).to_frame().y.astype(object).tolist()
    y[5] = y[30] = None
    sequences = [y[:30], y[30:31], y[31:]]
    expected = hmm.baum_welch(*start, sequences, iterations)
    fit = ours(*start).fit(sequences, "em", n_starts, max_iter=iterations, tol=0)
    assert fit.n_iter == iterations
    assert fit.model.values == pytest.approx(ours(*expected).values, rel=1e-9)
    assert fit.loglik == pytest.approx(hmm.loglik(*expected, sequences), rel=1e-12)


@pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
def test_em_sets_each_rate_to_its_expected_jumps_over_its_expected_time():
    generator = np.array([[-0.7, 0.5, 0.2], [0.3, -0.7, 0.4], [0.1, 0.6, -0.7]])
    times = np.random.default_rng(1).exponential(size=30).cumsum()
    panel = sj.CTMC(generator).sample(times, seed=1)
    states, integrals = panel.to_frame().state.to_numpy(), np.zeros((3, 3))
    for gap, a, b in zip(np.diff(times), states, states[1:], strict=False):
        # Van Loan: the corner holds ∫ P(a → i, s) P(j → b, gap - s) ds at [j, i].
        corner = np.outer(np.eye(3)[b], np.eye(3)[a])
        both = linalg.expm(gap * np.block([[generator, corner], [0 * corner, generator]]))
        integrals += both[:3, 3:].T / both[a, b]
    expected = generator * integrals / integrals.diagonal()[:, None]
    found = sj.CTMC(generator).fit(panel, method="em", max_iter=1, tol=0).model.generator()
    moves = ~np.eye(3, dtype=bool)
    np.testing.assert_allclose(found[moves], expected[moves], rtol=1e-10)


@pytest.mark.parametrize("with_values", [False, True])
@pytest.mark.parametrize("case", ["a", "b", "e", "h", "j", "k1", "n"])
def test_em_at_irregular_times_reaches_the_optimum_of_msm(shared, case, with_values):
    theirs = msm_cases.reference(shared, case)
    panel = msm_cases.panel(msm_cases.frame(shared, case), theirs, case)
    fit = msm_cases.model(theirs, case, with_values).fit(panel, method="em")
    assert fit.converged
    assert -2 * fit.loglik == pytest.approx(theirs["fit"]["minus2loglik"], abs=1e-3)


@pytest.mark.parametrize("regular", [True, False])
def test_threads_change_no_bit_of_a_fit(regular):
    truth = sj.HMM(sj.CTMC([[0, 0.2], [0.3, 0]], initial=[0.5, 0.5]), sj.Normal([0, 2], 1))
    gaps = np.random.default_rng(1).exponential(size=(2_000, 20))
    panel = truth.sample(100_000 if regular else gaps.cumsum(axis=1), seed=1)
    before, results = _core.threads(), []
    try:
        for threads in (1, 2):
            sj.set_threads(threads)
            fit = sj.HMM(sj.CTMC(2), sj.Normal()).fit(panel, n_starts=2)
            decoded = fit.model.smooth(panel), fit.model.viterbi(panel)
            results.append([np.asarray(x).tobytes() for x in (fit.loglik, fit.params, *decoded)])
    finally:
        sj.set_threads(before)
    assert results[0] == results[1]


def test_intervals_for_hidden_rates_cover_the_truth():
    rates = np.array([0.2, 0.3])
    chain = sj.CTMC({0: {1: rates[0]}, 1: {0: rates[1]}}, initial="stationary")
    truth, covered = sj.HMM(chain, sj.Normal([0, 2.5], 1)), []
    for seed in range(500):
        fit = sj.HMM(sj.CTMC(2), sj.Normal()).fit(truth.sample(600, seed=seed), n_starts=1)
        found = fit.params.filter(like="rate", axis=0)
        covered.append((found.lower < rates) & (rates < found.upper))
    assert (abs(np.mean(covered, axis=0) - 0.95) <= 0.03).all()
