"""AMD's cards: machine code and what is read from it, the launchers' choices, and a ROCm machine's GPU."""

import contextlib
import re
import struct
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
import tilelang
import tilelang.language as T
import torch
from harness import Pair

from translate import translate_file
from translate.commands import doctoring
from translate.core import installed, rocm
from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.core.resources import rules
from translate.gate import environment, hip, machine_code, speed, trial_kernels
from translate.gate.case import ArrayInput, Case
from translate.gate.finders.kernel.finder import KernelFinder
from translate.gate.toolkits.tilelang import compiler
from translate.support.tilelang import building, launching
from translate.support.triton import autotuning

EM_AMDGPU = 224
COPY = """
    import cuda.tile as ct

    @ct.kernel
    def double(x):
        ct.store(x, (ct.bid(0),), ct.load(x, (ct.bid(0),), (64,)) * 2)
"""
PRODUCT = """
    import cuda.tile as ct

    @ct.kernel
    def product(a, b, out):
        left = ct.load(a, (0, 0), (32, 32), padding_mode=ct.PaddingMode.ZERO)
        right = ct.load(b, (0, 0), (32, 32), padding_mode=ct.PaddingMode.ZERO)
        total = ct.zeros((32, 32), ct.float32)
        total = ct.mma(left, right, total)
        ct.store(out, (0, 0), total)
"""


def needs_compiler(arch):
    return pytest.mark.skipif(not hip.find(arch), reason=f"no HIP compiler for {arch}")


def as_card(monkeypatch, arch):
    """Has torch in this process answer as its ROCm build does."""
    row = rules("architectures")[arch]
    card = SimpleNamespace(name="AMD stand-in", gcnArchName=f"{arch}:sramecc+:xnack-", warp_size=row.get("warp", 32))
    card.major, card.minor = row["capability"]
    card.multi_processor_count, card.shared_memory_per_block = row["processors"], row["shared"]
    answers = {"is_available": True, "device_count": 1, "current_device": 0, "get_device_properties": card}
    for name, answer in (answers | {"get_device_capability": (card.major, card.minor)}).items():
        monkeypatch.setattr(torch.cuda, name, lambda *args, _answer=answer: _answer)
    monkeypatch.setattr(torch.version, "hip", "6.4.0")
    monkeypatch.setattr(tilelang, "compile", lambda each, pass_configs: compiler.lower(each, arch, pass_configs))


def built_product(path, folder, target, arch):
    half, single = (ArrayInput(dtype, (64, 64), (64, 1), None) for dtype in ("float16", "float32"))
    case = Case("product", 0, (1, 1, 1), {"a": half, "b": half, "out": single})
    with contextlib.closing(Pair(path, folder, target=target, arch=arch)) as pair, pair.job.explaining():
        return pair.sides.target.build(case).launches[0].binary


@pytest.mark.parametrize(
    ("target", "arch", "instruction"),
    [
        ("triton", "gfx90a", "v_mfma"),
        ("triton", "gfx950", "v_mfma"),
        ("triton", "gfx1201", "v_wmma"),
        pytest.param("tilelang", "gfx942", "v_mfma", marks=needs_compiler("gfx942")),
        pytest.param("tilelang", "gfx950", "v_mfma", marks=needs_compiler("gfx950")),
        pytest.param("tilelang", "gfx1100", "v_wmma", marks=needs_compiler("gfx1100")),
    ],
)
def test_a_product_takes_the_cards_matrix_instructions(write, tmp_path, target, arch, instruction):
    (tmp_path / "out").mkdir()
    binary = built_product(write(PRODUCT), tmp_path / "out", target, arch)
    assembly = machine_code.assembly_of(binary)
    assert struct.unpack_from("H", binary, 18) == (EM_AMDGPU,)
    assert instruction in assembly
    assert re.search(rf"\.wavefront_size: +{rules('architectures')[arch].get('warp', 32)}\b", assembly)
    found = machine_code.describe(binary)
    assert (found["tensor_cores"], found["spilled_bytes"], found["registers"] > 0) == (True, 0, True)


