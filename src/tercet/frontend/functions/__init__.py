"""NumPy's functions on traced values, one family a file."""

from tercet.frontend.functions import activations, arithmetic, linear, logic, reductions, shapes

__all__ = ["activations", "arithmetic", "linear", "logic", "reductions", "shapes"]
