"""A graph as text. It names no file or line, so equal programs print alike on every machine."""

from tercet.ir.disclosures import Check
from tercet.ir.graph import Graph, Node


def text(program: Graph) -> str:
    graphs = {graph: f"@{number}" for number, graph in enumerate(program.graphs())}
    lines = []
    for graph, name in graphs.items():
        condition = f" while {graph.condition}" if graph.condition else ""
        lines.append(f"{name}{graph.parameters}{condition}:")
        lines += [f"  {_line(node, graphs)}" for node in graph.nodes]
        lines.append(f"  return {graph.results}")
    return "\n".join(lines)


def _line(node: Node, graphs: dict[Graph, str]) -> str:
    params = [
        graphs[x] if isinstance(x, Graph) else repr(x)
        for x in node.params
        if not isinstance(x, Check)
    ]
    kind = f"ring{node.width}" if node.is_ring else node.dtype.name
    holders = ",".join(sorted(node.holders)) or "secret"
    operands = ", ".join([*map(repr, node.args), *params])
    return f"{node} = {node.op}({operands}): {kind}{list(node.shape)} @{holders}"
