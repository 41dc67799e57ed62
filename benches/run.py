"""Run the benchmarks and write docs/benchmarks.md. Name some to renew only their sections."""

import argparse
import os
import platform
import re
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

from sojourn import _core

HERE = Path(__file__).resolve().parent
PAGE = HERE.parent / "docs" / "benchmarks.md"
SECTIONS = {
    "grid": "Hidden Markov models in discrete time",
    "shapes": "Other shapes",
    "msm": "Irregular times, against msm",
    "optimum": "Reaching the best optimum",
    "overhead": "Small jobs and interfaces",
    "threads": "Two threads",
    "growth": "Memory and growth",
    "simulation": "Simulation",
    "progressive": "The two-state progressive chain",
    "reliability": "Reliability curves",
    "cluster": "Dask",
    "inspections": "Accuracy of the generator's estimators",
}
PARALLEL = {"threads", "cluster"}
PACKAGES = ["numpy", "hmmlearn", "deeptime", "dynamax", "jax", "numba", "quantecon"]
ONE_THREAD = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def introduction() -> str:
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    return f"""# Benchmarks

This page is written by the second of these commands, on Linux:

```sh
pip install ".[bench]"
python benches/run.py          # or some sections: python benches/run.py grid msm
```

Each figure is the best of several runs, through the public Python interface, in float64, and on one
thread unless stated. The contestants take turns in one process, and their answers are checked to
agree. Compare ratios; times depend on the machine. The numba baseline is a set of plain compiled
loops with no guard against underflow. It and the data of the msm cases are read from `../shared`,
and left out where that is absent. `benches/msm.py` says how to install msm. `cargo bench` times the
Rust core alone.

Machine: {processor[1] if processor else platform.machine()}, {os.cpu_count()} cores, whose best \
instruction set is {_core.simd_levels()[0].upper()}. Python {platform.python_version()}, {versions}.
"""


def measure(name: str) -> str | None:
    def pin() -> None:
        """JAX has no reliable switch for its threads."""
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])

    done = subprocess.run(
        [sys.executable, HERE / f"{name}.py"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | ONE_THREAD,
        preexec_fn=None if name in PARALLEL else pin,
    )
    return None if done.returncode else done.stdout.strip()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(SECTIONS))
    chosen = parser.parse_args().sections or list(SECTIONS)
    if unknown := set(chosen) - set(SECTIONS):
        parser.error(f"no such section: {', '.join(unknown)}")

    parts = re.split(r"^## (.*)\n", PAGE.read_text() if PAGE.exists() else "", flags=re.MULTILINE)
    texts, failed = dict(zip(parts[1::2], parts[2::2], strict=True)), []
    for name in chosen:
        print(f"## {SECTIONS[name]}\n", flush=True)
        if (text := measure(name)) is None:
            failed.append(name)
            text = "Not measured."
        print(text, end="\n\n", flush=True)
        texts[SECTIONS[name]] = text
        page = [f"## {t}\n\n{texts[t].strip()}\n" for t in SECTIONS.values() if t in texts]
        PAGE.write_text("\n".join([introduction(), *page]))
    if failed:
        sys.exit(f"Not measured: {', '.join(failed)}")


if __name__ == "__main__":
    main()
