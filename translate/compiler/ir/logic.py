"""What the compile-time conditions around a statement say of another condition."""

from collections.abc import Iterable, Iterator

from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir


def decide(test: ir.Expr, holding: Iterable[ir.Expr]) -> bool | None:
    known = dict(fact for condition in holding for fact in _facts(condition, True))
    found = _truth(test, known)
    return False if found is None and _is_ruled_out(test, known) else found


def _is_ruled_out(test: ir.Expr, known: dict[ir.Expr, bool]) -> bool:
    """Whether it needs a value of one integer, under which another condition would come out otherwise."""
    solution = _solution(test)
    if solution is None:
        return False
    results = ((static.resolve(walk.substitute(condition, solution)), holds) for condition, holds in known.items())
    return any(isinstance(result, ir.Const) and bool(result.value) != holds for result, holds in results)


def _solution(test: ir.Expr) -> dict[str, ir.Expr] | None:
    match test:
        case ir.Op("eq", (ir.Name(name), ir.Const(int(value)))):
            return {name: static.const(value)}
        case ir.Op("eq", (ir.Op("sub", (ir.Const(int(total)), ir.Name(name))), ir.Const(int(value)))):
            return {name: static.const(total - value)}
    return None


def _choice_behind(test: ir.Expr) -> ir.Expr | None:
    """The flag, for a test that asks which of two values it chose."""
    match test:
        case ir.Op("eq" | "ne" as name, (ir.Op("select", (flag, ir.Const(a), ir.Const(b))), ir.Const(asked))):
            if (a == asked) != (b == asked):
                return flag if (a == asked) == (name == "eq") else build.negate(flag)
    return None


def _facts(condition: ir.Expr, holds: bool) -> Iterator[tuple[ir.Expr, bool]]:
    yield condition, holds
    yield build.negate(condition), not holds
    if choice := _choice_behind(condition):
        yield from _facts(choice, holds)
    if isinstance(condition, ir.Op) and condition.name == "not":
        yield from _facts(condition.args[0], not holds)
    elif isinstance(condition, ir.Op) and condition.name == ("logical_and" if holds else "logical_or"):
        for term in condition.args:
            yield from _facts(term, holds)
    elif isinstance(condition, ir.Op) and condition.name == "select":
        test, first, second = condition.args
        for is_first, side, other in (True, first, second), (False, second, first):
            if isinstance(other, ir.Const) and bool(other.value) != holds:
                yield from _facts(test, is_first)
                yield from _facts(side, holds)


def _truth(test: ir.Expr, known: dict[ir.Expr, bool]) -> bool | None:
    if test in known:
        return known[test]
    if choice := _choice_behind(test):
        return _truth(choice, known)
    match test:
        case ir.Const(value):
            return bool(value)
        case ir.Op("not", (inner,)):
            found = _truth(inner, known)
            return None if found is None else not found
        case ir.Op("logical_and" | "logical_or" as name, terms):
            deciding = name == "logical_or"
            results = {_truth(term, known) for term in terms}
            if deciding in results:
                return deciding
            return None if None in results else not deciding
    return None
