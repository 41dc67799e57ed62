"""Section 5 of Gámiz, Limnios and Segovia-García (2023), on continuous-time hidden Markov models.

Usage: python examples/paper.py [--data suicide_rates.csv] [--output FOLDER]

Table 2 and Figure 4 come from simulation. Table 1 and Figure 3 need the yearly suicide rates, in a
file with the columns country, year and rate.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import sojourn as sj

STATES, OUTCOMES = [1, 2, 3, 4], [1, 2, 3, 4]
GENERATOR = np.array([[-6, 4, 1, 1], [3, -5, 1, 1], [1, 2, -5, 2], [0, 2, 2, -4]])
EMISSION = np.array([[5, 5, 0, 0], [3, 5, 2, 0], [1, 2, 5, 2], [0, 2, 3, 5]]) / 10
SIGNAL = sj.Categorical(probs=EMISSION, categories=OUTCOMES)
TRUTH = sj.HMM(sj.CTMC(GENERATOR, states=STATES, initial=1), SIGNAL, signal="held")

# The paper does not say which outcomes are safe in its figure.
WORKING = {"up": [1, 2], "safe": {1, 2}}
PRINTED_LOOKS = {6.5: 131.1, 7: 141.2, 8: 161.0, 9: 180.8}
SAMPLES, SOJOURNS, EM_ITERATIONS = 500, 100, 100
LONG_RUN, LONG_RUN_RATE = 25_000, 8
TIMES = np.linspace(0, 1.5, 61)


def samples(rate: float, rng: np.random.Generator) -> list[tuple[np.ndarray, float]]:
    """The outcomes and the span of each sample: Poisson looks until one passes the last jump."""
    paths = TRUTH.simulate(SAMPLES, jumps=SOJOURNS, seed=rng).to_frame()
    found = []
    for jumps, held in zip(*paths[["time", "y"]].to_numpy().T.reshape(2, SAMPLES, -1), strict=True):
        end = jumps[-1]
        within = np.sort(rng.uniform(0, end, rng.poisson(rate * end)))
        looks = np.concatenate([[0], within, [end + rng.exponential(1 / rate)]])
        found.append((held[np.searchsorted(jumps, looks, "right") - 1], looks[-1]))
    return found


def by_the_recipe(start: sj.HMM, outcomes: np.ndarray, span: float) -> np.ndarray:
    """R(t) from Baum-Welch and eq. (8)."""
    fitted = start.fit(outcomes, method="em", max_iter=EM_ITERATIONS, tol=0).model
    # Eq. (8) is fit.generator(poisson_span=span, method="uniformized"), here without its errors.
    rates = (len(outcomes) - 1) / span * (fitted.transition_matrix() - np.eye(4))
    values = fitted.values
    emission = [[values.get(f"emit[{i}->{y}]", 0) for y in OUTCOMES] for i in STATES]
    signal = sj.Categorical(probs=emission, categories=OUTCOMES)
    model = sj.HMM(sj.CTMC(rates, states=STATES, initial=1), signal, signal="held")
    return model.reliability(TIMES, **WORKING)


def random_inspections(output: Path) -> None:
    rng, rows, curves = np.random.default_rng(2023), {}, {}
    for rate, printed in PRINTED_LOOKS.items():
        drawn = samples(rate, rng)
        sizes = pd.Series([len(outcomes) - 1 for outcomes, _ in drawn])
        rows[rate] = {"mean looks": sizes.mean(), "se": sizes.sem(), "in the paper": printed}
        # The paper gives no starting values; these are the truth, as eq. (8) would have it.
        start = sj.HMM(sj.DTMC(np.eye(4) + GENERATOR / rate, states=STATES, initial=1), SIGNAL)
        curves[rate] = np.mean([by_the_recipe(start, *sample) for sample in drawn], axis=0)
    print("Table 2", pd.DataFrame(rows).T.rename_axis("rate of looks").round(1), sep="\n")

    # Like the recipe, this fit is told only the outcomes and their span.
    looks = TRUTH.simulate(1, until=LONG_RUN, seed=rng).observe(rate=LONG_RUN_RATE)
    long_run = sj.Panel.from_arrays(looks.to_frame().y.to_numpy(), poisson_span=LONG_RUN)
    default = TRUTH.fit(long_run).reliability(TIMES, **WORKING)
    truth = TRUTH.reliability(TIMES, **WORKING)
    table = {"truth": truth, "default": default.value, "se": default.se}
    table |= {f"recipe, {rate}": curve for rate, curve in curves.items()}
    print("\nFigure 4", pd.DataFrame(table, pd.Index(TIMES, name="t"))[::10].round(3), sep="\n")

    figure = Figure(layout="constrained")
    axes = figure.subplots()
    for rate, curve in curves.items():
        axes.plot(TIMES, curve, "--", label=f"the paper's recipe, λ = {rate}")
    label = f"default estimator, {len(long_run):,} looks, with its 95% band"
    axes.plot(TIMES, default.value, color="grey", label=label)
    axes.fill_between(TIMES, default.lower, default.upper, color="grey", alpha=0.25)
    axes.plot(TIMES, truth, "k", linewidth=1, label="truth")
    axes.set(xlabel="t", ylabel="R(t)", title="Reliability with safe signals")
    axes.legend()
    figure.savefig(output / "figure_4.png", dpi=150)


def regular_inspections(data: Path, output: Path) -> None:
    """The maximum-likelihood fits, which have a higher likelihood than the printed Table 1."""
    figure, years = Figure(layout="constrained"), np.linspace(0, 30, 121)
    panels = figure.subplots(2, 2, sharex=True, sharey=True)
    for country, rows in pd.read_csv(data).groupby("country"):
        model = sj.HMM(sj.CTMC(2, states=[1, 2]), sj.Normal())
        fit = model.fit(sj.Panel(rows, time="year", outcome="rate"))
        print(f"\nTable 1, {country}: log-likelihood {fit.loglik:.4f}\n{fit.params.round(4)}")
        print(f"one-year matrix {fit.model.transition_matrix(1).round(3).tolist()}")
        print(f"stationary law {fit.model.stationary().round(4).tolist()}")
        chances = fit.transition_matrix(years)
        for (i, j), axes in np.ndenumerate(panels):
            axes.plot(years, chances.value[:, i, j], label=country)
            axes.fill_between(years, chances.lower[:, i, j], chances.upper[:, i, j], alpha=0.15)
            axes.set_title(f"from state {i + 1} to state {j + 1}")
    figure.legend(handles=panels[0, 0].get_lines(), loc="outside upper center", ncols=2)
    figure.supxlabel("years")
    figure.savefig(output / "figure_3.png", dpi=150)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--data", type=Path, help="the file of suicide rates")
    parser.add_argument("--output", type=Path, default=Path(), help="the folder for the figures")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    random_inspections(arguments.output)
    if arguments.data:
        regular_inspections(arguments.data, arguments.output)


if __name__ == "__main__":
    main()
