"""Studies of the generator estimators, run small by the tests and in full by benches/."""

import numpy as np
from scipy.linalg import expm

import sojourn as sj

GENERATOR = np.array([[-6.0, 4, 1, 1], [3, -5, 1, 1], [1, 2, -5, 2], [0, 2, 2, -4]])
PAIR = np.array([[-1.0, 1], [2, -2]])
RATE = 8
LIMIT_OF_EQUATION_8 = RATE * (RATE * np.linalg.inv(RATE * np.eye(4) - GENERATOR) - np.eye(4))


def without_times(panel, span):
    (outcome,) = panel.outcomes
    return sj.Panel.from_arrays(panel.to_frame()[outcome].to_numpy(), poisson_span=span)


def long_run(looks, hidden, timed):
    """The paper's four states at Poisson looks: by name, each estimate and its limit."""

    def seen(chain):
        return sj.HMM(chain, sj.Categorical(probs=0.05 + 0.8 * np.eye(4))) if hidden else chain

    span = looks / RATE
    panel = seen(sj.CTMC(GENERATOR, initial=0)).simulate(1, until=span, seed=1).observe(rate=RATE)
    continuous = seen(sj.CTMC(1 - np.eye(4)))
    if timed:
        return {"times recorded": (continuous.fit(panel).generator(), GENERATOR)}
    panel = without_times(panel, span)
    discrete = seen(sj.DTMC(0.1 + 0.6 * np.eye(4))).fit(panel)
    return {
        "span only": (continuous.fit(panel).generator(), GENERATOR),
        "resolvent": (discrete.generator(), GENERATOR),
        "uniformized": (discrete.generator(method="uniformized"), LIMIT_OF_EQUATION_8),
    }


def standard_errors_off(estimate, truth):
    """The largest error in standard errors. A rate of 0 on the boundary has neither."""
    return np.max(abs(estimate.value - truth) / np.maximum(estimate.se, 1e-6))


def one_replicate(seed, span=150):
    """Two states, each estimator under its own assumption: by name, the estimate and the truth."""
    rng = np.random.default_rng(seed)
    timed = sj.CTMC(PAIR, initial=0).simulate(1, until=span, seed=rng).observe(rate=6)
    untimed = without_times(timed, span)
    recorded, continuous = sj.CTMC(2).fit(timed), sj.CTMC(2).fit(untimed)
    discrete = sj.DTMC(2).fit(untimed)
    # Nearly every look in the second state is a jump, so the error in the rate of looks counts.
    jumping = sj.DTMC(np.eye(2) + PAIR / 2.2).sample(1 + rng.poisson(2.2 * span), seed=rng)
    uniformized = sj.DTMC(2).fit(jumping).generator(poisson_span=span, method="uniformized")
    matrix = expm(0.2 * PAIR)
    regular = sj.DTMC(2).fit(sj.DTMC(matrix).sample(1_000, seed=rng))
    t = np.array([0.5, 2])
    return {
        "times recorded": (recorded.generator(), PAIR),
        "span only": (continuous.generator(), PAIR),
        "resolvent": (discrete.generator(), PAIR),
        "uniformized": (uniformized, PAIR),
        "logarithm": (regular.generator(), 0.2 * PAIR),
        "euler": (regular.generator(method="euler"), matrix - np.eye(2)),
        "rate of looks": (discrete.inspection_rate(), 6),
        "R(t), times recorded": (recorded.reliability(t, up=0, initial=0), np.exp(-t)),
        "R(t), span only": (continuous.reliability(t, up=0, initial=0), np.exp(-t)),
    }


def coverage(replicates):
    """By name, how often the 95% interval of each element held the truth."""
    held = {}
    for seed in range(replicates):
        for name, (estimate, truth) in one_replicate(seed).items():
            held.setdefault(name, []).append((estimate.lower <= truth) & (truth <= estimate.upper))
    return {name: np.mean(hits, axis=0) for name, hits in held.items()}
