"""Block-scaled products, as the card's instruction and emulated."""

import contextlib
import importlib.util
from pathlib import Path

import pytest
import triton
from harness import Pair

from translate import translate_file, verify
from translate.core.diagnostics import Refusal

SOURCE = Path(__file__).with_name("block_scaled.py")
FORMS = ["mxfp8", "mxfp4", "nvfp4"]
FEW_ROUNDINGS = 2.0**-20  # of float32, as a share of the terms' sizes


@pytest.fixture(scope="module", params=[("triton", "sm_90"), ("triton", "sm_100"), ("tilelang", "sm_90")], ids="-".join)
def pair(request, tmp_path_factory):
    target, arch = request.param
    folder = tmp_path_factory.mktemp("draft")
    with contextlib.closing(Pair(SOURCE, folder, target=target, arch=arch, examples=["None"])) as pair:
        yield pair


@pytest.mark.parametrize("form", FORMS)
def test_a_simulated_product_matches_torch(pair, form):
    found, exact, size = pair.evaluate(f"with_reference({form!r}, 130, 70, 160)")
    assert (abs(found - exact) <= FEW_ROUNDINGS * size).all()


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["triton", "tilelang"])
@pytest.mark.parametrize("form", FORMS)
def test_a_product_on_the_gpu_matches_torch(tmp_path, target, form):
    output = tmp_path / "translated.py"
    output.write_text(translate_file(SOURCE, target=target, draft=True)["text"])
    spec = importlib.util.spec_from_file_location(output.stem, output)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    for sizes in [(130, 70, 160), (512, 384, 1024)]:
        found, exact, size = module.with_reference(form, *sizes)
        assert ((found.cpu() - exact).abs() <= 4 * FEW_ROUNDINGS * size).all()


def test_the_gate_finds_its_own_cases_and_the_instruction_is_used(tmp_path):
    result = translate_file(SOURCE, output=tmp_path / "out.py", arch="sm_100", dump=tmp_path / "dump")
    assert [kernel["passed"] for kernel in result["kernels"]] == [True, True], result["diagnostics"]
    listings = [file.read_text() for file in (tmp_path / "dump").rglob("*.ptx")]
    assert len(listings) == 2
    assert all("block_scale" in each for each in listings) != triton.__version__.startswith("3.6.")


REFERENCE = """
import torch

def product(a, a_scales, b):
    codes = torch.stack([a & 15, a >> 4], -1).flatten(1)
    sizes = (codes & 7).float()
    sizes = torch.where(sizes < 2, sizes / 2, (1 + sizes % 2 / 2) * 2 ** (sizes // 2 - 1))
    values = torch.where(codes < 8, sizes, -sizes)
    return (values * a_scales.float().repeat_interleave(32, 1)) @ b.float()
"""
BY_HAND = """
import torch
import triton
import triton.language as tl

@triton.jit
def kernel(a, scales, b, c, M, N, K):
    rows = tl.program_id(0) * 32 + tl.arange(0, 32)[:, None]
    columns = tl.program_id(1) * 32 + tl.arange(0, 32)[None, :]
    total = tl.zeros((32, 32), tl.float32)
    for k in range(0, K, 64):
        pairs, runs, inner = k // 2 + tl.arange(0, 32), k // 32 + tl.arange(0, 2), k + tl.arange(0, 64)[:, None]
        x = tl.load(a + rows * (K // 2) + pairs, (rows < M) & (pairs < K // 2), 0)
        x_scales = tl.load(scales + rows * (K // 32) + runs, (rows < M) & (runs < K // 32), 0)
        y = tl.load(b + inner * N + columns, (inner < K) & (columns < N), 0.0)
        total = tl.dot_scaled(x, x_scales, "e2m1", y, None, "bf16", total)
    tl.store(c + rows * N + columns, total, (rows < M) & (columns < N))

def product(a, a_scales, b):
    (M, _), (K, N) = a.shape, b.shape
    c = torch.empty(M, N, device=a.device)
    arrays = a.contiguous(), a_scales.view(torch.uint8).contiguous(), b.contiguous(), c
    kernel[(triton.cdiv(M, 32), triton.cdiv(N, 32))](*arrays, M, N, K)
    return c
"""
CALL = (
    "product(torch.randint(256, (70, 64), dtype=torch.uint8, device='cuda'),"
    " (2.0 ** torch.randint(-3, 3, (70, 4), device='cuda')).to(torch.float8_e8m0fnu),"
    " torch.randn(128, 40, dtype=torch.bfloat16, device='cuda'))"
)


@pytest.mark.parametrize(("scales", "codes"), [("x_scales,", []), ("x_scales | 1,", ["G202"])])
def test_verify_judges_a_scaled_product_that_a_person_wrote(write, scales, codes):
    candidate = write(BY_HAND.replace("x_scales,", scales), "candidate.py")
    result = verify(write(REFERENCE), candidate, examples=[CALL], min_speed=0)
    assert [each["code"] for each in result["diagnostics"] if each["severity"] == "error"] == codes, result[
        "diagnostics"
    ]


SCALES = """
import cuda.tile as ct

@ct.kernel
def find_scales(x, scales, ROWS: ct.Constant[int]):
    values = ct.load(x, (ct.bid(0), 0), (ROWS, 32), padding_mode=ct.PaddingMode.ZERO).astype(ct.float32)
    size = ct.max(abs(values), 1) / 6
    ct.store(scales, (ct.bid(0),), size.astype(ct.float8_e8m0fnu, rounding_mode=ct.RoundingMode.RP))
"""


def test_the_gate_allows_a_scale_no_step(write, tmp_path):
    source = write(SCALES, "source/kernels.py")
    with contextlib.closing(Pair(source, tmp_path)) as right:
        right.validate("find_scales")

    def rounded_down(text):
        return text.replace('to_e8m0(size, "up")', 'to_e8m0(size, "rtz")')

    with contextlib.closing(Pair(source, tmp_path, rounded_down)) as wrong, pytest.raises(Refusal) as caught:
        wrong.validate("find_scales")
    assert caught.value.diagnostics[0].code == "G202"
