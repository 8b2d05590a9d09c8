"""What a traced function returned, with holes that the outputs of a run fill."""

import copy
import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from tercet.frontend.containers import Container
from tercet.frontend.privacy import Keeping
from tercet.frontend.tensor import Tensor
from tercet.frontend.trace import Trace
from tercet.ir import nests
from tercet.ir.calls import Hole
from tercet.ir.errors import TraceError
from tercet.ir.graph import Node
from tercet.ir.placements import Holders
from tercet.ir.types import Array
from tercet.runtime.forms import Form
from tercet.runtime.kept import Kept


@dataclass(frozen=True)
class _KeptResult:
    node: Node
    parts: dict[Holders, Hole]


@dataclass(frozen=True)
class _ContainerResult:
    parts: Any
    assemble: Callable[[Any], Any]


class Results:
    def __init__(self, trace: Trace, returned: Any) -> None:
        """Each tensor becomes a result of the trace's program."""
        self.trace = trace
        self._nest = nests.transform(self._output, returned, Container)

    def _output(self, leaf: Any) -> Any:
        if isinstance(leaf, Container):
            parts, assemble = leaf.returned()
            return _ContainerResult(nests.transform(self._output, parts), assemble)
        if isinstance(leaf, Keeping):
            return _KeptResult(
                leaf.value.node, {part.node.holders: self._output(part) for part in leaf.parts}
            )
        if not isinstance(leaf, Tensor):
            return leaf
        if leaf.node.is_secret:
            raise TraceError(
                "a secret cannot be returned; say who may see it, as in "
                f"`return tc.reveal(value, to={self.trace.on.names[0]})`",
                leaf.node.source,
            )
        self.trace.require_visible(leaf.node)
        self.trace.program.results.append(leaf.node)
        return Hole(len(self.trace.program.results) - 1)

    def filled(self, outputs: Mapping[int, Array], encodings: Mapping[Node, Any], run: str) -> Any:
        """In the function's own nesting, with None for those that are missing."""
        return self._filled(outputs, encodings, run, self._nest)

    def _filled(
        self, outputs: Mapping[int, Array], encodings: Mapping[Node, Any], run: str, part: Any
    ) -> Any:
        if isinstance(part, Hole):
            return outputs[part.position][()] if part.position in outputs else None
        if isinstance(part, _ContainerResult):
            return part.assemble(self._filled(outputs, encodings, run, part.parts))
        if isinstance(part, _KeptResult):
            return self._kept(part, outputs, encodings[part.node], run)
        if isinstance(part, dict | tuple | list | nests.Nest):
            return nests.transform(functools.partial(self._filled, outputs, encodings, run), part)
        return copy.copy(part)

    def _kept(
        self, result: _KeptResult, outputs: Mapping[int, Array], encoding: Any, run: str
    ) -> Kept | None:
        node, placement = result.node, self.trace.secure
        parts = {at: outputs[x.position] for at, x in result.parts.items() if x.position in outputs}
        if not (parts and placement):
            return None
        form = Form(node.dtype, node.shape, encoding)
        return Kept(f"{run}-{node.number}", placement.names, repr(placement.dtype), form, parts)
