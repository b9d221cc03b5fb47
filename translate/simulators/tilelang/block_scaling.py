"""The scales of TileLang's NVFP4 product: four to a word, as its lowering for sm_120 reads them."""

import numpy as np

from translate.simulators import narrow
from translate.simulators.memory import Fault
from translate.simulators.numbers import Tile

_RUN = 16
_WORD = 4 * _RUN


def scaled(values: Tile, words: Tile, start: int, is_swizzled: bool) -> Tile:
    """`values` has its inner axis last. Swizzled words are this tile's alone, so they take no `start`."""
    rows, depth = values.shape
    count = depth // _WORD
    words = words.reshape(words.shape[-2:])
    first = 0 if is_swizzled else start // _WORD
    words = words[:rows, first : first + count]
    if depth % _WORD or words.shape != (rows, count) or (is_swizzled and rows % 32):
        raise Fault("the scales of a product do not fit its operand")
    if is_swizzled:
        words = words.reshape(count, 32, rows // 32).transpose(2, 1, 0).reshape(rows, count)
    bits = np.ascontiguousarray(words.astype(np.uint32)).view(np.uint8) & 127
    return narrow.scaled(values, narrow.from_bits(bits, "f8E4M3FN"), -1)
