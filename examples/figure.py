"""Draws the README's figure: python examples/figure.py [docs/figure.png]"""

import sys

import matplotlib.pyplot as plt
import numpy as np
from PIL import Image

import sojourn as sj
from sojourn import plots

STYLE = {
    "axes.prop_cycle": plt.cycler(color=["#0072b2", "#e69f00", "#cc3311"]),
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 11,
}


def main(path: str = "docs/figure.png") -> None:
    rates = {
        "healthy": {"worn": 0.04},
        "worn": {"healthy": 0.03, "failed": 0.04},
        "failed": {"healthy": 0.08},
    }
    truth = sj.HMM(sj.CTMC(rates, initial="healthy"), sj.Normal(mean=[10, 7, 3], sd=1.3))
    fit = truth.fit(truth.sample(300, n=4, seed=3))

    plt.rcParams.update(STYLE)
    figure, (left, right) = plt.subplots(
        1, 2, figsize=(10, 3), width_ratios=[2, 1], layout="constrained", dpi=150
    )
    plots.decoded(fit, ax=left)
    left.set(title="A noisy sensor, coloured by its decoded state", xlabel="day", ylabel="reading")
    fit.reliability(np.linspace(0, 200, 101), up=["healthy", "worn"]).plot(right)
    right.set(title="The chance of no failure yet", xlabel="day", ylim=(0, 1))

    figure.savefig(path)
    Image.open(path).convert("RGB").quantize(128, Image.Quantize.MAXCOVERAGE).save(
        path, optimize=True
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
