"""One small expression for each op, in each source language, with the dtypes that the source's compiler takes.

An expression can name:
  x, y         the operands, in the dtype under test
  v_int8, ...  y's lane of the edge values of another dtype; `c_int8` is that dtype itself, and DTYPE is x's
  scale, SCALE a float that is passed at run time, and one that is a compile-time argument; `count` is an integer
  pairs, rows  for reductions: x and y side by side, and eight edge values
  cells        for atomics: an array whose row ROW starts as x, at `lanes`
  left, right  for products: their product is every x times every y
"""

import functools
import itertools
import re
import tomllib
from dataclasses import dataclass
from pathlib import Path

import triton_probes
from probe_dtypes import BITS, NUMBERS, PLAIN, REALS, SINGLE, WIDE, WORDS

from translate.compiler.ir.dtypes import FP8, HALVES, INTEGERS, SIGNED, UNSIGNED, bits, promoted
from translate.compiler.ir.dtypes import OF_ARRAYS as ALL

OPS = tomllib.loads((Path(__file__).parents[2] / "rules" / "ops.toml").read_text())

# The ops that give no value to compare.
SILENT = ("print", "assert", "static_assert", "barrier", "keep", "assume")
SILENT += ("debug_assert", "await_earlier_launch", "allow_next_launch")
UNCOMPILABLE = ("T.likely",)  # TileLang's CUDA back end has no form for it
# A probe has to run on any card. test_block_scaling.py and test_triton_library.py have these.
FOR_BLACKWELL = ("scaled", "ct.mma_scaled", "packed_dot")
# What a function of floats may be off by, in units of the last place. Any other op is compared by its bits.
ULPS = dict.fromkeys(("truediv", "sqrt", "rsqrt", "exp", "exp2", "log", "log2", "log1p", "sin", "cos"), 4)
ULPS |= dict.fromkeys(("tan", "sinh", "cosh", "tanh", "atan2", "pow", "exp10", "log10", "sigmoid"), 6) | {"erf": 10}
ULPS |= dict.fromkeys(("asin", "acos", "atan", "asinh", "acosh", "atanh", "expm1", "cbrt", "hypot"), 8)
ULPS |= dict.fromkeys(("randn", "randn4x"), 16)


@dataclass(frozen=True)
class Probe:
    op: str
    text: str
    result: str  # a dtype
    needs_dtype: bool = False  # it is probed only where the file names x's dtype

    @property
    def ulps(self):
        return ULPS.get(self.op, 0)


@functools.cache
def probes(source, family, dtype):
    return tuple(FAMILIES[source][family](dtype))


def unprobed():
    """The ops of rules/ops.toml, and the math names of both sources, that no probe has."""
    from translate.compiler.frontends.cutile import api_math, api_reductions
    from translate.compiler.frontends.tilelang import arithmetic

    kernels = [(source, family, dtype) for source in FAMILIES for family in FAMILIES[source] for dtype in ALL]
    every = [probe for kernel in kernels for probe in probes(*kernel)]
    names = {f"ct.{name}" for name in (*api_math.API, *api_reductions.API)} | {f"T.{name}" for name in arithmetic.API}
    spelled = {name for probe in every for name in re.findall(r"\b(?:ct|T)\.\w+", probe.text)}
    missing = (OPS.keys() - {probe.op for probe in every}) | (names - spelled)
    return sorted(missing - {*SILENT, *UNCOMPILABLE, *FOR_BLACKWELL})


def _result(op, dtype):
    kind = OPS[op]["result"]
    if kind == "bool":
        return "bool"
    if kind == "float" and dtype in BITS:
        return "float32"
    return "int32" if kind == "signed" and dtype == "bool" else dtype


def _from_table(table, dtype):
    """Each row is an op, the dtypes that it takes, and its spellings. The result is x's dtype, unless the op says."""
    for op, takes, *texts in table:
        result = _result(op, dtype) if "result" in OPS.get(op, {}) else dtype
        if dtype in takes:
            yield from (Probe(op, text, result) for text in texts)


