"""The gate reaches what random inputs do not: waiting loops, and lines that need related arguments."""

import contextlib

import pytest
from harness import Pair

from translate.core.diagnostics import Refusal
from translate.gate.branches import StaticBranches

HEAD = """
import cuda.tile as ct

Size = ct.Constant[int]
ACQUIRE, RELEASE = ct.MemoryOrder.ACQUIRE, ct.MemoryOrder.RELEASE

"""
LOCK = """
@ct.kernel
def kernel(x, total, lock):
    part = ct.load(x, (ct.bid(0),), (8,), padding_mode=ct.PaddingMode.ZERO)
    while ct.atomic_cas(lock, 0, 0, 1, memory_order=ACQUIRE) == 1:
        pass
    ct.store(total, (0,), (part + ct.load(total, (0,), (8,), padding_mode=ct.PaddingMode.ZERO)).astype(total.dtype))
    ct.atomic_xchg(lock, 0, 0, memory_order=RELEASE)
"""
FLAG = """
@ct.kernel
def kernel(x, out, ready):
    while ct.load(ready, (0,), (), memory_order=ACQUIRE, memory_scope=ct.MemoryScope.DEVICE) != 7:
        pass
    ct.store(out, (ct.bid(0),), ct.load(x, (ct.bid(0),), (8,)).astype(out.dtype))
"""
RETRY = """
@ct.kernel
def kernel(cell):
    seen = ct.atomic_or(cell, 0, 0)
    while ct.atomic_cas(cell, 0, seen, seen * 3 + 1) != seen:
        seen = ct.atomic_or(cell, 0, 0)
"""
NESTED_LOOPS = """
@ct.kernel
def kernel(x, out, ROWS: Size, COLUMNS: Size, TILE_M: Size, TILE_N: Size):
    total = ct.load(x, (0, 0), (TILE_M, TILE_N), padding_mode=ct.PaddingMode.ZERO).astype(ct.float32)
    for row in range((ROWS - 70) // TILE_M):
        for column in range((COLUMNS - 70) // TILE_N):
            if row == 0:
                total = ct.exp2(ct.load(x, (row, column), (TILE_M, TILE_N)).astype(ct.float32))
    ct.store(out, (0, 0), total.astype(out.dtype))
"""
TIED_TILES = """
@ct.kernel
def kernel(x, out, PARTS: Size, PART: Size, WHOLE: Size):
    if PARTS // 16 <= 4:
        tile = ct.load(x, (0, 0), (1, WHOLE), padding_mode=ct.PaddingMode.ZERO).reshape((WHOLE,))
    else:
        tile = ct.cos(ct.load(x, (0, 0), (PARTS, PART), padding_mode=ct.PaddingMode.ZERO)).reshape((WHOLE,))
    ct.store(out, (0,), tile.astype(out.dtype))
"""
SKIPPED_ROWS = """
@ct.kernel
def kernel(x, labels, groups, width: int, CLEARS: Size, TILE: Size):
    row, lanes = ct.bid(0), ct.arange(TILE, dtype=ct.int32)
    if ct.load(labels, (row,), ()) == 1234:
        if ct.load(groups, (row,), ()) == -77:
            if CLEARS:
                for part in range(width // TILE):
                    ct.scatter(x, (row, part * TILE + lanes), 5)
            return
    ct.scatter(x, (row, lanes), -ct.gather(x, (row, lanes)))
"""
# Each with a change of its translation that only the hard input shows.
CASES = {
    "a spin lock": (LOCK, "== 1", "== 2"),
    "a flag": (FLAG, "!= 7:", "> 8:"),
    "a swap that is retried": (RETRY, "!= seen:", "== -seen - 5:"),
    "loops that need large counts": (NESTED_LOOPS, "exp2(", "exp("),
    "tiles that have to suit each other": (TIED_TILES, "cos(", "sin("),
    "an edge behind two equalities": (SKIPPED_ROWS, " & (x_cols < x_shape[1])", ""),
}


def validate(path, edit=lambda text: text, **options):
    (path.parent / "draft").mkdir()
    with contextlib.closing(Pair(path, path.parent / "draft", edit, **options)) as pair:
        pair.validate("kernel")


@pytest.mark.parametrize("name", CASES)
def test_it_passes(write, name):
    validate(write(HEAD + CASES[name][0]))


@pytest.mark.parametrize("name", CASES)
def test_a_fault_there_is_caught(write, name):
    source, old, new = CASES[name]

    def plant(text):
        support, start, kernel = text.rpartition("def _kernel(")
        assert kernel.partition("@launcher")[0].count(old) == 1, kernel
        return support + start + kernel.replace(old, new, 1)

    with pytest.raises(Refusal) as caught:
        validate(write(HEAD + source), plant)
    assert caught.value.diagnostics[0].code == "G202"


def test_a_spin_lock_passes_in_tilelang(write):
    validate(write(HEAD + LOCK), target="tilelang")


@pytest.mark.parametrize(
    ("guard", "test", "is_dead"),
    [
        ("not fast", "fast", True),
        ("parts != 1 and not fast", "parts == 1 or fast", True),
        ("not (fast or parts == 1)", "fast and parts > 4", True),
        ("parts == 1 or not fast", "fast", False),
        ("not (fast and parts == 1)", "fast", False),
        ("parts != 1", "parts == 2", False),
    ],
)
def test_a_branch_is_dead_only_if_every_call_rules_it_out(guard, test, is_dead):
    text = f"def helper(fast, parts):\n if {test}:\n  work()\n"
    text += f"def kernel(fast, parts):\n if {guard}:\n  helper(fast, parts)"
    assert StaticBranches(text, "kernel").dead_lines() == ({3} if is_dead else set())
    assert not StaticBranches(text + "\n helper(fast, parts)", "kernel").dead_lines()
