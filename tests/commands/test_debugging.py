"""Dumps, reproducers, profiles, and NVIDIA's tools."""

import os
import runpy
from dataclasses import replace

import pytest
from click.testing import CliRunner
from harness import has_gpu
from ports import CUTILE, MATMUL, TORCH, changed, errors

from translate import profile, reproduce, translate_file
from translate.checking import bottlenecks, case_format, debugging, profiles
from translate.cli import main
from translate.cli.measurements import show_profile
from translate.commands import pipeline, profiling, reproducing
from translate.compiler.convert import convert
from translate.core.options import Options
from translate.core.resources import rules
from translate.source import scanning

SANITIZED = """========= COMPUTE-SANITIZER
========= Invalid __global__ read of size 4 bytes
=========     at add_kernel+0x70 in kernels.py:9
=========     by thread (3,0,0) in block (2,0,0)
========= ERROR SUMMARY: 1 error"""
COUNTERS = """==PROF== Connected to process 1
"ID","Kernel Name","Metric Name","Metric Unit","Metric Value"
"0","matmul_kernel","sm__throughput.avg.pct_of_peak_sustained_elapsed","%","81.5"
"""


@pytest.fixture
def tool(tmp_path, monkeypatch):
    """Puts a program on PATH that prints this text."""

    def tool(name, text):
        (tmp_path / name).write_text(f"#!/bin/sh\ncat <<'END'\n{text}\nEND\n")
        (tmp_path / name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}{os.pathsep}{os.environ['PATH']}")

    return tool


def plant(monkeypatch, old, new):
    def faulty(*args, **kwargs):
        draft = convert(*args, **kwargs)
        return replace(draft, text=changed(draft.text, old, new))

    for module in (pipeline, reproducing):
        monkeypatch.setattr(module, "convert", faulty)


def test_a_dump_has_the_ir_after_each_pass_and_the_compilers_stages(write, tmp_path):
    assert not errors(translate_file(write(CUTILE), dump=tmp_path / "dump", min_speed=0))
    files = {each.name: each.read_text() for each in (tmp_path / "dump").iterdir()}
    assert "kernel scaled_kernel" in files["00-front_end.ir"] and "# line 8" in files["00-front_end.ir"]
    assert len({text for name, text in files.items() if name.endswith(".ir")}) > 2
    assert "tt.store" in files["scaled_kernel.ttir"] and "STG" in files["scaled_kernel.sass"]


def test_a_wrong_translation_leaves_a_small_case_that_reproduces_it(write, tmp_path, monkeypatch):
    plant(monkeypatch, "values < 0", "values < 1")
    result = translate_file(write(CUTILE, 'it\'s "odd".py'), dump=tmp_path / "dump")
    case = runpy.run_path(result["reproducer"])["CASE"]
    assert case_format.case_from(case["inputs"], case["format"]).arguments["x"].values.size <= 40
    assert errors(reproduce(case))[0][0] == "G202"
    monkeypatch.undo()
    assert reproduce(case)["exit_code"] == 0
    assert errors(reproduce(case | {"format": 99}))[0][0] == "T004"


def test_so_does_one_of_torch(write, tmp_path, monkeypatch):
    plant(monkeypatch, "0.0, propagate", "0.5, propagate")
    result = translate_file(
        write(TORCH), source="torch", examples=["scaled(f32[40, 50], f32[50])"], dump=tmp_path / "dump"
    )
    ((code, message),) = errors(reproduce(runpy.run_path(result["reproducer"])["CASE"]))
    assert (code, "x=float32[2, 2]" in message) == ("G202", True)


def test_an_illegal_address_is_reported_with_its_line_block_index_and_array(write, monkeypatch):
    plant(monkeypatch, "w + ", "w + 100000 + ")
    ((_, message),) = errors(translate_file(write(CUTILE)))
    assert "in block (0, 0, 0), reads index [100000] (element offset 100000) of `w`" in message
    assert "tl.load(w + 100000" in message


def test_a_shape_error_shows_both_shapes(write):
    text = changed(CUTILE, "(at[1],), (COLUMNS,))", "(at[1],), (8,)) + ct.zeros((32,), ct.float32)")
    ((_, message),) = errors(translate_file(write(text), examples=["scaled(f32[4, 4], f32[4])"]))
    assert "8" in message and ("32" in message or "64" in message), message


@pytest.mark.parametrize(
    ("printed", "expected"),
    [
        (SANITIZED, ["G210"]),
        ("The examples have run.\n========= ERROR SUMMARY: 0 errors", []),
        ("Traceback\n========= ERROR SUMMARY: 0 errors", ["W414"]),
    ],
)
def test_the_sanitizers_report_is_read(write, tool, printed, expected):
    tool("compute-sanitizer", printed)
    found = debugging.sanitize(file := write(""), file, Options(examples=["f()"]), "", "a GPU")
    assert [each.code for each in found] == expected
    assert "G210" not in expected or "kernels.py:9; by thread (3,0,0) in block (2,0,0)" in found[0].message


