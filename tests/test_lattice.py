"""The lattice functions against HEXL's known answers and their definitions."""

import contextlib
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import llvmlite.binding as binding
import numpy as np
import pytest

import lattice_reference as reference
import tercet as tc
from lattice_reference import EDGE_PRIMES, exact, hard_inputs, uniform
from native import HOST, Fenced, as_bytes, each_processor
from tercet import lattice
from tercet.expr.ops import STEPS
from tercet.lattice import arithmetic, llvm_dot, llvm_transform, primes, tables, transforms
from tercet.lattice.butterflies import Butterflies
from tercet.lattice.residues import Digits, best_system
from tercet.native import jit
from test_processors import APPLE_ARM, LINUX_ARM, SERVER, require_target

Q = EDGE_PRIMES[0]
MODULI = [2, 3, 10, 2**32, 2**50 - 1, 2**50, 2**50 + 1, 2**61, 2**61 + 1, 2**62 - 1]

# From Intel HEXL's test/test-ntt.cpp.
KNOWN = [
    (113, 18, "94 109 11 18", "82 2 81 98"),
    (73, 10, "2 1 1 1", "17 41 36 60"),
    (
        4194353,
        132170,
        "1 1 0 0 0 0 0 0",
        "132171 4062184 2675172 1519183 462763 3731592 1824324 2370031",
    ),
    (
        281474976710897,
        3488817159204,
        "281474976710765 49 281474976710643 275",
        "12006376116355 216492038983166 272441922811203 62009615510542",
    ),
    (1152921504606584833, 288794978602139552, "1 1", "288794978602139553 864126526004445282"),
    (
        769,
        12,
        "401 203 221 352 487 151 405 356 343 424 635 757 457 280 624 353 "
        "496 353 624 280 457 757 635 424 343 356 405 151 487 352 221 203",
        " ".join(map(str, range(1, 33))),
    ),
]


def numbers(text):
    return [int(word) for word in text.split()]


@contextlib.contextmanager
def code_for(processor):
    caches = transforms.prepared, arithmetic._plan, arithmetic._dot_call
    with contextlib.ExitStack() as stack:
        for module in transforms, arithmetic:
            stack.enter_context(mock.patch.object(module, "this_processor", lambda: processor))
        for cache in caches:
            cache.cache_clear()
            stack.callback(cache.cache_clear)
        yield


def assert_transforms_match(n, q):
    x, expected = hard_inputs(n, q)
    assert np.array_equal(lattice.ntt(x, q), expected), (n, q)
    assert np.array_equal(lattice.intt(expected, q), x), (n, q)


@pytest.mark.parametrize(("q", "root", "given", "expected"), KNOWN)
def test_known_transforms(q, root, given, expected):
    given, expected = numbers(given), numbers(expected)
    assert lattice.smallest_root(len(given), q) == root
    assert lattice.ntt(given, q).tolist() == reference.ntt(np.array(given), q).tolist() == expected
    assert lattice.intt(expected, q).tolist() == reference.intt(np.array(expected), q).tolist()
    assert lattice.intt(expected, q).tolist() == given


def test_known_roots_and_tables():
    assert lattice.smallest_root(2, 29) == 12
    assert lattice.smallest_root(4, 1234565441) == 249725733
    q, expected = 1152921504606584833, "1 288794978602139552 178930308976060547 748001537669050592"
    assert tables.powers(lattice.smallest_root(4, q), 4, q).tolist() == numbers(expected)
    words = best_system(HOST, is_narrow=False)
    forward, inverse = (tables.table(Butterflies(words, way), 4, 113) for way in (False, True))
    assert (forward[0].tolist(), forward[1, 1]) == ([1, 98, 18, 69], 15998061232066690782)
    assert inverse[0].tolist() == [85, 32, 44, 95]


def test_known_dyadic_product():
    a = np.reshape(numbers("1 2 3 11 12 13 4 5 6 14 15 16"), (2, 2, 3))
    b = np.reshape(numbers("2 4 6 12 14 16 8 1 3 18 11 13"), (2, 2, 3))
    expected = numbers("2 8 8 12 8 8 6 2 5 6 2 5 2 5 8 12 5 8")
    assert lattice.dyadic_multiply(a, b, [10, 20]).ravel().tolist() == expected


