"""Picks tile sizes."""

import math

import torch


def cdiv(size: int, tile: int) -> int:
    return -(-size // tile)


def power_above(size: int, most: float = math.inf) -> int:
    """The least power of two that holds `size`. One that is over `most` may be cut short."""
    if not isinstance(size, torch.SymInt):
        return 1 << (size - 1).bit_length()
    power = 1
    while power < most and power < size:  # comparisons leave a graph valid for a range of sizes
        power *= 2
    return power


class Tiles:
    """Picks tile sizes for a call's sizes. Warps and stages are tuned on the first launch."""

    is_checked = False  # a check sets it, so that even short axes span several tiles

    @classmethod
    def covering(cls, size: int, most: int, least: int = 1) -> int:
        return max(min(power_above(size, most) >> cls.is_checked, most), least)

    @classmethod
    def fit(cls, elements: int, *sizes: int) -> list[int]:
        """Earlier axes get as much as they can use."""
        tiles: list[int] = []
        for size in sizes:
            tiles.append(cls.covering(size, elements // math.prod(tiles)))
        return tiles

    @classmethod
    def product(
        cls, m: int, n: int, k: int, batch: int, itemsize: int, exact: bool = False, scatters: bool = False
    ) -> tuple[int, int, int]:
        rows = cls.covering(m, 64 if exact else 128, 16)
        widest = 512 // itemsize if exact else 256
        if scatters:  # the addresses need registers too
            widest = min(widest, (2**12 if exact else 2**13) // rows)
        columns = cls.covering(n, widest, 16)
        while max(rows, columns) > 64 and batch * cdiv(m, rows) * cdiv(n, columns) < 128:
            if rows > columns:
                rows //= 2
            else:
                columns //= 2
        return (
            rows,
            columns,
            cls.covering(k, 16 if exact else 128 // itemsize, 32 if itemsize == 1 and not exact else 16),
        )

    @classmethod
    def attention(
        cls, queries: int, keys: int, width: int, value_width: int, itemsize: int, exact: bool = False
    ) -> tuple[int, ...]:
        widths = [max(power_above(each), 16) for each in (width, value_width)]
        row_bytes = max(widths) * itemsize * (4 if exact else 1)
        most_rows = 128 if row_bytes <= 256 else 64 if row_bytes <= 1024 else 32
        return cls.covering(queries, most_rows, 16), cls.covering(keys, most_rows // 2, 16), *widths

    @classmethod
    def parts(cls, blocks: int, steps: int) -> int:
        """Into how many shares to split a long reduction that would leave the GPU idle."""
        return 3 if cls.is_checked else max(min(1024 // max(blocks, 1), steps), 1)
