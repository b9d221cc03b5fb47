"""Everything that device code can call in a library, by name."""

from translate.compiler.frontends.cutile import api_math, api_memory, api_reductions, api_shapes
from translate.compiler.frontends.python.evaluator import builtin_calls, tile_calls
from translate.compiler.frontends.python.evaluator.dialect import Handler
from translate.compiler.frontends.python.evaluator.values import Value
from translate.compiler.ir import static
from translate.core.resources import rules


def _extreme(name: str) -> Handler:
    def handler(first: Value, /, *rest: Value) -> Value:
        result = first
        for value in rest:
            result = api_math.apply(name, result, value)
        return result

    return handler


TOOLKIT: dict[str, Handler] = {
    **api_math.API,
    **api_memory.API,
    **api_reductions.API,
    **api_shapes.API,
    "bid": tile_calls.grid("block_id"),
    "num_blocks": tile_calls.grid("num_blocks"),
    "print": builtin_calls.print_,
    "printf": lambda format, *args: builtin_calls.print_(format, *args),
    "assert_": builtin_calls.assert_,
    "static_assert": builtin_calls.static_assert,
    "static_eval": lambda value, /: value,
    "ensure_constant": lambda value, /: value,
    # Emitted launches are in stream order, which is all that these two ask for.
    "grid_dependency_control_wait": lambda: static.NONE,
    "grid_dependency_control_launch_dependents": lambda: static.NONE,
}
# These are read where they stand, as part of a statement or with the caller's help.
SYNTAX = ("static_iter", "static_exception", "reduce", "scan", "function")

_IN_OPERATOR = {"and": "and_", "or": "or_"}
PYTHON: dict[str, Handler] = {
    **builtin_calls.FUNCTIONS,
    "builtins.min": _extreme("min"),
    "builtins.max": _extreme("max"),
    "builtins.abs": TOOLKIT["abs"],
    "builtins.pow": TOOLKIT["pow"],
    "builtins.divmod": TOOLKIT["divmod"],
    **{
        f"operator.{_IN_OPERATOR.get(name, name)}": TOOLKIT[rules("ops")[name]["cutile"]]
        for name in (*static.COMPARISONS, "add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "neg")
    },
}


def public_names() -> set[str]:
    """Every name that `from cuda.tile import *` binds."""
    table = rules("cutile")
    listed = (*table["dtypes"], *table["enums"], *table["host"], *table["refused"], "DType")
    return {*TOOLKIT, *SYNTAX, *(name.split(".")[0] for name in listed)}
