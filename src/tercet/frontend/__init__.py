"""Traced tensors that speak NumPy, and record the logical graph."""

from tercet.frontend import functions

__all__ = ["functions"]  # Importing them is what makes them known to NumPy's dispatch.
