"""The encrypted placement: a linear function of the owner's values, in one request and reply.

`lattice.encryption.scheme` has the cryptography. Here the bounds become its parameters.
"""

import functools
import math
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from tercet.ir.calls import Hole, NumpyCall
from tercet.ir.disclosures import Check, Disclosure
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.intervals import Interval, around_zero
from tercet.ir.placements import Encrypted
from tercet.ir.types import FLOAT64, UINT64, Array, Literal, Shape
from tercet.lattice.encryption.parameters import MODULUS_BITS, Encoding, Product, choose
from tercet.lattice.encryption.scheme import Exchange, word_count
from tercet.protocols.circuit import Circuit, Message
from tercet.protocols.clear import Clear, integer_range, require_inputs_visible, require_within

_NOTHING = Literal(np.zeros(0, UINT64))
_WIDER = "use a wider dtype, or floats"


def admit(
    circuit: Circuit,
    placement: Encrypted,
    x: Clear,
    bound: float | None = None,
    advice: str = "",
    is_rounded: bool = False,
) -> Clear:
    """Check a value that enters the linear function, so that all derived from it has bounds."""
    limits = x.bounds or around_zero(Fraction(2**placement.dtype.integral))
    limits = limits if bound is None else around_zero(Fraction(bound))
    if x.array is None or not (x.bounds and x.bounds <= limits):
        require_within(circuit, replace(x, advice=advice), limits)
    if x.node.dtype.kind == "f":
        require_inputs_visible(circuit, x.node, placement.dtype.fractional)
    node, limits = x.node, x.bounds.clipped(limits) if x.bounds else limits
    if is_rounded:
        units = 2**placement.dtype.fractional
        call = NumpyCall("to_units", _rounded, ((Hole(0), float(units)), {}), f"units={units}")
        node = circuit.add("numpy", [node], (call,), FLOAT64, node.shape, node.holders)
        low, high = math.floor(limits.low * units), math.ceil(limits.high * units)
        limits = Interval(Fraction(low, units), Fraction(high, units))
    return Clear(node, limits, x.input_name)


def _rounded(values: Array, units: float) -> Array:
    scaled = np.multiply(values, units, out=np.empty(values.shape), dtype=FLOAT64)
    np.rint(scaled, out=scaled)
    scaled *= 1 / units
    return scaled


def decrypt(
    circuit: Circuit,
    placement: Encrypted,
    node: Node,
    operands: Sequence[Clear],
    after: Sequence[Node],
) -> Clear:
    """The operands are each side's summand, and then the two factors of each product."""
    operands = [admit(circuit, placement, x) for x in operands]
    (own, other), lefts, rights = operands[:2], operands[2::2], operands[3::2]
    exchange = _exchange(placement, node, operands)
    owner, evaluator = placement.names
    at_owner, at_evaluator = frozenset([owner]), frozenset([evaluator])
    key, blind, joint = (
        circuit.draw(at, 1).node for at in (at_owner, at_evaluator, at_owner | at_evaluator)
    )

    def step(op: str, function: Any, args: Sequence[Node], dtype: Any, shape: Shape) -> Node:
        call = NumpyCall.of(op, function, len(args), f"({exchange})")
        return circuit.add(op, args, (call,), dtype, shape, args[0].holders)

    request = circuit.add("literal", (), (_NOTHING,), UINT64, (0,), at_evaluator)
    if lefts:
        args, size = [key, joint, *(x.node for x in lefts)], word_count(exchange.request_shapes)
        request = step("encrypt", exchange.encrypt, args, UINT64, (size,))
        request = circuit.send(request, Message(owner, evaluator, "ciphertext"))
    args = [blind, joint, request, other.node, *(x.node for x in rights)]
    reply = step("evaluate", exchange.evaluate, args, UINT64, (word_count(exchange.reply_shapes),))
    reply = circuit.send(reply, Message(evaluator, owner, "reply"), after)
    bound = Fraction(exchange.total.magnitude, 2**exchange.total.scale)
    check = Check((owner,), "a decrypted integer", f"fit {node.dtype}", _WIDER, circuit.source)
    limits = around_zero(bound * (1 + Fraction(1, 2**50)))
    if node.dtype.kind != "f":
        whole = integer_range(node.dtype)
        limits = around_zero(bound).clipped(Interval(Fraction(whole.low), Fraction(whole.high)))
        circuit.clear_checks += [check] * (limits != around_zero(bound))
    finish = functools.partial(_decrypted, exchange, check, node.dtype, node.shape)
    result = step("decrypt", finish, [key, reply, own.node], node.dtype, node.shape)
    circuit.disclosures.append(Disclosure((owner,), _described(exchange, node), circuit.source))
    return Clear(result, limits)


def _exchange(placement: Encrypted, node: Node, operands: Sequence[Clear]) -> Exchange:
    fractional = placement.dtype.fractional

    def scale_of(x: Clear, is_derived: bool, partner: Clear, count: int) -> int:
        """A factor that is folded from several gets so many bits that its rounding cannot show."""
        growth = _encoding(partner, 0).magnitude * count if is_derived else 0
        return fractional + growth.bit_length() if x.node.dtype.kind == "f" else 0

    _, places, derived = node.params
    factors = list(zip(operands[2::2], operands[3::2], strict=True))
    scales = [
        (scale_of(a, is_a_derived, b, a.shape[2]), scale_of(b, is_b_derived, a, a.shape[2]))
        for (a, b), (is_a_derived, is_b_derived) in zip(factors, derived, strict=True)
    ]
    scale = max([*map(sum, scales), fractional if node.dtype.kind == "f" else 0])
    products = tuple(
        Product(
            (*left.shape, right.shape[2]),  # type: ignore[arg-type]
            _encoding(left, left_scale),
            _encoding(right, scale - left_scale),
        )
        for (left, right), (left_scale, _) in zip(factors, scales, strict=True)
    )
    magnitude = sum(_encoding(x, scale).magnitude for x in operands[:2])
    magnitude += sum(x.sizes[2] * x.left.magnitude * x.right.magnitude for x in products)
    if (parameters := choose(products, magnitude)) is None:
        raise TraceError(
            f"this result takes {magnitude.bit_length()} bits, which with its noise is past the "
            f"{max(MODULUS_BITS.values())} that can be encrypted safely; declare tighter bounds "
            "with tc.Input(host, bound=...), or multiply the evaluator's factors together first",
            node.source,
        )
    return Exchange(parameters, products, places, Encoding(scale, magnitude), node.size)


def _encoding(x: Clear, scale: int) -> Encoding:
    assert x.bounds
    return Encoding(scale, math.ceil(x.bounds.magnitude * 2**scale))


def _decrypted(
    exchange: Exchange, check: Check, dtype: np.dtype[Any], shape: Shape, *args: Array
) -> Array:
    units = exchange.decrypt(*args)
    values = units.as_floats(exchange.total.scale)
    if dtype.kind == "f":
        return values.reshape(shape)
    whole = units.wrapped().astype(dtype)
    if np.any(abs(values - whole) >= 2.0 ** (8 * dtype.itemsize - 1)):  # Else it did not wrap.
        raise check.failure()
    return whole.reshape(shape)


def _described(exchange: Exchange, node: Node) -> str:
    parameters, scale = exchange.parameters, exchange.total.scale
    what = f"{node.dtype} values of shape {node.shape}"
    if scale:
        what += f", exact and untruncated, to 2^-{scale}"
    if node.scope.parent:
        what += ", on each pass of the loop"
    if exchange.products:
        what += f"; encrypted with n = {parameters.degree} and a {parameters.modulus_bits}-bit q"
    return what
