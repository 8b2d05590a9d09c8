"""Give a user's trees the types of the arrays that they are run on."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tercet.expr.expansions import CHEAP_POWERS
from tercet.expr.ops import OPS
from tercet.expr.tree import Expr, apply, argument, cast, constant, in_order, literal_value
from tercet.ir.errors import ExpressionError
from tercet.ir.types import BOOL, FLOAT64


def typed(trees: Sequence[Expr], operands: Sequence[Expr]) -> list[Expr]:
    """Placeholder k becomes operand k - 1, and numbers become arguments."""
    done: dict[Expr, Expr] = {}  # It lacks the subtrees of constants, which wait for a sibling.
    for node in in_order(trees):
        if node.op == "placeholder":
            if node.value > len(operands):
                raise ExpressionError(
                    f"the expression reads _{node.value}, but got {len(operands)} arrays"
                )
            done[node] = operands[node.value - 1]
        elif node.op == "cast":
            source = done.get(node.args[0])
            done[node] = cast(_declared(node.args[0]) if source is None else source, node.value)
        elif any(arg in done for arg in node.args):
            done[node] = _with_siblings(node, done)
    return [done[tree] if tree in done else _declared(tree) for tree in trees]


def _with_siblings(node: Expr, done: dict[Expr, Expr]) -> Expr:
    values = node.args[:2] if node.op == "select" else node.args
    siblings = [done[arg].dtype for arg in values if arg in done]
    dtypes = [siblings[0] if siblings else _declared_type(values)] * len(values) + [BOOL]
    args = [
        done[arg] if arg in done else _constants(arg, dtype)
        for arg, dtype in zip(node.args, dtypes, strict=False)
    ]
    exponent = node.args[-1]
    if node.op == "pow" and exponent.op == "literal" and literal_value(exponent) in CHEAP_POWERS:
        args[1] = constant(literal_value(exponent), args[1].dtype)  # Others share one kernel.
    return apply(node.op, *args)


def _declared_type(trees: Sequence[Expr]) -> np.dtype[Any]:
    declared = {x.value[0] for x in in_order(trees) if x.op == "literal"}
    return np.result_type(*(FLOAT64 if name == "object" else name for name in sorted(declared)))


def _declared(tree: Expr) -> Expr:
    """Constants that have no typed sibling keep their own type."""
    return _constants(tree, _declared_type([tree]))


def _constants(tree: Expr, dtype: np.dtype[Any]) -> Expr:
    nodes = in_order([tree])
    if test := next((x.op for x in nodes if x.op in OPS and OPS[x.op].is_test), None):
        raise ExpressionError(f"{test} compares constants, which have no type; use expr.cast")
    done: dict[Expr, Expr] = {}
    for node in nodes:
        if node.op == "literal":
            done[node] = argument(literal_value(node), dtype)
        else:
            args = [done[arg] for arg in node.args]
            args[2:] = [cast(x, BOOL) if node.op == "select" else x for x in args[2:]]
            done[node] = apply(node.op, *args)
    return done[tree]
