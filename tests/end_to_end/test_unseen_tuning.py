"""Tuning leaves no trace, and keeps the checks that the source's tuner made."""

import ast
import os
import runpy
import subprocess
import sys
import textwrap
from pathlib import Path

import cuda.tile as ct
import pytest
import torch
from harness import has_gpu, normal, zeros
from numpy.testing import assert_array_equal

from translate.compiler.convert import convert
from translate.source.emitted import kernels_in
from translate.tuning.effects import Effects


@ct.kernel
def rotating(a, b, c, steps: int):
    first, second, third = a, b, c
    for _ in range(steps):
        ct.store(third, (0,), ct.load(first, (0,), (64,)) + 1)
        first, second, third = third, first, second


def test_buffers_that_swap_roles_are_all_written_once(run):
    a, b, c = zeros(64), zeros(64), zeros(64)
    run(rotating, 1, a, b, c, 4)
    assert (a[0], b[0], c[0]) == (3, 2, 4)


@ct.kernel
def written_after_the_loop(a, b, steps: int):
    last = b
    for _ in range(steps):
        last = a.slice(0, 0, 8)
    ct.store(last, (0,), ct.load(last, (0,), (8,)) + 1)


def test_an_array_that_a_loop_chose_is_written_once(run):
    a, b = zeros(8), zeros(8)
    run(written_after_the_loop, 1, a, b, 1)
    assert (a[0], b[0]) == (1, 0)


def pass_through(x, written, read, out):
    ct.store(written, (0, 0), ct.load(x, (0, 0), (64, 64)))
    ct.store(out, (0, 0), ct.load(read, (0, 0), (64, 64), order=(1, 0)))


@ct.kernel
def one_array_twice(x, middle, out):
    pass_through(x, middle, middle, out)


def test_a_helper_that_is_given_one_array_twice_sees_its_own_store(run):
    x, out = normal(64, 64), zeros(64, 64)
    run(one_array_twice, 1, x, zeros(64, 64), out)
    assert_array_equal(out, x.T)


@ct.kernel
def printing(x):
    ct.printf("seen %d\n", ct.bid(0))
    ct.store(x, (0,), ct.load(x, (0,), (4096,)) + 1)


@ct.kernel
def waiting(flag, x):
    while ct.atomic_add(flag, 0, 0) == 0:
        pass
    ct.store(x, (0,), ct.load(x, (0,), (8,)) + 1)


@ct.kernel
def locking(lock, x):
    while ct.atomic_cas(lock, 0, 0, 1) == 1:
        pass
    ct.store(x, (0,), ct.load(x, (0,), (8,)) + 1)
    ct.atomic_xchg(lock, 0, 0)


@pytest.fixture(scope="module")
def output(tmp_path_factory):
    """This file's kernels in Triton."""
    path = tmp_path_factory.mktemp("output") / "output.py"
    path.write_text(convert(Path(__file__), "cutile", "triton").text)
    return runpy.run_path(str(path))


def test_a_kernel_that_prints_or_waits_for_others_is_not_timed():
    tree = ast.parse(convert(Path(__file__), "cutile", "triton").text)
    decorators = {function.name: ast.unparse(kernel.decorator_list[0]) for function, kernel in kernels_in(tree)}
    assert ["updates=None" in decorators[name] for name in ("printing", "waiting", "locking")] == [True, True, False]


@pytest.mark.gpu
def test_a_print_comes_once(output, capfd):
    x = torch.zeros(4096, device="cuda")
    output["printing"](torch.cuda.current_stream(), (1,), x)
    torch.cuda.synchronize()
    assert (capfd.readouterr().out.count("seen") <= 1024, x[0].item()) == (True, 1)
    assert not output["REMEMBERED"]


def test_copies_overlap_as_the_arguments_do(output):
    memory, other = torch.arange(40.0), torch.ones(3)
    args = [memory[1:20:2], 5, [memory[11:30].view(torch.int32)], other, memory[32:]]
    written, number, (overlapping,), untouched, apart = output["with_copies"](args, [], args[:1])
    assert (number, untouched is other, apart is args[4]) == (5, True, True)
    assert torch.equal(written, args[0]) and torch.equal(overlapping, args[2][0])
    assert (written.stride(), written.data_ptr() % 32) == ((2,), args[0].data_ptr() % 32)
    written.zero_()
    assert overlapping[0] == 0 and torch.equal(memory, torch.arange(40.0))


