from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sojourn as sj
from sojourn import _core


@pytest.mark.parametrize("states", [3, 9])
@given(st.lists(st.lists(st.integers(-1, 2), max_size=12), min_size=1, max_size=6), st.booleans())
def test_counts_match_a_plain_loop(states, sequences, weighted):
    sequences = [*sequences, sequences[0] * 100, [states - 1] * 500]
    weights = 0.5 + np.arange(len(sequences)) if weighted else None
    expected = np.zeros((states, states))
    for subject, sequence in enumerate(sequences):
        for start, end in pairwise(sequence):
            if start >= 0 and end >= 0:
                expected[start, end] += weights[subject] if weighted else 1
    codes = np.array([code for sequence in sequences for code in sequence], np.int32)
    offsets = np.cumsum([0, *map(len, sequences)])
    np.testing.assert_array_equal(
        _core.count_transitions(codes, offsets, states, weights), expected
    )


@pytest.mark.parametrize(("codes", "offsets"), [([0, 3], [0, 2]), ([0, -2], [0, 2]), ([0], [0, 2])])
def test_counts_refuse_what_is_out_of_range(codes, offsets):
    with pytest.raises(sj.DataError):
        _core.count_transitions(np.array(codes, np.int32), np.array(offsets), 3, None)
