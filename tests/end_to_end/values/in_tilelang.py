"""Each `check_` function holds for TileLang itself, and raises if a translation differs. Each `guard_` is to raise."""

import importlib
from types import SimpleNamespace

import app_config
import tilelang
import tilelang.language as T
import torch
from tile_macros import shrunk

SIZE = 32
TWICE = SIZE * 2
FACTOR = 1.0
DTYPE = T.float32
NEGATE = False
TABLE = {"gain": 1.0}


def ones(size=32, dtype=torch.float32):
    return torch.ones(size, dtype=dtype, device="cuda")


def gain():
    return TABLE["gain"]


@tilelang.jit(out_idx=[-1])
def lazy(block, options=None):
    @T.prim_func
    def main(X: T.Tensor((SIZE,), DTYPE), Y: T.Tensor((TWICE,), DTYPE)):
        with T.Kernel(T.ceildiv(TWICE, block), threads=32) as bx:
            for i in T.Parallel(block):
                value = X[bx * block + i] * FACTOR * gain() + app_config.SCALE + app_config.Layer.GAIN
                Y[bx * block + i] = -value if NEGATE else value

    return main


def check_a_factory_reads_at_each_build():
    globals().update(FACTOR=2.0, SIZE=48, DTYPE=T.float16)
    app_config.SCALE, app_config.Layer.GAIN, TABLE["gain"] = 0.5, 10.0, 3.0
    kernel = lazy(32)
    globals().update(FACTOR=5.0, NEGATE=True)
    app_config.SCALE, app_config.Layer.GAIN, TABLE["gain"] = 0, 0.0, 1.0
    x = ones(48, torch.float16)
    assert kernel(x).tolist() == [16.5] * 48 + [10.5] * 16
    assert lazy(block=32) is kernel
    assert lazy(64)(x)[0] == -5


def with_object(options):
    @T.prim_func
    def main(X: T.Tensor((32,), "float32"), Y: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            for i in T.Parallel(32):
                Y[i] = shrunk(X[i]) * options.inner.gain

    return main


def check_objects_and_the_globals_of_macros():
    options, macros = SimpleNamespace(inner=SimpleNamespace(gain=3.0)), importlib.import_module("tile_macros")
    macros.SLOPE = 0.25
    program = with_object(options)
    macros.SLOPE, options.inner.gain = 8.0, 7.0
    kernel = tilelang.compile(program, out_idx=-1)
    assert (kernel(ones() * 7)[0], kernel(-ones())[0]) == (6, 3)


@tilelang.jit
def eagerly(X, shift: T.float32, block=32):
    rows, columns = T.dynamic("rows"), T.const("columns")
    X: T.Tensor((rows, columns), T.float32)
    Y = T.empty((rows, columns), X.dtype)
    sign = 1.0 if X.dtype == "float32" else -1.0
    with T.Kernel(rows, threads=32) as row:
        for i in T.Parallel(columns):
            Y[row, i] = X[row, i] * app_config.BASE * sign + shift
    return Y


def check_an_eager_function_reads_at_each_build():
    app_config.BASE = 2.0
    assert eagerly(ones((2, 32)), 1.0)[0, 0] == 3
    app_config.BASE = 4.0
    assert eagerly(ones((3, 32)), 2.0)[0, 0] == 4
    assert eagerly(ones((3, 64)), 2.0)[0, 0] == 6


@tilelang.jit(out_idx=[-1])
def summed():
    @T.prim_func
    def main(X: T.Tensor((32, 32), "float32"), Y: T.Tensor((32,), "float32")):
        with T.Kernel(1, threads=32):
            tile, total = T.alloc_fragment((32, 32), "float32"), T.alloc_fragment((32,), "float32")
            T.copy(X, tile)
            T.reduce_sum(tile, total, dim=app_config.AXIS)
            T.copy(total, Y)

    return main


def guard_an_axis():
    app_config.AXIS = 1
    summed()(ones((32, 32)))


def check_dtypes_and_enumerations():
    half, table = T.float16, {"float16": 1}
    assert half is T.float16 and half == "float16" and half != torch.float16 and table[half] == 1
    assert (half.bits, half.bytes, half.itemsize, T.bool.bits, T.int4.bits) == (16, 2, 2, 8, 4)
    assert (str(half), repr(half), f"{half}") == ("float16", "dtype('float16')", "float16")
    assert half.as_torch() is torch.float16 and isinstance(half, T.dtype) and not isinstance("float16", T.dtype)
    assert T.float8_e4m3 == "float8_e4m3" and T.float8_e4m3 != T.float8_e4m3fn and T.tfloat32 != T.float32
    assert T.dtype(torch.int8) == T.int8 and T.dtype(float) == T.float32 and T.half == half
    assert T.GemmWarpPolicy.FullRow == 1 and tilelang.TensorSupplyType.Zero.name == "Zero"
