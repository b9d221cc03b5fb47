"""What a `for` can run over."""

from collections.abc import Callable

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api
from translate.compiler.frontends.tilelang.values import Loop, Value, as_number, as_sequence
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


def _index(w: Writer, value: Value) -> ir.Expr:
    return w.index(as_number(api.operand(w, value)))


def _bounds(
    w: Writer, start: Value, stop: Value = static.NONE, step: Value = static.NONE
) -> tuple[ir.Expr, ir.Expr, ir.Expr]:
    start, stop = (static.ZERO, start) if stop == static.NONE else (start, stop)
    return _index(w, start), _index(w, stop), static.ONE if step == static.NONE else _index(w, step)


def _stages(w: Writer, count: Value) -> ir.Expr | None:
    stages = _index(w, count)
    if not static.is_static(stages):
        raise Unsupported("the number of stages has to be known at compile time", "T104")
    return None if static.literal(stages) == 0 else static.resolve(stages)


def serial(w: Writer, start: Value, stop: Value = static.NONE, step: Value = static.NONE) -> Loop:
    return Loop("serial", (_bounds(w, start, stop, step),))


def pipelined(
    w: Writer, start: Value, stop: Value = static.NONE, num_stages: Value = static.ZERO, **schedule: Value
) -> Loop:
    return Loop("serial", (_bounds(w, start, stop),), _stages(w, num_stages))


def persistent(
    w: Writer, domain: Value, wave_size: Value, index: Value, group_size: Value = None, num_stages: Value = None
) -> Loop:
    schedule = (wave_size, index, static.const(8) if group_size is None else group_size)
    bounds = tuple(_bounds(w, each) for each in as_sequence(domain))
    return Loop("persistent", bounds, schedule=tuple(_index(w, each) for each in schedule))


def _nest(kind: str) -> Callable[..., Loop]:
    return lambda w, *extents, prefer_async=None: Loop(kind, tuple(_bounds(w, each) for each in extents))


API: dict[str, Callable[..., Loop]] = {
    **dict.fromkeys(("serial", "Serial", "unroll", "Unroll", "parallel"), serial),
    **dict.fromkeys(
        ("vectorized", "Vectorized"), lambda w, start, stop=static.NONE: Loop("vectorized", (_bounds(w, start, stop),))
    ),
    "Pipelined": pipelined,
    "Persistent": persistent,
    "Parallel": _nest("parallel"),
    "grid": _nest("serial"),
}
