"""A saved fit gives the same answers as the one that was saved, and a bad file a clear error."""

import copy
import json
import pickle
from dataclasses import fields
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

import sojourn as sj
from sojourn import limits
from sojourn.emissions.base import Emission
from sojourn.files.saved_model import FAMILIES
from sojourn.fitting.options import Options

VERSION_1 = Path(__file__).with_name("fit_version_1.json")
AT = {"age": 55.0, "arm": "b"}


@pytest.fixture(scope="module")
def visits():
    """Forty subjects who swap between two states, with an outcome of every kind."""
    rng = np.random.default_rng(5)
    subjects, looks = 40, 8
    n = subjects * looks
    state = (rng.random((subjects, looks)) < 0.25).cumsum(axis=1).ravel() % 2
    return pd.DataFrame(
        {
            "id": np.repeat(np.arange(subjects), looks),
            "t": np.tile(np.arange(looks), subjects) + rng.uniform(0, 0.5, n),
            "age": rng.uniform(40, 70, n),
            "arm": np.repeat(rng.choice(["a", "b", "c"], subjects), looks),
            "w": np.repeat(rng.uniform(0.5, 2, subjects), looks),
            "state": state,
            "stage": np.array(["mild", "sévère"])[state],
            "seen": state ^ (rng.random(n) < 0.08),
            "y": rng.normal(4 * state),
            "z": rng.normal(-3 * state),
            "size": rng.gamma(6, 1 + 5 * state),
            "share": rng.beta(2 + 12 * state, 8),
            "count": rng.binomial(20, 0.15 + 0.5 * state),
            "colour": np.where(state, rng.choice(["red", "amber"], n), "green"),
            "code": np.where(state, 999, rng.normal(size=n)),
            "claims": rng.negative_binomial(3, 0.6 - 0.5 * state),
            "quiet": np.where(state, np.nan, rng.normal(size=n)),
        }
    )


def hidden(emission, **options):
    return sj.HMM(sj.CTMC(2), emission, **options)


LAM = sj.Rate("lam")
STEPS = {"time": None}
CASES = {
    "plain": (sj.CTMC(2), "state", {}),
    "text states": (sj.CTMC({"sévère": ["mild"], "mild": ["sévère"]}), "stage", {}),
    "formula": (sj.CTMC(2, covariates="~ bs(age, df=4) + C(arm)", breaks=[3.3]), "state", {}),
    "formula by move": (
        sj.CTMC(2, covariates={(1, 0): "~ arm", (0, 1): "~ scale(age) * arm"}),
        "state",
        {},
    ),
    "named rate": (sj.CTMC({0: {1: 2 * LAM}, 1: {0: LAM}}, initial=[0.3, 0.7]), "state", {}),
    "fixed": (sj.CTMC(2).fix({"rate[0->1]": 0.3}), "state", {}),
    "all fixed": (sj.CTMC(2).fix({"rate": 0.3}), "state", {}),
    "tied effects": (sj.CTMC(2, covariates="~ age").tie("age"), "state", {}),
    "boundary and no data": (sj.CTMC(3), "state", {}),
    "sampling weights": (sj.CTMC(2), "state", {"weight": "w"}),
    "poisson looks": (sj.CTMC(2), "state", STEPS | {"poisson_span": 4.0}),
    "discrete": (sj.DTMC(2), "state", STEPS),
    "discrete poisson looks": (sj.DTMC(2), "state", STEPS | {"poisson_span": 4.0}),
    "discrete formula": (sj.DTMC(2, step=0.5, covariates="~ poly(age, 2)"), "state", STEPS),
    "never stays": (
        sj.HMM(sj.DTMC([[0.7, 0.3, 0], [0, 0, 1], [0.3, 0, 0.7]]), sj.Normal([0, 4, 4], 1)),
        "y",
        STEPS,
    ),
    "Normal": (hidden(sj.Normal(covariates="~ age")).tie("sd"), "y", {}),
    "stationary": (hidden(sj.Normal(), initial="stationary"), "y", {}),
    "initial formula": (hidden(sj.Normal(), initial_covariates="~ age"), "y", {}),
    "initial state": (hidden(sj.Normal([0, 4]), initial={0: 1}), "y", {}),
    "not identified": (hidden(sj.Normal()).tie("mean").tie("sd"), "y", {}),
    "StudentT": (hidden(sj.StudentT()), "y", {}),
    "LogNormal": (hidden(sj.LogNormal()), "size", {}),
    "Gamma": (hidden(sj.Gamma()), "size", {}),
    "Weibull and Exponential": (hidden({0: sj.Weibull(), 1: sj.Exponential()}), "size", {}),
    "Beta": (hidden(sj.Beta()), "share", {}),
    "NegativeBinomial": (hidden(sj.NegativeBinomial()), "claims", {}),
    "Binomial": (hidden(sj.Binomial(20)), "count", {}),
    "Categorical": (hidden(sj.Categorical()), "colour", {}),
    "Categorical with zeros": (
        hidden(
            {
                0: sj.Categorical({"green": 1.0}),
                1: sj.Categorical([0.5, 0, 0.5], ["red", "green", "amber"], covariates="~ age"),
            }
        ),
        "colour",
        {},
    ),
    "held": (hidden(sj.Categorical(), signal="held"), "colour", {}),
    "Misclassified": (hidden(sj.Misclassified({0: [1]}, covariates="~ age")), "seen", {}),
    "Constant": (hidden({0: sj.Normal(), 1: sj.Constant(999)}), "code", {}),
    "silent state": (hidden({0: sj.Normal(), 1: None}), "quiet", {"known": "state"}),
    "MultivariateNormal": (hidden(sj.MultivariateNormal(covariates="~ age")), ["y", "z"], {}),
    "one for all columns": (hidden(sj.Normal()), ["y", "z"], {}),
    "one for each column": (hidden([sj.Normal(), sj.Poisson()]), ["y", "count"], {}),
}


