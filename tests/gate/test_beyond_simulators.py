"""An op that a simulator does not know is named as that, and a GPU settles it. Simulators stand in for the GPU."""

import contextlib

import pytest
from harness import Pair

from translate.core.diagnostics import Refusal
from translate.core.failure import Failure
from translate.gate import speed, validation
from translate.workers import remote
from translate.workers.worker import Answer

SOURCE = """
import cuda.tile as ct
import torch


@ct.kernel
def kernel(x, out):
    v = ct.load(x, (ct.bid(0),), (8,)).astype(ct.float32)
    ct.store(out, (ct.bid(0),), ct.cos(v).astype(out.dtype))


def run(x):
    out = torch.zeros_like(x)
    ct.launch(torch.cuda.current_stream(), (ct.cdiv(len(x), 8),), kernel, (x, out))
    return out
"""
EXAMPLES = ("run(f32[20])",)
# Loaded whole, this makes a worker's simulator forget an op.
FORGETS_COS = "\nimport translate.simulators.cutile\n\ndel translate.simulators.cutile._DIALECT['cos']\n"
ASSEMBLY = 'tl.inline_asm_elementwise("cos.approx.f32 $0, $1;", "=f,f", [v], tl.float32, True, 1)'


def edited(new):
    def edit(text):
        assert text.count("tl.cos(v)") == 1
        return text.replace("tl.cos(v)", new)

    return edit


@pytest.fixture
def check(write, tmp_path):
    """`on_gpu` is what the translation computes on the stand-in for a GPU, if there is to be one."""

    def pair(name, source, cosine, **options):
        (tmp_path / name).mkdir()
        made = Pair(write(source, f"{name}.py"), tmp_path / name, edited(cosine), **options)
        return cleanup.enter_context(contextlib.closing(made))

    def check(source, cosine, on_gpu=None, examples=()):
        simulated = pair("simulated", source, cosine, examples=examples)
        simulated.sides.real_source = simulated.sides.real_target = None
        if on_gpu:
            gpu = pair("gpu", SOURCE, on_gpu).sides
            simulated.sides.real_source, simulated.sides.real_target = gpu.source, gpu.target
        for example in examples:
            with pytest.raises(Exception, match="`cos` is not simulated"):
                simulated.sides.source.example(example)
        finder = simulated.finder("kernel")
        validation.validate(finder)
        return finder.verdict

    with contextlib.ExitStack() as cleanup:
        yield check


def refusal(check, *arguments, **options):
    with pytest.raises(Refusal) as caught:
        check(*arguments, **options)
    return caught.value.diagnostics[0]


def test_without_a_gpu_it_says_what_is_beyond_the_simulator(check):
    problem = refusal(check, SOURCE, ASSEMBLY)
    assert problem.code == "G206"
    assert "beyond the simulator: inline assembly" in problem.message
    assert "GPU can settle it" in problem.advice


def test_a_gpu_settles_a_translation(check):
    verdict = check(SOURCE, ASSEMBLY, on_gpu="tl.cos(v)")
    assert [each.code for each in verdict.diagnostics] == ["W420"]
    assert verdict.gpu_cases == verdict.cases > 10


def test_a_gpu_settles_a_source_on_the_users_calls(check):
    verdict = check(SOURCE + FORGETS_COS, "tl.cos(v)", on_gpu="tl.cos(v)", examples=EXAMPLES)
    assert ([each.code for each in verdict.diagnostics], verdict.gpu_cases) == (["W420"], 1)


@pytest.mark.parametrize(
    ("source", "cosine", "examples"),
    [(SOURCE, ASSEMBLY, ()), (SOURCE + FORGETS_COS, "tl.cos(v)", EXAMPLES)],
    ids=["translation", "source"],
)
def test_a_gpu_refuses_a_wrong_one(check, source, cosine, examples):
    problem = refusal(check, source, cosine, on_gpu="tl.sin(v)", examples=examples)
    assert (problem.code, "on the GPU" in problem.message) == ("G202", True)


def test_a_source_whose_machine_code_crashes_is_not_the_users_fault(write, tmp_path):
    class Crashing:
        def call(self, name, *args):
            raise Failure("fault", "an illegal instruction was encountered")

        def submit(self, name, *args):
            return Answer(lambda: self.call(name))

    (tmp_path / "draft").mkdir()
    with contextlib.closing(Pair(write(SOURCE), tmp_path / "draft")) as pair:
        pair.sides.real_source, pair.sides.real_target = remote._Proxy(Crashing()), pair.sides.target
        finder = pair.finder("kernel")
        validation.validate(finder)
        speed.benchmark(finder)
    assert finder.verdict.gpu_cases > 5
    assert "crashed" in finder.verdict.untimed
