"""Loops and subroutines over secret and clear values, which stay loops and calls in bytecode."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from fractions import Fraction

from tercet.ir.graph import Graph, Node
from tercet.ir.intervals import Interval
from tercet.ir.placements import EVERYONE, Holders
from tercet.ir.types import INT64, RING, WIDEST
from tercet.protocols.bits import Bits
from tercet.protocols.circuit import Circuit, Local
from tercet.protocols.clear import Clear
from tercet.protocols.numbers import Number
from tercet.protocols.shares import Shares
from tercet.protocols.verdicts import Unsettled, Verdicts

Secret = Number | Bits
Value = Secret | Clear


def _nodes(shares: Shares) -> list[Node]:
    return [part.node for part in shares.parts.values()]


def _take[Kind: Shares](like: Kind, nodes: Iterator[Node], parts: int, size: int) -> Kind:
    return like.like([Local(like.trio.circuit, next(nodes)) for _ in range(parts)], size)


def _rebuilt(like: Secret, nodes: Iterator[Node], parts: int) -> Secret:
    if isinstance(like, Number):
        return like.with_shares(_take(like.shares, nodes, parts, like.shares.size))
    return Bits(_take(like.shares, nodes, parts, like.shares.size), like.shape)


def _carried(x: Value) -> list[Node]:
    """A secret that a loop carries always has the three replicated parts."""
    if isinstance(x, Clear):
        return [x.node]
    trio, shares = x.trio, x.shares.replicated()
    parts = shares.total(trio.at01, trio.all), shares.total(trio.at02), shares.total(trio.at12)
    return [part.node for part in parts]


def _carry(like: Value, nodes: Iterator[Node]) -> Value:
    return Clear(next(nodes), like.bounds) if isinstance(like, Clear) else _rebuilt(like, nodes, 3)


def repeat(
    verdicts: Verdicts,
    count: int,
    initial: Sequence[Value],
    holders: Sequence[Holders],
    step: Callable[[Clear, list[Value]], list[Value]],
    is_conditional: bool = False,
) -> list[Value]:
    """Run `step` on carries, which must keep their scales and stay within their intervals.

    What it returns beyond the carries is stacked. `holders` says who holds each clear carry.
    """
    circuit, body = verdicts.circuit, Graph(verdicts.circuit.scope, is_conditional=is_conditional)
    first = [node for x in initial for node in _carried(x)]
    with verdicts.inside(body) as unsettled:
        index = Clear(
            circuit.parameter(INT64, (), EVERYONE), Interval(Fraction(0), Fraction(count - 1))
        )
        carries = [
            _carry(x, _parameters(circuit, x, at)) for x, at in zip(initial, holders, strict=True)
        ]
        results = step(index, carries)
        body.results = [node for x in results[: len(initial)] for node in _carried(x)]
        # Bits are stacked one to a word, since a row need not fill whole words.
        stacked = map(_gathered, results[len(initial) :])
        rows = [(x, x.unpacked() if isinstance(x, Bits) else None) for x in stacked]
        for x, flags in rows:
            body.results += [x.node] if isinstance(x, Clear) else _nodes(flags or x.shares)
    loop = circuit.loop(body, count, first, verdicts.before(unsettled))
    verdicts.after(loop, unsettled)
    nodes = iter(circuit.results(loop))
    values = [_carry(x, nodes) for x in initial]
    for x, flags in rows:
        shape = (count, *x.shape)
        if isinstance(x, Clear):
            values.append(Clear(next(nodes), x.bounds))
        elif isinstance(x, Number):
            values.append(
                x.with_shares(_take(x.shares, nodes, len(x.shares.parts), count * x.size), shape)
            )
        elif flags:
            values.append(Bits.packed(_take(flags, nodes, len(flags.parts), count * x.size), shape))
    return values


def _gathered(x: Value) -> Value:
    if isinstance(x, Bits):
        return Bits(x.shares.gathered(), x.shape)
    return x.with_shares(x.shares.gathered()) if isinstance(x, Number) else x


def _parameters(circuit: Circuit, x: Value, holders: Holders) -> Iterator[Node]:
    if isinstance(x, Clear):
        return iter([circuit.parameter(x.node.dtype, x.shape, holders)])
    return iter([circuit.parameter(RING, (x.shares.size,), pair) for pair in x.trio.pairs])


class Subroutines:
    """Lowers a function once for each form of its operands, and then only calls it."""

    def __init__(self, verdicts: Verdicts) -> None:
        self.verdicts = verdicts
        self._bodies: dict[Hashable, tuple[Graph, Secret, Unsettled]] = {}

    def call(
        self, name: Hashable, function: Callable[..., Secret], operands: Sequence[Secret]
    ) -> Secret:
        verdicts, circuit = self.verdicts, self.verdicts.circuit
        operands = [_loosened(x) for x in operands]
        forms = [
            (x.shape, tuple(x.shares.parts), isinstance(x, Number) and (x.scale, x.interval))
            for x in operands
        ]
        if (key := (name, *forms)) not in self._bodies:
            with verdicts.inside(body := Graph()) as unsettled:
                formal = []
                for x in operands:
                    nodes = [circuit.parameter(RING, (x.shares.size,), at) for at in x.shares.parts]
                    formal.append(_rebuilt(x, iter(nodes), len(nodes)))
                result = function(*formal)
                body.results = _nodes(result.shares)
            self._bodies[key] = body, result, unsettled
        body, result, unsettled = self._bodies[key]
        args = [node for x in operands for node in _nodes(x.shares)]
        call = circuit.call(body, [*args, *verdicts.before(unsettled)])
        verdicts.after(call, unsettled)
        return _rebuilt(result, iter(circuit.results(call)), len(body.results))


def _loosened(x: Secret) -> Secret:
    """With a coarser interval, so that operands that differ a little share one body."""
    if isinstance(x, Bits):
        return x
    limit = 2 ** max(min(-(-x.bits // 4) * 4, WIDEST - 8), x.bits) - 1
    return Number(x.shares, x.shape, x.scale, Interval(-limit * (x.interval.low < 0), limit))
