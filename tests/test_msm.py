"""Agreement with R's msm, on the fits in ../shared/reference/msm."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import msm_cases
import sojourn as sj

NAMES = [
    (r"q:(\d)-(\d)", r"rate[\1->\2]"),
    (r"hr:timeperiod.*:(\d)-(\d)", r"rate[\1->\2]:after[5]"),
    (r"hr:(\w+):(\d)-(\d)", r"rate[\2->\3]:\1"),
    (r"e:(\d)-(\d)", r"emit[\1->\2]"),
    (r"initprob:(\d)", r"initial[\1]"),
    (r"rate:(\d)", r"y2.mean[\1]"),
    (r"(mean|sd):(\d)", r"\1[\2]"),
]


def our_name(theirs, case):
    name = next(re.sub(old, new, theirs) for old, new in NAMES if re.fullmatch(old, theirs))
    return f"y1.{name}" if case == "n" and name.startswith(("mean", "sd")) else name


def study(shared, case):
    known = msm_cases.reference(shared, case)
    return known, msm_cases.panel(msm_cases.frame(shared, case), known, case)


@pytest.mark.parametrize("case", msm_cases.CASES)
def test_likelihood_at_the_starting_values(shared, case):
    known, panel = study(shared, case)
    loglik = msm_cases.model(known, case).loglik(panel)
    assert -2 * loglik == pytest.approx(known["minus2loglik_at_initial"], abs=1e-6)


@pytest.mark.parametrize("with_values", [False, True])
@pytest.mark.parametrize("case", msm_cases.CASES)
def test_optimum_estimates_and_errors(shared, case, with_values):
    known, panel = study(shared, case)
    fit = msm_cases.model(known, case, with_values).fit(panel)
    assert fit.converged
    assert -2 * fit.loglik == pytest.approx(known["fit"]["minus2loglik"], abs=1e-3)
    assert fit.aic == pytest.approx(known["fit"]["aic"], abs=1e-3)
    params = fit.params
    for theirs in known["fit"]["parameters"]:
        name = our_name(theirs["name"], case)
        if theirs["at_boundary"]:
            assert fit.status[name] == "boundary"
            continue
        keys = ("working", "working_se") if theirs["name"].startswith("hr") else ("estimate", "se")
        estimate, se = (theirs[key] for key in keys)
        assert params.estimate[name] == pytest.approx(estimate, rel=1e-3, abs=0.05 * se)
        assert params.se[name] == pytest.approx(se, rel=0.01)
    generator = fit.generator(covariates=dict.fromkeys(known["spec"].get("q_covariates", ()), 0))
    np.testing.assert_allclose(generator.se, known["fit"]["q"]["se"], rtol=0.01)
    np.testing.assert_allclose(generator.lower, known["fit"]["q"]["lower"], rtol=0.03)


@pytest.mark.parametrize("case", ["e", "k1"])
def test_decoding(shared, case):
    known, panel = study(shared, case)
    estimates = {our_name(p["name"], case): p["estimate"] for p in known["fit"]["parameters"]}
    model = msm_cases.model(known, case).with_values(estimates)
    expected = pd.read_csv(shared / "reference" / "msm" / known["states_file"])
    rows = msm_cases.frame(shared, case)[known["data"]["subject"]].isin(expected.subject)
    assert model.viterbi(panel)[rows].tolist() == expected.viterbi.tolist()
    np.testing.assert_allclose(model.smooth(panel)[rows], expected.filter(regex=r"p\d"), atol=1e-8)


@pytest.mark.parametrize("hidden", [True, False])
def test_ten_thousand_rows(shared, hidden):
    run = json.loads((shared / "reference" / "msm" / "scale.json").read_text())["runs"][not hidden]
    panel, model = msm_cases.scale_study(pd.read_csv(shared / run["data"]), hidden)
    assert run["minus2loglik"] - 0.1 < -2 * model.fit(panel).loglik < run["minus2loglik"] + 1e-3


def test_likelihood_ratio_hazard_ratios_and_state_table(shared):
    (known, panel), with_sex = study(shared, "a"), msm_cases.reference(shared, "c")
    plain = msm_cases.model(known, "a").fit(panel)
    larger = msm_cases.model(with_sex, "c").fit(panel)
    expected = known["derived"]["lrtest_a_vs_c"]
    test = sj.likelihood_ratio_test(plain, larger)
    assert test == pytest.approx((expected["statistic"], expected["df"], expected["p"]), abs=1e-3)
    ratio, last = larger.hazard_ratios().to_frame().iloc[-1], with_sex["fit"]["parameters"][-1]
    assert ratio.to_dict() == pytest.approx({key: last[key] for key in ratio.index}, rel=0.01)
    assert panel.transitions().to_numpy()[:3].tolist() == known["derived"]["statetable"]
    fewer = msm_cases.model(known, "a").fit(panel.select(np.arange(300)))
    with pytest.raises(sj.DataError, match="different rows"):
        sj.likelihood_ratio_test(fewer, larger)
