"""Turn a value that a user passes into an array."""

from typing import Any

import numpy as np

from tercet.ir.errors import InputError
from tercet.ir.types import Array


def plain_array(value: Any, name: str, refusal: type[InputError] = InputError) -> Array:
    """`np.asarray` alone would drop a mask, and the hidden elements would count."""
    if np.ma.is_masked(value):
        raise refusal(f"{name} has masked elements; fill or drop them first")
    try:
        return np.asarray(value)
    except ValueError as error:
        raise refusal(f"{name} is not an array: {error}") from None
