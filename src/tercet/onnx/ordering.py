"""Floats as integers of the same order, which compare exactly as secrets."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tercet.ir.types import Array


def keys_of(x: Array) -> Array:
    """Neighbouring floats have neighbouring keys, and both zeros have the key 0."""
    magnitude = np.abs(x).view(f"i{x.dtype.itemsize}")
    return np.where(x < 0, -magnitude, magnitude)


def floats_of(keys: Array) -> Array:
    """A key beyond those of the infinities gives the infinity."""
    dtype = np.dtype(f"f{keys.dtype.itemsize}")
    magnitude = np.minimum(np.abs(keys), keys_of(np.array(np.inf, dtype))).view(dtype)
    return np.where(keys < 0, -magnitude, magnitude)


def last_keys(holds: Callable[[Array], Array], count: int, dtype: np.dtype[Any]) -> list[int]:
    """Where each of some conditions on floats stops holding, by bisection."""
    top = keys_of(np.full(count, np.inf, dtype))
    low, high = -top - 1, top
    while (low < high).any():
        middle = (low >> 1) + (high >> 1) + ((low | high) & 1)
        with np.errstate(all="ignore"):
            passes = holds(floats_of(middle)) | (middle == low)
        low, high = np.where(passes, middle, low), np.where(passes, high, middle - 1)
    return [int(key) for key in low]
