"""The kernels that the corpus benchmark counts are found without the translator."""

import importlib
from pathlib import Path

HELPERS = """
@triton.jit
def put(pointer):
    tl.store(pointer, 1)

@triton.jit
def square(x):
    return x * x
"""
KERNELS = """
@triton.jit
def through_a_helper(x):
    put(x)

@triton.jit(do_not_specialize=["x"])
def called_and_launched(x):
    tl.atomic_add(x, 1)

@triton.jit
def outer(x):
    called_and_launched(x)

def host(x):
    called_and_launched[(1,)](x)
"""


def test_a_kernel_writes_memory_and_is_no_mere_helper(write, monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    helpers, kernels = write(HELPERS, "helpers.py"), write(KERNELS)
    found = importlib.import_module("triton_corpus").census([helpers, kernels])
    assert found == {kernels: {2: "through_a_helper", 6: "called_and_launched", 10: "outer"}}