@each_processor
def test_every_path_of_the_transforms(processor):
    with code_for(processor):
        for n in (2**k for k in range(1, 13)):
            for q in [*EDGE_PRIMES, reference.smallest_prime(n)]:
                assert_transforms_match(n, q)


def render_without_ifma(processor, *structure):
    """Spells the 52-bit multiplier by its definition."""
    wide = "<8 x i128>"
    product = "; ".join(
        f"and {{t}} {{{k}}}, splat (i64 {2**52 - 1}); zext {{t}} ${2 * k - 2} to {wide}"
        for k in (1, 2)
    )
    steps = {
        f"add_{half}_half": {
            "u": f"{product}; mul {wide} $1, $3; lshr {wide} $4, splat (i128 {shift}); "
            f"trunc {wide} $5 to {{t}}; and {{t}} $6, splat (i64 {2**52 - 1}); add {{t}} {{0}}, $7"
        }
        for half, shift in (("low", 0), ("high", 52))
    }
    with mock.patch.dict(STEPS, steps):
        return llvm_transform.render(processor, *structure)


@pytest.mark.parametrize(
    ("features", "q"),
    [({"avx512ifma"}, Q), ({"fma"}, Q), ({"avx512dq"}, EDGE_PRIMES[-1])],
    ids=["digits", "floats", "words"],
)
def test_the_steps_for_avx512_are_right_on_any_processor(features, q, monkeypatch):
    if not {"fma"} & features <= HOST.abilities:
        pytest.skip("this processor has no fused multiply-add")
    systems = set()

    def address_of(render, processor, butterflies, passes):
        systems.add((type(butterflies.system).__name__, passes.lanes))
        return jit.address_of(render_without_ifma, HOST, butterflies, passes)

    server = SimpleNamespace(features={"avx512f", *features}, abilities=features)
    monkeypatch.setattr(transforms, "jit", SimpleNamespace(address_of=address_of))
    with code_for(HOST), mock.patch.object(transforms, "this_processor", lambda: server):
        for n in 16, 256, 4096:
            assert_transforms_match(n, q)
    names = {"avx512ifma": "Digits", "fma": "Floats", "avx512dq": "Words"}
    assert systems == {(names[feature], 8) for feature in features}


@pytest.mark.parametrize("processor", [SERVER, LINUX_ARM, APPLE_ARM], ids=lambda x: x.name)
def test_the_routines_compile_for_other_processors(processor):
    require_target(processor)
    passes = llvm_transform.Passes.of(processor, 4096)
    narrow, wide = best_system(processor, True), best_system(processor, False)
    systems = Digits() if processor == SERVER else narrow, wide
    texts = [llvm_dot._render(processor, narrow, passes.lanes)]
    for system, is_inverse in zip(systems, (False, True), strict=True):
        texts.append(llvm_transform.render(processor, Butterflies(system, is_inverse), passes))
    assembly = "".join(
        jit._machine(processor).emit_assembly(binding.parse_assembly(x)) for x in texts
    )
    assert ("vpmadd52huq" if processor == SERVER else "fmla") in assembly


@pytest.mark.parametrize("q", EDGE_PRIMES)
@pytest.mark.parametrize("n", [2**14, 2**15, 2**17])
def test_long_transforms(n, q):
    x = np.stack([uniform(n, q), np.full(n, q - 1, np.uint64)])
    found, root = lattice.ntt(x, q), lattice.smallest_root(n, q)
    assert pow(root, n, q) == q - 1
    for k in 0, 12345, n - 1:
        point, value = pow(root, 2 * reference.reversed_bits(k, n) + 1, q), 0
        for coefficient in x[0, ::-1].tolist():
            value = (value * point + coefficient) % q
        assert found[:, k].tolist() == [value, 2 * pow(point - 1, -1, q) % q]
    assert np.array_equal(lattice.intt(found, q), x)
    assert lattice.intt(x[1], q).tolist() == [q - 1] + [0] * (n - 1)


