"""A reliability curve of 1,000 points with its band, against a loop of SciPy's `expm`.

The loop is charged only 1,000 calls for each parameter, which is what one-sided differences need.
"""

import timeit

import numpy as np
from scipy.linalg import expm

import sojourn as sj

TIMES = np.linspace(0, 5, 1_000)
GENERATORS = {
    "2 states": [[-1, 1], [2, -2]],
    "4 states": [[-6, 4, 1, 1], [3, -5, 1, 1], [1, 2, -5, 2], [0, 2, 2, -4]],
    "10 states": 2 * np.eye(10, k=1) + np.eye(10, k=-1),
}


def compare(name: str, generator: np.ndarray) -> None:
    chain = sj.CTMC(generator, initial={0: 1})
    fit = chain.fit(chain.sample(0.1 * np.arange(200), n=200, seed=1))
    up = list(range(len(generator) // 2))
    block = fit.model.generator()[np.ix_(up, up)]

    def loop() -> list[float]:
        return [expm(block * t)[0].sum() for t in TIMES]

    def bare_calls() -> None:
        for t in TIMES:
            expm(block * t)

    np.testing.assert_allclose(fit.reliability(TIMES, up=up).value, loop(), rtol=1e-9)
    ours = min(timeit.repeat(lambda: fit.reliability(TIMES, up=up), number=1, repeat=20))
    theirs = fit.n_params * min(timeit.repeat(bare_calls, number=1, repeat=20))
    print(
        f"{name}, {fit.n_params} parameters: {1e3 * ours:.2f} ms against {1e3 * theirs:.1f} ms, "
        f"{theirs / ours:.1f} times faster"
    )


if __name__ == "__main__":
    for name, generator in GENERATORS.items():
        compare(name, np.array(generator, dtype=float))
