"""Any model on any small table gives a valid fit or one of our errors.

SOJOURN_FUZZ_CASES sets how many cases are tried.
"""

import os

import numpy as np
import pytest

import sojourn as sj
from awkward_cases import awkward_case

pytestmark = pytest.mark.filterwarnings("ignore::sojourn.FitWarning")
PAST_FAILURES = [54, 84, 646, 1290, 1298, 1927]
SEEDS = sorted({*PAST_FAILURES, *range(100, 100 + int(os.environ.get("SOJOURN_FUZZ_CASES", "70")))})


def fitted(seed, **options):
    try:
        case = awkward_case(seed)
        return case.model.fit(case.panel(), **case.options | options), case
    except (sj.DataError, sj.ModelError):
        return None


def require_valid(fit, case):
    panel, frame = case.panel(), case.frame
    assert np.isfinite([fit.loglik, *fit.model.values.values()]).all()
    fit.model.with_values(fit.model.values)
    assert fit.model.loglik(panel) == pytest.approx(fit.loglik, rel=1e-6, abs=1e-6)
    assert "nan" not in fit.summary().split()
    assert fit.converged or fit.diagnosis

    if fit.converged and "collapsed" not in fit.status.values():
        again = fit.model.fit(panel, n_starts=1, max_iter=10)
        assert again.loglik > fit.loglik - 1e-3 - 1e-6 * abs(fit.loglik)

    ordinary = fit.params.drop(index=list(fit.status))
    assert np.isfinite(ordinary[["estimate", "se"]]).all(axis=None)
    assert (ordinary.lower <= ordinary.estimate + 1e-12 * ordinary.estimate.abs()).all()
    assert (ordinary.upper >= ordinary.estimate - 1e-12 * ordinary.estimate.abs()).all()

    frame = frame[frame.get("w", frame.id + 1) > 0]
    panel = case._replace(frame=frame).panel()
    for laws in (fit.model.filter(panel), fit.model.smooth(panel)):
        np.testing.assert_allclose(laws.sum(axis=1, skipna=False), 1, atol=1e-6)
    assert fit.model.viterbi(panel).isin(fit.model.states).all()

    if "boundary" in fit.status.values() and fit.model.resolved()[0].moves.breaks:
        return  # An infinite effect may rightly overflow on the side of a break that no row shows.
    row = frame.sort_values(["id", "t"]).iloc[0]
    needed = {name for design in fit.model.resolved()[0].moves.designs for name in design.variables}
    chances = fit.transition_matrix(1, covariates={name: row[name] for name in needed}).value
    known = ~np.isnan(chances).any(axis=1)
    assert known.all() or "no data" in fit.status.values()
    np.testing.assert_allclose(chances[known].sum(axis=1), 1, atol=1e-6)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_valid_fit_or_one_of_our_errors(seed):
    if result := fitted(seed):
        require_valid(*result)


def test_most_cases_get_as_far_as_a_likelihood():
    """Otherwise the test above would pass by refusals alone."""
    assert sum(fitted(seed, max_iter=0, n_starts=1) is not None for seed in range(30)) > 15
