"""`tc.require` stops a run exactly when its condition fails, wherever the condition is held."""

import numpy as np
import pytest

import tercet as tc
from clusters import together, trial_cluster
from support import HOSTS, alice, bob, carol
from tercet.runtime.local import LocalParties

MESSAGE = "every value must be positive; drop the others"
GOOD, BAD = np.arange(1.0, 71.0), np.append(np.arange(1.0, 70.0), 0)


def job(body, held):
    @tc.computation(on=tc.replicated(*HOSTS), inputs={"x": alice, "y": bob})
    def run(x, y):
        body(held(x), held(x)[0] if held is np.copy else y)
        return tc.reveal(x[0] + y, to=bob)

    return run


def plainly(x, y):
    tc.require(x > 0, MESSAGE)


def in_a_loop_whose_result_is_unused(x, y):
    tc.fori_loop(0, len(x), lambda i, carry: tc.require(x[i] > 0, MESSAGE) or carry, 0)


def in_branches(x, y):
    tc.cond(y > 0, lambda: plainly(x, y) or y, lambda: tc.require(False, "not taken") or y)
    tc.cond(y < 0, lambda: tc.require(x < 0, "not taken") or y, lambda: y)


def beside_a_loop_of_no_passes(x, y):
    def step(carry, row):
        tc.require(row * y > 0, "no such row")
        return carry / row, None

    tc.scan(step, y, x[:0])
    plainly(x, y)


@pytest.mark.parametrize("held", [np.copy, tc.share], ids=["host", "secret"])
@pytest.mark.parametrize(
    "body", [plainly, in_a_loop_whose_result_is_unused, in_branches, beside_a_loop_of_no_passes]
)
def test_one_false_element_refuses_the_run(body, held):
    run = job(body, held)
    assert run(GOOD, 2.0) == 3
    with pytest.raises(tc.RangeError, match=MESSAGE) as caught:
        run(BAD, 2.0)
    assert "tc.require" in caught.value.source.text
    assert MESSAGE in run.check(BAD, 2.0).refusal.reason
    checkers = "alice and bob" if held is tc.share else "alice"
    listed = [line for line in str(run.explain(GOOD, 2.0)).splitlines() if MESSAGE in line]
    assert len(listed) == 1 and listed[0].endswith(f"checked by {checkers})")


def test_plain_and_public_conditions():
    plainly(GOOD, None)
    with pytest.raises(tc.RangeError, match=MESSAGE):
        plainly(BAD, None)
    with pytest.raises(tc.RangeError, match=MESSAGE):
        job(lambda x, y: plainly(BAD, y), tc.share)(GOOD, 2.0)
    with pytest.raises(tc.TraceError, match="needs a message"):
        tc.require(True, "")


@pytest.mark.parametrize("held", [np.copy, tc.share], ids=["host", "secret"])
def test_separate_parties_all_get_the_message_and_no_result(held, tmp_path):
    cluster, run = trial_cluster(tmp_path, [host.name for host in HOSTS]), job(plainly, held)

    def part(name, **inputs):
        def call():
            with tc.Party(name, cluster=cluster) as party:
                return party.run(run, **inputs)

        return call

    calls = {"alice": part("alice", x=BAD), "bob": part("bob", y=2.0), "carol": part("carol")}
    for outcome in together(calls).values():
        assert isinstance(outcome, tc.RangeError) and MESSAGE in str(outcome)


def on_a_revealed_value(x, y):
    tc.require(tc.reveal(tc.share(x) * y, to=alice) > 0, MESSAGE)


def in_a_branch_of_its_host(x, y):
    tc.cond(x[0] > 0, lambda: plainly(x, y) or y, lambda: y)


def on_the_result_of_a_loop(x, y):
    plainly(tc.fori_loop(0, 2, lambda i, z: z * 2, x), y)


