"""The command line gives the library's answers, and one message for a mistake."""

import io
import json
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import sojourn as sj
from sojourn import cli
from sojourn.cli import words
from sojourn.cli.wording import in_options

MOVES = {"None": {"ill": 0.4}, "ill": {"None": 0.3, "=dead": 0.2}}
VISITS = "visits.csv --subject id --time years --outcome state"
SIGNAL = "signal.csv --time time --outcome y --states 2"


@pytest.fixture(scope="module")
def visits():
    rows = sj.CTMC(MOVES, initial="None").sample(6, n=80, exact=["=dead"], seed=1).to_frame()
    rows = rows.rename(columns={"subject": "id", "time": "years"})
    return rows.assign(id=rows["id"].map("{:03}".format), dose=rows["id"] % 3)


@pytest.fixture
def run(visits, tmp_path, monkeypatch, capsys):
    """Runs a command in a folder with two files, and gives its output and its remarks."""
    monkeypatch.chdir(tmp_path)
    visits.to_csv("visits.csv", index=False)
    signal = sj.HMM(sj.CTMC([[0, 0.1], [0.2, 0]], initial=0), sj.Normal([0, 3], 1))
    signal.sample(150, seed=1).to_frame().sample(frac=1, random_state=0).to_csv("signal.csv")

    def run(command, code=0):
        returned, said = cli.main(shlex.split(command)), capsys.readouterr()
        assert returned == code, said.err
        return said

    return run


def rows_of(said):
    return pd.DataFrame(json.loads(said.out)["rows"])


def test_cav_matches_msm(run, shared):
    columns = "--subject PTNUM --time years --outcome state"
    said = run(f"fit '{shared}/data/cav.csv' {columns} --moves 1:2,4 2:1,3,4 3:2,4 --exact 4")
    assert "-2 log L 3968.798" in said.out


@pytest.mark.parametrize("country", ["Japan", "United States"])
def test_suicide_rates_reach_their_optimum(country, run, shared):
    best = json.loads((shared / "reference/hmm.json").read_text())["suicide_rates"][country]
    file = f"'{shared}/data/suicide_rates.csv' --where 'country={country}'"
    found = json.loads(run(f"fit {file} --time year --outcome rate --states 2 --json").out)
    assert found["loglik"] == pytest.approx(best["loglik"], abs=1e-4)
    rates = [row["estimate"] for row in found["params"][:2]]
    assert rates == pytest.approx([best["rate12"], best["rate21"]], rel=1e-3)


def test_fit_and_predict_agree_with_python(run, visits):
    model = "--moves None:ill ill:None --moves ill:3 --exact 3 --covariates dose --penalty 1"
    kept = visits[visits["id"] != "007"].replace({"state": {"=dead": "3"}})
    visits.replace({"state": {"=dead": "3"}}).to_csv("visits.csv", index=False, sep="\t")
    found = json.loads(run(f"fit {VISITS} {model} --sep tab --where id!=007 --save f --json").out)
    panel = sj.Panel(kept, "id", "years", "state", exact=[3])
    fit = sj.CTMC({"None": ["ill"], "ill": ["None", 3]}, covariates="dose").fit(panel, penalty=1)
    assert_allclose(pd.DataFrame(found["params"])[["estimate", "se"]], fit.params.iloc[:, :2], 1e-4)

    asked = "predict f mttf --up None,ill --initial None --covariates dose=1.5 --level 0.8 --json"
    given = {"up": ["None", "ill"], "initial": "None", "covariates": {"dose": 1.5}, "level": 0.8}
    assert_allclose(rows_of(run(asked)), fit.mttf(**given).to_frame(), 1e-4)
    refitted = rows_of(run(f"{asked} --method bootstrap --n 5 --data visits.csv"))
    assert_allclose(refitted, fit.mttf(**given, method="bootstrap", n=5).to_frame(), 1e-3)


def test_every_quantity_can_be_asked_for(run):
    run(f"fit {VISITS} --where state!==dead --covariates dose --save f")
    needs = {"t": "1", "to": "ill", "up": "None", "data": "visits.csv --where state!==dead"}
    needs["initial"], needs["covariates"] = "None", "dose=1"
    for name in cli.predict.CHOICES:
        quantity = name.replace("-", "_")
        takes = {"forecast": "t data", "remaining_life": "up data", "hazard_ratios": ""}
        takes = takes[quantity].split() if quantity in takes else None
        keys = cli.predict.OF_THE_MODEL[quantity].keywords if takes is None else takes
        options = " ".join(f"--{key} {value}" for key, value in needs.items() if key in keys)
        assert len(rows_of(run(f"predict f {name} {options} --json")))


