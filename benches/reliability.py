"""A reliability curve with its band, against a loop of SciPy's `expm`."""

import numpy as np
from scipy.linalg import expm
from timing import figure, print_table, ratio, side_by_side

import sojourn as sj

TIMES = np.linspace(0, 5, 1_000)
FAILURE, REPAIR = sj.Rate("failure"), sj.Rate("repair")
TWO_UNITS = {0: {1: 2 * FAILURE}, 1: {0: REPAIR, 2: FAILURE}, 2: {1: 2 * REPAIR}}
CHAINS = [
    sj.CTMC([[-1, 1], [2, -2]]),
    sj.CTMC(TWO_UNITS).with_values({"failure": 1, "repair": 2}),
    sj.CTMC([[-6, 4, 1, 1], [3, -5, 1, 1], [1, 2, -5, 2], [0, 2, 2, -4]]),
    sj.CTMC(2 * np.eye(10, k=1) + np.eye(10, k=-1)),
]


def compare(chain: sj.CTMC) -> list[object]:
    fit = chain.fit(chain.sample(0.1 * np.arange(200), n=200, seed=1))
    up = list(range((len(chain.states) + 1) // 2))
    block = fit.model.generator()[np.ix_(up, up)]

    def curve() -> sj.Estimate:
        return fit.reliability(TIMES, up=up, initial=0)

    def loop() -> list[np.ndarray]:
        return [expm(block * t) for t in TIMES]

    np.testing.assert_allclose(curve().value, np.array(loop())[:, 0].sum(axis=1), rtol=1e-9)
    best = side_by_side({"ours": curve, "loop": loop}, rounds=20)
    ours, theirs = best["ours"], fit.n_params * best["loop"]
    times = [figure(1e3 * ours), figure(1e3 * theirs)]
    return [len(chain.states), fit.n_params, *times, ratio(theirs / ours)]


if __name__ == "__main__":
    sj.set_threads(1)
    print(
        "A fit's reliability at 1,000 times with its 95% band, against 1,000 calls of "
        "`scipy.linalg.expm` for each parameter, which is the least that one-sided differences "
        "need. The calls take only the block of the up states, half of all; with one up state, "
        "SciPy only takes the exponential of a number.\n"
    )
    header = ["States", "Parameters", "sojourn (ms)", "Loop of `expm` (ms)", "Speed-up"]
    print_table(header, [compare(chain) for chain in CHAINS])
