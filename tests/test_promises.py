"""Right or refused, and nothing revealed but by `tc.reveal`."""

import numpy as np
import pytest

import tercet as tc
from tercet.runtime.local import LocalParties

alice, bob, carol, dave, erin = tc.hosts("alice", "bob", "carol", "dave", "erin")
mpc = tc.replicated(alice, bob, carol)
UNIT = 2.0**-30
X, Y = np.array([1.5, -2.0, 0.25]), np.array([0.5, 3.0, -4.0])


def joint(function, x=alice, y=bob, on=mpc):
    return tc.computation(on=on, inputs={"x": x, "y": y})(function)


def run(function, *args, listen=None, **owners):
    """On the reference kernels, which need no compiling."""
    plan, arrays = joint(function, **owners).prepare(args or (X, Y), {})
    return plan.results(LocalParties(plan.compiled, tuned=False).run(arrays, listen=listen))


def received(function, party, *args, **owners):
    """The bytes of each message that a party gets in a run."""
    messages = []

    def listen(rounds):
        messages.extend(x.tobytes() for frame in rounds[party].receives.values() for x in frame)

    run(function, *args, listen=listen, **owners)
    return messages


def product(x, y):
    return tc.reveal(x * y, to=carol)


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (np.nan, "NaN or infinity"),
        (-np.inf, "NaN or infinity"),
        (2.0**24 + 1, r"within the bound 16777216.*tc\.Input\(alice, bound="),
        (-1e300, "within the bound"),
        (1e-12, "shared as zero"),
    ],
)
def test_a_bad_input_is_refused_before_its_owner_sends(value, message):
    heard = []
    with pytest.raises(tc.RangeError, match=f"'x' of alice.*{message}") as caught:
        run(product, np.array([0, value, 0]), Y, listen=heard.append)
    assert caught.value.source.text == "return tc.reveal(x * y, to=carol)"
    assert not heard


@pytest.mark.parametrize(
    "move", [np.transpose, np.ravel, lambda x: x[::-1], lambda x: np.broadcast_to(x, (2, 2, 3))]
)
def test_a_vanishing_input_is_refused_however_it_is_arranged(move):
    with pytest.raises(tc.RangeError, match="shared as zero"):
        run(lambda x, y: tc.reveal(move(x) * y[0], to=bob), np.full((2, 3), 1e-12), Y)


@pytest.mark.parametrize(("value", "bound"), [(2.0**24, None), (-1e12, 1e12), (0.0, 1), (1.0, 1)])
def test_an_input_may_reach_its_bound(value, bound):
    result = run(product, np.full(3, value), Y, x=tc.Input(alice, bound))
    np.testing.assert_array_equal(result, value * Y)


@pytest.mark.parametrize("value", [1.001, np.int64(-2)])
def test_a_declared_bound_is_checked(value):
    with pytest.raises(tc.RangeError, match="within the bound 1;"):
        run(product, value, Y, x=tc.Input(alice, bound=1))


def test_a_host_value_with_no_bound_is_checked_and_the_advice_works():
    x = np.full(3, 20.0)
    with pytest.raises(tc.RangeError, match=r"alice computed.*tc\.narrow\(value, bound\)"):
        run(lambda x, y: product(np.exp(x), y), x, Y)
    result = run(lambda x, y: product(tc.narrow(np.exp(x), 1e9), y), x, Y)
    np.testing.assert_allclose(result, np.exp(x) * Y, rtol=1e-15)


@pytest.mark.parametrize("dtype", [tc.fixed(24, 30), tc.fixed(12, 16, ring=64)])
def test_a_growing_value_is_right_or_refused(dtype):
    def program(x, y):
        z = x * y
        for _ in range(4):
            z = z * z
        return tc.reveal(z, to=alice)

    outcomes = []
    for power in range(12):
        try:
            result = run(program, 2.0**power, -1.0, on=tc.replicated(alice, bob, carol, dtype))
            outcomes.append("right" if result == 2.0 ** (16 * power) else "wrong")
        except tc.RangeError as error:
            outcomes.append(error.source.text)
    assert outcomes[:2] == ["right"] * 2
    assert set(outcomes) == {"right", "z = z * z"}


def test_an_integer_that_its_dtype_cannot_hold_is_refused():
    assert run(product, np.int64(-(2**31)), np.int64(2**32)) == -(2**63)
    with pytest.raises(tc.RangeError, match="fit int64"):
        run(product, np.int64(2**31), np.int64(2**32))


