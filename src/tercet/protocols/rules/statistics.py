"""Statistics whose steps need more fractional bits than the type has. Operands have rank 3."""

import math

from tercet.protocols import many_factors, moments, room
from tercet.protocols.clear import Clear
from tercet.protocols.numbers import Number
from tercet.protocols.rules.registry import Op, rule


@rule("variance", elementwise=False, by_rows=True)
def variance(op: Op, x: Number) -> Number:
    """params[0] is the degrees of freedom, here and below."""
    x = moments.deviations(x)
    squares = moments.sum_of_products(x, x)
    return room.finished(moments.scaled(squares, 1 / op.params[0], op.precision))


@rule("standard_deviation", elementwise=False, by_rows=True, large=True)
def standard_deviation(op: Op, x: Number) -> Number:
    root = moments.root_of_squares(moments.deviations(x), op.precision).rounded(op.precision + 2)
    return room.finished(moments.scaled(root, 1 / math.sqrt(op.params[0]), op.precision))


@rule("pooled_spread", elementwise=False)
def pooled_spread(op: Op, deviations: Number, sums: Number) -> Number:
    """The standard deviation or variance of a whole, from the deviations and sums of its chunks."""
    freedom, length, last_length, is_squared = op.params
    root = moments.pooled_root(deviations, sums, length, last_length, op.precision + 2)
    root = moments.scaled(root, math.sqrt(length / freedom), op.precision + 2)
    root = root.rounded(op.precision + 2)
    return room.finished(room.times(root, root, op.precision) if is_squared else root)


@rule("covariances", elementwise=False)
def covariances(op: Op, x: Number) -> Number:
    return room.finished(moments.covariances(x, op.params[0]))


@rule("correlations", elementwise=False, large=True)
def correlations(op: Op, x: Number) -> Number:
    return room.finished(moments.correlations(x))


@rule("norm", elementwise=False, by_rows=True, large=True)
def norm(op: Op, x: Number) -> Number:
    return room.finished(moments.root_of_squares(x, op.precision))


@rule("weighted_sum", elementwise=False, public=True)
def weighted_sum(op: Op, x: Number | Clear, weights: Number | Clear) -> Number:
    x = op.number(x)
    if isinstance(weights, Clear) and weights.array is not None:
        weights = moments.weights_of(x, weights.array)
    return moments.sum_of_products(x, op.number(weights))


@rule("product", elementwise=False, by_rows=True, large=True)
def product(op: Op, x: Number) -> Number:
    """params[0] says whether it is running."""
    if op.exact:
        return many_factors.of_integers(x, op.params[0])
    return room.finished(many_factors.of_reals(x, op.params[0]))
