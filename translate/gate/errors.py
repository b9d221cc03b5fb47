"""Shows where the errors of a result lie, and what sizes to try for a smaller case."""

import math
from typing import Any

import numpy as np

from translate.gate.case import Array

_CELLS = 32


def error_map(name: str, expected: Array, found: Array, allowed: Array, right: Array) -> dict[str, Any]:
    """The worst error in each cell of a coarse grid, as a share of what is allowed. Leading axes are the rows."""
    with np.errstate(all="ignore"):
        shares = np.abs(found.astype(np.float64) - expected.astype(np.float64)) / allowed
    shares = np.where(
        right, np.minimum(np.nan_to_num(shares, posinf=0), 1), np.clip(np.nan_to_num(shares, nan=1e6), 1.01, 1e6)
    )
    cells = shares.reshape(-1, shares.shape[-1] if shares.ndim else 1) if shares.size else np.zeros((1, 1))
    for axis, size in enumerate(cells.shape):
        cells = np.maximum.reduceat(cells, range(0, size, math.ceil(size / _CELLS)), axis)
    return {"name": name, "shape": list(found.shape), "wrong": int((~right).sum()), "cells": cells.round(2).tolist()}


def smaller(size: int) -> list[int]:
    """The smallest first: whole tiles, and one more than that."""
    return [n for n in (2, 3, 16, 17, 33, 64, 65, 128, 129, 257, 1025) if n < size]
