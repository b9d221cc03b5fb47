"""`load_tile` gives the same tile through pointers and through a descriptor."""

import os
import subprocess
import sys

SCRIPT = """
import torch
import triton
import triton.language as tl

from translate.support.triton.arguments import descriptor as describe
from translate.support.triton.memory import load_tile


@triton.jit
def copy(x, shape, strides, descriptor, out, start, AXES: tl.constexpr, GUARDED: tl.constexpr):
    tile = load_tile(x, shape, strides, descriptor, start, (4, 8), AXES, GUARDED)
    tl.store(out + tl.arange(0, 4)[:, None] * 8 + tl.arange(0, 8), tile)


x = torch.arange(1.0, 6 * 7 * 12 + 1).reshape(6, 7, 12)
padded = torch.nn.functional.pad(x, (8,) * 6)
for start, axes, guarded in [
    ((2, 5, 8), (-2, -1), ()),
    ((4, 3, 0), (-3, -1), ()),
    ((2, 0, 8), (-1, -2), ()),
    ((2, -2, 4), (-2, -1), (-2,)),
    ((-1, 0, 0), (-2, -1), (-3,)),
    ((6, 0, 0), (-2, -1), (-3,)),
]:
    block = [1, 1, 1]
    block[axes[0]], block[axes[1]] = 4, 8
    box = padded[tuple(slice(8 + first, 8 + first + size) for first, size in zip(start, block))].squeeze()
    for descriptor in None, describe({"x": x, "USE_TMA": True}, "x", block):
        if descriptor is not None and min(start) < 0:  # the interpreter's descriptors do not pad before an array
            continue
        out = torch.empty(4, 8)
        copy[(1,)](x, tuple(x.shape), x.stride(), descriptor, out, start, axes, guarded)
        assert torch.equal(out, box if axes[0] < axes[1] else box.T), (start, axes, descriptor)
"""


def test_both_forms_load_the_same_tile(tmp_path):
    script = tmp_path / "script.py"
    script.write_text(SCRIPT)
    interpreted = os.environ | {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, script], env=interpreted, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
