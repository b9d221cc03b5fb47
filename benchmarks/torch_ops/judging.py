"""Says which elements of a result are wrong. Every difference that is let through has a rule here."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import torch
from samples import Sample
from torch import Tensor

# Relative to an element. A fast exponential of 88 is off by 88 roundings of float32.
_TOLERANCES = {torch.float64: 1e-12, torch.float32: 2e-5, torch.float16: 2**-9, torch.bfloat16: 2**-6}
_TO_INTEGER = re.compile(r"torch\.Tensor\.(byte|char|short|int|long)\(")
_EXTREMES = re.compile(r"max|min|clamp|relu|hardtanh|softshrink|lerp|logaddexp")
# A product and a sum may be one instruction, which rounds, and overflows, once.
_FUSED = re.compile(r"alpha=|addcmul|addcdiv|lerp|kl_div")
# torch's own formula is a difference, such as 1 + erf(x) below zero, so its error goes with the operands.
_CANCELLING = re.compile(r"gelu|ndtr|with_logits|tanhshrink|logaddexp")
# Whether an infinity stays one, or meets another and gives NaN, depends on the order of the steps.
_REARRANGED = re.compile(r"var_mean|std_mean|norm|backward|linear|bicubic")
# torch's own kernels disagree on whether a masked key's NaN shows, and on where a coordinate of NaN lies.
_UNSETTLED = re.compile(r"attention|grid_sample")
# The gradient for an element that is NaN. torch divides a product by it, and its kernels disagree on hardswish.
_LEAVES_OUT_NAN = re.compile(r"prod|hardswish")
# The weight is padded with zeros to whole strides, so NaN reaches a few more results, as in cuDNN's FFT and Winograd.
_PADDED = re.compile(r"conv")


@dataclass(frozen=True)
class Answers:
    """torch's results. Where its own kernels for the CPU and the GPU differ, either is right."""

    eager: Sequence[Tensor]
    exact: Tensor | None  # from float64 inputs
    is_gradient: bool


def _near(found: Tensor, answer: Tensor, allowed: Tensor) -> Tensor:
    is_same = (found == answer) | (found.isnan() & answer.isnan())
    return is_same | (((found - answer).abs() <= allowed) & answer.isfinite())


def _finite(values: Tensor) -> Tensor:
    return values.nan_to_num(0, 0, 0).abs()


def _right_floats(
    sample: Sample, tensors: Sequence[Tensor], found: Tensor, answers: Answers, is_elementwise: bool
) -> Tensor:
    limits = torch.finfo(found.dtype)
    dtypes = [found.dtype] if is_elementwise else [found.dtype, *(each.dtype for each in sample.tensors)]
    tolerance = max(_TOLERANCES.get(each, 0) for each in dtypes)
    eager = [each.double() for each in answers.eager]
    # A result may be as far from the exact one as torch's is, and may be the exact one where torch's overflows.
    exact = eager[0] if answers.exact is None else answers.exact.double()
    slack = 2 * _finite(eager[0] - exact) + 2 * limits.tiny * limits.eps
    if not is_elementwise:  # a sum's rounding goes with its terms, and not with what is left of them
        slack = slack.max() + tolerance * _finite(exact).max()
    elif _FUSED.search(sample.text) or _CANCELLING.search(sample.text):
        slack += 4 * limits.eps * sum(_finite(each.double()) for each in tensors)
    if is_elementwise and "mish" in sample.text:  # x times an exponential, which has few bits once it is subnormal
        slack = slack + limits.tiny * limits.eps * _finite(tensors[0].double())
    if answers.is_gradient:  # formulas such as y * (1 - y) leave a rounding of the incoming gradient, which is near 1
        slack = slack + 2 * limits.eps
    right = torch.zeros(found.shape, dtype=torch.bool)
    values = found.double()
    for answer in (*eager, exact.to(found.dtype).double()):
        near = _near(values, answer, tolerance * answer.abs() + slack)
        # IEEE 754 leaves open which of two zeros is the larger, and a sum's zero depends on its order.
        if is_elementwise and not _EXTREMES.search(sample.text):
            near &= ~((values == 0) & (answer == 0) & (values.signbit() != answer.signbit()))
        right |= near
    if is_elementwise and _FUSED.search(sample.text):
        right |= torch.stack([each.double().abs() >= limits.max / 100 for each in tensors]).any(0)
    if not is_elementwise and not all(each.isfinite().all() for each in tensors):
        if _REARRANGED.search(sample.text) or answers.is_gradient:
            right |= ~values.isfinite() & ~eager[0].isfinite()
        if answers.is_gradient and _LEAVES_OUT_NAN.search(sample.text):
            right |= eager[0].isnan()
        if _PADDED.search(sample.text):
            right |= values.isnan()
        if _UNSETTLED.search(sample.text):
            right |= True
    return right


def _undefined(sample: Sample, tensors: Sequence[Tensor], found: Tensor) -> Tensor | bool:
    """C leaves open what a float becomes in an integer dtype that has no room for it. Narrow ones go through int32."""
    if not (_TO_INTEGER.match(sample.text) and tensors[0].is_floating_point()):
        return False
    limits, values = torch.iinfo(torch.int64 if found.dtype == torch.int64 else torch.int32), tensors[0].double()
    return ~((values > limits.min - 1.0) & (values < limits.max + 1.0))


def has_to_raise(error: Exception) -> bool:
    """Where torch does. A norm's `normalized_shape` only repeats its weight's shape, and the weight's is taken."""
    return "normalized_shape" not in str(error)


def difference(sample: Sample, tensors: Sequence[Tensor], found: Tensor, answers: Answers, is_elementwise: bool) -> str:
    """What is wrong with one result, or ""."""
    expected = answers.eager[0]
    if all((found.shape, found.dtype) != (each.shape, each.dtype) for each in answers.eager):
        return f"{found.dtype}{list(found.shape)} for {expected.dtype}{list(expected.shape)}"
    exact = answers.exact if answers.exact is not None and answers.exact.shape == found.shape else None
    answers = Answers([each for each in answers.eager if each.shape == found.shape], exact, answers.is_gradient)
    if not found.numel():
        return ""
    if found.is_floating_point():
        right = _right_floats(sample, tensors, found, answers, is_elementwise)
    else:
        right = torch.stack([found == each for each in answers.eager]).any(0) | _undefined(sample, tensors, found)
    wrong = (~right).flatten().nonzero().flatten().tolist()
    shown = []
    for at in wrong[:: len(wrong) // 4 + 1]:
        operands = [each[at].item() for each in tensors] if is_elementwise and found.dim() else at
        shown.append(f"at {operands}: {found.flatten()[at].item()} for {answers.eager[0].flatten()[at].item()}")
    return f"{len(wrong)} of {found.numel()} differ; {'; '.join(shown)}" if wrong else ""
