"""From the logical graph of an encrypted value to the one node that decrypts it."""

import functools
import itertools
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, NoReturn

import numpy as np

from tercet.frontend.encrypted.folding import admitted, entered, folded, sum_of_products, widened
from tercet.frontend.encrypted.terms import Term, merged
from tercet.frontend.primitives import as_tensor, converted, moved, record, reshaped
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import describe, not_linear
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import EVERYONE, Encrypted, unpinned
from tercet.ir.types import FLOAT64, Shape


@dataclass(frozen=True, eq=False)
class Formula:
    """The owner's summand, plus the evaluator's, plus terms. A summand that is None is zero."""

    shape: Shape
    own: Tensor | None = None
    other: Tensor | None = None
    terms: Sequence[Term] = ()
    is_own_derived: bool = False  # Whether it was multiplied by floats in the clear.

    def changed(
        self, shape: Shape, summand: Callable[[Tensor], Any], term: Callable[[Term], Term]
    ) -> Formula:
        own, other = (None if x is None else as_tensor(summand(x)) for x in (self.own, self.other))
        return Formula(shape, own, other, list(map(term, self.terms)), self.is_own_derived)

    def reshaped(self, shape: Shape) -> Formula:
        return self.changed(shape, lambda x: reshaped(x, shape), lambda term: term)

    def with_rank(self, rank: int) -> Formula:
        return self.reshaped((1,) * (rank - len(self.shape)) + self.shape)

    def broadcast(self, shape: Shape) -> Formula:
        x, stretched = self.with_rank(len(shape)), functools.partial(np.broadcast_to, shape=shape)
        return x.changed(shape, stretched, lambda term: term.broadcast(x.shape, shape))

    def __neg__(self) -> Formula:
        return self.changed(self.shape, lambda x: folded(np.negative, x), Term.negated)

    def __add__(self, more: Formula) -> Formula:
        own, other = (
            b if a is None else a if b is None else folded(np.add, a, b)
            for a, b in ((self.own, more.own), (self.other, more.other))
        )
        terms = merged([*self.terms, *more.terms])
        return Formula(self.shape, own, other, terms, self.is_own_derived or more.is_own_derived)


def decrypted(x: Tensor, placement: Encrypted) -> Tensor:
    with unpinned():
        formula = _Reader(placement).read(x.node)
        summands = (
            as_tensor(np.zeros(x.shape, np.uint8)) if part is None else part
            for part in (formula.own, formula.other)
        )
        products = [term.as_product() for term in formula.terms]
    args = [*summands, *(side for left, right, _ in products for side in (left, right))]
    derived = tuple((term.is_left_derived, term.is_right_derived) for term in formula.terms)
    params = x.node, tuple(places for _, _, places in products), derived
    return record("decrypt", args, params, x.dtype, x.shape, placement.owner.holders)


