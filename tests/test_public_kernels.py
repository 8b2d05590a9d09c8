"""The public kernels: published answers, their references, other processors, and bad arguments."""

import itertools
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import llvmlite.binding as binding
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes

import tercet as tc
from native import HOST, Fenced, as_bytes, each_processor
from tercet import kernels
from tercet.kernels import public
from tercet.kernels.dots import best_dot
from tercet.kernels.public import checks, matrices, moving, quantised, reducing, reference
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import Routine
from test_processors import LINUX_ARM, SERVER, require_target

VNNI = Processor(SERVER.triple, SERVER.name, SERVER.features | {"avx512vnni", "avxvnni"})
PATHS = {
    "avx512-vnni": (VNNI, r"vpdpbusd.*zmm"),
    "avx512": (VNNI.without("avx512vnni"), r"vpmaddwd.*zmm"),
    "avx-vnni": (VNNI.without("avx512"), r"vpdpbusd.*ymm"),
    "avx2": (VNNI.without("avx512", "avxvnni"), r"vpmaddwd.*ymm"),
    "sse": (VNNI.without("avx"), r"\spmaddwd"),
    "arm-dot": (Processor(LINUX_ARM.triple, "generic", frozenset({"neon", "dotprod"})), "sdot"),
    "arm": (Processor(LINUX_ARM.triple, "generic", frozenset({"neon"})), "smull|smlal"),
}
REDUCTIONS = "reduce_sum", "reduce_min", "reduce_max"
TYPES = "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8".split()  # noqa: SIM905
random = np.random.default_rng(5)


def counting(*shape, dtype="i4"):
    return np.arange(1, np.prod(shape) + 1, dtype=dtype).reshape(shape)


def fenced(array):
    """To touch the byte after it is a segmentation fault."""
    return Fenced(as_bytes(array), 0).data.view(array.dtype).reshape(array.shape)


def drawn(shape, dtype, bits=64):
    dtype = np.dtype(dtype)
    if dtype.kind in "bf":
        values = np.array(random.normal(0, 300, shape))
        return fenced(np.array(values > 0 if dtype.kind == "b" else values, dtype))
    low, high = max(np.iinfo(dtype).min, -(2**bits)), min(np.iinfo(dtype).max, 2**bits)
    return fenced(random.integers(low, high, shape, dtype, endpoint=True))


def agree(name, *arguments):
    found = getattr(kernels, name)(*arguments)
    assert type(found) is np.ndarray
    assert not any(np.may_share_memory(found, x) for x in arguments if type(x) is np.ndarray)
    np.testing.assert_array_equal(found, getattr(reference, name)(*arguments), strict=True)


@pytest.fixture
def use(monkeypatch):
    """Plan for a given processor, with results that lie among rubbish, before a fence."""
    results = []

    def allocate(shape, dtype):
        results.append(Fenced(as_bytes(np.full(shape, 77, dtype)), 0))
        return results[-1].data.view(dtype).reshape(shape)

    def plan_for(processor):
        for module in (matrices, moving, reducing):
            monkeypatch.setattr(module, "this_processor", lambda: processor)
            monkeypatch.setattr(module, "_plan", module._plan.__wrapped__)

    monkeypatch.setattr(checks, "allocate", allocate)
    yield plan_for
    assert all(x.is_clean_beyond(0) for x in results)


@pytest.mark.parametrize("library", [kernels, reference], ids=["tuned", "reference"])
def test_the_known_answers_of_iree(library):
    source = counting(3, 4)
    box = library.copy(source, (1, 1), np.zeros((2, 2), "i4"), (0, 0), (2, 2))
    assert box.tolist() == [[6, 7], [10, 11]]
    box = library.copy(source, (0, 0), np.full((4, 3), 42, "i4"), (1, 1), (2, 2))
    assert box.tolist() == [[42, 42, 42], [42, 1, 2], [42, 5, 6], [42, 42, 42]]
    padded = library.pad(counting(2, 3), 0, (1, 1), (1, 2), (1, 1))
    blank = [0] * 8
    assert padded.tolist() == [
        blank,
        [0, 1, 0, 2, 0, 3, 0, 0],
        blank,
        [0, 4, 0, 5, 0, 6, 0, 0],
        blank,
    ]
    least = library.reduce_min(counting(3, 3, dtype="f4"), np.finfo("f4").max, 0)
    assert least.tolist() == [1, 2, 3]


