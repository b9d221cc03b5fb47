"""cuTile's enumerations, dtypes and arithmetic, for host code."""

import enum
import sys


def cdiv(x: int, y: int) -> int:
    return x // y + (x % y != 0)


class StandIn(enum.Enum):
    """Its members equal cuTile's own of the same name, and those of other translated files."""

    def __eq__(self, other: object) -> bool:
        return type(other).__name__ == type(self).__name__ and getattr(other, "name", None) == self.name

    def __hash__(self) -> int:
        return hash(self.name)


class PaddingMode(StandIn):
    UNDETERMINED = "undetermined"
    ZERO = "zero"
    NEG_ZERO = "neg_zero"
    NAN = "nan"
    POS_INF = "pos_inf"
    NEG_INF = "neg_inf"


class RoundingMode(StandIn):
    RN = "nearest_even"
    RZ = "zero"
    RM = "negative_inf"
    RP = "positive_inf"
    RA = "nearest_away"
    FULL = "full"
    APPROX = "approx"
    RZI = "nearest_int_to_zero"


class MemoryOrder(StandIn):
    WEAK = "weak"
    RELAXED = "relaxed"
    ACQUIRE = "acquire"
    RELEASE = "release"
    ACQ_REL = "acq_rel"


class MemoryScope(StandIn):
    NONE = "none"
    BLOCK = "block"
    CLUSTER = "cluster"
    DEVICE = "device"
    SYS = "sys"


class DType(StandIn):
    bool_ = "bool_", 8
    int8 = "int8", 8
    int16 = "int16", 16
    int32 = "int32", 32
    int64 = "int64", 64
    uint8 = "uint8", 8
    uint16 = "uint16", 16
    uint32 = "uint32", 32
    uint64 = "uint64", 64
    float16 = "float16", 16
    bfloat16 = "bfloat16", 16
    float32 = "float32", 32
    float64 = "float64", 64
    float8_e4m3fn = "float8_e4m3fn", 8
    float8_e5m2 = "float8_e5m2", 8
    float8_e8m0fnu = "float8_e8m0fnu", 8
    float4_e2m1fn = "float4_e2m1fn", 4

    def __init__(self, name: str, bitwidth: int) -> None:
        self.__name__ = name
        self.bitwidth = bitwidth
        # It finds cuTile's own in a dictionary, if the program has loaded that.
        self._hash = hash(getattr(sys.modules.get("cuda.tile"), name, name))

    def __hash__(self) -> int:
        return self._hash

    def __str__(self) -> str:
        return self.name

    def __repr__(self) -> str:
        return f"<DType '{self.name}'>"
