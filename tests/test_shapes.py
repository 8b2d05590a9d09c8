"""Functions that move elements, against NumPy."""

import itertools

import numpy as np
import pytest

from cases import PLACES, agree, lines, refused, sample
from support import computation_of
from tercet.ir.views import View

SHAPES = {"t": (2, 3, 4), "m": (3, 4), "v": (4,), "s": (), "e": (0, 4)}
KINDS = ["float", "integer", "boolean"]

CASES = lines("""
    t.T, t.mT, t.transpose(1, 0, 2), np.moveaxis(t, 0, -1), np.swapaxes(a=t, axis1=0, axis2=1)
    t.reshape(4, -1), t.reshape((6, 4), order="F"), m.T.ravel(), m.flatten("F"), s.reshape(1, 1)
    np.squeeze(m[None, :, None]), np.squeeze(s), np.expand_dims(s, 0), np.expand_dims(m, (0, 2))
    np.atleast_1d(s), np.atleast_2d(s, v, t), np.atleast_3d(s, v, m, e)
    np.flip(t), np.flip(t, (0, 2)), np.fliplr(m), np.flipud(m), np.flip(s), np.flip(e), np.rot90(m)
    np.broadcast_to(v, (2, 4)), np.broadcast_to(s, (0, 2)), np.broadcast_arrays(m[:, :1], v, s)
    np.concatenate([m, e, m]), np.concatenate([e, e], 1), np.concatenate([m, s], None)
    np.stack([v, v[::-1]], -1), np.stack([s, s]), np.stack([e, e]), np.stack([[s, v[0]], v[2:]])
    np.hstack([s, v]), np.hstack([m, m]), np.vstack([v, m, e]), np.dstack([m, m])
    np.column_stack([v, m.T]), np.hstack([v, np.arange(2, dtype=np.int8)]), np.append(m, v)
    np.split(t, 2, 2), np.split(v, [1, 1, 9]), np.array_split(v, 3), np.array_split(v, 6)
    np.hsplit(m, 2), np.hsplit(v, [3]), np.vsplit(m, 3), np.dsplit(t, [1]), list(m)
    np.tile(v, 2), np.tile(m, (2, 1, 2)), np.tile(t, (2,)), np.tile(s, 3)
    np.tile(v, 0), np.tile(s, ())
    np.repeat(m, 2), m.repeat(3, 1), np.repeat(m, [2, 0, 1], 0), np.repeat(s, 2), np.repeat(e, 2, 1)
    np.roll(m, 5), np.roll(m, -1, 1), np.roll(t, (1, 2), (0, 2)), np.roll(e, 1, 0), np.roll(s, 1)
    np.pad(m, 1), np.pad(m, ((1, 0), (2, 3)), constant_values=((1, 0), (0, 1))), np.pad(e, 1)
    [np.pad(m, (2, 7), mode) for mode in ("edge", "wrap", "reflect", "symmetric")]
    np.pad(v, (0, 2), constant_values=s), np.pad(v, 0, "edge")
    np.delete(m, 1), np.delete(m, [0, -1], 1), np.delete(v, slice(None)), np.delete(m, [], 0)
    np.insert(m, 1, s), np.insert(m, 1, v, 0), np.insert(m, 2, v[:3], 1), np.insert(v, 1, v)
    np.insert(m, [1], m[:, :2], 1), np.insert(v, [3, 0, 0], v[:3]), np.insert(m, [0, 4], 1, 1)
    np.diff(m), np.diff(m, 2, 0), np.diff(v, 5), np.diff(v, 0), np.diff(v, prepend=s, append=v)
    np.diag(m), np.diag(m, 1), np.diag(v), np.diag(v, 2), np.diag(v, -1), np.diag(v[:0], 1)
    t.diagonal(1, 1, 2), np.diagonal(m, 9), np.diagflat(m[:2, :1]), np.trace(m), t.trace(1, 1, 2)
    np.tril(m), np.triu(m, 1), np.tril(t, -1), np.triu(v), np.tril(e)
    np.zeros_like(m), np.ones_like(s), np.full_like(v, 2.5), np.zeros_like(m, float, shape=2)
    np.full_like(m, v), np.ones_like(e), np.shape(t), np.ndim(s), np.size(m, 1)
    v.astype(float, "C", "safe"), np.take(v, [])
""")

