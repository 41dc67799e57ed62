"""Every example in a docstring runs, and prints what it says."""

import doctest
import importlib
import pkgutil

import numpy as np
import pandas as pd
import pytest

import sojourn as sj

MODULES = [
    module.name
    for module in pkgutil.walk_packages(sj.__path__, "sojourn.")
    if not module.name.endswith(("._core", ".__main__"))
]


@pytest.mark.parametrize("name", MODULES)
def test_examples(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = doctest.testmod(
        importlib.import_module(name),
        extraglobs={"np": np, "pd": pd, "sj": sj},
        optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE,
    )
    assert result.failed == 0
