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

from translate.convert import convert
from translate.gate.case import numpy_dtype
from translate.ir.dtypes import FLOATS, INTEGERS, SIGNED, UNSIGNED, bits

TARGETS = {"cutile": ("triton", "tilelang"), "tilelang": ("triton", "cutile")}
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


RULES = [
    either_zero,
    nan_in_memory,
    undefined_division,
    undefined_shift,
    undefined_conversion,
    rounded_exponent,
    signed_absolute_value,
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
        f"({lanes.x[n]}{f', {lanes.y[n]}' * is_binary}) gives {lanes.want[n]}, not {lanes.got[n]}" for n in picked
    )
