"""Too much, and damaged input, is refused quickly and clearly. benchmarks/fuzz.py runs the same readers for longer."""

import ast
import json
import os
import resource
import subprocess
import sys
import time

import fuzzing
import pytest
from ports import CUTILE, TILELANG, TORCH, TRITON, changed, errors

from translate import reproduce, translate_file
from translate.batch.state import State
from translate.commands import doctoring
from translate.compiler import convert
from translate.core import limits

LOAD = "    values = ct.load(x, at, (ROWS, COLUMNS))\n"
NEST = "".join(f"{'    ' * n}for i{n} in ct.static_iter(range(200)):\n" for n in range(1, 5)) + "    " * 5
TOO_MUCH = {
    "size": (CUTILE + "x = 1\n" * 200_000, "bytes"),
    "nesting": (changed(CUTILE, LOAD, f"{LOAD}    values = values{' + 1' * 900}\n"), "levels deep"),
    "unrolling": (changed(CUTILE, LOAD, f"{LOAD}{NEST}values = values + i1\n"), "4096 copies"),
}


@pytest.mark.parametrize("kind", TOO_MUCH)
def test_past_a_limit_the_refusal_is_clear_and_cheap(write, kind):
    def capped():
        resource.setrlimit(resource.RLIMIT_AS, (2**31, 2**31))
        resource.setrlimit(resource.RLIMIT_CPU, (60, 60))

    command = [sys.executable, "-m", "translate", "cutile-to-triton", write(TOO_MUCH[kind][0]), "--json"]
    ((code, message),) = errors(json.loads(subprocess.run(command, capture_output=True, preexec_fn=capped).stdout))
    assert (code, TOO_MUCH[kind][1] in message) == ("T114", True)


@pytest.mark.parametrize(("count", "depth"), [(2, 14), (16, 5)])
def test_a_nest_of_short_tilelang_loops_is_refused_before_it_is_unrolled(write, monkeypatch, count, depth):
    monkeypatch.setattr(limits, "SECONDS", 2)
    indent, load = " " * 16, "x = X[bx * block + i, by * block + j]\n"
    nest = "".join(f"{indent}{' ' * n}for i{n} in {tuple(range(count))}:\n" for n in range(depth))
    text = changed(TILELANG, load, f"{load}{nest}{indent}{' ' * depth}x = x + i0\n")
    result = translate_file(write(text), source="tilelang", target="triton", draft=True)
    ((code, message),) = errors(result)
    assert "# GAP T114" in result["text"]
    assert (code, "4096 copies" in message) == ("T114", True)


def test_a_long_loop_in_a_tilelang_helper_is_over_the_limit(write):
    helper = "def summed(v):\n    for n in range(10**9):\n        v = v + n\n    return v\n"
    text = changed(TILELANG, "T.if_then_else(x < 0, 0.0, x)", "summed(x)") + helper
    result = translate_file(write(text), source="tilelang", target="triton", draft=True)
    assert errors(result) == [("T114", "this loop unrolls to more than 256 copies")]


def test_just_below_the_limit_on_nesting_a_file_translates(write):
    assert not errors(
        translate_file(write(changed(CUTILE, LOAD, f"{LOAD}    values = values{' + 1' * 90}\n")), draft=True)
    )


def test_work_that_is_out_of_proportion_is_cut_short(write, monkeypatch):
    monkeypatch.setattr(limits, "SECONDS", 0)
    helpers = "".join(f"def f{n}(v):\n    return f{n + 1}(v) + f{n + 1}(2 * v)\n" for n in range(22))
    text = changed(CUTILE, LOAD, f"{LOAD}    values = f0(values)\n") + f"{helpers}def f22(v):\n    return v\n"
    assert errors(translate_file(write(text)))[0][0] == "T114"


