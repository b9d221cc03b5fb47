"""--arch: what is emitted for each card, how far it is compiled, and what the verdict says of that."""

import contextlib
import struct
from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from click.testing import CliRunner
from harness import Pair, normal, zeros
from numpy.testing import assert_allclose

from translate import translate_file
from translate.cli import main
from translate.core import installed
from translate.core.resources import rules
from translate.gate.case import ArrayInput, Case

HERE = Path(__file__)
Size = ct.Constant[int]
EM_CUDA, EM_AMDGPU = 190, 224
COPY = """
    import cuda.tile as ct

    @ct.kernel
    def double(x):
        ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (64,)) * 2)
"""


@ct.kernel
def squashed_product(a, b, out, M: Size, K: Size):
    total = ct.zeros((M, M), ct.float32)
    for k in range(ct.cdiv(a.shape[1], K)):
        left = ct.load(a, (0, k), (M, K), padding_mode=ct.PaddingMode.ZERO)
        total = ct.mma(left, ct.load(b, (k, 0), (K, M), padding_mode=ct.PaddingMode.ZERO), total)
    ct.store(out, (0, 0), ct.tanh(total, rounding_mode=ct.RoundingMode.APPROX))


@pytest.fixture
def no_hip(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))


def build(pair):
    half, single = (ArrayInput(dtype, (512, 512), (512, 1), None) for dtype in ("float16", "float32"))
    case = Case("squashed_product", 0, (1, 1, 1), {"a": half, "b": half, "out": single, "M": 16, "K": 16})
    with pair.job.explaining():
        return pair.sides.target.build(case).launches[0].binary


def machine_of(binary):
    assert binary.startswith(b"\x7fELF")
    return struct.unpack_from("H", binary, 18)[0]


def assert_right(pair):
    a, b, out = normal(15, 40, dtype=np.float16), normal(40, 13, dtype=np.float16, seed=1) / 4, zeros(15, 13)
    pair.run(squashed_product, 1, a, b, out, 16, 16)
    assert_allclose(out, np.tanh(a.astype(float) @ b.astype(float)), atol=2e-3)


@pytest.mark.parametrize("arch", [name for name in rules("architectures") if name.startswith("sm_")])
def test_triton_is_compiled_for_each_of_nvidias_cards(tmp_path, arch):
    if arch == "sm_110" and installed.satisfies(installed.version("triton"), "triton<3.7"):
        pytest.skip("the ptxas of Triton 3.6 does not know this card")
    with contextlib.closing(Pair(HERE, tmp_path, target="triton", arch=arch)) as pair:
        binary = build(pair)
    assert machine_of(binary) == EM_CUDA
    assert arch.encode() in binary


def test_triton_for_amd_has_no_descriptors_and_becomes_a_binary(tmp_path):
    usual = translate_file(HERE, draft=True)["text"]
    with contextlib.closing(Pair(HERE, tmp_path, target="triton", arch="gfx942")) as pair:
        assert_right(pair)
        assert machine_of(build(pair)) == EM_AMDGPU
    assert translate_file(HERE, draft=True, arch="gfx942")["text"].endswith(pair.text)
    assert ["\nfrom triton.tools.tensor_descriptor" in text for text in (usual, pair.text)] == [True, False]


def test_tilelang_for_amd_fills_a_wavefront_with_its_smallest_tile(tmp_path, no_hip):
    with contextlib.closing(Pair(HERE, tmp_path, target="tilelang", arch="gfx942")) as pair:
        assert b"tl_templates/hip" in build(pair)


def test_the_verdict_says_that_hip_source_was_not_compiled(write, no_hip):
    path = write(COPY)
    done = CliRunner().invoke(main, ["cutile-to-tilelang", str(path), "--arch", "gfx942"])
    assert done.exit_code == 0, done.stderr
    assert "Lowered to HIP source for gfx942, not compiled" in done.stderr
    header = path.with_name("kernels_tilelang.py").read_text().splitlines()[1]
    assert header.endswith("in simulators, and lowered to HIP source for gfx942, which was not compiled.")


def test_a_target_that_the_card_cannot_run_is_a_usage_error(write):
    path = write(COPY)
    given = translate_file(path, source="tilelang", target="cutile", arch="gfx942")
    write('[tool.translate]\narch = "gfx942"', "pyproject.toml")
    for result in (given, translate_file(path, source="tilelang", target="cutile")):
        assert result["status"] == "usage_error"
        assert "translate to triton or tilelang" in result["diagnostics"][0]["message"]