def test_a_failed_guard_is_announced_with_its_line_and_stops_every_reveal():
    def program(x, y):
        early = tc.reveal(x + y, to=dave)
        fine = tc.narrow(x - y, 1e6)
        bad = tc.narrow(x * y, 1)
        return early, tc.reveal(fine + bad, to=dave)

    senders = set()
    with pytest.raises(tc.RangeError) as caught:
        run(program, listen=lambda rounds: senders.update(rounds["dave"].receives))
    assert caught.value.source.text == "bad = tc.narrow(x * y, 1)"
    assert senders == {"carol"}  # Her verdict.


def test_a_refused_run_does_not_spoil_the_next():
    computation = joint(lambda x, y: tc.reveal(tc.narrow(x * y, 8), to=alice))
    with pytest.raises(tc.RangeError):
        computation(X * 100, Y)
    np.testing.assert_array_equal(computation(X, Y), X * Y)


@pytest.mark.parametrize("value", [987654321.0, 987654.0])
def test_no_value_appears_in_an_error(value):
    with pytest.raises(tc.RangeError) as caught:
        run(lambda x, y: tc.reveal(tc.narrow(x + y, 8), to=alice), value, 0.0)
    assert "987" not in f"{caught.value} {caught.value.args} {caught.value.__context__}"


def used_at_a_host(x, y):
    with carol:
        return x + y


@pytest.mark.parametrize(
    "function",
    [
        lambda x, y: x + y,
        lambda x, y: {"nested": [tc.share(x)]},
        lambda x, y: 1 if (x < y)[0] else 0,
        used_at_a_host,
    ],
)
def test_nothing_is_revealed_implicitly(function):
    with pytest.raises(tc.TraceError, match=r"tc\.reveal|np\.where") as caught:
        run(function)
    assert caught.value.source.file == __file__
    assert caught.value.source.text in str(caught.value)


@pytest.mark.parametrize("convert", [float, int, np.asarray])
def test_a_secret_cannot_be_converted(convert):
    with pytest.raises(tc.TraceError, match="a secret value cannot become") as caught:
        run(lambda x, y: convert((x + y)[0]))
    assert "convert(" in caught.value.source.text


def test_the_suggested_rewrites_work():
    def shown_first(x, y):
        return used_at_a_host(tc.reveal(x, to=carol), tc.reveal(y, to=carol))

    np.testing.assert_array_equal(run(shown_first), X + Y)
    chosen = run(lambda x, y: tc.reveal(np.where(x < y, 1, 0), to=alice))
    np.testing.assert_array_equal(chosen, X < Y)


def test_a_type_whose_product_does_not_fit_is_refused():
    assert tc.fixed(13, 16, ring=64).ring == 64
    with pytest.raises(tc.TraceError, match="use ring=128"):
        tc.fixed(14, 16, ring=64)


def test_each_run_has_fresh_masks():
    plan, arrays = joint(product).prepare((np.zeros(64), np.zeros(64)), {})
    parties, messages = LocalParties(plan.compiled), []

    def listen(rounds):
        frames = (frame for own in rounds.values() for frame in own.sends.values())
        messages.extend(x.tobytes() for frame in frames for x in frame)

    for _ in range(2):
        np.testing.assert_array_equal(parties.run(arrays, listen=listen)[0], 0)
    assert len(set(messages)) == len(messages) > 0


def test_all_uses_of_a_value_see_the_same_rounding():
    def program(x, y):
        p = x * y
        rows = tc.scan(lambda _, k: (None, p + k), None, np.zeros(2))[1]
        copies = np.broadcast_to(x * x[::-1] * y, (2, 200))
        return tc.reveal(p, alice), tc.reveal((p, rows, copies, p == p[::-1][::-1]), [bob, dave])

    x, y = np.random.default_rng(0).uniform(-1, 1, (2, 200))
    first, (second, rows, copies, equal) = run(program, x, y)
    np.testing.assert_array_equal([second, *rows], [first] * 3)
    np.testing.assert_array_equal(*copies)
    assert equal.all()


def test_a_reveal_shows_only_the_fractional_bits_of_the_type():
    x, y = np.random.default_rng(0).integers(-(2**20), 2**20, (2, 200)) * UNIT
    units = run(product, x, y) / UNIT
    np.testing.assert_array_equal(units, np.rint(units))
    assert np.abs(units - x * y / UNIT).max() < 1


def test_a_reveal_of_booleans_clears_the_spare_lanes():
    summands = received(lambda x, y: tc.reveal(x < y, to=dave), "dave")
    first, second = (int.from_bytes(x, "little") for x in summands)
    assert first ^ second == 0b010


