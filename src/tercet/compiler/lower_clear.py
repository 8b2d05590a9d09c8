"""Lower an op whose result is clear, and find the bounds of that result."""

from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from tercet.compiler import bounds
from tercet.ir.graph import Node
from tercet.ir.intervals import around_zero
from tercet.ir.placements import Encrypted, Holders, Secure
from tercet.protocols.circuit import Circuit
from tercet.protocols.clear import (
    Clear,
    holders_in_order,
    refuse,
    require_within,
    told,
)

# IEEE 754 fixes the results of these, so hosts that repeat them agree to the last bit.
_REPEATABLE = {
    "add", "subtract", "multiply", "divide", "negative", "absolute", "sqrt", "square", "floor",
    "ceil", "trunc", "rint", "astype", "where", "less", "less_equal", "greater", "greater_equal",
    "equal", "not_equal",
}  # fmt: skip


def lower_clear(
    circuit: Circuit,
    placement: Secure | None,
    node: Node,
    operands: Sequence[Clear],
    after: Sequence[Node],
) -> Clear:
    """A decryption waits for the nodes `after`."""

    def at(holders: Holders, op: str = node.op) -> Node:
        args = [x.node for x in operands]
        return circuit.add(op, args, node.params, node.dtype, node.shape, holders)

    match node.op:
        case "input":
            return Clear(at(node.holders), _input_bounds(node, placement), node.params[0])
        case "literal":
            return Clear(at(node.holders), bounds.of_array(node.params[0].array))
        case "numpy":
            is_float = any(x.dtype.kind == "f" for x in (node, *node.args))
            holders = node.holders
            if is_float and node.params[0].name not in _REPEATABLE:  # One tells the rest.
                holders = frozenset(holders_in_order(circuit, holders)[:1])
            made = told(circuit, at(holders), node.holders, "public")
            return Clear(made, bounds.of_call(node, operands))
        case "concatenate":
            return Clear(at(node.holders), bounds.hull([x.bounds for x in operands]))
        case "chunk":
            return replace(operands[0], node=at(node.holders, "view"), whole=operands[0])
        case "narrow":
            limits = around_zero(Fraction(node.params[0]))
            promised = replace(operands[0], advice="tc.narrow promises that it does")
            require_within(circuit, promised, limits)
            return Clear(operands[0].node, limits, operands[0].input_name)
        case "require":
            refuse(circuit, operands[0].node, *node.params)
            return operands[0]
        case "admit" | "decrypt":
            from tercet.protocols import encrypted  # Most jobs should not wait for its imports.

            assert isinstance(placement, Encrypted)
            if node.op == "admit":
                return encrypted.admit(circuit, placement, operands[0], *node.params)
            return encrypted.decrypt(circuit, placement, node, operands, after)
    return Clear(at(node.holders), operands[0].bounds, operands[0].input_name)  # It only moves.


def _input_bounds(node: Node, placement: Secure | None) -> bounds.Bounds | None:
    if (declared := node.params[1]) is not None:
        return around_zero(Fraction(declared))
    default = around_zero(Fraction(2**placement.dtype.integral)) if placement else None
    return bounds.of_dtype(node.dtype) or default
