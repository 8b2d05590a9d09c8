"""Render trees as statements of OpenCL C, which compute one element for each work item."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from tercet.expr.expansions import expanded
from tercet.expr.maths.floats import HALF
from tercet.expr.tree import Expr, in_order
from tercet.ir.types import BOOL

# A program starts with this. The library functions count on each product's being rounded.
PRELUDE = "#pragma OPENCL FP_CONTRACT OFF\n"
# And it is built with this, or a GPU's float32 quotients and roots may be off in the last bits.
OPTIONS = "-cl-fp32-correctly-rounded-divide-sqrt"

_OPERATORS = {"lt": "<", "lte": "<=", "gt": ">", "gte": ">=", "equal": "==", "not_equal": "!="}
_OPERATORS |= {"logical_and": "&", "logical_or": "|"}
_OPERATORS |= {"bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_FUNCTIONS = {name: name for name in ("sqrt", "floor", "ceil", "trunc", "copysign", "popcount")}
_FUNCTIONS |= {"max": "max", "min": "min", "maximum": "max", "minimum": "min"}
_FUNCTIONS |= {"nearby_int": "rint", "count_leading_zeros": "clz", "slow_rem": "fmod"}
_FUNCTIONS |= {"multiply_add": "fma", "fused_multiply_add": "fma"}
_FILLING_SHIFT = "{0} >> ({1} < 0 || {1} >= {bits} ? {bits} - 1 : {1})"

# Keyed by dtype kinds, as in `ops`. {u} is the unsigned type of the same width. {w} is one that C
# does not promote to a signed type, whose overflow would be undefined.
_SPELLINGS: dict[str, dict[str, str]] = {
    "abs": {"f": "fabs({0})", "i": "abs({0})"},
    "neg": {"f": "-{0}", "iu": "-({w}){0}"},
    "bitwise_not": {"b": "!{0}", "iu": "~{0}"},
    "add": {"bf": "{0} + {1}", "iu": "({w}){0} + ({w}){1}"},
    "sub": {"f": "{0} - {1}", "iu": "({w}){0} - ({w}){1}"},
    "mul": {"bf": "{0} * {1}", "iu": "({w}){0} * ({w}){1}"},
    "divide": {"f": "{0} / {1}"},
    "slow_quotient": {"iu": "{0} / {1}"},
    "shl": {"iu": "({u}){1} < {bits} ? ({w}){0} << {1} : 0"},
    "shr": {"iu": "({u}){1} < {bits} ? ({u}){0} >> {1} : 0"},
    "shr_se": {"i": _FILLING_SHIFT},
    "right_shift": {"u": "{1} < {bits} ? {0} >> {1} : 0", "i": _FILLING_SHIFT},
    **{name: {"biuf": "{2} ? {0} : {1}"} for name in ("select", "rarely")},
    **{name: {"biuf": f"{{0}} {sign} {{1}}"} for name, sign in _OPERATORS.items()},
}


def type_name(dtype: np.dtype[Any]) -> str:
    """A half travels as its bits: few devices compute with one."""
    if dtype == BOOL:
        return "bool"
    if dtype.kind == "f" and dtype != HALF:
        return {4: "float", 8: "double"}[dtype.itemsize]
    return "u" * (dtype.kind != "i") + {1: "char", 2: "short", 4: "int", 8: "long"}[dtype.itemsize]


def render_block(
    targets: Sequence[str], trees: Sequence[Expr], fetch: Callable[[Expr], str | None]
) -> str:
    """A block that computes the trees, and only then assigns each to its target.

    `fetch` spells the leaves that the kernel around it knows, and gives None for other nodes.
    """
    trees, lines = expanded(trees, {"fma"}), ["{"]
    names = {node: f"v{number}" for number, node in enumerate(in_order(trees))}
    for node, name in names.items():
        text = fetch(node) or _spelled(node, [names[arg] for arg in node.args])
        lines.append(f"  const {type_name(node.dtype)} {name} = {text};")
    lines += [f"  {target} = {names[tree]};" for target, tree in zip(targets, trees, strict=True)]
    return "\n".join([*lines, "}"])


def _spelled(node: Expr, args: list[str]) -> str:
    result = type_name(node.dtype)
    if node.op in ("constant", "argument"):
        bits = f"({_unsigned(node.dtype)}){node.value}UL"
        return bits if node.dtype == BOOL else f"as_{result}({bits})"
    if node.op in ("convert", "bitcast"):
        return f"as_{result}({args[0]})" if node.op == "bitcast" else f"({result}){args[0]}"
    if node.op in _FUNCTIONS:
        return f"{_FUNCTIONS[node.op]}({', '.join(args)})"
    dtype = node.args[0].dtype
    text = next(text for kinds, text in _SPELLINGS[node.op].items() if dtype.kind in kinds)
    wide = "ulong" if dtype.itemsize == 8 else "uint"
    return text.format(*args, u=_unsigned(dtype), w=wide, bits=8 * dtype.itemsize)


def _unsigned(dtype: np.dtype[Any]) -> str:
    return type_name(np.dtype(f"u{dtype.itemsize}"))
