"""Secrets that stay shared from one run to a later one."""

from typing import NamedTuple

from tercet.ir.graph import Node
from tercet.ir.intervals import Interval
from tercet.ir.placements import Holders
from tercet.ir.types import BOOL, RING
from tercet.protocols import room
from tercet.protocols.bits import Bits
from tercet.protocols.circuit import Local
from tercet.protocols.control import Secret
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Additive, Boolean
from tercet.protocols.trio import Trio


class Encoding(NamedTuple):
    """The parts add up to value 2^scale modulo 2^128, and that lies within [low, high]."""

    scale: int
    low: int
    high: int


def part_name(name: str, holders: Holders) -> str:
    return f"{name}/{'+'.join(sorted(holders))}"


def keep(x: Secret) -> tuple[dict[Holders, Node], Encoding]:
    """A fresh replicated sharing, so that stored parts say nothing of how they were computed.

    s02 and s12 are new draws; P0 and P1 hide their summands with them, and exchange the rest.
    """
    x = Number.from_bits(x) if isinstance(x, Bits) else room.finished(x)
    trio, (p0, p1, _) = x.trio, x.trio.names
    first, second = x.shares.halves()
    s02, s12 = (trio.circuit.draw(pair, x.size) for pair in (trio.at02, trio.at12))
    s01 = (first - s02).send(p1, sender=p0) + (second - s12).send(p0, sender=p1)
    parts = {trio.at01: s01, trio.at02: s02, trio.at12: s12}
    nodes = {
        pair: trio.circuit.add("either", [part.node], (), RING, (x.size,), pair)
        for pair, part in parts.items()
    }
    return nodes, Encoding(x.scale, x.interval.low, x.interval.high)


def restore(trio: Trio, node: Node) -> Secret:
    """The secret of a `kept` node, whose parts are inputs of the pairs that hold them."""
    (name, encoding), circuit = node.params, trio.circuit
    parts = [
        Local(circuit, circuit.add("input", (), (part_name(name, pair),), RING, (node.size,), pair))
        for pair in trio.pairs
    ]
    if node.dtype == BOOL:  # The lowest bits of summands are XOR shares of the sum's.
        return Bits.packed(Boolean(trio, node.size, parts), node.shape)
    interval = Interval(encoding.low, encoding.high)
    return Number(Additive(trio, node.size, parts), node.shape, encoding.scale, interval)
