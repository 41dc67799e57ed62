"""Identities that hold for every chain, on random ones with zeros, breaks and steps."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.linalg import expm

import sojourn as sj


def squares(elements):
    return st.integers(2, 5).flatmap(lambda n: arrays(float, (n, n), elements=elements))


@st.composite
def chains(draw):
    rates = draw(squares(st.just(0.0) | st.floats(1e-2, 1e2)))
    np.fill_diagonal(rates, 0)
    rates[0, 1] += 0.1
    options = {"initial": 0, "breaks": draw(st.sampled_from([[], [1.5]]))}
    if draw(st.booleans()):
        chain = sj.CTMC(rates, **options)
    else:
        weights = rates + np.eye(len(rates))
        chain = sj.DTMC(weights / weights.sum(axis=1, keepdims=True), step=0.5, **options)
    effects = [name for name in chain.parameter_names if "after" in name]
    return chain.with_values({name: draw(st.floats(-2, 2)) for name in effects})


@given(chains())
def test_transition_matrices_compose(chain):
    whole = chain.transition_matrix(1) @ chain.transition_matrix(2, since=1)
    np.testing.assert_allclose(chain.transition_matrix(3), whole, rtol=1e-10)


@given(chains(), st.floats(0, 1))
def test_a_present_value_adds_up_times_and_visits(chain, discount):
    others = chain.states[1:]
    value = chain.present_value(
        4, per_time={1: 2}, per_move={(state, 0): 5 for state in others}, discount=discount
    )
    parts = chain.time_in_state(4, discount=discount)[1], chain.visits(4, discount=discount)[0]
    np.testing.assert_allclose(value, np.dot([2, 5], parts), rtol=1e-10)
    np.testing.assert_allclose(chain.time_in_state(4).sum(), 4, rtol=1e-10)


@given(chains())
def test_failure_is_a_passage_and_the_end_of_a_remaining_life(chain):
    up, down = chain.states[:-1], chain.states[-1]
    life = chain.remaining_life([0], up=up)
    reliability = chain.reliability(2, up=up)
    assert reliability <= chain.availability(2, up=up) + 1e-12
    np.testing.assert_allclose(
        reliability, 1 - chain.passage_probability(2, to=down)[0], atol=1e-12
    )
    np.testing.assert_allclose(life.sf(2), reliability, rtol=1e-10)
    np.testing.assert_allclose(life.mean(), chain.passage_time(to=down)[0], rtol=1e-10)
    assert life.cdf(life.quantile(0.3)[0]) >= min(0.3, life.cdf(np.inf)[0]) - 1e-9


@given(squares(st.integers(0, 50)).filter(np.any))
def test_any_table_of_counts_gives_a_valid_generator(counts):
    found = sj.generator_from_counts(counts)
    assert (found.generator[~np.eye(len(counts), dtype=bool)] >= 0).all()
    np.testing.assert_allclose(found.generator.sum(axis=1), 0, atol=1e-9)
    assert (expm(found.generator)[counts > 0] > 0).all()
