"""Einstein summation, as a chain of batched matrix products."""

import math
import string
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from tercet.frontend.dispatch import implements
from tercet.frontend.functions.linear import matmul
from tercet.frontend.primitives import (
    as_tensor,
    converted,
    reshaped,
    result_type,
    secret_op,
)
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import current
from tercet.ir.placements import Encrypted
from tercet.ir.types import FLOAT64, INT64, UINT64, Shape

_LETTERS = string.ascii_uppercase + string.ascii_lowercase  # In the order of NumPy's numbers.


class Term(NamedTuple):
    """An operand, and a letter for each of its axes."""

    labels: str
    value: Tensor


class Step(NamedTuple):
    """How the product so far is laid out for its next factor."""

    shape: Shape
    order: Shape
    dims: Shape


@implements(np.einsum)
def einsum(*operands: Any, dtype: Any = None, optimize: Any = False) -> Any:
    terms, output = _parsed(operands)
    terms = [_without_repeats(term) for term in terms]
    lengths = _lengths(terms)
    if len(terms) == 1 and len(output) == len(lengths) and dtype is None:
        return _arranged(terms[0], output)  # A view, as in NumPy.
    dtype = result_type(*(term.value for term in terms)) if dtype is None else np.dtype(dtype)
    if not all(np.can_cast(term.value.dtype, dtype) for term in terms):
        raise TypeError(f"not every operand can safely become {dtype}")
    if not all(lengths.values()):
        return as_tensor(np.zeros([lengths[label] for label in output], dtype))
    wide = {"f": FLOAT64, "u": UINT64}.get(dtype.kind, INT64)
    terms = [_without_broadcasts(term, lengths, wide) for term in terms]
    terms = [
        _summed(term, output + "".join(x.labels for x in terms if x is not term)) for term in terms
    ]
    return converted(_arranged(_contracted(terms, output, lengths), output), dtype).copy()


def _parsed(operands: Sequence[Any]) -> tuple[list[Term], str]:
    """With letters of their own for the axes that an ellipsis stands for."""
    subscripts, *arrays = operands if isinstance(operands[0], str) else _as_text(operands)
    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    tensors, names = [as_tensor(x) for x in arrays], inputs.split(",")
    if len(names) != len(tensors):
        raise ValueError(f"{subscripts!r} names {len(names)} operands, not {len(tensors)}")
    if not set("".join(x.replace("...", "", 1) for x in [*names, output])) <= set(_LETTERS):
        raise ValueError(f"{subscripts!r} may have only letters, and one ellipsis to an operand")
    if not arrow:
        output = "..." + "".join(label for label in _LETTERS if inputs.count(label) == 1)
    spare, longest, terms = "".join(x for x in _LETTERS if x not in subscripts), 0, []
    for name, x in zip(names, tensors, strict=True):
        count = max(x.ndim - len(name.replace("...", "")), 0)
        terms.append(Term(name.replace("...", spare[:count][::-1]), x))
        if len(terms[-1].labels) != x.ndim:
            raise ValueError(f"{name!r} does not fit the shape {x.shape}")
        longest = max(longest, count)
    if longest and "..." not in output:
        raise ValueError("the output needs an ellipsis, for the axes that the inputs' stand for")
    output = output.replace("...", spare[:longest][::-1])
    if len(set(output)) < len(output) or set(output) - set("".join(x.labels for x in terms)):
        raise ValueError("each label of the output must occur there once, and in an input")
    return terms, output


def _as_text(operands: Sequence[Any]) -> tuple[Any, ...]:
    """From the form in which each operand is followed by a list of numbers."""

    def spelled(numbers: Iterable[Any]) -> str:
        return "".join("..." if number is ... else _LETTERS[number] for number in numbers)

    names = [spelled(numbers) for numbers in operands[1::2]]
    output = f"->{spelled(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(names) + output, *operands[: 2 * len(names) : 2]