class _Reader:
    def __init__(self, placement: Encrypted) -> None:
        self.placement = placement

    def read(self, result: Node) -> Formula:
        found, pending = {result}, [result]
        while pending:
            if (node := pending.pop()).is_secret and node.op not in ("parameter", "result"):
                pending += {arg for arg in node.args if arg not in found}
                found.update(node.args)
        formulas: dict[Node, Formula] = {}
        for node in sorted(found, key=lambda x: x.number):
            if node.op in ("parameter", "result") and node.is_secret:
                raise TraceError(
                    "a loop cannot carry an encrypted value; write a Python loop, reveal the value "
                    "in each pass, or use tc.replicated",
                    node.source,
                )
            if node.size == 0:
                formulas[node] = Formula(node.shape)
            elif node.is_secret:
                formulas[node] = self.secret(node, [formulas[arg] for arg in node.args])
            else:
                formulas[node] = self.clear(node)
        return formulas[result]

    def clear(self, node: Node) -> Formula:
        x = entered(Tensor(node))
        if node.holders == EVERYONE or self.placement.evaluator.name in node.holders:
            return Formula(node.shape, other=x)
        if self.placement.owner.name in node.holders:
            return Formula(node.shape, own=x)
        raise TraceError(
            f"{describe(node)} cannot join an encrypted value, which has just an owner and an "
            "evaluator; use tc.replicated",
            node.source,
        )

    def secret(self, node: Node, operands: Sequence[Formula]) -> Formula:
        x, y = operands[0], operands[-1]
        match node.op:
            case "convert" if node.dtype.kind != "b" or node.args[0].dtype.kind == "b":
                return x
            case "reshape":
                return x.reshaped(node.shape)
            case "negative":
                return -x
            case "add" | "subtract":
                return x.broadcast(node.shape) + (y if node.op == "add" else -y).broadcast(
                    node.shape
                )
            case "sum":
                return self.contracted(x, None, [1]).reshaped(node.shape)
            case "multiply" | "mask" | "weighted_sum":
                return self.product(node, x, y, [1] if node.op == "weighted_sum" else [])
            case "matmul":
                rows, columns = x.reshaped((*x.shape, 1)), y.reshaped((y.shape[0], 1, *y.shape[1:]))
                return self.product(node, rows, columns, [2])
            case "divide" | "divide_finely" if _is_known(y):
                return self.product(node, x, replace(y, other=self.reciprocal(y)), [], True)
            case "view" | "take":
                return self.selected(node, x)
            case "concatenate":
                return self.joined(node, operands)
        _refuse(node)

    def product(
        self, node: Node, x: Formula, y: Formula, axes: list[int], is_derived: bool = False
    ) -> Formula:
        rank = max(len(x.shape), len(y.shape))
        x, y = (each.with_rank(rank) for each in ((x, y) if _is_known(y) else (y, x)))
        if not _is_known(y):
            _refuse(node)
        if y.other is None:
            return Formula(node.shape)
        return self.contracted(x, y.other, axes, is_derived).reshaped(node.shape)

    def contracted(
        self, x: Formula, factor: Tensor | None, axes: list[int], is_derived: bool = False
    ) -> Formula:
        """The owner's summand is encrypted here, if it meets a factor that the owner lacks."""
        holders = EVERYONE if factor is None else factor.node.holders
        if x.own is not None and not holders & {*EVERYONE, self.placement.owner.name}:
            term = Term(x.own[..., None], None, x.shape, x.is_own_derived)
            x = Formula(x.shape, None, x.other, [*x.terms, term])
        if x.own is not None and factor is not None and factor.dtype.kind == "f":
            x = replace(x, is_own_derived=True)
        full = np.broadcast_shapes(x.shape, getattr(factor, "shape", ()))
        result = x.changed(
            tuple(1 if k in axes else n for k, n in enumerate(full)),
            lambda summand: sum_of_products(summand, factor, axes),
            lambda term: term.contracted(x.shape, factor, axes, is_derived),
        )
        return replace(result, terms=merged(result.terms))

    def reciprocal(self, divisor: Formula) -> Tensor:
        values = np.zeros(divisor.shape) if divisor.other is None else divisor.other
        inverse = as_tensor(1 / converted(values, FLOAT64))
        advice = "it is the reciprocal of a divisor, which must not be zero"
        return admitted(inverse, 2**self.placement.dtype.fractional, advice)

    def selected(self, node: Node, x: Formula) -> Formula:
        places = [Tensor(arg) for arg in node.args[1:]]

        def gathered(term: Term) -> Term:
            if not places:
                return term.gathered(node.params[0].positions())
            if node.op == "view" or places[0].array is None:
                raise TraceError(
                    "an encrypted product can only be indexed by constants; index its factors",
                    node.source,
                )
            return term.gathered(places[0].array)

        return x.changed(
            node.shape,
            lambda part: moved(node.op, [part, *places], node.params, node.shape),
            gathered,
        )

    def joined(self, node: Node, pieces: Sequence[Formula]) -> Formula:
        axis = next((k for x in pieces for k, n in enumerate(x.shape) if n != node.shape[k]), 0)

        def summand(parts: list[Any]) -> Tensor | None:
            if all(part is None for part in parts):
                return None
            pairs = zip(parts, pieces, strict=True)
            filled = (as_tensor(np.zeros(x.shape, np.uint8) if p is None else p) for p, x in pairs)
            return as_tensor(np.concatenate(widened(*filled), axis))

        ends = itertools.accumulate(x.shape[axis] for x in pieces)
        terms = [
            term.padded(x.shape, axis, end - x.shape[axis], node.shape[axis] - end)
            for x, end in zip(pieces, ends, strict=True)
            for term in x.terms
        ]
        own, other = summand([x.own for x in pieces]), summand([x.other for x in pieces])
        return Formula(node.shape, own, other, merged(terms), any(x.is_own_derived for x in pieces))


def _is_known(x: Formula) -> bool:
    """To the evaluator."""
    return x.own is None and not x.terms


def _refuse(node: Node) -> NoReturn:
    products = ("multiply", "mask", "matmul", "weighted_sum")
    what = "a product in which neither factor is the evaluator's" if node.op in products else "this"
    raise not_linear(what, node.source)