ROW_SUMS = """
    import os

    import tilelang
    import tilelang.language as T
    import torch
    from tilelang.autotuner import AutoTuner

    CONFIGS = [{"block": 64}, {"block": 128}]  # the first leaves out part of a row
    seen = []

    def reference(x):
        seen.append(os.environ.get("DISABLE_AUTOTUNE"))
        return x.sum(1)

    def make(K=96, block=128):
        @T.prim_func
        def main(X: T.Tensor((2, K), "float32"), Y: T.Tensor((2,), "float32")):
            with T.Kernel(2, threads=32) as bx:
                acc, total = T.alloc_fragment((block,), "float32"), T.alloc_fragment((1,), "float32")
                for i in T.Parallel(block):
                    acc[i] = X[bx, i]
                T.reduce_sum(acc, total, dim=0)
                Y[bx] = total[0]

        return main

    def tuned(configs=CONFIGS, **options):
        return tilelang.autotune(configs=configs, **options)(tilelang.jit(out_idx=[-1])(make))

    def ones(parameters):
        return [torch.ones(each.shape, dtype=each.torch_dtype(), device=DEVICE) for each in parameters]

    def exact(found, expected):
        assert torch.equal(found[0], expected[0])

    DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
    random = torch.cuda if DEVICE == "cuda" else torch
    before = random.get_rng_state()
    decorated = tilelang.autotune(configs=CONFIGS, ref_prog=reference, rtol=1e-3)(tilelang.jit(out_idx=[-1])(make))
    assert decorated()(torch.ones(2, 96, device=DEVICE)).tolist() == [96, 96]
    assert tuned(ref_prog=reference, supply_prog=ones, manual_check_prog=exact)().config == CONFIGS[1]
    tuner = AutoTuner.from_kernel(make, CONFIGS).set_compile_args(out_idx=[-1])
    assert tuner.set_profile_args(ref_prog=reference).run().config == CONFIGS[1]
    assert tuned(CONFIGS[:1], ref_prog=reference, skip_check=True)()
    assert tuned(CONFIGS[:1], ref_prog=reference, atol=1e3)()
    try:
        tuned(CONFIGS[:1], ref_prog=reference)()
    except RuntimeError:
        print("none passed")
    assert set(seen) == {None} and torch.equal(random.get_rng_state(), before)
    assert os.environ.get("DISABLE_AUTOTUNE") is None
"""


def test_the_sources_reference_rules_out_configurations(write):
    path = write(convert(write(ROW_SUMS), "tilelang", "triton").text, "output.py")
    environment = {name: value for name, value in os.environ.items() if name != "DISABLE_AUTOTUNE"}
    environment |= {} if has_gpu() else {"TRITON_INTERPRET": "1"}
    done = subprocess.run([sys.executable, path], env=environment, capture_output=True, text=True, check=False)
    assert (done.returncode, done.stdout.strip()) == (0, "none passed"), done.stderr


@pytest.mark.parametrize(
    ("body", "writes"),
    [
        ("for _ in range(n):\n    tl.store(b + 1, tl.load(a + c))\n    a, b = b, a", "a b"),
        ("tl.store(tl.where(n > 0, a, b) + tl.load(c), 1)", "a b n"),
        ("elsewhere.save(b, 1)\ntl.store(pointer=a, value=1)", "a b"),
        ("helper(value=tl.load(a), to=(b, c))", "b c"),
    ],
)
def test_a_tuned_file_restores_whatever_may_be_written(body, writes):
    helper = "def helper(value, to):\n    tl.store(to[0], value)\n"
    tree = ast.parse(f"import triton.language as tl\n{helper}def kernel(a, b, c, n):\n{textwrap.indent(body, '    ')}")
    assert sorted(Effects(tree.body[-1], tree).writes) == writes.split()
