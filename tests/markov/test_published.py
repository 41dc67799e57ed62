"""Generators from published matrices and counts."""

import io

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.linalg import expm

import sojourn as sj

GENERATOR = np.array([[-0.6, 0.4, 0.2], [0.3, -0.3, 0], [0, 0, 0]])


def assert_valid(generator):
    assert (generator - np.diag(np.diag(generator)) >= 0).all()
    np.testing.assert_allclose(generator.sum(axis=1), 0, atol=1e-12)


def assert_no_better_neighbour(generator, loss):
    for i, j in np.argwhere(~np.eye(len(generator), dtype=bool)):
        for change in (1e-6, -1e-6):
            if generator[i, j] + change >= 0 and generator[i].any():
                moved = generator.copy()
                moved[i, j] += change
                moved[i, i] -= change
                assert loss(expm(moved)) >= loss(expm(generator)) - 1e-14


def test_a_valid_logarithm_is_returned_as_it_is():
    found = sj.generator_from_matrix(expm(2 * GENERATOR), t=2)
    assert found.method == "logarithm"
    assert found.distance < 1e-14
    np.testing.assert_allclose(found, GENERATOR, atol=1e-14)
    assert_valid(found.generator)


def test_the_rating_matrix_gets_the_nearest_generator(shared):
    long = pd.read_csv(shared / "data/sp_jlt_matrix.csv")
    found = sj.generator_from_matrix(long)
    assert (found.method, found.states[0], found.states[-1]) == ("nearest", "AAA", "D")
    assert_valid(found.generator)
    matrix = long["probability"].to_numpy().reshape(8, 8)
    matrix = matrix / matrix.sum(axis=1, keepdims=True)
    assert found.distance == pytest.approx(np.linalg.norm(expm(found.generator) - matrix))
    assert found.distance < 1e-3
    assert_no_better_neighbour(found.generator, lambda fitted: np.sum((fitted - matrix) ** 2))


def test_the_rating_counts_get_the_most_likely_generator(shared):
    long = pd.read_csv(shared / "data/sp_2000_counts.csv")
    found = sj.generator_from_counts(long)
    assert found.method == "maximum likelihood"
    assert_valid(found.generator)
    assert not found.generator[-1].any()
    counts = long["count"].to_numpy().reshape(8, 8)
    seen = counts > 0
    assert_no_better_neighbour(found.generator, lambda p: -counts[seen] @ np.log(p[seen]))


@pytest.mark.parametrize(
    "matrix", [[[0, 1], [1, 0]], [[0.5, 0.5], [0.5, 0.5]], np.roll(np.eye(3), 1, axis=1)]
)
@pytest.mark.parametrize("estimator", [sj.generator_from_matrix, sj.generator_from_counts])
def test_matrices_without_a_logarithm_still_give_a_generator(matrix, estimator):
    found = estimator(matrix)
    assert_valid(found.generator)
    assert found.distance == pytest.approx(np.linalg.norm(expm(found.generator) - matrix), abs=1e-9)


def test_tables_are_matched_by_label():
    wide = pd.DataFrame(expm(GENERATOR), index=list("abd"), columns=list("abd"))
    shuffled = wide.loc[["b", "a"], ["d", "a", "b"]]
    for table in (shuffled, wide.stack().reset_index()):
        found = sj.generator_from_matrix(table, states=list("abd"))
        np.testing.assert_allclose(found.to_frame(), GENERATOR, atol=1e-14)


def saved(frame, index=True, **options):
    return pd.read_csv(io.StringIO(frame.to_csv(index=index)), **options)


def as_long(wide):
    return wide.stack().reset_index().set_axis(["From", "To", "p"], axis=1)


FORMS = {
    "labels in the first column": saved,
    "labels in the index": lambda wide: saved(wide, index_col=0),
    "no absorbing row": lambda wide: saved(wide[:2]),
    "long": lambda wide: saved(as_long(wide).set_axis(list("xyz"), axis=1), index=False),
    "long, in another order": lambda wide: as_long(wide)[["p", "To", "From"]],
    "polars": lambda wide: pl.from_pandas(as_long(wide)),
    "dict of dicts": lambda wide: wide.to_dict("index"),
}


@pytest.mark.parametrize("states", [(0, 1, 2), (3, 2, 1), ("A", "B", "D")], ids=str)
@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_a_table_gives_the_same_generator(form, states):
    found = sj.generator_from_matrix(FORMS[form](pd.DataFrame(expm(GENERATOR), states, states)))
    assert found.states == states
    np.testing.assert_allclose(found, GENERATOR, atol=1e-12)


def test_rows_without_labels_follow_the_columns():
    found = sj.generator_from_matrix(pd.DataFrame(expm(GENERATOR), columns=list("abd")))
    assert found.states == tuple("abd")
    np.testing.assert_allclose(found, GENERATOR, atol=1e-14)


def test_rounded_rows_are_rescaled():
    found = sj.generator_from_matrix(expm(GENERATOR) * [[0.9998], [1.0003], [1]])
    np.testing.assert_allclose(found, GENERATOR, atol=1e-12)


@pytest.mark.parametrize(
    ("matrix", "message"),
    [
        (expm(GENERATOR).T, "transpose"),
        (100 * expm(GENERATOR), "percentages"),
        ([[1, 0, 0], [0, 1, 0]], "square"),
        ([[1, np.nan], [0, 1]], "0 -> 1"),
        (pd.DataFrame([["a", "a", 0.5], ["a", "a", 0.5]], columns=list("xyz")), "twice"),
        (pd.DataFrame(expm(GENERATOR), columns=list("abd")).iloc[:, :2], "Give a table"),
        (pd.DataFrame(expm(GENERATOR)[:2].T, list("abd"), list("ab")), "transpose"),
        (expm(GENERATOR / 50).T, "transpose"),
        (pd.DataFrame([[1, 0, 0], [0, 1, 0], [0, 0, 1]], columns=list("abd")), "named from, to"),
        ({"from": ["a", None], "to": ["a", "a"], "p": [1, 1]}, "blank state"),
        (pd.DataFrame(), "empty"),
    ],
)
def test_bad_tables_are_refused(matrix, message):
    with pytest.raises(sj.DataError, match=message):
        sj.generator_from_matrix(matrix)
