"""What the routines of a quantised matrix product share, written once for every `Dot`."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from tercet.kernels.dots import Dot
from tercet.kernels.public.scaling import scaler
from tercet.native.processor import Processor
from tercet.native.routine import Routine, Word

OPERANDS = 6  # Left, right, bias, mantissa, exponent and result, all dense.
_TAIL = 512  # Bytes: more than any one load takes.
RESERVED = 4 * _TAIL  # Bytes at the start of the scratch memory.


class Form(NamedTuple):
    dot: Dot
    itemsize: int
    result_itemsize: int


class _Operand:
    """A dense array of which whole vectors can be loaded from any element on.

    Near its end, loads are pointed at a copy that has room after it.
    """

    def __init__(self, code: Routine, slot: int, size: Word, itemsize: int) -> None:
        self.code, self.itemsize, self.start = code, itemsize, code.pointer(slot)
        kept, tail = size.at_most(_TAIL // itemsize), code.at(code.scratch, slot, 2 * _TAIL)
        self.safe = size - kept
        code.copy(tail, code.at(self.start, self.safe, itemsize), kept * itemsize)
        self.copy = code.at(tail, self.safe * -1, itemsize)

    def load(self, index: Word, count: int) -> str:
        code = self.code
        is_safe = code.do(f"icmp ult i64 {index}, {self.safe}")
        start = code.do(f"select i1 {is_safe}, ptr {self.start}, ptr {self.copy}")
        address = code.at(start, index, self.itemsize)
        return code.do(f"load <{count} x i{8 * self.itemsize}>, ptr {address}, align 1")


class ProductSteps:
    """Terms past the end are zero on the left."""

    def __init__(self, processor: Processor, form: Form) -> None:
        self.code = code = Routine(processor, form.dot.lanes)
        self.dot, self.itemsize, self.result_itemsize = form
        self.item, self.terms = f"i{8 * self.itemsize}", self.dot.lanes * self.dot.group
        self.rows, self.length, self.columns, *self.steps = code.words(OPERANDS, 5)
        self.left = _Operand(code, 0, self.rows * self.length, self.itemsize)
        self.right = _Operand(code, 1, self.length * self.columns, self.itemsize)
        self.scratch = code.at(code.scratch, RESERVED, 1)

    def factors(self, items: str, is_right: bool) -> str:
        """A vector of elements in the form that the instruction takes."""
        dot = self.dot
        if dot.element != self.item:
            return self.code.do(f"sext <{self.terms} x {self.item}> {items} to {dot.factors}")
        if is_right and dot.offset:
            return self.code.do(f"xor {dot.factors} {items}, splat (i8 {-dot.offset})")
        return items

    def along_left(
        self,
        row: Word,
        span: tuple[Word | int, Word],
        step: Callable[[Word, str, list[str]], list[str]],
        count: int = 0,
    ) -> list[str]:
        """Call `step(term, factors, sums)` for each vector of a row, carrying `count` sums."""
        code, (start, stop), sums = self.code, span, ["zeroinitializer"] * count
        first, whole = row * self.length, stop - ((stop - start) & self.terms - 1)
        for is_last, (begin, end) in enumerate([(start, whole), (whole, stop)]):
            with code.loop(begin, end, self.terms, sums, self.dot.sums) as terms:
                items = self.left.load(first + terms.index, self.terms)
                if is_last:
                    live = code.scalar(f"shl i64 1, {stop - whole}") - 1
                    if self.terms < 64:
                        live = code.scalar(f"trunc i64 {live} to i{self.terms}")
                    mask = code.do(f"bitcast i{self.terms} {live} to <{self.terms} x i1>")
                    kind = f"<{self.terms} x {self.item}>"
                    items = code.do(
                        f"select <{self.terms} x i1> {mask}, {kind} {items}, {kind} zeroinitializer"
                    )
                terms.carried = step(terms.index, self.factors(items, False), terms.carried)
            sums = terms.carried
        return sums

    def row_sums(self, row: Word, rights: Sequence[Callable[[Word], str]]) -> list[str]:
        """The dot products of a row with columns, each a function from a term to its items."""
        code, dot = self.code, self.dot

        def step(term: Word, left: str, sums: list[str]) -> list[str]:
            return [
                dot.accumulate(code, total, left, self.factors(right(term), True))
                for total, right in zip(sums, rights, strict=True)
            ]

        return [
            code.do(f"call i32 @llvm.vector.reduce.add.v{dot.lanes}i32({dot.sums} {total})")
            for total in self.along_left(row, (0, self.length), step, len(rights))
        ]

    def _of_row(self, slot: int, row: Word) -> str:
        address = self.code.at(self.code.pointer(slot), row * self.steps[slot > 2], 4)
        return self.code.do(f"load i32, ptr {address}, align 1")

    def bias(self, row: Word) -> str:
        """What each sum of a row starts from."""
        bias = self._of_row(2, row)
        if not self.dot.offset:
            return bias
        # The offset adds as much to any column as to one of zeros.
        (excess,) = self.row_sums(row, [lambda _: "zeroinitializer"])
        return self.code.do(f"sub i32 {bias}, {excess}")

    def finisher(self, row: Word, lanes: int) -> Callable[[str], str]:
        """From a vector of a row's sums to its results."""
        if self.result_itemsize == 4:
            return lambda sums: sums
        multiplier = self._of_row(3, row), self._of_row(4, row)
        return scaler(self.code, *multiplier, lanes, 8 * self.result_itemsize)

    def store(self, address: str, results: str, lanes: int) -> None:
        kind = f"<{lanes} x i{8 * self.result_itemsize}>"
        self.code.effect(f"store {kind} {results}, ptr {address}, align 1")

    def result_at(self, row: Word, column: Word | int) -> str:
        return self.code.at(self.code.pointer(5), row * self.columns + column, self.result_itemsize)
