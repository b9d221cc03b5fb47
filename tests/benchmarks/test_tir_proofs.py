"""The proofs for TileLang, whose values pass through tiles on the chip, must not excuse a real fault either."""

import importlib
import runpy
from pathlib import Path

import pytest

KERNEL = """
import tilelang.language as T


@T.prim_func
def kernel(x: T.Tensor((T.dynamic("size"),), T.float32), y: T.Tensor((64,), T.float32), n: T.int32):
    with T.Kernel(4) as block:
        values = T.alloc_fragment((16,), T.float32)
        total = T.alloc_fragment((16,), T.float32)
        T.clear(total)
        for turn in T.serial(n):
            T.copy(x[turn * 16], values)
            for i in T.Parallel(16):
                values[i] = values[i] - 2.0
                total[i] += values[i] * values[i]
        T.sync_threads()
        T.sync_threads()  # again
        for i in T.Parallel(16):
            if i < 12:
                y[block * 16 + i] = T.if_then_else(i < 14, total[i], 0.0)
"""
CHANGES = {
    "the sign of what is only squared": ("values[i] - 2.0", "2.0 - values[i]", True),
    "another number to subtract": ("- 2.0", "- 3.0", False),
    "a sum that starts from 1": ("T.clear(total)", "T.fill(total, 1)", False),
    "a sum that keeps its last term": ("total[i] +=", "total[i] =", False),
    "a mask that the store's covers": ("i < 14", "i <= 14", True),
    "a mask that it does not": ("i < 14", "i < 11", False),
    "the store's own mask": ("i < 12", "i <= 12", False),
    "another lane": ("i < 14, total[i]", "i < 14, total[15 - i]", False),
    "one of two barriers": ("T.sync_threads()  # again", "pass", True),
    "both of them": ("T.sync_threads()\n        T.sync_threads()", "pass", False),
    "a box that starts later": ("turn * 16", "turn * 16 + 1", False),
    "a sum that may overflow on the way": ("i < 14", "n + 1 - n + i < 15", False),
}


@pytest.mark.parametrize("name", CHANGES)
def test_only_what_changes_nothing_is_proved(monkeypatch, write, name):
    tvm = pytest.importorskip("tilelang").tvm
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    proofs, tir_terms = map(importlib.import_module, ("proofs", "tir_terms"))
    old, new, is_same = CHANGES[name]
    assert KERNEL.count(old) == 1
    paths = write(KERNEL, "correct.py"), write(KERNEL.replace(old, new), "faulty.py")
    functions = (runpy.run_path(str(path))["kernel"] for path in paths)
    assert proofs.are_same(*(tir_terms.trace_of(tvm.ir.save_json(each)) for each in functions)) == is_same