def _call(function, op):
    return f"{function}({'x, y' if OPS[op]['arity'] == 2 else 'x'})"


# cuTile

_CUTILE_TAKES = {
    **dict.fromkeys(("add", "sub", "mul", "truediv", "floordiv", "mod", "min", "max", "abs"), NUMBERS),
    **dict.fromkeys(("lt", "le", "gt", "ge", "eq", "ne", "neg"), PLAIN),
    **dict.fromkeys(("and", "or", "xor", "invert"), BITS),
    **dict.fromkeys(("cdiv", "lshift", "rshift"), INTEGERS),
    "exp": PLAIN,
}
_FTZ, _APPROX = "flush_to_zero=True", "rounding_mode=ct.RoundingMode.APPROX"
_CUTILE_FORMS = (
    *((op, INTEGERS, f"ct.wrapping_{op}(x, y)") for op in ("add", "sub", "mul")),
    *((op, SINGLE, f"{_call('ct.' + OPS[op]['cutile'], op)[:-1]}, {_FTZ})") for op in ("add", "sub", "mul", "truediv")),
    *((op, SINGLE, f"ct.{op}imum(x, y, {_FTZ})") for op in ("min", "max")),
    *((op, REALS, f"ct.{op}imum(x, y, propagate_nan=True)") for op in ("min", "max")),
    *((op, SINGLE, f"ct.{op}(x, {_FTZ})") for op in ("exp2", "sqrt", "rsqrt")),
    *((op, SINGLE, f"ct.{op}(x, {_APPROX})") for op in ("exp", "sqrt", "tanh")),
    ("sqrt", SINGLE, f"ct.sqrt(x, {_FTZ}, {_APPROX})"),
    ("truediv", SINGLE, f"ct.truediv(x, y, {_APPROX})", f"ct.truediv(x, y, {_FTZ}, {_APPROX})"),
    ("truediv", SINGLE, "ct.truediv(x, y, rounding_mode=ct.RoundingMode.FULL)", f"ct.truediv(1, x, {_FTZ})"),
    *(
        ("directed", SINGLE, f"ct.{call}, rounding_mode=ct.RoundingMode.{mode})")
        for call in ("add(x, y", "sub(x, y", "mul(x, y", "truediv(x, y", "sqrt(x")
        for mode in ("RZ", "RM", "RP")
    ),
    ("floordiv", INTEGERS, "ct.divmod(x, y)[0]", "x // 7"),
    ("floordiv", (*SIGNED, *REALS), "x // -4"),
    ("floordiv", REALS, "x // 0.1"),
    ("mod", NUMBERS, "x % 8"),
    ("mod", (*SIGNED, *REALS), "x % -3"),
    ("cdiv", INTEGERS, "ct.cdiv(x, 8)"),
    ("rshift", INTEGERS, "x >> 3"),
    ("lshift", INTEGERS, "x << 7", "(x << 4) >> 4"),
    ("add", INTEGERS, "(x + y) >> 1", "x + 100"),
    ("sub", NUMBERS, "0 - x", "1 - x"),
    ("neg", NUMBERS, "-(x - y)"),
    ("to_float32", REALS, "x * 0.1", "x * SCALE"),
    ("add", REALS, "x + SCALE * 1e-39"),
    ("mul", REALS, "x * -0.0", "x * 1e-40", "x * 1e300", "x * ct.full((), 0.3, DTYPE)"),
    ("add", REALS, "x + 0.0", "x + 70000", "x + 1.2345e-7"),
    ("truediv", NUMBERS, "x / 3", "1 / x"),
    ("pow", REALS, "x**2", "x**0.5", "x**3", "2.0**x"),
    ("max", NUMBERS, "ct.maximum(x, 0)", "max(x, 100)"),
    ("max", REALS, "ct.maximum(x, 0.1)", "ct.maximum(x, 1e-40)", "ct.minimum(x, 1e300)"),
    ("lt", NUMBERS, "x < 100", "x < 0", "x < 0.1"),
    ("lt", (*SIGNED, *REALS), "x < count"),
    ("lt", SIGNED, "x < -1"),
    ("lt", ("int64", "uint32", "uint64"), "x < 2**31"),
    ("and", ("int64", "uint32", "uint64"), "x & 0xFFFFFFFF"),
    ("max", ("int64", "uint32", "uint64"), "ct.maximum(x, 2**31)"),
    ("max", UNSIGNED, "ct.minimum(x, 200)"),
    ("eq", REALS, "x == 0.1", "x == SCALE", "x == 1e-40", "x == 2049", "x == 16777217"),
    ("where", PLAIN, "ct.where(x < y, x, y)", "ct.where(x, x, y)"),
    ("where", REALS, "ct.where(x < y, x, -0.0)", "ct.where(x < y, 0.1, y)", "ct.where(x < y, x, -1e300)"),
    ("floor", REALS, "ct.floor(x / y)", "ct.ceil(ct.sqrt(x))"),
    # Identities that hold for integers alone.
    ("ne", NUMBERS, "x != x", "x == x", "~(x < y)", "(x < y) | (x >= y)"),
    ("sub", NUMBERS, "x - x", "(x + y) - x", "y - (x + y)"),
    ("sub", WIDE, "(x + 12582912.0) - 12582912.0"),
    ("mul", REALS, "x * 0", "0.0 / x", "x * (SCALE - SCALE)"),
    ("truediv", NUMBERS, "x / 0", "x / int(SCALE)"),
    ("where", NUMBERS, "ct.where(x < y, x, ct.where(x >= y, y, 3))"),
    ("bitcast", ALL[1:], "ct.bitcast(x, DTYPE)"),
)


