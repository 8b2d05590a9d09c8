"""Every function that works on secrets: a call of it, and the error that it is allowed.

The names in a call say what it is tried on. x and y are floats from the whole range of a type; i
and j are integers from the whole range of a dtype, and k is a count of that dtype; p and q are
booleans. m is a matrix, v a vector, s a positive definite matrix, and n a vector of indices.
"""

import re
from typing import NamedTuple

import numpy as np

import tercet as tc
from cases import lines

DEFAULT, NARROW = tc.fixed(24, 30), tc.fixed(8, 18, ring=64)
# An owner among the three could do all the work on its own input alone, with no message at all.


class Error(NamedTuple):
    units: int
    is_relative: bool = False

    def allowed(self, result, dtype):
        size = np.maximum(1, np.abs(result)) if self.is_relative else 1
        # A result is revealed as a float64, and NumPy's own has been rounded too.
        return self.units and self.units * size * 2.0**-dtype.fractional + np.abs(result) * 2.0**-51

    def __str__(self):
        return f"{self.units}u{' r' * self.is_relative}" if self.units else "exact"


EXACT, PRODUCT, CLOSE = Error(0), Error(2), Error(16, is_relative=True)


class Row(NamedTuple):
    call: str
    error: Error

    @property
    def operands(self):
        return sorted(set(re.findall(r"(?<![\w.'])[xyijkpqmvsn](?![\w'])", self.call)))

    @property
    def functions(self):
        return re.findall(r"\b(?:np|tc)\.[\w.]+(?=\()", self.call)


def rows(error, text):
    return [Row(call, error) for line in lines(text) for call in line.split("; ")]


REALS = [
    *rows(
        EXACT,
        """
        np.add(x, y); np.subtract(x, y); np.negative(x); np.positive(x); np.absolute(x); np.fabs(x)
        np.sign(x); np.floor(x); np.ceil(x); np.trunc(x); np.fix(x); np.rint(x); np.round(x)
        np.around(x, -1); np.floor_divide(x, y); np.remainder(x, y); np.divmod(x, 0.75)
        np.maximum(x, y); np.minimum(x, y); np.fmax(x, 1); np.fmin(x, np.inf); tc.relu(x)
        np.clip(x, -1, 2.5); np.where(x < 1, x, y); np.less(x, y); np.less_equal(x, y)
        np.greater(x, y); np.greater_equal(x, 0.5); np.equal(x, y); np.not_equal(x, y)
        np.isfinite(x); np.isinf(x); np.isnan(x); np.astype(x, np.int32); np.astype(x, bool)
        """,
    ),
    *rows(PRODUCT, "np.multiply(x, y); np.multiply(x, 1e-3); np.square(x); np.remainder(x, 0.1)"),
    *rows(
        CLOSE,
        """
        np.divide(x, y); np.divide(x, 3); np.divide(1e-4, x); np.reciprocal(x); np.round(x, 2)
        np.power(x, y); np.power(x, 3); np.power(x, -2); np.power(x, 1.7); np.power(0.9, x)
        np.sqrt(x); tc.rsqrt(x); np.cbrt(x); np.exp(x); np.exp2(x); np.expm1(x)
        np.log(x); np.log2(x); np.log10(x); np.log1p(x); np.sin(x); np.cos(x); np.arctan(x)
        np.arctan2(y, x); np.tanh(x); tc.erf(x); tc.gelu(x); tc.sigmoid(x); tc.log_sigmoid(x)
        """,
    ),
]

# These fail wherever Python's own integers give an error, or something that the dtype cannot hold.
INTEGERS = rows(
    EXACT,
    """
    np.add(i, j); np.subtract(i, j); np.negative(i); np.absolute(i); np.multiply(i, j)
    np.square(i); np.power(i, 3); np.power(i, k); np.floor_divide(i, j); np.floor_divide(i, 7)
    np.remainder(i, j); np.remainder(i, 10); np.left_shift(i, k); np.left_shift(i, 3)
    np.right_shift(i, k); np.right_shift(i, 3); np.bitwise_and(i, j); np.bitwise_or(i, j)
    np.bitwise_xor(i, j); np.sign(i); np.maximum(i, j); np.less(i, j); np.equal(i, j)
    """,
)