IN_PLACE = lines("""
    z = np.zeros_like(m); z[1] = v; z[:, 0] = s
    z = np.zeros_like(s); w = z; w[...] = s
    m.T[0] = s
    t.transpose(2, 0, 1)[::-1][1:3] = s
    np.flip(m, 1)[0] = v
    w = m.reshape(2, 6); m[0] = v
    m.reshape(-1)[::5] = s
    m.T.reshape(-1)[0] = s
    m.T.T.ravel()[0] = s
    m[:, ::2].reshape(-1)[1] = s
    m[:, ::2].ravel()[1] = s
    m[:, 1].reshape(3, 1)[2] = s
    m[:, :3].reshape(-1)[1] = s
    m.reshape((4, 3), order="F")[0] = s
    m.flatten()[0] = s
    np.split(m, 2, 1)[1][0] = s
    w = np.diagonal(m); m[1] = v
    w = np.broadcast_to(v, (2, 4)); v[0] = s
    np.tile(v, 1)[0] = s; np.roll(v, 0)[1] = s; np.pad(v, 0)[2] = s; np.repeat(v, 1)[3] = s
    np.atleast_2d(v)[0, 1] = s; np.squeeze(m[:1, :1])[...] = s
    v.astype(v.dtype, copy=False)[0] = s; v.astype(v.dtype)[1] = s
    np.fill_diagonal(m, s); np.fill_diagonal(t[0], v[:2])
""")


def arrays(kind):
    return {name: sample(kind, shape, seed) for seed, (name, shape) in enumerate(SHAPES.items())}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", KINDS)
def test_functions_agree_with_numpy(kind, place):
    agree(CASES, arrays(kind), place)


@pytest.mark.parametrize("place", PLACES)
def test_views_and_copies_are_numpys(place):
    agree(IN_PLACE, {name: x for name, x in arrays("float").items() if name != "e"}, place)


def test_a_reshape_is_a_view_exactly_when_numpys_is():
    base = np.arange(48, dtype=np.uint8).reshape(2, 4, 6)
    steps = [slice(None), slice(None, None, 2), slice(None, None, -1), slice(2), slice(1)]
    for key, order in itertools.product(itertools.product(steps, repeat=3), [(0, 1, 2), (1, 2, 0)]):
        array = base[key].transpose(order)
        layout = View(array.shape, array.strides, int(array.flat[0]))
        for shape in (-1,), (1, -1, array.shape[2]), (array.shape[0], -1, 1), array.shape[::-1]:
            expected = array.reshape(shape)
            view = layout.reshaped(expected.shape)
            assert (view is not None) == np.shares_memory(expected, base)
            assert view is None or np.array_equal(view.positions(), expected)


def test_moving_a_large_array_needs_no_table_of_places():
    def function(x):
        x[1::3, ::-2] = 1
        x.T[0] += 1
        x[:, [0, 3]] = x[:, [3, 0]]
        moved = np.roll(np.tile(x, 2), 5), np.pad(x, 2, "reflect"), np.repeat(x, 2, 0)
        return *moved, np.delete(x, 7, 0), np.insert(x, 7, 0, 0), np.diff(x, axis=0)

    plan, _ = computation_of(function).prepare((np.ones((3000, 4)),), {})
    assert not [node for node in plan.trace.program.nodes if node.op == "take"]


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("np.diagonal(m)[0] = 1", "read-only"),
        ("np.broadcast_to(v, (2, 4))[0] = 1", "read-only"),
        ("np.pad(v, 1, 'mean')", "mode 'mean'"),
        ("np.pad(v, -1)", "not negative"),
        ("np.split(v, 3)", "equal"),
        ("np.concatenate([m, v])", "cannot be joined"),
        ("np.concatenate([v, v], dtype=int)", "same_kind"),
        ("m.reshape(5, -1)", "cannot reshape"),
        ("m.ravel('K')", "memory order"),
        ("np.roll(v, s.astype(int))", "constant shift"),
        ("np.delete(v, s.astype(int))", "constants"),
        ("np.take(v, np.array([1.5]))", "not a float"),
        ("m.sort(None)", "one axis"),
        ("v.astype(int, casting='safe')", "'safe'"),
        ("np.sum(m, out=v)", "does not fit"),
        ("m @= np.ones((4, 1))", "does not fit"),
    ],
)
def test_refusals_give_their_reason(case, reason):
    refused(case, arrays("float"), reason)
