"""A TileLang factory inside a function that does not return it, sized by a large constant of the file."""

import tilelang
import tilelang.language as T

LENGTH = 2**26


def apply(x, block=32):
    @tilelang.jit(out_idx=[-1])
    def scale(threads=32):
        @T.prim_func
        def main(X: T.Tensor((LENGTH,), "float32"), Y: T.Tensor((LENGTH,), "float32")):
            with T.Kernel(T.ceildiv(LENGTH, block), threads=threads) as bx:
                for i in T.Parallel(block):
                    Y[bx * block + i] = X[bx * block + i] * 1.25

        return main

    return scale()(x)
