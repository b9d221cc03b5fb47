"""Helpers that tilelang_forms.py imports."""

import tilelang.language as T


def softplus(x):
    return T.log(1 + T.exp(x))


@T.macro
def scaled(tile, factor, rows, columns):
    for i, j in T.Parallel(rows, columns):
        tile[i, j] *= factor
