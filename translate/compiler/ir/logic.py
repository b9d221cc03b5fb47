"""What the compile-time conditions around a statement say of another condition."""

from collections.abc import Iterable, Iterator

from translate.compiler.ir import build
from translate.compiler.ir import nodes as ir


def decide(test: ir.Expr, holding: Iterable[ir.Expr]) -> bool | None:
    return _truth(test, dict(fact for condition in holding for fact in _facts(condition, True)))


def _facts(condition: ir.Expr, holds: bool) -> Iterator[tuple[ir.Expr, bool]]:
    yield condition, holds
    yield build.negate(condition), not holds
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
