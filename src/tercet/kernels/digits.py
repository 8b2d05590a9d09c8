"""Ways to multiply ring elements with the multipliers that vector units have.

A scheme cuts each operand into digits of 64-bit lanes, adds products of digits into a few
accumulators without carrying, and combines those into limbs once, after up to 512 terms.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from tercet.expr import wide
from tercet.expr.tree import Expr
from tercet.native.processor import Processor
from tercet.native.routine import WORDS, Routine


@dataclass(frozen=True)
class Scheme:
    """Schoolbook multiplication of `digits` digits of `bits` bits, by the named instruction.

    `word` multiplies whole lanes. `ifma` gives the low or high 52 bits of a 52-bit product.
    `half` gives the whole product of two digits of under 32 bits.
    """

    multiplier: str
    bits: int
    digits: int

    @property
    def accumulators(self) -> int:
        return self.digits

    def cut(self, x: wide.Limbs, is_left: bool) -> list[Expr]:
        return [wide.extract(x, k * self.bits, self.bits)[0] for k in range(self.digits)]

    def accumulate(
        self, code: Routine, totals: Sequence[str], left: Sequence[str], right: Sequence[str]
    ) -> list[str]:
        totals = list(totals)
        for i, a in enumerate(left):
            for j, b in enumerate(right[: self.digits - i]):
                if self.multiplier != "ifma":
                    totals[i + j] = _multiply_add(code, totals[i + j], a, b, self.multiplier)
                    continue
                for k, half in enumerate("lh"[: self.digits - i - j], start=i + j):
                    args = ", ".join(f"{WORDS} {x}" for x in (totals[k], a, b))
                    totals[k] = code.do(
                        f"call {WORDS} @llvm.x86.avx512.vpmadd52{half}.uq.512({args})"
                    )
        return totals

    def combine(self, totals: Sequence[Expr], count: int) -> wide.Limbs:
        result: wide.Limbs = (totals[0],)
        for k, total in enumerate(totals[1:], start=1):
            result = wide.add(result, wide.shift_left((total,), k * self.bits, count), count)
        return result


class CrossedHalves(Scheme):
    """64 bits from two multiplies, where none is wider than 32 bits.

    One gives low x low. The other multiplies 32-bit lanes, against a copy of the right operand
    with its halves swapped, and so gives both cross terms.
    """

    @property
    def accumulators(self) -> int:
        return 2

    def cut(self, x: wide.Limbs, is_left: bool) -> list[Expr]:
        return [x[0]] if is_left else [x[0], (x[0] << 32) | (x[0] >> 32)]

    def accumulate(
        self, code: Routine, totals: Sequence[str], left: Sequence[str], right: Sequence[str]
    ) -> list[str]:
        halves = "<16 x i32>"
        total, a, b = (
            code.do(f"bitcast {WORDS} {x} to {halves}") for x in (totals[1], left[0], right[1])
        )
        crossed = code.do(f"add {halves} {total}, {code.do(f'mul {halves} {a}, {b}')}")
        low = _multiply_add(code, totals[0], left[0], right[0], "half")
        return [low, code.do(f"bitcast {halves} {crossed} to {WORDS}")]

    def combine(self, totals: Sequence[Expr], count: int) -> wide.Limbs:
        return (totals[0] + ((totals[1] + (totals[1] >> 32)) << 32),)


def _multiply_add(code: Routine, total: str, a: str, b: str, multiplier: str) -> str:
    if multiplier == "half":
        a, b = (code.do(f"and {WORDS} {x}, splat (i64 {2**32 - 1})") for x in (a, b))
    return code.do(f"add {WORDS} {total}, {code.do(f'mul {WORDS} {a}, {b}')}")


def best_scheme(processor: Processor, width: int) -> Scheme:
    if "avx512ifma" in processor.features and not 52 < width <= 64:
        return Scheme("ifma", 52, -(-width // 52))
    if width > 64:
        return Scheme("half", 26, -(-width // 26))
    if "avx512dq" in processor.features:
        return Scheme("word", 64, 1)
    return Scheme("half", 32, 1) if width <= 32 else CrossedHalves("half", 64, 1)