def _cutile_dtype(name):
    return "ct.bool_" if name == "bool" else f"ct.{name}"


def _cutile_elementwise(dtype):
    for op, row in OPS.items():
        if "cutile" in row and dtype in _CUTILE_TAKES.get(op, REALS):
            yield Probe(op, _call(f"ct.{row['cutile']}", op), _result(op, dtype))
    yield from _from_table(_CUTILE_FORMS, dtype)
    for other in ALL:
        # Triton's compiler rejects a cast between float8 and an integer or float64, unless the file names the float8.
        is_far = dtype in FP8 and other not in (*HALVES, "float32", *FP8)
        yield Probe("cast", f"ct.astype(x, {_cutile_dtype(other)})", other, is_far)
        if other not in FP8 or dtype in (*HALVES, "float32", *FP8):
            yield Probe("cast", f"x.astype(c_{other})", other)
        if bits(other) == bits(dtype) > 1 and other != dtype:
            yield Probe("bitcast", f"ct.bitcast(x, ct.{other})", other)
        if dtype in REALS and other in (*HALVES, "float32"):
            yield Probe("cast", f"x.astype(ct.{other}, rounding_mode=ct.RoundingMode.RZ)", other)
        if other in ("bool", "int8", "uint8", "int32", "bfloat16", "float32") and other != dtype:
            yield from _mixed(promoted(dtype, other), other)
    if dtype in REALS:
        yield Probe("cast", "x.astype(ct.tfloat32).astype(ct.float32)", "float32")
        yield Probe("mul", "x * scale", promoted(dtype, "float32"))
        yield Probe("add", "x + count", dtype)
        yield Probe("cast", "(x / y).astype(c_int32)", "int32")


def _mixed(common, other):
    if common:
        yield Probe("mul", f"x * v_{other}", common)
        yield Probe("eq", f"x == v_{other}", "bool")


