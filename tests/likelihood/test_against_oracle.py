"""The likelihood, its gradient and decoding, against the plain-Python reference."""

import itertools
import math
import random
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import linalg

import sojourn as sj
from oracle_cases import RandomStudy
from oracle_checks import assert_gradient, assert_matches
from reference import multistate, operators
from reference.emissions import Law
from sojourn.fitting.em import em_obstacle

SEEDS = range(120)


@pytest.fixture(scope="module")
def studies():
    return [RandomStudy(seed) for seed in SEEDS]


@pytest.mark.parametrize("seed", SEEDS)
def test_random_models(studies, seed):
    case = studies[seed]
    assert case.model.resolved(case.panel)[0].places.keys() == case.values.keys()
    assert_gradient(case.model, case.panel)
    assert_matches(case.model, case.panel, case.oracle, case.study, case.subjects)


@pytest.mark.parametrize("scale", ["linear", "log", "logit"])
def test_any_two_parameters_of_one_range_may_be_tied(studies, scale):
    tested = 0
    for seed, case in enumerate(studies[:50]):
        structure, values = case.model.resolved(case.panel)
        # Beside a fixed probability, or a certain one, a tie may leave no law at all.
        names = [
            parameter.name
            for parameter, value in zip(structure.parameters, values, strict=True)
            if parameter.scale == scale and value != 1 and not structure.fixed_names
        ]
        if len(names) > 1:
            a, b = random.Random(seed).sample(names, 2)
            tied = case.model.tie(a, b)
            found = tied.at(*tied.resolved(case.panel)).values
            assert found[a] == found[b]
            assert_gradient(tied, case.panel)
            tested += 1
    assert tested > 15


def test_em_never_descends(studies):
    tested = 0
    for case in studies:
        model = case.model.fix("effects") if ":" in "".join(case.values) else case.model
        if em_obstacle(model.bound(case.panel)[0]) is None:
            with warnings.catch_warnings(action="ignore", category=sj.FitWarning):
                fits = [model.fit(case.panel, "em", max_iter=n, tol=0) for n in range(3)]
            assert np.diff([fit.loglik for fit in fits]).min() > -1e-9
            tested += 1
    assert tested > 25


def test_the_random_models_mix_the_features(studies):
    chains = ["discrete", "function", "shared rate", "held", "stationary", "Misclassified"]
    rows = ["breaks", "kinds", "continuous", "poisson", "rate covariates", "known", "weight"]
    mixed = {pair for case in studies for pair in itertools.product(case.features, repeat=2)}
    assert len(mixed & {*itertools.product(chains, rows)}) >= len(chains) * len(rows) - 2
    assert len({feature for feature, _ in mixed}) == 31


def test_the_oracle_agrees_with_scipy():
    rates = np.random.default_rng(1).uniform(size=(4, 4))
    a = operators.generator(operators.square(4, lambda i, j: rates[i, j]))
    floats = np.array(a, dtype=float)
    for ours, theirs in [
        (operators.exponential(a, 2.5), linalg.expm(2.5 * floats)),
        (operators.resolvent(a, 3), 3 * linalg.inv(3 * np.eye(4) - floats)),
        (operators.stationary(a), linalg.expm(99 * floats)[0]),
    ]:
        np.testing.assert_allclose(np.array(ours, dtype=float), theirs, rtol=1e-11)


HARD_GENERATORS = {
    "equal": {(0, 1): 1, (1, 2): 1, (2, 3): 1},
    "nearly equal": {(0, 1): 1, (1, 2): 1 + 1e-8, (2, 3): 1 - 1e-12},
    "complex eigenvalues": {(0, 1): 3, (1, 2): 3, (2, 3): 3, (3, 0): 3},
    "stiff": {(0, 1): 2e-9, (1, 0): 1e4, (1, 2): 1e-9, (2, 1): 2e4, (2, 3): 1e-3},
}


@pytest.mark.parametrize("gap", [1e-7, 1.0, 3e3])
@pytest.mark.parametrize("hidden", [False, True])
@pytest.mark.parametrize("name", HARD_GENERATORS)
def test_hard_generators(name, hidden, gap):
    rates = HARD_GENERATORS[name]
    paths = [[0, 0, 1, 2, 3], [0, 3], [1, None, 2, 2], [0, 2, 3]]
    subjects = [
        [
            {"id": k, "time": gap * (n + n * n / 7), "y": y, "x": (n - k) / 3}
            | {"kind": "entry" if k % 2 and n == len(path) - 1 else "snapshot"}
            for n, y in enumerate(path)
        ]
        for k, path in enumerate(paths)
    ]
    effects = {"rate[0->1]:x": 0.0 if "equal" in name else 0.4}
    model = sj.CTMC(rates, covariates={(0, 1): "~ x"}).with_values(effects)
    values, emission = {f"rate[{a}->{b}]": rate for (a, b), rate in rates.items()} | effects, None
    if hidden:
        model = sj.HMM(model, sj.Normal([0, 1, 2, 3], 0.3), initial=[0.25] * 4)
        emission = {"y": dict.fromkeys(range(4), Law("Normal"))}
        for k in range(4):
            values |= {f"initial[{k}]": 0.25, f"mean[{k}]": k, f"sd[{k}]": 0.3}
    table = pd.DataFrame([row for rows in subjects for row in rows])
    panel = sj.Panel(table, "id", "time", "y", kind="kind")
    oracle = multistate.Model([0, 1, 2, 3], values, emission=emission)
    assert_matches(model, panel, oracle, multistate.Study(), subjects)
    # Over a long gap, equal rates make a sharp ridge, which only a short step resolves.
    assert_gradient(model, panel, *((1e-7, 1e-4) if gap > 1 else ()))


@pytest.mark.parametrize("name", HARD_GENERATORS)
def test_the_gradient_through_a_stationary_law(name):
    chain = sj.CTMC({(3, 0): 1e-5} | HARD_GENERATORS[name], initial="stationary")
    model = sj.HMM(chain, sj.Normal([0, 1, 2, 3], 0.1))
    assert_gradient(model, sj.Panel.from_arrays([[3.0, 3.0, 0.0], [2.0, 1.0, 0.0]]))


def test_a_watched_subject_who_is_last_seen_alive_has_not_moved():
    chain = sj.CTMC({1: {2: 0.3, 3: 0.1}, 2: {3: 0.5}})
    for outcomes in ([1, 1, 99], [1, None, 99], [1, 99, 99], [1, 1, None]):
        panel = sj.Panel.from_arrays(outcomes, times=[0, 1, 5], exact=True, censored={99: [1, 2]})
        assert chain.loglik(panel) == pytest.approx(-0.4 * 5)


def test_the_effects_of_breaks_add_up():
    doubled = {"rate[0->1]:after[1]": math.log(2), "rate[0->1]:after[2]": math.log(2)}
    chain = sj.CTMC({0: {1: 1}}, breaks=[2, 1]).with_values(doubled)
    assert chain.loglik(sj.Panel.from_arrays([0, 0], times=[0, 3])) == pytest.approx(-(1 + 2 + 4))


def test_a_break_is_no_row_of_the_likeliest_path():
    panel = sj.Panel.from_arrays([0, None], times=[0, 2])
    assert sj.DTMC({0: {1: 0.31}}, breaks=[1]).viterbi(panel).tolist() == [0, 1]
