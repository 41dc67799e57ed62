"""An illness-death study, simulated without the library, in which the ill drop out sooner."""

import numpy as np
import pandas as pd

import sojourn as sj

RATES = {1: {2: 0.3, 3: 0.05}, 2: {1: 0.15, 3: 0.35}}
MOVES = {1: [2, 3], 2: [1, 3]}


def cohort(n, seed, exact=True, hidden=False, visits=8):
    """After a visit whose outcome looks bad, the next comes sooner, or the subject leaves."""
    rng = np.random.default_rng(seed)
    ids, time, state, parts = np.arange(n), np.zeros(n), np.ones(n, dtype=int), []
    for _ in range(visits + 1):
        y = np.where(state == 3, 99, rng.normal(2.0 * (state - 1))) if hidden else state
        parts.append(pd.DataFrame({"id": ids, "time": time, "y": y}))
        bad = y > 1
        stays = (state != 3) & (rng.random(len(ids)) > np.where(bad, 0.3, 0.05))
        ids, time, state, bad = ids[stays], time[stays], state[stays], bad[stays]
        visit = time + np.where(bad, 1.0, 1.5) * rng.uniform(0.5, 1.5, len(ids))
        moving = np.ones(len(ids), dtype=bool)
        while moving.any():
            other, death = np.where(state == 1, 0.3, 0.15), np.where(state == 1, 0.05, 0.35)
            jump = time + rng.exponential(1 / (other + death))
            moving &= jump < visit
            target = np.where(rng.random(len(ids)) * (other + death) < death, 3, 3 - state)
            time, state = np.where(moving, jump, time), np.where(moving, target, state)
            moving &= state != 3
        time = np.where((state == 3) & exact, time, visit)
    return pd.concat(parts, ignore_index=True)


def panel_of(table, exact=True, **options):
    return sj.Panel(table, "id", "time", "y", exact=[3] if exact else False, **options)


def lifetimes(spans, failed, options=None, **columns):
    """Units watched from state 0 until they fail into state 1, or until their span ends."""
    units = pd.DataFrame({"id": range(len(spans)), **columns})
    ends = units.assign(time=spans, y=np.asarray(failed, dtype=int))
    table = pd.concat([units.assign(time=0.0, y=0), ends], ignore_index=True)
    return sj.Panel(table, "id", "time", "y", exact=True, **options or {})
