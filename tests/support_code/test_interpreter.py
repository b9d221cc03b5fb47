"""Drafts run under Triton's interpreter, even where that has faults of its own."""

import os
import subprocess
import sys

from translate import translate_file

SOURCE = """
import cuda.tile as ct
import torch


@ct.kernel
def quantize(x, e4, e5, negates: bool, TILE: ct.Constant[int]):
    tile = ct.load(x, (0,), (TILE,))
    if negates:
        tile = -tile
    ct.store(e4, (0,), tile.astype(ct.float8_e4m3fn))
    ct.store(e5, (0,), tile.astype(ct.float8_e5m2))


def check(negates):
    x = torch.arange(2**15, dtype=torch.int16).view(torch.float16).nan_to_num(0.0).float()
    outputs = [torch.empty(2**15, dtype=dtype) for dtype in (torch.float8_e4m3fn, torch.float8_e5m2)]
    ct.launch(None, (1,), quantize, (x, *outputs, negates, 2**15))
    for output in outputs:
        size = x.clamp(max=torch.finfo(output.dtype).max)
        expected = (-size if negates else size).to(output.dtype)
        assert torch.equal(output.view(torch.uint8), expected.view(torch.uint8))
"""


def test_a_bool_argument_and_every_half_as_float8(tmp_path):
    (tmp_path / "source.py").write_text(SOURCE)
    text = translate_file(tmp_path / "source.py", source="cutile", target="triton", draft=True)["text"]
    (tmp_path / "draft.py").write_text(f"{text}\ncheck(False)\ncheck(True)\n")
    interpreted = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([sys.executable, tmp_path / "draft.py"], env=interpreted, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


MATH = """
import torch


def run(x, y):
    unary = [x.exp(), x.tan(), x.sinh(), x.cosh(), x.tanh(), x.round(), x.abs().log1p()]
    return [*unary, x.abs() ** y, 1.5**x, x.atan2(y[0]), x.fmod(y), x.sum().tanh()]
"""
COMPARISON = """
import draft, source, torch

x, y = torch.arange(-30, 30).view(6, 10) / 4, torch.rand(6, 10) + 0.5
torch.testing.assert_close(draft.run(x, y), source.run(x, y))
halves = torch.tensor([-2.5, -0.49999997, -0.0, 0.5, 1.4, torch.inf])
assert draft.round_away(halves).tolist() == [-3, 0, 0, 1, 1, torch.inf]
"""


def test_libdevice_has_a_stand_in(tmp_path):
    (tmp_path / "source.py").write_text(MATH)
    result = translate_file(
        tmp_path / "source.py", source="torch", examples=["run(f32[6, 10], f32[6, 10])"], draft=True
    )
    (tmp_path / "draft.py").write_text(result["text"])
    interpreted = os.environ | {"TRITON_INTERPRET": "1", "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", COMPARISON], cwd=tmp_path, env=interpreted, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
