"""The join protocol, and sizes that depend on data."""

import functools
import itertools
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

import tercet as tc
from clusters import together, trial_cluster
from operations import DEFAULT, NARROW
from support import HOSTS, OUTSIDERS, alice, bob, carol, run_proved
from tercet.compiler.audit import audit
from tercet.frontend.matching import Matching
from tercet.ir.disclosures import Check
from tercet.ir.errors import AuditError
from tercet.ir.source import NOWHERE
from tercet.kernels import matching
from tercet.runtime.local import LocalParties
from tercet.vm.machine import Machine

mpc = tc.replicated(*HOSTS)


def joining(left=alice, right=bob, to=carol):
    @tc.computation(on=mpc, inputs={"x": left, "y": right})
    def pairs(x, y):
        found = Matching(*(np.stack([z, z], 1).astype(np.uint64) // 100 for z in (x, y)))
        columns = found.rows(0, x), found.rows(1, y / 4) * 4, found.rows(0, x % 2 == 1)
        return tc.reveal(columns, to=to)

    return pairs


def rows(*keys):
    """The hundreds of a row are its key."""
    return np.array([100 * key + number for number, key in enumerate(keys)])


def require_join(results, x, y):
    expected = sorted((a, b, a % 2 == 1) for a in x for b in y if a // 100 == b // 100)
    assert sorted(zip(*results, strict=True)) == expected


@pytest.mark.parametrize("owners", list(itertools.permutations(HOSTS, 2)))
def test_any_two_of_the_three_can_join(owners):
    x, y = rows(5, 1, 9, 7), rows(7, 7, 2, 5, 7, 3)
    require_join(joining(*owners)(x, y), x, y)


@pytest.mark.parametrize(
    ("left", "right"), [([1], [1]), ([4, 4, 4], [4]), ([2, 2, 1, 3], [3, 8, 2]), ([1, 2], [2, 1])]
)
def test_keys_may_repeat_on_one_side(left, right):
    require_join(joining()(rows(*left), rows(*right)), rows(*left), rows(*right))


@pytest.mark.parametrize("dtype", [DEFAULT, NARROW], ids=["128", "64"])
def test_joined_columns_at_the_edges_of_their_ranges(dtype):
    """The protocol sums differences of neighbouring rows, which are twice as large."""

    @tc.computation(on=tc.replicated(*HOSTS, dtype=dtype), inputs={"x": alice, "y": bob})
    def pairs(x, y):
        found = Matching(*(np.stack([z, z], 1).astype(np.uint64) for z in (x, y)))
        columns = [tc.constant(column)[x] for column in edges] + [tc.constant(np.zeros(4))]
        return tc.reveal([found.rows(0, z) for z in (x, *columns)], to=carol)

    top, unit = 2.0**dtype.integral, 2.0**-dtype.fractional
    edges = [np.array([top, -top, top - unit, -unit])]
    for whole in np.int64, np.uint64, np.int8:
        edges.append(np.array([np.iinfo(whole).min, np.iinfo(whole).max] * 2, whole))
    y = np.array([3, 0, 1, 1, 2, 7, 0])
    keys, *columns, zeros = run_proved(pairs, np.arange(4), y, tuned=False)
    assert sorted(keys) == [0, 0, 1, 1, 2, 3] and not zeros.any()
    for column, edge in zip(columns, edges, strict=True):
        np.testing.assert_array_equal(column, edge[keys], strict=True)


def test_places_that_would_show_a_repeated_pick_are_not_sent(monkeypatch):
    def distinct_rows(side, length, pairs):
        return pairs[side][:length]

    monkeypatch.setattr(matching, "distinct_rows", distinct_rows)
    with pytest.raises(tc.TercetError, match="picks one element twice"):
        joining()(rows(1, 2), rows(1, 1))


def test_the_order_of_the_pairs_does_not_show_which_share_a_key():
    x, y = rows(*range(20)), rows(*range(20), *range(20))
    results = joining()(x, y)
    require_join(results, x, y)
    assert np.sum(np.diff(results[0]) == 0) < 14  # One is expected, and 20 without a shuffle.


def test_repeats_on_both_sides_and_an_empty_join_are_refused():
    with pytest.raises(tc.RangeError, match="repeat on at most one side"):
        joining()(rows(1, 1, 2), rows(2, 3, 3))
    for right in rows(3), rows():
        with pytest.raises(tc.InputError, match="no key of the join is in both"):
            joining()(rows(1, 2), right)
    with pytest.raises(tc.TraceError, match="two different hosts"):
        joining(alice, alice)(rows(1), rows(1))


def test_tags_that_share_a_half_stay_apart():
    left, right = np.uint64([[1, 1], [1, 2], [5, 5]]), np.uint64([[1, 3], [1, 1]])
    check = Check((), "", "", "", NOWHERE)
    assert matching.pairs(check, left, right, np.arange(5)).tolist() == [[0], [1]]


def test_explain_lists_what_a_join_shows():
    text = str(joining().explain(rows(1, 2), rows(3)))
    assert "everyone: how many rows the join has" in text
    assert "carol: of the keys of a join, how often each anonymous one repeats" in text


def last_stage(computation, *args):
    call = computation.bind(args, {})
    forms, arrays = computation.given(call)
    outline = computation.plan(forms, call)
    return computation.sized(outline, call, lambda x: x.run_here(arrays, None))[0].compiled, arrays


def test_what_an_owner_receives_does_not_show_which_rows_matched():
    def first_bytes(y):
        """The first byte of each message to Alice, run after run."""
        compiled, arrays = last_stage(joining(), rows(1, 2, 3, 4), y)
        parties, seen = LocalParties(compiled), []

        def listen(rounds):
            seen[-1] += [x[0] for frame in rounds["alice"].receives.values() for x in frame]

        for _ in range(300):
            seen.append([])
            parties.run(arrays, listen=listen)
        return np.array(seen).T

    for a, b in zip(first_bytes(rows(1, 1, 1, 9)), first_bytes(rows(8, 4, 3, 2)), strict=True):
        assert stats.ks_2samp(a, b, method="asymp").pvalue > 1e-6


@pytest.mark.parametrize(("op", "position"), [("tags", 0), ("tags", 1), ("places", 0)])
def test_the_audit_rejects_a_key_or_an_order_that_the_receiver_knows(op, position):
    compiled, _ = last_stage(joining(), rows(1, 2), rows(2, 3))
    draw = next(node for node in compiled.graph.nodes if node.op == op).args[position]
    while draw.op != "draw":
        draw = draw.args[0]
    draw.params = (draw.params[0]._replace(holders=frozenset(mpc.names)),)
    with pytest.raises(AuditError, match="not masked"):
        audit(compiled.graph, compiled.circuit.disclosures)


@pytest.mark.parametrize(("op", "position"), [("tags", 0), ("tags", 1), ("places", 0)])
def test_the_audit_rejects_a_key_or_an_order_that_is_sent_as_a_mask(op, position):
    compiled, _ = last_stage(joining(), rows(1, 2), rows(2, 3))
    graph = compiled.graph
    sent = next(x for x in graph.nodes if x.op == "send" and x.args[0].op == op)
    draw = sent.args[0].args[position]
    while draw.op != "draw":
        draw = draw.args[0]
    message = sent.params[0]._replace(form="masked")
    graph.nodes.append(replace(draw, op="send", args=(draw,), params=(message,)))
    with pytest.raises(AuditError, match="not masked"):
        audit(graph, compiled.circuit.disclosures)


def over_the_network(folder, job, x, y):
    """Each party's result or error."""
    own = {"alice": {"x": x}, "bob": {"y": y}, "carol": {}, "dave": {}}
    cluster = trial_cluster(folder, list(own))

    def run(name):
        with tc.Party(name, cluster) as party:
            try:
                return party.run(job, **own[name])
            except tc.PeerError as error:
                return error

    return together({name: functools.partial(run, name) for name in own})


def test_a_join_runs_over_the_network_with_fresh_keys_for_each_stage(tmp_path, monkeypatch):
    used, fiber = [], Machine.fiber

    def watched(machine, arrays, keys):
        used.append(list(keys.values()))
        return fiber(machine, arrays, keys)

    monkeypatch.setattr(Machine, "fiber", watched)
    x, y = rows(5, 1, 9, 7), rows(7, 7, 2, 5)
    results = over_the_network(tmp_path, joining(to=OUTSIDERS[0]), x, y)
    assert results["alice"] == results["bob"] == results["carol"] == (None, None, None)
    require_join(results["dave"], x, y)
    assert max(Counter(itertools.chain(*used)).values()) == 2  # Its holders, in one stage.
    assert len(used) == 8


@pytest.mark.parametrize("size", [-1, 2**40])
def test_an_impossible_size_stops_all(tmp_path, monkeypatch, size):
    monkeypatch.setattr(matching, "count", lambda *_: np.int64(size))
    results = over_the_network(tmp_path, joining(to=OUTSIDERS[0]), rows(1, 2), rows(2, 3))
    assert all(isinstance(error, tc.PeerError) for error in results.values())
    assert any(f"a size of {size}" in str(error) for error in results.values())


def test_check_follows_a_join():
    report = joining().check(rows(1, 2), rows(2, 1, 1))
    assert report.refusal is None and {line.error for line in report.lines} == {0}


def test_a_hosts_mask_discloses_its_count_and_nothing_more():
    @tc.computation(on=mpc, inputs={"x": alice, "y": bob})
    def function(x, y):
        kept = x[:, x[0] > 0]
        return tc.reveal(kept[kept > 1].sum() * y[y != 0] / kept.shape[1], to=carol)

    for x in np.array([[1.0, -2, 3], [4, 5, 6]]), np.array([[0.5, 0, 0], [0, 5, 6]]):
        y = np.array([2.0, 0, 1])
        assert np.allclose(function(x, y), function.function(x, y))
    assert str(function.explain(x, y)).count("everyone: how many elements a mask selects") == 3


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (lambda x: tc.reveal(x, to=bob) if len(x[x > 0]) < 2 else None, "other things than"),
        (lambda x: tc.reveal(x, to=bob if len(x[x > 0]) < 2 else carol), "other things than"),
        (lambda x: x[tc.reveal(tc.share(x) > 0, to=alice)], "not through a secret"),
        (lambda x: tc.fori_loop(0, 2, lambda i, v: v + x[x > i].sum(), 0.0), "within a loop"),
        (lambda x: x[x[:1] > 0], "the mask has the shape"),
    ],
)
def test_a_size_cannot_change_what_is_disclosed(function, reason):
    with pytest.raises(tc.TraceError, match=reason):
        tc.computation(on=mpc, inputs={"x": alice})(function)(np.array([1.0, -1.0]))


def test_a_size_in_a_loop_is_found_before_it_unless_a_requirement_comes_first():
    @tc.computation(on=mpc, inputs={"x": alice, "y": bob})
    def job(x, y, requires):
        def step(i, total):
            if requires:
                tc.require(total > 0, "the total must be positive")
            return total + (x[x > 1] * y).sum()

        return tc.reveal(tc.fori_loop(0, 2, step, y), to=carol)

    assert job(np.array([1.0, 2, 3]), 2.0, False) == 22
    with pytest.raises(tc.TraceError, match="within a loop"):
        job(np.array([1.0, 2, 3]), 2.0, True)