@pytest.mark.parametrize("factor", [1e-9, -3e-13, np.array([1e-9, 1.0, 1e-6])])
def test_a_tiny_public_factor_keeps_its_digits(factor):
    x = X * 2**22
    result = run(lambda x, y: tc.reveal((x + y) * factor, to=alice), x, Y)
    np.testing.assert_allclose(result, (x + Y) * factor, rtol=0, atol=2 * UNIT)


@pytest.mark.parametrize("constant", [0.05, -0.1, 1 / 3, 1e30, -np.inf])
def test_a_compared_constant_is_encoded_like_an_input(constant):
    def program(x, y):
        x = tc.share(x)
        return tc.reveal([x >= constant, x > constant, x == constant, x <= constant], to=bob)

    x = np.array([0.05, -0.1, 1 / 3, 0.05 - 2 * UNIT, 0.05 + 2 * UNIT])
    np.testing.assert_equal(run(program, x, Y), program(x, Y))


def test_annotations_may_name_what_only_a_type_checker_imports():
    def program(x: Absent, y: Absent) -> Absent:  # noqa: F821
        return tc.reveal(x + y, to=alice)

    np.testing.assert_array_equal(run(program), X + Y)


def test_ops_on_one_hosts_values_run_there_with_numpy_types():
    def program(x, y):
        return np.sort(x.astype(np.float32)) * 1e30, np.argmax(y)

    result, expected = run(program), program(X, Y)
    np.testing.assert_equal(result, expected)
    assert result[0].dtype == np.float32
    assert joint(program).explain(X, Y).bytes == 0


def test_share_and_with_keep_an_op_from_its_owner():
    def pinned(x, y):
        with mpc:
            z = x * 2.0**-40
        return tc.reveal(z, to=alice)

    def shared(x, y):
        return tc.reveal(tc.share(x) * 2.0**-40, to=alice)

    x = np.full(3, 2.0**20 + 0.5)
    assert (run(lambda x, y: x * 2.0**-40, x, Y) / UNIT % 1).all()
    for program in pinned, shared:
        assert set(run(program, x, Y) / UNIT) <= {1024, 1025}


def test_with_makes_a_public_value_a_hosts_own():
    def program(x, y):
        with bob:
            mine = np.ones(3) + tc.constant(X)
        with alice:
            return mine + x

    with pytest.raises(tc.TraceError, match="a value of bob cannot be used at alice"):
        run(program)


@pytest.mark.parametrize(
    "hosts", [(alice, bob, carol), (alice, bob, dave), (carol, dave, erin), (bob, dave, erin)]
)
def test_mirrored_values_meet_secrets_and_their_own_hosts(hosts):
    def program(x, y):
        with hosts[-1]:
            own = x + 1
        return own, tc.reveal(np.exp(x) * tc.share(y) + x, to=tc.mirrored(*hosts))

    own, mixed = run(program, x=tc.mirrored(*hosts))
    np.testing.assert_array_equal(own, X + 1)
    np.testing.assert_allclose(mixed, np.exp(X) * Y + X, atol=1e-8)


@pytest.mark.parametrize("owners", [(dave, erin), (dave, dave), (dave, alice), (carol, erin)])
@pytest.mark.parametrize("to", [alice, carol, dave, [bob, erin]])
def test_owners_and_receivers_may_be_outside(owners, to):
    def program(x, y):
        x, y = tc.share((x, y))
        return tc.reveal((x, x + y, x @ y, x < y), to=to)

    np.testing.assert_equal(run(program, x=owners[0], y=owners[1]), program(X, Y))


@pytest.mark.parametrize("party", ["alice", "bob", "erin"])
def test_what_outsiders_send_and_get_looks_random(party):
    zeros = np.zeros(512)
    messages = received(lambda x, y: tc.reveal(x * y, to=erin), party, zeros, zeros, x=dave)
    assert messages
    for message in messages:
        assert len(set(message)) > 240


def test_a_public_float_of_a_run_is_computed_once_and_sent():
    def program(x, y):
        return tc.reveal(tc.fori_loop(0, 3, lambda i, w: w * np.exp(-0.5 * i), x + y), to=alice)

    np.testing.assert_allclose(run(program), program(X, Y), atol=4 * UNIT)
    for party in "bob", "carol":
        floats = [np.frombuffer(x)[0] for x in received(program, party) if len(x) == 8]
        np.testing.assert_allclose(floats[:3], np.exp(-0.5 * np.arange(3)))
