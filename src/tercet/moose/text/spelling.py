"""The words that the text has for types, placements and the characters of strings."""

import re

import numpy as np

from tercet.moose.computation import dtypes, placements, types

DTYPES = {x.name.strip("_").capitalize(): x for x in (*dtypes.NATIVE, dtypes.ring64)}
AES_DTYPE = dtypes.fixed(24, 40)
PLAIN_TYPES = {
    "AesKey": types.AesKeyType(),
    "AesTensor": types.AesTensorType(AES_DTYPE),
    "Bytes": types.BytesType(),
    "Float64": types.FloatType(),
    "Int64": types.IntType(),
    "HostShape": types.ShapeType(),
    "HostString": types.StringType(),
    "HostUnit": types.UnitType(),
    "Unknown": types.UnknownType(),
}
TENSORS = {
    f"Host{name}Tensor": np.dtype(name.lower().replace("bit", "bool"))
    for name in ("Bit", "Float32", "Float64", "Int32", "Int64", "Uint32", "Uint64")
}
GROUPS = {"Replicated": placements.ReplicatedPlacement, "Mirrored3": placements.MirroredPlacement}
ROLE = re.compile(r"\w[\w.-]*")  # Any other stands in quotes.
ESCAPES = {"n": "\n", "r": "\r", "t": "\t", "b": "\b", "f": "\f", "\\": "\\", '"': '"'}

OLD_NAMES = {"Unit": "HostUnit"} | dict.fromkeys(
    ["HostMean", "FixedpointMeanOp", "FloatingpointMeanOp", "RepFixedpointMean"], "Mean"
)
LOWERED_OPERATORS = frozenset(
    """AdtToRep BitCompose BitDecompose BitExtract Broadcast Demirror DeriveSeed Diag Equal
    EqualZero Fill FixedpointDecode FixedpointEncode Index Mirror Msb Neg Pow2 PrfKeyGen
    PrimDeriveSeed PrimPrfKeyGen Receive RepToAdt Reveal RingFixedpointArgmax RingFixedpointDecode
    RingFixedpointEncode RingFixedpointMean RingInject Sample SampleSeeded Send Share Shl ShlDim Shr
    Sign TruncPr Xor""".split()  # noqa: SIM905
)
LOWERED_TYPES = "Host", "Replicated", "Mirrored3", "Additive", "Ring", "Seed", "PrfKey"  # Prefixes.
