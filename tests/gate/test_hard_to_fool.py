"""Ports that are right on mild inputs, at small sizes and with the example's arguments, and wrong otherwise."""

import runpy
from dataclasses import replace

import numpy as np
import pytest
from ports import changed, errors

from translate import reproduce, verify
from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.options import Options
from translate.gate import values
from translate.simulators import numbers

PORT = """
import torch
import triton
import triton.language as tl
from triton.language.extra import libdevice


@triton.jit
def kernel(x, out, count, a, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    v = tl.load(x + at, at < count, 1)
    tl.store(out + at, FORMULA, at < count)


def f(x, a=0):
    x = x.contiguous()
    out = torch.empty_like(x)
    blocks = triton.cdiv(x.numel(), 1024)
    kernel[(blocks,)](x, out, x.numel(), a, 1024)
    return out
"""
TOWARDS_ZERO = """
import cuda.tile as ct
import torch


@ct.kernel
def kernel(x, out):
    v = ct.load(x, (ct.bid(0),), (1024,))
    ct.store(out, (ct.bid(0),), FORMULA)


def f(x):
    out = torch.empty_like(x)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), 1024),), kernel, (x, out))
    return out
"""
FLOATS, INTEGERS = "f(f32[3000])", "f(i32[3000])"


def eager(formula):
    return f"import torch\n\n\ndef f(x, a=0):\n    return {formula}\n"


def port(formula, *pairs):
    return changed(PORT, "FORMULA", formula, *pairs)


@pytest.fixture
def judged(write):
    def judged(source, candidate, example, **options):
        files = write(source, "source.py"), write(candidate, "candidate.py")
        return verify(*files, examples=[example], min_speed=0, **options)

    return judged


@pytest.mark.parametrize(
    ("formula", "right", "wrong", "example", "cause"),
    [
        ("x // 3", "v // 3 - (v % 3 < 0)", "v // 3", INTEGERS, "negative or large"),
        ("x >> 1", "v >> 1", "(v.to(tl.int8) >> 1).to(tl.uint8)", "f(u8[3000])", "negative or large"),
        ("x * a + 1", "v * a + 1", "v + 1", "f(f32[3000], 1.0)", "ignores `a`"),
        ("-x if a else x", "v * (1 - 2 * a.to(tl.int32))", "-v", "f(f32[3000], True)", "ignores `a`"),
        ("x / (x.abs() + 1e-8)", "v / (tl.abs(v) + 1e-8)", "v / (tl.abs(v) + 1e-30 * (v == 0))", FLOATS, ""),
        ("x.clamp(max=5000) * 2", "tl.where(v > 5000, 5000, v) * 2", "v * 2", "f(bf16[3000])", ""),
        ("x.relu()", "tl.where(v < 0, 0, v)", "tl.maximum(v, 0)", FLOATS, "NaN"),
    ],
    ids=["floor", "top bit", "scalar", "flag", "epsilon", "clamp", "NaN"],
)
def test_a_port_has_to_be_right_on_any_values(judged, formula, right, wrong, example, cause):
    ((code, message),) = errors(judged(eager(formula), port(wrong), example))
    assert (code, cause in message) == ("G202", True), message
    assert judged(eager(formula), port(right), example)["diagnostics"] == []


def test_a_port_that_reads_the_stride_of_a_vector_has_to_use_it(judged):
    ignores = port("v + 1", "x = x.contiguous()", "a = x.stride(0)")
    ((code, message),) = errors(judged(eager("x + 1"), ignores, FLOATS))
    assert (code, "interleaved" in message) == ("G202", True), message
    assert judged(eager("x + 1"), changed(ignores, "load(x + at,", "load(x + at * a,"), FLOATS)["diagnostics"] == []


def test_indices_stay_in_range(judged):
    source = "def f(x, a):\n    return a[x.long()]\n"
    candidate = port(
        "tl.load(a + v, at < count)", "torch.empty_like(x)", "a.new_empty(x.shape)", "), a,", "), a.contiguous(),"
    )
    assert judged(source, candidate, "f(i32[3000], f32[200])")["diagnostics"] == []


