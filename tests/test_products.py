"""Products of vectors and matrices, and norms, against NumPy."""

import numpy as np
import pytest

import tercet as tc
from cases import agree, lines, refused, sample

SHAPES = {"t": (2, 3, 4), "m": (3, 4), "q": (3, 3), "v": (4,), "s": (), "e": (0, 4)}
NARROW = tc.fixed(8, 18, ring=64)

PRODUCTS = lines("""
    m @ v, v @ v, v @ t.mT, t @ t.mT, q @ t, e @ v, e.T @ e, t[:, None] @ t.mT, t[:0] @ t[:1].mT
    np.dot(m, v), np.dot(t, t.mT), np.dot(s, m), v.dot(v), np.dot(e.T, e), np.vdot(m, m.T)
    np.inner(t, m), np.inner(v, s), np.outer(m, v), np.outer(e, s), np.linalg.outer(v, v)
    np.tensordot(t, m), np.tensordot(v, v, 0), np.tensordot(t, m, ([2, 1], [1, 0]))
    np.vecdot(t, v), np.vecdot(m, m, axis=0), np.linalg.vecdot(e, v), np.multiply.outer(v, m)
    np.einsum("ij,kj", m, m), np.einsum("ii", q), np.einsum("ii->i", q), np.einsum("ba", m)
    np.einsum("...j,j", t, v), np.einsum("...ij,...kj->...ki", t, m), np.einsum("i...->...", t)
    np.einsum("ij,ij->ij", m, m[:1]), np.einsum("ij,ij", m[:, :1], m), np.einsum(",i", s, v)
    np.einsum("ii,ij,k->j", q, m, v), np.einsum("i,bji,jk,kl->lb", v, t, q, m), np.einsum("", s)
    np.einsum("ij,j->", e, v), np.einsum(m, [0, 1], v, [1], [0]), np.einsum("iii", q * q[:, None])
    np.einsum("i,j,ij", q[0], v, np.ones((3, 4), v.dtype)), np.einsum("i,i,i->i", v, v, v)
    [np.linalg.matrix_power(q, n) for n in range(6)], np.linalg.matrix_power(t[..., :3], 3)
""")

NORMS = lines("""
    [np.linalg.norm(v, order) for order in (None, 0, 1, np.inf, -np.inf)], np.linalg.norm(t)
    [np.linalg.norm(m, order) for order in ("fro", 1, -1, np.inf)], np.linalg.norm(e, axis=0)
    np.linalg.norm(t, 1, (2, 0), True), np.linalg.vector_norm(t, axis=(0, 2), keepdims=True)
    np.linalg.norm(s), np.linalg.matrix_norm(t, ord=np.inf), np.linalg.vector_norm(m, ord=1)
""")


def arrays(kind="float"):
    return {name: sample(kind, shape, seed) for seed, (name, shape) in enumerate(SHAPES.items())}


@pytest.mark.parametrize("kind", ["float", "integer", "boolean"])
def test_representable_products_are_exact(kind):
    agree(PRODUCTS, arrays(kind), bounds=None if kind == "float" else 40)


@pytest.mark.parametrize(("kind", "dtype"), [("float", None), ("integer", NARROW)])
def test_norms(kind, dtype):
    agree(NORMS, arrays(kind), units=16, dtype=dtype)


def test_a_hosts_own_products_are_numpys():
    agree(PRODUCTS + NORMS, arrays(), "host", units=2**-20)


@pytest.mark.parametrize("dtype", [tc.fixed(24, 30), NARROW])
def test_later_factors_do_not_magnify_a_rounding(dtype):
    unit, large = 2.0**-dtype.fractional, 2.0**dtype.integral
    inputs = {
        "a": sample("integer", 5) * unit * 31,
        "b": sample("integer", (5, 5), 1) / 2**9,
        "c": sample("integer", 5, 2) / 64 * large,
        "q": np.array([[37 * unit, large / 2], [1001 * unit, 41 * unit]]) / [[1, 16], [1, 1]],
    }
    cases = [
        "np.einsum('i,ij,j', a, b, c), np.einsum('i,i,j', a, a, c)",
        "np.linalg.matrix_power(q, 3)",
    ]
    agree(cases, inputs, units=2, dtype=dtype)


@pytest.mark.parametrize("size", [2.0**-28, 2.0**-16, 1, 2.0**40])
def test_a_norm_is_right_at_any_size_under_a_wide_bound(size):
    agree(["np.linalg.norm(x)"], {"x": sample("integer", 50) * float(size)}, units=16, bounds=2**46)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("np.dot(m, m)", "differ on the axes"),
        ("np.vdot(m, v)", "do not fit"),
        ("np.einsum('ij,j', m)", "names 2 operands"),
        ("np.einsum('ii', m)", "differ in length"),
        ("np.einsum('i', m)", "does not fit"),
        ("np.einsum('ij->k', m)", "label of the output"),
        ("np.einsum('...j->j', m)", "needs an ellipsis"),
        ("np.einsum('i,i', q[0], v)", "broadcast"),
        ("np.linalg.norm(m, 2)", "order"),
        ("np.linalg.norm(v, 3)", "order"),
        ("np.linalg.matrix_power(m, 2)", "square"),
    ],
)
def test_refusals_give_their_reason(case, reason):
    refused(case, arrays(), reason)