@pytest.mark.parametrize(("cost", "codes"), [(30, []), (300, ["T114"])])
def test_the_time_for_a_torch_function_follows_its_kernels(write, monkeypatch, cost, codes):
    source = write("import torch\ndef f(v):\n    for n in range(8):\n        v = v.softmax(n % 2)\n    return v\n")
    options = {"source": "torch", "target": "triton", "examples": ["f(f32[64, 96])"], "draft": True}
    lower, spent = convert.lower_module, [0]

    def slow(*args):
        spent[0] += cost
        time.sleep(1)  # for the watcher to look
        return lower(*args)

    monkeypatch.setattr(convert, "lower_module", slow)
    monkeypatch.setattr(time, "clock_gettime", lambda clock: spent[0])
    assert [code for code, _ in errors(translate_file(source, **options))] == codes


def test_a_tile_over_the_limit_is_not_simulated(write):
    ((_, message),) = errors(
        translate_file(write(CUTILE.replace("(ROWS, COLUMNS)", "(2**17, 64)").replace("(COLUMNS,)", "(64,)")))
    )
    assert f"the limit is {2**22}" in message


def test_a_pipe_is_not_waited_on(tmp_path):
    os.mkfifo(tmp_path / "pipe.py")
    assert errors(translate_file(tmp_path / "pipe.py")) == [("T001", "this is not a file")]


STORE = "Y[bx * block + i, by * block + j] = T.if_then_else(x < 0, 0.0, x)"
LOOP = "            for i, j in T.Parallel(block, block):\n"
ILL_FORMED = [
    ("cutile", "ct.bid(1)", "ct.bid(1.5)"),
    ("cutile", "ct.bid(1)", "ct.bid(63)"),
    ("cutile", LOAD, f"    for n in ct.static_iter():\n        pass\n{LOAD}"),
    ("tilelang", STORE, "Y[i, j] = (1,)"),
    ("tilelang", STORE, "Y[i, j] = T.get_block_binding(7)"),
    ("tilelang", LOOP, f"            T.reduce_sum(X, Y, dim='a')\n{LOOP}"),
    ("tilelang", STORE, "Y[i, j] = T.GemmWarpPolicy.FullRow[i, 1:2]"),
    ("tilelang", STORE, "Y[i, j] = (x, x)[0.5:][0]"),
    ("tilelang", LOOP, f"            T.copy(X, T.alloc_fragment((), 'float32'))\n{LOOP}"),
]


@pytest.mark.parametrize(("source", "old", "new"), ILL_FORMED)
def test_an_ill_formed_kernel_is_refused_at_its_line(write, source, old, new):
    text = changed({"cutile": CUTILE, "tilelang": TILELANG}[source], old, new)
    result = translate_file(write(text), source=source, target="triton", draft=True)
    assert result["exit_code"] == 1
    assert new.strip().splitlines()[0] in text.lstrip().splitlines()[result["diagnostics"][0]["line"] - 1]


def test_a_method_of_a_whole_number_is_called_on_the_host(write):
    text = changed(TILELANG, "0.0, x)", "0.0, x) * (64).bit_length()")
    assert not errors(translate_file(write(text), source="tilelang", target="triton", min_speed=0))


@pytest.mark.parametrize("reader", fuzzing.READERS)
def test_damaged_input_breaks_no_reader(tmp_path, reader):
    for seed in range(6 if reader in fuzzing.UNTUNED or reader == "torch" else 150):
        fuzzing.attempt(reader, tmp_path, seed)


def test_what_the_first_formats_stored_still_opens(write, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(TORCH, "source.py")
    write(changed(TRITON, "tl.where(values < 0, 0, values)", "values"), "candidate.py")
    assert errors(reproduce(ast.literal_eval((fuzzing.STORED / "case_1.txt").read_text())))[0][0] == "G202"
    write((fuzzing.STORED / "state_1.json").read_text(), ".translate/state.json")
    assert State(tmp_path).manifest.made_from["ops.py"] == ["ops.py"]


@pytest.mark.gpu
def test_the_doctor_finds_that_each_toolkit_runs_on_the_gpu():
    assert {each["checked"] for each in doctoring.doctor()["directions"]} == {"run and timed"}
