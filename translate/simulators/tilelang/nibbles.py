"""Global arrays of 4-bit elements. Each is given as its bytes, with a pair along the last axis in each."""

import numpy as np

from translate.simulators import narrow, numbers
from translate.simulators.numbers import Tile
from translate.simulators.tilelang import scalars
from translate.simulators.tilelang.state import Global, Threads

ELEMENTS = (numbers.FP4, "i4", "u4")


def load(threads: Threads, source: Global, offsets: Tile, mask: Tile, safe: Tile, element: str) -> Tile:
    pairs = threads.memory.load(source.address + offsets // 2, mask, 0, "u8", threads.who)
    codes = (pairs >> 4 * (offsets % 2)) & 15
    values = narrow.from_bits(codes, element) if numbers.is_float(element) else scalars.wrapper(element)(codes)
    return np.where(mask, values, safe)


def store(threads: Threads, target: Global, offsets: Tile, mask: Tile, value: Tile, element: str) -> None:
    codes = numbers.encode(value, element).view(np.uint8).astype(np.int64) & 15
    addresses = target.address + offsets // 2
    for half in range(2):
        is_of_half = np.asarray(mask & (offsets % 2 == half))
        # Looking at the other half is no read of the kernel's.
        places = np.clip(addresses - target.region.address, 0, target.region.bytes.size - 1)
        kept = target.region.bytes[places] & (0xF0 >> 4 * half)
        threads.memory.store(addresses, is_of_half, kept | codes << 4 * half, "u8", threads.who)
