"""Fits at irregular times beside R's msm.

Install msm with `micromamba create -n msm -c conda-forge r-msm` or `apt install r-cran-msm`, and
put its Rscript on the path.
"""

import json
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import pandas as pd
from timing import SHARED, figure, print_table, ratio, side_by_side

import sojourn as sj

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import msm_cases

CASES = {
    "a": "cav, exact deaths",
    "b": "cav, snapshots only",
    "c": "cav, a covariate",
    "e": "cav, misclassified",
    "g": "cav, a break",
    "h": "cav, censored states",
    "k1": "fev, Normal outcomes",
}
SCALE = {"scale_panel_10000": "21 parameters", "scale_hmm_10000": "3 Normal states"}


class Study(NamedTuple):
    name: str
    file: Path
    r_code: str
    build: Callable[[pd.DataFrame], tuple[sj.Panel, sj.Model]]


def r_matrix(rows: list[list[float]]) -> str:
    return "rbind(" + ", ".join(f"c({', '.join(map(str, row))})" for row in rows) + ")"


def studies() -> Iterator[Study]:
    def build(known: dict, case: str, table: pd.DataFrame) -> tuple[sj.Panel, sj.Model]:
        return msm_cases.panel(table, known, case), msm_cases.model(known, case)

    for case, name in CASES.items():
        known = msm_cases.reference(SHARED, case)
        spec = known["spec"]
        code = f"Q <- Qm <- Qf <- {r_matrix(spec['q_init'])}; "
        code += f"E <- {r_matrix(spec['e_init'])}; " if "e_init" in spec else ""
        code += "Hf <- list(hmmNorm(100, 16), hmmNorm(54, 18), hmmIdent(999)); " + spec["r_call"]
        file = SHARED / known["data"]["file"]
        yield Study(f"{case}: {name}", file, code, partial(build, known, case))
    for run in json.loads((SHARED / "reference" / "msm" / "scale.json").read_text())["runs"]:
        file = SHARED / run["data"]
        build_scale = partial(msm_cases.scale_study, hidden="hmm" in file.stem)
        yield Study(f"{file.stem}: {SCALE[file.stem]}", file, run["r_call"], build_scale)


def compare(study: Study) -> tuple[list[str], str]:
    """A row of the table, and msm's version."""
    table = pd.read_csv(study.file)

    def ours() -> sj.Fit:
        panel, model = study.build(table)
        fit = model.fit(panel)
        assert len(fit.params)
        return fit

    before = side_by_side({ours: ours}, rounds=30)[ours]
    command = ["Rscript", Path(__file__).with_suffix(".R"), study.file, study.r_code]
    deviance, took, version = subprocess.check_output(command, text=True).split()
    best = min(before, side_by_side({ours: ours}, rounds=30)[ours])
    ahead = float(deviance) + 2 * ours().loglik
    assert -0.01 < ahead < 1, f"{study.name}: the optima differ by {ahead}"
    times = [figure(1e3 * best), figure(1e3 * float(took)), f"**{ratio(float(took) / best)}**"]
    return [study.name, f"{len(table):,}", *times], version


def main() -> None:
    if not (SHARED.exists() and shutil.which("Rscript")):
        sys.exit(f"This needs the data in ../shared, and R.\n{__doc__}")
    sj.set_threads(1)
    rows, versions = zip(*map(compare, studies()), strict=True)
    print(
        f"From data frame to standard errors, beside msm {versions[0]}, from the same starting "
        "values. sojourn's optimum is checked to be as good as msm's.\n"
    )
    print_table(["Case", "Rows", "sojourn, ms", "msm, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
