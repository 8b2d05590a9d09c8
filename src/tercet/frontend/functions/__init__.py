"""NumPy's functions on traced values, one family a file."""

from tercet.frontend.functions import (
    activations,
    arithmetic,
    copies,
    integers,
    joining,
    linear,
    logic,
    makers,
    maths,
    order,
    reductions,
    shapes,
)

__all__ = [
    "activations",
    "arithmetic",
    "copies",
    "integers",
    "joining",
    "linear",
    "logic",
    "makers",
    "maths",
    "order",
    "reductions",
    "shapes",
]
