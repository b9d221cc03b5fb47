"""The calls to try, as source text with tensors, and the values to try them on."""

import functools
import math
import operator
import random
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

# Their results are random or unset, or only a GPU or a library of torch's own has them.
_SKIPPED = (
    "empty",
    "dropout",
    "rrelu",
    "jiterator",
    "bernoulli",
    "multinomial",
    "resize",
    "sparse",
    "_scaled_mm",
    "_unsafe_masked",
)
# On edge values, torch takes a step for each degree of a polynomial, and traps in a greatest common divisor.
_FATAL = re.compile("polynomial|gcd|lcm")
_DIVISIONS = ("div", "fmod", "remainder", "floor_divide")
_ELEMENTS = 4096
_LARGEST = 20_000  # elements in a sample's tensor

# Elementwise calls that OpInfo lacks, or has with tensors alone. `y` is never 0 in an integer dtype.
_OF_ANY = """
x + 3; 3 - x; x * -2; x + 0.5; x / 3; 3 / y; x // 3; x // -7; 7 // y; x % 3; x % -7; 7 % y; x + 300; x * 70000
torch.fmod(x, -3); torch.div(x, 3, rounding_mode="trunc"); torch.add(x, y, alpha=3); torch.sub(x, y, alpha=-2)
x ** 0; x ** 2; x ** 3; x ** 5; x ** 0.5; x ** -0.5; x ** 1.5; 2 ** x; 0.5 ** x; x * 0; x + 0; 0 - x; x * 1
x < 300; x >= -1; x == 256; x > 0.5; x == 0.1; x != 2**31; x <= 2**40; x < 1e6; x.clamp(-1, 2); x.clamp(0.5, 1.5)
x.clamp(y, y + 1); x.clamp(3, 1); torch.where(x > y, x, 2); torch.where(x > y, 0.1, y); x.masked_fill(x < y, 1)
x + y.double(); x * y.float(); x.float() + y.half(); x < y.float(); x == y.double(); x + (y > 0); x * (y > 0)
x.to(torch.float8_e5m2).float(); x.to(torch.float8_e4m3fn).float(); x.half().float(); x.bfloat16().float()
x.float().double(); x.half().bfloat16(); x.bfloat16().half(); torch.addcmul(x, x, y, value=2); x.bool().sum(0)
torch.full_like(x, 0.1) == x; torch.full_like(x, 0.1).double(); torch.empty_like(x, dtype=torch.half).copy_(x).float()
"""
_OF_FLOATS = """
x // 0.1; x % 0.1; x % math.inf; x ** -1; x ** -2; x ** -3; x ** 4; torch.round(x, decimals=2); x * -0.0; x + 1e-50
F.gelu(x); F.gelu(x, approximate="tanh"); F.hardswish(x); F.leaky_relu(x, 0.2); F.softplus(x, 3, 5); F.elu(x, 2.0)
F.celu(x, 0.5); F.threshold(x, 0.1, 2); F.hardtanh(x, -0.1, 0.3); F.softshrink(x, 0.1); F.hardshrink(x, 0.1)
torch.logit(x, 1e-6); torch.nan_to_num(x, 1, 2, 3); torch.lerp(x, y, 0.3); torch.lerp(x, y, 0.8); x * 1e300
torch.logaddexp2(x, y); torch.addcdiv(x, x, y, value=2); F.smooth_l1_loss(x, y, reduction="none"); x / 1e-40
F.huber_loss(x, y, reduction="none"); F.mse_loss(x, y, reduction="none"); F.soft_margin_loss(x, y, reduction="none")
F.binary_cross_entropy_with_logits(x, y.sigmoid(), reduction="none"); F.kl_div(x, y, reduction="none")
"""
_OF_INTEGERS = """
x << 3; x >> 3; x << 40; x >> 40; x & 0x55; x | -2; x ^ 300; x + y.int(); x * y.long(); x < y.to(torch.uint8)
x + y.to(torch.uint8); x - y.to(torch.int8); (x * x) // 3; (x + y) % 5; (x + y).long(); (-x).float(); (x * y) > 0
(x * x + y).float(); x.clone().clamp_max_(y.long() * 300); x.clone().remainder_((y.long() & 255) + 300)
"""
# Calls whose form in torch changes with their sizes, and ones that index. Each is followed by its tensors' shapes.
# A shape that starts with `i` is of indices.
_SIZED = """
F.interpolate(x, scale_factor=1.2) | 2 3 6 5
F.interpolate(x, scale_factor=1.2) | 2 3 6
F.interpolate(x, scale_factor=1.2) | 1 2 6 5 5
F.interpolate(x, scale_factor=2.1) | 2 3 10 11
F.interpolate(x, scale_factor=2.1) | 2 3 10
F.interpolate(x, scale_factor=0.7) | 2 3 10 11
F.interpolate(x, size=(7, 41)) | 2 3 7 10
F.interpolate(x, scale_factor=1.2, mode="nearest-exact") | 2 3 5 5
F.interpolate(x, scale_factor=1.2, mode="linear") | 2 3 5
F.interpolate(x, scale_factor=1.2, mode="bilinear") | 2 3 5 5
F.interpolate(x, scale_factor=1.2, mode="bicubic") | 2 3 5 5
F.interpolate(x, scale_factor=0.5, mode="bilinear", align_corners=True) | 2 2 4 4
F.interpolate(x, scale_factor=1.5, recompute_scale_factor=True) | 2 3 5 7
F.avg_pool2d(x, 3, 2, 1, ceil_mode=True) | 2 3 10 12
F.avg_pool2d(x, 2, 3, 1, ceil_mode=True, count_include_pad=False) | 2 3 7 8
F.max_pool2d(x, 3, 2, ceil_mode=True) | 2 3 10 12
F.max_pool1d(x, 2, 2, 1, ceil_mode=True) | 2 3 9
F.adaptive_avg_pool2d(x, (3, 2)) | 2 5 6 4
F.conv2d(x, y, stride=2, padding=1) | 2 4 9 9, 5 4 3 3
F.pad(x, (2, 2), mode="reflect") | 2 5 3
F.batch_norm(x, None, None, training=True) | 2 3
x.var(0) + x.std(1)[:, None] | 2 3
x[:, -3:] * 2 | 2 4
x[1::2] + 1 | 5 2
x.roll(3, 1) | 2 4
x.chunk(3, 1) | 2 7
x[y] | 5 3, i4
x[:, [0, -2]] | 3 4
x[torch.arange(y.shape[0], device=x.device), y] | 4 3, i4
F.embedding(y - 1 + 1, x)[:2] | 5 3, i7
F.cross_entropy(x, y, label_smoothing=0.1) | 6 4, i6
F.one_hot(y, 4) * x | 4, i6
x.gather(1, x.argmax(1, keepdim=True)) | 3 5
F.scaled_dot_product_attention(x[:, :, :1], y, y) | 1 2 3 8, 1 2 9 8
"""


