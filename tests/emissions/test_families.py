"""One battery for every emission family. A new family needs only its line in `CASES`."""

import pickle
from typing import ClassVar, NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from oracle_checks import assert_gradient, assert_matches
from reference import multistate
from reference.emissions import Law


class Gumbel(sj.Family):
    """The family of docs/emissions.md."""

    parameters: ClassVar = {"mode": "linear", "width": "log"}
    spread = "width"

    def distribution(self, mode, width):
        return stats.gumbel_r(mode, width)

    def start(self, y, weights):
        mean = np.average(y, weights=weights)
        width = np.average(abs(y - mean), weights=weights)
        return {"mode": mean - 0.58 * width, "width": width}


class Case(NamedTuple):
    build: object
    """Makes the emission, without values, from `covariates=`."""
    laws: dict
    """The same for the oracle."""
    values: dict
    """In the order in which a fit puts the states."""
    regressed: list
    """The parameters on which covariates act."""


def by_state(prefix="", **values):
    return {f"{prefix}{name}[{k}]": v for name, pair in values.items() for k, v in enumerate(pair)}


def alike(family, setting=None):
    return dict.fromkeys([0, 1], Law(family, setting))


def plain(family, *settings, **values):
    named = by_state(**values)
    laws = {"y": alike(family.__name__, *settings)}
    return Case(lambda **options: family(*settings, **options), laws, named, list(named)[:2])


def table(*rows):
    return {f"emit[{k}->{y}]": p for k, row in enumerate(rows) for y, p in row.items()}


PAIR = by_state("y1.", mean=[0, 3], sd=[1, 0.7]) | by_state("y2.", mean=[5, 4], sd=[0.5, 2])
PAIR_MEANS = [name for name in PAIR if "mean" in name]
CASES = {
    "Normal": plain(sj.Normal, mean=[0, 3], sd=[1, 0.7]),
    "StudentT": plain(sj.StudentT, mean=[0, 4], scale=[1, 0.7], df=[4, 3]),
    "LogNormal": plain(sj.LogNormal, meanlog=[0, 2], sdlog=[0.5, 0.7]),
    "Gamma": plain(sj.Gamma, rate=[2, 0.8], shape=[2, 6]),
    "Weibull": plain(sj.Weibull, scale=[1, 5], shape=[1.5, 3]),
    "Exponential": plain(sj.Exponential, rate=[5, 0.2]),
    "Beta": plain(sj.Beta, a=[2, 7], b=[6, 2]),
    "Poisson": plain(sj.Poisson, mean=[1, 7]),
    "NegativeBinomial": plain(sj.NegativeBinomial, mean=[2, 20], size=[2, 5]),
    "Binomial": plain(sj.Binomial, 8, p=[0.2, 0.7]),
    "own family": plain(Gumbel, mode=[0, 4], width=[1, 0.7]),
    "Categorical": Case(
        sj.Categorical,
        {"y": alike("Categorical", ["a", "b", "c"])},
        table({"a": 0.8, "b": 0.1, "c": 0.1}, {"a": 0.1, "b": 0.3, "c": 0.6}),
        ["emit[0->b]", "emit[0->c]", "emit[1->b]", "emit[1->c]"],
    ),
    "Misclassified": Case(
        lambda **options: sj.Misclassified({0: [1], 1: [0]}, **options),
        {"y": alike("Categorical", [0, 1])},
        table({0: 0.9, 1: 0.1}, {0: 0.15, 1: 0.85}),
        ["emit[0->1]", "emit[1->0]"],
    ),
    "diagonal Normal": Case(
        sj.Normal, {"y1": alike("Normal"), "y2": alike("Normal")}, PAIR, PAIR_MEANS
    ),
    "MultivariateNormal": Case(
        sj.MultivariateNormal,
        {("y1", "y2"): alike("MultivariateNormal")},
        PAIR | {"corr[0](y1,y2)": 0.6, "corr[1](y1,y2)": -0.3},
        PAIR_MEANS,
    ),
    "by column": Case(
        lambda **options: [sj.Poisson(**options), sj.Gamma(**options)],
        {"y1": alike("Poisson"), "y2": alike("Gamma")},
        by_state("y1.", mean=[1, 5]) | by_state("y2.", rate=[2, 1], shape=[2, 4]),
        ["y1.mean[0]", "y1.mean[1]", "y2.rate[0]", "y2.rate[1]"],
    ),
    "by state": Case(
        lambda **options: {0: sj.Exponential(**options), 1: sj.Normal(**options)},
        {"y": {0: Law("Exponential"), 1: Law("Normal")}},
        {"rate[0]": 1, "mean[1]": 4, "sd[1]": 1.5},
        ["rate[0]", "mean[1]"],
    ),
    "Constant": Case(
        lambda **options: {0: sj.Constant(0), 1: sj.Normal(**options)},
        {"y": {0: Law("Constant", 0), 1: Law("Normal")}},
        {"mean[1]": 1, "sd[1]": 1},
        ["mean[1]"],
    ),
    "zero-inflated": Case(
        lambda **options: {0: sj.Constant(0), 1: sj.Poisson(**options)},
        {"y": {0: Law("Constant", 0), 1: Law("Poisson")}},
        {"mean[1]": 2},
        ["mean[1]"],
    ),
}
CHAIN = {"rate[0->1]": 0.15, "rate[1->0]": 0.2, "initial[0]": 0.6, "initial[1]": 0.4}


