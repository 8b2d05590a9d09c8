"""Turn NAME=VALUE words into a computation's arguments."""

import ast
import os
import re
from collections.abc import Mapping
from inspect import Parameter, Signature
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from tercet.api.inputs import Input
from tercet.ir.errors import InputError
from tercet.loading.inputs import FILE_NAME, is_stand_in, load_input

Assignments = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="NAME=VALUE",
        help="An input is a file of up to 4 GiB: CSV, TSV, .parquet, .xlsx or .npy. "
        "Choose a sheet and columns as in book.xlsx@2024:id,age. "
        "A model is its .onnx file, and for all but its owner, its .skeleton file. "
        "A kept secret is its .kept file, or that name without .PARTY.kept. "
        "A public argument is such a file, a word, or a literal such as 50, 0.1, true or [1,2].",
        show_default=False,
    ),
]

_WORDS = {"true": True, "false": False, "inf": float("inf"), "-inf": float("-inf")}


class Arguments(NamedTuple):
    values: dict[str, Any]  # in the signature's order, with the defaults
    files: list[Path]


def parse_arguments(
    words: list[str], signature: Signature, inputs: Mapping[str, Input], party: str | None = None
) -> Arguments:
    """For one `party`, the inputs of others are left out, but for their models' skeletons."""
    parameters = {
        name: parameter
        for name, parameter in signature.parameters.items()
        if parameter.kind not in (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)
    }
    given = _split(words, parameters)
    for name, declared in inputs.items():
        if party and party not in declared.owner.names and not is_stand_in(given.get(name)):
            if name in given:
                owners = " and ".join(declared.owner.names)
                raise InputError(f"{name!r} is an input of {owners}; {party} gives only its own")
            del parameters[name]
    missing = [
        f"{name}={'FILE' if name in inputs else 'VALUE'}"
        for name, parameter in parameters.items()
        if name not in given and parameter.default is Parameter.empty
    ]
    if missing:
        raise InputError(f"missing arguments: {' '.join(missing)}")
    arguments = Arguments({}, [])
    for name, parameter in parameters.items():
        if name not in given:
            arguments.values[name] = parameter.default
        elif name in inputs or FILE_NAME.fullmatch(given[name]):
            # Not every shell expands a tilde after `=`.
            path = Path(os.path.expanduser(given[name]))
            arguments.values[name], files = load_input(path, inputs.get(name), party)
            arguments.files.extend(files)
        else:
            arguments.values[name] = _literal(name, given[name])
    return arguments


def parse_literals(words: list[str]) -> dict[str, Any]:
    """For a job that is installed elsewhere, so that neither its parameters nor files are known."""
    given = _split(words, None)
    for name, text in given.items():
        if FILE_NAME.fullmatch(text):
            raise InputError(f"{name}={text} names a file; each worker's operator chooses those")
    return {name: _literal(name, text) for name, text in given.items()}


def _split(words: list[str], parameters: dict[str, Parameter] | None) -> dict[str, str]:
    given: dict[str, str] = {}
    takes = ", ".join(parameters or ["no arguments"])
    known = "" if parameters is None else f". The computation takes: {takes}"
    for word in words:
        name, _, value = word.partition("=")
        if not name or not value:
            raise InputError(f"{word!r} is not of the form NAME=VALUE{known}")
        if parameters is not None and name not in parameters:
            raise InputError(f"unknown argument {name!r}{known}")
        if name in given:
            raise InputError(f"the argument {name!r} is given twice")
        given[name] = value
    return given


def _literal(name: str, text: str) -> Any:
    if text.lower() in _WORDS:
        return _WORDS[text.lower()]
    if text != "None" and re.fullmatch(r"[^\W\d][\w-]*", text):
        return text
    # Python would read the decimal comma in 0,5 as a tuple.
    if "," not in text or text[0] in "[({'\"":
        try:
            return ast.literal_eval(text)
        except SyntaxError, ValueError, TypeError:
            pass
    raise InputError(
        f"cannot read {name}={text}: write a number such as 50 or 0.5, a list such as [1,2], "
        "a word, text in quotes, or the name of a file such as x.csv"
    )
