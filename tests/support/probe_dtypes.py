"""The groups of dtypes that probes take."""

from translate.compiler.ir.dtypes import HALVES, INTEGERS

WIDE = ("float32", "float64")
REALS = (*HALVES, *WIDE)
NUMBERS = (*INTEGERS, *REALS)
PLAIN = ("bool", *NUMBERS)
BITS = ("bool", *INTEGERS)
WORDS = ("int32", "int64", "uint32", "uint64")
SINGLE = ("float32",)
