"""The element-wise ops: the types that each takes, what it means, and how LLVM spells it.

An op without a spelling for some type is a tree of other ops there; `expansions` has those.

A spelling is keyed by the dtype kinds that it serves. It holds instructions separated by "; ",
in which {0}, {1}, ... are the operands, {t} is their vector type, {e} its element type, {b} the
matching boolean vector type, {h} the vector of the elements' halves, {s} the suffix of an
intrinsic, {bits} the width of an element, and $0, $1, ... are the results of earlier instructions.
"""

from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from tercet.expr import meanings
from tercet.ir.types import Array


@dataclass(frozen=True)
class Op:
    arity: int
    kinds: str  # Of "biuf": booleans, signed and unsigned integers, floats.
    reference: Callable[..., Array]
    spellings: dict[str, str] = field(default_factory=dict)
    is_test: bool = False  # The result is boolean.


def _instruction(reference: Callable[..., Array], is_test: bool = False, **names: str) -> Op:
    spellings = {kinds: f"{name} {{t}} {{0}}, {{1}}" for kinds, name in names.items()}
    return Op(2, "".join(names), reference, spellings, is_test)


def _call(name: str, arity: int = 1, flag: str = "") -> str:
    args = ", ".join(f"{{t}} {{{k}}}" for k in range(arity))
    return f"call {{t}} @llvm.{name}.{{s}}({args}{flag})"


def _extreme(reference: Callable[..., Array], name: str) -> Op:
    return Op(2, "biuf", reference, {"i": _call(f"s{name}", 2), "bu": _call(f"u{name}", 2)})


def _shift(name: str) -> str:
    """An oversized or negative count shifts everything out. In LLVM alone it would give poison."""
    return (
        f"{name} {{t}} {{0}}, {{1}}; icmp ult {{t}} {{1}}, {{bits}}; "
        "select {b} $1, {t} $0, {t} zeroinitializer"
    )


def _on_halves(name: str) -> str:
    halves = "bitcast {t} {0} to {h}; bitcast {t} {1} to {h}"
    return f"{halves}; {name} {{h}} $0, $1; bitcast {{h}} $2 to {{t}}"


_FILLING_SHIFT = (
    "add {t} {bits}, splat ({e} -1); call {t} @llvm.umin.{s}({t} {1}, {t} $0); ashr {t} {0}, $1"
)
_SELECT = "select {b} {2}, {t} {0}, {t} {1}"
_LIBRARY_FUNCTIONS = "cbrt exp expm1 exp2 log log1p sin cos tan asin tanh"

