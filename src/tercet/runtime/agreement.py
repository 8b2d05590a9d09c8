"""The set-up of a networked run: shapes, then the program's digest and fresh keys.

Messages are JSON. What a peer sends is only ever compared, or checked and read as numbers.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tercet.expr.aes import KEY_BYTES
from tercet.ir.errors import PeerError
from tercet.runtime.forms import AnyForm, read_form
from tercet.runtime.network import Links
from tercet.runtime.network.frames import printable, rubbish
from tercet.vm.bytecode import KeyName

_PROTOCOL = 1


class MismatchError(PeerError):
    """The parties would not run the same program on the same inputs."""


@dataclass(frozen=True)
class Offer:
    """What a party says of one of its inputs."""

    form: AnyForm
    owners: tuple[str, ...]
    mark: str  # Several owners must hold the same value, or parts of the same one.


class Agreement:
    """One party's side. `job` describes what it means to run, in words that can be compared."""

    def __init__(
        self, links: Links, name: str, job: Mapping[str, str], offers: Mapping[str, Offer]
    ) -> None:
        self.links, self.name, self.job, self.offers = links, name, job, offers
        self._nonces = {name: os.urandom(16).hex()}
        self._jobs: dict[str, Mapping[str, str]] = {}
        self._heard = {name: {input_name: (x.form, x.mark) for input_name, x in offers.items()}}
        self.keys: dict[KeyName, bytes] = {}

    def greet(self, peers: Sequence[str]) -> None:
        """Tell these peers the job and the forms of this party's inputs, and hear theirs."""
        self.links.connect(peers)
        greetings = {
            peer: {
                "protocol": _PROTOCOL,
                "nonce": self._nonces[self.name],
                "job": self.job,
                "inputs": {
                    name: [x.form.to_json(), x.mark if peer in x.owners else ""]
                    for name, x in self.offers.items()
                },
            }
            for peer in peers
        }
        for peer, greeting in self._swap(greetings).items():
            match greeting:
                case {"protocol": int(protocol)} if protocol != _PROTOCOL:
                    raise MismatchError(
                        f"{peer} runs a version of Tercet that cannot work with this one"
                    )
                case {"nonce": str(nonce), "job": dict(job), "inputs": dict(inputs)}:
                    self._nonces[peer], self._jobs[peer] = nonce, job
                    self._heard[peer] = {name: _read_offer(peer, x) for name, x in inputs.items()}
                case _:
                    raise _rubbish(peer)

    def form_of(self, name: str, owners: Sequence[str]) -> AnyForm:
        """The form that all owners of an input give it."""
        for owner in owners:
            if name not in self._heard[owner]:
                raise self._mismatch(owner, f"{owner} does not give the input {name!r}")
        (form, mark), *others = (self._heard[owner][name] for owner in owners)
        for owner, other in zip(owners[1:], others, strict=True):
            if other != (form, mark):
                is_kept = getattr(form, "encoding", None)
                cause = "parts that different runs kept" if is_kept else "different values"
                raise MismatchError(f"{owners[0]} and {owner} give {cause} for the input {name!r}")
        return form

    def confirm(self, peers: Sequence[str], digest: str, keys: Iterable[KeyName]) -> None:
        """Compare digests. The first holder of each key draws it, and gives it to the others."""
        own = [key for key in keys if self.name in key.holders]
        for key in own:
            if min(key.holders) == self.name and key not in self.keys:
                self.keys[key] = os.urandom(KEY_BYTES)

        def dealt(giver: str, taker: str) -> list[KeyName]:
            return [key for key in own if min(key.holders) == giver and taker in key.holders]

        messages = {
            peer: [digest, [self.keys[key].hex() for key in dealt(self.name, peer)]]
            for peer in peers
        }
        replies = self._swap(messages)
        for peer, reply in replies.items():
            match reply:
                case [str(other), list()] if other != digest:
                    raise self._mismatch(peer, "the code of the job, or a constant that it uses")
                case [str(), list(texts)] if len(texts) == len(expected := dealt(peer, self.name)):
                    self.keys.update(
                        zip(expected, (_read_key(peer, x) for x in texts), strict=True)
                    )
                case _:
                    raise _rubbish(peer)

    def forget_keys(self) -> None:
        """Before each program: their counters all start at zero, so they must not share a key."""
        self.keys = {}

    def identity(self, parties: Sequence[str]) -> str:
        """Of this run: these parties all compute the same, and no other run has it."""
        return hashlib.sha256(
            json.dumps([self._nonces[name] for name in parties]).encode()
        ).hexdigest()[:32]

    def _swap(self, messages: Mapping[str, Any]) -> dict[str, Any]:
        replies = {}
        for peer, data in self.links.swap(
            {peer: json.dumps(x).encode() for peer, x in messages.items()}
        ).items():
            try:
                replies[peer] = json.loads(data)
            except ValueError, RecursionError:
                raise _rubbish(peer) from None
        return replies

    def _mismatch(self, peer: str, otherwise: str) -> MismatchError:
        theirs = self._jobs[peer]
        differences = [
            f"{printable(item)} is {self.job.get(item, 'missing')} here "
            f"and {printable(theirs.get(item, 'missing'))} there"
            for item in dict.fromkeys([*self.job, *theirs])
            if self.job.get(item) != theirs.get(item)
        ]
        detail = "; ".join(differences[:8]) or otherwise
        return MismatchError(
            f"{self.name} and {peer} would run different programs, so no data moved. "
            f"What differs: {detail}"
        )


def _rubbish(peer: str) -> PeerError:
    return rubbish(peer, "a set-up message that makes no sense")


def _read_offer(peer: str, data: Any) -> tuple[AnyForm, str]:
    try:
        form, mark = data
        return read_form(form), mark
    except ValueError, TypeError:
        raise _rubbish(peer) from None


def _read_key(peer: str, text: Any) -> bytes:
    try:
        key = bytes.fromhex(text)
    except ValueError, TypeError:
        key = b""
    if len(key) != KEY_BYTES:
        raise _rubbish(peer)
    return key
