"""Calls of a Triton file's host functions, which the gate finds with no options."""

import contextlib
from dataclasses import replace

import numpy as np
import pytest

from translate.checking import judging
from translate.compiler.convert import convert
from translate.core.options import Options
from translate.gate import checker, in_worker
from translate.gate.finders.host_calls import stage
from translate.workers import remote

HEAD = """
import torch
import triton
import triton.language as tl


@triton.jit
def scale_rows(x, weight, y, starts, T, stride, D: tl.constexpr, BT: tl.constexpr, HAS_STARTS: tl.constexpr):
    sequence = tl.program_id(1)
    if HAS_STARTS:
        first = tl.load(starts + sequence)
        T = tl.load(starts + sequence + 1) - first
    else:
        first = sequence * T
    rows = tl.program_id(0) * BT + tl.arange(0, BT)[:, None]
    columns = tl.arange(0, D)[None, :]
    values = tl.load(x + (first + rows) * stride + columns, mask=rows < T)
    factors = tl.load(weight + (first + rows) * 2 * D + columns, mask=rows < T)
    tl.store(y + (first + rows) * D + columns, values * factors, mask=rows < T)


@triton.heuristics({"HAS_STARTS": lambda args: args["starts"] is not None})
@triton.jit
def fill(out, starts, n, BLOCK: tl.constexpr, HAS_STARTS: tl.constexpr):
    offsets = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(out + offsets, offsets.to(tl.float32), mask=offsets < n)
"""
SEQUENCES = """
def scale(x, weight, starts=None):
    B, T, D = x.shape
    count = B if starts is None else len(starts) - 1
    y = torch.empty_like(x)
    scale_rows[triton.cdiv(T, 16), count](x, weight, y, starts, T, x.stride(1), D, 16, starts is not None)
    return y
"""
FILL = "fill[(triton.cdiv(out.numel(), 256),)](out, None, out.numel(), BLOCK=256)"


@pytest.fixture
def pool_for(write, tmp_path):
    with contextlib.ExitStack() as cleanup:

        def start(host):
            file = write(HEAD + host)
            draft = convert(file, "triton", "cutile")
            job = judging.job_for(file, "triton", "cutile", draft, tmp_path / "draft.py")
            return cleanup.enter_context(checker.workers_for(job))

        yield start


def test_offsets_are_filled_by_their_use(pool_for):
    cases = stage.found_calls(pool_for(SEQUENCES)).cases["scale_rows"]
    assert cases[0].arguments["starts"] is None
    packed = next(case.arguments for case in cases if case.arguments["HAS_STARTS"])
    starts = packed["starts"].values
    assert (starts[0], starts[-1]) == (0, packed["T"])
    assert (np.diff(starts) > 0).all()
    assert packed["x"].shape[0] == 1
    assert {case.arguments["x"].dtype for case in cases} == {"float16", "bfloat16", "float32"}


def test_some_indices_equal_the_value_to_ignore(pool_for):
    host = """
@triton.jit
def pick(x, rows, y, ignored):
    row = tl.load(rows + tl.program_id(0))
    if row != ignored:
        tl.store(y + tl.program_id(0), tl.load(x + row))

def run(x, rows, ignored=-100):
    pick[(len(rows),)](x, rows, torch.zeros(len(rows)), ignored)
"""
    lowest = {int(case.arguments["rows"].values.min()) for case in stage.found_calls(pool_for(host)).cases["pick"]}
    assert lowest == {0, -100}


def test_an_array_whose_shape_the_host_never_reads_is_grown(pool_for):
    pool = pool_for(SEQUENCES)
    case = stage.found_calls(pool).cases["scale_rows"][0]
    source = remote.create(pool.start(True), in_worker.PointerSource, pool.job.source, "sm_90", False).result()
    trial = source.guessed(pool.job.kernels[0], case)
    batch, length, width = case.arguments["x"].shape
    assert trial.case.arguments["weight"].shape == ((2 * batch * length - 1) * width,)
    assert trial.case.arguments["x"].shape == (batch, length, width)


