"""A graph that still holds its values, as only its owner sees it."""

from dataclasses import dataclass

from tercet.ir.types import Array
from tercet.onnx.architecture import Port, Step


@dataclass
class Draft:
    opset: int
    inputs: list[Port]
    outputs: list[str]
    steps: list[Step]
    values: dict[str, Array]

    def __post_init__(self) -> None:
        self._makers = {name: step for step in self.steps for name in step.outputs if name}

    def maker(self, name: str) -> Step | None:
        return self._makers.get(name)

    def text_labels(self) -> list[str]:
        found = (step.settings.get("classlabels_strings") for step in self.steps)
        return next(([str(label) for label in x] for x in found if isinstance(x, list)), [])

    def constant(self, name: str) -> Array | None:
        """The value, if it is a constant, or a copy or cast of one."""
        while (step := self.maker(name)) and step.op in ("Identity", "Cast", "CastLike"):
            if step.op != "Identity" and not _is_whole(self.constant(step.inputs[0])):
                return None  # A cast might change it.
            name = step.inputs[0]
        return self.values.get(name)

    def without_dead_steps(self) -> list[Step]:
        needed, steps = set(self.outputs), []
        for step in reversed(self.steps):
            if not needed.isdisjoint(step.outputs):
                needed.update(step.operands)
                steps.append(step)
        return steps[::-1]


def _is_whole(value: Array | None) -> bool:
    return value is not None and value.dtype.kind in "iuf" and bool((value.round() == value).all())
