"""Triton kernels under a library's own decorators, which derive from Triton's classes and look inside the kernel."""

import torch
import triton
import triton.language as tl


class FirstThatFits(triton.runtime.Autotuner):
    def __init__(self, fn, configs):
        super().__init__(fn, fn.arg_names, configs, [], None, None)

    def run(self, *args, **kwargs):
        for config in self.configs:
            self.best_config = config
            try:
                return self.fn.run(*args, **kwargs, **config.all_kwargs())
            except (triton.OutOfResources, triton.CompilationError):
                continue
        raise AssertionError("no configuration fits")


class Remembering(triton.KernelInterface):
    """Goes straight to the compiled kernel after the first launch."""

    def __init__(self, fn):
        self.fn, self.compiled = fn, None
        while not isinstance(fn, triton.JITFunction):
            fn = fn.fn
        self.key = fn.cache_key
        self.constants = [each.name for each in fn.params if each.is_constexpr]

    def run(self, *args, grid, warmup):
        if self.compiled:
            settings = self.fn.best_config.kwargs
            self.compiled[(*grid(settings), 1, 1)](*args, *(settings[name] for name in self.constants))
        else:
            self.compiled = self.fn.run(*args, grid=grid, warmup=warmup)


@Remembering
@lambda fn: FirstThatFits(fn, [triton.Config({"BLOCK": 8}), triton.Config({"BLOCK": 32})])
@triton.jit
def increment(x, n, BLOCK: tl.constexpr):
    tl.static_assert(BLOCK > 8)
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    tl.store(x + at, tl.load(x + at, mask=at < n) + 1, mask=at < n)


def case_decorators_of_a_library():
    x = torch.zeros(50, device="cuda")
    for _ in range(2):
        increment[lambda meta: (triton.cdiv(50, meta["BLOCK"]),)](x, 50)
    assert x.tolist() == [2] * 50 and increment.constants == ["BLOCK"]


TIMED = []


def timer(launch, quantiles):
    launch()
    TIMED.append(len(globals()["REMEMBERED"]))  # a translation notes each search there
    return [1 / len(TIMED)] * 3


@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], [], do_bench=timer)
@triton.jit
def number(x, BLOCK: tl.constexpr):
    tl.store(x + tl.arange(0, BLOCK), tl.arange(0, BLOCK))


def case_only_a_tuners_winner_is_searched():
    x, searches = torch.zeros(128, device="cuda"), len(globals()["REMEMBERED"])
    number[(1,)](x)
    assert x.tolist() == list(range(128))
    assert [*TIMED, len(globals()["REMEMBERED"])] == [searches, searches, searches + 1]


@triton.jit
def as_floats(x, out, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    tl.store(out + at, tl.load(x + at).to(tl.float32))


def case_a_reinterpreted_tensor():
    x, out = torch.arange(16.0, device="cuda").half(), torch.zeros(16, device="cuda")
    as_floats[(1,)](triton.reinterpret(x.view(torch.uint8), tl.float16), out, tl.constexpr(16))
    assert torch.equal(out, x.float())
