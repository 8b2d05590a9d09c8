"""Time the public kernels beside NumPy, ONNX Runtime and IREE, and check every result.

    pip install onnx onnxruntime iree-base-runtime iree-base-compiler threadpoolctl
    python benchmarks/kernels.py [--threads N]

A figure is the best of many calls: processor time on one thread, else elapsed time. Every engine
gets both matrices at each call, and makes a new result.
"""

import argparse
import functools
import os
import time
from collections.abc import Callable, Iterator

import iree.compiler
import iree.runtime
import numpy as np
import onnxruntime
import threadpoolctl
from onnx import helper, numpy_helper

from tercet import kernels

Call = Callable[[], np.ndarray]
SHAPES = [
    (64, 64, 64),
    (256, 256, 256),
    (1024, 1024, 1024),
    (1, 1024, 1024),
    (4, 1024, 4096),
    (16, 1024, 1024),
    (1024, 1024, 1),
    (1024, 1024, 16),
    (2048, 32, 512),
    (2048, 16, 512),
    (127, 255, 129),
    (333, 777, 555),
]
SHIFT = 12  # The multiplier is 2^-SHIFT, which the peers' float scales hold exactly.
MLIR = """
func.func @main(%a: tensor<{m}x{k}xi8>, %b: tensor<{k}x{n}xi8>) -> tensor<{m}x{n}xi32> {{
  %zero = arith.constant 0 : i32
  %empty = tensor.empty() : tensor<{m}x{n}xi32>
  %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<{m}x{n}xi32>) -> tensor<{m}x{n}xi32>
  %c = linalg.matmul ins(%a, %b : tensor<{m}x{k}xi8>, tensor<{k}x{n}xi8>)
       outs(%zeros : tensor<{m}x{n}xi32>) -> tensor<{m}x{n}xi32>
  return %c : tensor<{m}x{n}xi32>
}}
"""
random = np.random.default_rng(0)