OPS: dict[str, Op] = {
    "abs": Op(1, "biuf", np.abs, {"f": _call("fabs"), "i": _call("abs", flag=", i1 0")}),
    "neg": Op(1, "iuf", np.negative, {"f": "fneg {t} {0}", "iu": "sub {t} zeroinitializer, {0}"}),
    "signum": Op(1, "iuf", meanings.signum),
    "square": Op(1, "iuf", np.square),
    "sqrt": Op(1, "iuf", meanings.sqrt, {"f": _call("sqrt")}),
    "inv": Op(1, "f", np.reciprocal),
    "rsqrt": Op(1, "f", lambda x: 1 / np.sqrt(x)),
    "relu": Op(1, "iuf", lambda x: np.where(x > 0, x, 0)),
    **{
        name: Op(1, "f", meanings.in_double(getattr(np, name)))
        for name in _LIBRARY_FUNCTIONS.split()
    },
    "erf": Op(1, "f", meanings.in_double(meanings.erf)),
    "sigmoid": Op(1, "f", meanings.in_double(meanings.sigmoid)),
    "gelu_erf": Op(1, "f", meanings.in_double(meanings.gelu_erf)),
    "floor": Op(1, "f", np.floor, {"f": _call("floor")}),
    "ceil": Op(1, "f", np.ceil, {"f": _call("ceil")}),
    "trunc": Op(1, "f", np.trunc, {"f": _call("trunc")}),
    "nearby_int": Op(1, "f", np.rint, {"f": _call("roundeven")}),
    "round": Op(1, "f", meanings.round_away),
    "is_finite": Op(1, "f", np.isfinite, is_test=True),
    "is_inf": Op(1, "f", np.isinf, is_test=True),
    "is_nan": Op(1, "f", np.isnan, is_test=True),
    "logical_not": Op(1, "b", np.logical_not),
    "bitwise_not": Op(1, "biu", np.invert, {"biu": "xor {t} {0}, splat ({e} -1)"}),
    "popcount": Op(1, "iu", meanings.popcount, {"iu": _call("ctpop")}),
    "count_leading_zeros": Op(1, "iu", meanings.leading_zeros, {"iu": _call("ctlz", 1, ", i1 0")}),
    "add": _instruction(np.add, b="or", iu="add", f="fadd"),
    "sub": _instruction(np.subtract, iu="sub", f="fsub"),
    "mul": _instruction(np.multiply, b="and", iu="mul", f="fmul"),
    "divide": Op(2, "iuf", meanings.divide, {"f": "fdiv {t} {0}, {1}"}),
    "rem": Op(2, "iuf", np.fmod),
    "pow": Op(2, "iuf", meanings.power),
    "atan2": Op(2, "f", meanings.in_double(np.arctan2)),
    "max": _extreme(np.fmax, "max"),
    "min": _extreme(np.fmin, "min"),
    "lt": _instruction(np.less, True, i="icmp slt", bu="icmp ult", f="fcmp olt"),
    "lte": _instruction(np.less_equal, True, i="icmp sle", bu="icmp ule", f="fcmp ole"),
    "gt": _instruction(np.greater, True, i="icmp sgt", bu="icmp ugt", f="fcmp ogt"),
    "gte": _instruction(np.greater_equal, True, i="icmp sge", bu="icmp uge", f="fcmp oge"),
    "equal": _instruction(np.equal, True, biu="icmp eq", f="fcmp oeq"),
    "not_equal": _instruction(np.not_equal, True, biu="icmp ne", f="fcmp une"),
    "logical_and": _instruction(np.logical_and, b="and"),
    "logical_or": _instruction(np.logical_or, b="or"),
    "bitwise_and": _instruction(np.bitwise_and, biu="and"),
    "bitwise_or": _instruction(np.bitwise_or, biu="or"),
    "bitwise_xor": _instruction(np.bitwise_xor, biu="xor"),
    "bitwise_xnor": Op(2, "biu", lambda a, b: ~(a ^ b)),
    "shl": Op(2, "iu", np.left_shift, {"iu": _shift("shl")}),
    "shr": Op(2, "iu", meanings.shift_in_zeros, {"iu": _shift("lshr")}),
    "shr_se": Op(2, "i", np.right_shift, {"i": _FILLING_SHIFT}),
    "variance_to_inv_std_dev": Op(2, "f", lambda v, epsilon: 1 / np.sqrt(v + epsilon)),
    "inv_std_dev_to_variance": Op(2, "f", lambda s, epsilon: 1 / (s * s) - epsilon),
    "select": Op(3, "biuf", meanings.select, {"biuf": _SELECT}),
    "clamp": Op(3, "iuf", meanings.clamp),
    # NumPy's own meanings, where they differ: for Python's operators, and for clear programs.
    "true_divide": Op(2, "biuf", np.true_divide),
    "floor_divide": Op(2, "iuf", np.floor_divide),
    "remainder": Op(2, "iuf", np.remainder),
    "right_shift": Op(2, "iu", np.right_shift, {"u": _shift("lshr"), "i": _FILLING_SHIFT}),
    "maximum": _extreme(np.maximum, "max"),
    "minimum": _extreme(np.minimum, "min"),
    "copysign": Op(2, "f", np.copysign, {"f": _call("copysign", 2)}),
}

# Steps within expansions. Their results may depend on the processor, or be undefined for some
# operands, so users get none of them and they have no reference.
STEPS: dict[str, dict[str, str]] = {
    "multiply_add": {"f": _call("fmuladd", 3)},  # Fused where the processor can.
    "fused_multiply_add": {"f": _call("fma", 3)},
    "product_error": {},
    "slow_quotient": {"i": "sdiv {t} {0}, {1}", "u": "udiv {t} {0}, {1}"},
    "slow_rem": {"f": "frem {t} {0}, {1}"},
    "rarely": {"biuf": _SELECT},
    "add_halves": {"u": _on_halves("add")},  # Each half of an element by itself, with no carry.
    "multiply_halves": {"u": _on_halves("mul")},
    # With AVX-512 IFMA, in eight lanes: a plus a half of the product of b's and c's low 52 bits.
    "add_low_half": {"u": _call("x86.avx512.vpmadd52l", 3).replace("{s}", "uq.512")},
    "add_high_half": {"u": _call("x86.avx512.vpmadd52h", 3).replace("{s}", "uq.512")},
}
