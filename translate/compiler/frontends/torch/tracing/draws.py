"""Random ops, from uniform numbers that kernels draw. docs/from-torch.md defines them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from translate.compiler.frontends.errors import Unsupported

_WIDEST_RANGE = 2**16  # of integers: 24 random bits favour none of so few by more than 0.4%


def _uniform(recorder: Any, shape: Sequence[Any]) -> Tensor:
    return recorder.record("draw", [], {}, lambda: torch.empty(shape, dtype=torch.float32))


def _between(recorder: Any, like: Tensor, low: float = 0.0, high: float = 1.0) -> Tensor:
    """A half type must not round up to the end."""
    unit = _uniform(recorder, like.shape)
    largest = 1 - torch.finfo(like.dtype).eps / 2
    return recorder.within(lambda: unit.clamp_max(largest) * (high - low) + low)


def _normal(recorder: Any, like: Tensor, mean: Any = 0.0, deviation: Any = 1.0) -> Tensor:
    first, second = _uniform(recorder, like.shape), _uniform(recorder, like.shape)
    return recorder.within(lambda: (-2 * (1 - first).log()).sqrt() * (2 * math.pi * second).cos() * deviation + mean)


def _integers(recorder: Any, like: Tensor, *bounds: Any) -> Tensor:
    low, high = (0, *map(int, bounds))[-2:]
    if high - low > _WIDEST_RANGE:
        raise Unsupported(f"random integers from a range wider than {_WIDEST_RANGE} are not supported", "T102")
    unit = _uniform(recorder, like.shape)
    return recorder.within(lambda: ((unit * 2**24).long() * (high - low) >> 24) + low)


def _new(values: Callable[..., Tensor], default: torch.dtype | None = None) -> Callable[..., Tensor]:
    """For an op whose last argument is a shape."""

    def run(recorder: Any, *args: Any, dtype: torch.dtype | None = None, generator: Any = None, **_: Any) -> Tensor:
        _refuse(generator)
        like = torch.empty(args[-1], dtype=dtype or default)
        return recorder.within(values(recorder, like, *args[:-1]).to, like.dtype)

    return run


def _alike(values: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(recorder: Any, x: Tensor, *args: Any, dtype: torch.dtype | None = None, **options: Any) -> Tensor:
        return _new(values, x.dtype)(recorder, *args, x.shape, dtype=dtype, **options)

    return run


def _into(values: Callable[..., Tensor]) -> Callable[..., Tensor]:
    def run(recorder: Any, x: Tensor, *args: Any, generator: Any = None) -> Tensor:
        _refuse(generator)
        return recorder.within(x.copy_, values(recorder, x, *args))

    return run


def _bernoulli(recorder: Any, x: Tensor, *rest: Any, generator: Any = None) -> Any:
    """With a probability for each element."""
    if rest:
        return NotImplemented
    _refuse(generator)
    unit = _uniform(recorder, x.shape)
    recorder.within(lambda: torch.ops.aten._assert_async((x >= 0) & (x <= 1), "a probability is out of range"))
    return recorder.within(lambda: (unit < x).to(x.dtype))


def _refuse(generator: Any) -> None:
    if generator is not None:
        raise Unsupported("a generator of your own is not supported", "T102")


DRAWS: dict[str, Callable[..., Any]] = {
    "rand": _new(_between),
    "rand_like": _alike(_between),
    "uniform_": _into(_between),
    "randn": _new(_normal),
    "randn_like": _alike(_normal),
    "normal_": _into(_normal),
    "randint": _new(_integers, torch.int64),
    "randint_like": _alike(_integers),
    "bernoulli": _bernoulli,
}
