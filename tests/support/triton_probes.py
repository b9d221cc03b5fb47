"""One small expression for each op in Triton. probes.py says what an expression can name."""

from probe_dtypes import BITS, NUMBERS, PLAIN, REALS, SINGLE, WIDE, WORDS

from translate.compiler.ir.dtypes import FP8, HALVES, INTEGERS, SIGNED, UNSIGNED, bits
from translate.compiler.ir.dtypes import OF_ARRAYS as ALL

LONG = ("int32", "int64")

_FUNCTIONS = "log log2 log10 log1p exp expm1 exp2 sqrt rsqrt cbrt erf sin cos tan sinh cosh tanh asin acos atan"
_FUNCTIONS += " asinh acosh atanh floor ceil trunc"
_PTX = 'tl.inline_asm_elementwise("{}", "={},{}", [{}], tl.{}, True, 1)'
_OF_TWO_WORDS = (
    *(f"lop3.b32 $0, $1, $2, 0x0F0F3355, {table};" for table in ("0xE4", "0x96", "0x1A")),
    *(f"shf.{side}.wrap.b32 $0, $1, $2, 37;" for side in "lr"),
)
_WIDENS = "prmt.b32 $0, $2, 0, 0x1404; prmt.b32 $1, $2, 0, 0x3424;"


def _instruction(text, result="float32", operands="x"):
    return _PTX.format(text, "r", ",".join("r" * len(operands.split(","))), operands, result)


# Each row is an op, the dtypes that it takes, its result's dtype if that is not x's, and its spellings.
_ELEMENTWISE = (
    ("add", NUMBERS, None, "x + y", "x + 100", "tl.add(x, y)"),
    ("sub", NUMBERS, None, "x - y", "1 - x"),
    ("mul", NUMBERS, None, "x * y", "x * 3"),
    ("mul", REALS, None, "x * 0.1", "x * SCALE"),
    ("neg", (*SIGNED, *REALS), None, "-x"),
    ("abs", (*SIGNED, *REALS), None, "tl.abs(x)"),
    ("truediv", (*HALVES, *INTEGERS), "float32", "x / y", "x / 3"),
    ("truediv", WIDE, None, "x / y", "1 / x", "libdevice.div_rn(x, y)", "libdevice.rcp_rn(x)"),
    ("truediv", SINGLE, None, "tl.div_rn(x, y)", "tl.fdiv(x, y)"),
    ("trunc_div", INTEGERS, None, "x // y", "x // 7", "x // 4"),
    ("trunc_div", SIGNED, None, "x // -4"),
    ("trunc_mod", INTEGERS, None, "x % y", "x % 7", "x % 8"),
    ("cdiv", LONG, None, "tl.cdiv(x >> 2, 8)"),
    *((op, BITS, None, f"x {sign} y") for op, sign in (("and", "&"), ("or", "|"), ("xor", "^"))),
    ("invert", BITS, None, "~x"),
    ("lshift", INTEGERS, None, "x << y", "x << 7"),
    ("rshift", INTEGERS, None, "x >> y", "x >> 3"),
    *((op, NUMBERS, "bool", f"x {sign} y") for op, sign in (("lt", "<"), ("ge", ">="), ("eq", "=="), ("ne", "!="))),
    ("lt", NUMBERS, "bool", "x < 100", "x < 0.1"),
    ("lt", (*SIGNED, *REALS), "bool", "x < count"),
    ("eq", REALS, "bool", "x == 0.1", "x == 2049"),
    *((op, NUMBERS, None, f"tl.{op}imum(x, y)", f"tl.{op}imum(x, 100)") for op in ("min", "max")),
    ("max", REALS, None, "tl.maximum(x, y, propagate_nan=tl.PropagateNan.ALL)"),
    ("where", PLAIN, None, "tl.where(x < y, x, y)"),
    ("where", REALS, None, "tl.where(x < y, x, 0.1)"),
    *((op, WIDE, None, f"tl.{op}(x)") for op in ("floor", "ceil", "erf", "log", "log2", "sin", "cos")),
    *((op, WIDE, None, f"libdevice.{op}(x)") for op in _FUNCTIONS.split()),
    *((op, WIDE, None, f"libdevice.{op}(x, y)") for op in ("pow", "atan2", "hypot", "copysign", "fmod")),
    ("sqrt", SINGLE, None, "tl.sqrt_rn(x)"),
    ("exp10", WIDE, None, "libdevice.exp10(x)"),
    ("round", WIDE, None, "libdevice.rint(x)"),
    ("round_away", WIDE, None, "libdevice.round(x)"),
    ("isnan", WIDE, "bool", "libdevice.isnan(x)", "libdevice.isinf(x)", "libdevice.signbit(x) != 0"),
    ("isnan", SINGLE, "bool", "libdevice.finitef(x)"),
    ("max", SINGLE, None, "libdevice.saturatef(x)"),
    ("directed", SINGLE, None, "libdevice.add_rd(x, y)", "libdevice.mul_ru(x, y)", "libdevice.div_rz(x, y)"),
    ("round", SINGLE, "int32", "libdevice.float2int_rn(x)", "libdevice.float2int_rd(x)"),
    ("popcount", LONG, "int32", "libdevice.popc(x)", "libdevice.ffs(x)"),
    ("leading_zeros", LONG, "int32", "libdevice.clz(x)"),
    ("mul_high", WORDS, None, "tl.umulhi(x, y)"),
    ("uniform", WORDS, "float32", "tl.uint_to_uniform_float(x)"),
    ("assembly", SINGLE, None, _instruction("add.rz.ftz.f32 $0, $1, $2;", operands="x, y")),
    ("assembly", SINGLE, None, _instruction("max.NaN.f32 $0, $1, 0f3F800000;")),
    ("assembly", SINGLE, "int32", _instruction("cvt.rni.s32.f32 $0, $1;", "int32")),
    (
        "assembly",
        SINGLE,
        "int32",
        _instruction("{.reg .pred p; setp.ltu.f32 p, $1, 2.5; selp.s32 $0, 7, -1, p;}", "int32"),
    ),
    ("assembly", ("int32",), None, _instruction("prmt.b32 $0, $1, $2, 0x5B07;", "int32", "x, y")),
    *(("assembly", ("int32",), None, _instruction(text, "int32", "x, y")) for text in _OF_TWO_WORDS),
    (
        "assembly",
        ("float16",),
        None,
        'tl.inline_asm_elementwise("xor.b32 $0, $1, 0x80008000;", "=r,r", [x], tl.float16, True, 2)',
    ),
    ("assembly", ("uint8",), "int16", f'tl.inline_asm_elementwise("{_WIDENS}", "=r,=r,r", [x], tl.int16, True, 4)'),
    ("assembly", ("int32",), None, _instruction("{.reg .b16 a, b; mov.b32 {a, b}, $1; mov.b32 $0, {b, a};}", "int32")),
)
_BOX = "tl.make_block_ptr(X, (200,), (2,), (block * 16,), (128,), (0,))"
_TILES = (
    ("split", PLAIN, None, "tl.split(pairs)[1]"),
    ("cat", PLAIN, None, "tl.split(tl.join(x, y))[0]", "tl.split(tl.interleave(x, y).reshape(128, 2))[1]"),
    ("flip", NUMBERS, None, "tl.flip(x, 0)", "tl.split(tl.flip(pairs, 1))[0]"),
    ("sort", NUMBERS, None, "tl.split(tl.sort(pairs))[0]", "tl.sort(x.reshape(16, 8), descending=True).reshape(128)"),
    ("topk", NUMBERS, None, "tl.split(tl.topk(rows, 2))[1]"),
    ("take", NUMBERS, None, "tl.gather(x, tl.arange(0, 128) * 5 % 128, 0)"),
    ("sum", NUMBERS, None, "tl.sum(pairs, 1)"),
    ("reduce_max", NUMBERS, None, "tl.max(rows, 1)"),
    ("reduce_xor", INTEGERS, None, "tl.xor_sum(rows, 1)"),
    ("reduce_or", INTEGERS, None, "tl.reduce_or(pairs, 1)"),
    ("histogram", ("int32",), None, "tl.histogram(x & 127, 128, mask=y > 0)"),
    ("next_power_of_2", ("int32",), None, "x + triton.next_power_of_2(SIZE)"),
    ("log2_of", ("int32",), None, "x + tl.standard._log2(SIZE)"),
    ("strided", NUMBERS, None, f'box = {_BOX}; tl.load(box, boundary_check=(0,), padding_option="zero")'),
    ("philox", ("int32", "uint32"), "uint32", "tl.philox(count, x, y, y, x)[2]"),
    ("philox", ("int64",), "uint64", "tl.philox(count, x.to(tl.int64), y, y, x)[2]"),
    *((op, LONG, "uint32", f"tl.{op}(count, x){item}") for op, item in (("randint", ""), ("randint4x", "[3]"))),
    ("randint", LONG, "uint32", "tl.randint(y, x, 3)"),
    *((op, LONG, "float32", f"tl.{op}(count, x){item}") for op, item in (("rand", ""), ("rand4x", "[2]"))),
    *((op, LONG, "float32", f"tl.{op}(count, x){item}") for op, item in (("randn", ""), ("randn4x", "[3]"))),
)


