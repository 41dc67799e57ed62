"""A panel on Dask gives what the same rows give in memory."""

import os
import pickle
import signal

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from pandas.testing import assert_frame_equal, assert_series_equal

import sojourn as sj
from sojourn.cluster import sample
from sojourn.cluster.likelihood import DistributedLikelihood

pytestmark = pytest.mark.usefixtures("client")

ILLNESS = {1: [2, 3], 2: [1, 3]}
COLUMNS = {"subject": "id", "time": "t", "outcome": "state"}


def visits(n=240, seed=0):
    """Rows in random order. Only two subjects have the level "a", which is the reference."""
    rng, rows = np.random.default_rng(seed), []
    steps = np.array([[0.7, 0.25, 0.05], [0.3, 0.55, 0.15]])
    for subject in range(n):
        state, t, age = 0, rng.integers(0, 40) / 4, rng.normal(60, 8)
        site = "a" if subject in (7, 150) else rng.choice(["b", "c"])
        for step in range(60 if site == "a" else 8):
            y = rng.normal(3 * state)
            rows.append((subject, t, step, state + 1, y, age, site, subject % 4 / 2))
            if state == 2:
                break
            stays = site == "a" and step < 30
            state = rng.integers(2) if stays else rng.choice(3, p=steps[state])
            t += rng.integers(1, 8) / 4
    frame = pd.DataFrame(rows, columns=["id", "t", "step", "state", "y", "age", "site", "w"])
    frame["day"] = pd.Timestamp("2020-01-01") + pd.to_timedelta(frame.t * 4, "D")
    frame["sign"] = np.where(frame.index == 500, "rare", np.where(frame.y > 1.5, "high", "low"))
    frame["dead"] = np.where((frame.state == 3) & (frame.id < 12), 3, np.nan)
    return frame.sample(frac=1, random_state=seed).reset_index(drop=True)


FRAME = visits()


def both(frame=FRAME, partitions=3, **options):
    options = COLUMNS | options
    return sj.Panel(frame, **options), sj.Panel(dd.from_pandas(frame, partitions), **options)


def assert_same_fit(here, there):
    assert there.converged == here.converged
    assert there.loglik == pytest.approx(here.loglik, abs=1e-8, rel=0)
    assert there.record == here.record
    assert there.status == here.status
    assert_frame_equal(there.params, here.params, rtol=2e-3, atol=1e-4)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    """As with large data, most subjects never come to the client."""
    monkeypatch.setattr(sample, "ROWS", 250)
    monkeypatch.setattr(sample, "_FEWEST_SUBJECTS", 10)


@pytest.fixture(scope="module")
def panels(client):
    return both(exact=[3])


def test_a_level_that_some_partitions_lack_and_subjects_spread_over_all(panels):
    here, there = panels
    sites = there.parts.ask(lambda part: set(part.covariates("site")["site"]))
    assert {"b", "c"} in sites
    model = sj.CTMC(ILLNESS, covariates={(1, 2): "~ site + age"})
    assert there.sample(model._structure).n_rows < here.n_rows / 2
    assert (there.n_subjects, there.n_rows) == (here.n_subjects, here.n_rows)
    fit = model.fit(there)
    assert_same_fit(model.fit(here), fit)
    assert fit.model.loglik(there) == pytest.approx(fit.loglik, abs=1e-9)
    assert "240 subjects" in fit.summary()


CASES = {
    "weights and the sandwich": (sj.CTMC(ILLNESS), {"weight": "w"}, {}),
    "counts": (sj.CTMC(ILLNESS), {"count": "w"}, {"covariance": "sandwich"}),
    "dates and a break": (sj.CTMC(ILLNESS, breaks=[30]), {"time": "day"}, {}),
    "counted steps": (sj.DTMC(ILLNESS), {"time": "step"}, {}),
    "a search": (sj.HMM(sj.CTMC(2), sj.Normal()), {"outcome": "y"}, {}),
    "evidence in few partitions": (
        sj.HMM(sj.CTMC(ILLNESS, initial={1: 1}), sj.Normal([0, 3, 6], 1)),
        {"outcome": "y", "known": "dead", "exact": [3]},
        {},
    ),
    "EM": (
        sj.HMM(sj.DTMC(ILLNESS, initial={1: 1}), sj.Normal([0, 3, 6], 1)).fix("sd"),
        {"outcome": "y", "time": "step", "weight": "w"},
        {"method": "em"},
    ),
}


@pytest.mark.parametrize("case", CASES)
def test_fit_equals_the_local_fit(case):
    model, options, how = CASES[case]
    assert_same_fit(*(model.fit(panel, **how) for panel in both(**options)))


def test_without_times_rows_keep_their_order_and_share_one_poisson_rate():
    here, there = both(FRAME.sort_values("t", ignore_index=True), time=None, poisson_span=9.0)
    assert there.poisson_rate == pytest.approx(here.poisson_rate)
    here, there = sj.CTMC(ILLNESS).fit(here), sj.CTMC(ILLNESS).fit(there)
    assert_same_fit(here, there)
    assert there.inspection_rate().se == pytest.approx(here.inspection_rate().se)


def test_a_category_seen_once_is_learnt():
    model = sj.HMM(sj.DTMC(1), sj.Categorical())
    assert_same_fit(*(model.fit(panel) for panel in both(outcome="sign", time="step")))


