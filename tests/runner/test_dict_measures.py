"""A measure or a tracked function that gives a dict makes a variable of each entry."""

import csv
import types

import jax.numpy as jnp
import numpy as np
import pytest
import xarray as xr

import jaxrl_fa as fa
from tests.support import sweep

ENV = fa.envs.FiniteMDP([[0, 1]], rewards=[5])
COUNTER = types.SimpleNamespace(
    init=lambda config, key, obs: 0.0, update=lambda n, t: n + 1, predict=lambda n, obs: n
)


def test_entries_are_saved_resumed_loaded_and_exported(tmp_path):
    options = {
        "measure": {"m": lambda n: {"n": n, "more": {"pair": jnp.array([n, -n]), 2: 2 * n}}},
        "track": {"t": lambda n, t: {"n": n, "reward": t.reward}},
        "out": tmp_path / "run",
    }
    sweep(COUNTER, (), ENV, steps=2, points=1, **options)
    results = sweep(COUNTER, (), ENV, steps=4, points=2, **options)
    expected = {
        "m.n": [2, 4],
        "m.more.pair": [[2, -2], [4, -4]],
        "m.more.2": [4, 8],
        "t.n": [0.5, 2.5],
        "t.reward": [5, 5],
    }
    assert {name: x[0].values.tolist() for name, x in results.items() if "." in name} == expected
    xr.testing.assert_equal(fa.load(tmp_path / "run"), results)
    xr.testing.assert_equal(fa.load(tmp_path / "run", partial=True), results)

    fa.analysis.to_csv(results, tmp_path / "run.csv")
    rows = list(csv.DictReader((tmp_path / "run.csv").read_text().splitlines()))
    cells = [[float(row[name]) for name in ("t.n", "m.more.pair_1")] for row in rows]
    np.testing.assert_array_equal(cells, [[0.5, -2], [2.5, -4]])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"measure": {"a": lambda n: {"b": n}, "a.b": lambda n: n}}, "'a.b' is already used"),
        ({"measure": {"a": lambda n: {"b.c": n, "b": {"c": n}}}}, "'a.b.c' is already used"),
        (
            {"measure": {"a": lambda n: {"b": n}}, "track": {"a.b": lambda n, t: n}},
            "'a.b' is already used",
        ),
        ({"measure": {"a": lambda n: {"b/c": n}}}, "key 'b/c', which cannot name"),
        ({"track": {"a": lambda n, t: {}}}, "track 'a' gave an empty dict"),
        ({"measure": {"a": lambda n: {"b": "text"}}}, "'a.b' must return a number"),
    ],
)
def test_refusals(options, message):
    with pytest.raises(fa.InputError, match=message):
        sweep(COUNTER, (), ENV, steps=2, **options)