def _cutile_reductions(dtype):
    if dtype not in PLAIN:
        return
    counted = "int32" if dtype == "bool" else dtype
    flags = ["", *[", propagate_nan=True"] * (dtype in REALS)]
    flush = ["", *[f", {_FTZ}"] * (dtype == "float32")]
    for name in ("sum", "prod"):
        yield from (Probe(name, f"ct.{name}(pairs, 1{flag})", counted) for flag in flush)
        yield from (Probe(f"cum{name}", f"column(ct.cum{name}(pairs, 1{flag}), 1)", counted) for flag in flush)
        yield Probe(f"cum{name}", f"column(ct.cum{name}(pairs, 1, reverse=True), 0)", counted)
    for name in ("max", "min"):
        yield from (Probe(f"reduce_{name}", f"ct.{name}(rows, 1{flag})", counted) for flag in flags + flush[1:])
        yield from (Probe(f"arg{name}", f"ct.arg{name}(rows, 1{flag})", "int32") for flag in flags)
    if dtype in INTEGERS:
        yield Probe("sum", "ct.sum(rows, 1)", dtype)
    if dtype in NUMBERS:
        yield Probe("reduce", "ct.reduce(pairs, 1, lambda a, b: a * b, 1)", dtype)
        yield Probe("scan", "column(ct.scan(pairs, 1, lambda a, b: a * b, 1), 1)", dtype)


_CUTILE_MOVES = (
    ("reshape", ALL, "x.reshape((8, 16)).reshape((128,))"),
    ("permute", ALL, "ct.permute(x.reshape((8, 16)), (1, 0)).reshape((128,))"),
    ("extract", ALL, "ct.extract(rows, (0, 5), (128, 1)).reshape((128,))"),
    ("expand", ALL, "x[:, None].reshape((128,))"),
    ("broadcast", ALL, "column(ct.broadcast_to(x[:, None], (128, 2)), 1)"),
    ("cat", ALL, "column(ct.cat((x[:, None], y[:, None]), 1), 1)"),
    ("insert", ALL, "column(ct.insert(pairs, (0, 0), y[:, None]), 0)"),
    ("to_bytes", ALL[1:], "ct.unpack_from_bytes(ct.pack_to_bytes(x), DTYPE)"),
    ("from_bytes", ALL[1:], "ct.unpack_from_bytes(ct.pack_to_bytes(y), DTYPE)"),
    ("full", ALL, "ct.zeros((128,), DTYPE)", "ct.ones((128,), DTYPE)"),
    ("full", (*REALS, *FP8), "ct.full((128,), -0.0, DTYPE)", "ct.full((128,), 0.1, DTYPE)"),
    ("full", REALS, "ct.full((128,), 1e-40, DTYPE)", "ct.full((128,), 1e300, DTYPE)"),
    ("arange", NUMBERS, "ct.arange(128, dtype=DTYPE)"),
    ("select", ALL, "x if count > 0 else y"),
    ("not", ALL, "x if not count > 0 else y"),
    ("logical_and", ALL, "x if count > 0 and scale < 0 else y"),
    ("logical_or", ALL, "x if count > 0 or scale < 0 else y"),
    ("is_none", ALL, "x if count is None else y"),
    ("tuple", ALL, "(x, y)[0]"),
    ("item", ALL, "(x, y)[1]"),
    ("dtype_of", ALL, "x.astype(y.dtype)"),
    ("promote", NUMBERS, "x.astype((x + y).dtype)"),
    ("slice", ALL, "ct.load(X.slice(0, 128, 256), (0,), (128,))"),
    ("list_item", ALL, "ct.load(arrays[1], (block,), (128,))"),
    ("load", ALL, "ct.gather(X, lanes - 64)"),
    ("load", REALS, "ct.gather(X, lanes - 64, padding_value=-0.0)", "ct.gather(X, lanes - 64, padding_value=0.1)"),
    *(
        ("load", REALS, f"ct.load(X.slice(0, 0, 64), (0,), (128,), padding_mode=ct.PaddingMode.{mode})")
        for mode in ("ZERO", "NEG_ZERO", "NAN", "POS_INF", "NEG_INF")
    ),
)
_CUTILE_COUNTS = {
    "block_id": "ct.bid(0)",
    "num_blocks": "ct.num_blocks(0)",
    "multiple_of": "ct.assume_divisible_by(block * 4, 4)",
    "shape": "X.shape[0]",
    "stride": "X.strides[0]",
    "rank": "X.ndim",
    "list_length": "len(arrays)",
    "length": "len(SIZES)",
    "attribute": "ct.static_eval(X.dtype.bitwidth)",
    "to_int": "int(SCALE * 100)",
    "to_float": "int(float(7) / 2)",
}


