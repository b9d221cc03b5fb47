"""TileLang in each of the forms that host code calls."""

import tilelang
import tilelang.language as T

SHIFT = 1.0


@tilelang.jit(out_idx=[-1])
def scaled(N, factor, dtype=T.float32, block=64):
    @T.prim_func
    def main(X: T.Tensor((N,), dtype), Y: T.Tensor((N,), dtype)):
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            for i in T.Parallel(block):
                Y[bx * block + i] = X[bx * block + i] * factor + SHIFT

    return main


def scale(x, factor):
    return scaled(x.shape[0], factor, T.float32)(x)


@tilelang.jit
def accumulator(block=64):
    N = T.dynamic("N")

    @T.prim_func
    def main(Total: T.Tensor((N,), T.float32), X: T.Tensor((N,), T.float32)):
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            for i in T.Parallel(block):
                Total[bx * block + i] += X[bx * block + i]

    return main


@tilelang.jit
def row_sums(X, rows=4):
    M = T.dynamic("M")
    N = T.const("N")
    X: T.Tensor((M, N), T.float32)
    Y = T.empty((M,), T.float32)
    with T.Kernel(T.ceildiv(M, rows), threads=32) as bx:
        x = T.alloc_fragment((rows, N), T.float32)
        total = T.alloc_fragment((rows,), T.float32)
        T.copy(X[bx * rows, 0], x)
        T.reduce_sum(x, total, dim=1)
        T.copy(total, Y[bx * rows])
    return Y


@tilelang.autotune(configs=[{"block": 64}, {"block": 128}])
@tilelang.jit(out_idx=[-1])
def doubled(N, block=32):
    @T.prim_func
    def main(X: T.Tensor((N,), T.float32), Y: T.Tensor((N,), T.float32)):
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            for i in T.Parallel(block):
                Y[bx * block + i] = X[bx * block + i] * 2

    return main
