"""The processor that code is generated for."""

import functools
import os
from dataclasses import dataclass

import numpy as np

from tercet.ir.errors import InputError


@dataclass(frozen=True)
class Processor:
    triple: str
    name: str
    features: frozenset[str]
    absent: frozenset[str] = frozenset()  # A hypervisor may hide features that the name implies.

    @property
    def feature_text(self) -> str:
        """As LLVM takes it. Absences come first, since each also removes what builds on it."""
        signed = [f"-{x}" for x in sorted(self.absent)] + [f"+{x}" for x in sorted(self.features)]
        return ",".join(signed)

    @property
    def aes(self) -> str:
        """Which instructions compute the random streams. The streams are the same on all."""
        if "aes" not in self.features:
            return "openssl"
        if not self.triple.startswith("x86"):
            return "arm"
        if {"vaes", "avx2"} <= self.features:
            return "vaes512" if "avx512f" in self.features else "vaes256"
        return "aesni"

    @property
    def vector_registers(self) -> int:
        """How many vectors of eight 64-bit lanes the register file holds."""
        return 32 if "avx512f" in self.features else 8

    @property
    def vector_bytes(self) -> int:
        """How much a clear loop takes at a time: two registers, so that their latencies overlap."""
        return 128 if "avx512f" in self.features else 64

    @property
    def abilities(self) -> frozenset[str]:
        """Holds "fma" if it fuses a product with a sum, and "half" if it converts that type."""
        names = {"fma": "fma", "half": "f16c"}
        is_arm = not self.triple.startswith("x86")
        return frozenset(name for name, x in names.items() if is_arm or x in self.features)

    def without(self, *prefixes: str) -> Processor:
        """This processor with the features that start with any of the prefixes switched off."""
        kept = frozenset(name for name in self.features if not name.startswith(prefixes))
        if kept == self.features:
            return self
        if not self.triple.startswith("x86"):
            return Processor(self.triple, "generic", kept & {"aes", "neon", "dotprod"})
        # LLVM switches on whatever a feature implies, so only features that imply none of the
        # missing ones may stay.
        ladder = ["sse4.2", "avx", "avx2", "avx512f", "avx512dq", "avx512bw", "avx512vl"]
        steps = next((k for k, name in enumerate(ladder) if name not in kept), len(ladder))
        extras = {"aes"} | ({"fma", "f16c", "bmi2", "avxvnni"} if steps > 2 else set())
        extras |= {"vaes"} if steps > 2 and "aes" in kept else set()
        extras |= {"avx512ifma", "avx512vbmi", "avx512vnni"} if steps == len(ladder) else set()
        return Processor(self.triple, "x86-64", frozenset(ladder[:steps]) | (extras & kept))


@functools.cache
def _detected() -> Processor:
    import llvmlite.binding as llvm

    triple = llvm.get_process_triple()
    if not triple.startswith(("x86_64", "aarch64", "arm64")):
        raise InputError(f"Tercet runs on x86-64 and AArch64, not on {triple}")
    try:
        listed = dict(llvm.get_host_cpu_features())
    except RuntimeError:  # LLVM cannot list them on every system.
        listed = {}
    if listed.get("crypto") or triple.startswith(("arm64-apple", "aarch64-apple")):
        listed["aes"] = True  # Every Apple processor has it.
    if not triple.startswith("x86"):  # LLVM's list for Arm is partial, and NumPy has asked too.
        found = np.show_config("dicts")["SIMD Extensions"]
        listed["dotprod"] = "ASIMDDP" in (*found.get("baseline", ()), *found.get("found", ()))
    features = frozenset(name for name, on in listed.items() if on)
    return Processor(triple, llvm.get_host_cpu_name(), features, frozenset(listed) - features)


def this_processor() -> Processor:
    """The host, less the features named in TERCET_WITHOUT, such as "avx512,vaes"."""
    return _detected().without(*os.environ.get("TERCET_WITHOUT", "").replace(",", " ").split())
