"""An output is ordinary code for its toolkit: its owner can launch it, tune it, and put it into a graph."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path

import cuda.tile as ct
import numpy as np
import pytest
from harness import has_gpu, zeros
from numpy.testing import assert_array_equal

from translate.compiler.convert import convert

SOURCE = Path(__file__).with_name("launched_kernels.py")
TARGETS = ["triton", pytest.param("tilelang", marks=pytest.mark.gpu)]
PRELUDE = """
import torch, triton, output
device = "cuda" if torch.cuda.is_available() else "cpu"
torch.manual_seed(0)

def inputs(rows=70):
    a, b = torch.randn(rows, 48, device=device).half(), torch.randn(48, 40, device=device).half()
    return torch.ones(rows * 40, device=device), a, b

def check(function, rows=70):
    total, a, b = inputs(rows)
    product = (2 * a.float() @ b.float()).half()
    torch.testing.assert_close(function(total, a, b), product + 1, atol=0.05, rtol=0.01)
    torch.testing.assert_close(total, 1 + 0.5 * product.view(-1).float(), atol=0.05, rtol=0.01)
"""


@pytest.fixture
def use(tmp_path):
    """Runs a script beside the translation: on a GPU, or under Triton's interpreter."""

    def use(script, target="triton", edit=lambda text: text, interprets=True):
        (tmp_path / "output.py").write_text(edit(convert(SOURCE, "cutile", target).text))
        environment = os.environ | {"TILE_TRANSLATE_TUNING_DIR": str(tmp_path / "winners"), "DISABLE_AUTOTUNE": "0"}
        if not has_gpu():
            environment |= {"TRITON_INTERPRET": "1"} if interprets else {"DISABLE_AUTOTUNE": "1"}
        command = [sys.executable, "-c", PRELUDE + textwrap.dedent(script)]
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr[-3000:]
        return done.stdout.split()

    return use


def test_a_triton_kernel_is_launched_in_the_usual_way(use):
    use("""
        assert isinstance(output._accumulate, triton.runtime.Autotuner)
        total, x = torch.ones(1000, device=device), torch.arange(1000.0, device=device)
        grid = lambda meta: (triton.cdiv(1000, meta["TILE"]),)
        output._accumulate[grid](total, (1000,), (1,), x, (1000,), (1,), scale=2.0, TILE=128)
        output.accumulate(None, (8,), total, x, TILE=128, scale=1.0)
        assert torch.equal(total, 1 + 3 * x)
    """)


SIMULATED = """
if device == "cpu":  # the interpreter has no compiled kernels to go to
    from translate.gate.toolkits import Mode
    from translate.gate.toolkits.launches import Toolkits
    from translate.workers import fake_cuda

    fake_cuda.install("sm_90")
    toolkits = Toolkits("sm_90", emitted=output.__file__)
    toolkits.install_only("triton")
    toolkits.begin(lambda launch: launch.simulate(Mode()))
"""


def test_a_repeated_launch_takes_the_new_arrays_and_keeps_none(use):
    script = """
for rows in (70, 70, 70, 70, 33, 70):
    check(output.layer, rows)
assert output.PLANS and all(any(plans.values()) for plans in output.PLANS.values())
for start, scale in [(0, 2.0)] * 3 + [(1, 2.0)] * 3 + [(1, 0.0)] * 3 + [(1, -0.0)]:
    total, x = torch.full([1001], -0.0, device=device)[start:][:1000], torch.rand(1000, device=device)
    output.accumulate(None, (8,), total, x, scale, 128)
    assert torch.equal(total.view(torch.int32), (-0.0 + scale * x).view(torch.int32))
for x in (total, total, total, x):  # at first one array is both arguments
    expected = total.add_(1) + x
    output.accumulate(None, (8,), total, x, 1.0, 128)
    assert torch.equal(total, expected)
repeats = lambda: output.took_shortcut(output.accumulate.function, None, (8,), (total, x, 1.0, 128))
assert all([repeats(), repeats()])
with mock.patch("torch.cuda.current_device", lambda: 7):
    assert not repeats()  # a compiled kernel belongs to one device
given = []
for _ in range(4):
    total = torch.zeros(512, device=device)
    given.append(weakref.ref(total))
    output.accumulate(None, (4,), total, x[:512], 1.0, 128)
gc.collect()
assert not any(each() is not None for each in given[1:-1])
"""
    use("import gc, weakref; from unittest import mock" + SIMULATED + script, interprets=False)


def test_what_its_owner_adds_to_a_launch_function_runs_every_time(use):
    script = """
total, x = torch.zeros(1000, device=device), torch.ones(1000, device=device)
for _ in range(5):
    output.accumulate(None, (8,), total, x, 2.0, 128)
assert torch.equal(total, 2 * x)
"""
    launch = "    _accumulate[grid]("
    use(SIMULATED + script, edit=lambda text: text.replace(launch, "    total[:] = 0\n" + launch), interprets=False)


