"""Give every draw its own stretch of the AES counter, as if all loops and calls were unrolled."""

from tercet.expr.loop import blocks_used
from tercet.expr.wide import limb_count
from tercet.ir.graph import Graph, Node


class Nonces:
    """Offsets count from the start of one pass through the node's own graph."""

    def __init__(self, program: Graph) -> None:
        self.offsets: dict[Node, int] = {}
        self.spans: dict[Graph, int] = {}
        for graph in program.graphs():
            end = 0
            guards: dict[int, int] = {}
            for node in graph.nodes:
                if node.op == "digest" and node.params[1] in guards:
                    self.offsets[node] = guards[node.params[1]]  # Both digests of a guard agree.
                    continue
                if node.op == "digest":
                    guards[node.params[1]] = end
                    used = blocks_used(node.size, True)
                elif node.op == "draw":
                    used = blocks_used(node.size, False) * limb_count(node.width)
                elif node.op in ("loop", "call"):
                    used = self.spans[node.body] * node.params[1]
                else:
                    continue
                self.offsets[node], end = end, end + used
            self.spans[graph] = end

    def of_limb(self, node: Node, limb: int) -> int:
        return self.offsets[node] + limb * blocks_used(node.size, False)
