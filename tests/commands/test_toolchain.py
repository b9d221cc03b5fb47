"""The toolchain and the card: a default install compiles, a broken one is blamed, and no card gets another's limits."""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
import triton
from ports import errors
from triton.backends.compiler import GPUTarget

from translate import translate_file
from translate.checking import bottlenecks
from translate.cli.measurements import show_profile
from translate.commands import doctoring, profiling
from translate.core import installed
from translate.core.resources import rules
from translate.gate import environment, toolchain
from translate.gate.job import Verdict
from translate.gate.toolkits.tilelang import compiler as tilelang_compiler
from translate.reports import charts
from translate.workers import architectures, loading

CUTILE = """
import cuda.tile as ct


@ct.kernel
def double(x):
    ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (4096,)) * 2)
"""
PRODUCT = """
import cuda.tile as ct


@ct.kernel
def product(a, b, c):
    left, right = ct.load(a, (0, 0), (32, 32)), ct.load(b, (0, 0), (32, 32))
    dtype = ct.tfloat32 if a.dtype == ct.float32 else a.dtype
    ct.store(c, (0, 0), ct.mma(left.astype(dtype), right.astype(dtype), ct.zeros((32, 32), ct.float32)))
"""
DOT = """
@triton.jit
def use_dot(a, c):
    places = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)
    tile = tl.load(a + places)
    tl.store(c + places, dot(tile, tile, tl.zeros((32, 32), tl.float32), True))
"""
COMPILE = """
import torch
from draft import _double, build_arguments, pass_configs
from translate.gate.toolkits.tilelang import compiler

function = _double(*build_arguments(_double, {"x": torch.empty(4096)}, []), threads=128)
options = pass_configs({"vectorize": True, "wide": False})
assert compiler.build(compiler.lower(function, "sm_90", options)).startswith(b"\\x7fELF")
"""


@pytest.fixture(scope="module")
def draft(tmp_path_factory):
    folder = tmp_path_factory.mktemp("draft")
    (folder / "source.py").write_text(CUTILE)
    (folder / "draft.py").write_text(translate_file(folder / "source.py", target="tilelang", draft=True)["text"])
    return folder / "draft.py"


def test_tilelang_output_compiles_with_runtime_headers_older_than_nvcc(draft, tmp_path):
    """As beside a CUDA build of torch."""
    if not (installed.version("nvidia-cuda-nvcc") and installed.version("nvidia-cuda-cccl")):
        pytest.skip("needs pip's nvcc")
    home = Path(installed.program("nvcc", "nvidia-cuda-nvcc")).parents[1]
    (tmp_path / "bin").symlink_to(home / "bin")
    (tmp_path / "include").mkdir()
    for header in (home / "include").iterdir():
        if header.name == "cuda_runtime_api.h":
            older = re.sub(r"(define CUDART_VERSION +)\d+", r"\g<1>12990", header.read_text())
            (tmp_path / "include" / header.name).write_text(older)
        else:
            (tmp_path / "include" / header.name).symlink_to(header)
    paths = [str(draft.parent), str(Path(installed.__file__).parents[2]), os.environ.get("PYTHONPATH", "")]
    variables = {"CUDA_HOME": str(tmp_path), "TILELANG_DISABLE_CACHE": "1", "PYTHONPATH": os.pathsep.join(paths)}
    done = subprocess.run([sys.executable, "-B", "-c", COMPILE], env=os.environ | variables, capture_output=True)
    assert done.returncode == 0, done.stderr[-1000:]


@pytest.fixture
def broken_nvcc(tmp_path, monkeypatch):
    (tmp_path / "broken.h").write_text('#error "these headers are from another CUDA"\n')
    monkeypatch.setenv("NVCC_APPEND_FLAGS", f"-include {tmp_path / 'broken.h'}")
    monkeypatch.setenv("TILELANG_DISABLE_CACHE", "1")


def test_a_broken_compiler_is_blamed_in_its_own_words(write, broken_nvcc):
    ((code, message),) = errors(translate_file(write(CUTILE), target="tilelang", min_speed=0))
    assert code == "E301"
    assert "these headers are from another CUDA" in message


