"""TileLang places the barriers of an output, and has to count the threads of a branch to do so."""

import functools
import importlib.util

import pytest
import tilelang
import tilelang.language as T
import torch

from translate.compiler.convert import convert
from translate.core.failure import Failure
from translate.gate.toolkits.tilelang import compiler

SOURCE = "import torch\n\ndef thin(x, weight, bias):\n    return torch.nn.functional.linear(x, weight, bias)\n"
EXAMPLE = "thin(bf16[8, 1280], bf16[320, 1280], bf16[320])"


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    folder = tmp_path_factory.mktemp("barriers")
    (folder / "source.py").write_text(SOURCE)
    (folder / "output.py").write_text(convert(folder / "source.py", "torch", "tilelang", examples=[EXAMPLE]).text)
    spec = importlib.util.spec_from_file_location("barriers_output", folder / "output.py")
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


@pytest.mark.parametrize("stages", [2, 4])
def test_a_barrier_stays_among_the_warps_that_turn_a_tile(output, stages, monkeypatch):
    """With bulk copies, they are one side of a branch. Under the cap on proofs, TileLang moved it out of that."""
    shapes = {"weight": (320, 1280), "x": (8, 1280), "bias": (320,), "out": (8, 320)}
    arrays = {name: torch.empty(shape, dtype=torch.bfloat16, device="meta") for name, shape in shapes.items()}
    factory = output._linear_kernel
    program = factory(*output.build_arguments(factory, arrays, (64, 16, 256)), stages=stages)
    monkeypatch.setattr(tilelang, "compile", lambda each, pass_configs: compiler.lower(each, "sm_90", pass_configs))
    lowered = output.try_compile(program, {"vectorize": True, "wide": False, "tma": True}, -1)
    assert not isinstance(lowered, Exception), lowered
    uses = [line for line in lowered.source.splitlines() if "total_shared)" in line or "__sync_thread_partial" in line]
    assert "total_shared)" in uses[-3]
    assert "__sync_thread_partial(3, 128)" in uses[-2]
    assert "total_shared)" in uses[-1]


def exchange(condition, awaited=None):
    """The threads of a branch read what those of another warp wrote."""

    @T.prim_func
    def kernel(x: T.Tensor((256,), "float32"), y: T.Tensor((256,), "float32")):
        with T.Kernel(1, threads=256):
            shared = T.alloc_shared((256,), "float32")
            thread = T.get_thread_binding()
            if condition(thread, x):
                for step in T.serial(4):
                    shared[thread] = x[thread] + step
                    if awaited:
                        T.sync_threads(5, awaited)
                    y[thread] += shared[thread ^ 33]

    return kernel


def upper_half(thread, x):
    return thread >= 128


def test_barriers_that_are_right_pass_the_check(output):
    with output.checked_passes():
        assert "__sync_thread_partial(3, 128)" in compiler.lower(exchange(upper_half), "sm_90").source


@pytest.mark.parametrize(
    ("condition", "awaited", "proof_limit", "message"),
    [
        (upper_half, None, 30, "moved out of the branch"),  # the count runs out after a few threads
        (lambda thread, x: x[thread] > 0, None, 10**6, "moved out of the branch"),
        (upper_half, 96, 10**6, "waits for 96 threads, and 128 reach it"),
        (lambda thread, x: thread % 128 < 64, None, 10**6, "waits for 256 threads, and 128 reach it"),
    ],
)
def test_a_barrier_that_tilelang_lets_through_is_rejected(output, condition, awaited, proof_limit, message):
    program = exchange(condition, awaited)
    assert "__sync" in compiler.lower(program, "sm_90", {"arith.z3_rlimit": proof_limit}).source
    with output.checked_passes(proof_limit), pytest.raises(Failure, match=message):
        compiler.lower(program, "sm_90")


def test_the_launcher_gives_up_bulk_copies_when_their_barrier_is_moved(output, monkeypatch):
    monkeypatch.setattr(tilelang, "compile", lambda each, pass_configs: compiler.lower(each, "sm_90", pass_configs))
    monkeypatch.setattr(output, "checked_passes", functools.partial(output.checked_passes, 30))
    monkeypatch.setattr(output, "warp_size", lambda: 32)
    settings = {"vectorize": True, "wide": False, "tma": True}
    error = output.try_compile(exchange(upper_half), settings, -1)
    assert "barrier was moved" in str(error)
    assert output.simpler(settings, str(error)) == settings | {"tma": False}


def test_a_repeated_barrier_counts_again_only_before_a_branch(output):
    """There it is one that was moved. Before a loop, TileLang adds one each time."""
    tirx = output.tvm.tirx
    index, nothing = tirx.Var("index", "int32"), tirx.Evaluate(0)

    def after_two_barriers(statement):
        barriers = [tirx.Evaluate(tirx.call_intrin("int32", "tirx.tvm_storage_sync", "shared")) for _ in range(2)]
        return output.count_barriers(tirx.SeqStmt([*barriers, statement]))

    assert after_two_barriers(tirx.For(index, 0, 4, tirx.ForKind.SERIAL, nothing)) == 1
    assert after_two_barriers(tirx.IfThenElse(index < 2, nothing, None)) == 2


def test_a_product_is_given_no_odd_count_of_warps(output, monkeypatch):
    monkeypatch.setattr(output, "warp_size", lambda: 32)
    assert [output.for_product(elements)["threads"] for elements in (256, 768, 1280)] == [[32], [64], [128]]
