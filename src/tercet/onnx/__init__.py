"""Run ONNX models on values that no single party may see."""

from tercet.onnx.files import load
from tercet.onnx.model import Model

__all__ = ["Model", "load"]