@dataclass(frozen=True)
class Sample:
    op: str
    text: str  # an expression, in which `{0}` stands for the first tensor
    tensors: tuple[Tensor, ...]
    is_written_out: bool = False  # here, and not by OpInfo

    def __str__(self) -> str:
        kinds = (f"{str(each.dtype).removeprefix('torch.')}{list(each.shape)}" for each in self.tensors)
        return self.text.format(*kinds)


@functools.cache
def op_infos() -> list[Any]:
    from torch.testing._internal.common_methods_invocations import op_db  # it takes seconds

    return [op for op in op_db if not any(word in op.full_name for word in _SKIPPED)]


def _is_elementwise(op: Any) -> bool:
    return type(op).__name__ in ("UnaryUfuncInfo", "BinaryUfuncInfo")


def _callee(op: Any) -> str | None:
    for owner in ("torch", "torch.Tensor"):
        try:
            found = operator.attrgetter(f"{owner}.{op.name}".removeprefix("torch."))(torch)
        except AttributeError:
            continue
        if callable(found):
            return f"{owner}.{op.name}"
    return None


def _spelled(value: Any, tensors: list[Tensor]) -> str:
    """Code for an argument. Its tensors are added to the list. ValueError if it has no such code."""
    if isinstance(value, Tensor):
        if value.layout != torch.strided or not 0 < value.numel() <= _LARGEST:
            raise ValueError("the tensor is empty, large or sparse")
        tensors.append(value.detach().cpu())  # where there is a GPU, samples of `to` use it
        return f"{{{len(tensors) - 1}}}"
    if isinstance(value, list | tuple):
        items = "".join(f"{_spelled(each, tensors)}, " for each in value)
        return f"[{items}]" if isinstance(value, list) else f"({items})"
    if isinstance(value, float) and not math.isfinite(value):
        return f'float("{value}")'
    if value is None or value is ... or type(value) in (bool, int, float, str, slice, torch.dtype, torch.memory_format):
        return repr(value)
    raise ValueError(f"{type(value).__name__} cannot be written out")


