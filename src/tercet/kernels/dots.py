"""The instructions that add short dot products of narrow integers to 32-bit lanes.

They are all that differs between processors in a quantised matrix product. Each is exact modulo
2^32. That rules out x86's `pmaddubsw`, which saturates at 16 bits.
"""

from typing import NamedTuple

from tercet.native.processor import Processor
from tercet.native.routine import Routine


class Dot(NamedTuple):
    """Each of `lanes` sums gains the products of `group` neighbouring pairs of elements."""

    instruction: str
    lanes: int
    group: int
    tile: tuple[int, int]  # Rows and vectors of sums that leave a few registers free.

    @property
    def sums(self) -> str:
        return f"<{self.lanes} x i32>"

    @property
    def element(self) -> str:
        return f"i{32 // self.group}"

    @property
    def factors(self) -> str:
        return f"<{self.lanes * self.group} x {self.element}>"

    @property
    def offset(self) -> int:
        """What is added to each element on the right, for an instruction that takes it unsigned."""
        return 128 if self.instruction == "vpdpbusd" else 0

    def accumulate(self, code: Routine, sums: str, left: str, right: str) -> str:
        kind, bits, pair = (
            self.sums,
            32 * self.lanes,
            f"{self.factors} {right}, {self.factors} {left}",
        )
        if self.instruction == "vpdpbusd":
            return code.do(f"call {kind} @llvm.x86.avx512.vpdpbusd.{bits}({kind} {sums}, {pair})")
        if self.instruction == "sdot":
            return code.do(
                f"call {kind} @llvm.aarch64.neon.sdot.v4i32.v16i8({kind} {sums}, {pair})"
            )
        if self.instruction == "pmaddwd":
            name = {128: "sse2.pmadd.wd", 256: "avx2.pmadd.wd", 512: "avx512.pmaddw.d.512"}[bits]
            return code.do(f"add {kind} {sums}, {code.do(f'call {kind} @llvm.x86.{name}({pair})')}")
        count = self.lanes * self.group
        wide = f"<{count} x i32>"
        if self.group > 1:
            left, right = (code.do(f"sext {self.factors} {x} to {wide}") for x in (left, right))
        products = code.do(f"mul {wide} {left}, {right}")
        terms = [
            code.shuffle(wide, products, "poison", range(k, count, self.group))
            for k in range(self.group)
        ]
        for term in [*terms[1:], sums]:
            terms[0] = code.do(f"add {kind} {terms[0]}, {term}")
        return terms[0]


def best_dot(processor: Processor, itemsize: int) -> Dot:
    features, group = processor.features, min(2, 4 // itemsize)
    if not processor.triple.startswith("x86"):
        if itemsize == 1 and "dotprod" in features:
            return Dot("sdot", 4, 4, (6, 4))
        return Dot("multiply", 4, group, (4, 4))
    lanes = 16 if "avx512bw" in features else 8 if "avx2" in features else 4
    tile = (6, 4) if lanes == 16 else (6, 2)
    if itemsize == 1 and {16: "avx512vnni", 8: "avxvnni"}.get(lanes) in features:
        return Dot("vpdpbusd", lanes, 4, tile)
    return Dot("pmaddwd" if group == 2 else "multiply", lanes, group, tile)
