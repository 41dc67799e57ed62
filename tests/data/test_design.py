import json
import pickle
import subprocess
import sys

import formulaic
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import sojourn as sj
from sojourn.data.design import Design
from sojourn.data.spread import Spread

rng = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "y": 1,
        "age": rng.uniform(20, 80, 40),
        "sex": rng.integers(0, 2, 40),
        "center": rng.choice(["north", "south", "east"], 40),
        "grade": pd.Categorical(rng.choice(["low", "high"], 40), ["low", "high"]),
        "stage": rng.integers(1, 4, 40),
        "body mass": rng.uniform(50, 90, 40),
    }
)
PANEL = sj.Panel(FRAME, outcome="y")


def require_independent(matrix, names, used=None):
    Spread.of(matrix, used).require_independent(range(len(names)), names)


STANDARD = [
    "~ 1",
    "sex",
    "~ age + center + grade + sex",
    "~ age * center",
    "~ center:grade",
    "~ C(stage) + C(grade, contr.sum)",
    "~ C(stage, contr.treatment(2))",
    "~ C(age > 50) + I(grade == 'low')",
    "~ bs(age, df=5) + grade",
    "~ cr(age, df=3, constraints='center')",
    "~ poly(age, 3):sex",
    "~ center(age) + scale(log(`body mass`))",
    "~ I(age**2 / 10**3) + np.sqrt(Q('body mass')) + {np.sin(2 * np.pi * age)}",
]


@pytest.mark.parametrize("formula", STANDARD)
def test_columns_match_formulaic(formula):
    frame = FRAME.drop(columns="center") if "center(" in formula else FRAME
    expected = formulaic.model_matrix(formula, frame, context={}).iloc[:, 1:]
    design = Design.learn(formula, PANEL)
    assert list(design.names) == expected.columns.tolist()
    assert_allclose(design.matrix(PANEL), expected.to_numpy(float), atol=1e-13)


@pytest.mark.parametrize("formula", [*STANDARD, "~ cr(age, df=3) + cc(`body mass`, df=3)"])
def test_the_coding_is_kept_for_prediction_and_through_saving(formula):
    design = Design.learn(formula, PANEL)
    matrix = design.matrix(PANEL)
    require_independent(matrix, design.names)
    loaded = Design.from_dict(json.loads(json.dumps(design.to_dict(), sort_keys=True)))
    assert loaded == design == pickle.loads(pickle.dumps(design))
    assert_array_equal(loaded.rows(FRAME), matrix)
    assert_allclose(loaded.row(FRAME.iloc[7].to_dict()), matrix[7], atol=1e-13)


def test_a_sum_of_columns_does_not_import_formulaic():
    script = (
        "import sys; from sojourn.data.design import Design;"
        "Design.from_dict(Design.learn_from('~ x', {'x': [1, 2]}).to_dict()).row({'x': 1});"
        "assert not {'formulaic', 'pandas'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


@pytest.mark.parametrize("formula", ["~ x + f", "~ I(x) + C(f)"])
def test_unused_rows_are_zero_and_teach_nothing(formula):
    panel = sj.Panel({"y": [1] * 4, "x": [1, 2, None, 4], "f": [*"abza"]}, outcome="y")
    used = np.array([True, True, False, True])
    design = Design.learn(formula, panel, used)
    assert design.matrix(panel, used).tolist() == [[1, 0], [2, 1], [0, 0], [4, 0]]
    with pytest.raises(sj.DataError, match="'x' is missing at row 2"):
        design.matrix(panel)


def test_categories_may_be_numbers_or_intervals():
    table = {"k": pd.Categorical([3, 1, 3], [3, 2, 1]), "band": pd.cut([1, 7, 2], [0, 5, 10])}
    design = Design.from_dict(Design.learn_from("~ k + band", table).to_dict())
    assert design.names == ("k[T.1]", "band[T.(5, 10]]")
    assert design.row({"k": 1.0, "band": pd.Interval(5, 10)}).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("formula", "covariates", "message"),
    [
        ("~ center", {"center": "west"}, "unknown level 'west'"),
        ("~ center * age", {"center": "west", "age": 1}, "unknown level 'west'"),
        ("~ C(stage)", {"stage": 7}, "unknown level 7"),
        ("~ C(stage)", {"stage": 1.5}, "unknown level 1.5"),
        ("~ age + sex", {"age": 1}, "needs the covariates 'age', 'sex'"),
        ("~ age", {"age": np.inf}, "infinite"),
        ("~ age", {"age": None}, "missing"),
        ("~ age", {"age": "old"}, "'old'"),
        ("~ age", {"age": [1, 2]}, "one value"),
        ("~ log(age)", {"age": -1}, r"'log\(age\)' is not a finite"),
        ("~ bs(age, df=4)", {"age": 200}, "bounds"),
    ],
)
def test_bad_covariates_are_named(formula, covariates, message):
    design = Design.learn(formula, PANEL)
    with pytest.raises(sj.DataError, match=message):
        design.row(covariates)