@pytest.mark.parametrize(
    "body",
    [
        on_a_revealed_value,
        in_a_loop_whose_result_is_unused,
        in_a_branch_of_its_host,
        on_the_result_of_a_loop,
    ],
)
def test_a_later_reveal_waits_for_a_hosts_requirement(body):
    @tc.computation(on=tc.replicated(*HOSTS), inputs={"x": alice, "y": bob})
    def run(x, y):
        body(x, y if body is on_a_revealed_value else x[0])
        return tc.reveal(y, to=carol)

    y = np.float64(1234.5678)
    passed, refused = received(run, "carol", y)
    assert y.tobytes() in passed and y.tobytes() not in refused


@pytest.mark.parametrize("held", [np.copy, tc.share], ids=["host", "secret"])
def test_a_reveal_is_not_hoisted_past_a_requirement_in_its_loop(held):
    @tc.computation(on=tc.replicated(*HOSTS), inputs={"x": alice, "y": bob})
    def run(x, y):
        def step(i, total):
            tc.require(held(x)[-1 - i] > 0, MESSAGE)
            return total + tc.reveal(y, to=carol)

        return tc.fori_loop(0, 2, step, 0.0)

    y = np.float64(1234.5678)
    passed, refused = received(run, "carol", y)
    assert y.tobytes() in passed and y.tobytes() not in refused


def a_guard_in_a_loop(x, y):
    def step(i, carry):
        return tc.narrow(carry[0] * x, 10), carry[1] + tc.reveal(y, to=carol)

    return sum(tc.fori_loop(0, 2, step, (x * y, 0.0)))


def a_hosts_check_of_a_revealed_value(x, y):
    return tc.narrow(tc.reveal(x * y, to=alice), 10) * y


def a_hosts_check_after_a_loop(x, y):
    return tc.narrow(tc.fori_loop(0, 3, lambda i, z: z * z + 1, x), 10) * y


def a_hosts_check_in_a_loop(x, y):
    return tc.fori_loop(0, 3, lambda i, z: tc.narrow(z * z + 1, 10), x) * y


def a_check_on_sharing(x, y):
    return np.exp(tc.reveal(x * y / 100, to=alice)) * y


@pytest.mark.parametrize(
    "body",
    [
        a_guard_in_a_loop,
        a_hosts_check_of_a_revealed_value,
        a_hosts_check_after_a_loop,
        a_hosts_check_in_a_loop,
        a_check_on_sharing,
    ],
)
def test_a_later_reveal_waits_for_any_other_check(body):
    @tc.computation(on=tc.replicated(*HOSTS), inputs={"x": alice, "y": bob})
    def run(x, y):
        return tc.reveal(body(x, y), to=alice), tc.reveal(y, to=carol)

    y = np.float64(1234.5678)
    passed, refused = received(run, "carol", y, np.full(3, 1e-3), np.arange(1.0, 4), "must")
    assert y.tobytes() in passed and y.tobytes() not in refused


def test_an_encrypted_reply_waits_for_the_evaluators_requirement():
    @tc.computation(on=tc.encrypted(bob, alice), inputs={"x": alice, "y": bob})
    def run(x, y):
        in_a_loop_whose_result_is_unused(x, y)
        return tc.reveal(x[0] * y, to=bob)

    passed, refused = received(run, "bob", 2.0)
    assert passed and not refused


def received(run, name, y, good=GOOD, bad=BAD, message=MESSAGE):
    """The bytes that reach a party in a run that passes, and in one that is refused."""

    def listen(rounds):
        heard[-1] += b"".join(x.tobytes() for xs in rounds[name].receives.values() for x in xs)

    plan, inputs = run.prepare((good, y), {})
    parties, heard = LocalParties(plan.compiled, tuned=False), [b""]
    parties.run(inputs, listen=listen)
    heard.append(b"")
    with pytest.raises(tc.RangeError, match=message):
        parties.run(inputs | {"x": bad}, listen=listen)
    return heard
