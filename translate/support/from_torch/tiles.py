"""Picks tile sizes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import torch


def cdiv(size: int, tile: int) -> int:
    return -(-size // tile)


def padded(size: int, tile: int) -> int:
    return cdiv(size, tile) * tile


def power_above(size: int, most: float = math.inf) -> int:
    """The least power of two that holds `size`. One that is over `most` may be cut short."""
    if not isinstance(size, torch.SymInt):
        return 1 << (size - 1).bit_length()
    power = 1
    while power < most and power < size:  # comparisons leave a graph valid for a range of sizes
        power *= 2
    return power


def remembered(rule: Callable[..., Any]) -> Callable[..., Any]:
    """Working tiles out takes as long as a launch."""

    @functools.lru_cache(1024)
    def known(is_checked: bool, /, *arguments: Any, **options: Any) -> Any:
        return rule(*arguments, **options)

    def call(*arguments: Any, **options: Any) -> Any:
        try:
            return known(Tiles.is_checked, *arguments, **options)
        except TypeError:  # a symbolic size has no hash
            return rule(*arguments, **options)

    return call


class Tiles:
    """Picks tile sizes for a call's sizes. Warps and stages are tuned on the first launch."""

    is_checked = False  # a check sets it, so that even short axes span several tiles

    @classmethod
    def covering(cls, size: int, most: int, least: int = 1) -> int:
        return max(min(power_above(size, most) >> cls.is_checked, most), least)

    @classmethod
    @remembered
    def fit(cls, elements: int, *sizes: int) -> tuple[int, ...]:
        """Earlier axes get as much as they can use."""
        tiles: list[int] = []
        for size in sizes:
            tiles.append(cls.covering(size, elements // math.prod(tiles)))
        return tuple(tiles)

    @classmethod
    @remembered
    def product(
        cls,
        m: int,
        n: int,
        k: int,
        batch: int,
        itemsize: int,
        exact: bool = False,
        scatters: bool = False,
        totals: int = 1,
        shares_processor: bool = False,
    ) -> tuple[int, int, int]:
        """`totals` counts its products. With `shares_processor`, one block multiplies while another does the rest."""
        if exact:
            elements = 2**12 if scatters else 2**15 // itemsize
        else:
            elements = 2**14 if scatters or shares_processor else 2**15
        elements //= power_above(totals)
        rows = cls.covering(m, 64 if exact else 128, 16)
        columns = cls.covering(n, min(elements // rows, 512 // itemsize if exact else 256), 16)
        if columns == 256 and padded(n, 256) > padded(n, 128) + n // 16:  # too much of the last tile would be empty
            rows, columns = cls.covering(m, 2 * rows, 16), 128
        while max(rows, columns) > 64 and batch * cdiv(m, rows) * cdiv(n, columns) < 128:
            if rows > columns:
                rows //= 2
            else:
                columns //= 2
        while (
            columns > 16 and m <= 32 and batch * cdiv(n, columns) < 32
        ):  # a few blocks would wait long for their loads
            columns //= 2
        depth = 16 if exact else 128 // itemsize
        if min(rows, columns) <= 32 and not exact:  # it only streams one operand, so it needs many bytes on their way
            rows = min(rows, 64)
            depth *= max(512 // power_above(totals * max(rows, columns) + min(rows, columns)), 1)
        return rows, columns, cls.covering(k, depth, 32 if itemsize == 1 and not exact else 16)

    @classmethod
    @remembered
    def attention(
        cls,
        m: int,
        n: int,
        *widths: int,
        itemsize: int,
        exact: bool = False,
        backward: bool = False,
        banded: bool = False,
    ) -> tuple[int, ...]:
        """A block keeps a tile of `m`, and steps along `n`. One tile covers each of the heads' `widths`."""
        tiles = [max(power_above(each), 16) for each in widths]
        row_bytes = max(tiles) * itemsize * (4 if exact else 1)
        is_tall = row_bytes <= 128 and not (backward or banded) and padded(m, 128) <= padded(m, 64) + m // 16
        rows = 128 if is_tall else 64 if row_bytes <= 1024 else 32
        steps = 64 if row_bytes <= 256 else 32 if row_bytes <= (512 if backward else 1024) else 16
        return cls.covering(m, rows, 16), cls.covering(n, steps, 16), *tiles

    @classmethod
    def whole_rows(cls, rows: int, length: int) -> tuple[int, int]:
        return cls.covering(rows, max(4096 // power_above(length), 1)), power_above(length)

    @classmethod
    def parts(cls, blocks: int, steps: int) -> int:
        """Into how many shares to split a long reduction that would leave the GPU idle."""
        return 3 if cls.is_checked else max(min(1024 // max(blocks, 1), steps), 1)
