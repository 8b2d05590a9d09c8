"""Joins and concatenations of tables, against pandas."""

import datetime
import hashlib

import numpy as np
import pandas as pd
import polars as pl
import pytest

import tercet as tc
from frames import job, reference_kernels, require_same, run, run_probed  # noqa: F401
from tercet.tables import codes


def pairs(left, right):
    """The places of the keys that match, within a computation and outside one."""
    frames = [
        (pl if isinstance(keys, pl.Series) else pd).DataFrame({"id": keys, name: range(len(keys))})
        for keys, name in ((left, "i"), (right, "j"))
    ]

    def function(a, b):
        return tc.join(a, b, on="id")[["i", "j"]]

    private, plain = (
        sorted(x.to_polars().rows()) for x in (run(function, *frames), function(*frames))
    )
    assert private == plain
    return private


@pytest.mark.parametrize("seed", range(4))
def test_a_join_on_several_columns_is_pandas_merge(seed):
    rng = np.random.default_rng(seed)
    few, many = (
        pd.DataFrame(
            {
                "site": rng.choice(["a", "b", "ab"], 30),
                "id": rng.integers(-5, 5, 30),
                "v": rng.normal(size=30),
                name: rng.integers(0, 2, 30).astype(dtype),
            }
        )
        for name, dtype in (("flag", bool), ("small", np.int8))
    )
    frames = [few.drop_duplicates(["site", "id"]), many][:: (-1) ** seed]

    def function(a, b):
        both = tc.join(a, b, on=["site", "id"])
        return both.assign(site=both["site"] == "ab")

    expected = pd.merge(*frames, on=["site", "id"])
    require_same(tc.join(*frames, on=["site", "id"]), expected, any_order=True)
    expected = expected.assign(site=expected.site == "ab")
    require_same(run_probed(function, *frames), expected, any_order=True)


DAY = datetime.date(2020, 1, 2)


@pytest.mark.parametrize(
    ("left", "right", "expected"),
    [
        ([7, 8], [9.0, 7.0], [(0, 1)]),
        ([7, 8, 0], ["x", " 7", "8.0", "-0"], [(0, 1), (1, 2), (2, 3)]),
        (["007", "123", "-5"], [123.0, 7, 5], [(0, 1), (1, 0)]),
        (["007", "7", "1.10", "a"], ["7 ", "1.1", "A"], [(1, 0)]),
        (pd.array([7, "8", 9.0], object), ["9", "8", "7"], [(0, 2), (1, 1), (2, 0)]),
        (pd.Categorical([3, 4]), pl.Series(["4", "5"], dtype=pl.Categorical), [(1, 0)]),
        (np.uint64([2**64 - 1, 2**63, 5]), [-1, -(2**63), 5], [(2, 2)]),
        ([2**62, 2**62 + 1, -(2**63)], [str(2**62 + 1), str(-(2**63)), "9" * 30], [(1, 0), (2, 1)]),
        (["é"], ["e", "e\u0301"], [(0, 1)]),
        (pd.to_datetime([DAY]), pl.Series([DAY]), [(0, 0)]),
    ],
)
def test_an_id_is_one_key_however_it_is_typed(left, right, expected):
    assert pairs(left, right) == expected


@pytest.mark.parametrize(
    ("left", "right", "reason"),
    [
        (["007", "7"], [7], "spells one number in two ways"),
        ([1.5], [1], "not all whole numbers"),
        ([2.0**53], [2**53], "not all whole numbers below 2.53"),
        (["a", " "], ["a"], "alice's column 'id' has missing keys"),
        ([1], [1, np.nan], "bob's column 'id' has missing"),
        (pl.Series([0, None]), [0], "alice's column 'id' has missing"),
        ([1, 1], [1, 1], "repeat on at most one side"),
        (["P7"], [7], "no key of the join is in both"),
        (pl.Series([], dtype=pl.String), [7], "no key of the join is in both"),
    ],
)
def test_doubtful_keys_are_refused(left, right, reason):
    with pytest.raises(tc.TercetError, match=reason):
        pairs(left, right)


@pytest.mark.parametrize(
    ("dtype", "cause"), [("Int64", "match nothing"), ("float64", "row 1 of the column 'x'")]
)
def test_a_gap_in_a_row_that_matches_nothing_is_refused_with_a_remedy(dtype, cause):
    left = pd.DataFrame({"id": [1]})
    right = pd.DataFrame({"id": [1, 2], "x": pd.Series([3, None], dtype=dtype)})
    with pytest.raises(tc.RangeError, match=rf"bob.*dropna\(\).*{cause}"):
        run(lambda a, b: tc.join(a, b, on="id")["x"], left, right)
    assert run(lambda a, b: tc.join(a, b, on="id").fillna(0)["x"], left, right).tolist() == [3]