def test_threads_may_share_a_first_call(use):
    use("""
        from concurrent.futures import ThreadPoolExecutor

        def count(size):
            total, x = torch.zeros(size, device=device), torch.ones(size, device=device)
            for _ in range(5):
                output.accumulate(None, (size // 128,), total, x, 1.0, 128)
            return torch.equal(total, 5 * x)

        with ThreadPoolExecutor(4) as pool:
            assert all(pool.map(count, [256, 512, 1024, 2048]))
    """)


def test_its_owner_can_list_other_configurations(use):
    listed = "[triton.Config({'TILE': 64}, num_warps=2), triton.Config({'TILE': 256}, num_warps=4)]"
    script = """
        total, x = torch.ones(1000, device=device), torch.arange(1000.0, device=device)
        output._accumulate[lambda meta: (triton.cdiv(1000, meta["TILE"]),)](total, (1000,), (1,), x, (1000,), (1,), 2.0)
        assert torch.equal(total, 1 + 2 * x) and output._accumulate.best_config.kwargs["TILE"] in (64, 256)
    """
    use(script, edit=lambda text: text.replace("configs(num_warps=[1, 2, 4, 8, 16, 32])", listed))


@pytest.mark.parametrize("target", TARGETS)
def test_launches_stay_in_one_graph(use, target):
    script = """
        backend = "inductor" if device == "cuda" else "aot_eager"
        compiled = torch.compile(output.layer, fullgraph=True, backend=backend)
        for rows in (70, 33, 100):
            check(compiled, rows)

        class Layer(torch.nn.Module):
            def forward(self, *tensors):
                return output.layer(*tensors)

        for strict in (False, True):
            torch.export.save(torch.export.export(Layer(), inputs(), strict=strict), "layer.pt2")
            check(torch.export.load("layer.pt2").module())
    """
    use(script, target)
    use('check(torch.export.load("layer.pt2").module())', target)


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["triton", "tilelang"])
def test_launches_can_be_captured_in_a_cuda_graph(use, target):
    script = """
        def replayed(total, a, b):
            graph = torch.cuda.CUDAGraph()
            with torch.cuda.graph(graph):
                result = output.layer(total, a, b)
            graph.replay()
            return result

        check(replayed)  # the first call of all
        check(output.layer, 200)
        check(replayed, 200)
        compiled = torch.compile(output.layer, fullgraph=True, mode="reduce-overhead")
        for _ in range(3):
            check(compiled)
    """
    use(script, target)


@pytest.mark.gpu
@pytest.mark.parametrize("target", ["triton", "tilelang"])
def test_a_second_process_searches_nothing(use, target, tmp_path):
    script = """
        timed = []
        time_launch = output.time_launch
        output.time_launch = lambda *arguments: timed.append(1) or time_launch(*arguments)
        check(output.layer, 100_000)
        print(len(timed))
    """
    assert int(use(script, target)[-1]) > 2
    assert use(script, target)[-1] == "0"
    for file in (tmp_path / "winners").iterdir():
        file.write_text("{")
    assert int(use(script, target)[-1]) > 2


@ct.kernel
def with_ones(x, narrow, out, count: int, divisor: int):
    small = ct.load(narrow, (0,), (4,))
    for _ in range(2):
        count = count * 3
    wide = small * 100 * x.shape[0] + small * divisor * 100
    ct.store(out, (0,), wide + count + (x.shape[0] - 4) // 2 + ct.astype(x.shape[0], ct.int8) + ~(x.shape[0] > 1))


def test_sizes_and_integers_that_are_1_keep_their_dtype(run):
    narrow, out = np.array([1, 2, 3, 100], np.int8), zeros(4, dtype=np.int32)
    run(with_ones, 1, zeros(1), narrow, out, 1, 1)
    assert_array_equal(out, (narrow * np.int8(100)) + narrow.astype(np.int32) * 100 + 9 - 2 + 1 + 1)


@ct.kernel
def scaled(x, out, FACTOR: ct.Constant):
    ct.store(out, (0,), (ct.load(x, (0,), (4,)) * FACTOR).astype(ct.float32))


def test_constants_that_are_equal_in_python_get_their_own_kernels(run):
    x, out = np.full(4, 100, np.int8), zeros(4)
    for factor, expected in (2, -56), (2.0, 200), (0.0, 0.0), (-0.0, -0.0):
        run(scaled, 1, x, out, factor)
        assert repr(float(out[0])) == repr(float(expected))


class Kernels:
    @staticmethod
    @ct.kernel
    def named_like_options(stream, grid: int, num_warps: ct.Constant[int], options: ct.Constant[int]):
        HINTS = grid + num_warps
        ct.store(stream, (0,), ct.full((4,), HINTS * options, ct.int32))


def test_a_kernel_may_stand_in_a_class_and_use_the_launchs_own_names(run):
    out = zeros(4, dtype=np.int32)
    run("named_like_options", 1, out, 5, 2, 3)
    assert_array_equal(out, 21)
