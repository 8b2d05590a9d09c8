"""Choose the fused loops that are worth compiling. The others run step by step."""

from __future__ import annotations

from collections import Counter

from tercet.expr.loop import Code
from tercet.kernels.elementwise import Elementwise
from tercet.vm.bytecode import Apply, Block, Program, Run

# In nanoseconds for each step: what compiling saves in one run. It costs about 250,000, once.
LEAST_SAVING, SURE_SAVING = 150, 50_000
_DOUBTFUL_STEPS = 2_000  # How much is compiled of the loops between the two, the best first.


def worth_compiling(program: Program) -> set[Code]:
    savings = Counter[Code]()
    for code, count, times in _loops(program.main, 1):
        savings[code] += times * (5 + count // 10)
    chosen, spent = set(), 0
    for code, saving in savings.most_common():
        spent += len(code.steps) * (saving < SURE_SAVING)
        if saving < LEAST_SAVING or spent > _DOUBTFUL_STEPS:
            break
        chosen.add(code)
    return chosen


def _loops(block: Block, times: int) -> list[tuple[Code, int, int]]:
    found, passes = [], Counter[Block]()
    for step in block.instructions:
        if isinstance(step, Run):
            passes[step.block] += step.passes
        elif isinstance(step, Apply) and isinstance(step.kernel, Elementwise):
            found.append((step.kernel.code, step.kernel.count, times))
    return found + [x for inner, count in passes.items() for x in _loops(inner, times * count)]
