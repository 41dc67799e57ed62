"""How often each kind of 95% interval holds the truth, in small studies of few events."""

import warnings

import numpy as np

import sojourn as sj

STUDIES = 200
REPLICATES = 119
"""The 3rd and the 117th of these enclose 95%."""
TRUTH = sj.CTMC({"well": {"ill": 0.2}, "ill": {"well": 0.4}}, initial="well")
METHODS = ("delta", "profile", "bootstrap", "parametric")


def recovery_time(model: sj.Model) -> float:
    return float(model.mean_sojourn()[1])


def misses(seed: int) -> list[tuple[bool, bool]]:
    """For each method, whether the interval lies above the truth, and whether below."""
    fit, found = TRUTH.fit(TRUTH.sample([0, 0.5, 1.5, 3, 4, 6], n=20, seed=seed)), []
    for method in METHODS:
        drawn = {} if method in METHODS[:2] else {"n": REPLICATES, "seed": STUDIES + seed}
        interval = fit.estimate(recovery_time, scale="log", method=method, **drawn)
        truth = recovery_time(TRUTH)
        found.append((not interval.lower <= truth, not interval.upper >= truth))
    return found


def main() -> None:
    warnings.simplefilter("ignore", sj.FitWarning)
    shares = np.mean([misses(seed) for seed in range(STUDIES)], axis=0)
    print("| Method | Holds the truth | Too high | Too low |\n|---|--:|--:|--:|")
    for method, (high, low) in zip(METHODS, shares, strict=True):
        print(f"| `{method}` | {1 - high - low:.1%} | {high:.1%} | {low:.1%} |")


if __name__ == "__main__":
    main()
