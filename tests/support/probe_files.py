"""Writes probes into one kernel of a source language, and makes the edge values that it runs on.

Each result is widened to float64 or int64, which loses nothing and shows a value that was left in too wide a dtype.
"""

import functools
import math
import re

import ml_dtypes
import numpy as np
import torch
from triton_probes import spelled

from translate.compiler.ir.dtypes import FLOATS, FP8, bits
from translate.gate.case import numpy_dtype

EDGES = 32  # every pair of them comes first, and as many seeded values follow
LANES = 2 * EDGES**2
SCALE, COUNT = 0.1, 257

_HOST = """

def run(inputs):
    inputs = {{name: tensor.to("cuda", copy=True) for name, tensor in inputs.items()}}
    floats = torch.zeros({shape}, dtype=torch.float64, device="cuda")
    integers = torch.zeros({shape}, dtype=torch.int64, device="cuda")
    arguments = [inputs[name] for name in {names}]
    {launch}
    return floats, integers, inputs["cells"]
"""


def edge_values(dtype, seed=0):
    """EDGES values that ops tend to get wrong, and then LANES // 2 seeded ones of every size."""
    kind, random = numpy_dtype(dtype), np.random.default_rng(seed)
    if dtype == "bool":
        return np.arange(EDGES) % 2 == 1, random.random(LANES // 2) < 0.5
    if dtype not in FLOATS:
        top = 2 ** (bits(dtype) - 1)
        counts = [0, 1, 2, 3, 7, 8, 15, 16, 31, 32, 63, 64, 100, -1, -2, -3, -7, -8, -100]
        large = [top - 1, top - 2, top, top + 1, top // 2, top + top // 2, 255, 257, 2049, 65520, 2**24 + 1]
        ties = [2**24 + 2**16 + 1, 2**53 + 2**29 + 1]  # rounding these twice goes wrong
        edges = np.array([n % 2**64 for n in counts + large + ties], np.uint64).astype(kind)
        signed = random.integers(-top, top, LANES // 2) >> random.integers(0, bits(dtype), LANES // 2)
        return edges, signed.astype(kind)
    limits = ml_dtypes.finfo(kind)
    least, normal, most, step = map(float, (limits.smallest_subnormal, limits.tiny, limits.max, limits.eps))
    both = [0.0, 1.0, 0.5, 2.5, least, normal - least, normal, most, math.inf]
    one = [math.nan, 1.5, 3.0, 0.1, 1 + step, 0.5 - step / 4, most / 3, normal / 8, 257.0, 2049.0, 49.0, -95.0, -140.0]
    one.append(1 + 2.0**-11 + 2.0**-30)  # rounding this twice goes wrong
    sizes = random.choice([1.0, 4.0, 10.0, math.log2(most) / 2], LANES // 2)
    seeded = np.exp2(random.uniform(-1, 1, LANES // 2) * sizes) * random.choice([-1, 1], LANES // 2)
    with np.errstate(all="ignore"):
        return np.array([*both, *(-n for n in both), *one]).astype(kind), seeded.astype(kind)


@functools.cache
def operands(dtype):
    edges, seeded = edge_values(dtype)
    x = np.concatenate([np.repeat(edges, EDGES), seeded])
    return x, np.concatenate([np.tile(edges, EDGES), edge_values(dtype, seed=1)[1]])


def inputs_for(probes, family, dtype):
    """The arrays that a kernel reads, by name."""
    x, y = operands(dtype)
    arrays = {"X": x, "Y": y, "cells": np.tile(x, (len(probes) if family == "atomics" else 1, 1))}
    if family == "tiles":
        others = np.random.default_rng(2).choice(y[:EDGES], (LANES, 6))
        others[: LANES // 2] = np.where(np.arange(6) % 2, x[: LANES // 2, None], y[: LANES // 2, None])
        arrays |= {"Pairs": np.stack([x, y], 1), "Rows": np.column_stack([x, y, others])}
    if family == "products":
        factor = np.zeros((EDGES, EDGES), x.dtype)
        factor[:, 0] = y[:EDGES]
        arrays |= {"Left": factor, "Right": factor.T.copy()}
    return arrays | {f"V_{other}": operands(other)[1] for other in _others(probes)}


def as_tensors(arrays):
    return {
        name: torch.from_numpy(array.view(np.uint8).copy()).view(getattr(torch, array.dtype.name))
        for name, array in arrays.items()
    }


def _others(probes):
    return sorted({name for probe in probes for name in re.findall(r"\b[vc]_(\w+)", probe.text)})


def source_text(source, family, dtype, probes, is_fixed):
    """A file whose `run(inputs)` returns all results. With `is_fixed` it names the dtype; otherwise the caller does."""
    names = list(inputs_for(probes, family, dtype))
    shape = (len(probes), EDGES, EDGES) if family == "products" else (len(probes), LANES)
    kernel, launch = _WRITERS[source](family, dtype, probes, is_fixed, names, shape)
    return kernel + _HOST.format(shape=shape, names=names, launch=launch)


def _steps(probe, row):
    """The statements of a probe, and the expression that gives its result."""
    *statements, value = probe.text.replace("ROW", str(row)).replace("reduced", f"reduced{row}").split("; ")
    return statements, value


def _cutile(family, dtype, probes, is_fixed, names, shape):
    named = "ct.bool_" if dtype == "bool" else f"ct.{dtype}"
    fix = f".astype({named})" if is_fixed else ""
    lines = ["block = ct.bid(0)", "lanes = block * 128 + ct.arange(128, dtype=ct.int32)"]
    tiles = {"X": "(128,)", "Y": "(128,)", "Pairs": "(128, 2)", "Rows": "(128, 8)"}
    tiles |= dict.fromkeys(("Left", "Right"), "(32, 32)")
    for name in (name for name in names if name in tiles):
        index = "(block,)" if name in "XY" else "(block, 0)"
        lines.append(f"{name.lower()} = ct.load({name}, {index}, {tiles[name]}){fix}")
    lines += [f"v_{other} = ct.load(V_{other}, (block,), (128,))" for other in _others(probes)]
    for row, probe in enumerate(probes):
        statements, value = _steps(probe, row)
        value = re.sub(r"\bc_(\w+)", r"V_\1.dtype", value).replace("DTYPE", named if is_fixed else "X.dtype")
        out, wide = ("floats", "float64") if probe.result in FLOATS else ("integers", "int64")
        widened = f"r{row}{'.astype(ct.float32)' * (probe.result in FP8)}.astype(ct.{wide})"
        place = (
            f"({row}, 0, 0), {widened}[None, :, :]" if family == "products" else f"({row}, block), {widened}[None, :]"
        )
        lines += [*statements, f"r{row} = {value}"]
        if family == "elementwise":  # each block keeps one result, since TileLang is slow to compile many stores
            lines.append(f"{wide}_result = ct.where(ct.bid(1) == {row}, {widened}, {wide}_result)")
        else:
            lines.append(f"ct.store({out}, {place})")
    if family == "elementwise":
        for out, wide in (("floats", "float64"), ("integers", "int64")):
            lines.insert(0, f"{wide}_result = ct.zeros((128,), ct.{wide})")
            lines.append(f"ct.store({out}, (ct.bid(1), block), {wide}_result[None, :])")
    lists = ["arrays"] if any("arrays" in probe.text for probe in probes) else []
    parameters = [*names, *lists, "floats", "integers", "scale: float", "count: int", "SCALE: ct.Constant[float]"]
    has_tuple = any("SIZES" in probe.text for probe in probes)
    parameters += ["SIZES: ct.Constant[tuple]"] * has_tuple
    head = "import cuda.tile as ct\nimport torch\n\n\n"
    if any("column(" in probe.text for probe in probes):
        head += "def column(tile, index):\n    return ct.extract(tile, (0, index), (128, 1)).reshape((128,))\n\n\n"
    head += f"@ct.kernel\ndef probes({', '.join(parameters)}):\n"
    given = '[inputs["X"].clone(), inputs["Y"].clone()], ' * len(lists) + f"floats, integers, {SCALE}, {COUNT}, {SCALE}"
    given += ", (4, 5, 6)" * has_tuple
    grid = (1 if family == "products" else LANES // 128, len(probes) if family == "elementwise" else 1)
    launch = f"ct.launch(torch.cuda.current_stream(), {grid}, probes, (*arguments, {given}))"
    return head + _indented(lines, 1), launch


def _tilelang(family, dtype, probes, is_fixed, names, shape):
    named = f'"{dtype}"' if is_fixed else "dtype"
    arrays, others = inputs_for(probes, family, dtype), _others(probes)
    kinds = {name: f"c_{name[2:]}" if name.startswith("V_") else named for name in names}
    parameters = [f"{name}: T.Tensor({arrays[name].shape}, {kinds[name]})" for name in names]
    parameters += [f'floats: T.Tensor({shape}, "float64")', f'integers: T.Tensor({shape}, "int64")']
    parameters += ["scale: T.float32", "count: T.int32"]
    lines, loop, at = [], "for i in T.Parallel(128):", "block * 128 + i"
    if family == "tiles":
        lines += [f"{name} = T.alloc_fragment((128, {n}), {named})" for name, n in (("pairs", 2), ("rows", 8))]
        lines.append(f"scanned = T.alloc_shared((128, 2), {named})")
        lines += ["T.copy(Pairs[block * 128, 0], pairs)", "T.copy(Rows[block * 128, 0], rows)"]
    elif family == "products":
        loop, at = "for i, j in T.Parallel(32, 32):", "i, j"
        lines += [f"{name} = T.alloc_shared((32, 32), {named})" for name in ("left", "right")]
        lines += ["T.copy(Left, left)", "T.copy(Left, right)"]
    else:
        lines += [loop, f"    x = X[{at}]", f"    y = Y[{at}]"]
        lines += [f"    v_{other} = V_{other}[{at}]" for other in others]
    for row, probe in enumerate(probes):
        statements, value = _steps(probe, row)
        if "reduced" in value:
            statements.insert(0, f"reduced{row} = T.alloc_fragment((128,), {named})")
        out, wide = ("floats", "float64") if probe.result in FLOATS else ("integers", "int64")
        widened = f'T.cast(r{row}, "float32")' if probe.result in FP8 else f"r{row}"
        steps = [f"r{row} = {value}", f'{out}[{row}, {at}] = T.cast({widened}, "{wide}")']
        if family in ("tiles", "products"):
            lines += [*statements, loop, *(f"    {step}" for step in steps)]
        else:
            lines += [f"    {step}".replace("lanes", at).replace("DTYPE", named) for step in (*statements, *steps)]
    constants = {"dtype": dtype, "SCALE": SCALE} | {f"c_{other}": other for other in others}
    head = "import tilelang\nimport tilelang.language as T\nimport torch\n\n\n"
    head += f"@tilelang.jit\ndef probes({', '.join(constants)}):\n"
    head += f"    @T.prim_func\n    def main({', '.join(parameters)}):\n"
    head += f"        with T.Kernel({1 if family == 'products' else LANES // 128}, threads=32) as block:\n"
    launch = f"probes{tuple(constants.values())}(*arguments, floats, integers, {SCALE}, {COUNT})"
    return head + _indented(lines, 3) + "\n    return main\n", launch


def _triton(family, dtype, probes, is_fixed, names, shape):
    fix = f".to({spelled(dtype)})" if is_fixed else ""
    lines = ["block = tl.program_id(0)", "lanes = block * 128 + tl.arange(0, 128)"]
    lines += [f"{name.lower()} = tl.load({name} + lanes){fix}" for name in "XY"]
    for name, width in (("Pairs", 2), ("Rows", 8)) if family == "tiles" else ():
        lines.append(f"{name.lower()} = tl.load({name} + lanes[:, None] * {width} + tl.arange(0, {width})){fix}")
    lines += [f"v_{other} = tl.load(V_{other} + lanes)" for other in _others(probes)]
    # Each block keeps one result, since TileLang is slow to compile many stores.
    lines += [f"{wide}_result = tl.zeros((128,), tl.{wide})" for wide in ("float64", "int64")]
    for row, probe in enumerate(probes):
        statements, value = ([], probe.text) if probe.op == "assembly" else _steps(probe, row)
        wide = "float64" if probe.result in FLOATS else "int64"
        widened = f"r{row}{'.to(tl.float32)' * (probe.result in FP8)}.to(tl.{wide})"
        lines += [*statements, f"r{row} = {value}"]
        lines.append(f"{wide}_result = tl.where(tl.program_id(1) == {row}, {widened}, {wide}_result)")
    for out, wide in (("floats", "float64"), ("integers", "int64")):
        lines.append(f"tl.store({out} + tl.program_id(1) * {LANES} + lanes, {wide}_result)")
    parameters = [*names, "floats", "integers", "scale", "count", "SCALE: tl.constexpr", "SIZE: tl.constexpr"]
    head = (
        "import torch\nimport triton\nimport triton.language as tl\nfrom triton.language.extra import libdevice\n\n\n"
    )
    head += f"@triton.jit\ndef probes({', '.join(parameters)}):\n"
    launch = f"probes[{LANES // 128, len(probes)}](*arguments, floats, integers, {SCALE}, {COUNT}, {SCALE}, {COUNT})"
    return head + _indented(lines, 1), launch


_WRITERS = {"cutile": _cutile, "tilelang": _tilelang, "triton": _triton}


def _indented(lines, depth):
    return "".join(f"{'    ' * depth}{line}\n" for line in lines)
