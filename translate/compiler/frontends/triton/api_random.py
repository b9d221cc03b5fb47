"""Triton's random numbers."""

from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.operands import as_operand
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.frontends.triton.api_math import as_size, as_tensor
from translate.compiler.frontends.triton.arithmetic import untyped
from translate.compiler.ir import build, dtypes, static
from translate.compiler.ir import nodes as ir

_ROUNDS = static.const(10)
_UINT32 = dtypes.named("uint32")


def _draw(name: str, dtype: ir.Expr, count: int, seed: Value, counters: tuple[Value, ...], rounds: Value) -> ir.Expr:
    args = (untyped(as_operand(seed)), *map(as_tensor, counters))
    kind = ir.Tile(dtype, build.broadcast_shape(*map(build.shape_of, args)))
    return build.op(name, (*args, as_size(rounds)), kind if count == 1 else ir.Tuple((kind,) * count))


def _one(name: str, dtype: ir.Expr) -> Handler:
    return lambda seed, offset, n_rounds=_ROUNDS: _draw(name, dtype, 1, seed, (offset,), n_rounds)


def _four(name: str, dtype: ir.Expr) -> Handler:
    """Triton names the second parameter `offsets` in one of these."""

    def handler(
        seed: Value, offset: Value = static.NONE, n_rounds: Value = _ROUNDS, offsets: Value = static.NONE
    ) -> Value:
        return _draw(f"{name}4x", dtype, 4, seed, (offsets if offset == static.NONE else offset,), n_rounds)

    return handler


def philox(seed: Value, c0: Value, c1: Value, c2: Value, c3: Value, n_rounds: Value = _ROUNDS) -> Value:
    """Counters whose dtype the caller picks are taken to have 32 bits. Longer ones then fail to compile."""
    first = as_tensor(c0)
    word = dtypes.named("uint64") if dtypes.always(dtypes.of(first), "int64", "uint64") else _UINT32
    if word == _UINT32 and dtypes.may_be(dtypes.of(first), "int64", "uint64"):
        first = build.op("bitcast", (first, word), ir.Tile(word, build.shape_of(first)))
    return _draw("philox", word, 4, seed, (first, c1, c2, c3), n_rounds)


def uint_to_uniform_float(x: Value) -> Value:
    word = as_tensor(x)
    return build.op("uniform", (word,), ir.Tile(dtypes.FLOAT32, build.shape_of(word)))


_DTYPES = {"randint": _UINT32, "rand": dtypes.FLOAT32, "randn": dtypes.FLOAT32}
API: dict[str, Handler] = {
    **{name: _one(name, dtype) for name, dtype in _DTYPES.items()},
    **{f"{name}4x": _four(name, dtype) for name, dtype in _DTYPES.items()},
    **{each.__name__: each for each in (philox, uint_to_uniform_float)},
}