@pytest.mark.parametrize("library", [kernels, reference], ids=["tuned", "reference"])
def test_the_known_answers_of_ruy(library):
    left, right = np.int8([[10], [-10], [10], [-10], [10]]), np.int8([[100]])
    mantissa, exponent = [2**30 + 2**27] * 2 + [2**31 - 1] * 3, [0, 0, -4, -4, 3]
    for dtype, expected in ("i2", [563, -562, 62, -62, 8000]), ("i1", [127, -128, 62, -62, 127]):
        found = library.quantised_matmul(left, right, None, mantissa, exponent, dtype)
        assert found.ravel().tolist() == expected


@settings(max_examples=150)
@given(array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=5), st.data())
def test_small_layouts(shape, data):
    def each_axis(most):
        return data.draw(st.tuples(*[st.integers(0, most)] * len(shape)))

    source = drawn(shape, data.draw(st.sampled_from(TYPES))).T
    order = tuple(data.draw(st.permutations(range(len(shape)))))
    agree("transpose", source, order)
    agree("reverse", source, order[::2])
    agree("pad", source, 1, each_axis(2), each_axis(2), each_axis(2))
    agree("broadcast", drawn((1, 1), source.dtype), shape)
    agree("tile", source, each_axis(11) if source.size else source.shape)
    lengths = [min(pair) for pair in zip(source.shape, each_axis(4), strict=True)]
    starts = [
        [data.draw(st.integers(0, n - k)) for n, k in zip(source.shape, lengths, strict=True)]
        for _ in "ab"
    ]
    expected = reference.copy(source, starts[0], source.copy(), starts[1], lengths)
    assert kernels.copy(source, starts[0], source, starts[1], lengths) is source
    np.testing.assert_array_equal(source, expected)


@each_processor
@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "u8"])
def test_large_transpositions(processor, dtype, use):
    use(processor)
    for shape in (64, 64), (65, 531), (300, 67):
        agree("transpose", drawn(shape, dtype))
    agree("transpose", drawn((70, 80), dtype)[::-1])
    agree("transpose", drawn((2, 66, 3, 71), dtype), (2, 0, 3, 1))


def test_other_large_layouts():
    source = drawn((70, 3, 65), "f4")
    for order in itertools.permutations(range(3)):
        agree("transpose", source, order)
        agree("reverse", source.transpose(order).copy(), order[:2])
    agree("pad", source.transpose(0, 2, 1), np.nan, (1, 2, 0), (0, 3, 0), (2, 1, 0))
    agree("tile", source[:9, :, :2], (2000, 7, 5))
    line = counting(10_000)
    assert kernels.copy(line, 0, line, 1, 9_999).tolist() == [1, *range(1, 10_000)]
    square = counting(80, 80)
    kernels.copy(square.T, (0, 0), square, (0, 0), (80, 80))
    assert np.array_equal(square, counting(80, 80).T)


@pytest.mark.parametrize("dtype", TYPES)
def test_element_wise_kernels(dtype):
    a, b, c = (drawn((7, 19), dtype) for _ in range(3))
    agree("select", drawn(a.shape, "i1", 1), a, b)
    for other in "i2", "f4":
        agree("convert", a, other)
    if dtype not in ("?", "f2"):
        agree("multiply_add", a, b, c)


def test_floats_outside_an_integer_type_saturate():
    values = np.array([np.nan, -np.inf, -1.9, 254.9, 1e30])
    agree("convert", values, "u1")
    assert kernels.convert(values, "u1").tolist() == [0, 0, 0, 254, 255]


@pytest.mark.parametrize("name", REDUCTIONS)
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8", "f4", "f8"])
def test_reductions(name, dtype, use):
    use(HOST)
    for shape in (3, 5, 301), (2, 9, 3), (19, 5, 1), (1, 1031, 1), (3, 0, 2), (0, 4, 2):
        agree(name, drawn(shape, dtype), 3, 1)
    agree(name, drawn((3, 5), dtype).T, 3, -1)
    agree(name, drawn((4, 6), dtype)[:, ::2], 3, 0)
    agree(name, drawn(5, dtype), 3, 0)