def _cutile_tiles(dtype):
    yield from _cutile_reductions(dtype)
    for op, takes, *texts in _CUTILE_MOVES:
        # Triton's compiler rejects a float8 constant other than zero, unless the file names the dtype.
        yield from (Probe(op, text, dtype, dtype in FP8 and "ones" in text) for text in texts if dtype in takes)
    if dtype == "int32":
        yield from (Probe(op, f"x + {text}", dtype) for op, text in _CUTILE_COUNTS.items())


def _cutile_atomics(dtype):
    takes = {"add": (*WORDS, "float16", *WIDE), "xchg": (*WORDS, *WIDE), "cas": (*WORDS, *WIDE)}
    for name in ("add", "max", "min", "and", "or", "xor", "xchg", "cas"):
        if dtype in takes.get(name, WORDS):
            values = "y, x + y" if name == "cas" else "y"
            yield Probe(f"atomic_{name}", f"ct.atomic_{name}(cells, (ROW, lanes), {values})", dtype)
    if dtype in takes["add"]:
        yield Probe("atomic_add", "cells.tiled_view((1, 128)).atomic_store_add((ROW, block), y[None, :]); x", dtype)
    for order, scope in (("RELAXED", "DEVICE"), ("ACQUIRE", "DEVICE"), ("ACQUIRE", "SYS")):
        how = f"memory_order=ct.MemoryOrder.{order}, memory_scope=ct.MemoryScope.{scope}"
        yield Probe("ordered_load", f"ct.load(cells, (ROW, block), (1, 128), {how}).reshape((128,))", dtype)
        yield Probe("ordered_load", f"ct.broadcast_to(ct.load(cells, (ROW, block * 65), (), {how}), (128,))", dtype)
        how = how.replace("ACQUIRE", "RELEASE")
        yield Probe("ordered_store", f"ct.store(cells, (ROW, block), y[None, :], {how}); x", dtype)


def _cutile_products(dtype):
    totals = {"int8": "int32", "uint8": "int32"}  # cuTile 1.9 gets this `mma` of float64 wrong itself
    if dtype in (*totals, *HALVES, "float32", *FP8):
        total = totals.get(dtype, "float32")
        yield Probe("dot", f"ct.mma(left, right, ct.zeros((32, 32), ct.{total}))", total)
    if dtype in ("int8", *REALS):
        yield Probe("dot", "ct.matmul(left, right)", dtype)
    if dtype == "float32":
        operands = "left.astype(ct.tfloat32), right.astype(ct.tfloat32)"
        yield Probe("dot", f"ct.mma({operands}, ct.zeros((32, 32), ct.float32))", dtype)


# TileLang

