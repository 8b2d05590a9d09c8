"""Frames as inputs: columns, gaps, text, and tables as arrays."""

import json
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tercet as tc
from clusters import together, trial_cluster
from frames import job, mpc, reference_kernels, require_same, run  # noqa: F401
from support import alice, bob, carol
from tercet.api.inputs import given
from tercet.ir import nests
from tercet.tables.inputs import from_outline

A = pd.DataFrame({"x": [1.5, -2, 3], "y": [4.0, 5, 6]})
B = pd.DataFrame({"z": [7.0, 8, 0.5]})
CELLS = {
    "n": [1, None, 3, 4],
    "x": [0.5, 1.5, None, 2.5],
    "ok": [True, False, True, None],
    "region": ["north", " north\u00a0", "su\u0308d", None],
}
GAPPY = [pl.DataFrame(CELLS), pd.DataFrame(CELLS).convert_dtypes()]


def test_importing_tercet_loads_no_frame_library():
    code = "import sys, tercet; assert not {'pandas', 'polars'} & sys.modules.keys()"
    subprocess.run([sys.executable, "-c", code], check=True)


def changed_in_place(a, b):
    a -= a.mean(axis=0)
    column = a[:, 1]
    column *= b
    a[0, 0] = 9
    return a + 0


AS_ARRAYS = [
    lambda a, b: (a.mean(axis=0), b @ a, a.T @ b, len(a) + a.shape[1] + a.ndim + b.ndim),
    lambda a, b: np.concatenate([a, b[:, None], a], axis=1),
    lambda a, b: (a[:, 0] * b, np.ones(3) - b, a[:, 1] - b, a[a[:, 0] > 0], sum(row for row in a)),
    lambda a, b: (tc.relu(a), tc.narrow(b, 8) * a[:, 0], np.where(b > 1, b, a[:, 0])),
    lambda a, b: tc.share(a).sum(axis=1) + tc.share(b),
    lambda a, b: tc.fori_loop(0, 2, lambda i, v: v + b[i], a),
    lambda a, b: tc.scan(lambda total, row: (total + row * b[0], row), np.zeros(2), a),
    lambda a, b: tc.cond(b[0] > 1, lambda: a, lambda: a * 2) + 0,
    changed_in_place,
]


@pytest.mark.parametrize("function", AS_ARRAYS)
def test_a_numeric_table_is_an_array_and_one_column_a_vector(function):
    expected = function(A.to_numpy(copy=True), B["z"].to_numpy())
    results = run(function, A, pl.DataFrame(B.to_dict("list")))
    for result, value in zip(*map(nests.leaves, (results, expected)), strict=True):
        np.testing.assert_allclose(result, value, atol=1e-8, strict=False)
        assert np.shape(result) == np.shape(value)


def test_columns_can_be_picked_added_and_renamed():
    def function(a, b):
        assert a.columns == ["x", "y"] and "x" in a
        assert b.to_numpy().shape == b[["z"]].shape == (3, 1)
        a[:, 0] += 1
        a["w"] = a["x"] * b["z"]
        return a.assign(one=1).drop(columns="y").rename(columns={"x": "v"})[["w", "v", "one"]]

    result = run(function, A, B)
    require_same(result, pd.DataFrame({"w": (A.x + 1) * B.z, "v": A.x + 1, "one": 1}))
    assert result.to_polars().schema == {"w": pl.Float64, "v": pl.Float64, "one": pl.Int64}
    require_same(run(lambda t: t, result), result.to_pandas())


def test_a_table_can_be_a_carry():
    def function(a, b):
        return tc.fori_loop(0, 3, lambda i, t: t.assign(x=t["x"] + b[i]), a)

    require_same(run(function, A, B), A.assign(x=A.x + B.z.sum()))


@pytest.mark.parametrize("frame", GAPPY)
def test_gaps_are_filled_or_dropped_at_their_owner(frame):
    def function(t, b):
        numeric = t.drop(columns="region")
        filled = numeric.fillna({"n": 0, "x": np.nanmean(t["x"]), "ok": True})
        left = t.dropna(["n", "region"])["n"]
        return numeric, tc.share(filled), left, t.isna(), t.fillna({"x": b[0]})["x"]

    same, filled, left, lacking, mixed = run(function, frame, B)
    assert same.to_polars().equals(GAPPY[0].drop("region"))
    assert filled.to_polars().to_dict(as_series=False) == {
        "n": [1, 0, 3, 4],
        "x": [0.5, 1.5, 1.5, 2.5],
        "ok": [True, False, True, True],
    }
    assert (left.tolist(), lacking.tolist()) == ([1, 3], [False, True, True, True])
    assert mixed.tolist() == [0.5, 1.5, 7, 2.5]


@pytest.mark.parametrize(
    ("function", "name"),
    [
        (lambda t, b: t["n"] * b[0], "alice's column 'n'"),
        (lambda t, b: t["ok"] * b[0], "alice's column 'ok'"),
        (lambda t, b: t["x"] * b[0], r"t\[x\]"),
        (lambda t, b: (t[["x"]] - 1) * b[0], "row 2 of the column 'x' in t"),
        (lambda t, b: tc.concat([t[["x"]], b.rename({"z": "x"})]), r"t\[x\]"),
    ],
)
def test_a_gap_that_would_be_shared_is_refused_by_name(function, name):
    with pytest.raises(tc.RangeError, match=name):
        run(function, GAPPY[0], B)