LOGIC = rows(
    EXACT,
    """
    np.invert(i); np.logical_and(p, q); np.logical_or(p, q); np.logical_xor(p, q)
    np.logical_not(p); np.where(p, i, j); np.multiply(p, x); np.astype(p, float)
    """,
)

REDUCTIONS = [
    *rows(
        EXACT,
        """
        np.sum(m, 1); np.cumsum(m, 1); np.diff(m); np.trace(m); np.linalg.trace(m); np.max(m, 1)
        np.min(m, 1); np.amax(m, 0); np.amin(m); np.ptp(m, 1); np.argmax(m, 1); np.argmin(m, 1)
        np.any(m, 1); np.all(m, 1); np.count_nonzero(m, 1); np.histogram(v, [-1, 0, 2])
        np.array_equal(m, m.T); np.isclose(m, m.T); np.allclose(m, m.T)
        np.add.reduce(m); np.add.accumulate(m); np.maximum.reduce(m); np.minimum.reduce(m)
        np.fmax.reduce(m); np.fmin.reduce(m); np.logical_and.reduce(m); np.logical_or.reduce(m)
        np.logical_xor.reduce(m); np.add.outer(v, v)
        """,
    ),
    *rows(
        CLOSE,
        """
        np.mean(m, 1); np.average(m, 1, abs(v) + 1); np.var(m, 1); np.std(m, 1); np.cov(m)
        np.corrcoef(m); np.prod(m, 1); np.cumprod(m, 1); np.multiply.reduce(m)
        np.multiply.accumulate(m); tc.softmax(m); tc.log_softmax(m)
        """,
    ),
]

ORDER = [
    *rows(
        EXACT,
        """
        np.sort(m); np.argsort(m, stable=True); np.take(v, n); np.take_along_axis(m, n[:, None], 1)
        """,
    ),
    *rows(CLOSE, "np.median(m, 1); np.quantile(v, [0.1, 0.75]); np.percentile(v, 30)"),
]

ALGEBRA = [
    *rows(
        PRODUCT,
        """
        np.matmul(m, s); np.linalg.matmul(m, v); np.dot(m, v); np.vdot(m, s); np.inner(m, v)
        np.outer(v, v); np.linalg.outer(v, v); np.tensordot(m, s); np.linalg.tensordot(m, v, axes=1)
        np.vecdot(m, v); np.linalg.vecdot(m, s); np.einsum('ab,cb->ac', m, s)
        """,
    ),
    *rows(
        CLOSE,
        """
        np.linalg.matrix_power(m, 3); np.linalg.norm(v); np.linalg.vector_norm(m, axis=1)
        np.linalg.matrix_norm(m); np.linalg.solve(s, v); np.linalg.inv(s); np.linalg.cholesky(s)
        """,
    ),
]

LAYOUT = rows(
    EXACT,
    """
    np.append(m, v); np.array_split(v, 3); np.atleast_1d(v[0]); np.atleast_2d(v); np.atleast_3d(m)
    np.broadcast_arrays(m, v); np.broadcast_to(v, m.shape); np.can_cast(m.dtype, int)
    np.column_stack([m, v]); np.concatenate([m, s], 1); np.copy(m); np.delete(m, 1, 0); np.diag(v)
    np.diag_indices_from(m); np.diagflat(v); np.diagonal(m, 1); np.dsplit(m[None], 2)
    np.dstack([m, s]); np.empty_like(m).shape; np.expand_dims(m, 1); np.fill_diagonal(m, v)
    np.flip(m); np.fliplr(m); np.flipud(m); np.full_like(m, 2); np.hsplit(m, 2); np.hstack([v, v])
    np.insert(m, 1, v, 0); np.iscomplexobj(m); np.isrealobj(m); np.linalg.diagonal(m)
    np.lib.stride_tricks.sliding_window_view(v, 3); np.linalg.matrix_transpose(m)
    np.matrix_transpose(m); np.moveaxis(m, 0, 1); np.ndim(m); np.ones_like(m); np.pad(m, 1)
    np.ravel(m); np.real(m); np.repeat(m, 2, 0); np.reshape(m, (2, -1))
    np.result_type(m, 1).itemsize; np.roll(m, 3); np.rollaxis(m, 1); np.rot90(m); np.shape(m)
    np.size(m); np.split(m, 2)
    np.squeeze(m[:1]); np.stack([m, s]); np.swapaxes(m, 0, 1); np.tile(v, 2); np.transpose(m)
    np.tril(m); np.tril_indices_from(m); np.triu(m); np.triu_indices_from(m); np.unstack(m)
    np.vsplit(m, 2); np.vstack([m, v]); np.zeros_like(m)
    """,
)