@each_processor
def test_reductions_skip_nan_unless_it_is_initial(processor, use):
    use(processor)
    source = drawn((70, 300), "f4")
    source[source > 200] = source[0] = source[:, 0] = np.nan
    for name, axis, initial in itertools.product(REDUCTIONS[1:], (0, 1), (5, np.nan)):
        agree(name, source, initial, axis)
        assert (np.isnan(getattr(kernels, name)(source, initial, axis)) == np.isnan(initial)).all()


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_float_products(dtype):
    left, right, bias = (drawn(shape, dtype).round(-2) / 100 for shape in [(5, 33), (33, 5), 5])
    agree("matmul", left, right)
    agree("matmul", left, right, bias)
    agree("matmul", left[:, :0], right[:0], bias)


def assert_products_agree(dtype, bits, result, shapes):
    for rows, length, columns in shapes:
        left, right = drawn((rows, length), dtype, bits), drawn((length, columns), dtype, bits)
        left[0], right[:, 0] = left.min(initial=0), right.min(initial=0)
        multiplier = ()
        if result != "i4":
            multiplier = drawn(rows, "i4"), drawn(rows, "i4", 2) - 2 * bits + 4, result
        agree("quantised_matmul", left, right, drawn(rows, "i4", 16), *multiplier)


BLOCKS = [(7, 1, 1), (13, 1100, 70), (25, 67, 531), (1030, 5, 9), (8, 0, 3)]
THIN, NARROW = [(2, 131, 4200), (2, 3, 1)], [(9, 32, 3), (2, 1100, 3)]


@each_processor
def test_int8_products(processor, use):
    use(processor)
    assert_products_agree("i1", 7, "i1", BLOCKS + THIN + NARROW)


@pytest.mark.parametrize(
    ("dtype", "bits", "result"), [("i1", 7, "i4"), ("i2", 10, "i2"), ("i4", 10, "i4")]
)
def test_products_of_other_types(dtype, bits, result, use):
    use(HOST)
    assert_products_agree(dtype, bits, result, BLOCKS + THIN + NARROW)


def test_every_tile_of_a_small_product():
    shapes = [(n, 37, 41) for n in range(1, 14)] + [(5, 37, n) for n in range(1, 10)]
    assert_products_agree("i1", 7, "i4", [*shapes, (300, 300, 300)])


