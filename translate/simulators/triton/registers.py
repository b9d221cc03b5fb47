"""PTX's registers have bits and no type. One keeps a float's value until something asks for its bits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from translate.simulators import narrow, numbers
from translate.simulators.machine import Machine
from translate.simulators.numbers import Tile


class Register(NamedTuple):
    value: Tile
    element: str  # the type that it was written as. A float in decimals is a "number", and takes any float type.


def read(machine: Machine, register: Register, element: str) -> Tile:
    """The register's low bits, as that type."""
    value, written_as = register
    if written_as == element:
        return value
    if written_as == "number":
        return numbers.rounded(value, element)
    if numbers.is_float(written_as):
        raw = numbers.encode(machine.as_bits(value, written_as), written_as)
        value = raw.view(f"u{raw.itemsize}").astype(np.int64)
    if not numbers.is_float(element):
        return numbers.wrap(value, numbers.width(element))
    if element == numbers.FP4:
        return narrow.from_bits(value & 15, element)
    stored = numbers.storage(element)
    return numbers.decode(np.asarray(value).astype(f"i{stored.itemsize}").view(stored), element)


def whole(machine: Machine, pieces: Sequence[Register], bits: int) -> Register:
    """One register of several with so many bits each. The first is the lowest."""
    if len(pieces) == 1:
        return pieces[0]
    fields = (numbers.unsigned(read(machine, piece, "i64"), bits) << bits * n for n, piece in enumerate(pieces))
    return Register(sum(fields), "i64")


def parts(machine: Machine, register: Register, count: int, bits: int) -> list[Register]:
    """The inverse of `whole`."""
    if count == 1:
        return [register]
    value = read(machine, register, "i64")
    return [Register(value >> bits * n, "i64") for n in range(count)]
