"""Changes how torch runs a source: wider, noisier, and with the kernels' own choices where torch leaves one open."""

from typing import Any

import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from translate.gate.finders.function.draws import RANDOM_OPS, Draws
from translate.gate.finders.function.records import ANY_INTEGERS, REPEATED_INDICES

_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "convolution", "convolution_backward")
_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2, torch.float8_e8m0fnu)
_LOOSE_ON_INFINITY = ("var", "std", "norm", "upsample", "grid_sampler")
_SUMS = ("sum", "mean", "cumsum", "cumprod", "prod", "mv", "dot", "var", "std", "linalg_vector_norm", "_softmax")


def _stably_sorted(name: str, args: Any, kwargs: dict[str, Any]) -> tuple[torch.Tensor, ...]:
    """torch leaves the order of equal elements open."""
    x, *rest = args
    count = rest.pop(0) if name == "topk" else None
    axis, is_descending = (*rest, *(kwargs.get("dim", -1), kwargs.get("descending", name == "topk"))[len(rest) :])[:2]
    results = torch.sort(x, stable=True, dim=axis, descending=is_descending)
    return tuple(each if count is None else each.narrow(axis, 0, count).contiguous() for each in results)


def _scaled_product(a: Any, b: Any, *rest: Any, is_wide: bool) -> torch.Tensor:
    """Spelt out, since the CPU's has neither float64 nor a scale for each row."""
    scale_a, scale_b, bias, _, dtype = (*rest, None, None, None)[:5]
    total = a.double() @ b.double() * scale_a * scale_b + (0 if bias is None else bias)
    return total if is_wide else total.to(dtype or a.dtype)


def _writes_at_indices(name: str, args: Any) -> bool:
    if name.removesuffix("_") in ("index_put", "_index_put_impl"):
        is_masked = any(each is not None and each.dtype == torch.bool for each in args[1])
        return not (is_masked or any(args[3:4]))
    return name.removesuffix("_") in ("index_copy", "index_fill", "scatter")


def _require_single_writes(op: Any, args: Any) -> None:
    """Which of several writes to one element stays is left to chance, on a GPU."""
    counts = torch.zeros(args[0].shape, dtype=torch.int64)
    if "put" in op.__name__:
        torch.ops.aten.index_put_(counts, args[1], torch.ones((), dtype=torch.int64), True)
    elif "scatter" in op.__name__:
        counts.scatter_add_(args[1], args[2], torch.ones_like(args[2], dtype=torch.int64))
    else:
        counts = args[2].unique(return_counts=True)[1]
    if counts.numel() and counts.max() > 1:
        raise IndexError("it writes an element twice, and which value stays is undefined; give distinct indices")


class ReferenceMode(TorchDispatchMode):
    """With `noise`, what is summed or multiplied is first moved by that share, as one more rounding would move it."""

    only_observes = True  # or else output from torch would refuse to be the source of `tune`

    def __init__(
        self, is_wide: bool = False, noise: float = 0.0, truncates: bool = False, keeps_casts: bool = False
    ) -> None:
        super().__init__()
        self.draws = Draws()
        self.loose_on: set[str] = set()
        self.spreads_nan = False
        self._is_wide, self._noise, self._truncates = is_wide, noise, truncates
        self._kept_casts = (*_FLOAT8, torch.float16, torch.bfloat16) if keeps_casts else _FLOAT8
        self._has_softmax = False
        self._random = torch.Generator().manual_seed(0)

    def _widened(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor) and value.is_floating_point() and value.dim():
            return value.double()
        return torch.float64 if isinstance(value, torch.dtype) and value.is_floating_point else value

    def _moved(self, tensor: torch.Tensor, is_product: bool) -> torch.Tensor:
        if not tensor.is_floating_point():
            return tensor
        if is_product and self._truncates:
            return (tensor.float().view(torch.int32) & -(2**13)).view(torch.float32).to(tensor.dtype)
        jitter = 2 * torch.rand(tensor.shape, generator=self._random, dtype=tensor.dtype) - 1
        return tensor * (1 + self._noise * jitter)

    def _note(self, name: str, args: Any) -> None:
        """Finds the cases on which docs/from-torch.md lets a kernel differ from this op."""
        is_strided = name == "convolution" and (args[6] or max(args[3]) > 1)
        is_attention = "attention" in name or (name == "bmm" and self._has_softmax)
        self._has_softmax |= "softmax" in name
        self.spreads_nan |= bool(is_strided)
        if is_attention or name == "convolution_backward":
            self.loose_on |= {"nan", "infinite"}
        if is_strided or any(word in name for word in _LOOSE_ON_INFINITY):
            self.loose_on.add("infinite")
        if "shift" in name and isinstance(args[-1], torch.Tensor):
            counts = args[-1].long()
            if ((counts < 0) | (counts >= 8 * args[-1].itemsize)).any():  # which a kernel's language leaves open
                self.loose_on.add(ANY_INTEGERS)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = func.overloadpacket.__name__, kwargs or {}
        self._note(name, args)
        if name in RANDOM_OPS:
            result = func(*args, **kwargs)
            return result.copy_(self.draws.values(name, args, result))
        if name in ("topk", "sort") and args[0].dim():
            return _stably_sorted(name, args, kwargs)
        if name == "_scaled_mm":
            return _scaled_product(*args, **kwargs, is_wide=self._is_wide)
        if _writes_at_indices(name, args):
            self.loose_on.add(REPEATED_INDICES)
            _require_single_writes(func, args)
        if self._is_wide and name == "_to_copy" and kwargs.get("dtype") in self._kept_casts:
            return func(*args, **kwargs).double()  # it is the point of the call, and no error to allow for
        if self._is_wide and not (func.is_view or func._schema.is_mutable):
            args, kwargs = pytree.tree_map(self._widened, (args, kwargs))
        is_product = name in _PRODUCTS or "attention" in name
        if self._noise and (is_product or name in _SUMS or name.startswith("native_")):
            count = 3 if is_product else 1  # a norm's other arguments may be its running statistics
            args = [
                *pytree.tree_map_only(torch.Tensor, lambda each: self._moved(each, is_product), args[:count]),
                *args[count:],
            ]
        return func(*args, **kwargs)
