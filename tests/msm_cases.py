"""The studies in ../shared/reference/msm, as an msm user would write them for sojourn."""

import json

import numpy as np
import pandas as pd

import sojourn as sj

CASES = {
    "a": "a_cav_deathexact",
    "b": "b_cav_panel",
    "c": "c_cav_sex",
    "e": "e_cav_misc",
    "g": "g_cav_pci",
    "h": "h_cav_censored",
    "i": "i_psor_constraints",
    "j": "j_bos_exacttimes",
    "k1": "k1_fev_normal",
    "n": "n_bivariate",
}
PANEL_OPTIONS = {
    "e": {"verified": "firstobs"},
    "h": {"censored": {99: [1, 2, 3]}},
    "j": {"exact": True},
}
CHAIN_OPTIONS = {
    "c": {"covariates": "~ sex"},
    "e": {"initial": {1: 1}},
    "g": {"breaks": [5]},
    "i": {"covariates": "~ ollwsdrt + hieffusn"},
    "k1": {"initial": {1: 1}},
    "n": {"initial": [0.5, 0.5]},
}


def reference(shared, case):
    return json.loads((shared / "reference" / "msm" / f"{CASES[case]}.json").read_text())


def frame(shared, case):
    data = reference(shared, case)["data"]
    return pd.read_csv(shared / data["file"]).drop(index=[r - 1 for r in data["dropped_rows"]])


def panel(table, known, case):
    data, death = known["data"], known["spec"].get("deathexact")
    options = {"exact": [death] if death else False} | PANEL_OPTIONS.get(case, {})
    return sj.Panel(table, data["subject"], data["time"], data["outcome"], **options)


def model(known, case, with_values=True):
    rates = np.array(known["spec"]["q_init"])
    states = list(range(1, len(rates) + 1))
    moves = rates if with_values else {i + 1: np.flatnonzero(r) + 1 for i, r in enumerate(rates)}
    chain = sj.CTMC(moves, states=states, **CHAIN_OPTIONS.get(case, {}))
    if case == "e":
        errors = known["spec"]["e_init"] if with_values else {1: [2], 2: [1, 3], 3: [2]}
        return sj.HMM(chain, sj.Misclassified(errors))
    if case == "i":
        common = chain.tie("hieffusn")
        return common.tie("rate[1->2]:ollwsdrt", "rate[2->3]:ollwsdrt")
    if case == "k1":
        return sj.HMM(chain, {1: sj.Normal(100, 16), 2: sj.Normal(54, 18), 3: sj.Constant(999)})
    if case == "n":
        return sj.HMM(chain, [sj.Normal([-0.5, 1.5], 1.2), sj.Poisson([1.5, 5])])
    return chain


def scale_study(table, hidden):
    """The panel and model of a run in scale.json, from msm's starting values."""
    if hidden:
        chain = sj.CTMC({1: {2: 0.2}, 2: {1: 0.2, 3: 0.2}, 3: {2: 0.2}}, initial={1: 1})
        return sj.Panel(table, "subject", "time", "y"), sj.HMM(chain, sj.Normal([-0.5, 2, 6], 1.5))
    rates = [[0, 0.25, 0, 0.25], [0.166, 0, 0.166, 0.166], [0, 0.25, 0, 0.25], [0, 0, 0, 0]]
    chain = sj.CTMC(rates, states=[1, 2, 3, 4], covariates="~ x1 + x2")
    return sj.Panel(table, "subject", "time", "state", exact=[4]), chain
