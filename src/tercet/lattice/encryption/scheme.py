"""One request and its reply, from which the owner learns a sum of products and nothing else.

A ciphertext is a pair (a, b) whose phase b + a s is a small error e modulo the noise primes, and
the message plus e modulo the plain primes. That is Brakerski and Fan-Vercauteren's scheme, with the
scaling absorbed in the message. The noise primes alone give e, which is then taken away exactly.

The request is ring-LWE samples under a fresh s, so it looks uniform to the evaluator. A product
with the evaluator's polynomial w would show w in three ways, and each is closed:

- its first part, a w: a fresh public-key encryption of zero makes that look uniform;
- its noise, e w: uniform noise that is 2^40 times larger drowns it;
- the coefficients that are not results: they are dropped.

Each product is also masked, and the masks are taken from the evaluator's own summand, which goes
with the reply. So only the total shows.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tercet.ir.types import UINT64, Array, Literal, Shape
from tercet.ir.views import View
from tercet.lattice import transforms
from tercet.lattice.arithmetic import add, dot, multiply, subtract
from tercet.lattice.encryption.integers import Integers
from tercet.lattice.encryption.packing import BySlots, Packing
from tercet.lattice.encryption.parameters import Encoding, Parameters, Product
from tercet.lattice.encryption.sampling import Sampler


@dataclass(frozen=True)
class Exchange:
    """All that is public. `places` says which of a product's results is in each total, -1 for none.

    A result that is in no total stays masked.
    """

    parameters: Parameters
    products: tuple[Product, ...]
    places: tuple[View | Literal, ...]
    total: Encoding
    size: int

    @property
    def request_shapes(self) -> list[Shape]:
        """The b of the public key, and those of each left operand. The a come from a seed."""
        count, degree = len(self.parameters.primes), self.parameters.degree
        shapes = [(count, *x.counts[:3], degree) for x in self.parameters.packings]
        return [(count, degree), *shapes] if shapes else []

    @property
    def reply_shapes(self) -> list[Shape]:
        """The evaluator's masked summand, and for each product its a and what is kept of b."""
        count, degree = len(self.parameters.primes), self.parameters.degree
        shapes: list[Shape] = [(len(self.parameters.plain_primes), self.size)]
        for packing in self.parameters.packings:
            batch, rows, _, columns = packing.counts
            shapes += [(count, batch, rows, columns, degree), (count, *packing.kept)]
        return shapes

    def encrypt(self, own_seed: Array, joint_seed: Array, *lefts: Array) -> Array:
        own, joint, parameters = Sampler(own_seed), Sampler(joint_seed), self.parameters
        secret = self._secret(own)
        request, (key, *ciphertexts) = _allocated(self.request_shapes)
        for b in key, *ciphertexts:  # Encryptions of zero, so far.
            error = own.error(b.shape[1:])
            for k, prime in enumerate(parameters.primes):
                a = joint.residues(b.shape[1:], prime)
                subtract(_transformed(error, prime), multiply(a, secret[k], prime), prime, b[k])
        for b, left, product, packing in zip(
            ciphertexts, lefts, self.products, parameters.packings, strict=True
        ):
            message = self._plaintext(packing.left(left), product.left, packing)
            for k, prime in enumerate(parameters.plain_primes):
                add(b[k], next(message), prime, b[k])
        return request

    def evaluate(
        self, own_seed: Array, joint_seed: Array, request: Array, summand: Array, *rights: Array
    ) -> Array:
        own, joint, parameters = Sampler(own_seed), Sampler(joint_seed), self.parameters
        reply, (rest, *parts) = _allocated(self.reply_shapes)
        rest[:] = self._residues(summand)
        if not rights:
            return reply
        key, *ciphertexts = _parts(request, self.request_shapes)
        key_a = [joint.residues(key.shape[1:], prime) for prime in parameters.primes]
        for number, (product, packing) in enumerate(
            zip(self.products, parameters.packings, strict=True)
        ):
            b, (new_a, new_b) = ciphertexts[number], parts[2 * number : 2 * number + 2]
            weights = self._plaintext(packing.right(rights[number]), product.right, packing)
            blind, error = own.ternary(new_a.shape[1:]), own.error(new_a.shape[1:])
            flood = own.signed(packing.kept, parameters.flood_bits)
            for k, prime in enumerate(parameters.primes):
                w, u = next(weights), _transformed(blind, prime)
                a = dot(joint.residues(b.shape[1:], prime), w, prime)
                add(a, multiply(u, key_a[k], prime), prime, a)
                add(a, _transformed(error, prime), prime, new_a[k])
                whole = add(dot(b[k], w, prime), multiply(u, key[k], prime), prime)
                transforms.inverse(whole, prime)
                add(packing.keep(whole), flood.modulo(prime), prime, new_b[k])
            for k, prime in enumerate(parameters.plain_primes):
                mask = own.residues(packing.kept, prime)
                add(new_b[k], mask, prime, new_b[k])
                subtract(rest[k], self._laid_out(number, mask, prime), prime, rest[k])
        return reply

    def decrypt(self, own_seed: Array, reply: Array, summand: Array) -> Integers:
        """The totals, with the owner's own summand, in units."""
        primes = self.parameters.plain_primes
        rest = _parts(reply, self.reply_shapes)[0]
        totals = list(map(add, rest, self._residues(summand), primes, strict=True))
        for number, (phases, noise) in enumerate(self.phases(own_seed, reply)):
            for total, phase, prime in zip(totals, phases, primes, strict=True):
                message = subtract(phase, noise.modulo(prime), prime)
                add(total, self._laid_out(number, message, prime), prime, total)
        return Integers.from_residues(totals, primes)

    def phases(self, own_seed: Array, reply: Array) -> Iterator[tuple[list[Array], Integers]]:
        """All that the owner can see of each product: phases by plain prime, and their noise."""
        parameters, secret = self.parameters, self._secret(Sampler(own_seed))
        _, *parts = _parts(reply, self.reply_shapes)
        for a, b, packing in zip(parts[::2], parts[1::2], parameters.packings, strict=True):
            phases = []
            for k, prime in enumerate(parameters.primes):
                transforms.inverse(product := multiply(a[k], secret[k], prime), prime)
                phases.append(add(packing.keep(product), b[k], prime))
            count = len(parameters.plain_primes)
            yield phases[:count], Integers.from_residues(phases[count:], parameters.noise_primes)

    def _secret(self, own: Sampler) -> list[Array]:
        secret = own.ternary((self.parameters.degree,))
        return [_transformed(secret, prime) for prime in self.parameters.primes]

    def _plaintext(self, values: Array, encoding: Encoding, packing: Packing) -> Iterator[Array]:
        """Transformed, modulo each prime in turn."""
        integers, parameters = _encoded(values, encoding), self.parameters
        primes = parameters.primes
        if isinstance(packing, BySlots):  # Modulo the plain primes, slots are the transform.
            residues = [integers.modulo(prime) for prime in parameters.plain_primes]
            yield from residues
            for slots, prime in zip(residues, parameters.plain_primes, strict=True):
                transforms.inverse(slots, prime)
            integers = Integers.from_residues(residues, parameters.plain_primes)
            primes = parameters.noise_primes
        yield from (_transformed(integers, prime) for prime in primes)

    def _residues(self, summand: Array) -> list[Array]:
        integers = _encoded(summand.reshape(-1), self.total)
        return [integers.modulo(prime) for prime in self.parameters.plain_primes]

    def _laid_out(self, number: int, kept: Array, prime: int) -> Array:
        results = self.parameters.packings[number].results(kept, prime)
        if isinstance(places := self.places[number], View):
            return results[places.positions().reshape(-1)]
        return np.append(results, np.uint64(0))[places.array]


def word_count(shapes: Sequence[Shape]) -> int:
    return sum(map(math.prod, shapes))


def _encoded(values: Array, encoding: Encoding) -> Integers:
    return Integers.of(values, encoding.scale, encoding.magnitude.bit_length())


def _transformed(integers: Integers, prime: int) -> Array:
    transforms.forward(residues := integers.modulo(prime), prime)
    return residues


def _allocated(shapes: Sequence[Shape]) -> tuple[Array, list[Array]]:
    message = np.empty(word_count(shapes), UINT64)
    return message, _parts(message, shapes)


def _parts(message: Array, shapes: Sequence[Shape]) -> list[Array]:
    pieces = np.split(message, np.cumsum([math.prod(shape) for shape in shapes]))
    return [piece.reshape(shape) for piece, shape in zip(pieces, shapes, strict=False)]