@pytest.mark.parametrize(
    ("formula", "table", "error", "message"),
    [
        ("~ agee", FRAME, sj.DataError, "Did you mean 'age'"),
        ("~ log(agee)", FRAME, sj.DataError, "Did you mean 'age'"),
        ("~ f", {"f": ["a", "a"]}, sj.DataError, "'f' is constant"),
        ("~ C(k)", {"k": [1, 1]}, sj.DataError, "constant"),
        ("~ C(k, levels=[1, 2])", {"k": [1, 2, 3]}, sj.DataError, "unknown level 3 at row 2"),
        ("~ C(k)", {"k": range(2000)}, sj.DataError, "limit"),
        ("~ x", {"x": [*map(str, range(20)), "?"]}, sj.DataError, r"'\?'.* at row 20"),
        ("y ~ age", FRAME, sj.ModelError, "right-hand side"),
        ("~ 0 + center", FRAME, sj.ModelError, "intercept"),
        ("~ age +", FRAME, sj.ModelError, "cannot be read"),
        ("~ spline(age)", FRAME, sj.ModelError, "spline"),
        ("~ I(age - age.mean())", FRAME, sj.ModelError, "depends on the other rows"),
        (["age"], FRAME, sj.ModelError, "text such as"),
    ],
)
def test_bad_formulas_are_named(formula, table, error, message):
    with pytest.raises(error, match=message):
        Design.learn_from(formula, table)


def test_a_formula_with_other_python_works_but_is_not_saved():
    design = Design.learn("~ I(age.round())", PANEL)
    assert design.row({"age": 30.2}).tolist() == [30]
    with pytest.raises(sj.ModelError, match=r"cannot be saved, because age.round\(\)"):
        design.to_dict()


@pytest.mark.parametrize(
    "term",
    [
        "print(age)",
        "I(__import__('math').pi * age)",
        "I(age.__class__)",
        "np.load(age)",
        "I(np.random.random())",
        "I([x for x in age])",
        "I((lambda: age)())",
        "I(age[0])",
        "I(f'{age}')",
        "I(print)",
        "scale(age, _state=age)",
        "scale(*age)",
        "scale(age == '\"')",
        "I(age + 9**9**9)",
        "I(age == 'a' * 10)",
    ],
)
def test_loading_refuses_anything_off_the_list(term):
    saved = Design.learn("~ age", PANEL).to_dict() | {"formula": f"~ {term}"}
    with pytest.raises(sj.ModelError, match="cannot be loaded"):
        Design.from_dict(saved)


@pytest.mark.parametrize(
    "damage",
    [
        {"levels": None},
        {"names": "age"},
        {"variables": ["sex"]},
        {"state": {}},
        {"state": {"transforms": {}, "categories": {}}},
        {"formula": 3},
    ],
)
def test_a_damaged_coding_is_refused(damage):
    saved = Design.learn("~ scale(age)", PANEL).to_dict() | damage
    with pytest.raises(sj.ModelError):
        Design.from_dict(saved).rows(FRAME)


@pytest.mark.parametrize("scale", [1e-90, 1, 1e90])
def test_dependent_columns_are_named_at_any_scale(scale):
    a, b, c = np.random.default_rng(1).normal(size=(3, 50))
    require_independent(np.column_stack([a * scale, b + 1e9, a + 1e-4 * c]), "abc")
    with pytest.raises(sj.DataError, match=r"collinear: 'a', 'c', 'd'\."):
        require_independent(np.column_stack([a * scale, b, c, 5 + a - 2 * c]), "abcd")
    with pytest.raises(sj.DataError, match=r"constant: 'b'\."):
        require_independent(np.column_stack([a, (a > 0) * scale]), "ab", a > 0)
