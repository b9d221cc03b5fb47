"""Libraries of TileLang macros, which other files compose."""

import subprocess
import sys

from translate import translate_file, translate_folder

MACROS = """
import tilelang.language as T

OFFSET = 3.0

def make_scaler(factor):
    @T.macro
    def scale(tile):
        for i in T.Parallel(tile.shape[0]):
            tile[i] = _shifted(tile[i]) * factor

    return scale

@T.macro
def _shifted(x):
    return x + OFFSET

def make_negation(N, block):
    @T.macro
    def negate(X, Y):
        with T.Kernel(T.ceildiv(N, block)) as bx:
            for i in T.Parallel(block):
                with T.If(bx * block + i < N):
                    with T.Then():
                        Y[bx * block + i] = OFFSET - X[bx * block + i]

    return negate
"""
OPS = """
import tilelang
import tilelang.language as T

from .macros import make_negation, make_scaler

@tilelang.jit(out_idx=[-1])
def both(N, factor, block=32):
    scale = make_scaler(factor)
    second = make_negation(N, block)

    @T.prim_func
    def main(X: T.Tensor((N,), "float32"), Y: T.Tensor((N,), "float32")):
        between = T.alloc_global((N,), "float32")
        with T.Kernel(T.ceildiv(N, block), threads=32) as bx:
            tile = T.alloc_fragment((block,), "float32")
            T.copy(X[bx * block], tile)
            scale(tile)
            T.copy(tile, between[bx * block])
        second(between, Y)

    return main
"""
STILL_IN_TILELANG = """
import sys
from pack.macros import make_scaler
assert "tilelang" not in sys.modules

import numpy as np
import tilelang.language as T
from translate.gate.toolkits import Mode
from translate.gate.toolkits.tilelang.simulator import simulate

@T.prim_func
def main(X: T.Tensor((8,), "float32")):
    with T.Kernel(1):
        make_scaler(2.0)(X)

x = np.ones(8, np.float32)
simulate(main, {"X": x}, Mode(), __file__)
print(x.tolist())
"""


def library(write):
    write("", "src/pack/__init__.py")
    write(MACROS, "src/pack/macros.py")
    return write(OPS, "src/pack/ops.py")


def test_a_kernel_in_another_files_macro_is_translated_with_its_caller(write, tmp_path):
    result = translate_file(library(write), source="tilelang", output=tmp_path / "ops.py", min_speed=0)
    assert result["exit_code"] == 0, result["diagnostics"]
    assert (tmp_path / "ops.py").read_text().count("def _both_kernel_") == 2


def test_public_macros_still_serve_tilelang_kernels(write, tmp_path):
    library(write)
    result = translate_folder(tmp_path / "src", output=tmp_path / "out", source="tilelang", jobs=1, min_speed=0)
    assert (result["exit_code"], result["import_check"]) == (0, "passed"), result["files"]
    script = write(STILL_IN_TILELANG, "out/user.py")
    assert subprocess.run([sys.executable, script], capture_output=True, text=True).stdout.endswith(f"{[8.0] * 8}\n")
