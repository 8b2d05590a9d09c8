"""Truncation and the guard on a small ring: every value under every mask, through the compiler."""

import itertools

import numpy as np
import pytest

import tercet as tc
from tercet.compiler.pipeline import Compiled
from tercet.ir.disclosures import Disclosure
from tercet.ir.intervals import Interval
from tercet.ir.types import INT64
from tercet.protocols import sharing, truncation
from tercet.protocols.circuit import Circuit
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Additive
from tercet.protocols.trio import Trio
from tercet.protocols.verdicts import Verdicts
from tercet.runtime.local import LocalParties

PLACEMENT = tc.replicated(*tc.hosts("p0", "p1", "p2"))


class Chosen(Additive):
    """A secret whose split form is c - r for the inputs c and r."""

    @classmethod
    def of_inputs(cls, size):
        circuit = Circuit(PLACEMENT.names)
        trio = Trio(Verdicts(circuit, PLACEMENT.names), PLACEMENT)
        c, r = (
            circuit.derive(
                "encode",
                [circuit.add("input", (), (name, None), INT64, (size,), at)],
                (0, 64),
                size,
            )
            for name, at in (("c", trio.at01), ("r", trio.at2))
        )
        return cls(trio, size, [c, -r])


def parties_for(trio, result=None):
    circuit = trio.circuit
    if result is not None:
        # Wider than the ring of the operand, as the result has to hold in the whole ring.
        number = Number(result, (result.size,), 0, Interval(-(2**62), 2**62 - 1))
        circuit.disclosures.append(Disclosure(("p0",), "the result"))
        circuit.program.results = [sharing.reveal(number, ["p0"], INT64)]
    trio.verdicts.settle()
    return LocalParties(Compiled(circuit))


def split_form(x, r, width):
    """With rubbish above the width, which the protocols must ignore."""
    rubbish = np.random.default_rng(0).integers(-(2**20), 2**20, (2, np.size(x))) << width
    return {"c": (x + r) % 2**width + rubbish[0], "r": r + rubbish[1]}


@pytest.mark.parametrize(("width", "places"), [(2, 1), (7, 1), (7, 3), (7, 6)])
def test_truncation_of_every_value_under_every_mask(width, places, monkeypatch):
    monkeypatch.setattr(truncation, "_split_uniformly", Additive.split)  # Keep the chosen masks.
    x, r = np.indices((2 ** (width - 1), 2**width))
    secret = Chosen.of_inputs(x.size)
    parties = parties_for(secret.trio, truncation.truncate(secret, places, width))
    result = parties.run(split_form(x.ravel(), r.ravel(), width))[0].reshape(x.shape)
    rounds_up = x % 2**places + r % 2**places >= 2**places
    np.testing.assert_array_equal(result, (x >> places) + rounds_up)
    np.testing.assert_array_equal(result.mean(axis=1), x[:, 0] / 2**places)


@pytest.mark.parametrize("mask", [0, 7, 96])
def test_truncation_has_no_bias_when_the_mask_is_not_uniform(mask):
    width, places, repeats = 7, 3, 4000
    x = np.repeat(np.arange(2 ** (width - 1)), repeats)
    secret = Chosen.of_inputs(x.size)
    parties = parties_for(secret.trio, truncation.truncate(secret, places, width))
    error = parties.run(split_form(x, mask, width))[0] - x / 2**places
    assert np.abs(error).max() < 1
    assert np.abs(error.reshape(-1, repeats).mean(axis=1)).max() < 0.06  # 7.5 deviations.


def guard_verdicts(places, width):
    """Whether each x passes under each r. A verdict covers a whole run, so each has its own."""
    secret = Chosen.of_inputs(1)
    truncation.guard(secret, places, width, secret.trio.check("x", "be small"))
    parties = parties_for(secret.trio)
    passed = np.ones((2**width, 2**width), bool)
    for x, r in itertools.product(range(2**width), repeat=2):
        try:
            parties.run(split_form(x, r, width))
        except tc.RangeError:
            passed[x, r] = False
    return passed


@pytest.mark.parametrize(("width", "places"), [(4, 2), (5, 1), (5, 3)])
def test_guard_passes_in_exactly_its_region(width, places):
    passed, step = guard_verdicts(places, width), 2**places
    x, r = np.indices(passed.shape)
    np.testing.assert_array_equal(passed, (x + r % step) % 2**width < 2 * step)
    assert np.flatnonzero(passed.all(axis=1)).tolist() == list(range(step + 1))
    possible = {value % 2**width for value in range(1 - step, 2 * step)}
    assert set(np.flatnonzero(passed.any(axis=1))) == possible


@pytest.mark.parametrize("wrong", [[0], [69], [3, 4], range(70)])
def test_failures_in_a_tensor_neither_hide_nor_cancel(wrong):
    secret = Chosen.of_inputs(70)
    truncation.guard(secret, 2, 7, secret.trio.check("x", "be small"))
    parties, x = parties_for(secret.trio), np.ones(70, int)
    assert parties.run(split_form(x, 5, 7)) == {}
    x[list(wrong)] = 40
    with pytest.raises(tc.RangeError, match="x must be small"):
        parties.run(split_form(x, 5, 7))
