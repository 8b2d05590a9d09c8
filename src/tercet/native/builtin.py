"""Routines as built-in Python functions. A call through ctypes would cost ten times as much."""

import ctypes
import functools
from collections.abc import Callable
from pathlib import Path
from string import Template
from typing import Any

from tercet.native import jit
from tercet.native.processor import Processor, this_processor

Builtin = Callable[[Any, Any, Any, Any], bool]
_FASTCALL = 0x80


class _Definition(ctypes.Structure):
    """PyMethodDef. Like all else that is used of Python here, it is part of the stable ABI."""

    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("documentation", ctypes.c_char_p),
    )


def builtin(address: int, *, is_test: bool = False) -> Builtin:
    """Other threads run during a call, unless it is a test: that may read objects, and answers."""
    signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, *[ctypes.py_object] * 2)
    make = signature(("PyCFunction_NewEx", ctypes.pythonapi))
    function: Builtin = make(_definition(is_test), address, None)
    return function


@functools.cache
def _definition(is_test: bool) -> int:
    definition = _Definition(
        b"routine", jit.address_of(_render, this_processor(), is_test), _FASTCALL
    )
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))  # It must outlive its functions.
    return ctypes.addressof(definition)


def _render(processor: Processor, is_test: bool) -> str:
    text = Template(Path(__file__).with_name("builtin.ll").read_text())
    return text.substitute(header=object.__basicsize__, is_test=int(is_test))
