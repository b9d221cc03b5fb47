"""Runs probes and their translations, and judges what differs. `RULES` has every difference that is allowed."""

import contextlib
import importlib.util
import itertools
import re
from dataclasses import dataclass

import ml_dtypes
import numpy as np
import torch
from harness import Pair
from probe_files import as_tensors, inputs_for, operands, source_text
from probes import Probe, probes

from translate.compiler.convert import convert
from translate.compiler.ir.dtypes import FLOATS, FP8, HALVES, INTEGERS, SIGNED, UNSIGNED, bits
from translate.gate.case import numpy_dtype

TARGETS = {
    "cutile": ("triton", "tilelang"),
    "tilelang": ("triton", "cutile"),
    "triton": ("cutile", "tilelang", "triton"),
}
_MODULES = itertools.count()


@dataclass(frozen=True)
class Kernel:
    source: str
    family: str
    dtype: str
    is_fixed: bool  # whether the file names its dtype
    probes: tuple[Probe, ...]

    @staticmethod
    def of(source, family, dtype, is_fixed, pattern=""):
        """With the probes whose text has this pattern."""
        chosen = (each for each in probes(source, family, dtype) if is_fixed or not each.needs_dtype)
        return Kernel(source, family, dtype, is_fixed, tuple(each for each in chosen if re.search(pattern, each.text)))

    def __str__(self):
        return f"{self.family} {self.dtype} {'fixed' if self.is_fixed else 'open'}"

    def write(self, folder):
        path = folder / f"probes_{next(_MODULES)}.py"
        path.write_text(source_text(self.source, self.family, self.dtype, self.probes, self.is_fixed))
        return path

    def inputs(self):
        return as_tensors(inputs_for(self.probes, self.family, self.dtype))


def on_gpu(kernel, folder, target=None):
    """The results of the source, or of its translation."""
    path = kernel.write(folder)
    if target:
        text = convert(path, kernel.source, target).text
        path = path.with_stem(f"{path.stem}_{target}")
        path.write_text(text)
    spec = importlib.util.spec_from_file_location(path.stem, path)
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    floats, integers, cells = module.run(kernel.inputs())
    cells = cells.view(torch.uint8).cpu().numpy().view(numpy_dtype(kernel.dtype))
    return floats.cpu().numpy(), integers.cpu().numpy(), cells


def in_workers(kernel, folder, target):
    """The results of both sides, from the gate's workers: simulated, unless there is a GPU."""
    path, drafts = kernel.write(folder), folder / target
    drafts.mkdir(exist_ok=True)
    torch.save(kernel.inputs(), path.with_suffix(".pt"))
    call = f"run(torch.load({str(path.with_suffix('.pt'))!r}))"
    with contextlib.closing(Pair(path, drafts, target=target, source=kernel.source, examples=("",))) as pair:
        return pair.evaluate(call, "source"), pair.evaluate(call, "target")


@dataclass(frozen=True)
class Lanes:
    """One probe's operands and results. Floats are float64."""

    source: str
    target: str
    dtype: str
    probe: Probe
    x: np.ndarray
    y: np.ndarray
    want: np.ndarray
    got: np.ndarray

    @property
    def rows(self):
        """What each lane of a reduction combines."""
        return _wide(inputs_for((), "tiles", self.dtype)["Rows"])

    def has(self, pattern):
        return bool(re.search(pattern, self.probe.text))

    def within(self, ulps):
        """Infinity counts as the number after the largest. A zero has to be matched in sign."""
        limits = ml_dtypes.finfo(numpy_dtype(self.probe.result))
        most, step = float(limits.max), float(limits.eps)
        want, got = np.clip(self.want, -most, most), np.clip(self.got, -most, most)
        unit = np.maximum(np.exp2(np.floor(np.log2(np.abs(want)))) * step, float(limits.smallest_subnormal))
        ulps = ulps if bits(self.probe.result) > 16 else np.ceil(ulps / 4)
        is_lost = ((want == 0) | (got == 0)) & (np.signbit(want) != np.signbit(got))
        return (np.abs(want - got) <= ulps * unit) & ~is_lost

    def differing(self):
        if self.probe.result not in FLOATS:
            return self.want != self.got
        same = (self.want.view(np.int64) == self.got.view(np.int64)) | (np.isnan(self.want) & np.isnan(self.got))
        return ~(same | self.within(self.probe.ulps) if self.probe.ulps else same)


