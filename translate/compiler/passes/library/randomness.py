"""Counter-based random numbers: Philox (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3", 2011)."""

import math
from collections.abc import Callable, Sequence
from functools import partial

from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.library.writing import Helpers, apply, bitcast, cast, scalar

# By the width of a word: the two multipliers, and what each round adds to the two keys.
_MULTIPLIERS = {32: (0xD2511F53, 0xCD9E8D57), 64: (0xD2E7470EE14C6C93, 0xCA5A826395121157)}
_KEY_STEPS = {32: (0x9E3779B9, 0xBB67AE85), 64: (0x9E3779B97F4A7C15, 0xBB67AE8584CAA73B)}
_SCALES = {32: (1 - 2.0**-24) * 2.0**-31, 64: (1 - 2.0**-23) * 2.0**-63}  # they leave every product under 1
_LEAST_UNIFORM = 1e-7  # keeps the logarithm finite
_LONG = ("int64", "uint64")


def _by_width(dtype: ir.Expr, make: Callable[[int], ir.Expr]) -> ir.Expr:
    """What `make` gives for 64 bits if the dtype has that many, and otherwise for 32."""
    if dtypes.always(dtype, *_LONG) or not dtypes.may_be(dtype, *_LONG):
        return make(64 if dtypes.may_be(dtype, *_LONG) else 32)
    bits = build.op("attribute", (dtype,), ir.Number("int"), attribute="bits")
    long = make(64)
    return ir.Op("select", (apply("eq", bits, 64), long, make(32)), long.type)


def _upper_half(long: ir.Expr) -> ir.Expr:
    return apply("rshift", long, 32)


def _lower_half(long: ir.Expr) -> ir.Expr:
    return cast(cast(long, "uint32"), "uint64")


def _widened(word: ir.Expr) -> ir.Expr:
    match word:
        case ir.Op(name="full", args=(_, ir.Const(value=number), _)) if number >= 0 and not build.shape_of(word):
            return scalar(number, "uint64")
    return cast(word, "uint64")


def _high_product(helpers: Helpers, a: ir.Expr, b: ir.Expr, bits: int) -> ir.Expr:
    """Of unsigned words."""
    if bits == 32:
        return cast(_upper_half(apply("mul", _widened(a), _widened(b))), "uint32")
    kind = apply("mul", a, b).type
    helper = helpers.begin("high_product", "The upper half of a product of 128 bits.")
    a, b = helper.parameter("a", a), helper.parameter("b", b)
    a_low, b_low = helper.let("a_low", _lower_half(a)), helper.let("b_low", _lower_half(b))
    a_high, b_high = helper.let("a_high", _upper_half(a)), helper.let("b_high", _upper_half(b))
    first = helper.let("first", apply("add", apply("mul", a_high, b_low), _upper_half(apply("mul", a_low, b_low))))
    second = helper.let("second", apply("add", apply("mul", a_low, b_high), _lower_half(first)))
    carry = apply("add", _upper_half(first), _upper_half(second))
    return helper.call(apply("add", apply("mul", a_high, b_high), carry), kind)


def _mul_high(helpers: Helpers, op: ir.Op) -> ir.Expr:
    def make(bits: int) -> ir.Expr:
        a, b = (cast(each, f"uint{bits}") for each in op.args)
        return build.cast(_high_product(helpers, a, b, bits), dtypes.of(op))

    return _by_width(dtypes.of(op), make)


