"""Moving elements to public places, which each party does to its own parts."""

from tercet.protocols import room
from tercet.protocols.bits import Bits
from tercet.protocols.clear import Clear
from tercet.protocols.control import Secret
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule


@rule("reshape", elementwise=False, unrounded=True)
def reshape(op: Op, x: Secret) -> Secret:
    return x.reshaped(op.shape)


@rule("view", elementwise=False, public=True)
def view(op: Op, x: Secret, index: Clear | None = None) -> Secret:
    strided, step, last = op.params
    if index is not None and isinstance(x, Number):  # So a loop that slices x shares it only once.
        x = x.replicated()
    return x.rearranged(
        lambda part: part.view(strided, index.node if index else None, step, last), op.shape
    )


@rule("take", elementwise=False, public=True)
def take(op: Op, x: Secret, indices: Clear) -> Secret:
    """At public flat indices."""
    places = op.trio.circuit.derive("encode", [indices.node], (0, 64), indices.node.size)
    return x.rearranged(lambda part: part.take(places), op.shape)


@rule("concatenate", elementwise=False)
def concatenate(op: Op, *pieces: Secret) -> Secret:
    (outer,) = op.params
    if numbers := [x for x in pieces if isinstance(x, Number)]:
        return Number.concatenate(room.aligned(*numbers, exact=True), outer, op.shape)
    return Bits.concatenate([x for x in pieces if isinstance(x, Bits)], outer, op.shape)
