"""Transcendental functions as trees, and the exact arithmetic that finds their coefficients."""
