"""Reading and assigning by index, against NumPy."""

import numpy as np
import pytest

import tercet as tc
from cases import PLACES, agree, at_host, lines, refused, sample
from support import run_proved

READS = lines("""
    t[1], t[-1, 2, 3], t[..., 1], t[:, None, ::-2], t[1:1], t[5:], t[()], t[0, 0, 0, ...]
    s[()], s[...], s[None], e[:, 1], e[::-1], e[[]], m[np.int8(1)], m[True], m[False]
    m[[2, 0]], m[:, [3, 3, 3, 0, 1, -2]], m[1:, [0]], t[..., [1, 0]], m[[]], m[range(2)]
    m[[0, 2], [1, 3]], t[[0, 1], :, [1, 2]], t[0, :, [1, 2]], m[[[0], [2]], [1, 3]], m[None, [0]]
    m[[True, False, True]], m[np.eye(3, 4, dtype=bool)], t[:, np.eye(3, 4, dtype=bool)]
    v[np.arange(90) ** 2 % 7 % 4], m[np.ix_([0, 2], [1, 3])], m[np.array(1)], v[(0, 1),]
""")

WRITES = lines("""
    m[1] = v; m[0, -1] = s; v[:] = s
    m[:, 1:3] = v[:2]; m[5:] = s; m[...] = m[::-1]
    t[::-1, ::2, 3::-2] = m[:2, :2]; t[None, 0, ..., 1] = v[None, None, :3]
    v[::3] = v[1:3]; m[1:] = m[:-1]
    m[[2, 0, 2]] = m; v[[]] = s
    m[1:, [True, False, False, True]] = v[:2]
    m[[0, 2], [1, 3]] = v[:2]; t[0, :, [1, 2]] = v[:3]; m[np.eye(3, 4, 1, dtype=bool)] = s
    v[0] = 1; v[1:3] = [0, 1.5]; v[3] = True; m[0, :2] = [s, v[1]]
    m[m > 0] = s; t[:, m[:, 0] == s] = v; v[v == v[0]] = 0
    row = m[1]; part = row[1:]; part[0] = s; m[1, 3] = s; element = m[0, 0]; m[0] = v
    m[1:] *= v; m[0, 0] *= s; m[[0, 0]] *= v; alias = v; alias *= s
    element = v[0]; element *= s; view = v[1, ...]; view *= s
    np.multiply(m[0], v, out=v); np.multiply(m, s, out=m, where=m > 0)
""")

TRACED = lines("""
    m[i], m[i, 1:], m[:, i], m[i, i], t[0, i], t[:, i, i], m[-1 - i], v[k], m[:, k], m[k[:1] - 1, k]
    m[i] = v; m[i, i] = s; v[-1 - i] = s
    row = m[i]; row[0] = s; m[:, 1] = s
    row = m[np.squeeze(k[:1] - 1)]; row[0] = s
""")

IN_LOOPS = lines("""
    tc.fori_loop(0, 2, lambda j, total: total + m[:, 2 * j : 2 * j + 2], np.zeros((3, 2)))
    tc.fori_loop(0, 3, lambda j, total: total + m[j, ::-1] + m[-1 - j, j], v)
    tc.fori_loop(0, 2, lambda j, total: total + v[j + np.arange(3)], v[:3])
""")

SHAPES = {"t": (2, 3, 4), "m": (3, 4), "v": (4,), "s": ()}


def arrays(kind="float", **more):
    shapes = SHAPES | more
    return {name: sample(kind, shape, seed) for seed, (name, shape) in enumerate(shapes.items())}


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize("kind", ["float", "integer", "boolean"])
def test_public_indices(kind, place):
    agree(READS + WRITES, arrays(kind, e=(0, 4)), place)


@pytest.mark.parametrize("place", PLACES)
def test_traced_indices(place):
    agree(TRACED, arrays() | {"i": np.int8(1), "k": np.array([3, -4], np.int8)}, place)


@pytest.mark.parametrize("place", PLACES)
def test_a_loops_index(place):
    agree(IN_LOOPS, arrays(), place)


def test_a_loop_assigns_to_its_carry_and_reads_a_view_of_a_changed_array():
    def function(m, v):
        row = m[0]
        m[0] = v

        def step(j, z):
            z[j] = row[j] + 1
            z[j : j + 2][1:] += row[0]
            return z

        return tc.fori_loop(0, 3, step, np.zeros_like(v)), row + 1

    m, v = sample("float", (3, 4)), sample("float", 4, 1)
    expected = function(m.copy(), v)
    np.testing.assert_array_equal(run_proved(function, m, v, tuned=False), expected)
    np.testing.assert_array_equal(at_host(function)(m, v), expected)


@pytest.mark.parametrize(
    ("case", "reason"),
    [
        ("m[3]", "out of bounds"),
        ("m[[0, 3]]", "out of bounds"),
        ("m[0, 0, 0]", "too many"),
        ("m[0.5]", "does not fit"),
        ("m[[True, False]]", "does not fit"),
        ("m[tc.share(m) > 0]", "depends on the data"),
        ("v[v > 0] = v", "depends on the data"),
        ("m[v > 0] = 0", "mask has the shape"),
        ("m[0] = m", "does not fit"),
        ("m[3] = 0", "does not fit"),
        ("v += m[:1]", "does not fit"),
        ("w = v.astype(np.int8); w[0] = 300", "does not fit"),
        ("w = v.astype(int); w += 0.5", "cannot be stored"),
        ("w = np.zeros(4); w += v", "plain NumPy array"),
        ("np.add(v, 1, where=v > 0)", "needs out="),
        ("m[v.astype(int)] = 0", "secret index"),
        ("t[s.astype(int), :, s.astype(int)]", "two steps"),
    ],
)
def test_refusals_give_their_reason(case, reason):
    refused(case, arrays(), reason)
