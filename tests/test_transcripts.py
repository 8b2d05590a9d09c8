"""What a party receives does not depend on other parties' inputs, as far as statistics can see."""

import numpy as np
import pytest
from scipy import stats

import tercet as tc
from tercet.compiler import pipeline
from tercet.ir.errors import AuditError
from tercet.protocols.circuit import Circuit
from tercet.runtime.local import LocalParties

a, b, c, owner = tc.hosts("a", "b", "c", "owner")
SIZE, RUNS = 64, 40
FALSE_ALARM = 1e-9  # The keys are fresh, so the test cannot be seeded; this is its risk.


def compiled():
    @tc.computation(
        on=tc.replicated(a, b, c, tc.fixed(8, 18, ring=64)), inputs={"x": a, "y": b, "z": owner}
    )
    def job(x, y, z):
        product = tc.narrow(x * y + z, 200)
        scores = np.sort(tc.sigmoid(product) + np.maximum(product, 0) / (1 + np.abs(x - y)))
        return tc.reveal(scores[-1] >= 0, to=[a, b, c])

    return job.prepare((np.zeros(SIZE),) * 3, {})[0].compiled


def received(parties, inputs):
    """For each party, the bits of each message that it received, one row a run."""
    runs = {name: [] for name in "abc"}
    for _ in range(RUNS):
        heard = {name: [] for name in runs}

        def listen(rounds, heard=heard):
            for name, messages in heard.items():
                messages += [
                    np.unpackbits(x) for frame in rounds[name].receives.values() for x in frame
                ]

        assert parties.run(inputs, listen=listen) == {0: True}
        for name, messages in heard.items():
            runs[name].append(messages)
    return {
        name: [np.array(each) for each in zip(*rows, strict=True)] for name, rows in runs.items()
    }


def smallest_chance(program):
    """That the transcripts of two inputs with one result would differ as much as they do by luck.

    Each party's own input is the same in both. Every bit of a message, and the message as a whole,
    is compared by a chi-squared test.
    """
    parties, chances = LocalParties(program), []
    zeros = {name: np.zeros(SIZE) for name in "xyz"}
    first = received(parties, zeros)
    others = {"x": np.full(SIZE, -7.3), "y": np.full(SIZE, 9.1), "z": np.linspace(-100, 100, SIZE)}
    for name, own in {"a": "x", "b": "y", "c": None}.items():
        second = received(parties, others | ({own: zeros[own]} if own else {}))
        for one, other in zip(first[name], second[name], strict=True):
            ones = one.sum(axis=0, dtype=float), other.sum(axis=0, dtype=float)
            share = (ones[0] + ones[1]) / (2 * RUNS)
            varies = (share > 0) & (share < 1)
            if varies.any():
                # Each term is the square of a hypergeometric deviation, with light tails.
                terms = (ones[0] - ones[1])[varies] ** 2 / (
                    2 * RUNS * (share * (1 - share))[varies]
                )
                chances.append(stats.chi2.sf(terms.sum() / 4, varies.sum()))
                chances.append(stats.chi2.sf(terms.max(), 1) * varies.sum())
    return min(chances) * len(chances)


def test_two_inputs_with_one_result_look_alike():
    assert smallest_chance(compiled()) > FALSE_ALARM


@pytest.mark.parametrize("sender", ["a", "b"])
def test_a_missing_mask_shows(sender, monkeypatch):
    hide = Circuit.hide

    def without_one_mask(circuit, x, key, to, op):
        if x.node.op == "encode" and x.holders == {sender}:
            return x.send(to[0]), circuit.constant(0, x.size)
        return hide(circuit, x, key, to, op)

    monkeypatch.setattr(Circuit, "hide", without_one_mask)
    with pytest.raises(AuditError):
        compiled()
    monkeypatch.setattr(pipeline, "audit", lambda *args: None)
    assert smallest_chance(compiled()) < FALSE_ALARM
