import numpy as np
import pandas as pd
import pytest
from scipy import stats

import sojourn as sj
from check_cases import MOVES, cohort, panel_of

TRUTH = sj.DTMC([[0.8, 0.2], [0.3, 0.7]], initial=[0.7, 0.3])
SEQUENCES = np.random.default_rng(0).integers(2, size=(8, 6)).tolist()
FREE = sj.DTMC(2)
TIED = FREE.tie("prob[0->1]", "prob[1->0]")


def counts(sequences):
    table = np.zeros((2, 2))
    for y in sequences:
        np.add.at(table, (y[:-1], y[1:]), 1)
    return table


def left_out(k, tied):
    seen = counts(SEQUENCES[:k] + SEQUENCES[k + 1 :]) + 0.5
    seen = seen + seen[::-1, ::-1] if tied else seen
    return (counts([SEQUENCES[k]]) * np.log(seen / seen.sum(axis=1, keepdims=True))).sum()


def test_leaving_out_each_subject_gives_the_closed_form():
    table = sj.compare({"free": FREE, "tied": TIED}, SEQUENCES, folds=8)
    scores = np.array([[left_out(k, tied) for k in range(8)] for tied in (False, True)])
    np.testing.assert_allclose(table.cv_loglik, scores.sum(axis=1), atol=2e-3)
    error = np.std(scores[0] - scores[1], ddof=1) * 8**0.5
    np.testing.assert_allclose(sorted(table.cv_se), [0, error], atol=2e-3)
    np.testing.assert_allclose(table.aic, 2 * np.array([2, 1]) - 2 * table.loglik)
    np.testing.assert_allclose(table.bic, np.log(40) * np.array([2, 1]) - 2 * table.loglik)


def test_every_criterion_finds_the_number_of_states():
    panel = sj.HMM(TRUTH, sj.Normal([0, 3], 1)).sample(np.arange(10), n=60, seed=4)
    table = sj.compare({k: sj.HMM(sj.DTMC(k), sj.Normal()) for k in (1, 2, 3)}, panel)
    assert table.aic.idxmin() == table.bic.idxmin() == table.cv_loglik.idxmax() == 2
    assert table.sound.all()


@pytest.mark.parametrize("copies", [1, 3])
def test_a_chain_seen_directly_ties_with_the_hidden_model_that_makes_no_errors(copies):
    rows = {"y": np.ravel(SEQUENCES), "id": np.arange(48) // 6, "n": np.full(48, copies)}
    panel = sj.Panel(rows, "id", outcome="y", count="n")
    faultless = sj.HMM(FREE, {0: sj.Constant(0), 1: sj.Constant(1)})
    table = sj.compare([FREE, faultless], panel, folds=4)
    np.testing.assert_allclose(*table.to_numpy(float), atol=2e-3)
    tests = [sj.likelihood_ratio_test(TIED.fit(panel), m.fit(panel)) for m in (FREE, faultless)]
    assert tests[0] == pytest.approx(tests[1], abs=1e-5)


def test_the_likelihood_ratio_is_that_of_a_table_of_counts():
    seen = counts(SEQUENCES)
    table = [seen[0], seen[1, ::-1]]
    expected = stats.chi2_contingency(table, correction=False, lambda_="log-likelihood")
    test = sj.likelihood_ratio_test(FREE.fit(SEQUENCES), TIED.fit(SEQUENCES))
    assert test == pytest.approx((expected.statistic, 1, expected.pvalue), abs=1e-5)
    np.testing.assert_array_equal(FREE.fit(SEQUENCES).data.transitions(), seen)


def test_each_subjects_loglik_is_that_of_its_rows_alone():
    table = cohort(20, seed=1).assign(id=lambda t: "s" + t["id"].astype(str))
    fit = sj.CTMC(MOVES).fit(panel_of(table.sample(frac=1, random_state=0)))
    alone = {name: fit.model.loglik(panel_of(rows)) for name, rows in table.groupby("id")}
    assert fit.subject_logliks().to_dict() == pytest.approx(alone)
    with pytest.raises(sj.ModelError, match=r"[Ff]it"):
        FREE.subject_logliks(SEQUENCES)


def test_fractional_counts_and_lone_sequences_get_no_folds_by_default():
    rows = pd.DataFrame({"y": np.ravel(SEQUENCES), "id": np.arange(48) // 6, "n": 1.5})
    for data in (SEQUENCES[0], sj.Panel(rows, "id", outcome="y", count="n")):
        assert "cv_loglik" not in sj.compare([FREE, TIED], data)


def test_refusals():
    with pytest.raises(sj.DataError, match="different rows"):
        sj.compare([FREE.fit(SEQUENCES), FREE.fit(SEQUENCES[::-1][:7])])
    with pytest.raises(sj.DataError, match="data="):
        sj.compare([FREE, TIED])
    with pytest.raises(sj.DataError, match="cannot make 9 folds"):
        sj.compare([FREE], SEQUENCES, folds=9)
    with pytest.raises(sj.ModelError, match="list or a dict"):
        sj.compare(FREE, SEQUENCES)
