"""Small studies for the tests of fitting, simulated without the library."""

import numpy as np
import pandas as pd

import sojourn as sj

TWO_NORMALS = sj.HMM(sj.DTMC(2), sj.Normal())


def signal(n=300, seed=1):
    """Two states with means 0 and 3, which swap with a chance of 0.1."""
    rng = np.random.default_rng(seed)
    return 3 * (np.cumsum(rng.random(n) < 0.1) % 2) + rng.normal(size=n)


def visits(n=150, looks=8, seed=0):
    """Two states `s` at irregular times, with rates 0.3 exp(x / 2) and 0.4, and a signal `y`."""
    rng = np.random.default_rng(seed)
    x, gaps = rng.normal(size=n), rng.exponential(size=(n, looks))
    states, up, down = np.zeros((n, looks), dtype=int), 0.3 * np.exp(x / 2), 0.4
    for k in range(1, looks):
        leaving = np.where(states[:, k - 1], down, up)
        changes = rng.random(n) < leaving / (up + down) * -np.expm1(-(up + down) * gaps[:, k])
        states[:, k] = states[:, k - 1] ^ changes
    frame = pd.DataFrame({"id": np.arange(n).repeat(looks), "t": gaps.cumsum(axis=1).ravel()})
    frame = frame.assign(s=states.ravel(), x=x.repeat(looks))
    return frame.assign(y=10 + 3 * frame.s + frame.x / 2 + rng.normal(size=n * looks))


def panel_of(frame, outcome="s", **options):
    return sj.Panel(frame, "id", "t", outcome, **options)
