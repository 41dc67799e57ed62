"""The simulation studies of Xu (2025), "Parameter Estimation in Progressive Multistate Models".

    python examples/thesis.py [FOLDER]

It writes the counterparts of Figures 1-3 (§2.5) and 9-17 (chapter 5), and the numbers behind them.
The thesis follows one growing sample. Here each size is drawn several times, and a figure shows
the mean estimate with a band of one standard deviation.
"""

import argparse
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy import stats

import sojourn as sj
from sojourn import progressive as pg

SIZES = [100, 1_000, 10_000, 100_000]
REPLICATIONS = 4
MATRIX = [[0.7, 0.2, 0.1], [0, 0.6, 0.4], [0, 0, 1]]
PAIRS = list(product([0.3, 0.7], repeat=2))
ESTIMATORS: dict[str, dict[str, Any]] = {
    "moments, L1": {"method": "moments_l1"},
    "moments, L0": {"method": "moments_l0"},
    "combined by length": {"method": "combined", "weights": "length"},
    "combined by variance": {"method": "combined"},
    "MLE, both blocks": {"method": "mle"},
    "MLE, L1": {"method": "mle_l1"},
    "MLE, L0": {"method": "mle_l0"},
}


def censoring_laws(m: int) -> dict[str, Any]:
    return {"no": None, "fixed": m, "random": stats.poisson(m, loc=2)}


def observed_chain(censoring: Any) -> pd.DataFrame:
    """§2.5: the transition probabilities of a chain that is seen at every look."""
    chain = sj.DTMC(MATRIX, states=[1, 2, 3])
    found = sj.study(chain, SIZES, censoring=censoring, replications=REPLICATIONS)
    return found.assign(panel=found["parameter"])


def sample_mean(block: str, blocks: pg.Blocks) -> sj.Estimate:
    lengths = getattr(blocks, block)
    return sj.Estimate.from_se(lengths.mean(), stats.sem(lengths), name=f"E {block.upper()}")


def block_means(censoring: Any) -> pd.DataFrame:
    """§5.2.1: the sample means of the blocks against their expectations."""
    model = pg.TwoState(0.7, 0.3, censoring)
    means = {block: partial(sample_mean, block) for block in ("l1", "l0")}
    truth = {"l1": model.l1.mean(), "l0": model.l0.mean()}
    found = sj.study(model, SIZES, means, truth=truth, replications=REPLICATIONS)
    return found.assign(panel=found["parameter"], estimator="sample mean")


def estimates_of_p(censoring: Any, q_is_known: bool) -> pd.DataFrame:
    """§5.2.2 and §5.2.3: every estimator, for each pair of p and q."""
    parts = []
    for p, q in PAIRS:
        estimate = partial(pg.estimate, q=q if q_is_known else None, censoring=censoring)
        estimators = {name: partial(estimate, **options) for name, options in ESTIMATORS.items()}
        found = sj.study(pg.TwoState(p, q, censoring), SIZES, estimators, replications=REPLICATIONS)
        parts.append(found.assign(panel=f"p = {p}, q = {q}"))
    return pd.concat(parts)


def plot(found: pd.DataFrame, title: str) -> Figure:
    panels = found.groupby("panel", sort=False)
    figure = Figure(figsize=(3.4 * len(panels), 3.8), layout="constrained")
    for axes, (name, panel) in zip(np.ravel(figure.subplots(1, len(panels))), panels, strict=True):
        for estimator, rows in panel.groupby("estimator", sort=False):
            n, mean, sd = rows["n"], rows["mean"], rows["sd"]
            axes.plot(n, mean, marker=".", label=estimator)
            axes.fill_between(n, mean - sd, mean + sd, alpha=0.12)
        axes.axhline(panel["truth"].iloc[0], color="black", linestyle="--", label="truth")
        axes.set(title=name, xscale="log", xlabel="subjects")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=8)
    figure.suptitle(title)
    return figure


def main(folder: Path) -> None:
    studies = [
        (1, "Transition probabilities", 12, observed_chain),
        (9, "Mean block lengths", 10, block_means),
        (12, "Estimates of p with q known", 10, partial(estimates_of_p, q_is_known=True)),
        (15, "Estimates of p with q estimated", 10, partial(estimates_of_p, q_is_known=False)),
    ]
    folder.mkdir(parents=True, exist_ok=True)
    tables = []
    for first, subject, looks, run in studies:
        for number, (kind, censoring) in enumerate(censoring_laws(looks).items(), first):
            found, title = run(censoring), f"{subject}, {kind} censoring"
            plot(found, title).savefig(folder / f"figure_{number:02}.png")
            worst = found.loc[found["n"] == SIZES[-1], "rmse"].max()
            print(f"Figure {number:2}: {title}. Largest RMSE at n = {SIZES[-1]:,}: {worst:.4f}")
            tables.append(found.assign(figure=number))
    pd.concat(tables).to_csv(folder / "studies.csv", index=False)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Reproduce the simulation studies of Xu (2025).")
    parser.add_argument("folder", nargs="?", type=Path, default=Path("thesis_figures"))
    main(parser.parse_args().folder)