def spelled(dtype):
    return {"bool": "tl.int1", "float8_e4m3fn": "tl.float8e4nv", "float8_e5m2": "tl.float8e5"}.get(dtype, f"tl.{dtype}")


def _from_table(table, dtype):
    for op, takes, result, *texts in table:
        yield from ((op, text, result or dtype) for text in texts if dtype in takes)


def elementwise(dtype):
    yield from _from_table(_ELEMENTWISE, dtype)
    for other in ALL:
        if not {dtype, other} & set(FP8) or {dtype, other} & {"float16", "float32"}:
            yield "cast", f"x.to({spelled(other)})", other
        if bits(other) == bits(dtype) > 1 and other != dtype:
            yield "bitcast", f"x.to({spelled(other)}, bitcast=True)", other
        if other in ("int8", "int32", "bfloat16", "float32") and other != dtype in NUMBERS:
            yield from _mixed(dtype, other)


def _mixed(dtype, other):
    """Where the caller picks both dtypes, those that the IR does not promote fail to compile."""
    pair = {dtype, other}
    floats = sorted(pair & set(REALS), key=bits)
    needs_dtype = pair == set(HALVES) or bool(pair & set(UNSIGNED) and not floats)
    if not needs_dtype:
        yield "mul", f"x * v_{other}", floats[-1] if floats else max(pair, key=bits)
        yield "eq", f"x == v_{other}", "bool"


def tiles(dtype):
    return _from_table(_TILES, dtype)