def undefined_division(lanes):
    """The source leaves it undefined to divide an integer by zero, or the least one by -1."""
    is_division = lanes.probe.op in ("floordiv", "mod", "cdiv", "trunc_div", "trunc_mod") and lanes.has(r"\by\b")
    if is_division and lanes.dtype in INTEGERS:
        return (lanes.y == 0) | (lanes.dtype in SIGNED) & (lanes.x == np.iinfo(lanes.dtype).min) & (lanes.y == -1)


def undefined_shift(lanes):
    """The source leaves it undefined to shift by a negative count, or by the width or more."""
    if lanes.probe.op in ("lshift", "rshift") and lanes.has(r"\by\b"):
        return (lanes.y < 0) | (lanes.y >= bits(lanes.dtype))


def undefined_conversion(lanes):
    """The source leaves it undefined to convert a float to an integer that has no room for it."""
    if lanes.probe.op == "cast" and lanes.dtype in FLOATS and lanes.probe.result in INTEGERS:
        value = np.trunc(lanes.x / lanes.y if lanes.has("x / y") else lanes.x)
        limits = np.iinfo(lanes.probe.result)
        return ~((value >= limits.min) & (value < limits.max + 1.0))


def rounded_exponent(lanes):
    """In float32, e**x is 2**(x * log2(e)). Rounding that product has the effect of moving x by one place."""
    if lanes.probe.op in ("exp", "sigmoid") and lanes.probe.result == "float32":
        return lanes.within(4 + 1.5 * np.minimum(np.abs(lanes.x.astype(float)), 104))


def signed_absolute_value(lanes):
    """cuTile 1.9 takes the operand of `abs` for signed. An unsigned value stays as it is in the output."""
    if lanes.source == "cutile" and lanes.probe.op == "abs" and lanes.dtype in UNSIGNED:
        return lanes.got == lanes.x.astype(np.int64)


def either_zero(lanes):
    """No language says whether 0.0 or -0.0 is the larger."""
    if re.fullmatch(r"(reduce_|atomic_)?(max|min)", lanes.probe.op):
        return lanes.want == lanes.got


def nan_in_memory(lanes):
    """Triton's atomic maximum and minimum compare bits, so they may replace a NaN that the array started with."""
    if lanes.target == "triton" and lanes.probe.op in ("atomic_max", "atomic_min") and lanes.dtype in FLOATS:
        return np.isnan(lanes.x)


def overflow_in_c(lanes):
    """TileLang writes C++, where signed overflow is undefined, and narrow integers wrap in vectors alone.

    The output always wraps.
    """
    if lanes.source != "tilelang" or lanes.probe.result not in INTEGERS or lanes.probe.result in ("uint32", "uint64"):
        return None
    if lanes.probe.op == "cdiv":
        total, limits = (
            lanes.x.astype(object) + (lanes.y.astype(object) if lanes.has(r"\by\b") else 8),
            np.iinfo(lanes.dtype),
        )
        return ((total <= limits.min) | (total > limits.max)).astype(bool)
    if lanes.has("absmax") and lanes.dtype in SIGNED:
        return (lanes.rows == np.iinfo(lanes.dtype).min).any(1)
    return lanes.want.astype(lanes.probe.result).astype(np.int64) == lanes.got


def missed_magnitude(lanes):
    """On a GPU, TileLang's own `reduce_absmax` of signed integers misses some negative values. The output is exact."""
    if lanes.source == "tilelang" and lanes.has("absmax") and lanes.dtype in SIGNED:
        return np.abs(lanes.rows.astype(object)).max(1) == lanes.got


