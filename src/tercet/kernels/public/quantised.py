"""Choose the native routine for a quantised matrix product, and cut its work into units."""

from collections.abc import Callable

from tercet.kernels.dots import best_dot
from tercet.kernels.public.product_blocks import (
    BLOCK_COLUMNS,
    BLOCK_ROWS,
    THIN_COLUMNS,
    render_blocks,
)
from tercet.kernels.public.product_steps import Form, ProductSteps
from tercet.native import jit
from tercet.native.processor import Processor
from tercet.native.routine import Word
from tercet.native.threads import Native, shared_pool

_FEW_COLUMNS = 8


def reads_columns(shape: tuple[int, int, int]) -> bool:
    """Whether the routine takes the right operand transposed, since its rows would be too short."""
    return shape[2] <= _FEW_COLUMNS and shape[1] >= 32


def product(
    processor: Processor,
    shape: tuple[int, int, int],
    itemsize: int,
    result_itemsize: int,
    steps: tuple[int, int],
) -> Native:
    """`steps` are those of the bias and the multiplier from row to row: 0 or 1."""
    rows, length, columns = shape
    dot = best_dot(processor, itemsize)
    form, scalars = Form(dot, itemsize, result_itemsize), [*shape, *steps]
    cost = (rows + 2) * length * (columns + 2) / (6 * dot.lanes * dot.group)
    if reads_columns(shape):
        address = jit.address_of(_render_rows, processor, form, columns)
        return Native(address, scalars, rows, cost, uses_scratch=True)
    tile_rows, tiles = _cut(rows, dot.tile[0], 1, 1)
    tile, is_thin = (tile_rows, 4 if rows <= 2 else dot.tile[1]), tiles == 1
    threads = shared_pool().threads if cost > 20_000 else 1
    panel = tile[1] * dot.lanes
    # Cutting the rows repeats the packing of the right, which costs more than that of the left.
    parts = min(threads, -(-columns // (4 * panel)))
    breadth, across = _cut(columns, THIN_COLUMNS if is_thin else BLOCK_COLUMNS, panel, parts)
    parts = 1 if across % threads == 0 or across > 4 * threads else threads
    height, down = _cut(rows, BLOCK_ROWS, tile[0], parts)
    address = jit.address_of(render_blocks, processor, form, tile, is_thin)
    return Native(address, [*scalars, height, breadth, across], down * across, cost, True)


def _cut(length: int, most: int, multiple: int, parts: int) -> tuple[int, int]:
    """The size and number of even pieces, in a multiple of `parts` if that can be."""
    count = -(-length // (most * parts)) * parts
    size = -(-length // (count * multiple)) * multiple
    return size, -(-length // size)


def _render_rows(processor: Processor, form: Form, columns: int) -> str:
    """For a few columns, given as rows. A unit of work is a row, and vectors run along it."""
    product = ProductSteps(processor, form)
    code = product.code

    def column(k: int) -> Callable[[Word], str]:
        return lambda term: product.right.load(product.length * k + term, product.terms)

    with code.loop(code.begin, code.end) as rows:
        sums, kind = "zeroinitializer", f"<{_FEW_COLUMNS} x i{8 * form.result_itemsize}>"
        for k, total in enumerate(product.row_sums(rows.index, list(map(column, range(columns))))):
            sums = code.do(f"insertelement <{_FEW_COLUMNS} x i32> {sums}, i32 {total}, i32 {k}")
        biases = code.splat(product.bias(rows.index), "i32", _FEW_COLUMNS)
        sums = code.do(f"add <{_FEW_COLUMNS} x i32> {sums}, {biases}")
        results = product.finisher(rows.index, _FEW_COLUMNS)(sums)
        results = code.shuffle(kind, results, "poison", range(columns))
        product.store(product.result_at(rows.index, 0), results, columns)
    return code.text()