@pytest.mark.parametrize("n", [2, 8, 16, 64, 2048])
def test_a_transform_in_place_stays_within_its_array(n):
    x, expected = hard_inputs(n, Q)
    memory = Fenced(as_bytes(x), slack=0)
    view = memory.data.view(np.uint64).reshape(x.shape)
    transforms.forward(view, Q)
    assert np.array_equal(view, expected)
    transforms.inverse(view, Q)
    assert np.array_equal(view, x)
    assert memory.is_clean_beyond(0)


def test_any_layout_and_integer_type_is_taken_and_left_unchanged():
    x = uniform((3, 2, 32), 769)
    expected = reference.ntt(x, 769)
    spaced = np.repeat(x, 2, axis=-1)[..., ::2]
    for given in (
        x.tolist(),
        x.astype("i2"),
        x.astype(">u8"),
        np.asfortranarray(x),
        spaced,
        x.copy(),
    ):
        assert np.array_equal(lattice.ntt(given, np.int32(769)), expected)
        assert np.array_equal(given, x)
    assert lattice.ntt(x[:0], 769).shape == (0, 2, 32)


@each_processor
@pytest.mark.parametrize("function", ["ntt", "intt"])
def test_an_unreduced_value_is_found_wherever_it_is(processor, function):
    with code_for(processor):
        for q in EDGE_PRIMES[0], EDGE_PRIMES[-1]:
            for n in 2, 128:
                for k in range(2 * n):
                    x = np.zeros((2, n), np.uint64)
                    x.flat[k] = (q, 2**63 - 1, 2**63 + q, 2**64 - 1, 2**62)[k % 5]
                    with pytest.raises(
                        tc.InputError, match=rf"x\[{k // n}, {k % n}\] is not below"
                    ):
                        getattr(lattice, function)(x, q)


def test_one_threads_unreduced_input_does_not_fail_another():
    x = uniform((16, 1024), Q)
    bad, expected = x.copy(), lattice.ntt(x, Q)
    bad[-1, -1] = Q

    def is_as_it_should_be(k):
        try:
            return np.array_equal(lattice.ntt(bad if k % 2 else x, Q), expected) and not k % 2
        except tc.InputError:
            return k % 2

    with ThreadPoolExecutor(4) as threads:
        assert all(threads.map(is_as_it_should_be, range(400)))


