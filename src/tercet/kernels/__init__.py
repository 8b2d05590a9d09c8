"""Array kernels: data movement, reductions, and float and quantised matrix products.

    >>> kernels.quantised_matmul(weights, kernels.transpose(x), bias, mantissa, exponent)

The functions named here live in `public`, and check their arguments. The modules beside this one
are the kernels that bytecode calls: those check nothing, since the verifier has.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from tercet.ir.lazy import lazy_names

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

__getattr__, __dir__ = lazy_names(globals(), "public")