_TILELANG_TAKES = {
    **dict.fromkeys(("add", "sub", "mul", "abs", "min", "max", "lt", "le", "gt", "ge", "eq", "ne"), NUMBERS),
    **dict.fromkeys(("floordiv", "mod", "trunc_div", "trunc_mod", "cdiv", "lshift", "rshift"), INTEGERS),
    **dict.fromkeys(("and", "or", "xor", "invert"), INTEGERS),
    **dict.fromkeys(("pow", "atan2", "erf", "log1p", "sinh", "cosh"), WIDE),
    "neg": (*SIGNED, *REALS),
    "isnan": ("float16", *WIDE),
    "fma": (),
}
_TILELANG_FORMS = (
    ("floordiv", INTEGERS, "T.floordiv(x, y)", "x // 7"),
    ("mod", INTEGERS, "T.floormod(x, y)", "x % 8"),
    ("floordiv", SIGNED, "x // -4"),
    ("trunc_div", INTEGERS, "T.truncdiv(x, 4)"),
    ("cdiv", INTEGERS, "T.cdiv(x, 8)"),
    ("lshift", INTEGERS, "T.shift_left(x, 7)", "T.cast(x << 4, DTYPE) & 0x70"),
    ("rshift", ("uint32", "uint64"), "(x << 4) >> 4", "~x >> 1", "(x + y) >> 1"),
    ("rshift", INTEGERS, "T.shift_right(x, 3)"),
    *((op, BITS, _call(f"T.bitwise_{op}", op)) for op in ("and", "or", "xor")),
    ("invert", INTEGERS, "T.bitwise_not(x)"),
    ("add", INTEGERS, "x + 100"),
    ("add", (*SIGNED, "uint8", "uint16"), "x + -1"),
    ("lt", (*SIGNED, "uint8", "uint16"), "x < -1"),
    ("lt", INTEGERS, "x < 300"),
    ("max", INTEGERS, "T.min(x, 255)"),
    ("sub", NUMBERS, "0 - x", "1 - x"),
    ("abs", REALS, "T.fabs(x)"),
    ("abs", ("uint32", "uint64", *REALS), "T.abs(x - y)"),
    *((op, SINGLE, f"T.__{op}(x)") for op in ("exp", "log", "log2", "sin", "cos", "tan")),
    ("mul", REALS, "x * T.cast(0.3, DTYPE)", "x * T.cast(1.2345e-7, DTYPE)"),
    ("truediv", REALS, "x / 3", "1 / x"),
    ("pow", WIDE, "T.pow(x, 2)", "T.pow(x, 3)", "T.pow(x, 7)"),
    ("max", NUMBERS, "T.max(x, 0)", "T.min(x, 100)", "T.clamp(x, 1, 100)"),
    ("lt", NUMBERS, "x < 100", "x < 0", "x < 0.1", "x < count"),
    ("eq", REALS, "x == 0.1", "x == SCALE", "x == 2049"),
    ("where", NUMBERS, "T.if_then_else(x < y, x, y)", "T.Select(x < y, x, y)"),
    ("where", NUMBERS, "T.if_then_else(T.And(x < y, T.Not(T.Or(x == 1, y == 1))), x, y)"),
    ("where", REALS, "T.if_then_else(x < y, x, -T.infinity(DTYPE))"),
    ("round", REALS, "T.round(x)", "T.nearbyint(x)", "T.trunc(x)"),
    ("round_away", WIDE, 'T.round(x, "ties-away-from-zero")'),
    ("floor", REALS, "T.floor(x / y)"),
    ("isnan", ("float16", *WIDE), "T.isinf(x)", "T.isfinite(x)"),
    *((name, WIDE, f"T.{name}(x)") for name in ("exp10", "log10", "sigmoid")),
    ("fma", REALS, "T.fma(x, y, -x)"),
    ("neg", WIDE, "T.copysign(x, y)"),
)


def _tilelang_elementwise(dtype):
    for op, row in OPS.items():
        if dtype in _TILELANG_TAKES.get(op, REALS) and "operator" in row:
            text = f"x {row['operator']} y" if row["arity"] == 2 else f"{row['operator']}x"
            yield Probe(op, text, _result(op, dtype))
        elif dtype in _TILELANG_TAKES.get(op, REALS) and "tilelang" in row:
            yield Probe(op, _call(f"T.{row['tilelang']}", op), _result(op, dtype))
    yield from _from_table(_TILELANG_FORMS, dtype)
    for other in ALL:
        is_float8 = {dtype, other} & set(FP8) and not {dtype, other} & {"float32", "float16"}
        if is_float8 or (dtype in ("int64", "uint64") and other in HALVES):
            continue  # its C++ types do not convert
        yield Probe("cast", f'T.cast(x, "{other}")', other)
        yield Probe("cast", f"T.Cast(c_{other}, x)", other)
        if bits(other) == bits(dtype) > 1 and other != dtype:
            yield Probe("bitcast", f'T.reinterpret(x, "{other}")', other)
        if other in ("int8", "uint8", "int32", "uint32", "bfloat16", "float32") and other != dtype in NUMBERS:
            yield from _mixed(max(dtype, other, key=_tilelang_rank), other)
    if dtype in NUMBERS:
        yield Probe("where", f'T.if_then_else(x < y, T.min_value("{dtype}"), T.max_value("{dtype}"))', dtype)
    if dtype in INTEGERS:
        yield Probe("add", f'x + T.IntImm("{dtype}", 100)', dtype)
    if dtype in REALS:
        yield Probe("mul", f'x * T.FloatImm("{dtype}", 0.1)', dtype)
        yield Probe("cast", "T.cast(x / y, c_int32)", "int32")
        for text in ("x * 0.1", "x * SCALE", "x * scale", "x * -0.0", "x * 2.0**-140"):
            yield Probe("mul", text, promoted(dtype, "float32"))
        yield Probe("max", "T.max(x, 0.1)", promoted(dtype, "float32"))


