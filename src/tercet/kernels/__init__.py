"""Array kernels: data movement, reductions, and float and quantised matrix products.

    >>> kernels.quantised_matmul(weights, kernels.transpose(x), bias, mantissa, exponent)

The functions named here live in `public`, and check their arguments. The modules beside this one
are the kernels that bytecode calls: those check nothing, since the verifier has.
"""

from __future__ import annotations

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tercet.kernels.public import *  # noqa: F403

__all__ = [  # noqa: F405
    "broadcast",
    "convert",
    "copy",
    "matmul",
    "multiply_add",
    "pad",
    "quantise_multiplier",
    "quantised_matmul",
    "reduce_max",
    "reduce_min",
    "reduce_sum",
    "reverse",
    "select",
    "tile",
    "transpose",
]


def __getattr__(name: str) -> Any:
    """Loaded at first use, so that the virtual machine does not pay for them."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    globals()[name] = function = getattr(importlib.import_module(f"{__name__}.public"), name)
    return function


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
