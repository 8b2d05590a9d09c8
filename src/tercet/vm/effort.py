"""Choose the fused loops that are worth compiling. The others run step by step."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from tercet.expr.items import Recipe
from tercet.kernels.elementwise import Elementwise
from tercet.vm.bytecode import Apply, Block, Program, Run

# In nanoseconds for each op of a loop: what compiling it saves in one run, and what that costs.
LEAST_SAVING, SURE_SAVING, _COST = 150, 200_000, 800_000
_DOUBTFUL_OPS = 800  # How much is compiled of the loops between the two savings, the best first.

_runs_once = ContextVar("runs_once", default=False)


@contextmanager
def for_one_run() -> Iterator[None]:
    """Programs that are bound in this block will not run again, so compiling must pay at once."""
    token = _runs_once.set(True)
    try:
        yield
    finally:
        _runs_once.reset(token)


def worth_compiling(program: Program) -> set[Recipe]:
    savings = Counter[Recipe]()
    for recipe, count, times in _loops(program.main, 1):
        savings[recipe] += times * (5 + count // 10)
    chosen, spent, least = set(), 0, _COST if _runs_once.get() else LEAST_SAVING
    for recipe, saving in savings.most_common():
        spent += len(recipe.items) * (saving < SURE_SAVING)
        if saving < least or spent > _DOUBTFUL_OPS:
            break
        chosen.add(recipe)
    return chosen


def _loops(block: Block, times: int) -> list[tuple[Recipe, int, int]]:
    found, passes = [], Counter[Block]()
    for step in block.instructions:
        if isinstance(step, Run):
            passes[step.block] += step.passes
        elif isinstance(step, Apply) and isinstance(step.kernel, Elementwise):
            found.append((step.kernel.recipe, step.kernel.count, times))
    return found + [x for inner, count in passes.items() for x in _loops(inner, times * count)]