def test_plain_baum_welch_takes_the_same_steps():
    chain = sj.DTMC([[0.6, 0.4], [0.3, 0.7]], initial=[0.5, 0.5])
    model = sj.HMM(chain, sj.Normal([0, 1], 2))
    here, there = (
        model.fit(panel, method="em", max_iter=4, tol=0) for panel in both(outcome="y", time="step")
    )
    assert there.n_iter == 4
    assert there.model.values == pytest.approx(here.model.values, rel=1e-11)


def test_decoding_gives_a_dask_frame_in_the_order_of_the_input():
    model = sj.HMM(sj.CTMC({1: {2: 0.3}, 2: {1: 0.2}}, initial=[0.5, 0.5]), sj.Normal([0, 3], 2))
    frame = FRAME.set_axis(pd.Index(10 * FRAME.index, name="visit"))
    here, there = both(frame, outcome="y", weight="w")
    smoothed = model.smooth(there)
    assert smoothed.divisions == dd.from_pandas(frame, 3).divisions
    assert_frame_equal(smoothed.compute(), model.smooth(here), rtol=1e-12)
    assert_series_equal(model.viterbi(there).compute(), model.viterbi(here))
    ahead = model.forecast(there, 2.0, last=True).compute().sort_index()
    assert_frame_equal(ahead, model.forecast(here, 2.0, last=True), rtol=1e-12)


def test_parquet_with_more_partitions_than_subjects(tmp_path):
    frame = FRAME[FRAME.id < 3].assign(id=lambda rows: "p" + rows.id.astype(str))
    for number, rows in enumerate(np.array_split(np.arange(len(frame)), 5)):
        frame.iloc[rows].to_parquet(tmp_path / f"{number}.parquet", index=False)
    model = sj.CTMC({1: {2: 0.3, 3: 0.1}, 2: {1: 0.2, 3: 0.1}})
    there = sj.Panel(dd.read_parquet(tmp_path)[["id", "t", "state"]], "id", "t", "state")
    here = sj.Panel(frame, **COLUMNS)
    assert model.loglik(there) == pytest.approx(model.loglik(here), abs=1e-12)
    assert_allclose(model.filter(there).compute(), model.filter(here))


def test_errors_name_the_subject():
    frame = pd.concat([FRAME, FRAME[FRAME.id == 31][:1]], ignore_index=True)
    with pytest.raises(sj.DataError, match=r"share a time.* of partition \d \(subject 31\)"):
        sj.Panel(dd.from_pandas(frame, 2), **COLUMNS)


def test_impossible_rows_and_collinear_covariates_are_refused():
    ghost = FRAME[FRAME.state == 3][:1].assign(t=99.0, state=1)
    there = both(pd.concat([FRAME, ghost], ignore_index=True).assign(twice=lambda f: 2 * f.age))[1]
    with pytest.raises(sj.DataError, match=rf"subject {ghost.id.item()}\): no allowed moves"):
        sj.CTMC(ILLNESS).fit(there)
    with pytest.raises(sj.DataError, match="collinear: 'age', 'twice'"):
        sj.CTMC(ILLNESS, covariates="~ age + twice").fit(there)
    with pytest.raises(sj.DataError, match="Did you mean 'id'"):
        sj.Panel(dd.from_pandas(FRAME, 2), "ID", "t", "state")


def test_what_needs_the_rows_says_so(panels):
    fit = sj.CTMC(ILLNESS).fit(panels[1])
    for need in (lambda: fit.data, lambda: fit.model.remaining_life(panels[1], up=[1, 2])):
        with pytest.raises(sj.DataError, match="rows in memory"):
            need()
    with pytest.raises(AttributeError, match="rows in memory"):
        panels[1].to_frame()


def test_a_pickled_fit_reads_its_frame_again_for_the_errors(panels):
    fit = sj.CTMC(ILLNESS).fit(panels[1])
    assert_frame_equal(pickle.loads(pickle.dumps(fit)).params, fit.params, check_exact=True)


def test_partitions_stay_where_they_were_packed(panels, monkeypatch):
    score, homes = DistributedLikelihood.score, []

    def watched(self, values):
        homes.append(self._ask(lambda likelihood: (os.getpid(), id(likelihood))))
        return score(self, values)

    monkeypatch.setattr(DistributedLikelihood, "score", watched)
    sj.CTMC(ILLNESS).fit(panels[1])
    assert len(homes) > 3
    assert all(now == homes[0] for now in homes)
    assert len({process for process, _ in homes[0]} - {os.getpid()}) == 2


def test_killing_a_worker_in_the_middle_changes_nothing(client, panels, monkeypatch):
    model = sj.CTMC(ILLNESS, covariates={(1, 2): "~ age"})
    calm = model.fit(panels[1])
    score, passes, killed = DistributedLikelihood.score, [], []

    def interrupted(self, values):
        passes.append(self._ask(lambda _: os.getpid()))
        if len(passes) == 3:
            killed.append(passes[-1][0])
            assert killed[0] in client.run(os.getpid).values()
            os.kill(killed[0], signal.SIGKILL)
        return score(self, values)

    monkeypatch.setattr(DistributedLikelihood, "score", interrupted)
    shaken = model.fit(panels[1])
    assert killed[0] not in passes[-1]
    assert (shaken.loglik, shaken.model.values) == (calm.loglik, calm.model.values)
    client.wait_for_workers(2)