TABLE = [*REALS, *INTEGERS, *LOGIC, *REDUCTIONS, *ORDER, *ALGEBRA, *LAYOUT]


def evaluated(call, operands):
    """A call that returns nothing has changed its first operand."""
    operands = {name: x.copy() for name, x in operands.items()}
    with np.errstate(all="ignore"):
        result = eval(call, {"np": np, "tc": tc, **operands})
    return next(iter(operands.values())) if result is None else result


def held(values, dtype):
    """Rounded as an input is, since the error bounds are against the operands that an op gets."""
    return np.ldexp(np.rint(np.ldexp(values, dtype.fractional)), -dtype.fractional)


def floats(dtype):
    """From one unit to the bound: powers of two, ties, domain edges, and their neighbours."""
    unit, top = 2.0**-dtype.fractional, 2.0**dtype.integral
    powers = 2.0 ** np.arange(-dtype.fractional, dtype.integral + 1)
    edges = np.array([*powers, 0.75, 1.5, 2.5, 3, 5, 15, 25, np.pi / 2, np.pi])
    spread = 2.0 ** np.random.default_rng(0).uniform(-dtype.fractional, dtype.integral, 100)
    sizes = np.concatenate([edges, edges - unit, edges + unit, spread, np.arange(0, 50, 0.37)])
    sizes = held(sizes[sizes <= top], dtype)
    return np.unique([sizes, -sizes]) + 0.0


def integers(dtype):
    limits, rng = np.iinfo(dtype), np.random.default_rng(0)
    edges = [2**k + step for k in range(limits.bits + 1) for step in (-1, 0, 1)]
    spread = [int(rng.integers(2**63)) >> k for k in range(63)]
    sizes = [*edges, *spread, 3037000499, 3037000500, 11, 70]
    values = {z for size in sizes for z in (size, -size) if limits.min <= z <= limits.max}
    return np.array(sorted(values), dtype)


def _paired(values, seed):
    """Each of a few values with each other, then each value with itself and with random others."""
    order = np.argsort(np.abs(values.astype(float)), stable=True)
    few = np.unique([*values[order[:5]], *values[[0, 1, -2, -1]], *values[np.abs(values) == 1]])
    grid, rng = np.meshgrid(few, few)[seed].ravel(), np.random.default_rng(seed)
    return np.concatenate([grid, values, rng.permutation(values), rng.permutation(values)])


def elements(names, dtype, whole=np.int64):
    """Vectors of one length for element-wise calls."""
    pools = {"x": floats(dtype), "i": integers(whole), "p": np.array([False, True])}
    found = {}
    for (first, values), second in zip(pools.items(), "yjq", strict=True):
        found[first], found[second] = _paired(values, 0), _paired(values, 1)
    counts = np.array([-128, -1, 0, 1, 2, 3, 6, 7, 8, 31, 32, 62, 63, 64, 65, 66, 101, 126, 127])
    found["k"] = counts[counts >= np.iinfo(whole).min].astype(whole)
    length = max(len(found[name]) for name in names)
    return {name: np.resize(found[name], length) for name in names}


def tensors(dtype, order=6, size=1.0):
    """The matrices and vectors, with ties and zeros among elements of about this size."""
    rng = np.random.default_rng(1)
    m, v, root = (rng.uniform(-1, 1, shape) for shape in [(order, order), order, (order, order)])
    m[0, 1:3], m[1, ::2], m[2, [1, -1]], v[3] = 0, 1, -1, v[0]
    s = (root @ root.T / order + np.eye(order)) / 2
    floats = {name: held(z * size, dtype) for name, z in {"m": m, "v": v, "s": s}.items()}
    return floats | {"n": np.resize([0, -1, order - 1, -order, 2], order)}