def negated_least_integer(lanes):
    """The least integer has no opposite. NVIDIA's compilers may not wrap it, on either side, if it is widened next."""
    if lanes.probe.op in ("neg", "abs", "sub") and lanes.dtype in ("int16", "int32"):
        top = 2 ** (bits(lanes.dtype) - 1)
        return (np.abs(lanes.want) == top) & (lanes.got == -lanes.want)


def subnormal_atomic_sum(lanes):
    """An atomic sum of float32 flushes subnormals, unless the compiler picks a bulk instruction for it."""
    if lanes.probe.op == "atomic_add" and lanes.dtype == "float32":
        return np.abs(lanes.want - lanes.got) < 2.0**-124


def start_of_reduction(lanes):
    """A reduction may start from its identity, which shows if all it meets is NaN, or -0.0."""
    if lanes.dtype in FLOATS and lanes.probe.op in ("reduce_max", "reduce_min", "argmax", "argmin"):
        return np.isnan(lanes.rows).all(1) & (not lanes.has("propagate_nan"))
    if lanes.probe.op in ("sum", "cumsum", "dot") or (lanes.probe.op, lanes.target) == ("take", "cutile"):
        return lanes.want == lanes.got


def approximation(lanes):
    """The source asks for a rough function, good only in a range. The output may be more exact."""
    if not lanes.has(r"APPROX|T\.__"):
        return None
    is_far = {"truediv": np.abs(lanes.y) > 2.0**126} | dict.fromkeys(("sin", "cos", "tan"), np.abs(lanes.x) > 1.5)
    floor = 2.0**-20 if lanes.probe.op in ("sin", "cos", "tan", "log", "log2") else 2.0**-149
    return (np.abs(lanes.want - lanes.got) <= 2.0**-10 * np.abs(lanes.want) + floor) | is_far.get(lanes.probe.op, False)


def rounded_twice(lanes):
    """A narrow float may be made by way of float32, and TileLang cuts an integer's last bits off: one place."""
    is_narrow = lanes.probe.op == "cast" and lanes.probe.result in (*HALVES, *FP8)
    if lanes.dtype == "float64" and lanes.has("tfloat32"):
        return lanes.within(2**13) & (lanes.x.astype(np.float32) != lanes.x)
    if is_narrow and lanes.dtype in (*INTEGERS, "float64"):
        is_exact_in_float32 = lanes.x.astype(np.float32).astype(lanes.x.dtype) == lanes.x
        return lanes.within(1) & (~is_exact_in_float32 | (lanes.source == "tilelang"))


def bfloat16_with_integers(lanes):
    """Where the caller picks both dtypes, the integer and the result may be rounded another way, or not at all."""
    other = re.search(r"\bv_(\w+)", lanes.probe.text)
    kinds = {lanes.dtype, other and other[1]}
    if "bfloat16" in kinds and kinds & set(INTEGERS):
        if lanes.probe.op == "mul":
            return lanes.within(3 * 4)
        return "tilelang" in (lanes.source, lanes.target) and np.isclose(lanes.x, lanes.y, rtol=2.0**-7, atol=0)


def truncated_operands(lanes):
    """TileLang cuts float32 to tfloat32 for a product, where the output rounds it."""
    if lanes.source == "tilelang" and lanes.probe.op == "dot" and lanes.dtype == "float32":
        is_extreme = [(np.abs(each) < 2.0**-126) | (np.abs(each) > 2.0**127) for each in (lanes.x, lanes.y)]
        return lanes.within(2**15) | is_extreme[0] | is_extreme[1]


def true_negative_zero(lanes):
    """cuTile 1.9 makes true of float8's -0.0, and of no other zero."""
    if lanes.source == "cutile" and lanes.dtype in FP8 and lanes.probe.result == "bool":
        return (lanes.x == 0) & (lanes.got == 0)