def test_a_reproducer_keeps_the_changed_argument(judged, tmp_path):
    script = judged(eager("x * a"), port("v"), "f(f32[3000], 1.0)")["reproducer"]
    case = runpy.run_path(script)["CASE"]
    assert "a=0.7" in errors(reproduce(case))[0][1]
    (tmp_path / "candidate.py").write_text(port("v * a"))
    assert not errors(reproduce(case))


def test_a_setting_of_a_module_varies(judged):
    module = """
class Model(torch.nn.Module):
    def __init__(self, slope):
        super().__init__()
        self.slope = slope

    def forward(self, x):
        return f(x, self.slope)
"""
    candidate = port("v * a") + changed(module, "self.slope)", "0.5)")
    assert "argument 1=0.35" in errors(judged(eager("x * a") + module, candidate, "Model(0.5)(f32[3000])"))[0][1]


def test_a_real_grid_has_to_reach_every_element(judged):
    example, capped = "f(f32[2**26])", port("v + 1", "(blocks,)", "(min(blocks, 2**14),)")
    ((code, message),) = errors(judged(eager("x + 1"), capped, example))
    assert code == "G202", message
    assert judged(eager("x + 1"), port("v + 1"), example)["diagnostics"] == []


@pytest.mark.parametrize(
    ("formula", "right", "wrong"),
    [
        ("ct.add(v, 0.3, rounding_mode=ct.RoundingMode.RZ)", "libdevice.add_rz(v, 0.3)", "v + 0.3"),
        (
            "v.astype(ct.float16, rounding_mode=ct.RoundingMode.RZ).astype(ct.float32)",
            "v.to(tl.float16, fp_downcast_rounding='rtz')",
            "v.to(tl.float16)",
        ),
    ],
    ids=["sum", "cast"],
)
def test_rounding_to_nearest_is_not_rounding_to_zero(judged, formula, right, wrong):
    source = changed(TOWARDS_ZERO, "FORMULA", formula)
    assert errors(judged(source, port(wrong), FLOATS))[0][0] == "G202"
    assert not errors(judged(source, port(right), FLOATS))


@pytest.mark.parametrize(("direction", "steps"), [("zero", [0, 0, 0]), ("up", [1, 0, 0]), ("down", [0, -1, 0])])
def test_each_direction_of_rounding(direction, steps):
    rounded = numbers.rounded_towards(np.array([1 + 2.0**-12, -1 - 2.0**-12, 2]), "f16", direction)
    assert list((rounded - [1, -1, 2]) * 2**10) == steps


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int32", "uint32", "int64"])
def test_integers_cover_their_range(dtype):
    drawn, info = values.any_integers(np.random.default_rng(0), [2000], dtype), np.iinfo(dtype)
    assert (drawn.dtype, drawn.all()) == (dtype, True)
    assert drawn.max() > 0.9 * info.max
    assert drawn.min() <= 0.9 * info.min + 1


NARROW = """
import cuda.tile as ct


@ct.kernel
def narrow(x, out, TILE: ct.Constant[int]):
    v = ct.load(x, (ct.bid(0), 0), (4, TILE)).astype(ct.float32)
    halves = (v * 1.1).astype(ct.float16).astype(ct.float32)
    ct.store(out, (ct.bid(0), 0), (halves / ct.sqrt(ct.sum(v * v) + 1e-8)).astype(out.dtype))
"""


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [("", "", ""), (".to(tl.float16)", "", "lost cast"), ("1e-8", "1e-12", "differ")],
    ids=["right", "a lost cast", "another epsilon"],
)
def test_a_translation_has_to_round_and_guard_as_its_source_does(write, old, new, cause):
    file = write(NARROW, "narrow.py")
    draft = convert(file, "cutile", "triton")
    assert old in draft.text
    found = judging.judge(file, replace(draft, text=draft.text.replace(old, new, 1)), Options(min_speed=0))
    assert cause in errors(found)[0][1] if cause else not errors(found)