def assert_identical(first, second):
    for part in ("value", "se", "lower", "upper"):
        np.testing.assert_array_equal(getattr(first, part), getattr(second, part))
    assert (first.axes, first.notes) == (second.axes, second.notes)


@pytest.mark.parametrize("case", CASES)
def test_a_loaded_fit_is_identical(case, visits, tmp_path):
    model, outcome, options = CASES[case]
    panel = sj.Panel(visits, **{"subject": "id", "time": "t", "outcome": outcome} | options)
    fit = model.fit(panel, n_starts=2)
    fit.save(tmp_path / "fit.json")
    loaded = sj.load(tmp_path / "fit.json")

    assert type(loaded.model) is type(fit.model)
    assert loaded.summary() == fit.summary()
    for name in ("status", "diagnosis", "record", "fingerprint", "loglik", "n_params"):
        assert getattr(loaded, name) == getattr(fit, name)
    assert_frame_equal(loaded.params, fit.params, check_exact=True)
    assert_frame_equal(loaded.cov, fit.cov, check_exact=True)
    at = {name: AT[name] for d in fit.model.resolved()[0].designs for name in d.variables}
    for how in ({}, {"method": "simulation", "n": 20, "seed": 3}):
        assert_identical(
            *(
                f.occupancy([1, 5], initial=f.model.states[0], covariates=at, **how)
                for f in (fit, loaded)
            )
        )
    assert loaded.model.loglik(panel) == fit.model.loglik(panel)
    assert_frame_equal(loaded.model.smooth(panel), fit.model.smooth(panel), check_exact=True)
    assert loaded.model.fit(panel).loglik == pytest.approx(fit.loglik, abs=1e-3)

    loaded.save(tmp_path / "again.json")
    assert (tmp_path / "again.json").read_text() == (tmp_path / "fit.json").read_text()


def test_the_format_covers_every_family_and_option():
    public = {x for x in vars(sj).values() if isinstance(x, type) and issubclass(x, Emission)}
    assert public - {sj.Family} == set(FAMILIES.values())
    saved = json.loads(VERSION_1.read_text())["search"]["options"]
    assert {field.name for field in fields(Options)} - {"executor"} <= saved.keys()


