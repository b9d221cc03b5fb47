"""Ops that are recorded in another form. torch's own shape rules for them would fix sizes, or pick a library."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses.fake_tensor import FakeTensor, unset_fake_temporarily

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.torch.tracing import sorting
from translate.compiler.frontends.torch.tracing.draws import DRAWS
from translate.compiler.frontends.torch.tracing.losses import smooth_l1_gradient
from translate.compiler.frontends.torch.tracing.resizing import grid_sample

_IN_FOR_EACH = {"maximum": "clamp_min", "minimum": "clamp_max", "norm": "linalg_vector_norm"}
_POOLS = {"max_pool2d_with_indices": 2, "max_pool3d_with_indices": 3, "avg_pool2d": 2, "avg_pool3d": 3}


def _reflection_pad(recorder: Any, x: Tensor, amounts: list[Any]) -> Any:
    for n, amount in enumerate(amounts):
        recorder.require_at_most(amount + 1, x.shape[-1 - n // 2])
    return NotImplemented


def _convolution(recorder: Any, x: Tensor, weight: Tensor, bias: Tensor | None, *rest: Any) -> Tensor:
    *settings, is_transposed, output_padding, groups = rest
    rank = x.dim() - 2
    strides, paddings, dilations, extras = (list(each) * (rank // len(each)) for each in (*settings, output_padding))
    shape = [x.shape[0], weight.shape[1] * groups if is_transposed else weight.shape[0]]
    torch._check(x.shape[1] == (weight.shape[0] if is_transposed else weight.shape[1] * groups))
    torch._check(bias is None or bias.shape[0] == shape[1])
    torch._check(x.dtype == weight.dtype)
    for size, length, stride, padding, dilation, extra in zip(
        x.shape[2:], weight.shape[2:], strides, paddings, dilations, extras, strict=True
    ):
        reach = (int(length) - 1) * dilation + 1
        if is_transposed:
            shape.append((size - 1) * stride - 2 * padding + reach + extra)
        else:
            shape.append((size + 2 * padding - reach) // stride + 1)
    return recorder.record("convolution", [x, weight, bias, *rest], {}, lambda: x.new_empty(shape))


def _convolution_backward(recorder: Any, grad: Tensor, x: Tensor, weight: Tensor, *rest: Any) -> Any:
    def results() -> tuple[Tensor | None, ...]:
        shapes = zip((x.shape, weight.shape, grad.shape[1:2]), rest[-1], strict=True)
        return tuple(x.new_empty(shape) if is_wanted else None for shape, is_wanted in shapes)

    return recorder.record("convolution_backward", [grad, x, weight, *rest], {}, results)


def _window_count(ceil_mode: bool, size: Any, length: Any, stride: Any, padding: Any, dilation: Any) -> Any:
    spare = 2 * padding - (length - 1) * dilation - 1
    if ceil_mode:  # the last window may overhang, but may not start in the padding
        spare = min(spare + stride - 1, padding - 1)
    return (size + spare) // stride + 1


def _pool_backward(name: str) -> Callable[..., Any]:
    def record(recorder: Any, grad: Tensor, x: Tensor, *rest: Any) -> Tensor:
        return recorder.record(name, [grad, x, *rest], {}, lambda: x.new_empty(x.shape))

    return record


def _pool(name: str, rank: int) -> Callable[..., Any]:
    def record(recorder: Any, x: Tensor, lengths: Any, strides: Any, paddings: Any, *rest: Any) -> Any:
        dilations, ceil_mode = rest if "max" in name else ([1], rest[0])
        columns = (list(each) * (rank // len(each)) for each in (lengths, strides or lengths, paddings, dilations))
        rows = zip(x.shape[-rank:], *columns, strict=True)
        shape = [*x.shape[:-rank], *(_window_count(ceil_mode, *row) for row in rows)]

        def results() -> Any:
            return (x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)) if "max" in name else x.new_empty(shape)

        return recorder.record(name, [x, lengths, strides, paddings, *rest], {}, results)

    return record


def _batch_norm(recorder: Any, x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Any:
    *running, is_training, momentum, eps = rest
    for each in (weight, bias, *running):
        torch._check(each is None or each.shape[0] == x.shape[1])
    if not is_training:
        return NotImplemented
    count = math.prod(x.shape[2:], start=x.shape[0])
    recorder.require_at_most(2, count)

    def results() -> tuple[Tensor, ...]:
        wide = torch.promote_types(x.dtype, torch.float32)
        return x.new_empty(x.shape), *(x.new_empty(x.shape[1:2], dtype=wide) for _ in range(3))

    def update() -> None:
        for old, new in zip(running, (mean, variance * count / (count - 1)), strict=False):
            if old is not None:
                old.copy_(old * (1 - momentum) + new * momentum)

    y, mean, scale, variance = recorder.record("batch_statistics", [x, weight, bias, eps], {}, results)
    recorder.within(update)
    return y, mean, scale


def _split_with_sizes(recorder: Any, x: Tensor, sizes: list[Any], axis: int) -> list[Tensor]:
    torch._check(sum(sizes) == x.shape[axis])
    starts = [sum(sizes[:n]) for n in range(len(sizes))]
    return [
        recorder.record("slice", [x, axis, at], {}, lambda at=at, size=size: x.narrow(axis, at, size), "view")
        for at, size in zip(starts, sizes, strict=True)
    ]


def _split(recorder: Any, x: Tensor, size: Any, axis: int) -> list[Tensor]:
    if isinstance(size, list):
        return _split_with_sizes(recorder, x, size, axis)
    whole, part = (n.node.hint if isinstance(n, torch.SymInt) else n for n in (x.shape[axis], size))
    count, left = divmod(whole, part)
    sizes = [size] * count
    if left:
        torch._check(x.shape[axis] < size * (count + 1))
        sizes.append(x.shape[axis] - size * count)
    return _split_with_sizes(recorder, x, sizes, axis)


def _view_scatter(view: Any) -> Callable[..., Any]:
    """torch's shape rule for these ops does not check that the source fits."""

    def check(recorder: Any, x: Tensor, source: Tensor, *rest: Any) -> Any:
        for size, given in zip(recorder.within(view, x, *rest).shape, source.shape, strict=True):
            torch._check(size == given)
        return NotImplemented

    return check


