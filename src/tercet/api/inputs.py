"""Who owns a parameter, and the values that are given for it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tercet.api.bundles import FROM_OUTLINE, Bound, Bundle, as_bundle
from tercet.frontend.privacy import checked_bound
from tercet.ir import nests
from tercet.ir.arrays import plain_array
from tercet.ir.errors import InputError, TraceError
from tercet.ir.placements import Encrypted, Host, Placement, Replicated
from tercet.ir.types import Array
from tercet.protocols.keeping import part_name
from tercet.runtime.forms import AnyForm, BundleForm, Form
from tercet.runtime.kept import Kept


@dataclass(frozen=True)
class Input:
    """A private parameter. `bound` is public: the largest magnitude that its values may have.

    The bound of a table may be a dict, by column.
    With a replicated placement as its owner, it takes a secret that an earlier run kept.
    """

    owner: Placement
    bound: Bound = None

    def __post_init__(self) -> None:
        if not isinstance(self.owner, Placement) or isinstance(self.owner, Encrypted):
            raise TraceError(f"an input's owner is a host from tc.hosts(...), not {self.owner!r}")
        if self.bound is not None:
            if isinstance(self.owner, Replicated):
                raise TraceError("a kept secret brings its own bounds; tighten them with tc.narrow")
            bound = dict(self.bound) if isinstance(self.bound, Mapping) else self.bound
            object.__setattr__(self, "bound", nests.transform(checked_bound, bound))


class MatrixInput(Input):
    """An input for which a file of columns gives a matrix, even if it has only one."""


class Given(NamedTuple):
    form: AnyForm
    arrays: dict[str, Array]  # By the names that the bytecode has for them.
    identity: str = ""  # Of a kept secret.
    bundle: Bundle | None = None


def given(name: str, declared: Input, value: Any, parties: Sequence[str]) -> Given:
    """Check a value. Of a kept secret, these parties' parts are needed; a sample may stand in."""
    if (bundle := as_bundle(value)) is not None:
        return _of_bundle(name, declared, bundle, bool(parties))
    pieces = list(value) if isinstance(value, list | tuple) else [value]
    is_kept = bool(pieces) and all(isinstance(piece, Kept) for piece in pieces)
    if not (is_kept and isinstance(declared.owner, Replicated)):
        array = as_array(name, value)
        return Given(Form(array.dtype, array.shape), {name: array})
    kept = Kept.joined(pieces)
    if set(kept.parties) != set(declared.owner.names):
        raise InputError(
            f"the input {name!r} was kept by {', '.join(kept.parties)}, but is declared at "
            f"{', '.join(declared.owner.names)}"
        )
    if missing := [
        party for party in kept.parties if party in parties and party not in kept.owners
    ]:
        raise InputError(
            f"the input {name!r} is the part of {kept.owners[0]}; "
            f"that of {' and '.join(missing)} is needed"
        )
    return Given(kept.form, {part_name(name, at): x for at, x in kept.parts.items()}, kept.identity)


def _of_bundle(name: str, declared: Input, bundle: Bundle, runs: bool) -> Given:
    if not isinstance(declared.owner, Host):
        raise InputError(
            f"the input {name!r} is a {bundle.kind}, which needs one host as its owner"
        )
    if bundle.is_stand_in and runs:
        raise InputError(
            f"the input {name!r} is only the outline of a {bundle.kind}, with no values"
        )
    arrays = {part: as_array(name_of(name, part), x) for part, x in bundle.arrays().items()}
    parts = tuple((part, Form(x.dtype, x.shape)) for part, x in arrays.items())
    named = {name_of(name, part): x for part, x in arrays.items()}
    return Given(BundleForm(bundle.kind, bundle.outline(), parts), named, bundle=bundle)


def tracing_bundle(name: str, form: BundleForm, value: Any) -> Bundle:
    """This party's own bundle or stand-in, or else one from its owner's outline."""
    if isinstance(value, Bundle):
        if (value.kind, value.outline()) != (form.kind, form.outline):
            raise InputError(f"the {value.kind} given for {name!r} is not the one of its owner")
        return value
    if form.kind not in FROM_OUTLINE:
        raise InputError(f"every party gives the input {name!r}: those but its owner, its skeleton")
    try:
        return FROM_OUTLINE[form.kind](form.outline)
    except ValueError:
        raise InputError(f"the owner of the input {name!r} describes it wrongly") from None


def name_of(name: str, part: str) -> str:
    return f"{name}[{part}]"


def as_array(name: str, value: Any) -> Array:
    array = plain_array(value, f"the input {name!r}")
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(
            f"the input {name!r} must hold booleans, integers or floats of up to 64 bits, "
            f"not {'None' if value is None else array.dtype}"
        )
    return array.astype(array.dtype.newbyteorder("="), copy=False)