class Study:
    """A model without values, the true one, and data from it in which some outcomes are blank."""

    def __init__(self, case, regressed, n=150, looks=10):
        emission = case.build(covariates="~ x" if regressed else None)
        effects = zip(case.regressed if regressed else [], [0.3, -0.2, 0.1, 0.4], strict=False)
        self.values = CHAIN | case.values | {f"{name}:x": effect for name, effect in effects}
        self.oracle = multistate.Model([0, 1], self.values, emission=case.laws)
        self.columns = ["y"] if "y" in case.laws else ["y1", "y2"]
        self.unfitted = sj.HMM(sj.CTMC(2), emission)
        self.truth = self.unfitted.with_values(self.values)

        rng = np.random.default_rng(2)
        times, x = rng.uniform(0.2, 1.5, (n, looks)).cumsum(axis=1), rng.normal(size=(n, looks))
        # A model learns its categories and columns from data; these few rows stand in for them.
        laws = case.laws.get("y", {0: Law("")})[0]
        seen = laws.setting if laws.family == "Categorical" else [1, 2]
        rows = dict.fromkeys(self.columns, seen) | {"x": range(len(seen))}
        source = self.truth.at(*self.truth.resolved(sj.Panel(rows, outcome=self.columns)))
        covariates = {"x": x} if regressed else None
        self.table = source.sample(times, covariates=covariates, seed=1).to_frame()
        for column in self.columns:
            self.table[column] = self.table[column].mask(rng.random(len(self.table)) < 0.1)
        self.panel = self.panel_of(self.table)

    def panel_of(self, table):
        return sj.Panel(table, "subject", "time", self.columns)


@pytest.fixture(
    scope="module",
    params=[(name, regressed) for name in CASES for regressed in (False, True)],
    ids=lambda case: case[0] + " ~ x" * case[1],
)
def study(request):
    name, regressed = request.param
    return Study(CASES[name], regressed)


@pytest.fixture(scope="module")
def fit(study):
    return study.unfitted.fit(study.panel)


def test_likelihood_gradient_and_decoding(study):
    table = study.table.groupby("subject").head(5).head(30).reset_index(drop=True)
    rows = table.astype(object).where(table.notna(), None)
    subjects = [own.to_dict("records") for _, own in rows.groupby("subject")]
    panel = study.panel_of(table)
    assert_matches(study.truth, panel, study.oracle, multistate.Study(), subjects)
    assert_gradient(study.truth, panel)


def test_recovery_from_default_starts(study, fit):
    assert fit.converged
    assert fit.loglik >= study.truth.loglik(study.panel)
    errors = (fit.params.estimate - pd.Series(study.values)) / fit.params.se
    assert (errors.abs() < 4).all(), errors
    assert (fit.model.viterbi(study.panel) == study.table.state).mean() > 0.85