def test_codes_are_the_same_in_every_version():
    def blake(data, person):
        return hashlib.blake2b(data, digest_size=16, person=person).digest()

    for copies in 1, 9:
        found = codes.of_texts(np.array(["é", "-007"] * copies, object))[-2:]
        assert found[0].tobytes() == 2 * blake("é".encode(), b"tercet text")
        assert found[1, 2:].tolist() == codes.of_numbers(np.array([-7]))[0].tolist() == [7, 1]
    combined = codes.combined(found[:, :2], found[:, 2:])
    assert combined[1].tobytes() == blake(found[1].tobytes(), b"tercet columns")


LEFT = pd.DataFrame({"id": [1, 2, 3, 4], "v": [1.0, np.nan, 3, 4], "note": list("abab")})
RIGHT = pd.DataFrame({"id": [4, 2, 1, 1], "v": [5.0, 6, 7, 8]})


def test_gaps_can_be_filled_or_dropped_after_a_join():
    def function(a, b):
        both = tc.join(a, b, "id", suffixes=("", "_b")).drop("note")
        return both.fillna(-1), both.dropna(), both.fillna({"v": both["v_b"]})

    merged = LEFT.merge(RIGHT, on="id", suffixes=("", "_b")).drop(columns="note")
    expected = merged.fillna(-1), merged.dropna(), merged.fillna({"v": merged.v_b})
    for result, frame in zip(run(function, LEFT, RIGHT), expected, strict=True):
        require_same(result, frame, any_order=True)
    with pytest.raises(
        tc.RangeError, match=r"'a\[v\]' of alice holds NaN.*row \d of the column 'v' in a"
    ):
        run(lambda a, b: tc.join(a, b, "id")["v_x"], LEFT, RIGHT)


def test_rows_that_an_owner_filters_out_match_nothing():
    def function(a, b):
        return tc.join(a.filter(a["note"] == "a"), b.filter(b["v"] != 7), "id").drop("note")

    assert run(function, LEFT, RIGHT).to_polars().rows() == [(1, 1, 8)]


def test_explain_and_check_follow_a_join_which_shares_only_what_is_used():
    def total(a, b):
        return tc.join(a, b, "id")["v_y"].sum()

    explanation = job(total).explain(LEFT, RIGHT)
    assert explanation.bytes == job(total).explain(LEFT.assign(more=1.0), RIGHT).bytes
    assert [(x.receivers, x.what[:22]) for x in explanation.disclosures[4:]] == [
        (("carol",), "of the keys of a join,"),
        (("alice", "bob", "carol"), "how many rows the join"),
        (("carol",), "the float64 value"),
    ]
    report = job(total).check(LEFT, RIGHT)
    assert report.refusal is None and report.results == 26


def test_concat_matches_columns_by_name():
    frames = [
        pd.DataFrame({"k": ["a", "b"], "v": [1, 2], "ok": [True, False]}),
        pd.DataFrame({"ok": [True], "v": [2.5], "k": ["b"]}),
        pd.DataFrame({"v": [np.nan, 9], "k": ["c", "a"], "ok": [False, True]}),
    ]

    def function(a, b, c):
        rows = tc.concat([tc.concat([a, a]), b, c.filter(c["k"] != "c")])
        return rows.assign(k=rows["k"] == "b")

    expected = pd.concat([frames[0], *frames]).dropna()
    require_same(run_probed(function, *frames), expected.assign(k=expected.k == "b"))
    require_same(tc.concat(frames), pd.concat(frames))


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda a, b: tc.join(a, b, "note"), "no column 'note'"),
        (lambda a, b: tc.join(a, b, "id", ("", "")), "2 columns have the name 'v'"),
        (lambda a, b: tc.join(a, b["v"], "id"), "takes tables"),
        (lambda a, b: tc.join(a, a, "id"), "two different hosts"),
        (lambda a, b: tc.join(a.filter(b["v"] > 0), b, "id"), "join first"),
        (lambda a, b: tc.join(tc.join(a, b, "id"), b, "id"), "join first"),
        (lambda a, b: tc.join(a.assign(w=b["v"]), b, "id")["w"], "join first"),
        (lambda a, b: tc.concat([a, b]), "tables 1 and 2 has the column 'note'"),
        (lambda a, b: tc.concat([a, b.assign(note=1)]), "'note' is text in table 1"),
        (lambda a, b: tc.concat(a), "a list of tables"),
    ],
)
def test_mistakes_are_named(function, reason):
    with pytest.raises(tc.TraceError, match=reason):
        run(function, LEFT, RIGHT)
