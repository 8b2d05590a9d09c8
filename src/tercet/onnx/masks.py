"""Attention masks, which hide scores from a softmax behind numbers that no ring holds.

A mask is a value that comes from no product of matrices, and goes only to be added to such scores,
or put in their place, on their way into a softmax. That is read from the graph alone. Whoever
holds a part of a mask lifts what lies below -2^integral to one level. A score that this level hides
is absorbed by it, as it is in floating point, and all other scores are guarded to stay far above.
"""

from collections import defaultdict
from typing import Any

import numpy as np

from tercet.frontend.dispatch import dispatched
from tercet.frontend.privacy import narrow, require
from tercet.onnx.architecture import Architecture, Step
from tercet.onnx.ops import OPS
from tercet.onnx.values import Value, bounded, is_float, is_joint, is_secret, reach, secret_first

_PRODUCTS = {"MatMul", "Gemm", "Einsum"}
_MOVES = {
    "Cast", "CastLike", "Expand", "Flatten", "Identity", "Reshape", "Slice", "Squeeze", "Tile",
    "Transpose", "Trilu", "Unsqueeze",
}  # fmt: skip
_LEVEL = -8  # Times 2^integral. A guarded score plus a guarded bias stays above -6.


class Masks:
    def __init__(self, architecture: Architecture) -> None:
        steps = architecture.steps
        self._scores: set[str] = set()
        self._masked: set[str] = set()
        users: dict[str, list[Step | None]] = defaultdict(list)
        for step in steps:
            read = OPS[step.op].read_operands(step)
            if step.op in _PRODUCTS or not self._scores.isdisjoint(read):
                self._scores.update(step.outputs)
            for name in read:
                users[name].append(step)
        for _, name in architecture.outputs:
            users[name].append(None)
        self._chain: set[str] = set()  # The values that only carry masks into a softmax.
        for step in reversed(steps):
            result = step.outputs[0]
            is_mask = result not in self._scores
            if (step.op in {*_MOVES, "Add", "Where"} or (is_mask and step.op == "Mul")) and all(
                user and (user.outputs[0] in self._chain or (user.op == "Softmax" and not is_mask))
                for user in users[result]
            ):
                self._chain.add(result)

    def apply(self, step: Step, operands: list[Value]) -> Value | None:
        """The step's result, if it is one on secrets that may meet a mask."""
        result = step.outputs[0]
        if result not in self._chain or not is_joint(*operands):
            return None
        if step.op in _MOVES:
            if step.inputs[0] in self._masked:
                self._masked.add(result)
            return None
        *condition, x, y = operands
        names = step.inputs[-2:]
        if not is_float(x) or self._scores.issuperset(names):
            return None
        if step.op == "Mul":
            return _product(*secret_first(x, y))
        self._masked.add(result)
        x, y = map(self._prepared, names, (x, y), strict=True)
        if condition:
            return np.where(condition[0], x, y)
        if result not in self._scores:
            return x + y
        scores, mask = (x, y) if names[0] in self._scores else (y, x)
        is_hidden = mask <= -reach()
        return np.where(is_hidden, _LEVEL * reach(), scores + bounded(np.where(is_hidden, 0, mask)))

    def _prepared(self, name: str, x: Value) -> Value:
        if name not in self._scores:
            return _lifted(x)
        return x if name in self._masked else bounded(x)


@dispatched
def _to_level(x: Any, reach: float) -> Any:
    return np.where(x <= -np.float64(reach), np.float64(_LEVEL * reach), x)


def _lifted(x: Value) -> Value:
    return x if is_secret(x) else narrow(_to_level(x, reach()), -_LEVEL * reach())


def _product(flags: Value, factor: Value) -> Value | None:
    """Lifting a factor would change its product with anything but 0 and 1."""
    if factor.size > 1 or is_secret(factor):
        return None
    is_right = (factor > -np.float64(reach())) | (flags == 0) | (flags == 1)
    require(is_right, "an attention mask must hold only 0 and 1")
    return bounded(flags) * _lifted(factor)