@each_processor
def test_pointwise_arithmetic(processor):
    with code_for(processor):
        for q in MODULI:
            edges = np.array([0, 1, q // 2, q - 2, q - 1], np.uint64)
            a = np.concatenate([np.repeat(edges, 5), uniform(1100, q), q - 1 - uniform(500, 9) % q])
            b = np.concatenate([np.tile(edges, 5), uniform(1600, q, 1)])
            assert np.array_equal(lattice.add(a, b, q), (exact(a) + exact(b)) % q)
            assert np.array_equal(lattice.subtract(a, b, q), (exact(a) - exact(b)) % q)
            assert np.array_equal(lattice.multiply(a, b, q), exact(a) * exact(b) % q)
            words = np.append(
                uniform(999, 2**64), np.array([0, q, 2**63 - 1, 2**63, 2**64 - 1], "u8")
            )
            for x in words, words.view(np.int64):
                assert np.array_equal(lattice.reduce(x, q), exact(x) % q)


def test_pointwise_operands_broadcast_and_may_be_overwritten():
    a, b = uniform((3, 1, 40), Q), uniform((2, 40), Q, 1)
    assert np.array_equal(lattice.multiply(a, b, Q), exact(a) * exact(b) % Q)
    assert np.array_equal(lattice.subtract(0, a, Q), -exact(a) % Q)
    assert lattice.multiply(3, 5, 7) == lattice.reduce(np.int8(-6), 7) == 1
    assert lattice.add(a[:0], b, Q).shape == (0, 2, 40)
    expected = exact(b) * (Q - 2) % Q
    assert arithmetic.multiply(b, Q - 2, Q, out=b) is b
    assert np.array_equal(b, expected)


@each_processor
def test_sums_of_products(processor):
    with code_for(processor):
        for q in EDGE_PRIMES:
            for batch, rows, terms, columns, n in (
                (2, 3, 7, 2, 1024),
                (1, 1, 301, 1, 8),
                (2, 2, 1, 3, 2),
            ):
                a, b = (
                    uniform((batch, rows, terms, n), q),
                    uniform((batch, terms, columns, n), q, 1),
                )
                a[..., 0], b[..., 0], a[..., 1], b[..., 1] = q - 1, q - 1, q - 1, q // 2
                expected = (exact(a)[:, :, :, None] * exact(b)[:, None]).sum(axis=2) % q
                assert np.array_equal(arithmetic.dot(a, b, q), expected)


@each_processor
def test_dyadic_products(processor):
    a, b = uniform((3, 2, len(MODULI), 521), MODULI), uniform((2, len(MODULI), 521), MODULI, 1)
    a[..., -1] = b[..., -1] = np.array(MODULI, np.uint64) - 1
    with code_for(processor):
        found = lattice.dyadic_multiply(a, b, MODULI)
    assert np.array_equal(found, reference.dyadic_multiply(a, b, MODULI))


def test_a_new_modulus_compiles_nothing():
    def use(q):
        x = uniform((1, 2, 2, 64), q)
        lattice.intt(lattice.ntt(x, q), q)
        lattice.dyadic_multiply(x, x, [q, q])
        arithmetic.dot(x, x, q)
        arithmetic.subtract(arithmetic.add(x, 1, q), arithmetic.reduce(x.view(np.int64), q), q)

    use(Q)
    known = len(jit._addresses)
    for q in 257, *lattice.find_primes(2, 37, 64):
        use(q)
    assert len(jit._addresses) == known


def test_tables_are_shared_and_then_let_go():
    q = lattice.find_primes(1, 41, 4)[0]
    for rows in 1, 2:
        lattice.ntt(np.zeros((rows, 4), np.uint64), q)
    assert [key[2] for key in tables._in_use].count(q) == 1
    for other in lattice.find_primes(transforms.KEPT, 40, 4):
        lattice.ntt([0, 0, 0, 0], other)
    assert q not in [key[2] for key in tables._in_use]


@pytest.mark.parametrize("digits", [1, 2, 3])
def test_key_switching_follows_its_definition(digits):
    moduli = [*EDGE_PRIMES, 12289][::-1]
    keys, target = uniform((3, 2, 4, 32), moduli), uniform((2, digits, 32), moduli[:digits], 1)
    expected = [reference.key_switch(x, keys, moduli) for x in target]
    assert np.array_equal(lattice.key_switch(target, keys, moduli), expected)
    assert np.array_equal(lattice.key_switch(target[1], keys, moduli), expected[1])
    assert lattice.key_switch(target[:0], keys, moduli).shape == (0, 2, digits, 32)


def test_key_switching_moves_a_product_to_another_secret():
    n, random = 256, np.random.default_rng(0)
    moduli = [*lattice.find_primes(2, 40, n), *lattice.find_primes(1, 60, n)]
    column = np.array(moduli, object)[:, None]

    def small():
        x = random.integers(-1, 2, n)
        return exact([lattice.ntt(lattice.reduce(x, q), q) for q in moduli])

    old, new, masks = small(), small(), exact(uniform((2, 3, n), moduli))
    bodies = [small() - masks[j] * new + old * moduli[-1] * (column == moduli[j]) for j in (0, 1)]
    keys = (np.stack([bodies, masks], axis=1) % column).astype(np.uint64)
    target = uniform((2, n), moduli[:2], 1)
    body, mask = exact(lattice.key_switch(target, keys, moduli))
    noise = (body + mask * new[:2] - exact(target) * old[:2]) % column[:2]
    for row, q in zip(noise.astype(np.uint64), moduli, strict=False):
        assert lattice.add(lattice.intt(row, q), n, q).max() <= 2 * n


def test_the_prime_search():
    by_division = [k for k in range(2, 2**13) if all(k % d for d in range(2, int(k**0.5) + 1))]
    assert [k for k in range(2**13) if primes.is_prime(k)] == by_division
    assert not any(map(primes.is_prime, [3215031751, 341550071728321, 3825123056546413051]))
    suitable = [k for k in by_division if k % 32 == 1]
    assert lattice.find_primes(len(suitable), 13, 16) == suitable[::-1]
    assert lattice.find_primes(3, 13, 16, smallest=True) == [k for k in suitable if k > 2**12][:3]
    assert lattice.find_primes(1, 60, 2**17) == [1152921504606584833]


ROW, PAIR = np.zeros(4, np.uint64), np.zeros((2, 2, 4), np.uint64)
KEYS = np.zeros((1, 2, 2, 4), np.uint64)


@pytest.mark.parametrize(
    ("function", "arguments", "message"),
    [
        ("ntt", (ROW[:3], 113), "power of two from 2 to 131,072, not 3"),
        ("ntt", (ROW[:1], 113), "power of two"),
        ("intt", (np.zeros(2**18, np.uint64), Q), "power of two"),
        ("ntt", (5, 113), r"shape \(..., n\)"),
        ("ntt", (ROW, 33), "33 is not prime"),
        ("intt", (ROW, 29), "29 is 5 modulo 8"),
        ("ntt", (ROW, 2**62 + 169), "from 2 to 2\\^62"),
        ("ntt", (ROW, 113.0), "a modulus is an integer"),
        ("ntt", (ROW, [113]), "a modulus is an integer"),
        ("ntt", (ROW, -7), "a modulus is an integer"),
        ("ntt", (ROW * 1.0, 113), "not float64"),
        ("ntt", ([0, -1], 113), "negative"),
        ("ntt", ([0, 2**70], 113), "must hold integers, not object"),
        ("ntt", ([[0, 1], [1]], 113), "not an array"),
        ("ntt", (np.ma.masked_equal([0, 1], 1), 113), "masked"),
        ("add", (ROW, 7, 7), "b is not below its modulus 7"),
        ("multiply", (ROW, ROW[:3], 7), "do not broadcast"),
        ("reduce", (ROW, 1), "a modulus is an integer"),
        ("dyadic_multiply", (PAIR, PAIR, [7]), r"shape \(..., 2, 1, n\), not \(2, 2, 4\)"),
        ("dyadic_multiply", (PAIR, PAIR + 7, [8, 7]), r"b\[0, 1, 0\] is not below its modulus 7"),
        ("dyadic_multiply", (PAIR, PAIR[..., :1], [8, 7]), "4 coefficients and b has 1"),
        ("dyadic_multiply", (PAIR, PAIR, 7), "list of integers"),
        ("dyadic_multiply", (PAIR, PAIR, []), "at least one"),
        ("key_switch", (PAIR[0], KEYS, [17, 41]), "one less than"),
        ("key_switch", ([ROW], PAIR, [17, 41]), "keys must have the shape"),
        ("key_switch", ([ROW], KEYS, [17, 17]), "must all differ"),
        ("key_switch", ([ROW], KEYS, [17, 43]), "43 is 3 modulo 8"),
        ("key_switch", ([ROW], KEYS + 17, [41, 17]), r"keys\[0, 0, 1, 0\] is not below"),
        ("key_switch", ([ROW + 17], KEYS, [17, 41]), r"target\[0, 0\] is not below"),
        ("find_primes", (3, 14, 1024), "there are only 1"),
        ("find_primes", (1, 63, 4), "bits is an integer from 2 to 62"),
        ("find_primes", (10**9, 60, 4), "count is an integer"),
        ("smallest_root", (6, 13), "power of two"),
    ],
)
def test_bad_arguments_are_named(function, arguments, message):
    with pytest.raises(tc.InputError, match=message):
        getattr(lattice, function)(*arguments)


def test_importing_loads_neither_the_pool_nor_opencl():
    script = (
        "import sys; from tercet import lattice; assert 'tercet.lattice.pool' not in sys.modules;"
        "from tercet.lattice import *; assert 'pyopencl' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