def reloaded(fit, folder):
    fit.save(folder / "fit.json")
    return sj.load(folder / "fit.json")


@pytest.mark.parametrize("span", [None, 4.0])
def test_a_discrete_fit_gives_its_generator_without_data(span, visits, tmp_path):
    fit = sj.DTMC(2).fit(sj.Panel(visits, "id", outcome="state", poisson_span=span))
    loaded = pickle.loads(pickle.dumps(reloaded(fit, tmp_path)))
    assert_identical(loaded.generator(), fit.generator())
    assert_identical(loaded.inspection_rate(), fit.inspection_rate())


def test_a_loaded_fit_asks_for_the_fitted_data(visits, tmp_path):
    panel = sj.Panel(visits, "id", outcome="state")
    fit = sj.DTMC(2).fit(panel)
    loaded = reloaded(fit, tmp_path)
    with pytest.raises(sj.DataError, match="data="):
        _ = loaded.data
    with pytest.raises(sj.DataError, match="not the panel that was fitted"):
        loaded.generator(poisson_span=4, data=sj.Panel(visits[8:], "id", outcome="state"))
    assert_identical(loaded.generator(poisson_span=4, data=panel), fit.generator(poisson_span=4))
    tied = sj.DTMC(2).tie("prob[0->1]", "prob[1->0]").fit(panel)
    assert sj.likelihood_ratio_test(tied, loaded) == sj.likelihood_ratio_test(tied, fit)


def test_a_penalised_fit_keeps_its_penalty_for_refitting(visits, tmp_path):
    panel = sj.Panel(visits, "id", "t", "state")
    fit = sj.CTMC(2).fit(panel, penalty=True)
    loaded = reloaded(fit, tmp_path)
    assert loaded.summary() == fit.summary()
    for how in ({"method": "profile"}, {"method": "bootstrap", "n": 5}):
        with pytest.raises(sj.DataError, match="data="):
            loaded.mean_sojourn(**how)
        assert_identical(loaded.mean_sojourn(data=panel, **how), fit.mean_sojourn(**how))


def test_an_unfinished_fit_stays_unfinished(visits, tmp_path):
    with pytest.warns(sj.FitWarning):
        fit = hidden(sj.Normal()).fit(sj.Panel(visits, "id", "t", "y"), max_iter=1)
    loaded = reloaded(fit, tmp_path)
    assert not loaded.converged
    assert "did not converge" in loaded.diagnosis[0]


def test_rival_optima_are_kept(tmp_path):
    # Two states for three levels: the middle one can join either side.
    y = np.repeat([0, 5, 10.05], 20) + np.tile([-1, 0.5, 1, -0.5], 15)
    fit = sj.HMM(sj.DTMC(2), sj.Normal()).fit(y)
    assert fit.rivals
    for (loglik, model), (expected, rival) in zip(
        reloaded(fit, tmp_path).rivals, fit.rivals, strict=True
    ):
        assert (loglik, model.values) == (expected, rival.values)


def test_a_fit_too_large_for_errors_is_saved_without_them(monkeypatch, tmp_path):
    fit = sj.DTMC(2).fit([0, 0, 1, 1, 1, 0, 0, 0, 1])
    monkeypatch.setattr(limits, "CURVATURE_PARAMETERS", 1)
    loaded = reloaded(fit, tmp_path)
    assert loaded.model.values == fit.model.values
    with pytest.raises(sj.ModelError, match="too many free parameters"):
        _ = loaded.params


class Normal(sj.Normal):
    """A user's family with the name of one of ours."""