def modelled(declaration):
    """An intrinsic's definition, after the makers' manuals, in instructions that all hosts have."""
    sums, name, types = declaration[1], declaration[2], declaration[3].split(", ")
    lanes, count = (int(re.search(r"\d+", kind)[0]) for kind in (sums, types[-1]))
    wide, names = f"<{count} x i32>", ["%s0", "%a", "%b"][-len(types) :]
    parameters = ", ".join(map(" ".join, zip(types, names, strict=True)))
    lines = [
        f"define internal {sums} @{name}({parameters}) {{",
        f"%x = {'zext' if 'vpdpbusd' in name else 'sext'} {types[-1]} %a to {wide}",
        f"%y = sext {types[-1]} %b to {wide}",
        f"%p = mul {wide} %x, %y",
        f"%s0 = add {sums} zeroinitializer, zeroinitializer" * (len(types) == 2),
    ]
    for k in range(group := count // lanes):
        picks = ", ".join(f"i32 {lane * group + k}" for lane in range(lanes))
        lines.append(f"%t{k} = shufflevector {wide} %p, {wide} poison, {sums} <{picks}>")
        lines.append(f"%s{k + 1} = add {sums} %s{k}, %t{k}")
    return "\n".join([*lines, f"ret {sums} %s{group}", "}"])


@pytest.mark.parametrize("path", PATHS)
def test_each_processors_product_with_its_instruction_modelled(path, use, monkeypatch):
    def text(code, plain=Routine.text):
        named = re.sub(r"@llvm\.(x86|aarch64)\.", "@model.", plain(code))
        return re.sub(r"declare (<.*?>) @(model\S*)\((.*)\)", modelled, named)

    use(HOST)
    monkeypatch.setattr(jit, "_addresses", {})
    monkeypatch.setattr(Routine, "text", text)
    monkeypatch.setattr(quantised, "best_dot", lambda _, size: best_dot(PATHS[path][0], size))
    assert_products_agree("i1", 7, "i4", BLOCKS + THIN + NARROW)


@pytest.mark.parametrize(("processor", "instruction"), PATHS.values(), ids=PATHS)
def test_each_processors_product_compiles_to_its_instruction(processor, instruction, monkeypatch):
    require_target(processor)
    texts = []
    with monkeypatch.context() as patch:
        quantised.shared_pool()
        patch.setattr(jit, "address_of", lambda render, *args: texts.append(render(*args)) or 0)
        for shape in BLOCKS[1], THIN[0], NARROW[0]:
            quantised.product(processor, shape, 1, 1, (1, 1))
    assert len(texts) == 3
    for text in texts:
        assert re.search(
            instruction, jit._machine(processor).emit_assembly(binding.parse_assembly(text))
        )


@pytest.mark.parametrize("dtype", ["i1", "i2"])
def test_scaling_at_the_edges_of_every_shift(dtype):
    edges = sorted({s * 2**k + d for s in (-1, 1) for k in range(32) for d in (-1, 0, 1)})[1:-2]
    mantissas = [0, *edges[::5], 2**31 - 1, *drawn(20, "i4").tolist()]
    mantissa, exponent = np.array(list(itertools.product(mantissas, range(-31, 31)))).T
    left, right = np.ones((len(mantissa), 1), "i4"), np.int32([edges + drawn(20, "i4").tolist()])
    agree("quantised_matmul", left, right, None, mantissa, exponent, dtype)


def test_a_uniform_multiplier_sends_ties_upward():
    half = kernels.quantise_multiplier(0.5)
    found = kernels.quantised_matmul(np.int8([[1], [-1]]), np.int8([[1, 3, 4]]), None, *half)
    assert found.tolist() == [[1, 2, 2], [0, -1, -2]]


@pytest.mark.parametrize("scale", [0, 1, -1, 0.3, -7e-5, 1 - 2**-40, 1e-12, 1e-30, 2**30 - 0.5])
def test_a_real_multiplier_is_held_to_the_nearest(scale):
    mantissa, exponent = kernels.quantise_multiplier(scale)
    assert -(2**31) <= mantissa < 2**31
    assert -31 <= exponent <= 30
    assert mantissa * 2.0 ** (exponent - 31) == pytest.approx(scale, rel=2**-31, abs=2**-63)


def test_a_sum_is_exact_or_refused():
    low = np.full((1, 2**17), -128, "i1")
    assert kernels.quantised_matmul(low, low.T, [-1]) == 2**31 - 1
    with pytest.raises(tc.RangeError, match="2147483648"):
        kernels.quantised_matmul(low, low.T)
    left, right = np.int16([[-32768] * 4]), np.int16([[-32768, -32768, 32767, 32767]]).T
    assert kernels.quantised_matmul(left, right) == 65536
    with pytest.raises(tc.RangeError):
        kernels.quantised_matmul(np.int8([[1]]), np.int8([[-1]]), [-(2**31)])
    with pytest.raises(tc.RangeError):
        kernels.quantised_matmul(np.int32([[2**30]]), np.int32([[2**30]]))


def test_operands_may_lie_in_any_way():
    left, right = drawn((90, 80), "i2", 10), drawn((70, 90), "i2", 10)
    bias = drawn(160, "i8", 20)[::-2]
    agree("quantised_matmul", left.T, right.astype(">i2").T[:, ::-1], bias)
    odd = np.zeros(1 + left.nbytes, "u1")[1:].view("i2").reshape(left.shape)
    odd[:] = left
    agree("quantised_matmul", right, odd)
    agree("transpose", odd)
    agree("reduce_max", odd, 0, 0)


def test_threads_may_call_at_once():
    pairs = [(drawn((100, 200), "i1"), drawn((200, 300), "i1")) for _ in range(8)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda pair: kernels.quantised_matmul(*pair), pairs * 4))
    assert np.array_equal(found, [reference.quantised_matmul(*pair) for pair in pairs] * 4)