def test_a_profile_counts_the_work_and_reads_the_machine_code(write, tool):
    example = "matmul(f16[4096, 2048], f16[2048, 4096])"
    result = profile(file := write(MATMUL), examples=[example], baseline="torch.matmul")
    (kernel,), baseline = result["kernels"], result["baseline"]["call"]
    assert kernel["flops"] == baseline["flops"] == 2 * 4096 * 4096 * 2048
    assert kernel["bytes"] == baseline["bytes"] == 2 * (2 * 4096 * 2048 + 4096 * 4096)
    assert (result["call"]["launches"], result["call"]["allocated_bytes"], kernel["blocks"]) == (1, 2**25, 1024)
    assert kernel["compiled"]["tensor_cores"] and kernel["compiled"]["pipelined"] and not kernel["compiled"]["tma"]
    assert 64 < kernel["compiled"]["registers"] <= 255 and kernel["compiled"]["shared_bytes"] >= 2**15
    assert (kernel["time_us"] is not None) == has_gpu()

    tool("ncu", COUNTERS)
    assert not profiling.add_nsight([kernel], scanning.read(file), Options(examples=[example]), "matmul")
    assert kernel["nsight"]["compute_percent"] == 81.5


@pytest.mark.parametrize(
    ("pairs", "example", "bottleneck"),
    [
        (("BLOCK_K=64", "BLOCK_K=64, num_warps=2"), "matmul(f16[4096, 4096], f16[4096, 4096])", "register spills"),
        ((), "matmul(f16[128, 2**17], f16[2**17, 128])", "too few blocks"),
    ],
)
def test_the_likely_bottleneck_is_named(write, pairs, example, bottleneck):
    done = CliRunner().invoke(main, ["profile", str(write(changed(MATMUL, *pairs))), "--example", example])
    assert f"likely bound by {bottleneck}" in done.stdout


@pytest.mark.parametrize(
    ("time_us", "bottleneck"), [(320, "memory bandwidth"), (3000, "memory bandwidth, used poorly")]
)
def test_a_time_is_set_against_the_cards_limits(time_us, bottleneck):
    static = [{"name": "copy", "symbol": "copy", "launches": 1, "bytes": 10**9, "flops": 0, "blocks": 4096}]
    own, other = profiles.with_times(
        static, [{"name": "copy_0d1d", "time_us": time_us}, {"name": "fill", "launches": 1, "time_us": 1}]
    )
    row = bottlenecks.judged(own, rules("cards")["H100"], {"time_us": time_us, "host_us": 20})
    assert (row["bottleneck"], row["gb_per_s"], other["name"]) == (bottleneck, pytest.approx(1e6 / time_us), "fill")


def test_a_library_kernels_unknown_rates_are_shown_as_dashes(capsys):
    card = rules("cards")["H100"] | {"gpu": "H100", "limits_of": "H100"}
    call = {"time_us": 9, "host_us": 5, "launches": 1, "allocations": 0, "allocated_bytes": 0, "torch_ops": []}
    row = bottlenecks.judged({"name": "gemm", "launches": 1, "time_us": 9}, card, call)
    show_profile({"source": "a.py", "diagnostics": [], "card": card, "call": call, "kernels": [row], "baseline": None})
    assert ["gemm", "1", "9.0", "-", "-", "-", "-"] in map(str.split, capsys.readouterr().out.splitlines())


def test_a_profile_describes_the_configuration_that_ran():
    def row(registers, blocks):
        compiled = {"registers": registers, "shared_bytes": 0, "spilled_bytes": registers // 200}
        return {"name": "copy", "symbol": "copy", "line": 3, "blocks": blocks, "compiled": compiled}

    def described(registers, blocks):
        seen = [{"name": "copy_0d", "ran": {"registers": registers, "shared_bytes": 1024, "blocks": blocks}}]
        return profiles.as_they_ran([row(32, 64)], seen, [[row(255, 8)], [row(64, 16)]])[0]

    assert [described(*each) for each in ((32, 64), (64, 16))] == [row(32, 64), row(64, 16)]
    unknown = described(40, 16)
    assert unknown["compiled"] == {"registers": 40, "shared_bytes": 1024, "spilled_bytes": None}


@pytest.mark.gpu
def test_a_tuned_file_is_profiled_with_its_winner(write):
    search = "@triton.autotune([triton.Config({'BLOCK': n}) for n in (2, 2048)], key=[])"
    kernel = f"""
        import triton
        import triton.language as tl

        {search}
        @triton.jit
        def copy_kernel(x, out, BLOCK: tl.constexpr):
            at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
            tl.store(out + at, tl.load(x + at))

        def copy(x):
            out = x.new_empty(x.shape)
            copy_kernel[lambda settings: (x.numel() // settings["BLOCK"],)](x, out)
            return out
    """
    (row,) = profiling.profile(write(kernel), examples=["copy(f32[2**22])"])["kernels"]
    assert (row["blocks"], row["compiled"]["spilled_bytes"]) == (2**22 // 2048, 0)
