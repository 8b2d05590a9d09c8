"""Arithmetic on polynomials modulo X^n + 1 and a prime."""