def _without_repeats(term: Term) -> Term:
    labels, x = term
    while label := next((label for label in labels if labels.count(label) > 1), None):
        first, last = labels.index(label), labels.rindex(label)
        if x.shape[first] != x.shape[last]:
            raise ValueError(f"the axes that {label!r} names in one operand differ in length")
        x = as_tensor(np.diagonal(x, 0, first, last))
        labels = labels[:first] + labels[first + 1 : last] + labels[last + 1 :] + label
    return Term(labels, x)


def _lengths(terms: list[Term]) -> dict[str, int]:
    lengths: dict[str, int] = {}
    for labels, x in terms:
        for label, length in zip(labels, x.shape, strict=True):
            (lengths[label],) = np.broadcast_shapes(length, lengths.get(label, 1))
    return lengths


def _without_broadcasts(term: Term, lengths: dict[str, int], dtype: np.dtype[Any]) -> Term:
    """An operand does not depend on a label that it is only broadcast along."""
    labels, x = term
    kept = "".join(label for label, n in zip(labels, x.shape, strict=True) if n == lengths[label])
    x = converted(x, dtype) if x.dtype.kind != "f" or dtype != FLOAT64 else x
    return Term(kept, reshaped(x, [lengths[label] for label in kept]))


def _summed(term: Term, needed: str) -> Term:
    """Over the labels that nothing else has."""
    labels, x = term
    if not (axes := tuple(k for k, label in enumerate(labels) if label not in needed)):
        return term
    total = np.sum(x, axes, FLOAT64 if x.dtype.kind == "f" else None)
    return Term("".join(label for label in labels if label in needed), as_tensor(total))


def _arranged(term: Term, labels: str) -> Tensor:
    return as_tensor(np.transpose(term.value, [term.labels.index(label) for label in labels]))


def _contracted(terms: list[Term], output: str, lengths: dict[str, int]) -> Term:
    """Each step takes the operand that leaves the smallest product."""

    def shape(labels: str) -> Shape:
        return tuple(lengths[label] for label in labels)

    def sizes(*groups: str) -> Shape:
        return tuple(math.prod(shape(group)) for group in groups)

    def groups(k: int) -> tuple[str, str, str, str]:
        """The labels of the batch, the rows, the sum and the columns, were this operand next."""
        needed = output + "".join(x.labels for x in rest if x is not rest[k])
        shared = [label for label in labels if label in rest[k].labels]
        return (
            "".join(label for label in shared if label in needed),
            "".join(label for label in labels if label not in shared),
            "".join(label for label in shared if label not in needed),
            "".join(label for label in rest[k].labels if label not in shared),
        )

    (labels, first), *rest = terms
    steps, factors = [], []
    while rest:
        k = min(range(len(rest)), key=lambda k: sizes("".join(groups(k)[j] for j in (0, 1, 3))))
        batch, rows, summed, columns = groups(k)
        order = tuple(map(labels.index, batch + rows + summed))
        steps.append(Step(shape(labels), order, sizes(batch, rows, summed)))
        factor = _arranged(rest.pop(k), batch + summed + columns)
        factors.append(reshaped(factor, sizes(batch, summed, columns)))
        labels = batch + rows + columns
    return Term(labels, reshaped(_chained(first, steps, factors), shape(labels)))


def _chained(x: Tensor, steps: list[Step], factors: list[Tensor]) -> Tensor:
    is_rounded = x.dtype.kind == "f" and not isinstance(current().secure, Encrypted)
    if len(steps) > 1 and is_rounded:  # One primitive, so that it rounds only once.
        shape = (*steps[-1].dims[:2], factors[-1].shape[2])
        return secret_op("chain", x, *factors, dtype=FLOAT64, shape=shape, params=tuple(steps))
    for step, y in zip(steps, factors, strict=True):
        x = reshaped(np.transpose(reshaped(x, step.shape), step.order), step.dims)
        x = x * y if step.dims[2] == 1 and y.node.is_secret else matmul(x, y)
    return x
