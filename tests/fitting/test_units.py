"""The units of time, of covariates and of outcomes change a fit only by rescaling it."""

import re
from functools import cache

import numpy as np
import pytest

import sojourn as sj
from fitting_cases import TWO_NORMALS, panel_of, signal, visits

FRAME = visits(60).assign(y2=lambda f: f.y / 2 + np.random.default_rng(5).normal(size=len(f)))
ONE_WAY = {0: [1], 1: [0, 2]}
"""The move to state 2 is never seen, so its rate is on the boundary."""
SHARED = {0: {1: sj.Rate("rate")}, 1: {0: 2 * sj.Rate("rate")}}


def hidden(emission, **options):
    return sj.HMM(sj.CTMC(2, **{"initial": "stationary"} | options), emission)


# Each model's outcome columns, and how to build it from the unit of time.
MODELS = {
    "seen": ("s", lambda unit: sj.CTMC(2, covariates="~ x", breaks=[4 * unit])),
    "boundary": ("s", lambda _: sj.CTMC(ONE_WAY, covariates={(0, 1): "~ x"})),
    "shared": ("s", lambda _: sj.CTMC(SHARED, covariates="~ x")),
    "normal": ("y", lambda _: hidden(sj.Normal(covariates="~ x"), initial=None, covariates="~ x")),
    "stationary": ("y", lambda _: hidden(sj.Normal())),
    "joint": (["y", "y2"], lambda _: hidden(sj.MultivariateNormal(covariates="~ x"), initial=None)),
    "gamma": ("y", lambda _: hidden(sj.Gamma(covariates="~ x"), initial=None)),
    "weibull": ("y", lambda _: hidden(sj.Weibull(), initial=None)),
}
# The power of a column's factor by which parameters change, by the pattern of their names.
POWERS = {
    "t": {r"rate(\[\d->\d\])?": -1},
    "x": {r".*:x": -1},
    "y": {r"(y\.)?(mean|sd|scale)\[\d\](:x)?": 1, r"rate\[\d\]": -1},
}


@cache
def fitted(name, column="t", factor=1.0):
    outcome, build = MODELS[name]
    frame = FRAME.assign(**{column: FRAME[column] * factor})
    return build(factor if column == "t" else 1).fit(panel_of(frame, outcome))


@pytest.mark.parametrize("factor", [1e-6, 1e6])
@pytest.mark.parametrize(
    ("name", "column"),
    [
        (name, column)
        for name, (outcome, build) in MODELS.items()
        for column in "t" + "x" * ("~ x" in repr(build(1))) + "y" * (outcome != "s")
    ],
)
def test_a_change_of_unit_only_rescales(name, column, factor):
    usual, scaled = fitted(name), fitted(name, column, factor)
    assert usual.converged
    assert scaled.converged
    shift = len(FRAME) * np.log(factor) * (column == "y")
    assert scaled.loglik + shift == pytest.approx(usual.loglik, abs=1e-6)
    assert [*scaled.status.values()] == [*usual.status.values()]

    powers = [
        sum(power for pattern, power in POWERS[column].items() if re.fullmatch(pattern, parameter))
        for parameter in usual.params.index
    ]
    restored = scaled.params.div(factor ** np.array(powers), axis=0).to_numpy()
    ordinary = usual.params.se.notna().to_numpy()
    (estimate, se), expected = restored[ordinary, :2].T, usual.params[ordinary]
    assert (abs(estimate - expected.estimate) < 1e-3 * expected.se).all()
    np.testing.assert_allclose(se, expected.se, rtol=1e-3)


def test_a_large_offset_in_the_outcome_only_moves_the_means():
    usual, moved = TWO_NORMALS.fit(signal()), TWO_NORMALS.fit(signal() + 1e9)
    assert moved.converged
    offsets = 1e9 * usual.params.index.str.startswith("mean")
    np.testing.assert_allclose(moved.params.estimate - offsets, usual.params.estimate, atol=1e-4)
    np.testing.assert_allclose(moved.params.se, usual.params.se, rtol=1e-3)


def test_the_origin_of_a_covariate_changes_only_the_baselines():
    chain = sj.CTMC(2, covariates="~ x")
    usual, dated = (chain.fit(panel_of(FRAME.assign(x=5 * FRAME.x + year))) for year in (0, 2000))
    assert dated.loglik == pytest.approx(usual.loglik, abs=1e-7)
    np.testing.assert_allclose(dated.params.iloc[2:], usual.params.iloc[2:], rtol=1e-3)
    here, there = (
        fit.transition_matrix(1, covariates={"x": x}) for fit, x in ((usual, 3), (dated, 2003))
    )
    np.testing.assert_allclose(there.se, here.se, rtol=1e-3)


@pytest.mark.parametrize("kind", [sj.CTMC, sj.DTMC])
@pytest.mark.parametrize("origin", [-1e4, 1e4])
def test_a_baseline_beyond_floating_point_is_refused_with_the_cure(kind, origin):
    panel = sj.Panel(FRAME.assign(x=FRAME.x + origin), "id", outcome="s")
    with pytest.raises(sj.DataError, match=r"center\(x\)"):
        kind(2, covariates="~ x").fit(panel)
    assert not kind(2, covariates="~ center(x)").fit(panel).diagnosis
