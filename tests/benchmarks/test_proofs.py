"""The proofs that excuse a planted fault must not excuse one that can change a result."""

import importlib
from pathlib import Path

import pytest

from translate.simulators import ssa

KERNEL = """
tt.func public @kernel(%x: !tt.ptr<i32>, %x_shape: i32, %n: i32) {
  %one = arith.constant 1 : i32
  %two = arith.constant 2 : i32
  %block = tt.get_program_id x : i32
  %at = tt.addptr %x, %block : !tt.ptr<i32>, i32
  %inside = arith.cmpi slt, %block, %x_shape : i32
  %early = arith.cmpi slt, %block, %n : i32
  %value = tt.load %at, %inside, %one : !tt.ptr<i32>
  %half = arith.divsi %block, %two : i32
  %other_half = arith.divsi %value, %two : i32
  %sum = arith.addi %half, %other_half : i32
  tt.store %at, %sum, %inside : !tt.ptr<i32>
  tt.return
}
"""
# The change, the shapes that the host checks, and whether it changes nothing.
CHANGES = {
    "rounding down what is never negative": ("divsi %block, %two", "shrsi %block, %one", {}, True),
    "rounding down what is loaded": ("divsi %value, %two", "shrsi %value, %one", {}, False),
    "padding that the store's mask drops": ("%inside, %one", "%inside, %two", {}, True),
    "a load without its mask": ("%at, %inside, %one", "%at", {}, False),
    "a store under another mask": ("%sum, %inside", "%sum, %early", {}, False),
    "a bound that is one too far": ("slt, %block, %x_shape", "sle, %block, %x_shape", {}, False),
    "a bound that the host checks": ("%block, %x_shape", "%block, %two", {"x": [2]}, True),
    "a bound that it does not": ("%block, %x_shape", "%block, %two", {"x": ["N"]}, False),
    "a bound that the grid keeps": ("slt, %block, %x_s", "sle, %block, %x_s", {"x": ["N"], "the grid": ["N"]}, True),
    "a bound that it may pass": ("slt, %block, %x_s", "sle, %block, %x_s", {"x": ["N"], "the grid": ["M"]}, False),
}


@pytest.mark.parametrize("name", CHANGES)
def test_only_what_changes_nothing_is_proved(monkeypatch, name):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    proofs, ssa_terms = map(importlib.import_module, ("proofs", "ssa_terms"))
    old, new, shapes, is_same = CHANGES[name]
    assert KERNEL.count(old) == 1
    entries = (ssa.parse(text, "").regions[0][0].ops[0] for text in (KERNEL, KERNEL.replace(old, new)))
    assert proofs.are_same(*(ssa_terms.trace_of(entry, shapes) for entry in entries)) == is_same


HOST = """
def _kernel(x, x_shape, x_stride, out, out_shape, out_stride):
    pass


@launcher(writes=["out"])
def kernel(stream, grid, x, out):
    pass


def run(x):
    rows, columns = x.shape
    out = torch.empty(rows)
    CHANGE
    launch(stream, (rows,), kernel, (x, out))
"""


@pytest.mark.parametrize(("change", "equal"), [("pass", {"x", "out"}), ("x = x[1:]", {"out"}), ("rows += 1", set())])
def test_a_grid_is_tied_only_to_names_that_never_change(monkeypatch, change, equal):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "benchmarks")
    sizes = importlib.import_module("launch_sizes").launch_sizes(HOST.replace("CHANGE", change), "_kernel")
    blocks = sizes.pop("the grid")[0]
    assert {name for name, shape in sizes.items() if shape[0] == blocks} == equal
