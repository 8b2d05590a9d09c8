"""Trees and lattice kernels on the first OpenCL device, which in CI is PoCL."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import lattice_reference as reference
import tercet as tc
from lattice_reference import EDGE_PRIMES, hard_inputs, uniform
from tercet import lattice
from tercet.expr import meanings, opencl
from tercet.expr.loop import load
from tercet.expr.ops import OPS
from tercet.expr.tree import apply, cast
from tercet.lattice import DevicePool, OpenCLDevice, opencl_program
from test_expr_ops import APPROXIMATE, DTYPES, combinations

TYPES = "bool int8 uint16 int32 int64 uint64 float16 float32 float64"
# In a process of its own, since PoCL ends one that has no linker.
PROBE = """
import pyopencl as cl
context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
with cl.CommandQueue(context) as queue:
    cl.Program(context, "kernel void nothing() {}").build().nothing(queue, (1,), None)
"""


@pytest.fixture(scope="module")
def cl():
    os.environ["POCL_CACHE_DIR"] = os.path.join(os.environ["TERCET_CACHE"], "..", "pocl-cache")
    os.environ["PYOPENCL_NO_CACHE"] = "1"
    probe = subprocess.run([sys.executable, "-c", PROBE], capture_output=True, text=True)
    if probe.returncode:
        give_up = pytest.fail if os.environ.get("TESTS_NEED_OPENCL") else pytest.skip
        give_up(f"no OpenCL device works: {probe.stderr[-300:]}")
    import pyopencl

    return pyopencl


@pytest.fixture(scope="module")
def device(cl):
    return OpenCLDevice()


def computed(cl, trees, arrays):
    results = [np.empty(len(arrays[0]), tree.dtype) for tree in trees]
    kinds = ["uchar" if x.dtype == bool else opencl.type_name(x.dtype) for x in (*arrays, *results)]
    parameters = ", ".join(f"global {kind} *a{k}" for k, kind in enumerate(kinds))
    places = [f"a{k}[get_global_id(0)]" for k in range(len(kinds))]
    block = opencl.render_block(
        places[len(arrays) :], trees, lambda x: places[x.value[0]] if x.op == "load" else None
    )
    context = cl.Context(cl.get_platforms()[0].get_devices()[:1])
    program = cl.Program(context, f"{opencl.PRELUDE}kernel void run({parameters}) {block}")
    buffers = [
        cl.Buffer(context, cl.mem_flags.COPY_HOST_PTR, hostbuf=x) for x in (*arrays, *results)
    ]
    with cl.CommandQueue(context) as queue:
        program.build(f"-w {opencl.OPTIONS}").run(queue, (len(arrays[0]),), (1,), *buffers)
        for result, buffer in zip(results, buffers[len(arrays) :], strict=True):
            cl.enqueue_copy(queue, result, buffer)
    return results


@pytest.mark.parametrize("dtype", list(map(np.dtype, TYPES.split())), ids=str)
@np.errstate(all="ignore")
def test_every_op_and_cast_matches_the_reference(cl, dtype):
    ops = {name: op for name, op in OPS.items() if dtype.kind in op.kinds and name != "select"}
    if dtype == np.float16:  # It computes as float32 does, and compiling that again is slow.
        ops = {name: ops[name] for name in ("add", "lt", "floor")}
    arrays, leaves = combinations(dtype), [load(k, dtype) for k in range(3)]
    trees = [apply(name, *leaves[: op.arity]) for name, op in ops.items()]
    results = computed(cl, [*trees, *(cast(leaves[0], x) for x in DTYPES)], arrays)
    for (name, op), found in zip(ops.items(), results, strict=False):
        expected = op.reference(*arrays[: op.arity])
        if dtype.kind == "f" and name in APPROXIMATE.split():
            limits = np.finfo(dtype)
            np.testing.assert_allclose(found, expected, 16 * limits.eps, limits.tiny, err_msg=name)
        else:
            np.testing.assert_array_equal(found, expected, name, strict=True)
    for target, found in zip(DTYPES, results[len(ops) :], strict=True):
        np.testing.assert_array_equal(found, meanings.cast(arrays[0], target), strict=True)


def test_transforms_match_the_reference(device):
    with DevicePool([device], batch_size=3):
        for n in 2, 4, 8, 32, 256, 2048:
            for q in [*EDGE_PRIMES, reference.smallest_prime(n)]:
                x, expected = hard_inputs(n, q)
                assert np.array_equal(lattice.ntt(x, q), expected), (n, q)
                assert np.array_equal(lattice.intt(expected, q), x), (n, q)


@pytest.mark.parametrize("q", EDGE_PRIMES)
def test_the_longest_transforms_match_the_processors(device, q):
    x = uniform(2**17, q)
    with DevicePool([device]) as pool:
        forward, inverse = pool.ntt(x, q), pool.intt(x, q)
    assert np.array_equal(forward.result(), lattice.ntt(x, q))
    assert np.array_equal(inverse.result(), lattice.intt(x, q))


def test_dyadic_products_match_the_reference(device):
    moduli = [2, 10, 2**61, 2**62 - 1, *EDGE_PRIMES]
    a, b = uniform((3, 2, 7, 77), moduli), uniform((2, 7, 77), moduli, 1)
    a[..., -1] = b[..., -1] = np.array(moduli, np.uint64) - 1
    with DevicePool([device]):
        found = lattice.dyadic_multiply(a, b, moduli)
    assert np.array_equal(found, reference.dyadic_multiply(a, b, moduli))


def test_pools_share_a_device_and_mix_it_with_the_processor(device):
    def client(q):
        x, expected = hard_inputs(256, q)
        with DevicePool([device, lattice.ProcessorDevice()], batch_size=2, credits=4) as pool:
            futures = [pool.ntt(x, q) for _ in range(30)]
        return all(np.array_equal(future.result(), expected) for future in futures)

    with ThreadPoolExecutor(3) as threads:
        assert all(threads.map(client, EDGE_PRIMES))


def test_a_prebuilt_binary_runs_without_the_source(device, monkeypatch):
    monkeypatch.delattr(OpenCLDevice, "source")
    x, expected = hard_inputs(32, EDGE_PRIMES[-1])
    with DevicePool([OpenCLDevice(binary=device.binary)]):
        assert np.array_equal(lattice.ntt(x, EDGE_PRIMES[-1]), expected)


def test_a_wrong_binary_or_device_is_refused(device, monkeypatch):
    assert opencl_program.version() in OpenCLDevice.source()
    with pytest.raises(lattice.DeviceError, match="could not load the program"):
        OpenCLDevice(binary=b"not a program" * 100)
    for settings in {"binary": "board.aocx"}, {"binary": b""}, {"device": 0}:
        with pytest.raises(tc.InputError, match=next(iter(settings))):
            OpenCLDevice(**settings)
    monkeypatch.setattr(opencl_program, "version", lambda: "later")
    with pytest.raises(lattice.DeviceError, match="rebuild it"):
        OpenCLDevice(binary=device.binary)


def test_devices_are_listed(cl, device, monkeypatch):
    first = cl.get_platforms()[0]
    monkeypatch.setattr(cl, "get_platforms", lambda: [first])
    assert lattice.opencl_devices()[0].name == device.name
    monkeypatch.setattr(cl, "get_platforms", list)
    assert lattice.opencl_devices() == []
    with pytest.raises(lattice.DeviceError, match="no OpenCL device"):
        OpenCLDevice()


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyopencl", None)
    with pytest.raises(lattice.DeviceError, match=r"\[opencl\]"):
        OpenCLDevice()