def test_a_guessed_call_gives_a_launch_to_time_whose_arrays_are_large_enough(pool_for):
    pool = pool_for(SEQUENCES)
    job, starts = pool.job, [pool.start(True) for _ in range(2)]
    host = remote.create(starts[0], in_worker.HostSource, job.source, "sm_90").result()
    source = remote.create(starts[1], in_worker.PointerSource, job.source, "sm_90", False).result()
    case = source.fit_to_time(job.kernels[0], host.enlarged(host.search(job.kernels, []).calls)["scale_rows"][0])
    batch, length, _ = case.arguments["x"].shape
    assert case.grid == (length // 16, batch, 1)
    assert length >= 1024
    assert case.arguments["weight"].end >= 2 * case.arguments["x"].end


HOSTS = {
    "asserts": (
        f"""
def run(out, other, groups: int):
    assert out.dtype == other.dtype == torch.float32
    assert out.shape == other.shape
    if out.ndim != 3 or out.shape[2] != 20:
        raise ValueError
    assert out.shape[1] % groups == 0 and groups > 4
    {FILL}
""",
        lambda out: out.dtype == "float32" and out.shape[2:] == (20,),
    ),
    "docstring": (
        f'''
def run(out):
    """
    Args:
        out (torch.Tensor):
            of shape `[B, T, 5, D]`.
    """
    {FILL}
''',
        lambda out: len(out.shape) == 4 and out.shape[2] == 5,
    ),
    "fallback and branch": (
        f"""
def run(out):
    if out.dtype != torch.bfloat16:
        return out.zero_()
    rows, columns = out.shape
    if columns <= 500:
        out.zero_()
    else:
        {FILL}
""",
        lambda out: out.dtype == "bfloat16" and out.shape[1] > 500,
    ),
    "backward": (
        f"""
class Twice(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return x.sum(0)

    @staticmethod
    def backward(ctx, gradient):
        out = gradient.new_empty(7, 3)
        {FILL}
""",
        lambda out: out.shape == (7, 3),
    ),
    "method": (
        f"""
class Layer(torch.nn.Module):
    def __init__(self, anything):
        raise NotImplementedError

    def forward(self, batch):
        assert self.width == 24
        out = torch.empty(batch.tokens.shape[0], self.width)
        {FILL}
""",
        lambda out: out.shape[1] == 24,
    ),
}


@pytest.mark.parametrize("name", HOSTS)
def test_a_guess_is_repaired_until_it_launches(pool_for, name):
    host, is_right = HOSTS[name]
    assert is_right(stage.found_calls(pool_for(host)).cases["fill"][0].arguments["out"])


def test_the_files_own_call_is_shrunk_to_check_and_kept_to_time(pool_for):
    found = stage.found_calls(
        pool_for(f"""
def run(out, key):
    assert hash(key) == hash(1234567)
    {FILL}

run(torch.empty(4096, 3, 4096, dtype=torch.float64, device="cuda"), 1234567)
""")
    )
    small, real = found.cases["fill"][0].arguments["out"], found.at_real_sizes["fill"][0].arguments["out"]
    assert (small.dtype, small.shape[1]) == ("float64", 3)
    assert small.shape[0] == small.shape[2] < 200
    assert (real.shape, real.values) == ((4096, 3, 4096), None)


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("triton.cdiv(out.numel(), 256)", "1 + out.numel() // 128", "gives `fill` the grid"),
        ('["starts"] is not None', '["starts"] is None', "HAS_STARTS=True"),
        ("return out", "return out + 1", "gives other results"),
        ("return out", "return missing", "NameError"),
    ],
)
def test_host_code_that_differs_is_refused(pool_for, right, wrong, message):
    pool = pool_for(f"\ndef run(out):\n    {FILL}\n    return out\n")
    before, found, after = pool.job.target.path.read_text().partition("def run(out)")
    right = right if right in before + after else right.replace("triton.", "")
    before, after = (
        (before, after.replace(right, wrong, 1)) if right in after else (before.replace(right, wrong), after)
    )
    pool.job.target.path.write_text(before + found + after)
    (diagnostic,) = stage.compare(pool)
    assert diagnostic.code == "G202"
    assert message in diagnostic.message


def test_the_verdict_says_whether_host_code_ran(write):
    def what_ran(host):
        file = write(HEAD + host)
        draft = convert(file, "triton", "cutile")
        verdict = judging.judge(file, replace(draft, kernels=draft.kernels[1:]), Options("triton", "cutile"))
        assert not verdict["refusals"]
        return verdict["checked"]["what_ran"]

    assert "1 call makes the same launches" in what_ran(f"\ndef run(out):\n    {FILL}\n")
    assert "Host code not checked" in what_ran(f"\ndef run(out):\n    assert torch.version.hip\n    {FILL}\n")
