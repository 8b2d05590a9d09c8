"""Filters and group statistics, against pandas, and what their results show."""

import numpy as np
import pandas as pd
import pytest

import tercet as tc
from frames import job, mpc, reference_kernels, require_same, run, run_probed  # noqa: F401
from support import alice, bob
from tercet.runtime.local import LocalParties

STATISTICS = ["count", "sum", "mean", "std", "var", "min", "max", "median"]
GRADES = ["top", "none", "low", "pair", "lone"]
rng = np.random.default_rng(0)
STAFF = pd.DataFrame(
    {
        "id": range(24),
        "grade": rng.permutation(["low"] * 12 + ["top"] * 9 + ["pair"] * 2 + ["lone"]),
        "year": rng.integers(2020, 2022, 24),
        "pay": rng.normal(0, 50_000, 24),
        "days": rng.integers(-9, 9, 24),
        "union": rng.random(24) < 0.5,
    }
)
HALVES = STAFF[:10], STAFF[10:]


def summary(table, column, min_size=1):
    groups = table.group_by("grade", GRADES, min_size)
    return groups.agg(**{name: (column, name) for name in STATISTICS})


def expected_summary(frame, column, min_size=1):
    result = frame.astype({column: float}).groupby("grade")[column].agg(STATISTICS)
    return result[result["count"] >= min_size].reindex(GRADES).reset_index()


@pytest.mark.parametrize(("column", "min_size"), [("pay", 1), ("days", 3), ("union", 2)])
def test_statistics_of_stacked_tables_are_pandas(column, min_size):
    expected = expected_summary(STAFF, column, min_size).astype({"min": float, "max": float})
    for result in (
        run_probed(lambda a, b: summary(tc.concat([a, b]), column, min_size), *HALVES),
        run(lambda t: summary(t, column, min_size), STAFF),
        summary(tc.concat(HALVES), column, min_size),
    ):
        require_same(result, expected)


def test_groups_follow_a_join_and_a_secret_filter():
    def function(a, b):
        both = tc.join(a, b, "id")
        return summary(both.filter(both["days"] > -5), "pay")

    unmatched = pd.DataFrame({"id": [99], "grade": ["unlisted"], "days": [0]})
    left = pd.concat([STAFF[["id", "grade", "days"]], unmatched])
    result = run(function, left, STAFF[["id", "pay"]])
    require_same(result, expected_summary(STAFF[STAFF.days > -5], "pay"))


def test_several_columns_and_secret_numbers_can_be_grouped_on():
    categories = {"year": [2020, 2021], "union": [False, True]}

    def function(a, b):
        groups = tc.share(tc.concat([a, b])).group_by(["year", "union"], categories)
        return groups[["pay", "days"]].mean(), groups.count()

    means, counts = run(function, *HALVES)
    groups = STAFF.groupby(["year", "union"])
    require_same(means, groups[["pay", "days"]].mean().reset_index())
    require_same(counts, groups.size().reset_index(name="count"))


def test_a_small_spread_beside_a_large_mean_is_kept():
    frame = pd.DataFrame({"k": [0, 0, 0, 1, 1, 1], "v": 9e6 + np.array([1, 1, 1, 0, 1e-4, 3e-4])})
    result = run(lambda t: tc.share(t).group_by("k", [0, 1]).std(), frame)
    require_same(result, frame.groupby("k").std().reset_index())


def received(computation, *frames):
    """All that the receiver's program outputs, before it is made a table."""
    plan, arrays = computation.prepare(frames, {})
    outputs = LocalParties(plan.compiled, tuned=False).run(arrays)
    return [outputs[k].tolist() for k in sorted(outputs)]


def test_nothing_tells_a_withheld_group_from_an_empty_one():
    def function(t):
        groups = tc.share(t).group_by("k", [0, 1, 2], min_size=3)
        return groups.agg(n="count", total=("v", "sum"), top=("v", "max"))

    seen = [
        received(job(function), pd.DataFrame({"k": k, "v": v}))
        for k, v in (([0, 0, 0, 1, 1], [1, 2, 3, 4, 5]), ([2, 1, 0, 0, 0], [9, 8, 1, 2, 3]))
    ]
    assert seen[0] == seen[1] and [3, 0, 0] in seen[0] and [6, 0, 0] in seen[0]


@pytest.mark.parametrize("place", [tc.share, lambda t: t])
def test_a_revealed_filter_shows_neither_the_other_rows_nor_any_place(place):
    def function(t):
        return place(t).filter(place(t["v"]) > 5)

    frames = [pd.DataFrame({"v": v}) for v in ([1, 2**62 + 1, 2, 7], [2**62 + 1, 7, 4, 5])]
    assert received(job(function), frames[0]) == received(job(function), frames[1])
    assert run(function, frames[0])["v"].tolist() == [2**62 + 1, 7]
    assert len(run(function, frames[0] * 0)) == 0


def test_the_rows_of_a_secret_filter_are_shuffled_before_they_are_revealed():
    explanation = job(lambda a, b: a[["pay"]].filter(b["union"])).explain(STAFF, STAFF)
    assert "shuffle" in explanation.stage("logical")
    assert not any("how many" in x.what for x in explanation.disclosures)


