"""Choose the kernel for each op of the host graph that is not element-wise."""

from collections.abc import Callable, Sequence

import numpy as np

from tercet.expr import packing
from tercet.ir.calls import NumpyCall
from tercet.ir.graph import Node
from tercet.ir.intervals import Interval, signed_bits
from tercet.ir.types import INT64, WIDEST
from tercet.ir.views import View
from tercet.kernels.base import Kernel
from tercet.kernels.clear import ClearCall
from tercet.kernels.copying import Copy
from tercet.kernels.indexing import Index, Permutation
from tercet.kernels.mapped import Mapped
from tercet.kernels.planes import Planes
from tercet.kernels.reductions import RunningSum, Sum
from tercet.kernels.residue_matmul import Layout, ResidueProduct, Residues
from tercet.kernels.ring_matmul import Matmul
from tercet.kernels.subset_sums import SubsetSums
from tercet.native.processor import this_processor
from tercet.vm.bytecode import Apply, Buffer

_DIFFER = NumpyCall.of("differ", lambda a, b: np.any(a != b), 2)


def flat(count: int) -> View:
    return View((count,), (1,))


def move(source: Buffer, target: Buffer) -> Apply:
    view = flat(target.length)
    return Apply(Copy(view, source.itemsize, view, target.itemsize), (source, target))


def instructions(
    node: Node, sources: Sequence[Buffer], target: Buffer, new: Callable[[int, int], Buffer]
) -> list[Apply]:
    """`new` gives a buffer for some items of a size."""
    if node.op == "matmul":
        left, right = (min(_signed_bits(arg), node.width) for arg in node.args)
        if (layout := Layout(node.params[0], (left, right))).is_worthwhile(
            this_processor(), node.width
        ):
            sides = [Residues(layout, side, x.itemsize) for side, x in enumerate(sources)]
            planes = [new(kernel.extents[1].length, 2) for kernel in sides]
            steps = list(map(Apply, sides, zip(sources, planes, strict=True), strict=True))
            return [*steps, Apply(ResidueProduct(layout, target.itemsize), (*planes, target))]
    if node.op == "concatenate":
        (outer,), start, steps = node.params, 0, []
        for source in (source for source in sources if source.length):
            place = View((outer, source.length // outer), (node.size // outer, 1), start)
            kernel = Copy(View.of(place.shape), source.itemsize, place, target.itemsize)
            steps.append(Apply(kernel, (source, target)))
            start += place.shape[1]
        return steps
    if node.op == "view":
        view, step, last = node.params
        moves = (step, 0) if sources[1:] else None
        kernel = Copy(view, sources[0].itemsize, View.of(view.shape), target.itemsize, moves, last)
        return [Apply(kernel, (sources[0], target, *sources[1:]))]
    return [Apply(_kernel(node, sources, target), (*sources, target))]


def _signed_bits(node: Node) -> int:
    """Few, for a host's own value or a public one."""
    if node.op in ("view", "index"):
        return _signed_bits(node.args[0])
    if node.op == "concatenate":
        return max(map(_signed_bits, node.args))
    if node.op == "constant" and not node.params[0]:
        return 1
    if node.op == "table":
        low, high = (limb.view(INT64) for limb in packing.unpack(node.params[0].array, 16))
        if np.array_equal(low >> 63, high):
            return signed_bits(Interval(int(low.min()), int(low.max())))
    return int(node.params[1]) + 1 if node.op == "encode" else WIDEST


def _kernel(node: Node, sources: Sequence[Buffer], target: Buffer) -> Kernel:
    sizes = [buffer.itemsize for buffer in (*sources, target)]
    types = tuple((x.dtype, x.shape) for x in (*node.args, node))
    match node.op:
        case "numpy" | "encrypt" | "evaluate" | "decrypt" | "tags" | "places":
            return ClearCall(node.params[0], types, node.source)
        case "map":
            tree, views = node.params
            return Mapped(tree, node.shape, views, tuple(x.dtype for x in node.args))
        case "differ":
            return ClearCall(_DIFFER, types, node.source)
        case "index" | "take":
            scatters = node.params == (True,)
            return Index(scatters, node.size, sources[0].length, (sizes[0], sizes[1], sizes[2]))
        case "sum":
            return Sum(node.params[0], (sizes[0], sizes[1]))
        case "running_sum":
            return RunningSum(node.params[0], (sizes[0], sizes[1]))
        case "matmul":
            return Matmul(node.params[0], node.width, (sizes[0], sizes[1], sizes[2]))
        case "planes":
            return Planes(sources[0].length, sizes[0], node.params[0])
        case "subset_sums":
            return SubsetSums(sources[0].length, sizes[0], node.args[1].shape[0], node.params[0])
        case "permutation":
            return Permutation(*node.params)
    raise AssertionError(f"no kernel for {node.op}")
