"""Dropping low bits, and proving that high bits are absent. Both start from the split form."""

from tercet.ir.disclosures import Check
from tercet.protocols.circuit import Local
from tercet.protocols.shares import Additive, Shares
from tercet.protocols.trio import Trio


def exclusive_or(trio: Trio, c: Local, r: Local) -> Additive:
    """c ^ r as a number, for bits that P0 and P1 (c) and P2 (r) know. P2 deals r."""
    return Additive(trio, c.size, [r]) * (1 - (c << 1)) + c


def truncate(x: Additive, places: int, width: int) -> Additive:
    """x / 2^places, for 0 <= x < 2^(width - 1), rounded to a neighbour without bias.

    Modulo 2^width, c = x + r wraps exactly when the top bit of r is set and that of c is not, so
    x = c - r + 2^width msb(r) (1 - msb(c)) over the integers. Shifting c and r apart forgets the
    borrow between their low bits, which happens with probability frac(x / 2^places) for uniform r.
    Nothing can fail, and all that moves is masked. The result holds in the whole ring.
    """
    trio = x.trio
    c, r = _split_uniformly(x)
    wrapped = Additive(trio, x.size, [r.bits(width - 1, width)]) * (1 - c.bits(width - 1, width))
    # Exchanged before the shift, so that the zeros below it are not sent.
    return (wrapped.exchanged() << width - places) + c.bits(places, width) - r.bits(places, width)


def _split_uniformly(x: Additive) -> tuple[Local, Local]:
    """A split whose r is uniform and new: it may have been zero, or a multiple of something."""
    trio, circuit = x.trio, x.trio.circuit
    made_before = len(circuit.scope.nodes)
    c, r = x.split()
    if any(node.op == "draw" for node in circuit.scope.nodes[made_before:]):
        return c, r
    dither = circuit.draw(trio.all, x.size)
    return c + dither, r + dither


def guard(x: Additive, places: int, width: int, check: Check) -> None:
    """Pass if 0 <= x <= 2^places; a pass proves -2^places < x < 2^(places + 1), modulo 2^width.

    In range, (c >> places) - (r >> places) is 0 or 1, that is, equal to its own lowest bit. That
    bit is the XOR of a bit of c and a bit of r, so the test is linear once P2 has dealt.
    """
    c, r = x.split()
    lowest = exclusive_or(x.trio, c.bits(places, places + 1), r.bits(places, places + 1))
    require_zero(lowest + r.bits(places, width) - c.bits(places, width), width - places, check)


def require_zero(x: Shares, width: int, check: Check) -> None:
    """Have the next verdict fail unless x is 0 modulo 2^width. P0 and P1 learn nothing else."""
    first, second = x.halves()
    second = x.negated(second)
    for start in range(0, width, 64):
        stop = min(start + 64, width)
        x.trio.verdicts.require_equal(first.bits(start, stop), second.bits(start, stop), check)
