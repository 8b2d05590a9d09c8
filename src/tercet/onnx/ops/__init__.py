"""ONNX's operators, each as a few NumPy calls."""

from tercet.onnx.ops import (  # noqa: F401
    classical,
    elementwise,
    layers,
    layout,
    quantised,
    reductions,
    trees,
    windows,
)
from tercet.onnx.ops.registry import OPS, require_order, require_supported

__all__ = ["OPS", "require_order", "require_supported"]
