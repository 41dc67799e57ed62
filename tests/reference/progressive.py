"""The two-state progressive chain with missed looks, in plain Python and from its definition."""

import random
from collections import Counter, defaultdict
from itertools import product


def simulate(p, q, follow_up, seed=0):
    """A sequence for each number of looks in `follow_up`. None means up to the first 2 seen."""
    rng = random.Random(seed)
    sequences = []
    for looks in follow_up:
        state, sequence = 1, [1]
        while sequence[-1] != 2 if looks is None else len(sequence) < looks:
            if state == 1 and rng.random() >= p:
                state = 2
            sequence.append(0 if rng.random() < q else state)
        sequences.append(sequence)
    return sequences


def reconstruct(sequence, states=2):
    """A missed look is forced if the states seen before and after it leave only one."""
    filled = []
    for look, seen in enumerate(sequence):
        lowest = max([1, *sequence[:look]])
        highest = min([states, *filter(None, sequence[look:])])
        filled.append(seen or (lowest if lowest == highest else 0))
    return filled


def block(sequence):
    """(L1, L0, missed looks, all looks, whether state 2 was seen)."""
    l1, l0, missed, absorbed = 0, 0, 0, False
    for look, seen in enumerate(sequence, 1):
        if seen == 0:
            missed += 1
            l0 += not absorbed
        elif seen == 2:
            absorbed = True
        elif seen == 1 and not absorbed:
            l1, l0 = look, 0
        else:
            raise ValueError(f"impossible sequence: {sequence}")
    return l1, l0, missed, len(sequence), absorbed


def blocks(sequences):
    """Each subject's block, and how often each block occurs."""
    found = [block(sequence) for sequence in sequences]
    return found, Counter(found)


def sequence_law(p, q1, q2, looks):
    """The probability of each sequence, from every path and every pattern of misses."""
    law = defaultdict(int)
    for ones in range(1, looks + 1):
        path = [1] * ones + [2] * (looks - ones)
        for misses in product([False, True], repeat=looks - 1):
            chance, sequence = p ** (ones - 1) * (1 - p if ones < looks else 1), [1]
            for state, missed in zip(path[1:], misses, strict=True):
                q = q1 if state == 1 else q2
                chance *= q if missed else 1 - q
                sequence.append(0 if missed else state)
            law[tuple(sequence)] += chance
    return law


def block_laws(p, q1, q2, follow_up):
    """The laws of L1 and L0, as lists by length. `follow_up` maps numbers of looks to chances."""
    l1, l0 = [0] * (max(follow_up) + 1), [0] * (max(follow_up) + 1)
    for looks, weight in follow_up.items():
        for sequence, chance in sequence_law(p, q1, q2, looks).items():
            filled = reconstruct(sequence)
            l1[filled.count(1)] += weight * chance
            l0[filled.count(0)] += weight * chance
    return l1, l0