@pytest.mark.parametrize("method", ["viterbi", "smooth", "filter"])
def test_decode_keeps_the_rows_of_the_file(method, run):
    run(f"fit {SIGNAL} --save f")
    found = pd.read_csv(io.StringIO(run(f"decode f signal.csv --method {method}").out))
    table, model = pd.read_csv("signal.csv"), sj.load("f").model
    panel = sj.Panel(table, time="time", outcome="y")
    chances = model.filter(panel) if method == "filter" else model.smooth(panel)
    states = model.viterbi(panel) if method == "viterbi" else chances.idxmax(axis=1)
    assert_allclose(found, np.column_stack([table[["time", "y"]], states, chances]), 1e-9)


def test_labels_stay_text_in_the_output(run):
    run(f"fit {VISITS} --exact =dead --save f")
    run("decode f visits.csv --output out.csv")
    assert re.search(r'''"007",[\d.]+,"None","None"''', text := Path("out.csv").read_text())
    assert '"\'=dead"' in text
    assert '"=dead' not in text


def test_new_data_get_the_codes_for_blanks_but_not_the_fitted_start(run):
    run(f"fit {SIGNAL} --blank -999 --save f")
    Path("new.csv").write_text("time,y\n0,3.2\n1,-999\n2,2.9\n")
    assert rows_of(run("decode f new.csv --json"))["decoded"].tolist() == [1, 1, 1]


def test_dates_from_another_origin_do_not_move_the_breaks(run, visits):
    days = pd.Timestamp("2020-01-01") + pd.to_timedelta(visits["years"] * 365.25, "D")
    visits.assign(years=days.dt.round("s")).to_csv("visits.csv", index=False)
    visits.assign(years=days.dt.round("s"))[1:4].to_csv("later.csv", index=False)
    run(f"fit {VISITS} --time-unit years --breaks 2 --save f")
    run("decode f visits.csv")
    assert "counts from 2020-01-01" in run("decode f later.csv").err
    assert "counts time in years" in run("decode f visits.csv --time-unit days", 2).err


def test_a_wide_table_gives_the_same_fit(run, visits):
    long = visits[visits["years"].isin([0, 2, 5])]
    long.to_csv("visits.csv", index=False)
    long.pivot(index="id", columns="years", values="state").add_prefix("y").to_csv("wide.csv")
    wide = run("fit wide.csv --subject id --visits y0.0 y2.0 y5.0 --json")
    expected = json.loads(run(f"fit {VISITS} --json").out)["loglik"]
    assert json.loads(wide.out)["loglik"] == pytest.approx(expected)


def test_simulate_agrees_with_python(run):
    found = rows_of(run("simulate --moves a:b=0.5 b:a=2 --n 3 --times 0:2:0.5 --seed 4 --json"))
    expected = sj.CTMC({"a": {"b": 0.5}, "b": {"a": 2}}).sample(np.arange(5) / 2, n=3, seed=4)
    assert found.to_dict("list") == expected.to_frame().to_dict("list")


def test_the_demo_finds_the_truth(run):
    table = rows_of(run("demo --json"))
    assert (abs(table["estimate"] - table["truth"]) < 4 * table["se"]).all()