def _unbind(recorder: Any, x: Tensor, axis: int) -> list[Tensor]:
    return recorder.within(lambda: [x.select(axis, n) for n in range(int(x.shape[axis]))])


def _constant(recorder: Any, values: Tensor) -> Any:
    if isinstance(values, FakeTensor):
        return NotImplemented
    with unset_fake_temporarily():
        numbers = values.flatten().tolist()
    result = recorder.record("constant", [numbers], {}, lambda: torch.empty(values.shape, dtype=values.dtype))
    recorder.constants.note(result, values)
    return result


def _dropout(recorder: Any, x: Tensor, p: float, is_training: bool | None) -> Any:
    def run() -> tuple[Tensor, Tensor]:
        kept = torch.empty_like(x, dtype=torch.bool).bernoulli_(1 - p)
        return x * kept * (1 / (1 - p) if p < 1 else 0), kept

    return NotImplemented if is_training is False else recorder.within(run)


def _index(recorder: Any, x: Tensor, indices: list[Tensor | None]) -> Any:
    if any(each is not None and each.dtype in (torch.bool, torch.uint8) for each in indices):
        raise Unsupported("a mask as an index gives a size that depends on the data; use `torch.where`", "T111")
    return NotImplemented


def _restrided(recorder: Any, x: Tensor, shape: list[Any], strides: list[Any], start: Any = None) -> Any:
    """torch gives a pooled image other strides along its axes of size 1, which changes nothing."""
    axes = zip(x.shape, x.stride(), shape, strides, strict=False)
    is_same = len(shape) == x.dim() and all(a == b and (a == 1 or step == new) for a, step, b, new in axes)
    return x if is_same and start is None and "pool" in recorder.origin().op else NotImplemented


def for_each(recorder: Any, name: str, args: list[Any], kwargs: dict[str, Any]) -> Any:
    """A `_foreach_` op, as the op of this name on each of its lists' elements."""
    word, mark = name.removesuffix("_"), "_" * name.endswith("_")
    word = _IN_FOR_EACH.get(word, word)
    if word in ("addcmul", "addcdiv"):
        if isinstance(args[3], Tensor):
            raise Unsupported(f"`_foreach_{name}` with a tensor of values is not supported", "T102")
        args, kwargs = args[:3], {"value": args[3]}
    op = getattr(torch.ops.aten, word + mark)
    count = max(len(each) for each in args if isinstance(each, list))

    def one(n: int) -> Any:
        rest = [each[n] if isinstance(each, list) else each for each in (*args, *kwargs.values())]
        return op(*rest[: len(args)], **dict(zip(kwargs, rest[len(args) :], strict=True)))

    results = recorder.within(lambda: [one(n) for n in range(count)])
    return None if mark else results


# Each takes the recorder and the op's arguments. It returns `NotImplemented` to leave the op to the usual route.
SPECIALS: dict[str, Callable[..., Any]] = {
    "convolution": _convolution,
    "convolution_backward": _convolution_backward,
    **dict.fromkeys(("native_batch_norm", "_native_batch_norm_legit"), _batch_norm),
    **dict.fromkeys(("split", "unsafe_split"), _split),
    **dict.fromkeys(("split_with_sizes", "unsafe_split_with_sizes"), _split_with_sizes),
    **dict.fromkeys(("lift_fresh", "lift_fresh_copy"), _constant),
    "native_dropout": _dropout,
    **{name: _pool(name, rank) for name, rank in _POOLS.items()},
    **{f"{name}_backward": _pool_backward(f"{name}_backward") for name in _POOLS},
    **{f"reflection_pad{rank}d": _reflection_pad for rank in (1, 2, 3)},
    "smooth_l1_loss_backward": lambda recorder, *args: recorder.within(smooth_l1_gradient, *args),
    "grid_sampler_2d": lambda recorder, *args: recorder.within(grid_sample, *args),
    "select_scatter": _view_scatter(torch.ops.aten.select.int),
    "slice_scatter": _view_scatter(torch.ops.aten.slice.Tensor),
    **dict.fromkeys(("as_strided", "as_strided_"), _restrided),
    "unbind": _unbind,
    "index": _index,
    "topk": sorting.top,
    "sort": sorting.sort,
    **DRAWS,
}
