"""Run a kernel's tuned form in fenced memory, beside its NumPy reference."""

import ctypes
import itertools
import mmap
from unittest import mock

import numpy as np
import pytest

from tercet.expr import mapping
from tercet.kernels.base import READ_SLACK, WRITE_SLACK
from tercet.kernels.elementwise import Elementwise
from tercet.native.processor import this_processor
from tercet.native.threads import SCRATCH, Native

HOST = this_processor()
_VARIANTS = {HOST: "native"}
for _feature in ("avx512vbmi", "avx512ifma"), ("avx512",), ("avx2",):
    _VARIANTS.setdefault(HOST.without(*_feature), f"without-{_feature[0]}")
each_processor = pytest.mark.parametrize("processor", _VARIANTS, ids=_VARIANTS.values())

_protect = ctypes.CDLL(None).mprotect
_protect.argtypes = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int
_RUBBISH = 0xA5


class Fenced:
    """Bytes among rubbish. To touch memory more than `slack` past them is a segmentation fault."""

    def __init__(self, data, slack=READ_SLACK):
        size = -(-(len(data) + slack + 64) // mmap.PAGESIZE) * mmap.PAGESIZE
        pages = np.frombuffer(mmap.mmap(-1, size + mmap.PAGESIZE), np.uint8)
        assert _protect(pages.ctypes.data + size, mmap.PAGESIZE, 0) == 0
        self._all, self._start = pages[:size], size - slack - len(data)
        self._all[:] = _RUBBISH
        self.data = self._all[self._start : size - slack]
        self.data[:] = data
        self.address = pages.ctypes.data + self._start

    def is_clean_beyond(self, spill):
        around = self._all[: self._start], self._all[self._start + len(self.data) + spill :]
        return all((part == _RUBBISH).all() for part in around)


_scratch = Fenced(np.full(SCRATCH, _RUBBISH, np.uint8), 0)


def call(native, addresses, begin, end):
    scalars = (x % 2**64 for x in native.scalars)
    words = np.array([len(addresses), *addresses, *scalars], np.uint64)[1:]
    routine = ctypes.CFUNCTYPE(None, *[ctypes.c_uint64] * 4)(native.address)
    routine(words.ctypes.data, begin, end, _scratch.address if native.uses_scratch else 0)


def as_bytes(array):
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def random_operands(kernel, seed=0):
    random = np.random.default_rng(seed)
    return [random.integers(0, 256, x.length * x.itemsize, np.uint8) for x in kernel.extents]


def maximal_operands(kernel):
    return [np.full(x.length * x.itemsize, 255, np.uint8) for x in kernel.extents]


def run_reference(kernel, operands):
    operands = [as_bytes(data).copy() for data in operands]
    kernel.reference(operands)
    return operands


def run_tuned(kernel, processor, operands, pieces=1, spill=0, **options):
    """Later pieces run first, so that one which writes into its successor is found out."""
    fenced = [Fenced(as_bytes(data)) for data in operands]
    form = kernel.tuned(processor, **options)
    if isinstance(form, Native):
        cuts = sorted({form.units * k // pieces for k in range(pieces + 1)})
        for begin, end in reversed(list(itertools.pairwise(cuts))):
            call(form, [x.address for x in fenced], begin, end)
    else:
        form([x.data for x in fenced])
    assert spill <= WRITE_SLACK
    for memory, extent in zip(fenced, kernel.extents, strict=True):
        assert memory.is_clean_beyond(spill if extent.is_written else 0)
    return [x.data for x in fenced]


def assert_matches_reference(kernel, processor, operands=None, spill=0):
    """Only a fused loop may spill: the others fill parts of a storage, side by side."""
    for given in [operands] if operands else [random_operands(kernel), maximal_operands(kernel)]:
        expected = run_reference(kernel, given)
        has_steps = isinstance(kernel, Elementwise) and processor is HOST
        for pieces, options in (1, {}), (5, {}), *[(2, {"by_steps": True})] * has_steps:
            found = run_tuned(kernel, processor, given, pieces, spill, **options)
            for slot, pair in enumerate(zip(found, expected, strict=True)):
                assert np.array_equal(*pair), f"operand {slot} in {pieces} pieces of {kernel}"


def map_on(processor, *args, **keywords):
    """`expr.map`, with the code that another processor would get."""
    forgetful = {name: getattr(mapping, name).__wrapped__ for name in ("_plan", "_latest")}
    with mock.patch.multiple(mapping, this_processor=lambda: processor, **forgetful):
        return mapping.evaluate(*args, **keywords)
