"""Modular arithmetic as trees, in the three ways that multipliers allow.

Values are reduced as seldom as possible. Each carries a proved bound, and a reduction is written
only where the next step would pass what the lanes hold.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import numpy as np

from tercet.expr import wide
from tercet.expr.tree import Expr, apply, bit_pattern, bitcast, constant, select
from tercet.ir.types import FLOAT64, INT64, UINT64, Array
from tercet.native.processor import Processor

NARROW = 2**50  # Four times a smaller modulus fits 52 bits.
WIDE = 2**62
_HALF = 2**32 - 1
_FORMULAS: dict[Expr, Callable[[int], float]] = {}


def _of_modulus(formula: Callable[[int], float], dtype: np.dtype[Any] = UINT64) -> Expr:
    """A leaf whose value is its position in `constants(q)`. So one routine serves every q."""
    leaf = Expr("of_modulus", (), dtype, len(_FORMULAS))
    _FORMULAS[leaf] = formula
    return leaf


_Q = _of_modulus(lambda q: q)
_TWICE_Q = _of_modulus(lambda q: 2 * q)
_MINUS_Q = _of_modulus(lambda q: 2**64 - q)
_LARGEST = _of_modulus(lambda q: q - 1)
_BARRETT_SHIFT = _of_modulus(lambda q: q.bit_length() - 2)
_BARRETT_FACTOR = _of_modulus(lambda q: 2 ** (q.bit_length() + 62) // q)
_QUOTIENT_OF_ONE = _of_modulus(lambda q: 2**64 // q)
_SIGN_BIT = _of_modulus(lambda q: 2**63 % q)
_FLOAT_Q = _of_modulus(float, FLOAT64)
_RAISED_Q = _of_modulus(lambda q: q + 2.0**52, FLOAT64)
_RECIPROCAL = _of_modulus(lambda q: 1 / q, FLOAT64)


@functools.lru_cache(maxsize=1024)
def constants(q: int) -> Array:
    return np.array([bit_pattern(rule(q), leaf.dtype) for leaf, rule in _FORMULAS.items()], UINT64)


def named(name: str, dtype: np.dtype[Any] = UINT64) -> Expr:
    """A leaf that the surrounding code has under this name."""
    return Expr("named", (), dtype, name)


def excess(x: Expr) -> Expr:
    """A word whose top bit is set exactly if x is not below q."""
    return x | (_LARGEST - x)


class Lazy(NamedTuple):
    """Congruent to a residue, and smaller in magnitude than `bound` times q."""

    tree: Expr
    bound: float


class Factor(NamedTuple):
    """A multiplier w that is known beforehand, with an approximation of w / q."""

    value: Expr
    quotient: Expr


class System(ABC):
    """A way to hold residues in 64-bit lanes."""

    dtype: ClassVar[np.dtype[Any]]
    room: ClassVar[int]  # The largest bound that a lane holds.
    resting: ClassVar[tuple[float, float]]  # Bounds between forward, and between inverse, passes.

    @abstractmethod
    def enter(self, x: Expr) -> Lazy:
        """From a reduced word."""

    @abstractmethod
    def leave(self, x: Lazy) -> Expr:
        """To a reduced word."""

    @abstractmethod
    def shrunk(self, x: Lazy) -> Lazy:
        """One step of reduction."""

    @abstractmethod
    def subtract(self, x: Lazy, y: Lazy) -> Lazy: ...

    @abstractmethod
    def multiply(self, x: Expr, y: Expr) -> Lazy:
        """The product of two reduced words."""

    @abstractmethod
    def scale(self, x: Lazy, w: Factor) -> Lazy: ...

    @abstractmethod
    def factors(self, w: Array, q: int, times: Callable[[int], Array]) -> tuple[Array, Array]:
        """The two parts of each residue's `Factor`. `times(k)` is w k mod q, and q is odd."""

    def scale_once(self, x: Lazy, w: Factor) -> Lazy:
        """For a factor that is loaded for this one product."""
        return self.scale(x, w)

    def add(self, x: Lazy, y: Lazy) -> Lazy:
        x, y = self.with_room(x, y)
        return Lazy(x.tree + y.tree, x.bound + y.bound)

    def within(self, x: Lazy, bound: float) -> Lazy:
        while x.bound > bound:
            x = self.shrunk(x)
        return x

    def with_room(self, x: Lazy, y: Lazy) -> tuple[Lazy, Lazy]:
        while x.bound + y.bound > self.room:
            x, y = (self.shrunk(x), y) if x.bound >= y.bound else (x, self.shrunk(y))
        return x, y


