"""Lay out a batch of matrix products as products of polynomials, with no rotations.

The left operand becomes polynomials of shape (batch, rows, terms), the right one of shape (batch,
terms, columns), and their matrix product holds the results.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from tercet.ir.types import Array, Shape
from tercet.lattice import transforms

Sizes = tuple[int, int, int, int]  # Batch, rows, terms, columns.


@dataclass(frozen=True)
class ByCoefficients:
    """Tiles of r x k and k x c, with r k c at most the degree.

    Left element (i, j) is the coefficient of X^((i k + k - 1 - j) c), and right element (j, o) that
    of X^(j c + o). In their product, only the pairs with one j meet at X^((i k + k - 1) c + o).
    """

    sizes: Sizes
    degree: int
    tile: tuple[int, int, int]

    @property
    def counts(self) -> Sizes:
        batch, rows, terms, columns = self.sizes
        r, k, c = self.tile
        return batch, -(-rows // r), -(-terms // k), -(-columns // c)

    @property
    def kept(self) -> Shape:
        """The shape of the coefficients that hold results."""
        return self.sizes[0], self.sizes[1], self.sizes[3]

    def left(self, values: Array) -> Array:
        (batch, rows, terms, _), (r, k, c) = self.counts, self.tile
        polynomials = np.zeros((batch, rows, terms, self.degree), values.dtype)
        places = polynomials[..., : r * k * c : c].reshape(batch, rows, terms, r, k)
        places[..., ::-1] = _tiles(values, r, k)
        return polynomials

    def right(self, values: Array) -> Array:
        (batch, _, terms, columns), (_, k, c) = self.counts, self.tile
        polynomials = np.zeros((batch, terms, columns, self.degree), values.dtype)
        polynomials[..., : k * c].reshape(batch, terms, columns, k, c)[:] = _tiles(values, k, c)
        return polynomials

    def keep(self, polynomials: Array) -> Array:
        """The other coefficients hold other sums of the evaluator's values."""
        (batch, rows, _, columns), (r, k, c) = self.counts, self.tile
        tiles = polynomials[..., : r * k * c].reshape(batch, rows, columns, r, k, c)[..., -1, :]
        whole = tiles.swapaxes(2, 3).reshape(batch, rows * r, columns * c)
        return np.ascontiguousarray(whole[:, : self.sizes[1], : self.sizes[3]])

    def results(self, kept: Array, prime: int) -> Array:
        return kept.reshape(-1)


@dataclass(frozen=True)
class BySlots:
    """Each result has one of the points at which the transform evaluates a polynomial.

    It fills the polynomials even with element-wise products, but takes a larger modulus.
    """

    sizes: Sizes
    degree: int

    @property
    def counts(self) -> Sizes:
        return -(-self._results // self.degree), 1, self.sizes[2], 1

    @property
    def kept(self) -> Shape:
        return self.counts[0], 1, 1, self.degree

    @property
    def _results(self) -> int:
        return self.sizes[0] * self.sizes[1] * self.sizes[3]

    def left(self, values: Array) -> Array:
        return self._spread(values[..., None])[:, None]

    def right(self, values: Array) -> Array:
        return self._spread(values[:, None])[:, :, None]

    def keep(self, polynomials: Array) -> Array:
        return polynomials

    def results(self, kept: Array, prime: int) -> Array:
        transforms.forward(slots := kept.copy(), prime)
        return slots.reshape(-1)[: self._results]

    def _spread(self, values: Array) -> Array:
        rows = np.broadcast_to(values, self.sizes).swapaxes(2, 3).reshape(1, self._results, -1)
        return np.ascontiguousarray(_tiles(rows, self.degree, 1)[0, ..., 0])


Packing = ByCoefficients | BySlots


def cheapest(sizes: Sizes, degree: int) -> Packing:
    _, rows, terms, columns = sizes
    choices: list[Packing] = [
        ByCoefficients(sizes, degree, (min(rows, degree // (k * c)), k, c))
        for k, c in itertools.product(_halvings(terms), _halvings(columns))
        if k * c <= degree
    ]
    return min([*choices, BySlots(sizes, degree)], key=_cost)


def _cost(packing: Packing) -> int:
    """Ciphertexts are sampled and sent, so they cost more than the evaluator's polynomials."""
    batch, rows, terms, columns = packing.counts
    cost = batch * (12 * rows * terms + (3 + rows) * terms * columns + 16 * rows * columns)
    return cost * (3 if isinstance(packing, BySlots) else 1)


def _halvings(length: int) -> list[int]:
    return [-(-length >> times) for times in range(length.bit_length() + 1)]


def _tiles(values: Array, height: int, width: int) -> Array:
    """From (batch, rows, columns) to (batch, tiles down, tiles across, height, width)."""
    batch, rows, columns = values.shape
    if rows % height or columns % width:
        values = np.pad(values, [(0, 0), (0, -rows % height), (0, -columns % width)])
    return values.reshape(batch, -(-rows // height), height, -1, width).swapaxes(2, 3)
