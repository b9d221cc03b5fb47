"""TileLang's profiler. Its functions keep TileLang's parameters, in their order."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch


def do_bench(
    fn: Callable[[], Any],
    warmup: float = 25,
    rep: float = 100,
    _n_warmup: int = 0,
    _n_repeat: int = 0,
    quantiles: Sequence[float] | None = None,
    *,
    return_mode: str = "mean",
    **options: Any,
) -> Any:
    """Milliseconds for one call with a cold cache, over about `rep` milliseconds of calls."""

    def times(count: int) -> torch.Tensor:
        events = [[torch.cuda.Event(enable_timing=True) for _ in range(2)] for _ in range(count)]
        for start, end in events:
            torch.zeros(2**28, dtype=torch.int8, device="cuda")
            start.record()
            fn()
            end.record()
        torch.cuda.synchronize()
        return torch.tensor([start.elapsed_time(end) for start, end in events], device="cpu")

    estimate = max(times(3).min().item(), 1e-3)
    found = times(min(max(int(rep / estimate), 3), 1000))
    if quantiles:  # a single one gives a number
        return found.quantile(torch.tensor(quantiles, device="cpu")).squeeze().tolist()
    return getattr(found, return_mode)().item()


def assert_mostly_close(
    tensor_a: torch.Tensor,
    tensor_b: torch.Tensor,
    rtol: float = 1e-2,
    atol: float = 1e-3,
    max_mismatched_ratio: float = 0.001,
    verbose: bool = False,
    equal_nan: bool = True,
    check_device: bool = True,
    check_dtype: bool = True,
    *others: Any,
    **options: Any,
) -> bool:
    if tensor_a.shape != tensor_b.shape or (check_dtype and tensor_a.dtype != tensor_b.dtype):
        raise AssertionError(f"{tensor_a.dtype}{list(tensor_a.shape)} is not {tensor_b.dtype}{list(tensor_b.shape)}")
    is_close = torch.isclose(tensor_a.double(), tensor_b.to(tensor_a.device).double(), rtol, atol, equal_nan)
    wrong = is_close.numel() - is_close.sum().item()
    if wrong > int(is_close.numel() * max_mismatched_ratio):
        raise AssertionError(f"{wrong} of {is_close.numel()} elements differ")
    return True


class Profiler:
    def __init__(self, func: Callable[..., Any], inputs: Callable[[], Sequence[Any]]) -> None:
        self.func = func
        self._get_inputs = inputs

    def do_bench(
        self,
        func: Any = None,
        warmup: float = 25,
        rep: float = 100,
        n_warmup: int = 0,
        n_repeat: int = 0,
        input_tensors: Any = None,
        **options: Any,
    ) -> Any:
        run = functools.partial(func or self.func, *(input_tensors or self._get_inputs()))
        return do_bench(run, warmup, rep, **options)

    def results(self, reference_program: Any, input_tensors: Any) -> tuple[list[Any], list[Any]]:
        """The program's outputs and the reference's."""
        inputs = input_tensors or self._get_inputs()
        expected = reference_program(*inputs)
        found = self.func(*inputs)
        found, expected = ([each] if torch.is_tensor(each) else list(each or ()) for each in (found, expected))
        if len(found) != len(expected):
            raise AssertionError(f"the program has {len(found)} outputs, and its reference {len(expected)}")
        return found, expected

    def assert_allclose(
        self,
        reference_program: Any,
        input_tensors: Any = None,
        atol: float = 1e-2,
        rtol: float = 1e-2,
        max_mismatched_ratio: float = 0.01,
    ) -> None:
        for pair in zip(*self.results(reference_program, input_tensors), strict=True):
            if all(each is not None for each in pair):
                a, b = (each.float() if each.is_floating_point() and each.itemsize == 1 else each for each in pair)
                assert_mostly_close(a, b, rtol, atol, max_mismatched_ratio)

    def manual_assert_close(
        self, reference_program: Any, input_tensors: Any = None, manual_check_prog: Any = None
    ) -> None:
        manual_check_prog(*self.results(reference_program, input_tensors))