def test_an_unfinished_fit_is_printed_and_saved(run):
    assert "Raise --max-iter." in run(f"fit {SIGNAL} --max-iter 1 --save f", 3).out
    assert "did not converge" in run("predict f generator").err


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("fit absent.csv", 1, "absent.csv: No such file"),
        ("fit visits.csv", 2, "--outcome: 'id', 'years'"),
        ("fit --outcome state visits.csv", 2, "FILE, before the options"),
        ("fit visits.csv --outcome stat", 1, "Did you mean 'state'"),
        ("fit visits.csv --outcome state --time years", 1, "with --subject"),
        (f"fit {VISITS} --moves 1-2", 2, "FROM:TO"),
        (f"fit {VISITS} --where id=7", 1, "no row with the id '7'"),
        (f"fit {VISITS} --discrete", 1, "Give --step"),
        (f"fit {VISITS} --covariates 'dose +'", 1, "cannot be read"),
        (f"fit {VISITS} --plot states.bmp", 2, ".png"),
        (f"fit {VISITS} --colour", 2, "Not understood: --colour"),
        (f"fit {SIGNAL} --emission poison", 2, "Did you mean 'poisson'"),
        (f"fit {SIGNAL} --emission binomial", 2, "binomial:TRIALS"),
        (f"fit {SIGNAL} --save ./signal.csv", 1, "overwrite an input"),
        ("decode f visits.csv --output visits.csv", 1, "overwrite an input"),
        ("predict f forecast --data visits.csv --t 1 -o visits.csv", 1, "overwrite an input"),
        ("predict visits.csv", 1, "not valid JSON"),
        ("predict f", 1, "with --t"),
        ("predict f mtf", 2, "Did you mean 'mttf'"),
        ("predict f mttf --initial None", 1, "with --up."),
        ("predict f generator --t 1", 2, "--t does not apply"),
        ("predict f generator --method profile", 2, "needs --data"),
        ("predict f --t 0:1e9", 2, "100,000 steps"),
        ("simulate f --looks 2 --moves a:b", 2, "the saved fit has one"),
        ("simulate --moves a:b --looks 2", 1, "--values"),
    ],
)
def test_a_mistake_gets_one_message(command, code, message, run):
    if " f" in command:
        run(f"fit {VISITS} --save f")
    before = {file: file.read_bytes() for file in Path().iterdir()}
    said = run(command, code)
    (error,) = (line for line in said.err.splitlines() if not line.startswith("sojourn: note:"))
    assert error.startswith("sojourn: error: ")
    assert message in error
    assert not said.out
    assert {file: file.read_bytes() for file in Path().iterdir()} == before


def test_a_missing_extra_is_named_before_the_work(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    said = run(f"fit {VISITS} --plot states.png", 1)
    assert "pip install matplotlib" in said.err
    assert not said.out


def test_ranges_hold_both_ends():
    assert words.numbers(["0:0.3:0.1,7", "1:2"], "t") == [0, 0.1, 0.2, 0.3, 7, 1, 2]


def test_users_text_is_not_reworded():
    assert in_options("No 'a n=3'; pass text=['id'].") == "No 'a n=3'; pass --text 'id'."


def commands_in(text):
    return re.findall(r"^ *sojourn (.*)", text.replace("\\\n", " "), re.MULTILINE)


@pytest.mark.parametrize("name", ["fit", "decode", "predict", "simulate", "demo"])
def test_the_help_has_valid_examples(name, capsys):
    with pytest.raises(SystemExit):
        cli.main([name, "--help"])
    examples = commands_in(capsys.readouterr().out.partition("examples:")[2])
    assert {cli._parser().parse_args(shlex.split(x)).command for x in examples} == {name}


def test_the_manual_runs(run):
    page = (Path(__file__).parents[2] / "docs/cli.md").read_text(encoding="utf-8")
    for command in commands_in(page):
        run(command)
    for name in ("states", "years", "signal"):
        assert Path(f"{name}.png").read_bytes().startswith(b"\x89PNG")


def test_a_closed_pipe_is_no_error():
    command = [sys.executable, "-m", "sojourn", "simulate", "--moves", "a:b=1", "--looks", "50000"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b'"subject","time","state"'
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 141)


def test_a_fit_saved_from_python_asks_for_the_columns(run, visits):
    fit = sj.CTMC(MOVES).fit(sj.Panel(visits, "id", "years", "state", exact=["=dead"]))
    fit.save("fit.json")
    assert "saved from Python" in run("decode fit.json visits.csv", code=2).err
    decoded = rows_of(run(f"decode fit.json {VISITS} --exact =dead --json"))
    assert decoded["decoded"].tolist() == visits["state"].tolist()


@pytest.mark.parametrize(("count", "is_evened"), [(1, True), (50, False)])
def test_decode_keeps_an_initial_law_that_rests_on_many_counted_subjects(count, is_evened, run):
    model = sj.HMM(sj.CTMC([[0, 0.1], [0.2, 0]], initial=[0.5, 0.5]), sj.Normal([0, 3], 1))
    model.sample(60, n=3, seed=1).to_frame().assign(alike=count).to_csv("few.csv", index=False)
    run("fit few.csv --subject subject --outcome y --states 2 --count alike --save fit.json")
    assert ("Few subjects" in run("decode fit.json few.csv --where subject=0").err) == is_evened
