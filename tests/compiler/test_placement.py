"""Support code stands below the kernels, unless something could need it before."""

import os
import subprocess
import sys

import pytest
from harness import has_gpu

from translate.compiler.convert import convert
from translate.source.emitted import LATE_SUPPORT_BEGINS

HEAD = """
import cuda.tile as ct
import torch

def now(function):
    function()
    return function
"""
KERNEL = """
@ct.kernel
def {}(x):
    ct.store(x, (0,), ct.load(x, (0,), (4,)) + 1)
"""
USE = """
def use():
    x = torch.zeros(4, device="cuda" if torch.cuda.is_available() else "cpu")
    ct.launch(None, (ct.cdiv(4, 4),), first, (x,))
    print(x.sum().item())
"""
FIRST, SECOND = KERNEL.format("first"), KERNEL.format("second")


@pytest.mark.parametrize(
    ("body", "follows"),
    [
        (FIRST + USE + SECOND + "if __name__ == '__main__':\n    use()\n", "def second("),
        (FIRST + SECOND + "@now" + USE, "def second("),
        (FIRST + USE + "use()\n" + SECOND, None),
        (FIRST + USE + "class Table:\n    result = use()\n" + SECOND, None),
    ],
    ids=["a script", "a decorator that calls", "a launch between kernels", "a launch in a class"],
)
def test_the_file_runs_wherever_its_support_code_stands(write, body, follows):
    text = convert(write(HEAD + body), "cutile", "triton").text
    assert text.index(follows) < text.index(LATE_SUPPORT_BEGINS) if follows else LATE_SUPPORT_BEGINS not in text
    environment = os.environ | ({} if has_gpu() else {"TRITON_INTERPRET": "1"})
    done = subprocess.run([sys.executable, write(text, "output.py")], env=environment, capture_output=True, text=True)
    assert done.stdout.split() == ["4.0"], done.stderr