def unequal_nan(lanes):
    """In TileLang 0.1.16, `!=` of 16-bit floats is false for a NaN, against its own rule for wider ones."""
    if lanes.source == "tilelang" and lanes.probe.op == "ne" and lanes.dtype in HALVES:
        return (np.isnan(lanes.x) | np.isnan(lanes.y)) & (lanes.got == 1)


def flushed_by_libdevice(lanes):
    """Triton links libdevice so that it takes subnormals for zero. The output may keep others than the source."""
    if (
        lanes.source == "triton"
        and lanes.dtype == "float32"
        and lanes.has(r"libdevice|tl\.(floor|ceil|erf|log|sin|cos)")
    ):
        values = (lanes.x, lanes.got, lanes.want, *[lanes.y] * lanes.has(r"\by\b"))
        return np.any([(np.abs(each) <= 2.0**-126) & (each != 0) for each in values], 0)


def negated_zero(lanes):
    """Triton's -x is 0 - x, which makes no -0.0 of 0.0."""
    if lanes.source == "triton" and lanes.probe.op == "neg" and lanes.dtype in FLOATS:
        return lanes.want == lanes.got


RULES = [
    # What the source leaves open.
    undefined_division,
    undefined_shift,
    undefined_conversion,
    overflow_in_c,
    negated_least_integer,
    subnormal_atomic_sum,
    either_zero,
    start_of_reduction,
    approximation,
    # Rounding.
    rounded_exponent,
    rounded_twice,
    bfloat16_with_integers,
    truncated_operands,
    # Faults of the source's compiler that the output does not copy, and one limit of a target.
    signed_absolute_value,
    missed_magnitude,
    true_negative_zero,
    unequal_nan,
    flushed_by_libdevice,
    negated_zero,
    nan_in_memory,
]


def differences(kernel, target, want, got, explained=None, shown=3):
    """A line for each probe with a difference that no rule explains. `explained` counts the others, by rule."""
    with np.errstate(all="ignore"):
        for row, probe in enumerate(kernel.probes):
            for title, lanes in _compared(kernel, target, row, probe, want, got):
                wrong = lanes.differing()
                for rule in RULES if wrong.any() else ():
                    if (allowed := rule(lanes)) is not None:
                        if explained is not None:
                            explained[rule.__name__] += int((wrong & allowed).sum())
                        wrong = wrong & ~allowed
                if wrong.any():
                    yield f"{title}: {wrong.sum()} differ; {_examples(lanes, np.flatnonzero(wrong), shown)}"


def _compared(kernel, target, row, probe, want, got):
    side = 0 if probe.result in FLOATS else 1
    count = want[side][row].size
    other = re.search(r"\bv_(\w+)", probe.text)
    x, y = (
        _wide(values[:count])
        for values in (operands(kernel.dtype)[0], operands(other[1] if other else kernel.dtype)[1])
    )
    known = kernel.source, target, kernel.dtype
    yield probe.text, Lanes(*known, probe, x, y, want[side][row].ravel(), got[side][row].ravel())
    if kernel.family == "atomics":
        after = want[2][row], got[2][row]
        if probe.op in ("ordered_load", "ordered_store", "atomic_xchg"):  # even a NaN keeps its bits
            probe, after = Probe(probe.op, probe.text, "int64"), (each.view(f"u{each.itemsize}") for each in after)
        yield f"memory after {probe.text}", Lanes(*known, probe, x, y, *map(_wide, after))


def _wide(values):
    return values.astype(np.float64) if values.dtype.name in FLOATS else values


def _examples(lanes, wrong, shown):
    """Of lanes with different results, spread over all that are wrong."""
    distinct = list({(repr(lanes.want[n]), repr(lanes.got[n])): n for n in wrong[::-1]}.values())[::-1]
    picked = [distinct[n * len(distinct) // shown] for n in range(shown)] if len(distinct) > shown else distinct
    is_binary = lanes.has(r"\b(y|v_\w+|pairs|rows|left)\b")
    return " | ".join(
        f"({lanes.x[n]}{f', {lanes.y[n]}' * is_binary}) was {lanes.want[n]}, is {lanes.got[n]}" for n in picked
    )
