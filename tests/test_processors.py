"""Code is made for what a processor really has, on both architectures."""

import re

import llvmlite.binding as binding
import numpy as np
import pytest

from tercet.expr import aes, loop, wide
from tercet.expr.llvm_loop import render_loop
from tercet.expr.loop import COUNTER, DIGEST, FLAGS, KEY, Operand, Sink, load
from tercet.expr.ops import OPS
from tercet.expr.strided import Layout, walk
from tercet.expr.tree import apply, argument, cast
from tercet.ir.types import FLOAT64, UINT64
from tercet.ir.views import View
from tercet.kernels import copying
from tercet.kernels.indexing import Index, Permutation
from tercet.kernels.loops import Loop
from tercet.kernels.planes import Planes
from tercet.kernels.reductions import RunningSum, Sum
from tercet.kernels.ring_matmul import Matmul
from tercet.kernels.subset_sums import SubsetSums
from tercet.native import array_calls, jit, threads
from tercet.native.processor import Processor, this_processor

LADDER = "sse4.2 avx avx2 avx512f avx512dq avx512bw avx512vl avx512ifma avx512vbmi aes vaes"
SERVER = Processor("x86_64-unknown-linux-gnu", "icelake-server", frozenset(LADDER.split()))
LINUX_ARM = Processor("aarch64-unknown-linux-gnu", "neoverse-n1", frozenset({"aes", "neon"}))
APPLE_ARM = Processor("arm64-apple-darwin23.0.0", "apple-m1", frozenset({"aes"}))


def require_target(processor):
    binding.initialize_all_targets()
    try:
        binding.Target.from_triple(processor.triple)
    except RuntimeError:
        pytest.skip(f"llvmlite has no target for {processor.triple}")


def busy_loop():
    mask = loop.stream(0, 1, argument(0))
    encoded = cast(apply("nearby_int", load(2, FLOAT64)), UINT64)
    product = wide.multiply((load(3), load(3, limb=1)), (mask, encoded + load(4)), 2)
    operands = [KEY, COUNTER, Operand("dense", 8), Operand("dense", 11), Operand("bits", 8)]
    sinks = [
        Sink("store", 5, product),
        Sink("digest", 6, (loop.positions(1, argument(64)), mask), 0),
        Sink("flag", 7, (encoded,)),
    ]
    return loop.linearise([*operands, Operand("dense", 13), DIGEST, FLAGS], sinks)


@pytest.mark.parametrize(
    ("missing", "path"),
    [((), "vaes512"), (("avx512",), "vaes256"), (("vaes",), "aesni"), (("avx2",), "aesni")],
)
def test_the_aes_path_follows_the_features(missing, path):
    assert SERVER.without(*missing).aes == path
    assert SERVER.without(*missing, "aes").aes == LINUX_ARM.without("aes").aes == "openssl"


def test_a_feature_takes_those_that_imply_it_along():
    assert SERVER.without("avx2").features == {"sse4.2", "avx", "aes"}


def test_the_environment_switches_features_off(monkeypatch):
    monkeypatch.delenv("TERCET_WITHOUT", raising=False)
    host = this_processor()
    monkeypatch.setenv("TERCET_WITHOUT", "avx512, aes,")
    assert this_processor() == host.without("avx512", "aes")


def test_features_that_a_hypervisor_hides_are_not_used():
    require_target(SERVER)
    kept = SERVER.without("avx512").features
    masked = Processor(SERVER.triple, SERVER.name, kept, SERVER.features - kept)
    module = binding.parse_assembly(render_loop(masked, busy_loop()[0]))
    assembly = jit._machine(masked).emit_assembly(module)
    assert "ymm" in assembly
    assert "zmm" not in assembly


@pytest.mark.parametrize(
    "processor",
    [SERVER, LINUX_ARM, APPLE_ARM, LINUX_ARM.without("aes")],
    ids=["x86", "linux-arm", "apple-arm", "arm-without-aes"],
)
def test_every_kernel_family_compiles(processor, monkeypatch):
    require_target(processor)
    texts = [threads._render_dispatcher(processor), copying._render_transfer(processor)]
    if processor.aes != "openssl":
        texts.append(aes.render_key_schedule(processor))
    monkeypatch.setattr(jit, "address_of", lambda render, *args: texts.append(render(*args)) or 0)
    row = View.of((20,))
    kernels = [
        Loop(*busy_loop(), 20),
        *(Matmul((1, 20, 20, 20), 8 * size, (size,) * 3) for size in (4, 8, 16)),
        Matmul((1, 20, 20, 1), 128, (16, 5, 16)),
        Sum((2, 3, 4), (7, 9)),
        RunningSum((2, 3, 4), (7, 9)),
        Planes(100, 11, (0, 5)),
        SubsetSums(9, 8, 16, 3),
        Index(True, 5, 5, (8, 4, 8)),
        Permutation(2, 5),
        copying.Copy(row, 5, row, 13, (20, 0), 3),
    ]
    for kernel in kernels:
        kernel.tuned(processor)
    assert len(texts) > len(kernels)
    magic = b"\xcf\xfa\xed\xfe" if "apple" in processor.triple else b"\x7fELF"
    assert {jit.machine_code(text, processor)[:4] for text in texts} == {magic}


@pytest.mark.parametrize(
    "processor",
    [SERVER, SERVER.without("avx512"), LINUX_ARM, APPLE_ARM],
    ids=["avx512", "avx2", "linux-arm", "apple-arm"],
)
def test_expressions_compile_to_vectors_that_need_no_library_but_fmod(processor, monkeypatch):
    require_target(processor)
    texts = [array_calls._render_entry(processor), array_calls._render_check(processor)]
    monkeypatch.setattr(jit, "address_of", lambda render, *args: texts.append(render(*args)) or 0)
    # The systems differ only in their object files, so Apple's takes the smaller types.
    for dtype in map(
        np.dtype, ["?", "f2", "i4"] if processor == APPLE_ARM else ["?", "i1", "u8", "f4", "f8"]
    ):
        x, y, size = load(0, dtype), load(1, dtype), dtype.itemsize
        ops = {name: op for name, op in OPS.items() if dtype.kind in op.kinds and name != "select"}
        trees = [apply(name, *(x, y, x)[: op.arity]) for name, op in ops.items()]
        trees += [cast(x, "f2"), cast(x, "u8"), cast(load(2, np.dtype("f2")), dtype)]
        layouts = [Layout(size, (size, 99 * size)), Layout(size, (size, 0)), Layout(2, (999, 4))]
        layouts += [Layout(n := tree.dtype.itemsize, (70 * n, n)) for tree in trees]
        walk(processor, trees, (70, 70), layouts)
    machine, modules = jit._machine(processor), map(binding.parse_assembly, texts)
    assembly = "".join(machine.emit_assembly(module) for module in modules)
    symbols = re.findall(
        r"(?:\t(?:bl|callq)\t|movabsq\s+\$|:abs_g0_nc:|:got:|adrp.*, (?=_))_?([a-z_]\w+)", assembly
    )
    assert {"fmodf"} <= set(symbols) - {"same"} <= {"memcpy", "fmod", "fmodf"}
    assert re.search(r"vsqrtps.*[yz]mm|fsqrt.*\.4s", assembly)
    assert ("zmm" in assembly) == (processor == SERVER)
