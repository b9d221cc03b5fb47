"""Other ways to round that are as right as the usual one. Runs with them show how far a right result can move."""

from dataclasses import dataclass

import numpy as np

from translate.simulators.numbers import Tile

_MARK = 1 + 2.0**-45  # far below float32's last place, and far above float64's
_OWN_ERROR, _ERROR_OF_SUMS = 2.0**-18, 2.0**-20  # as shares of a value, and of its tile's largest


@dataclass(frozen=True)
class Rounding:
    keeps_casts: bool = False  # a run in float64 still rounds where the kernel casts to a narrow float
    to_nearest: bool = False  # even where the kernel names a direction
    lean: int = 0  # 1 or -1: the way that an inexact value goes, if it lies at the edge of a rounding step
    nan_bits: int = 0  # as float64, of each NaN that an op makes. Hardware and compilers are free to choose them.

    def of_result(self, exact: Tile, result: Tile, element: str) -> Tile:
        """An op's result. To lean, a float32 that was rounded is marked, and so is all that is computed from it."""
        if self.nan_bits:
            result = np.where(np.isnan(result), np.uint64(self.nan_bits).view(np.float64), result)
        if self.lean and element == "f32":
            result = np.where(result == exact, result, result * _MARK)
        return result

    def leaned(self, value: Tile) -> Tile:
        """A float32, moved by as much as another order of sums or a faster function could move it."""
        value = np.asarray(value)
        size = np.where(np.isfinite(value), np.abs(value), 0)
        error = _OWN_ERROR * size + _ERROR_OF_SUMS * size.max(initial=0)
        return np.where(value == value.astype(np.float32), value, value + self.lean * error)


USUAL = Rounding()
LEANING = (Rounding(lean=1), Rounding(lean=-1))
OTHER_NANS = (Rounding(nan_bits=0x7FFF_FFFF_FFFF_FFFF), Rounding(nan_bits=0xFFF8_0000_0000_0000))
