"""What machine learning needs and NumPy lacks. Each works on plain arrays too."""

from __future__ import annotations

from typing import Any

import numpy as np

from tercet.frontend.dispatch import dispatched, implements
from tercet.frontend.functions.arithmetic import arithmetic
from tercet.frontend.tensor import Tensor
from tercet.ir.types import FLOAT64


def relu(x: Any) -> Any:
    """max(x, 0)."""
    return np.maximum(x, 0)


@dispatched
def sigmoid(x: Any) -> Any:
    """1 / (1 + exp(-x))."""
    decay = np.exp(-np.abs(x := np.multiply(x, 1.0)))
    return np.where(x < 0, decay, 1) / (1 + decay)


@implements(sigmoid)
def _sigmoid(x: Tensor) -> Tensor:
    return arithmetic("sigmoid", x, dtype=FLOAT64)