def _philox(helpers: Helpers, seed: ir.Expr, counters: Sequence[ir.Expr], rounds: ir.Expr) -> ir.Expr:
    """The counters are unsigned words of one width."""
    word = static.literal(dtypes.of(counters[0]))
    bits = dtypes.bits(word)
    if static.is_static(seed):
        seed = cast(seed, "uint64" if (static.literal(seed) or 0) >= 2**63 else "int64")
    kind = ir.Tile(dtypes.named(word), build.broadcast_shape(*map(build.shape_of, (seed, *counters))))

    helper = helpers.begin("philox", f"Four random words for each set of four counters: Philox 4x{bits}.")
    seed = helper.parameter("seed", cast(seed, "uint64"))
    x = [helper.parameter(f"x{n}", build.broadcast(counter, kind.shape)) for n, counter in enumerate(counters)]
    rounds = helper.parameter("rounds", rounds)
    halves = (seed, _upper_half(seed) if bits == 32 else build.full(build.shape_of(seed), static.ZERO, kind.dtype))
    keys = [helper.let(f"key{n}", cast(half, word)) for n, half in enumerate(halves)]
    with helper.loop("_", static.ZERO, rounds):
        factors = [(x[2 * n], scalar(number, word)) for n, number in enumerate(_MULTIPLIERS[bits])]
        high = [helper.let(f"high{n}", _high_product(helpers, *pair, bits)) for n, pair in enumerate(factors)]
        low = [helper.let(f"low{n}", apply("mul", *pair, wrapping=True)) for n, pair in enumerate(factors)]
        for n, key in enumerate(keys):
            helper.let(f"x{2 * n}", apply("xor", apply("xor", high[1 - n], x[2 * n + 1]), key))
            helper.let(f"x{2 * n + 1}", low[1 - n])
            helper.let(key.id, apply("add", key, scalar(_KEY_STEPS[bits][n], word), wrapping=True))
    return helper.call(static.pack(x), ir.Tuple((kind,) * 4))


def _words(helpers: Helpers, zero: ir.Expr, seed: ir.Expr, offset: ir.Expr, rounds: ir.Expr) -> ir.Expr:
    """The offset is the first two counters."""

    def upper(bits: int) -> ir.Expr:
        return cast(_upper_half(cast(offset, "int64")), "uint32") if bits == 64 else zero

    return _philox(helpers, seed, (cast(offset, "uint32"), _by_width(dtypes.of(offset), upper), zero, zero), rounds)


def _uniform(helpers: Helpers, word: ir.Expr) -> ir.Expr:
    def make(bits: int) -> ir.Expr:
        helper = helpers.begin("uniform", "A float32 in [0, 1). The top bit inverts the others.")
        signed = helper.let("signed", cast(helper.parameter("word", word), f"int{bits}"))
        size = cast(apply("xor", signed, apply("rshift", signed, bits - 1)), "float32")
        return helper.call(apply("mul", size, _SCALES[bits]), ir.Tile(dtypes.FLOAT32, build.shape_of(word)))

    return _by_width(dtypes.of(word), make)


def _distribution(name: str, helpers: Helpers, op: ir.Op) -> ir.Expr:
    count = 4 if op.name.endswith("4x") else 1
    helper = helpers.begin(op.name)
    seed, offset, rounds = map(helper.parameter, ("seed", "offset", "rounds"), op.args)
    zero = helper.let("zero", build.broadcast(scalar(0, "uint32"), build.shape_of(offset)))
    words = helper.unpack("w0 w1 w2 w3", _words(helpers, zero, seed, offset, rounds))
    results: list[ir.Expr] = list(words)
    if name == "rand":
        results = [_uniform(helpers, word) for word in words[:count]]
    elif name == "randn":  # by the Box-Muller transform
        results = []
        for n in range(0, count, 2):
            logarithm = apply("log", apply("max", _uniform(helpers, words[n]), _LEAST_UNIFORM))
            radius = helper.let(f"radius{n}", apply("sqrt", apply("mul", -2.0, logarithm)))
            angle = helper.let(f"angle{n}", apply("mul", math.tau, _uniform(helpers, words[n + 1])))
            results += [apply("mul", radius, apply(function, angle)) for function in ("cos", "sin")]
    return helper.call(static.pack(results) if count > 1 else results[0], op.type)


def _of_counters(helpers: Helpers, op: ir.Op) -> ir.Expr:
    assert isinstance(op.type, ir.Tuple) and isinstance(op.type.items[0], ir.Tile)
    word = static.literal(op.type.items[0].dtype)
    return _philox(helpers, op.args[0], [bitcast(each, word) for each in op.args[1:5]], op.args[5])


SPELLINGS: dict[str, Callable[[Helpers, ir.Op], ir.Expr]] = {
    **{name + form: partial(_distribution, name) for name in ("randint", "rand", "randn") for form in ("", "4x")},
    "philox": _of_counters,
    "uniform": lambda helpers, op: _uniform(helpers, op.args[0]),
    "mul_high": _mul_high,
}