@pytest.mark.parametrize(
    ("model", "outcome", "reason"),
    [
        (sj.CTMC.from_function(lambda a: [[0, a], [a, 0]], {"a": 1}), "state", "from_function"),
        (hidden(Normal()), "y", "your own family Normal"),
        (sj.CTMC(2, covariates="~ np.arctan(age / 50)"), "state", "np.arctan"),
    ],
)
def test_code_is_not_saved(model, outcome, reason, visits, tmp_path):
    path = tmp_path / "fit.json"
    path.write_text("earlier")
    with pytest.raises(sj.ModelError, match=reason):
        model.fit(sj.Panel(visits, "id", "t", outcome)).save(path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["earlier"]


def test_version_1_still_opens():
    fit = sj.load(VERSION_1)
    assert (fit.loglik, fit.aic) == pytest.approx((-3273.064873955621, 6580.129747911242))
    assert fit.status == {"rate[none->one]:after[6]": "fixed"}
    expected = [0.14782647066825494, 0.019673648484298308, 0.11388567874129, 0.19188247084055]
    assert fit.params.loc["lam"].tolist() == pytest.approx(expected, rel=1e-9)
    up = fit.availability(8, up=["both", "one"], covariates={"load": 1.5, "site": "south"})
    expected = [0.9573727167103676, 0.010452078286758, 0.9314847410904, 0.9737547185866]
    assert [up.value, up.se, up.lower, up.upper] == pytest.approx(expected, rel=1e-7)
    rows = {"days": [0, 2, 7], "output": [9, 4, 1], "lamp": ["quiet", "quiet", "alarm"]}
    rows |= {"load": [1, 1, 2], "site": ["north"] * 3}
    panel = sj.Panel(rows, time="days", outcome=["output", "lamp"])
    assert fit.model.loglik(panel) == pytest.approx(-10.020484829782092, rel=1e-10)


def load_text(text, folder):
    (folder / "fit.json").write_text(text)
    return sj.load(folder / "fit.json")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 2', "newer"),
        ('"version": 1', '"version": "1"', "version must be"),
        ("sojourn fit", "other", "not a fit"),
        ('"loglik":', '"loglik": NaN, "x":', "not valid JSON"),
        ('"loglik":', '"x": 1, "loglik":', "without 'x'"),
        ('"multiple": 2.0', '"multiple": 1e999', "finite"),
        ('"lam": ', '"lam": -', "lam must be positive"),
        ('"Normal"', '"os.system"', "family must be one of"),
        ("center(load)", "open('made', 'w')", "must not run code"),
        ("center(load)", "poly(load, 10**9)", "size up to"),
        ("center(load)", "bs(load, degree=1000000000)", "size up to"),
        ("center(load)", "poly(load, 999):bs(load, 999)", "more than 50,000 columns"),
        ("center(load)", "(load + site)**99", "more than 5,000 terms"),
        ("center(load)", "*".join(f"x{k}" for k in range(40)), "more than 5,000 terms"),
    ],
)
def test_a_bad_file_is_refused(old, new, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(sj.DataError, match=message):
        load_text(VERSION_1.read_text().replace(old, new), tmp_path)
    assert not (tmp_path / "made").exists()


@pytest.mark.parametrize(
    "text", ["", "[]", "a,b\n1,2", "[" * 100_000, '{"format": "sojourn f'], ids=len
)
def test_other_files_are_refused(text, tmp_path):
    with pytest.raises(sj.DataError, match="Cannot load"):
        load_text(text, tmp_path)


def places(node, path=()):
    """Every place in a document, but only the first two items of a list."""
    keys = (
        node if isinstance(node, dict) else range(len(node))[:2] if isinstance(node, list) else ()
    )
    for key in keys:
        yield (*path, key)
        yield from places(node[key], (*path, key))


def test_damage_anywhere_is_refused_or_harmless(tmp_path):
    document, refused = json.loads(VERSION_1.read_text()), 0
    for *path, key in places(document):
        for damage in (None, "x", -1, [], {}, ...):
            parent = damaged = copy.deepcopy(document)
            for step in path:
                parent = parent[step]
            parent[key] = damage
            if damage is ...:
                del parent[key]
            try:
                fit = load_text(json.dumps(damaged), tmp_path)
                fit.summary()
                fit.model.generator(covariates={"load": 1.0, "site": "north"})
            except (sj.DataError, sj.ModelError):
                refused += 1
    assert refused > 800