def _tilelang_rank(name):
    return name in REALS, bits(name), name.startswith("u"), name == "float16"


def _tilelang_tiles(dtype):
    """These are statements, which leave their results in `reduced` or `scanned`."""
    if dtype not in NUMBERS:
        return
    if dtype in WORDS:
        yield Probe("take", "T.reduce_sum(pairs, reduced, dim=1); reduced[i * 5 % 128]", dtype)
    for op, name, tile in (("sum", "sum", "pairs"), ("sum", "abssum", "pairs"), ("reduce_max", "absmax", "rows")):
        yield Probe(op, f"T.reduce_{name}({tile}, reduced, dim=1); reduced[i]", dtype)
    for name in ("max", "min"):
        yield Probe(f"reduce_{name}", f"T.reduce_{name}(rows, reduced, dim=1); reduced[i]", dtype)
    yield Probe("reduce_max", "T.fill(reduced, 1); T.reduce_max(rows, reduced, dim=1, clear=False); reduced[i]", dtype)
    if bits(dtype) > 8:
        yield Probe("cumsum", "T.copy(pairs, scanned); T.cumsum(scanned, dim=1); scanned[i, 1]", dtype)
        yield Probe("cumsum", "T.copy(pairs, scanned); T.cumsum(scanned, dim=1, reverse=True); scanned[i, 0]", dtype)


def _tilelang_atomics(dtype):
    """Neither target has an atomic maximum or minimum of 16-bit floats."""
    takes = {"add": ("int32", "uint32", "int64", *REALS), "max": (*WORDS, *WIDE), "min": (*WORDS, *WIDE)}
    for name in takes:
        if dtype in takes[name]:
            yield Probe(f"atomic_{name}", f"T.atomic_{name}(cells[ROW, lanes], y, return_prev=True)", dtype)
            yield Probe(f"atomic_{name}", f"T.atomic_{name}(cells[ROW, lanes], y); x", dtype)
    if dtype in ("int32", "uint32"):
        yield Probe("atomic_or", "T.atomic_or(cells[ROW, lanes], y); x", dtype)


def _tilelang_products(dtype):
    totals = {"int8": "int32", "float64": "float64"}
    if dtype in (*totals, *HALVES, "float32", *FP8):
        total = totals.get(dtype, "float32")
        gemm = "T.gemm(left, right, total, transpose_B=True, clear_accum=True)"
        yield Probe("dot", f'total = T.alloc_fragment((32, 32), "{total}"); {gemm}; total[i, j]', total)


# The probes of a family share a kernel.
FAMILIES = {
    "cutile": {
        "elementwise": _cutile_elementwise,
        "tiles": _cutile_tiles,
        "atomics": _cutile_atomics,
        "products": _cutile_products,
    },
    "tilelang": {
        "elementwise": _tilelang_elementwise,
        "tiles": _tilelang_tiles,
        "atomics": _tilelang_atomics,
        "products": _tilelang_products,
    },
    "triton": {
        "elementwise": lambda dtype: itertools.starmap(Probe, triton_probes.elementwise(dtype)),
        "tiles": lambda dtype: itertools.starmap(Probe, triton_probes.tiles(dtype)),
    },
}
