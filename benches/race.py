"""One operation on one workload: sojourn against the fastest peer, at the same answer."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np
from peers import ITERATIONS, PEERS, Numba, Peer, Sojourn
from timing import figure, ratio, seconds, side_by_side
from workloads import Workload

from sojourn import _core

OPERATIONS = {
    "loglik": "Log-likelihood",
    "baum_welch": "Baum-Welch",
    "viterbi": "Viterbi",
    "smooth": "Smoothing",
}
LEVELS = [level for level in _core.simd_levels() if level in ("avx512", "avx2")] or [
    _core.simd_levels()[0]
]
"""The best instruction set, and AVX2 as well where that is AVX-512."""
_CONTENDING = 1.5
"""A peer runs the whole workload if its trial took at most so many times the quickest whole run."""


class Result(NamedTuple):
    ours: dict[str, float]
    """Nanoseconds a row, by SIMD level."""
    peers: dict[str, float]
    """The same by peer; from its trial if it did not contend."""
    fastest: str

    def speedup(self, level: str = LEVELS[0]) -> float:
        return self.peers[self.fastest] / self.ours[level]

    def __str__(self) -> str:
        peer = "" if self.fastest == Numba.name else f", {self.fastest}"
        return f"**{ratio(self.speedup())}** ({figure(self.ours[LEVELS[0]])}{peer})"


def job(library: object, operation: str, iterations: int = ITERATIONS) -> Callable[[], np.ndarray]:
    method = getattr(library, operation)
    return partial(method, iterations) if operation == "baum_welch" else method


def require_agreement(
    operation: str, ours: np.ndarray, theirs: np.ndarray, peer: type[Peer]
) -> None:
    if operation == "viterbi":
        # Paths that tie may differ.
        assert np.mean(ours != theirs) < 0.01, f"{peer.name} finds another path"
    else:
        np.testing.assert_allclose(ours, theirs, rtol=1e-9, atol=peer.tolerance, err_msg=peer.name)


def race(work: Workload, operation: str) -> Result:
    def per_row(took: float, rows: int, iterations: int = ITERATIONS) -> float:
        return 1e9 * took / rows / (iterations if operation == "baum_welch" else 1)

    def checked(peer: type, part: Workload, iterations: int) -> Callable[[], np.ndarray]:
        ours, theirs = (job(each(part), operation, iterations) for each in (Sojourn, peer))
        require_agreement(operation, ours(), theirs(), peer)
        return theirs

    trials = {}
    for peer in PEERS:
        if hasattr(peer, operation) and peer.can_run(work):
            part, iterations = work.head(peer.trial_rows), peer.trial_iterations
            took = side_by_side({peer: checked(peer, part, iterations)}, rounds=2)[peer]
            trials[peer] = per_row(took, len(part.y), iterations)

    run = job(Sojourn(work), operation)

    def at_level(level: str) -> None:
        _core.set_simd_level(level)
        run()

    contenders, quickest = {}, math.inf
    for peer in sorted(trials, key=trials.get):
        if trials[peer] <= _CONTENDING * quickest:
            contenders[peer.name] = theirs = checked(peer, work, ITERATIONS)
            quickest = min(quickest, per_row(seconds(theirs), len(work.y)))
    jobs = {level: partial(at_level, level) for level in LEVELS[::-1]} | contenders
    times = side_by_side(jobs, rounds=30, budget=3.5)
    times = {name: per_row(took, len(work.y)) for name, took in times.items()}
    return Result(
        {level: times[level] for level in LEVELS},
        {peer.name: times.get(peer.name, took) for peer, took in trials.items()},
        min(contenders, key=times.get),
    )
