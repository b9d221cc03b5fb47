"""The functions whose meaning on Ascend is not the one on a GPU, as its generated code shows."""

from collections.abc import Callable

import numpy as np

from translate.simulators import numbers
from translate.simulators.numbers import Tile
from translate.simulators.tilelang import scalars
from translate.simulators.tilelang.boxes import Box
from translate.simulators.tilelang.expressions import applied, expression
from translate.simulators.tilelang.scope import Node, Scope, Step, Value, call_name, kind_of
from translate.simulators.tilelang.state import Threads
from translate.simulators.tilelang.tiles import TILE_OPS

_FUNCTIONS: dict[str, Callable[..., Tile]] = {
    "round": scalars.OF_FLOATS["round_ties_away_from_zero"],
    "extern fmodf": np.fmod,
    "extern fmaf": scalars.OF_FLOATS["fma"],
}


def own_expression(scope: Scope, node: Node) -> Value | None:
    if kind_of(node) in ("Max", "Min") and numbers.is_float(scalars.element_of(node.dtype)):
        return _extreme(scope, node)
    if kind_of(node) == "Call" and call_name(node) in _FUNCTIONS:
        function, element = _FUNCTIONS[call_name(node)], scalars.element_of(node.dtype)
        operands = [expression(scope, each) for each in node.args if kind_of(each) != "StringImm"]

        def run(threads: Threads, *values: Tile) -> Tile:
            if len(values) == 1:
                values = (threads.at_step(values[0], element),)
            return threads.round(function(*values), element)

        return applied(run, operands, element)
    return None


def _extreme(scope: Scope, node: Node) -> Value:
    """Nothing says what it gives for a NaN."""
    pick = np.maximum if kind_of(node) == "Max" else np.minimum

    def run(threads: Threads, a: Tile, b: Tile) -> Tile:
        result = pick(a, b)
        return threads.open_where(np.isnan(result) & threads.mask, result)

    operands = [expression(scope, node.a), expression(scope, node.b)]
    return applied(run, operands, scalars.element_of(node.dtype), is_guarded=True)


def reduction(scope: Scope, call: Node) -> Step:
    """An extreme is found by comparing, so whether a NaN survives depends on where it stands."""
    reduce = TILE_OPS["reduce"](scope, call)
    source, target = Box(scope, call.args[0], "load"), Box(scope, call.args[1], "store")
    if not (numbers.is_float(source.element) and str(call.args[2].value).endswith(("max", "min"))):
        return reduce
    axis = int(call.args[3])

    def run(threads: Threads) -> None:
        terms = np.reshape(source.read(threads, source.shape(threads)), source.full_shape(threads))
        reduce(threads)
        shape = target.shape(threads)
        is_open = np.isnan(terms).any(axis).reshape(shape)
        if is_open.any():
            target.write(threads, shape, threads.open_where(is_open, target.read(threads, shape)))

    return run
