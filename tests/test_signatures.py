"""Notebooks and documentation tools can show the signature of every public function."""

import importlib
import inspect

import pytest

PACKAGES = ["", ".expr", ".kernels", ".lattice", ".ml", ".moose", ".onnx", ".worker"]


@pytest.mark.parametrize("name", [f"tercet{suffix}" for suffix in PACKAGES])
def test_no_signature_needs_a_name_that_only_a_type_checker_imports(name):
    package = importlib.import_module(name)
    public = [getattr(package, each) for each in dir(package) if not each.startswith("_")]
    members = [x for kind in filter(inspect.isclass, public) for _, x in inspect.getmembers(kind)]
    functions = list(filter(inspect.isfunction, [*public, *members]))
    assert functions
    for function in functions:
        assert str(inspect.signature(function)).startswith("(")