def best_times(calls: list[Call], threads: int) -> list[float]:
    """In microseconds. The calls take turns, so that a busy spell slows them all."""
    clock = time.process_time if threads == 1 else time.perf_counter
    times: list[list[float]] = [[] for _ in calls]
    for _ in range(3):
        for call, own in zip(calls, times, strict=True):
            if threads > 1:
                time.sleep(0.2)  # The last engine's threads stop spinning.
            deadline = time.perf_counter() + 0.05
            while time.perf_counter() < deadline:
                start = clock()
                call()
                own.append(clock() - start)
    # The very best of hundreds can be a slip of a virtual machine's processor clock.
    return [1e6 * sorted(own)[len(own) // 100] for own in times]


def onnx_product(left: np.ndarray, right: np.ndarray, is_scaled: bool, threads: int) -> Call:
    """An unsigned left operand has a zero point of 128, and so has its scaled result."""
    zero = np.array(128 * (left.dtype == np.uint8), left.dtype)
    constants = {"zero": zero, "none": np.int8(0)}
    op, names, dtype = "MatMulInteger", "a b zero none", np.dtype(np.int32)
    if is_scaled:
        constants |= {"one": np.float32(1), "scale": np.float32(2**SHIFT)}
        op, names, dtype = "QLinearMatMul", "a one zero b one none scale zero", left.dtype

    def declared(name: str, dtype: np.dtype, shape: tuple[int, ...]) -> object:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(dtype), shape)

    graph = helper.make_graph(
        [helper.make_node(op, names.split(), ["c"])],
        "product",
        [declared("a", left.dtype, left.shape), declared("b", right.dtype, right.shape)],
        [declared("c", dtype, (len(left), right.shape[1]))],
        [numpy_helper.from_array(np.asarray(x), name) for name, x in constants.items()],
    )
    model = helper.make_model(graph, ir_version=9, opset_imports=[helper.make_opsetid("", 19)])
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return lambda: session.run(None, {"a": left, "b": right})[0]


def iree_product(left: np.ndarray, right: np.ndarray, is_tiled: bool, threads: int) -> Call:
    """The operands are on its device beforehand."""
    flags = ["--iree-llvmcpu-target-cpu=host", "--iree-opt-level=O3"]
    flags += ["--iree-opt-data-tiling", "--iree-llvmcpu-enable-ukernels=all"] * is_tiled
    text = MLIR.format(m=len(left), k=len(right), n=right.shape[1])
    code = iree.compiler.compile_str(text, target_backends=["llvm-cpu"], extra_args=flags)
    config = iree.runtime.Config("local-sync" if threads == 1 else "local-task")
    module = iree.runtime.VmModule.copy_buffer(config.vm_instance, code)
    main = iree.runtime.load_vm_module(module, config).main
    operands = [iree.runtime.asdevicearray(config.device, x) for x in (left, right)]
    return lambda: main(*operands).to_host()


def product_rows(shape: tuple[int, int, int], threads: int) -> Iterator[list[str]]:
    m, k, n = shape
    left = random.integers(-128, 128, (m, k), np.int8)
    # On AVX2, ONNX Runtime's fastest kernel saturates unless this operand keeps to seven bits.
    right = random.integers(-64, 64, (k, n), np.int8)
    unsigned = left.view(np.uint8) ^ 128
    sums = left.astype(float) @ right.astype(float)
    for is_scaled in (False, True):
        multiplier = kernels.quantise_multiplier(2.0**-SHIFT) if is_scaled else ()
        engines = {
            "Tercet": [functools.partial(kernels.quantised_matmul, left, right, None, *multiplier)],
            "NumPy": [functools.partial(numpy_product, left, right, is_scaled)],
            "ONNX Runtime": [onnx_product(x, right, is_scaled, threads) for x in (left, unsigned)],
            "IREE": [iree_product(left, right, x, threads) for x in (False, True) if not is_scaled],
        }
        expected = np.floor(sums / 2**SHIFT + 0.5).clip(-128, 127) if is_scaled else sums
        for name, calls in engines.items():
            for found in (call() for call in calls):
                error = np.abs(found - expected - 128 * (found.dtype == np.uint8)).max()
                assert error <= (is_scaled and name == "ONNX Runtime"), name  # Its ties go to even.
        times = iter(best_times([call for calls in engines.values() for call in calls], threads))
        best = [min((next(times) for _ in calls), default=None) for calls in engines.values()]
        ratio = best[0] / min(x for x in best[2:] if x)
        title = f"{m} x {k} x {n}, {'scaled to int8' if is_scaled else 'int32'}"
        yield [title, *(f"{x:,.0f}" if x else "" for x in best), f"{ratio:.2f}"]


def numpy_product(left: np.ndarray, right: np.ndarray, is_scaled: bool) -> np.ndarray:
    """Through BLAS, since NumPy's integer product is a plain loop. Exact for these operands."""
    sums = left.astype(np.float32) @ right.astype(np.float32)
    if is_scaled:
        return np.floor(sums * 2.0**-SHIFT + 0.5).clip(-128, 127).astype(np.int8)
    return sums.astype(np.int32)


def numpy_pad(x: np.ndarray) -> np.ndarray:
    result = np.full((2 * len(x) + 1, 2 * x.shape[1] + 1, 3), 7, x.dtype)
    result[1::2, 1::2] = x
    return result


def other_cases() -> Iterator[tuple[str, Call, Call]]:
    def numbers(shape: tuple[int, ...], dtype: str = "float32") -> np.ndarray:
        return random.integers(0, 10, shape).astype(dtype)  # Their sums are exact in any order.

    for shape, order, dtype in [
        ((1024, 1024), (1, 0), "int8"),
        ((1024, 1024), (1, 0), "float32"),
        ((1000, 1000), (1, 0), "float32"),
        ((1000, 1000), (1, 0), "float64"),
        ((16, 64, 32, 32), (0, 2, 3, 1), "float32"),
        ((3, 500, 500), (1, 2, 0), "float32"),
    ]:
        x = numbers(shape, dtype)
        ours = functools.partial(kernels.transpose, x, order)
        yield f"transpose {shape} to {order}, {dtype}", ours, x.transpose(order).copy
    for shape, axis in [
        ((1000, 1000), 0),
        ((1000, 1000), 1),
        ((300_000, 3), 0),
        ((300_000, 3), 1),
        ((1_000_000,), 0),
    ]:
        x = numbers(shape)
        for ours, theirs in (kernels.reduce_sum, np.sum), (kernels.reduce_max, np.max):
            yield (
                f"{ours.__name__} {shape} along {axis}",
                functools.partial(ours, x, 1, axis),
                functools.partial(theirs, x, axis, initial=1),
            )
    image, ones = numbers((400, 400, 3)), (1, 1, 0)
    a, b, c = (numbers((1000, 1000)) for _ in range(3))
    mask, corner = a < 5, a[:10, :10]
    yield "pad, interior", lambda: kernels.pad(image, 7, ones, ones, ones), lambda: numpy_pad(image)
    yield "pad, edges", lambda: kernels.pad(a, 0, (2, 2), (2, 2)), lambda: np.pad(a, 2)
    yield "reverse channels", lambda: kernels.reverse(image, 2), image[..., ::-1].copy
    yield "tile", lambda: kernels.tile(corner, a.shape), lambda: np.tile(corner, (100, 100))
    yield "select", lambda: kernels.select(mask, b, c), lambda: np.where(mask, b, c)
    yield "convert to int32", lambda: kernels.convert(a, np.int32), lambda: a.astype(np.int32)
    yield "multiply_add", lambda: kernels.multiply_add(a, b, c), lambda: a + b * c
    yield "matmul, float32", lambda: kernels.matmul(a, b), lambda: a @ b


def print_row(cells: list[str], is_head: bool = False) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)
    if is_head:
        print("| --- |" + " --: |" * (len(cells) - 1))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--threads", type=int, default=1)
    threads = parser.parse_args().threads
    os.environ["TERCET_THREADS"] = str(threads)
    threadpoolctl.threadpool_limits(threads)
    iree.runtime.flags.parse_flags(f"--task_topology_group_count={threads}")
    peers = ["NumPy", "ONNX Runtime", "IREE", "Tercet / faster of the last two"]
    print_row(["int8 product, µs", "Tercet", *peers], is_head=True)
    for shape in SHAPES:
        for row in product_rows(shape, threads):
            print_row(row)
    print()
    print_row(["Kernel, µs", "Tercet", "NumPy", "Tercet / NumPy"], is_head=True)
    for title, *calls in other_cases():
        assert np.array_equal(*(call() for call in calls)), title
        ours, theirs = best_times(calls, threads)
        print_row([title, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.2f}"])


if __name__ == "__main__":
    main()