@pytest.mark.parametrize("frame", GAPPY)
def test_text_is_compared_at_its_owner(frame):
    def function(t):
        region = t["region"]
        filled = t.fillna("none")["region"]
        return region == "north", region != "north", region.isin({"süd", "x"}), filled == "none"

    assert np.array_equal(
        run(function, frame), [[1, 1, 0, 0], [0, 0, 1, 1], [0, 0, 1, 0], [0, 0, 0, 1]]
    )
    assert job(function, to=alice).explain(frame).bytes == 0


def test_what_the_parties_see_does_not_depend_on_the_cells():
    other = pl.DataFrame({"n": [1] * 4, "x": [2.0] * 4, "ok": [True] * 4, "region": ["7" * 99] * 4})
    forms = [given("t", tc.Input(alice), x, ["alice"]).form for x in (*GAPPY, other)]
    assert forms[0] == forms[1] == forms[2]
    assert (
        "4 rows with the columns 'n' (int64), 'x' (float64), 'ok' (bool), 'region' (text)"
        in str(job(lambda t: t["x"]).explain(other))
    )


def test_a_bound_may_be_given_by_column():
    declared = [tc.Input(alice, bound={"x": 4, "y": 5}), bob]
    assert job(lambda a, b: a["x"] @ b, declared)(A, B) == -4
    with pytest.raises(tc.RangeError, match=r"a\[y\]' of alice must lie within the bound 5"):
        job(lambda a, b: a["y"] @ b, declared)(A, B)


def assigned_in_a_loop(t):
    return tc.fori_loop(0, 2, lambda i, v: t.__setitem__("x", i) or v, 0)


def changed_in_a_loop(t):
    numeric = t[["x"]]
    return tc.fori_loop(0, 2, lambda i, v: numeric.__setitem__(0, i) or v, 0)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda t: t["age"], "no column 'age'; it has 'n', 'x'"),
        (lambda t: t, "'region' is text"),
        (lambda t: t.mean(), "'region' is text"),
        (lambda t: t["region"], "'region' is text"),
        (lambda t: t["x"] * t["region"], "'region' is text"),
        (lambda t: t["region"] == t["region"], "public text and numbers"),
        (lambda t: t.isin("x", ["a"]), "holds numbers"),
        (lambda t: t.fillna({"region": 0}), "holds text"),
        (lambda t: t.assign(w=np.ones(3)), "3 values do not fit"),
        (lambda t: t.rename({"x": "n"}), "2 columns have the name 'n'"),
        (lambda t: t.to_polars(), "no values until the run ends"),
        (lambda t: tc.cond(t["x"][0] > 0, lambda: t[["x"]], lambda: t[["n"]]), "same columns"),
        (assigned_in_a_loop, "cannot change a table"),
        (changed_in_a_loop, "read-only"),
    ],
)
def test_mistakes_are_named(function, reason):
    with pytest.raises(tc.TraceError, match=reason):
        run(function, GAPPY[0])


@pytest.mark.parametrize(
    ("frame", "reason"),
    [
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), "2 columns have the name 'a'"),
        (pd.DataFrame(), "1 to 16,384 columns"),
        (pd.DataFrame({"a": [1j]}), "'a' holds complex"),
        (pd.DataFrame({"a": ["\ud800"]}, dtype=object), "not valid Unicode"),
        (pl.DataFrame({"a": [[1]]}), "'a' holds List"),
    ],
)
def test_frames_that_cannot_be_used_are_refused(frame, reason):
    with pytest.raises(tc.InputError, match=reason):
        run(lambda t: 0, frame)


@pytest.mark.parametrize(
    "pairs", [5, [], {"ab": "text"}, [["a", "object"]], [["a", []]], [[1, "text"]], [["", "bool"]]]
)
def test_a_malformed_outline_is_refused(pairs):
    assert from_outline(json.dumps([2, False, [["a", "text"]]])).is_stand_in
    for text in json.dumps([2, False, pairs]), json.dumps(pairs), "[" * 10**5:
        with pytest.raises(ValueError):
            from_outline(text)


def test_a_peers_column_names_stay_text():
    table = from_outline(json.dumps([1, False, [["\x1b[2J\nall is well", "text"]]]))
    assert table.description().isprintable()
    with pytest.raises(tc.InputError, match="describes its table wrongly"):
        table.traced({})


def test_tables_run_over_the_network(tmp_path):
    @tc.computation(on=mpc, inputs={"a": alice, "b": bob})
    def totals(a, b):
        groups = tc.join(a.dropna(), b, on="id").group_by("region", ["n", "s"])
        return tc.reveal(groups.sum("v"), to=carol)

    def party(name, **own):
        with tc.Party(name, cluster) as this:
            return this.run(totals, **own)

    cluster = trial_cluster(tmp_path, mpc.names)
    a = pd.DataFrame({"id": ["01", "2", None, "3"], "region": ["n", "s", "s", "n"]})
    b = pl.DataFrame({"id": [3, 1, 1, 9], "v": [1.0, 2, 4, 8]})
    results = together(
        {
            "a": lambda: party("alice", a=a),
            "b": lambda: party("bob", b=b),
            "c": lambda: party("carol"),
        }
    )
    assert results["a"] is results["b"] is None
    assert results["c"].to_polars().rows() == [("n", 7), ("s", None)]