def _from_op_info(op: Any, given: Any) -> Sample | None:
    tensors: list[Tensor] = []
    options = {key: value for key, value in given.kwargs.items() if key not in ("device", "requires_grad")}
    try:
        arguments = [_spelled(each, tensors) for each in (given.input, *given.args)]
        arguments += [f"{key}={_spelled(value, tensors)}" for key, value in options.items()]
    except ValueError:
        return None
    if op.name.endswith("multi_head_attention_forward"):
        return None  # its samples all have dropout
    if not tensors:  # a factory, which is told its device by a tensor
        tensors.append(torch.zeros(2))
        arguments.append("device={0}.device")
    return Sample(op.full_name, f"{_callee(op)}({', '.join(arguments)})", tuple(tensors))


def general(op: Any, dtype: torch.dtype, seed: int) -> list[Sample]:
    """OpInfo's samples of an op that is not elementwise, shuffled."""
    if _is_elementwise(op) or not _callee(op) or dtype not in op.supported_dtypes("cpu"):
        return []
    found = filter(None, (_from_op_info(op, each) for each in op.sample_inputs("cpu", dtype)))
    samples = list({str(each): each for each in found}.values())
    random.Random(f"{seed} {op.full_name} {dtype}").shuffle(samples)
    return sorted(samples, key=lambda sample: sample.tensors[0].numel() == 1)


def edge_values(dtype: torch.dtype) -> Tensor:
    if dtype == torch.bool:
        return torch.tensor([False, True])
    if not dtype.is_floating_point:
        limits = torch.iinfo(dtype)
        sizes = [0, 1, 2, 3, 7, 8, 31, 32, 33, 63, 64, 100, 127, 128, 255, 2049, 46341, 2**24 + 1, 2**31, 2**53 + 1]
        numbers = {limits.min, limits.min + 1, limits.max - 1, limits.max, *sizes, *(-each for each in sizes)}
        return torch.tensor(sorted(each for each in numbers if limits.min <= each <= limits.max), dtype=dtype)
    limits = torch.finfo(dtype)
    sizes = [0, limits.tiny * limits.eps, limits.tiny / 2, limits.tiny, 1e-20, limits.eps, 0.1, 0.5, 1 - limits.eps, 1]
    sizes += [1.5, 2, 2.5, 3, 20, 88.5, 464, 61440, 1 / limits.eps + 1, 1e20, limits.max, math.inf]
    return torch.tensor([*sizes, *(-each for each in sizes), math.nan], dtype=torch.float64).to(dtype)


def _operands(dtype: torch.dtype, seed: int) -> tuple[Tensor, Tensor]:
    """Every pair of edge values, and then random ones of all magnitudes."""
    generator = torch.Generator().manual_seed(seed)
    pairs = torch.cartesian_prod(edge_values(dtype), edge_values(dtype))
    shape = (_ELEMENTS - len(pairs), 2)
    if dtype.is_floating_point:
        reach = torch.tensor([1, 4, 12, 100, 800]).repeat(_ELEMENTS)[: shape[0], None]
        values = (2 * torch.rand(shape, generator=generator, dtype=torch.float64) - 1) * reach
        powers = (2 * torch.rand(shape, generator=generator, dtype=torch.float64) - 1) * 0.99
        values[::3] = (values.sign() * torch.finfo(dtype).max ** powers)[::3]
    else:
        values = torch.randint(-(2**62), 2**62, shape, generator=generator)
        values >>= torch.randint(0, 63, shape, generator=generator)
    x, y = torch.cat([pairs, values.to(dtype)]).unbind(1)
    return x.contiguous(), y.contiguous()


def _divisor(x: Tensor, y: Tensor) -> Tensor:
    """Without the integer divisions that C leaves undefined."""
    if y.is_floating_point() or y.dtype == torch.bool:
        return y
    return y.masked_fill((y == 0) | ((y.long() == -1) & (x == torch.iinfo(x.dtype).min)), 1)