def test_a_filtered_column_counts_only_its_rows():
    def function(a, b):
        t = a.filter(b["days"] > 0)
        t = t.filter(t["pay"] < 40_000)
        t["rate"] = t["pay"] / np.maximum(t["days"], 0)
        x = t["pay"]
        spreads = x.std(), x.std(ddof=1), np.sum(x.mean() - x)
        others = (x > 0).any(), np.all(t["days"] > 0), t.count(), t["rate"].sum()
        return (np.mean(x), x.min(), x.max(), x.median(), *spreads, *others), np.maximum(x, 0)

    t = STAFF[(STAFF.days > 0) & (STAFF.pay < 40_000)]
    x = t.pay
    expected = [x.mean(), x.min(), x.max(), x.median(), x.std(ddof=0), x.std(), 0]
    expected += [(x > 0).any(), True, len(t), (x / t.days).sum()]
    results, column = run(function, STAFF, STAFF)
    np.testing.assert_allclose(results, expected, rtol=1e-7, atol=1e-6)
    np.testing.assert_allclose(column, np.maximum(x, 0), atol=1e-8)


def test_statistics_can_be_computed_with_and_stay_missing():
    def function(a, b):
        t = tc.concat([a, b])
        inside, outside = (
            t.filter(t["union"] == x).group_by("grade", GRADES).mean("pay") for x in (True, False)
        )
        ratios = inside.assign(pay=inside["pay"] / outside["pay"])
        return ratios, ratios.dropna(), ratios["pay"].mean(), ratios.fillna(0)["pay"]

    means = STAFF.groupby(["union", "grade"]).pay.mean()
    expected = (means[True] / means[False]).reindex(GRADES).reset_index()
    ratios, present, mean, filled = run(function, *HALVES)
    require_same(ratios, expected)
    require_same(present, expected.dropna())
    np.testing.assert_allclose([mean, *filled], [expected.pay.mean(), *expected.pay.fillna(0)])


def test_a_value_outside_the_categories_is_refused_unless_it_is_filtered_out():
    for counts in (
        lambda a, b: a.group_by("grade", ["low"]).count(),
        lambda a, b: tc.concat([a, b]).group_by("grade", ["low"]).count(),
    ):
        with pytest.raises(tc.RangeError, match=r"'grade' has a value .* none of its categories"):
            run(counts, *HALVES)

    def function(a, b):
        t = tc.concat([a, b])
        return t.filter(t.isin("grade", ["low"])).group_by("grade", ["low"]).count()

    assert run(function, *HALVES).to_polars().rows() == [("low", 12)]


def test_the_mean_of_no_rows_is_refused():
    with pytest.raises(tc.RangeError, match="too few rows are left for a mean"):
        run(lambda a, b: a.filter(b["days"] > 99)["pay"].mean(), STAFF, STAFF)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (len, "hides how many rows"),
        (lambda t: t[["pay"]].mean(), "hides how many rows"),
        (lambda t: np.cumsum(t["pay"]), "hides which rows"),
        (lambda t: t["pay"] @ t["pay"], "hides which rows"),
        (lambda t: np.concatenate([t["pay"], t["pay"]]), "hides which rows"),
        (lambda t: tc.softmax(t["pay"]), "hides which rows"),
        (lambda t: t["pay"][0], "hides which rows"),
        (lambda t: t[["pay"]].assign(tag="a"), "public text 'tag'"),
        (lambda t: t.filter(t["pay"]), "one boolean for each"),
        (lambda t: t.group_by("grade", ["a", " a"]), "must differ"),
        (lambda t: t.group_by("grade", "low"), "a list of public values"),
        (lambda t: t.group_by("year", ["2020"]), "holds numbers"),
        (lambda t: t.group_by(["grade", "year"], GRADES), "a list for each"),
        (lambda t: t.group_by("grade", GRADES, 0), "min_size"),
        (lambda t: t.group_by("grade", GRADES).agg(x=("pay", "mode")), "the statistics are"),
        (lambda t: np.sort(t.group_by("grade", GRADES).count()["count"]), "may have missing"),
    ],
)
def test_mistakes_are_named(function, reason):
    with pytest.raises(tc.TraceError, match=reason):
        run(lambda a, b: function(a.filter(b["union"])), STAFF, STAFF)


def test_an_owner_gets_its_own_filtered_table_back():
    @tc.computation(on=mpc, inputs={"a": alice, "b": bob})
    def function(a, b):
        return a[["id", "pay"]].filter(tc.reveal(b["union"], to=alice))

    require_same(function(STAFF, STAFF), STAFF[STAFF.union][["id", "pay"]])


def test_one_owners_groups_of_anothers_values_can_be_compared():
    def function(a, b):
        means = a.assign(pay=b["pay"]).group_by("grade", GRADES).mean("pay")["pay"]
        return means[0] - means[1:3]

    means = STAFF.groupby("grade").pay.mean()
    np.testing.assert_allclose(run(function, STAFF, STAFF), [np.nan, means.top - means.low])


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda t: t.groupby("year"), r"use t\.group_by"),
        (lambda t: t[["pay"]][:3]["pay"], r"use t\.filter"),
        (lambda t: t["grade"].sum(), "FILE:grade=number"),
        (lambda t: tc.share(t["wide"]), r""""t": tc.Input\(alice, bound={'wide': \.\.\.}"""),
    ],
)
def test_a_mistake_names_its_remedy(function, words):
    with pytest.raises((tc.TercetError, AttributeError), match=words):
        run(function, STAFF.assign(wide=1e12))


def test_groups_of_no_rows_are_missing():
    empty, expected = STAFF[:0], expected_summary(STAFF[:0], "pay")
    for result in (
        run(lambda a, b: summary(tc.concat([a, b]), "pay"), empty, empty),
        run(lambda t: summary(t, "days"), empty),
        summary(tc.concat([empty]), "pay"),
    ):
        require_same(result, expected)
