"""A TileLang factory passes though it takes objects or asserts on its sizes, and a wrong translation of it does not."""

import pytest

from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.options import Options

HEAD = """
import enum
from dataclasses import dataclass
from typing import NamedTuple

import tilelang
import tilelang.language as T
import torch
"""
PROGRAM = """
    @T.prim_func
    def main(X: T.Tensor((M, N), "float32"), Y: T.Tensor((M, N), "float32")):
        with T.Kernel(T.ceildiv(M, 32), T.ceildiv(N, 32), threads=32) as (bx, by):
            for i, j in T.Parallel(32, 32):
                if negates:
                    Y[bx * 32 + i, by * 32 + j] = -X[bx * 32 + i, by * 32 + j]
                else:
                    Y[bx * 32 + i, by * 32 + j] = X[bx * 32 + i, by * 32 + j] + 1

    return main
"""
DATACLASS = """
@dataclass(frozen=True)
class Config:
    rows: int
    columns: int = 70000
    negates: bool = False


@tilelang.jit(out_idx=[-1])
def build(config: Config):
    M, N, negates = config.rows, config.columns, config.negates
"""
NESTED = """
class Shape(NamedTuple):
    rows: int
    columns: int


class Mode(enum.Enum):
    ADD = "add"
    NEGATE = "negate"


class Layer:
    def __init__(self, size):
        self.shape, self.options = Shape(size, 2 * size), {"mode": Mode.ADD}

    def width(self):
        return self.shape.columns


@tilelang.jit(out_idx=[-1])
def build(layer):
    M, N = layer.shape.rows, layer.width()
    negates = layer.options["mode"] is Mode.NEGATE
"""
UNKNOWN_CLASS = """
@tilelang.jit(out_idx=[-1])
def build(args):
    M, N, negates = args.rows, args.columns, False
    if args.negates:
        negates = True
"""
ASSERTS = """
WIDTHS = (40, 72)


@tilelang.jit(out_idx=[-1])
def build(M, N, groups, negates=False):
    assert M % 48 == 0 and groups == 3, "rows come in groups"
    if N not in WIDTHS:
        raise ValueError("unknown width")
"""
TIED_SIZES = """
@tilelang.jit(out_idx=[-1])
def build(M=16384, N=49152, negates=False):
    assert N == 3 * M
"""
SOURCES = {
    "a dataclass that nothing makes": DATACLASS + PROGRAM,
    "nested objects from the script": NESTED + PROGRAM + '\n\nif __name__ == "__main__":\n    build(Layer(50000))\n',
    "an object of no known class": UNKNOWN_CLASS + PROGRAM,
    "asserts that no guess meets": ASSERTS + PROGRAM,
    "large sizes that are tied together": TIED_SIZES + PROGRAM,
}


def errors(write, source, translated, **options):
    draft = convert(write(HEAD + translated), "tilelang", "triton")
    verdict = judging.judge(write(HEAD + source), draft, Options(source="tilelang", min_speed=0, **options))
    return [(each["code"], each["message"]) for each in verdict["diagnostics"] if each["severity"] == "error"]


@pytest.mark.parametrize("name", SOURCES)
def test_it_passes(write, name):
    assert errors(write, SOURCES[name], SOURCES[name]) == []


@pytest.mark.parametrize("name", SOURCES)
def test_a_fault_behind_its_switch_is_caught(write, name):
    source = SOURCES[name]
    assert [code for code, _ in errors(write, source, source.replace("= -X[", "= X["))] == ["G202"]


def test_an_example_may_pass_an_object(write):
    source = DATACLASS + PROGRAM
    assert errors(write, source, source, examples=["build(Config(3, 40, True))(f32[3, 40])"]) == []
