"""Changes how torch runs a source: wider, noisier, and with the kernels' own dropout masks."""

import itertools
from typing import Any

import numpy as np
import torch
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from translate.gate.finders.function.records import ANY_INTEGERS

_PRODUCTS = ("mm", "bmm", "addmm", "baddbmm", "convolution", "convolution_backward")
_FLOAT8 = (torch.float8_e4m3fn, torch.float8_e5m2)
_LOOSE_ON_INFINITY = ("var", "std", "norm", "upsample", "grid_sampler")
_SUMS = ("sum", "mean", "cumsum", "cumprod", "prod", "mv", "dot", "var", "std", "linalg_vector_norm", "_softmax")


def seed_for(draw: int) -> np.ndarray[Any, Any]:
    """The two words that both sides take for their n-th dropout."""
    return np.random.default_rng(draw).integers(0, 2**31, 2, dtype=np.int32)


class DropoutSeeds:
    """Stands in for the seeds that a translation's host code draws, so that its masks are the source's."""

    def __init__(self) -> None:
        self._draws = itertools.count()

    @staticmethod
    def is_drawn_by(op: str, args: Any) -> bool:
        return op == "random_" and args[0].numel() == 2

    def draw(self, into: torch.Tensor) -> torch.Tensor:
        return into.copy_(torch.from_numpy(seed_for(next(self._draws))))


def kept(seed: np.ndarray[Any, Any], count: int, probability: float) -> np.ndarray[Any, Any]:
    """The generator that docs/from-torch.md defines."""
    bits = np.arange(count, dtype=np.uint32)
    for word in seed.astype(np.uint32):
        bits ^= word
        bits = (bits ^ bits >> 15) * np.uint32(0x2C1B3C6D)
        bits = (bits ^ bits >> 12) * np.uint32(0x297A2D39)
        bits ^= bits >> 15
    return bits >> 8 < round(probability * 2**24)


class ReferenceMode(TorchDispatchMode):
    """With `noise`, what is summed or multiplied is first moved by that share, as one more rounding would move it."""

    only_observes = True  # or else output from torch would refuse to be the source of `tune`

    def __init__(
        self, is_wide: bool = False, noise: float = 0.0, truncates: bool = False, keeps_casts: bool = False
    ) -> None:
        super().__init__()
        self.draws = 0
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
        if name in ("bernoulli_", "bernoulli"):
            probability = args[1] if len(args) > 1 else kwargs.get("p", 0.5)
            mask = kept(seed_for(self.draws), args[0].numel(), probability)
            self.draws += 1
            target = args[0] if name.endswith("_") else torch.empty_like(args[0])
            return target.copy_(torch.from_numpy(mask).view(target.shape))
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
