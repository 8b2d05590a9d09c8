"""The element-wise ops: for each, its meaning in NumPy and its spelling in LLVM.

A spelling is keyed by the dtype kinds that it serves. It holds instructions separated by "; ",
in which {0}, {1}, ... are the operands, {t} is their vector type, {b} the matching boolean vector
type, {s} the suffix of an intrinsic, {bits} the width of an element, and $0, $1, ... are the
results of earlier instructions.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tercet.ir.types import Array


@dataclass(frozen=True)
class Op:
    reference: Callable[..., Array]
    spellings: dict[str, str]
    is_test: bool = False  # The result is boolean.

    def spelling(self, kind: str) -> str:
        return next(text for kinds, text in self.spellings.items() if kind in kinds)


def _plain(reference: Callable[..., Array], is_test: bool = False, **names: str) -> Op:
    spellings = {kinds: f"{name} {{t}} {{0}}, {{1}}" for kinds, name in names.items()}
    return Op(reference, spellings, is_test)


def _float_intrinsic(reference: Callable[..., Array], name: str) -> Op:
    return Op(reference, {"f": f"call {{t}} @llvm.{name}.{{s}}({{t}} {{0}})"})


def _shift(reference: Callable[..., Array], name: str) -> Op:
    """An oversized count gives 0, as in NumPy. In LLVM alone it would give poison."""
    spelling = (
        f"{name} {{t}} {{0}}, {{1}}; icmp ult {{t}} {{1}}, {{bits}}; "
        "select {b} $1, {t} $0, {t} zeroinitializer"
    )
    return Op(reference, {"u": spelling})


OPS: dict[str, Op] = {
    "add": _plain(np.add, iu="add", f="fadd"),
    "subtract": _plain(np.subtract, iu="sub", f="fsub"),
    "multiply": _plain(np.multiply, iu="mul", f="fmul"),
    "bitwise_and": _plain(np.bitwise_and, biu="and"),
    "bitwise_or": _plain(np.bitwise_or, biu="or"),
    "bitwise_xor": _plain(np.bitwise_xor, biu="xor"),
    "shl": _shift(np.left_shift, "shl"),
    "shr": _shift(np.right_shift, "lshr"),
    "less": _plain(np.less, True, i="icmp slt", bu="icmp ult", f="fcmp olt"),
    "less_equal": _plain(np.less_equal, True, i="icmp sle", bu="icmp ule", f="fcmp ole"),
    "not_equal": _plain(np.not_equal, True, biu="icmp ne", f="fcmp une"),
    "abs": _float_intrinsic(np.abs, "fabs"),
    "rint": _float_intrinsic(np.rint, "roundeven"),
    "trunc": _float_intrinsic(np.trunc, "trunc"),
    "select": Op(
        lambda *args: np.asarray(np.where(args[2], args[0], args[1])),
        {"biuf": "select {b} {2}, {t} {0}, {t} {1}"},
    ),
}
