"""Lower the logical graph to what each host computes and sends."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import replace

from tercet.compiler import bounds
from tercet.compiler.carries import carry_of
from tercet.compiler.lower_clear import lower_clear
from tercet.compiler.uses import Sides, Uses, kind_of_use
from tercet.ir.disclosures import Check, Disclosure
from tercet.ir.graph import Graph, Node
from tercet.ir.placements import EVERYONE, Holders, Replicated, Secure
from tercet.protocols import control, keeping, room, sharing
from tercet.protocols.bits import Bits
from tercet.protocols.circuit import Circuit
from tercet.protocols.clear import (
    Clear,
    holders_in_order,
    integer_range,
    told,
)
from tercet.protocols.control import Secret, Value
from tercet.protocols.joining import Join
from tercet.protocols.numbers import Number
from tercet.protocols.rules import RULES, Op, Rule
from tercet.protocols.trio import Trio
from tercet.protocols.verdicts import Verdicts

Failures = list[tuple[Bits, Check]]


def lower(program: Graph, parties: Sequence[str], placement: Secure | None) -> Circuit:
    lowering = Lowering(program, parties, placement)
    lowering.run()
    return lowering.circuit


class Lowering:
    def __init__(self, program: Graph, parties: Sequence[str], placement: Secure | None) -> None:
        self.program, self.placement, self.uses = program, placement, Uses(program)
        self.circuit = Circuit(parties)
        self.verdicts = Verdicts(self.circuit, placement.names if placement else ())
        self.subroutines = control.Subroutines(self.verdicts)
        self.values: dict[Node, Value] = {}
        self.loops: dict[Node, list[Value]] = {}
        self.joins: dict[Node, list[Callable[[Number], Number]]] = {}
        self.shared: dict[tuple[Node, Sides], Secret] = {}  # The secret forms of clear values.
        self.sides: Sides = frozenset()  # Of branches, that the present op lies in.
        self.kept: dict[Node, dict[Holders, Node]] = {}
        self.failures: dict[Node, Failures] = {}  # Those that a `where` may still discard.

    @functools.cached_property
    def trio(self) -> Trio:
        assert isinstance(self.placement, Replicated), "no other placement has secrets here"
        return Trio(self.verdicts, self.placement)

    def run(self) -> None:
        self.graph(self.program)
        self.circuit.program.results = [self.clear(node).node for node in self.program.results]
        self.verdicts.judge()

    def graph(self, graph: Graph) -> None:
        def is_last(node: Node) -> bool:  # Final reveals wait for one verdict, on all guards.
            return node.op == "reveal" and not any(user for user, _ in self.uses.users[node])

        for node in sorted((x for x in graph.nodes if x in self.uses.users), key=is_last):
            self.enter(node)
            if node.op == "loop":
                self.loops[node] = self.loop(node)
            elif node.op == "match":
                self.joins[node] = self.join(node).matched(node.size)
            elif node.op != "parameter":
                self.define(node, self.value(node))

    def enter(self, node: Node) -> None:
        """What comes before a condition is known has to pass its checks either way."""
        self.circuit.source = node.source
        sides = frozenset(side for side in self.uses.sides.get(node, ()) if side[0] in self.values)
        if sides == self.sides:
            return
        self.sides, self.trio.taken, bits = frozenset(), None, []
        for condition, wanted in sorted(sides, key=lambda side: (side[0].number, side[1])):
            bit = self.secret(condition).reshaped(())
            assert isinstance(bit, Bits)
            bits.append(bit if wanted else ~bit)
        self.sides, self.trio.taken = sides, functools.reduce(Bits.__and__, bits) if bits else None

    def value(self, node: Node) -> Value:
        if node.op == "result":
            return self.loops[node.args[0]][int(node.params[0])]
        if node.op == "reveal":
            return self.reveal(node)
        if node.op == "keep":
            return self.keep(node)
        if node.op == "match_count":
            return Clear(self.join(node).count())
        if node.op == "joined":
            column = self.secret(node.args[1])
            assert isinstance(column, Number)
            return self.joins[node.args[0]][int(node.params[0])](column)
        if node.op == "kept":
            return keeping.restore(self.trio, node)
        if node.is_secret:
            return self.secret_op(node)
        after = self.verdicts.settle() if node.op == "decrypt" else ()
        operands = list(map(self.clear, node.args))
        return lower_clear(self.circuit, self.placement, node, operands, after)

    def define(self, node: Node, value: Value) -> None:
        """All uses of a value must see the same rounding, and should share its messages."""
        if isinstance(value, Number) and self.uses.is_shared(node):
            value = room.finished(value)
            if (shares := value.shares.exchanged()) is not value.shares:
                value = replace(value, shares=shares)
        self.values[node] = value

    def clear(self, node: Node) -> Clear:
        value = self.values[node]
        assert isinstance(value, Clear)
        return value

    def secret(self, node: Node) -> Secret:
        value = self.values[node]
        if not isinstance(value, Clear):
            return value
        if (key := (node, self.sides)) not in self.shared:
            self.shared[key] = sharing.share(self.trio, value)
        return self.shared[key]

    def secret_op(self, node: Node) -> Secret:
        rule = RULES[node.op]
        operands = [self.operand(node, arg, rule) for arg in node.args]
        own: Failures | None = [] if node in self.uses.discardable else None
        self.trio.failures = own
        compute = functools.partial(self.apply, node, rule)
        secrets = [x for x in operands if not isinstance(x, Clear)]
        if (
            rule.large
            and own is None
            and not self.sides
            and len(secrets) == len(operands)
            and self.uses.is_frequent(node)
        ):
            result = self.subroutines.call(kind_of_use(node), compute, secrets)
        else:
            result = compute(*operands)
        self.trio.failures = None
        failures = [*self.inherited_failures(node, operands), *(own or ())]
        if own is not None:
            self.failures[node] = failures
        else:
            for failed, check in failures:
                failed.refuse(check)
        return result

    def operand(self, user: Node, node: Node, rule: Rule) -> Value:
        value = self.values[node]
        is_public = node.holders == EVERYONE or node.holders >= self.trio.all
        if isinstance(value, Clear) and rule.public and is_public and node.dtype.kind != "b":
            return value
        value = self.secret(node)
        if isinstance(value, Number) and (not rule.unrounded or node.size < user.size):
            value = room.finished(value)  # Before it is broadcast, so that all copies agree.
        return value

    def apply(self, node: Node, rule: Rule, *operands: Value) -> Secret:
        result = rule.lower(Op(self.trio, node.dtype, node.shape, node.params), *operands)
        if isinstance(result, Number) and node.dtype.kind in "iu":
            limits = integer_range(node.dtype)
            if not result.interval <= limits:
                advice = "use a wider dtype, or floats"
                check = self.trio.check("a secret integer", f"fit {node.dtype}", advice)
                result = result.required_within(limits, check)
        return result.broadcast(node.shape)

    def inherited_failures(self, node: Node, operands: Sequence[Value]) -> Failures:
        """A failure follows its element, and `where` keeps it only if it picks that element."""
        failures: dict[int, tuple[Bits, Check]] = {}
        for position, arg in enumerate(node.args):
            for failed, check in self.failures.get(arg, ()):
                if node.op == "where" and position > 0:
                    condition = operands[0]
                    assert isinstance(condition, Bits)
                    failed &= condition if position == 1 else ~condition
                failures[id(failed)] = failed, check
        return list(failures.values())

    def reveal(self, node: Node) -> Clear:
        value, receivers = self.values[node.args[0]], holders_in_order(self.circuit, node.holders)
        what = (
            f"the {node.dtype} value"
            if node.shape == ()
            else f"{node.dtype} values of shape {node.shape}"
        )
        if node.params:  # A size, which says what it is of.
            (what,) = node.params
        if node.scope is not self.program:
            what += ", on each pass of the loop"
        self.circuit.disclosures.append(Disclosure(tuple(receivers), what, node.source))
        if isinstance(value, Clear):
            made = told(self.circuit, value.node, node.holders, "reveal", self.verdicts.settle())
            return Clear(made, value.bounds)
        if isinstance(value, Bits):
            return Clear(sharing.reveal(value, receivers, node.dtype), bounds.of_dtype(node.dtype))
        value = room.finished(value)
        return Clear(
            sharing.reveal(value, receivers, node.dtype), bounds.widened(value.reach, node.dtype)
        )

    def join(self, node: Node) -> Join:
        return Join(self.trio, [self.clear(keys).node for keys in node.args])

    def keep(self, node: Node) -> Clear:
        """One pair's part."""
        (value,) = node.args
        if value not in self.kept:
            self.kept[value], self.circuit.kept[value] = keeping.keep(self.secret(value))
        return Clear(self.kept[value][node.holders])

    def loop(self, node: Node) -> list[Value]:
        body, count = node.params
        formal = body.parameters[1:]

        def value_of(x: Node, parameter: Node) -> Value:
            return self.secret(x) if parameter.is_secret else self.values[x]

        carries = [
            carry_of(value_of(first, parameter), parameter.dtype, last)
            for parameter, first, last in zip(formal, node.args, body.results, strict=False)
        ]

        def step(index: Clear, values: list[Value]) -> list[Value]:
            self.values.update(zip(body.parameters, [index, *values], strict=True))
            self.graph(body)
            self.enter(node)
            results = [
                carry.renewed(value_of(last, parameter))
                for carry, parameter, last in zip(carries, formal, body.results, strict=False)
            ]
            stacked = [self.values[x] for x in body.results[len(formal) :]]
            return results + [room.finished(x) if isinstance(x, Number) else x for x in stacked]

        initial, holders = [x.start for x in carries], [x.holders for x in formal]
        return control.repeat(self.verdicts, count, initial, holders, step, body.is_conditional)
