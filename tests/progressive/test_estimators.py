from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import sojourn as sj
from reference import progressive as oracle
from sojourn import progressive as pg

PAIRS = list(product([0.3, 0.7], repeat=2))
CENSORING = {"none": None, "fixed": 10, "random": stats.poisson(10, loc=2)}
ESTIMATORS = [
    *({"method": m} for m in ("mle", "mle_l1", "mle_l0", "moments_l1", "moments_l0", "combined")),
    {"method": "combined", "weights": "length"},
]


def in_exact_proportion(p, q1, q2, looks, n=1e6):
    """Every possible sequence, counted as often as it is expected."""
    law = oracle.sequence_law(p, q1, q2, looks)
    table = {
        "id": np.arange(len(law)).repeat(looks),
        "y": np.ravel(list(law)),
        "n": n * np.repeat(list(law.values()), looks),
    }
    return pg.blocks(sj.Panel(table, "id", outcome="y", count="n"))


@pytest.mark.parametrize("kind", CENSORING)
@pytest.mark.parametrize(("p", "q"), PAIRS)
def test_every_estimator_is_consistent(p, q, kind):
    censoring = CENSORING[kind]
    found = pg.blocks(pg.TwoState(p, q, censoring).simulate(10**6, seed=1))
    for options, known in product(ESTIMATORS, [q, None]):
        result = pg.estimate(found, q=known, censoring=censoring, **options)
        assert abs(result.value - p) < 4 * result.se < 0.15, (options, known)
        assert 0 <= result.lower < result.value < result.upper <= 1


@pytest.mark.parametrize("options", ESTIMATORS)
@pytest.mark.parametrize(
    ("truth", "q"),
    [((0.7, 0.7), 0.7), ((0.7, 0.7), None), ((0.2, 0.6), (0.2, 0.6)), ((0.2, 0.6), "by_state")],
)
def test_exact_proportions_give_the_truth(options, truth, q):
    found = in_exact_proportion(0.4, *truth, 7)
    assert_allclose(pg.estimate(found, q=q, censoring=7, **options).value, 0.4, atol=1e-6)


@pytest.mark.parametrize(
    ("p", "q", "kind"), [(0.7, 0.7, "none"), (0.3, 0.7, "fixed"), (0.7, 0.3, "random")]
)
def test_intervals_cover(p, q, kind):
    censoring, rng = CENSORING[kind], np.random.default_rng(5)
    model, covered = pg.TwoState(p, q, censoring), []
    for _ in range(500):
        found = pg.blocks(model.simulate(1000, rng))
        results = [pg.estimate(found)]
        results += [pg.estimate(found, "moments_l1", known, censoring) for known in (q, None)]
        covered.append([result.lower <= p <= result.upper for result in results])
    assert_allclose(np.mean(covered, axis=0), 0.95, atol=0.03)


@pytest.mark.parametrize("options", ESTIMATORS[1:])
def test_standard_errors_match_the_jackknife_when_q_is_estimated(options):
    law = oracle.sequence_law(0.3, 0.6, 0.6, 5)
    table = {"id": np.arange(len(law)).repeat(5), "y": np.ravel(list(law))}
    counts = 1e6 * np.array(list(law.values()))

    def fitted(counts):
        panel = sj.Panel(table | {"n": counts.repeat(5)}, "id", outcome="y", count="n")
        return pg.estimate(panel, censoring=5, **options)

    whole = fitted(counts)
    changes = np.array([fitted(counts - one).value - whole.value for one in np.eye(len(law))])
    assert_allclose(whole.se, np.sqrt(counts @ changes**2), rtol=1e-3)


def test_without_censoring_the_two_estimators_from_l1_agree():
    found = pg.blocks(pg.TwoState(0.7, 0.3).simulate(500, seed=1))
    values = [pg.estimate(found, method).value for method in ("mle_l1", "moments_l1")]
    assert_allclose(*values, rtol=1e-12)


def test_the_mle_of_one_subject_in_closed_form():
    assert_allclose(pg.estimate([[1, 1, 1, 0, 0, 2]]).value, (2 / 5) ** (1 / 3), rtol=1e-12)


@pytest.mark.parametrize(
    ("method", "p", "other"), [("moments_l0", 0.7, "0.84"), ("mle_l0", 0.3, "0.95")]
)
def test_the_second_solution_is_reported(method, p, other):
    result = pg.estimate(in_exact_proportion(p, p, p, 10), method, p, 10)
    assert_allclose(result.value, p, atol=1e-8)
    assert f"p = {other}" in result.notes[0]


def test_with_no_root_the_nearest_p_is_given_and_has_no_weight():
    found = in_exact_proportion(0.75, 0.71, 0.71, 10, n=1000)
    result = pg.estimate(found, "moments_l0", 0.7, 10)
    grid = np.linspace(0.7, 0.85, 151)
    peak = grid[np.argmax([pg.TwoState(p, 0.7, 10).l0.mean() for p in grid])]
    assert_allclose(result.value, peak, atol=1e-3)
    assert "no root" in result.notes[0]
    assert 0 < result.lower < 0.75 < result.upper < 1
    combined, ones = (pg.estimate(found, m, 0.7, 10) for m in ("combined", "moments_l1"))
    assert (combined.value, combined.se) == (ones.value, ones.se)


def test_an_estimate_on_the_boundary_has_an_interval():
    result = pg.estimate([[1, 2]] * 20)
    assert (result.value, result.lower) == (0, 0)
    assert_allclose(-2 * 20 * np.log(1 - result.upper), stats.chi2.ppf(0.95, 1))
    for method in ("mle", "mle_l1", "moments_l1"):
        result = pg.estimate([[1, 1, 1]] * 20, method, censoring=3)
        assert 0.8 < result.lower < result.value == result.upper == 1


def test_the_chance_of_a_miss():
    assert_allclose(pg.miss_probability(in_exact_proportion(0.5, 0.3, 0.3, 6)).value, 0.3)
    found = pg.blocks(pg.TwoState(0.7, (0.2, 0.6)).simulate(50_000, seed=1))
    result = pg.miss_probability(found, by_state=True)
    assert (abs(result.value - [0.2, 0.6]) < 4 * result.se).all()
    assert result.se.max() < 0.01


@pytest.mark.parametrize(
    ("options", "message"),
    [
        *(({**options}, "needs censoring=") for options in ESTIMATORS[1:]),
        ({"censoring": 3}, "4 looks, which censoring= rules out"),
        ({"censoring": 5}, "4 looks, which censoring= rules out"),
        ({"q": 0}, "rules out"),
        ({"method": "moment_l1"}, "Did you mean 'moments_l1'"),
        ({"weights": "length"}, "only to method='combined'"),
    ],
)
def test_what_does_not_fit_the_data_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        pg.estimate([[1, 0, 1, 0], [1, 0, 2, 2]], **options)


@pytest.mark.parametrize("method", ["moments_l0", "mle_l0"])
def test_l0_says_nothing_after_two_looks(method):
    found = in_exact_proportion(0.3, 0.7, 0.7, 2)
    with pytest.raises(sj.DataError, match="says nothing"):
        pg.estimate(found, method, censoring=2)
    assert_allclose(pg.estimate(found, "combined", censoring=2).value, 0.3)
