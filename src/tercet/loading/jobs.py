"""Load the computation that `job.py:train` or `job.moose` names."""

import sys
from pathlib import Path
from types import ModuleType

from tercet.api.computation import Computation
from tercet.ir.errors import InputError


def split_reference(reference: str) -> tuple[Path, str]:
    """The file and the function's name, which is empty if it was left out."""
    file, colon, name = reference.rpartition(":")
    return (Path(file), name) if colon else (Path(reference), "")


def load_job(reference: str) -> Computation:
    path, name = split_reference(reference)
    if path.suffix.lower() == ".moose":
        return _load_moose(path, name)
    members = vars(_execute(path))
    found = members.get(name)
    if isinstance(found, Computation):
        return found
    if not name:
        problem = f"name a computation, as in {path}:FUNCTION"
    elif name in members:
        problem = f"{name!r} in {path} is not a computation: decorate it with @tc.computation"
    else:
        problem = f"{path} has no function {name!r}"
    choices = [key for key, member in members.items() if isinstance(member, Computation)]
    raise InputError(f"{problem}. Computations in this file: {', '.join(choices) or 'none'}")


def _load_moose(path: Path, name: str) -> Computation:
    from tercet.moose import MooseComputation  # Other jobs need not wait for this import.
    from tercet.moose.job import MooseJob

    if name:
        raise InputError(f"{path} holds one computation, so leave out :{name}")
    return MooseJob(MooseComputation.from_disk(path).logical, path.stem)


def _execute(path: Path) -> ModuleType:
    """Run the file as Python would, except that its `__main__` block stays out."""
    try:
        source = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the job {path}: {error.strerror or error}") from None
    if b"\0" in source:
        raise InputError(f"the job {path} is not a Python source file")
    module = ModuleType("__job__")
    module.__file__ = str(path.resolve())
    sys.modules[module.__name__] = module  # dataclasses look their module up
    sys.path.insert(0, str(path.resolve().parent))
    exec(compile(source, module.__file__, "exec", dont_inherit=True), vars(module))
    return module