def test_the_doctor_compiles_a_kernel_in_each_language(broken_nvcc):
    result = doctoring.doctor()
    compiles = {each["name"]: each["compiles"] for each in result["languages"]}
    assert (result["exit_code"], compiles) == (3, {"triton": True, "cutile": True, "tilelang": False})
    assert all(("tilelang" in each["name"]) == (each["checked"] == "draft only") for each in result["directions"])


@pytest.mark.parametrize(("offset", "is_wide"), [(0, True), (16, False)])
def test_wide_vectors_need_arrays_aligned_to_32_bytes(draft, monkeypatch, offset, is_wide):
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda *_: (10, 0))
    module = loading.load(loading.Subject("tilelang", draft, draft, ("double",)), False, 1)
    memory = np.zeros(2**15, np.uint8)
    x = torch.from_numpy(memory[-memory.ctypes.data % 32 + offset :][: 2**14]).view(torch.float32)
    settings = module.first_of(module.with_alignment({}, [module.layout_of(x)]), {})
    options = module.pass_configs(settings)
    program = module._double(*module.build_arguments(module._double, {"x": x}, []), threads=128)
    lowered = tilelang_compiler.lower(program, "sm_100", options)
    assert ("global_256" in lowered.source) == is_wide
    assert settings["vectorize"]
    assert x.data_ptr() % tilelang_compiler.alignment("sm_100", options) == 0


@pytest.mark.parametrize(
    ("arch", "dtype", "is_tf32"),
    [("gfx90a", "fp16", False), ("gfx90a", "fp32", False), ("sm_90", "fp16", False), ("sm_90", "fp32", True)],
)
def test_tf32_is_asked_for_only_where_it_exists(write, arch, dtype, is_tf32):
    text = translate_file(write(PRODUCT), draft=True, arch="gfx942" if "gfx" in arch else arch)["text"]
    path = write(text + DOT, "draft.py")
    kernel = loading.load(loading.Subject("triton", path, path, ("use_dot",)), False, 1).use_dot
    target = GPUTarget("hip", arch, 64) if "gfx" in arch else GPUTarget("cuda", 90, 32)
    compiled = triton.compile(triton.compiler.ASTSource(kernel, {"a": f"*{dtype}", "c": "*fp32"}), target)
    assert ("inputPrecision = tf32" in compiled.asm["ttir"]) == is_tf32


@pytest.mark.parametrize("gpu", ["NVIDIA H20", "NVIDIA H100 NVL", "NVIDIA GH200 480GB", "NVIDIA RTX A1000"])
def test_an_unlisted_card_has_no_limits(gpu, capsys):
    card = profiling.card_for(Verdict("sm_90", gpu, processors=78))
    call = {"time_us": 900, "host_us": 5, "launches": 1, "allocations": 0, "allocated_bytes": 0, "torch_ops": []}
    kernel = {"name": "copy", "launches": 1, "bytes": 9 * 10**8, "flops": 1, "blocks": 100, "time_us": 900}
    row = bottlenecks.judged(kernel, card, call)
    assert (row["gb_per_s"], row["share_of_limit"], row["bottleneck"]) == (1000, None, None)
    assert charts.roofline(card, [row]) is None
    show_profile({"source": "a.py", "diagnostics": [], "card": card, "call": call, "kernels": [row], "baseline": None})
    assert "are not known" in capsys.readouterr().out


def test_a_listed_card_has_its_own_limits():
    assert profiling.card_for(Verdict("sm_90", "NVIDIA H100 PCIe"))["bandwidth"] == 2000


def test_an_unlisted_architecture_has_the_limits_that_its_gpu_reports(monkeypatch):
    limits = {"capability": [7, 2], "shared": 98304, "processors": 8}
    monkeypatch.setattr(environment, "_cards", lambda _: {"0": {"name": "Xavier", "arch": "sm_72", "limits": limits}})
    monkeypatch.setattr(architectures, "added", {})
    try:
        assert rules("architectures")[environment.find(None, False).arch] == limits
        assert toolchain.problem("triton", "sm_72") == ""  # a worker knows it too
    finally:
        del rules("architectures")["sm_72"]