@pytest.mark.parametrize(("dtype", "arch", "is_slow"), [("float16", "gfx942", True), ("float64", "gfx1100", False)])
def test_matrix_instructions_are_asked_for_only_where_the_card_has_them(write, tmp_path, dtype, arch, is_slow):
    def without_product(text):
        return re.sub(r"(?m)^( +total = )(tl\.)?dot\(left, right.*", r"\1left + right", text)

    source = PRODUCT.replace("ct.float32", "ct.float64") if dtype == "float64" else PRODUCT
    operand, total = (ArrayInput(each, (64, 64), (64, 1), None) for each in (dtype, dtype.replace("16", "32")))
    case = Case("product", 0, (1, 1, 1), {"a": operand, "b": operand, "out": total})
    (tmp_path / "out").mkdir()
    with contextlib.closing(Pair(write(source), tmp_path / "out", without_product, "triton", arch)) as pair:
        assert "total = left + right" in pair.text
        finder = pair.finder("product")
        finder.for_building = lambda: ([case], True)
        with pytest.raises(Refusal, match="uses tensor cores") if is_slow else contextlib.nullcontext():
            speed.benchmark(finder)
        assert finder.source_binary(case).operands() == {dtype}


@needs_compiler("gfx942")
def test_spills_are_read_from_the_assembly():
    source = """#include <hip/hip_runtime.h>
        extern "C" __global__ void spills(float* x, int* order) {
            float own[1000];
            for (int i = 0; i < 1000; i++) own[order[i]] = x[i];
            x[0] = own[order[0]];
        }"""
    assert machine_code.describe(hip.find("gfx942").build(source, "gfx942", []))["spilled_bytes"] >= 4000


@needs_compiler("gfx942")
def test_an_error_of_the_compiler_is_a_rejection():
    with pytest.raises(Failure, match=r"clang: .*undeclared identifier 'absent'") as caught:
        hip.find("gfx942").build("int x = absent;", "gfx942", [])
    assert caught.value.kind == "rejected"


@needs_compiler("gfx942")
def test_the_verdict_says_that_tilelang_reached_machine_code(write):
    result = translate_file(write(COPY), target="tilelang", arch="gfx942")
    assert (result["status"], result["checked"]["compiled_to"]) == ("passed_untimed", "machine code")
    assert "and compiled for gfx942." in Path(result["output"]).read_text().splitlines()[1]


def test_doctor_says_how_to_get_a_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("ROCM_PATH", str(tmp_path))
    found = doctoring._card_compiler("HIP", rules("toolkits")["card_compilers"]["HIP"])
    assert (found["path"], "gfx942" in found["lacking"], "ROCM_PATH" in found["advice"]) == (None, True, True)


def storing_one(dtype):
    @T.prim_func
    def kernel(out: T.Tensor((1,), dtype), x: T.float32):
        with T.Kernel(1, threads=64):
            out[0] = T.cast(x, dtype)

    return kernel


SETTINGS = {"vectorize": True, "wide": False}


@needs_compiler("gfx942")
@pytest.mark.parametrize(("dtype", "takes_instruction"), [("float8_e4m3fn", False), ("float8_e4m3fnuz", True)])
def test_gfx942_uses_its_float8_instructions_only_for_its_own_kind(monkeypatch, dtype, takes_instruction):
    """They would give any other kind twice its value."""
    as_card(monkeypatch, "gfx942")
    lowered = building.try_compile(storing_one(dtype), SETTINGS, -1)
    assert ("v_cvt_pk_fp8_f32" in machine_code.assembly_of(compiler.build(lowered))) == takes_instruction
    of_one = lowered.source.replace("(fp8_e4_t)x", "(fp8_e4_t)1.0f")
    assembly = machine_code.assembly_of(compiler.build(replace(lowered, source=of_one)))
    bits = torch.ones(1).to(getattr(torch, dtype)).view(torch.uint8).item()
    assert takes_instruction or re.search(rf"v_mov_b32_e32 v\d+, {bits}\n", assembly)


def test_a_float8_that_the_card_would_misread_is_an_error(monkeypatch):
    as_card(monkeypatch, "gfx950")
    assert "only on gfx942" in str(building.try_compile(storing_one("float8_e4m3fnuz"), SETTINGS, -1))