def elementwise(dtype: torch.dtype, seed: int) -> Iterator[Sample]:
    x, y = _operands(dtype, seed)
    divisor = _divisor(x, y)
    for op in filter(_is_elementwise, op_infos()):
        if op.name.startswith("__") or _FATAL.search(op.name) or not _callee(op):
            continue
        options = op.sample_kwargs("cpu", dtype if dtype.is_floating_point else torch.float32, x)[0]
        tensors = (x,) if type(op).__name__ == "UnaryUfuncInfo" else (x, divisor if op.name in _DIVISIONS else y)
        arguments = [f"{{{n}}}" for n in range(len(tensors))]
        arguments += [f"{key}={value!r}" for key, value in options.items() if not isinstance(value, Tensor)]
        yield Sample(op.full_name, f"{_callee(op)}({', '.join(arguments)})", tensors)
    lines = _OF_ANY + (_OF_FLOATS if dtype.is_floating_point else _OF_INTEGERS)
    for text in filter(None, map(str.strip, lines.replace("\n", ";").split(";"))):
        yield written(text, x, divisor)


def written(text: str, *tensors: Tensor) -> Sample:
    """An expression in `x`, `y` and `z`."""
    numbered = re.sub(r"\b[xyz]\b", lambda name: f"{{{'xyz'.index(name[0])}}}", text)
    return Sample(text, numbered, tensors, is_written_out=True)


def written_out(dtype: torch.dtype) -> Iterator[Sample]:
    torch.manual_seed(0)

    def made(shape: str) -> Tensor:
        sizes = [int(each) for each in shape.removeprefix("i").split()]
        return torch.randint(3, sizes) if shape.startswith("i") else (3 * torch.randn(sizes)).to(dtype)

    for line in _SIZED.strip().splitlines():
        text, shapes = line.split(" | ")
        yield written(text, *map(made, shapes.split(", ")))


def _scattered(tensor: Tensor, numbers: Sequence[float], share: float) -> Tensor:
    choices = torch.tensor(numbers, dtype=torch.float64).to(tensor.dtype)
    return torch.where(torch.rand(tensor.shape) < share, choices[torch.randint(len(numbers), tensor.shape)], tensor)


def _resized(tensors: Sequence[Tensor], chooser: random.Random) -> list[Tensor]:
    """One size takes another value wherever it stands."""
    old = chooser.choice(sorted({size for each in tensors for size in each.shape if size > 1}))
    new = chooser.choice([1, 2, old - 1, old + 1, old + 1, 2 * old, 2 * old + 1])
    shapes = [[new if size == old else size for size in each.shape] for each in tensors]
    return [each.flatten()[torch.randint(each.numel(), shape)] for each, shape in zip(tensors, shapes, strict=True)]


def variants(tensors: Sequence[Tensor], seed: int, resizes: int) -> Iterator[tuple[str, list[Tensor]]]:
    """The sample's own tensors, and others that the same translation has to compute rightly or reject."""
    torch.manual_seed(seed)
    yield "own values", list(tensors)
    of_floats = {
        "ties": lambda each: _scattered((each / 4).round(), [0.0, -0.0], 0.2),
        "large values": lambda each: each * 300,
        "NaN": lambda each: _scattered(each, [math.nan], 0.1),
        "infinities": lambda each: _scattered(each, [math.inf, -math.inf], 0.1),
        "mostly -inf": lambda each: _scattered(each, [-math.inf], 0.8),
    }
    if any(each.is_floating_point() for each in tensors):
        for name, change in of_floats.items():
            yield name, [change(each) if each.is_floating_point() else each for each in tensors]
    for at, each in enumerate(tensors):
        if not each.is_floating_point() and each.dtype != torch.bool:
            limits = torch.iinfo(each.dtype)
            extremes = [limits.min // 2 + 1, limits.max // 2 + 1]
            for name, numbers in {"-1": [-1], "100": [100], "extremes": extremes}.items():
                yield f"{name} in tensor {at}", [*tensors[:at], _scattered(each, numbers, 0.5), *tensors[at + 1 :]]
    chooser = random.Random(seed)
    for _ in range(resizes if any(each.numel() > 1 for each in tensors) else 0):
        resized = _resized(tensors, chooser)
        yield f"sizes {[list(each.shape) for each in resized]}", resized
