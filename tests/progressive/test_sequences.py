from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import sojourn as sj
from reference import progressive as oracle
from sojourn import progressive as pg

ones = st.lists(st.sampled_from([0, 1]), max_size=40)
twos = st.lists(st.sampled_from([0, 2]), max_size=40)
sequences = st.lists(st.builds(lambda a, b: [1, *a, *b], ones, twos), min_size=1, max_size=8)


def rows(found):
    return list(found.to_frame().itertuples(index=False, name=None))


@given(sequences)
def test_blocks_match_the_oracle_in_every_form(data):
    lengths = [len(sequence) for sequence in data]
    padded = np.array([s + [-1] * (max(lengths) - len(s)) for s in data])
    forms = [
        pg.blocks(data),
        pg.blocks(padded),
        pg.blocks(np.asfortranarray(padded.astype(np.int8))),
        pg.blocks(np.where(padded < 0, np.nan, padded)),
        pg.blocks(np.ma.masked_less(padded, 0)),
        pg.blocks(pd.DataFrame(padded)),
        pg.blocks(np.maximum(padded, 0), lengths=lengths),
        pg.blocks(np.concatenate(data), lengths=lengths),
        pg.blocks(sj.Panel.from_arrays(data)),
        pg.blocks(sj.Panel.from_arrays(data, missing=[0])),
    ]
    for found in forms:
        assert rows(found) == oracle.blocks(data)[0]


@pytest.mark.parametrize("dtype", [np.int8, np.int64, float])
@given(st.lists(st.tuples(st.integers(0, 69), st.integers(-2, 3)), max_size=2), ones, twos)
def test_a_padded_array_is_refused_exactly_when_its_list_is(dtype, changes, ones, twos):
    row = np.array([1, *ones, *twos, *[-1] * 70][:70], dtype)
    for place, look in changes:
        row[place] = look

    def outcome(data):
        try:
            return rows(pg.blocks(data))
        except sj.DataError as error:
            return str(error)

    assert outcome(row[None]) == outcome([row.tolist()])


@pytest.mark.parametrize("stray", [257, 255, 1.5, np.inf])
def test_a_value_that_does_not_fit_a_byte_is_refused(stray):
    with pytest.raises(sj.DataError, match=f"subject 1 .*look 2 is {stray}"):
        pg.blocks(np.array([[1, 2], [1, stray]]))


def test_very_long_sequences():
    data = [[1] * ones + [0] * 5000 + [2] for ones in (1, 4097, 4097, 8193)]
    assert rows(pg.blocks(data)) == oracle.blocks(data)[0]


@given(st.lists(st.tuples(st.integers(1, 4), st.booleans()), min_size=1, max_size=12))
def test_reconstruction_matches_the_oracle(looks):
    sequence = [state * seen for state, seen in sorted(looks, key=lambda look: look[0])]
    filled = pg.reconstruct([[1, 4], sequence], states=4)[1]
    assert filled.tolist() == oracle.reconstruct(sequence, 4)


@pytest.mark.parametrize("read", [pg.blocks, pg.reconstruct])
@pytest.mark.parametrize(
    ("sequence", "problem"),
    [
        ([1, 2, 0, 1], "look 4 is a 1 after a 2"),
        ([1, 2, *[0] * 30, 1], "look 33 is a 1 after a 2"),
        ([1, 3], "look 2 is 3"),
        ([1, 257], "look 2 is 257"),
        ([1, 1.5], "look 2 is 1.5"),
        ([1, -1, 2], "look 2 is -1"),
        ([1, np.nan, 2], "look 2 is nan"),
        ([], "empty"),
    ],
)
def test_impossible_sequences_name_the_subject(read, sequence, problem):
    with pytest.raises(sj.DataError, match=f"subject 1 .*{problem}"):
        read([[1, 2], sequence, [1]])


def test_a_panel_names_its_own_subjects():
    table = {"id": ["ann", "ann", "bo", "bo"], "t": [0, 1, 0, 1], "y": [1, 2, 0, 2]}
    with pytest.raises(sj.DataError, match=r"subject bo .*first look"):
        pg.blocks(sj.Panel(table, "id", "t", "y"))
    with pytest.raises(sj.DataError, match="equally spaced"):
        pg.blocks(sj.Panel(table | {"t": [0, 1, 0, 2]}, "id", "t", "y"))


def test_simulated_sequences_follow_their_exact_law():
    n, law = 200_000, oracle.sequence_law(0.7, 0.2, 0.6, 5)
    simulated = pg.TwoState(0.7, (0.2, 0.6), 5).simulate(n, seed=1)
    counts = Counter(map(tuple, simulated.to_array().tolist()))
    assert stats.chisquare([counts[s] for s in law], [n * law[s] for s in law]).pvalue > 1e-3


@pytest.mark.parametrize("censoring", [None, 40, stats.poisson(70, loc=1)])
@pytest.mark.parametrize("q", [0.6, (0.5, 0.9)])
def test_simulated_blocks_have_the_right_means(q, censoring):
    model, n = pg.TwoState(0.95, q, censoring), 100_000
    found = pg.blocks(model.simulate(n, seed=2))
    assert abs(found.l1.mean() - model.l1.mean()) < 4 * model.l1.std() / n**0.5
    assert abs(found.l0.mean() - model.l0.mean()) < 4 * model.l0.std() / n**0.5
    assert found.absorbed.all() == (censoring is None)


def test_simulation_at_the_edges():
    assert pg.TwoState(0, 0).simulate(2).to_array().tolist() == [[1, 2], [1, 2]]
    assert [s.tolist() for s in pg.TwoState(1, 0, [1, 3]).simulate(2)[:2]] == [[1], [1, 1, 1]]
    with pytest.raises(sj.ModelError, match="limit"):
        pg.TwoState(1 - 1e-12, 0.5).simulate(100)


def test_threads_do_not_change_a_simulation():
    model = pg.TwoState(0.7, 0.3, 10)
    sj.set_threads(1)
    alone = model.simulate(100_000, seed=3).looks
    sj.set_threads(None)
    assert np.array_equal(alone, model.simulate(100_000, seed=3).looks)
    assert not np.array_equal(alone, model.simulate(100_000, seed=4).looks)
