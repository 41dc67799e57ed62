"""Predict the remaining life of turbofan engines with a left-to-right hidden Markov model.

Usage: python examples/turbofan.py FOLDER

The folder holds set FD001 of NASA's C-MAPSS data (Saxena et al., 2008) as
cmapss_fd001_train.csv and cmapss_fd001_test.csv, with the columns unit, cycle and s1 to s21, and
cmapss_fd001_rul.csv, with the columns unit and rul.
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd

import sojourn as sj

SENSORS = [f"s{k}" for k in (2, 3, 4, 7, 8, 9, 11, 12, 13, 14, 15, 17, 20, 21)]
"""The others are constant, or take just two values."""
STAGES = list(range(20))
EARLY_CYCLES = 30
CAP = 125
LEVEL = 0.9


def read_drift(path: Path) -> pd.DataFrame:
    """Each reading less the engine's own early mean, as engines differ from new."""
    readings = pd.read_csv(path)[["unit", "cycle", *SENSORS]]
    early = readings[readings.cycle <= EARLY_CYCLES].groupby("unit")[SENSORS].mean()
    return readings.assign(**(readings[SENSORS] - early.loc[readings.unit].to_numpy()))


def fit_wear(runs: pd.DataFrame) -> sj.Fit:
    """Stages of wear that are passed in order, and then a failure that emits nothing."""
    lives = runs.groupby("unit").cycle.max()
    failures = (lives + 1).reset_index().assign(status="failed")
    panel = sj.Panel(
        pd.concat([runs, failures]), "unit", "cycle", SENSORS, known="status", exact=["failed"]
    )

    # Start by cutting every life into equal parts.
    part = (runs.cycle - 1) * len(STAGES) // runs.unit.map(lives)
    means, sds = runs.groupby(part)[SENSORS].mean(), runs.groupby(part)[SENSORS].std()
    onward = len(STAGES) / lives.mean()
    moves = {a: {b: onward} for a, b in zip(STAGES, [*STAGES[1:], "failed"], strict=True)}
    emissions = [
        {k: sj.Normal(means.at[k, name], sds.at[k, name]) for k in STAGES} | {"failed": None}
        for name in SENSORS
    ]
    return sj.HMM(sj.DTMC(moves, initial={0: 1}), emissions).fit(panel, method="em", tol=1e-3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder

    fit = fit_wear(read_drift(folder / "cmapss_fd001_train.csv"))
    fleet = sj.Panel(read_drift(folder / "cmapss_fd001_test.csv"), "unit", "cycle", SENSORS)
    # The data count the cycles that are still flown, and the failure comes one after those.
    life = fit.model.remaining_life(fleet, up=STAGES).to_frame(LEVEL) - 1
    life["true"] = pd.read_csv(folder / "cmapss_fd001_rul.csv").set_index("unit").rul

    def rmse(predicted: pd.Series) -> float:
        return float(np.sqrt(((predicted - life["true"]) ** 2).mean()))

    covered = life["true"].between(life["lower"], life["upper"]).mean()
    print(life.head(10).round(1), end="\n\n")
    print(f"RMSE of the mean: {rmse(life['mean']):.1f} cycles")
    print(f"RMSE with predictions capped at {CAP}: {rmse(life['mean'].clip(upper=CAP)):.1f} cycles")
    print(f"Coverage of the {LEVEL:.0%} intervals: {covered:.0%} of {len(life)} engines")


if __name__ == "__main__":
    main()
