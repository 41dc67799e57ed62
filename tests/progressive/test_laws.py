import json
from fractions import Fraction
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import stats

import sojourn as sj
from reference import progressive as oracle
from sojourn import progressive as pg

chances = st.integers(0, 99).map(lambda k: k / 100)


def test_reference_answers(shared):
    reference = json.loads((shared / "reference/progressive.json").read_text())
    for case in reference["fixed_censoring"]:
        model = pg.TwoState(case["p"], (case["q1"], case["q2"]), case["m"])
        for name, law in {"l1": model.l1, "l0": model.l0}.items():
            assert_allclose(law.pmf(range(case["m"] + 1)), case[f"pmf_{name}"], rtol=1e-12)
            assert_allclose(law.mean(), case[f"mean_{name}"], rtol=1e-12)
    for case in reference["random_censoring"]:
        looks = stats.poisson(case["poisson_rate"], loc=case["shift"])
        model = pg.TwoState(case["p"], case["q"], looks)
        means = model.l1.mean(), model.l0.mean()
        assert_allclose(means, (case["mean_l1"], case["mean_l0"]), rtol=1e-12)


@given(chances, chances, chances, st.lists(st.integers(1, 6), min_size=1, max_size=3))
@example(0.4, 0.4, 0.4, [6])
@example(0.4, 0.0, 0.0, [6])
@example(0.5, 0.8, 0.4, [6])
@example(0.5, 0.8, 0.400001, [6])
@example(1.0, 0.3, 0.3, [6])
@example(1 - 1e-12, 0.3, 0.3, [6])
def test_censored_laws_match_exact_enumeration(p, q1, q2, looks):
    follow_up = {m: Fraction(looks.count(m), len(looks)) for m in looks}
    exact = oracle.block_laws(*map(Fraction, (p, q1, q2)), follow_up)
    model = pg.TwoState(p, (q1, q2), looks)
    for law, masses in zip((model.l1, model.l0), exact, strict=True):
        lengths = range(len(masses))
        mean = sum(k * masses[k] for k in lengths)
        variance = sum((k - mean) ** 2 * masses[k] for k in lengths)
        assert_allclose(law.pmf(lengths), np.array(masses, float), rtol=1e-12)
        assert_allclose(law.cdf(lengths), np.cumsum(masses).astype(float), rtol=1e-12)
        assert_allclose(law.sf(lengths), (1 - np.cumsum(masses)).astype(float), rtol=1e-12)
        assert_allclose([law.mean(), law.var()], [float(mean), float(variance)], 1e-12, 1e-28)


@given(chances, chances, chances)
@example(0.7, 0.7, 0.7)
@example(0.5, 0.8, 0.4)
def test_uncensored_laws_are_the_limit_of_long_follow_up(p, q1, q2):
    free, long = pg.TwoState(p, (q1, q2)), pg.TwoState(p, (q1, q2), 6000)
    for law, limit in [(free.l1, long.l1), (free.l0, long.l0)]:
        for method in ("pmf", "cdf", "sf"):
            assert_allclose(*(getattr(x, method)(range(30)) for x in (law, limit)), 1e-11, 1e-15)
        assert_allclose([law.mean(), law.var()], [limit.mean(), limit.var()], 1e-11, 1e-15)


def test_uncensored_laws_are_accurate_near_p_of_one():
    model = pg.TwoState(1 - 1e-12, 0.3)
    p, q = Fraction(model.p), Fraction(model.q)
    assert_allclose(model.l1.mean(), float(1 / (1 - p) - p * q / (1 - p * q)), rtol=1e-14)
    mass = (1 - p * q) * (1 - q) / (1 - p) * q**5 * (1 - p**6)
    assert_allclose(model.l0.pmf(5), float(mass), rtol=1e-13)


@pytest.mark.parametrize("censoring", [None, 4])
def test_laws_take_any_argument_as_scipy_does(censoring):
    law = pg.TwoState(0.5, 0.2, censoring).l1
    assert_allclose(law.pmf([-1, 0, 1.5, np.inf, np.nan]), [0, 0, 0, 0, np.nan])
    assert_allclose(law.cdf([-np.inf, 0.5, 1.5, np.inf]), [0, 0, law.pmf(1), 1])
    assert isinstance(law.pmf(1), float)


def test_a_heavy_tailed_censoring_law():
    looks = stats.zipf(2.0)
    model = pg.TwoState(0.5, 0.0, looks)
    expected = sum(looks.sf(k - 1) * 0.5 ** (k - 1) for k in range(1, 80))
    assert_allclose(model.l1.mean(), expected, rtol=1e-10)
    with pytest.raises(sj.ModelError, match="shorter tail"):
        pg.TwoState(1 - 1e-9, 0.0, looks).l1.mean()


@pytest.mark.parametrize(
    "arguments",
    [
        (1.2, 0.3),
        (np.nan, 0.3),
        (1.0, 0.3),
        (0.5, 1.0),
        (0.5, (0.1, 0.2, 0.3)),
        (0.5, 0.3, 0),
        (0.5, 0.3, 2.5),
        (0.5, 0.3, "ten"),
        (0.5, 0.3, stats.poisson),
        (0.5, 0.3, stats.poisson(10)),
        (0.5, 0.3, stats.expon()),
    ],
)
def test_bad_models_are_refused(arguments):
    with pytest.raises(sj.ModelError):
        pg.TwoState(*arguments)


MATRIX = np.array([[0.7, 0.2, 0.1], [0, 0.6, 0.4], [0, 0, 1]])


def test_expected_counts_match_enumeration():
    visits, reached, transitions = np.zeros(3), np.zeros(3), np.zeros((3, 3))
    for looks in (1, 3, 6):
        for later in product(range(3), repeat=looks - 1):
            path = (0, *later)
            chance = np.prod([MATRIX[step] for step in pairwise(path)]) / 3
            visits += chance * np.bincount(path, minlength=3)
            reached[list(set(path))] += chance
            for step in pairwise(path):
                transitions[step] += chance
    found = pg.expected_counts(MATRIX, [1, 3, 6])
    for actual, expected in zip(found, (visits, reached, transitions), strict=True):
        assert_allclose(actual, expected, rtol=1e-12)


def test_expected_counts_in_closed_form():
    assert_allclose(pg.expected_counts(MATRIX, 12).visits[0], (1 - 0.7**12) / 0.3)
    visits, reached, transitions = pg.expected_counts(MATRIX)
    assert_allclose(visits, [1 / 0.3, (2 / 3) / 0.4, np.inf])
    assert_allclose(reached, [1, 2 / 3, 1])
    assert_allclose(transitions[:2] / visits[:2, None], MATRIX[:2])
    with pytest.raises(sj.ModelError, match="upper triangular"):
        pg.expected_counts(MATRIX[::-1])
