import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import sojourn as sj
from sojourn import progressive as pg

MATRIX = [[0.7, 0.15, 0.1, 0.05], [0, 0.6, 0.3, 0.1], [0, 0, 0.8, 0.2], [0, 0, 0, 1]]
CHAIN = sj.DTMC(MATRIX, states=[1, 2, 3, 4], initial=1)


@pytest.mark.parametrize("censoring", [None, 10, stats.poisson(10, loc=2)])
@pytest.mark.parametrize(("p", "q"), [(0.3, 0.3), (0.3, 0.7), (0.7, 0.3), (0.7, 0.7)])
def test_the_two_block_mle_is_the_general_engines_fit(p, q, censoring):
    looks = pg.TwoState(p, q, censoring).simulate(2000, seed=1)
    general = sj.DTMC.progressive(2).fit(looks.to_panel()).params.loc["prob[1->1]"]
    special = pg.estimate(looks)
    assert_allclose(special.value, general["estimate"], atol=1e-6)
    assert_allclose(special.se, general["se"], rtol=1e-3)


@pytest.mark.parametrize("censoring", [None, 8])
def test_so_it_is_with_a_chance_of_a_miss_for_each_state(censoring):
    looks = pg.TwoState(0.7, (0.2, 0.6), censoring).simulate(5000, seed=1)
    fit = pg.with_misses(2).fit(looks.to_panel(keep_zeros=True))
    general = fit.params.loc[["prob[1->1]", "emit[1->0]", "emit[2->0]"]]
    p, q = pg.estimate(looks, q="by_state"), pg.miss_probability(looks, by_state=True)
    assert_allclose([p.value, *q.value], general["estimate"], atol=1e-6)
    assert_allclose([p.se, *q.se], general["se"], rtol=0.05)


def test_many_states_with_misses_that_depend_on_the_state():
    truth = pg.with_misses(CHAIN, [0.1, 0.3, 0.6, 0])
    fit = pg.with_misses(4, [0.2, 0.2, 0.2, 0]).fit(truth.sample(8, 5000, seed=1))
    errors = fit.params["estimate"] - [truth.values[name] for name in fit.params.index]
    assert (abs(errors) <= 4 * fit.params["se"]).all()


def test_covariates_on_the_chain_and_on_the_misses():
    chain = sj.DTMC({1: {2: 0.2}, 2: {3: 0.3}}, initial=1, covariates="~ x")
    model = pg.with_misses(chain, 0.3, covariates="~ x")
    effects = {"prob[1->2]:x": 0.8, "prob[2->3]:x": 0.0, "emit[2->0]:x": -1.0}
    panel = model.with_values(effects).sample(8, covariates={"x": np.arange(4000) % 2}, seed=1)
    found = model.fit(panel).params.loc[list(effects)]
    assert (abs(found["estimate"] - list(effects.values())) < 4 * found["se"]).all()
    assert found["se"].max() < 0.15


def test_the_forced_states_are_those_of_which_the_engine_is_certain():
    panel = pg.with_misses(CHAIN, 0.5).sample(8, 300, seed=1)
    looks = panel.outcomes["y"].numbers().reshape(300, 8).copy()
    looks[:, 0] = 1
    posterior = CHAIN.smooth(sj.Panel.from_arrays(list(looks), missing=[0]))
    certain = np.where(posterior.max(axis=1) > 1 - 1e-12, posterior.argmax(axis=1) + 1, 0)
    assert_array_equal(pg.reconstruct(looks, states=4).looks, certain)


def test_a_state_with_no_data_has_no_estimate_and_is_named():
    panel = CHAIN.simulate(500, censoring=2, seed=1).observe()
    with pytest.warns(sj.FitWarning, match="2, 3"):
        fit = sj.DTMC.progressive(4).fit(panel)
    estimates = fit.params["estimate"]
    assert estimates.filter(like="prob[1->").notna().all()
    assert estimates.filter(regex=r"prob\[[23]->").isna().all()


def test_zero_cannot_be_a_state():
    with pytest.raises(sj.ModelError, match="missed look"):
        pg.with_misses(sj.DTMC.progressive(3))
