"""Three public studies as a new user would take them: default settings, from file to forecast."""

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

pytestmark = pytest.mark.filterwarnings("error::sojourn.FitWarning")


def largest_gap(table):
    return (table.observed - table.expected).abs().max()


def test_toenails_clear_on_either_drug(shared):
    table = sj.read_table(shared / "data" / "toenail.csv")
    panel = sj.Panel(table, subject="patientID", time="time", outcome="outcome")
    plain, treated = sj.CTMC(2).fit(panel), sj.CTMC(2, covariates="~ treatment").fit(panel)
    assert plain.model.states == ("moderate or severe", "none or mild")
    assert not plain.diagnosis + treated.diagnosis
    assert 0.05 < sj.likelihood_ratio_test(plain, treated).p_value < 0.1
    assert largest_gap(treated.prevalence()) < 0.05

    first, last = (table[table.visit == visit].outcome.str.contains("severe") for visit in (1, 7))
    after = plain.occupancy(12, initial=[first.mean(), 1 - first.mean()], method="profile")
    assert after.lower[0] < last.mean() < after.upper[0]


def test_liver_disease_advances_and_its_stage_is_misread(shared):
    visits = sj.read_table(shared / "data" / "pbcseq.csv")
    deaths = visits[visits.status == 2].drop_duplicates("id")
    table = pd.concat([visits, deaths.assign(day=deaths.futime, stage=5)], ignore_index=True)
    panel = sj.Panel(table, subject="id", time="day", outcome="stage", exact=[5])
    onward = sj.CTMC({1: [2], 2: [3, 5], 3: [4, 5], 4: [5]})
    with pytest.raises(sj.DataError, match="no allowed moves lead from state 3 to 2"):
        onward.fit(panel)

    misread = sj.HMM(onward, sj.Misclassified({1: [2], 2: [1, 3], 3: [1, 2, 4], 4: [2, 3]}))
    fit = misread.fit(panel)
    assert fit.converged
    years = fit.passage_time(to=5).value[:4] / 365.25
    assert (np.diff(years) < 0).all()
    assert 4 < years[3] < 8
    assert largest_gap(fit.prevalence()) < 0.08
    risk = fit.model.forecast(panel, 365, last=True)[5]
    assert (risk[deaths.id] > 0.999).all()
    assert risk.drop(deaths.id).between(0, 0.2).all()

    free = sj.CTMC({1: [2], 2: [1, 3, 5], 3: [2, 4, 5], 4: [3, 5]})
    choice = sj.compare({"misread": fit, "free": free})
    assert choice.sound.all()
    assert choice.aic.idxmin() == choice.cv_loglik.idxmax()


def test_bridges_wear_and_are_repaired(shared):
    table = sj.read_table(shared / "data" / "ontario_bridges.csv")
    panel = sj.Panel(table, subject="bridge", time="year", outcome="bci", missing=[0])
    fit = sj.HMM(sj.CTMC(3), sj.Normal()).fit(panel)
    assert not fit.diagnosis
    means = fit.params.estimate.filter(like="mean")
    assert np.searchsorted([70, 80], means).tolist() == [0, 1, 2]
    assert 4 < fit.mean_sojourn().value[2] < 10
    assert fit.residuals().bci.isna().equals(table.bci == 0)

    grades = ["poor", "fair", "good", "very good"]
    table["grade"] = pd.cut(table.bci, [0, 60, 70, 85, 100], labels=grades)
    graded = sj.CTMC(4).fit(sj.Panel(table, subject="bridge", time="year", outcome="grade"))
    assert graded.model.states == tuple(grades)
    assert not graded.diagnosis
    assert (np.diff(graded.passage_time(to="poor").value) > 0).all()

    # Grades changed less often in the later years, which the checks show and a break eases.
    stepped = sj.CTMC(4, breaks=[2009]).fit(graded.data)
    test = graded.transition_test(4)
    assert test.statistic > 3 * test.simulated.max()
    assert sj.likelihood_ratio_test(graded, stepped).p_value < 1e-6
    assert largest_gap(stepped.prevalence()) < largest_gap(graded.prevalence())
