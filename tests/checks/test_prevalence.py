import numpy as np
import pandas as pd
import pytest

import msm_cases
import sojourn as sj
from check_cases import MOVES, RATES, cohort, lifetimes, panel_of

TIMES = [1, 2, 4, 6]


def shares(table, column):
    return table[column].unstack().to_numpy()


@pytest.mark.parametrize("case", ["a", "c", "e"])
def test_the_convention_of_msm_gives_its_tables(shared, case):
    known = msm_cases.reference(shared, case)
    panel = msm_cases.panel(msm_cases.frame(shared, case), known, case)
    theirs = known["derived"]["prevalence"]
    table = msm_cases.model(known, case).fit(panel).prevalence(theirs["times"], method="msm")
    at_risk = shares(table, "at_risk")
    for column, tolerance in (("observed", 1e-9), ("expected", 0.05)):
        counts = np.array(theirs[column])[:, :-1]
        np.testing.assert_allclose(shares(table, column) * at_risk, counts, atol=tolerance)


@pytest.mark.parametrize("exact", [True, False])
@pytest.mark.parametrize("hidden", [False, True])
def test_only_the_fair_table_is_unbiased_when_the_ill_drop_out(exact, hidden):
    panel = panel_of(cohort(20_000, seed=1, exact=exact, hidden=hidden), exact)
    model = sj.CTMC(RATES, initial={1: 1})
    if hidden:
        model = sj.HMM(model, {1: sj.Normal(0, 1), 2: sj.Normal(2, 1), 3: sj.Constant(99)})
    truth = model.fit(panel, max_iter=0, tol=0)
    fair, unfair = truth.prevalence(TIMES), truth.prevalence(TIMES, method="msm")
    assert (fair.observed - fair.expected).abs().max() < 0.012
    assert (unfair.observed - unfair.expected).abs().max() > 0.1


def test_the_observed_deaths_are_those_that_there_would_be_without_drop_out():
    fit = sj.CTMC(MOVES).fit(panel_of(cohort(20_000, seed=2)))
    dead = sj.CTMC(RATES).transition_matrix(TIMES)[:, 0, 2]
    np.testing.assert_allclose(shares(fit.prevalence(TIMES), "observed")[:, 2], dead, atol=0.015)


def test_rates_that_change_are_shown_until_the_model_has_a_break():
    early, late = cohort(4_000, seed=3), cohort(4_000, seed=3)
    late["time"] = late["time"].where(late["time"] < 2, 2 + (late["time"] - 2) / 4)

    def misfit(table, **options):
        found = sj.CTMC(MOVES, **options).fit(panel_of(table)).prevalence([1, 2, 2.5, 3])
        return (found.observed - found.expected).abs().max()

    assert misfit(late) > 0.08
    assert max(misfit(early), misfit(late, breaks=[2])) < 0.025


def test_continuous_observation_without_drop_out_gives_the_plain_shares():
    rng = np.random.default_rng(4)
    ends = rng.exponential(2.0, 3_000)
    rows = [(i, 0.0, 0) for i in range(len(ends))]
    rows += [(i, min(end, 5.0), int(end < 5)) for i, end in enumerate(ends)]
    panel = sj.Panel(pd.DataFrame(rows, columns=[*"ity"]), "i", "t", "y", exact=True)
    table = sj.CTMC({0: [1]}).fit(panel).prevalence([3, 1, 7])
    np.testing.assert_allclose(
        shares(table, "observed")[:, 1], [*(ends <= [[1], [3]]).mean(1), np.nan]
    )
    np.testing.assert_allclose(shares(table, "expected")[:2, 0], np.exp([-0.5, -1.5]), atol=0.02)


def test_counts_stand_for_copies_and_the_clock_starts_at_the_first_look():
    table = cohort(150, seed=5)
    table["n"] = 1 + table["id"] % 2
    copies = pd.concat([table, table[table["n"] == 2].assign(id=lambda t: t["id"] + 1_000)])
    copies["time"] += 2_000 + copies["id"]
    counted = sj.CTMC(MOVES).fit(panel_of(table, count="n")).prevalence(TIMES)
    copied = sj.CTMC(MOVES).fit(panel_of(copies)).prevalence(TIMES)
    pd.testing.assert_frame_equal(counted, copied, atol=1e-4)


def test_missed_looks_change_nothing():
    table = cohort(300, seed=6)
    blanks = table[table["y"] != 3].assign(time=lambda t: t["time"] + 1e-3, y=np.nan)
    fits = [sj.CTMC(MOVES).fit(panel_of(t)) for t in (table, pd.concat([table, blanks]))]
    pd.testing.assert_frame_equal(*(fit.prevalence(TIMES) for fit in fits), atol=1e-4)


def test_only_the_fitted_panel_is_accepted():
    table = cohort(100, seed=7).assign(x=lambda t: t["id"] % 2)
    fit = sj.CTMC(MOVES, covariates={(1, 2): "~ x"}).fit(panel_of(table))
    assert fit.prevalence(data=panel_of(table)).equals(fit.prevalence())
    for other in (table.iloc[:-1], table.assign(x=1 - table["x"])):
        with pytest.raises(sj.DataError, match="not the panel that was fitted"):
            fit.prevalence(data=panel_of(other))
    with pytest.raises(sj.ModelError, match="Did you mean 'fair'"):
        fit.prevalence(method="fare")


def test_the_usual_times_end_when_a_tenth_of_the_subjects_are_left():
    table = sj.CTMC({0: [1]}).fit(lifetimes(np.arange(1, 101), np.arange(100) % 2)).prevalence()
    assert table.index[-1] == (91, 1)
    assert table["at_risk"].iloc[-1] == 10