@dataclass(frozen=True)
class Words(System):
    """Unsigned words, for any modulus below 2^62."""

    is_native: bool = True  # Whether one instruction multiplies words, or takes their minimum.

    dtype = UINT64
    room = 4
    resting = (4, 2)
    quotient_bits: ClassVar[int] = 64

    def enter(self, x: Expr) -> Lazy:
        return Lazy(x, 1)

    def leave(self, x: Lazy) -> Expr:
        return self.within(x, 1).tree

    def shrunk(self, x: Lazy) -> Lazy:
        step, bound = (_TWICE_Q, 2) if x.bound > 2 else (_Q, 1)
        less = x.tree - step
        if self.is_native:
            return Lazy(apply("min", x.tree, less), bound)
        return Lazy(select(x.tree, less, bitcast(less, INT64) < 0), bound)

    def subtract(self, x: Lazy, y: Lazy) -> Lazy:
        x, y = self.with_room(x, self.within(y, 2))
        return Lazy(x.tree + (_TWICE_Q if y.bound > 1 else _Q) - y.tree, x.bound + y.bound)

    def multiply(self, x: Expr, y: Expr) -> Lazy:
        """Barrett's way. Its three roundings take under 1/2, 1 and 1 from the quotient."""
        product = wide.multiply((x,), (y,), 2)
        top = product[0] >> _BARRETT_SHIFT | product[1] << 64 - _BARRETT_SHIFT
        quotient = wide.multiply((top,), (_BARRETT_FACTOR,), 2)[1]
        return Lazy(product[0] - quotient * _Q, 3)

    def scale(self, x: Lazy, w: Factor) -> Lazy:
        """Shoup's way. The quotient is at most 1 short, and 2 more without its lowest carries."""
        (x0, x1), (w0, w1) = _halves(x.tree), _halves(w.quotient)
        quotient = x1 * w1 + (x1 * w0 >> 32) + (x0 * w1 >> 32)
        if self.is_native:
            return Lazy(x.tree * w.value - quotient * _Q, 4)
        # One product of halves, with one operand's swapped, gives both cross terms.
        pairs = (x.tree, w.value), (quotient, _MINUS_Q)
        crossed = [apply("multiply_halves", a, b << 32 | b >> 32) for a, b in pairs]
        middle = apply("add_halves", *crossed)
        lows = [(a & _HALF) * (b & _HALF) for a, b in pairs]
        return Lazy((lows[0] + lows[1]) + ((middle << 32) + (middle & _HALF << 32)), 4)

    def reduce(self, x: Expr) -> Lazy:
        """`scale` takes any unsigned word."""
        return self.scale(Lazy(x, np.inf), Factor(constant(1), _QUOTIENT_OF_ONE))

    def reduce_signed(self, x: Expr) -> Lazy:
        """Flipping the top bit adds 2^63."""
        return self.subtract(self.reduce(x ^ 2**63), self.enter(_SIGN_BIT))

    def factors(self, w: Array, q: int, times: Callable[[int], Array]) -> tuple[Array, Array]:
        """Once the remainder is taken off, the division is exact, and so a product modulo 2^64."""
        unit = 2**self.quotient_bits
        return w, (w * (unit % 2**64) - times(unit % q)) * pow(q, -1, 2**64)