@pytest.mark.parametrize(("arch", "fits"), [("gfx942", False), ("gfx950", True)])
def test_the_launcher_knows_the_cards_local_memory_before_it_launches(monkeypatch, arch, fits):
    @T.prim_func
    def turn(x: T.Tensor((24576,), "float32")):
        with T.Kernel(1, threads=256):
            shared = T.alloc_shared((24576,), "float32")
            T.copy(x, shared)
            for i in T.Parallel(24576):
                x[i] = shared[24575 - i]

    as_card(monkeypatch, arch)
    found = building.try_compile(turn, SETTINGS, -1)
    assert isinstance(found, compiler.Lowered) == fits
    if not fits:
        assert "which is more than the GPU has" in str(found)
        assert building.simpler({"stages": 3}, str(found)) == {"stages": 2}


@pytest.mark.parametrize(("arch", "warp"), [("gfx942", 64), ("gfx1201", 32)])
def test_the_launchers_count_in_the_cards_wavefronts(monkeypatch, arch, warp):
    as_card(monkeypatch, arch)
    assert max(autotuning.for_tiles(2**16)["num_warps"]) * warp == 1024
    assert autotuning.for_product(2**14)["num_stages"][0] == 2
    choices = launching.with_alignment(launching.for_product(2**14, bulk=[torch.zeros(8, 8)], stages=[3, 4]), [])
    assert choices["stages"] == [2, 3, 4]
    assert (choices["threads"], choices["wide"], "tma" in choices) == ([4 * warp, 8 * warp], [False], False)


@pytest.fixture
def rocm_machine(monkeypatch, tmp_path):
    """The driver's list has a CPU, a gfx942 and a gfx90a."""
    for number, version in enumerate((0, 90402, 90010)):
        (node := tmp_path / "nodes" / str(number)).mkdir(parents=True)
        (node / "properties").write_text(f"simd_count 4\ngfx_target_version {version}\n")
    monkeypatch.setattr(rocm, "TOPOLOGY", tmp_path / "nodes")
    version = installed.version
    monkeypatch.setattr(installed, "version", lambda name: version(name) + "+rocm7.1" * (name == "torch"))
    for vendor in ("CUDA", "HIP", "ROCR"):
        monkeypatch.delenv(f"{vendor}_VISIBLE_DEVICES", raising=False)


@pytest.mark.parametrize(
    ("variables", "arch"),
    [
        ({}, "gfx942"),
        ({"CUDA": "1"}, "gfx90a"),
        ({"CUDA": "1", "HIP": "0"}, "gfx942"),
        ({"ROCR": "1", "HIP": "0"}, "gfx90a"),
        ({"CUDA": ""}, None),
        ({"HIP": "-1"}, None),
    ],
)
def test_the_first_visible_card_is_found_without_torch(rocm_machine, monkeypatch, variables, arch):
    for vendor, value in variables.items():
        monkeypatch.setenv(f"{vendor}_VISIBLE_DEVICES", value)
    assert rocm.local_arch() == arch


def test_on_a_rocm_machine_the_gate_runs_cases_on_the_gpu(rocm_machine, monkeypatch, write):
    """A second simulator stands in for the GPU. As on a real one, cuTile does not run there."""
    with monkeypatch.context() as patch:
        as_card(patch, "gfx942")
        cards = dict(enumerate(trial_kernels.gpus()))
    monkeypatch.setattr(environment, "_cards", lambda device: cards)
    load = KernelFinder.load

    def no_toolkit():
        raise Failure("rejected", "no CUDA driver")

    def load_stand_in(pool, is_source, on_gpu):
        return SimpleNamespace(result=no_toolkit) if is_source and on_gpu else load(pool, is_source, False)

    monkeypatch.setattr(KernelFinder, "load", staticmethod(load_stand_in))
    path = write(COPY)
    result = translate_file(path, target="triton", require_gpu=True)
    checked, (kernel,) = result["checked"], result["kernels"]
    assert (checked["arch"], checked["gpu"], checked["source_ran_on_gpu"]) == ("gfx942", "AMD stand-in", False)
    assert (kernel["gpu_cases"] > 0, kernel["timing"]) == (True, None)
    assert translate_file(path, target="triton", arch="gfx942", check=True)["status"] == "up_to_date"
    assert environment.find(None, False).gpu is None  # a draft that names no card is for NVIDIA's