def test_pickling_and_saving(study, fit, tmp_path):
    copies = [pickle.loads(pickle.dumps(fit))]
    if "mode[0]" in study.values:
        with pytest.raises(sj.ModelError, match="must not hold code"):
            fit.save(tmp_path / "fit.json")
    else:
        fit.save(tmp_path / "fit.json")
        copies.append(sj.load(tmp_path / "fit.json"))
    for copy in copies:
        pd.testing.assert_frame_equal(copy.params, fit.params)
        assert copy.model.loglik(study.panel) == fit.model.loglik(study.panel)
    truth = pickle.loads(pickle.dumps(study.truth))
    assert truth.loglik(study.panel) == study.truth.loglik(study.panel)


def test_the_battery_has_every_family():
    families = {name for name in sj.__all__ if isinstance(getattr(sj, name), type)}
    emissions = {name for name in families if hasattr(getattr(sj, name), "place")}
    assert emissions - {"Family"} <= CASES.keys()


def test_a_state_that_emits_nothing(tmp_path):
    wear = {"new": {"worn": 0.2}, "worn": {"failed": 0.3}}
    signal = {"new": sj.Normal(0, 1), "worn": sj.Normal(3, 1), "failed": None}
    truth = sj.HMM(sj.CTMC(wear, initial={"new": 1}), signal)
    table = truth.sample(60, n=200, exact=["failed"], seed=1).to_frame()
    table["status"] = table.state.where(table.state == "failed")
    panel = sj.Panel(table, "subject", "time", "y", known="status", exact=["failed"])

    chain = sj.CTMC({"new": ["worn"], "worn": ["failed"]}, initial={"new": 1})
    fit = sj.HMM(chain, {"new": sj.Normal(), "worn": sj.Normal(), "failed": None}).fit(panel)
    expected = pd.Series(truth.values)[fit.params.index]
    assert (abs(fit.params.estimate - expected) <= 4 * fit.params.se).all()
    fit.save(tmp_path / "fit.json")
    path = sj.load(tmp_path / "fit.json").model.viterbi(panel)
    assert ((path == "failed") == (table.state == "failed")).all()


@pytest.mark.parametrize("family", [sj.Normal, sj.Gamma, sj.Categorical, sj.MultivariateNormal])
def test_a_death_needs_no_covariates(family):
    signal = {"alive": family(covariates="~ center(x)"), "dead": sj.Constant(99)}
    model = sj.HMM(sj.CTMC({"alive": ["dead"]}, initial="alive"), signal)
    y, x = [1, 2, 1, 2, 1, 2, 99], [1, 2, 4, 3, 2.5, 1.5]
    blank, filled = (
        model.fit(sj.Panel({"y": y, "x": [*x, last]}, outcome="y", exact=["dead"]))
        for last in (None, 1e6)
    )
    assert blank.model.values == filled.model.values


@pytest.mark.parametrize("family", [sj.Normal(2, 1), sj.Gamma(2, 1), sj.Poisson(2)], ids=repr)
def test_a_word_may_stand_among_numbers(family):
    chain = sj.CTMC({"alive": {"gone": 0.2}}, initial="alive")
    worded, coded = (sj.HMM(chain, {"alive": family, "gone": sj.Constant(c)}) for c in ("dead", -1))
    in_words, in_numbers = (model.sample(9, n=30, seed=1) for model in (worded, coded))
    assert worded.fit(in_words).loglik == pytest.approx(coded.fit(in_numbers).loglik)
    with pytest.raises(sj.DataError, match="'lost'"):
        worded.loglik(["1", "lost", "dead"])


@pytest.mark.parametrize(
    ("family", "stray"),
    [
        (sj.Poisson(), 1.5),
        (sj.NegativeBinomial(), -1),
        (sj.Binomial(3), 4),
        (sj.Gamma(), 0),
        (sj.Exponential(), -1),
        (sj.Categorical(categories=[1, 2]), 3),
    ],
    ids=repr,
)
def test_an_outcome_outside_the_support_is_named(family, stray):
    with pytest.raises(sj.DataError, match=rf"outcome {stray} .* row 2"):
        sj.HMM(sj.DTMC(2), family).fit([1, 2, stray, 1])