@dataclass(frozen=True)
class Digits(Words):
    """Words below 2^52, for AVX-512's multiplier of that width and a modulus below 2^50."""

    quotient_bits = 52

    def scale(self, x: Lazy, w: Factor) -> Lazy:
        quotient = apply("add_high_half", wide.ZERO, x.tree, w.quotient)
        product = apply("add_low_half", wide.ZERO, x.tree, w.value)
        return Lazy(apply("add_low_half", product, quotient, _MINUS_Q) & 2**52 - 1, 2)


@dataclass(frozen=True)
class Floats(System):
    """Signed whole numbers in float64, for a modulus below 2^50 and a fused multiply-add.

    Every step is exact. A product is its rounded value plus that rounding's error, and taking
    a near multiple of q from the first leaves a whole number below 2^53.
    """

    dtype = FLOAT64
    room = 8
    resting = (2.3, 1.2)

    def enter(self, x: Expr) -> Lazy:
        return Lazy(bitcast(x | _WHOLE_BITS, FLOAT64) - _WHOLE, 1)

    def leave(self, x: Lazy) -> Expr:
        signed = self.within(x, 1).tree
        return bitcast(signed + select(_RAISED_Q, _WHOLE, signed < 0), UINT64) ^ _WHOLE_BITS

    def shrunk(self, x: Lazy) -> Lazy:
        return Lazy(_less_multiple(x.tree, x.tree, _RECIPROCAL), 0.501)

    def subtract(self, x: Lazy, y: Lazy) -> Lazy:
        x, y = self.with_room(x, y)
        return Lazy(x.tree - y.tree, x.bound + y.bound)

    def multiply(self, x: Expr, y: Expr) -> Lazy:
        return Lazy(_reduced_product(self.enter(x).tree, self.enter(y).tree), 0.75)

    def scale(self, x: Lazy, w: Factor) -> Lazy:
        """|w / q| is under 1/2, so it errs by at most 2^-55, and the quotient by |x| times that."""
        step = 1 if x.bound <= 4 else 2
        rest = _less_multiple(x.tree * w.value, x.tree, w.quotient, step)
        return Lazy(rest + apply("product_error", x.tree, w.value), step / 2 + x.bound / 32)

    def scale_once(self, x: Lazy, w: Factor) -> Lazy:
        """Loading w / q would cost more than the looser bound does."""
        x = self.within(x, 4)
        return Lazy(_reduced_product(x.tree, w.value), 0.5 + x.bound / 8)

    def factors(self, w: Array, q: int, times: Callable[[int], Array]) -> tuple[Array, Array]:
        centred = w.astype(FLOAT64) - (w > q // 2) * float(q)
        return centred, centred / q


_WHOLE = constant(2.0**52, FLOAT64)  # From here to twice this, a float's low bits count in ones.
_WHOLE_BITS = constant(_WHOLE.value)


def _less_multiple(x: Expr, a: Expr, b: Expr, step: int = 1) -> Expr:
    """x - c q, where c is the multiple of `step` nearest to a b, and |a b| < 2^51 step."""
    rounder = constant(1.5 * 2**52 * step, FLOAT64)
    quotient = apply("fused_multiply_add", a, b, rounder) - rounder
    return apply("fused_multiply_add", -quotient, _FLOAT_Q, x)


def _reduced_product(x: Expr, y: Expr) -> Expr:
    """Two roundings put the quotient x y / q off by up to 2^-52 of itself."""
    return _less_multiple(x * y, x * y, _RECIPROCAL) + apply("product_error", x, y)


def _halves(x: Expr) -> tuple[Expr, Expr]:
    return x & _HALF, x >> 32


def best_system(processor: Processor, is_narrow: bool) -> System:
    """For products of two residues. `is_narrow` says that the modulus is below `NARROW`."""
    if is_narrow and "fma" in processor.abilities:
        return Floats()
    return Words("avx512dq" in processor.features)
