"""Follows which variables hold None, for a dialect in which any argument may.

A variable keeps the value that it has where it is not None. Beside it stands the compile-time condition under which
it is.
"""

from dataclasses import dataclass

from translate.compiler.frontends.python.evaluator.values import DialectValue, Value
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static

_SUFFIX = " is None"  # no variable can have such a name


@dataclass(frozen=True)
class MaybeNone(DialectValue):
    """An argument on its way to a helper."""

    value: Value
    is_none: ir.Expr


def key(name: str) -> str:
    return name + _SUFFIX


def name_in(key: str) -> str:
    """The variable that a key is about. Empty for a key that is a variable's own name."""
    return key.removesuffix(_SUFFIX) if key.endswith(_SUFFIX) else ""


def of(env: dict[str, Value], name: str) -> ir.Expr:
    found = env.get(key(name))
    return found if isinstance(found, ir.Expr) else static.const(env.get(name) == static.NONE)


def note(env: dict[str, Value], name: str, is_none: ir.Expr) -> None:
    env.pop(key(name), None)
    if not isinstance(is_none, ir.Const):
        env[key(name)] = is_none


def merge(test: ir.Expr, then: dict[str, Value], otherwise: dict[str, Value], merged: dict[str, Value]) -> None:
    """Adds the conditions to the variables after an `if`. Only a compile-time one can change them."""
    for name in [each for each in merged if not name_in(each)]:
        sides = [of(env, name) for env in (then, otherwise) if name in env]
        if static.is_static(test) and len(sides) == 2:
            note(merged, name, either(test, *sides))
        else:
            note(merged, name, sides[0] if sides[0] == sides[-1] else static.FALSE)


def either(test: ir.Expr, a: ir.Expr, b: ir.Expr) -> ir.Expr:
    return static.resolve(test) if (a, b) == (static.TRUE, static.FALSE) else static.choose(test, a, b)


def spread(values: dict[str, Value]) -> dict[str, Value]:
    """A helper's arguments, with each condition as one more."""
    result: dict[str, Value] = {}
    for name, value in values.items():
        result |= {name: value.value, key(name): value.is_none} if isinstance(value, MaybeNone) else {name: value}
    return result
