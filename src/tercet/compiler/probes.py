"""Lower a program so that an observer sees every secret value, for checks on sample data.

Each party hands its own parts to the observer, so the parties must share a process. A probe sends
nothing and changes none of the protocol's choices; it only keeps all 128 bits of what it reads.
The usual lowering cannot make a probe, and a probed program has no digest for peers to agree on.
"""

import functools
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from tercet.compiler.lower import Lowering
from tercet.compiler.pipeline import Compiled, without_collection
from tercet.ir.errors import TercetError
from tercet.ir.graph import Graph, Node
from tercet.ir.intervals import Interval
from tercet.ir.placements import Secure, common
from tercet.ir.types import BOOL, Array
from tercet.protocols.bits import Bits
from tercet.protocols.circuit import Circuit
from tercet.protocols.clear import Clear
from tercet.protocols.control import Secret, Value


class Probe:
    """Joins the parts of one secret. It has a reading, in units, for each pass that made it."""

    def __init__(self, value: Secret) -> None:
        self.value, self.readings = value, list[Array]()
        trio, circuit = value.trio, value.trio.circuit
        shares = value.unpacked() if isinstance(value, Bits) else value.shares
        parts = list(shares.parts.values()) or [circuit.constant(0, value.size)]
        self._arrived = [deque[tuple[Array, Array]]() for _ in parts]
        for position, part in enumerate(parts):
            holder = frozenset([min(common(part.holders, trio.all))])
            params = (functools.partial(self._receive, position),)
            circuit.add("probe", [part.node], params, BOOL, (), holder, fresh_in=circuit.scope)

    def _receive(self, position: int, low: Array, high: Array) -> None:
        self._arrived[position].append((low, high))
        if all(self._arrived):
            units = _signed_sum([queue.popleft() for queue in self._arrived])
            units = units & 1 if isinstance(self.value, Bits) else units
            self.readings.append(units.reshape(self.value.shape))


class DecryptedProbe:
    """An encrypted value is never computed by itself, so it is read where its owner has it."""

    def __init__(self, circuit: Circuit, value: Clear) -> None:
        self.value, self.readings, node = value, list[Array](), value.node
        circuit.add("probe", [node], (self._receive,), BOOL, (), node.holders, fresh_in=node.scope)

    def _receive(self, low: Array, high: Array) -> None:
        dtype = self.value.node.dtype
        self.readings.append(low.astype(f"u{dtype.itemsize}").view(dtype).reshape(self.value.shape))


def _signed_sum(parts: Sequence[tuple[Array, Array]]) -> Array:
    """Modulo 2^128: as int64 if that holds it, else as Python's integers."""
    low, high = parts[0]
    for part_low, part_high in parts[1:]:
        low = low + part_low
        high = high + part_high + (low < part_low)
    short, high = low.astype(np.int64), high.astype(np.int64)
    if np.array_equal(short >> 63, high):
        return short
    return np.asarray((high.astype(object) << 64) + low.astype(object))


@dataclass(frozen=True)
class Watched:
    """A secret of the logical graph."""

    probe: Probe | DecryptedProbe
    failures: list[Probe]  # Of elements that hold rubbish, which a `where` may yet discard.
    scale: int
    interval: Interval[int]  # As proved when the value was made.

    @property
    def guarded_interval(self) -> Interval[int]:
        """As proved once the guards of later ops have passed."""
        return _interval(self.probe.value)

    def passes(self) -> list[tuple[Array, Array]]:
        """The units of each pass so far, and which of the elements count."""
        passes = []
        for units, *flags in zip(*(x.readings for x in (self.probe, *self.failures)), strict=False):
            counts = np.ones(units.shape, bool)
            for failed in flags:
                counts &= failed == 0
            passes.append((units, counts))
        return passes


def _interval(value: Value) -> Interval[int]:
    if isinstance(value, Clear):
        assert value.bounds
        return Interval(math.floor(value.bounds.low), math.ceil(value.bounds.high))
    return Interval(0, 1) if isinstance(value, Bits) else value.interval


class _ProbedLowering(Lowering):
    watched: dict[Node, Watched]

    def run(self) -> None:
        self.watched = {}
        super().run()

    def graph(self, graph: Graph) -> None:
        for carry in graph.parameters:  # The loop's own sides are still entered.
            self.watch(carry)
        super().graph(graph)

    def define(self, node: Node, value: Value) -> None:
        super().define(node, value)
        self.watch(node)

    def watch(self, node: Node) -> None:
        value = self.values[node]
        if node.op == "decrypt" and node.size and isinstance(value, Clear):
            probe = DecryptedProbe(self.circuit, value)
            self.watched[node] = Watched(probe, [], 0, _interval(value))
        elif node.is_secret and node.size and not isinstance(value, Clear):
            failures = [Probe(failed) for failed, _ in self.failures.get(node, ())]
            failures += [Probe(~self.trio.taken)] if self.sides else []
            scale = 0 if isinstance(value, Bits) else value.scale
            self.watched[node] = Watched(Probe(value), failures, scale, _interval(value))


class Probed(Compiled):
    """It serves one run, after which `watched` holds what was seen."""

    def __init__(self, program: Graph, parties: Sequence[str], placement: Secure | None) -> None:
        with without_collection():
            lowering = _ProbedLowering(program, parties, placement)
            lowering.run()
            super().__init__(lowering.circuit)
        self.watched = lowering.watched

    @functools.cached_property
    def digest(self) -> NoReturn:
        raise TercetError("a probed program shows its secrets, so it runs in one process only")