X, F = counting(2, 2, dtype="i1"), counting(2, 2, dtype="f4")
MISTAKES = [
    ("copy", (X, (1, 0), X.copy(), (0, 0), (2, 2)), "leaves the source"),
    ("copy", (X, (0, 0), X.copy(), (0, 1), (2, 2)), "leaves the target"),
    ("copy", (X, (-1, 0), X.copy(), (0, 0), (1, 1)), "source_start cannot be negative"),
    ("copy", (X, (0, 0), F.copy(), (0, 0), (1, 1)), "one dtype"),
    ("copy", (X, (0, 0), X[0].copy(), 0, (1, 1)), "one ndim"),
    ("copy", (X, (0, 0), np.broadcast_to(X, (2, 2)), (0, 0), (1, 1)), "writeable"),
    ("transpose", (X, (0, 0)), "twice"),
    ("transpose", (X, (0,)), "each of 2 axes"),
    ("transpose", (X, (0.0, 1.0)), "must be integers"),
    ("transpose", (["a"],), "source must hold"),
    ("transpose", ([[1], [1, 2]],), "not an array"),
    ("transpose", (np.ma.masked_equal(X, 1),), "masked"),
    ("reverse", (X, 2), "axis 2"),
    ("reverse", (X, (1, -1)), "twice"),
    ("broadcast", (X, (2, 2)), "one element, not 4"),
    ("broadcast", (1, (2**40, 2**40)), "too large"),
    ("tile", (X, (4,)), "each of 2 axes"),
    ("tile", (X[:0], (1, 1)), "empty"),
    ("pad", (X, 0, (0, -1), (0, 0)), "low cannot be negative"),
    ("pad", (X, 0, (0, 0), (0, 0), (1,)), "interior must have"),
    ("pad", (X, 128, (0, 0), (0, 0)), "int8 cannot hold"),
    ("pad", (X, 0.5, (0, 0), (0, 0)), "int8 cannot hold"),
    ("pad", (F, 1e39, (0, 0), (0, 0)), "float32 cannot hold"),
    ("select", (F, X, X), "condition must hold"),
    ("select", (X, X, F), "one dtype"),
    ("select", (X[0], X, X), "one shape"),
    ("convert", (X, complex), "complex"),
    ("multiply_add", (X, X, X[0]), "one shape"),
    ("multiply_add", (X, X, F), "one dtype"),
    ("reduce_sum", (X, 0, 2), "axis 2"),
    ("reduce_sum", (X, 0, (0, 1)), "one integer"),
    ("reduce_sum", (F.astype("f2"), 0, 0), "not float16"),
    ("reduce_min", (X, np.inf, 0), "int8 cannot hold"),
    ("reduce_max", (X, [], 0), "one element"),
    ("matmul", (X, X), "float32 or float64"),
    ("matmul", (F, F[0]), "needs shapes"),
    ("matmul", (F, F.astype("f8")), "one dtype"),
    ("matmul", (F, F, F[0, :1]), "2 rows"),
    ("quantised_matmul", (X, X[:1]), "needs shapes"),
    ("quantised_matmul", (X.view("u1"), X), "not uint8"),
    ("quantised_matmul", (X, X, [1, 2, 3]), "2 rows"),
    ("quantised_matmul", (X, X, [0.5, 1]), "bias must hold integers"),
    ("quantised_matmul", (X, X, None, 1), "both"),
    ("quantised_matmul", (X, X, None, 2**31, 0), "mantissa must be from"),
    ("quantised_matmul", (X, X, None, 1, 31), "exponent must be from"),
    ("quantised_matmul", (X, X, None, [1, 1], 0), "one shape"),
    ("quantised_matmul", (X, X, None, [1] * 3, [0] * 3), "2 rows"),
    ("quantised_matmul", (X, X, None, 1, 0, "i4"), "int8 or int16"),
    ("quantised_matmul", (X, X, None, None, None, "i1"), "is int32"),
    ("quantise_multiplier", (np.nan,), "below 2"),
]


@pytest.mark.parametrize(("name", "arguments", "message"), MISTAKES)
def test_a_mistake_is_named(name, arguments, message):
    with pytest.raises(tc.InputError, match=message):
        getattr(kernels, name)(*arguments)


def test_the_public_kernels_load_at_first_use():
    script = "import sys, tercet.kernels.base; sys.exit('tercet.kernels.public' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
    functions = {name for name, x in vars(public).items() if callable(x)}
    assert functions == set(kernels.__all__) <= set(dir(kernels))
