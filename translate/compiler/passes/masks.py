"""Skips a product's mask on the tiles that it leaves whole.

A source may start a product from `where(keep, 0, -inf)`, as attention does. In most steps of its loop `keep` holds
everywhere, and one test of the tile's corners shows it.
"""

from dataclasses import replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer
from translate.compiler.passes.boxes import quotient

Known = dict[str, ir.Expr]  # the tiles that earlier statements of the loop assigned
_RESHAPING = ("expand", "broadcast", "reshape")


def skip_whole_masks(program: ir.Program) -> ir.Program:
    def body_of(function: ir.Function) -> ir.Block:
        namer = Namer.of(function)

        def change(statement: ir.Stmt) -> list[ir.Stmt]:
            if isinstance(statement, ir.For):
                return [replace(statement, body=_loop(statement.body, namer))]
            return [statement]

        return walk.map_statements(function.body, change)

    return walk.map_bodies(program, body_of)


def _loop(block: ir.Block, namer: Namer) -> ir.Block:
    """A loop's body, where each product that starts from a mask adds it only if a flag says so."""
    for at, statement in enumerate(block):
        match statement:
            case ir.Assign(ir.Name() as target, ir.Op("dot", (a, b, ir.Name() as start)) as product):
                setters = [n for n in range(at) if start.id in walk.assigned(block[n : n + 1])]
            case _:
                continue
        if not setters or not dtypes.always(dtypes.of(start), *dtypes.FLOATS):
            continue
        flag = ir.Name(Namer(namer.taken).fresh("is_masked"), ir.Tile(dtypes.BOOL))
        if flagged := _flagged(block[: setters[-1] + 1], start, flag, {}):
            namer.taken.add(flag.id)
            plain = replace(product, args=(a, b, build.full(build.shape_of(start), static.ZERO, dtypes.of(start))))
            masked = replace(statement, target=target, value=build.op("add_mask", (plain, start, flag), product.type))
            return (*flagged, *block[setters[-1] + 1 : at], masked, *_loop(block[at + 1 :], namer))
    return block


def _flagged(block: ir.Block, mask: ir.Name, flag: ir.Name, outer: Known) -> ir.Block | None:
    """The block, whose last statement sets the mask, with the flag set too. None if no cheap test gives the flag."""
    known = dict(outer)
    for statement in block[:-1]:
        changed = walk.assigned((statement,))
        known = {name: value for name, value in known.items() if not changed & {name, *walk.names(value)}}
        match statement:
            case ir.Assign(ir.Name() as target, value) if not changed & walk.names(value):
                known[target.id] = value
    match block[-1:]:
        case (ir.If(condition, then, otherwise) as last,) if static.is_static(condition):
            a, b = (_flagged(branch, mask, flag, known) for branch in (then, otherwise))
            return (*block[:-1], replace(last, then=a, otherwise=b)) if a and b else None
        case (ir.Assign(assigned, value) as last,) if assigned == mask and (test := _any_masked(value, known)):
            return (*block, ir.Assign(flag, test, location=last.location))
    return None


def _is_zero(value: ir.Expr) -> bool:
    return static.literal(value.args[1] if isinstance(value, ir.Op) and value.name == "full" else value) == 0


def _any_masked(value: ir.Expr, known: Known) -> ir.Expr | None:
    """A scalar that is true if some element may be other than zero."""
    match value:
        case ir.Op(name, (inner, *_)) if name in (*_RESHAPING, "cast"):
            return _any_masked(inner, known)
        case ir.Op("where", (test, a, b)) if _is_zero(a) or _is_zero(b):
            may_hold = _may_be(test, not _is_zero(a), known)
            return None if may_hold is None or static.is_static(may_hold) else may_hold
    return None


def _may_be(test: ir.Expr, answer: bool, known: Known) -> ir.Expr | None:
    """A scalar that is true if some element of `test` may equal `answer`."""
    match test:
        case ir.Name(name) if name in known and build.shape_of(test):
            return _may_be(known[name], answer, known)
        case ir.Op(name, (inner, *_)) if name in _RESHAPING:
            return _may_be(inner, answer, known)
        case ir.Op("and" | "or" as name, (left, right)):
            a, b = (_may_be(each, answer, known) for each in (left, right))
            needs_both = (name == "and") == answer
            if a and b:
                return build.elementwise("and" if needs_both else "or", a, b)
        case ir.Op("lt" | "le" | "gt" | "ge", (_, _)):
            wanted = test if answer else build.negate(test)
            assert isinstance(wanted, ir.Op)
            is_less = wanted.name in ("lt", "le")
            # `a < b` holds somewhere only if it does for the least `a` and the greatest `b`.
            ends = [_end(operand, is_less == bool(side), known) for side, operand in enumerate(wanted.args)]
            if len(ends) > 1 and ends[0] and ends[1]:
                result = build.elementwise(wanted.name, ends[0], ends[1])
                for wraps in filter(None, (_wraps(operand, known) for operand in wanted.args)):
                    result = build.elementwise("or", result, wraps)
                return result
    return None


def _wraps(value: ir.Expr, known: Known) -> ir.Expr | None:
    """A scalar that is true if the indices overflow partway through the tile. None if they cannot."""
    match value:
        case ir.Name(name) if name in known and build.shape_of(value):
            return _wraps(known[name], known)
        case ir.Op(name, (inner, *_)) if name in _RESHAPING:
            return _wraps(inner, known)
        case ir.Op("add", (a, b)) if _is_aligned_run(a, b, known) or _is_aligned_run(b, a, known):
            return None
        case ir.Op("add" | "sub") if build.shape_of(value):
            least, greatest = (_end(value, is_upper, known) for is_upper in (False, True))
            assert least and greatest
            return build.elementwise("gt", least, greatest)
    return None


def _is_run(value: ir.Expr, known: Known) -> bool:
    """Whether it only counts along a tile."""
    match value:
        case ir.Name(name) if name in known:
            return _is_run(known[name], known)
        case ir.Op(name, (inner, *_)) if name in _RESHAPING:
            return _is_run(inner, known)
    return isinstance(value, ir.Op) and value.name == "arange" and value.args[0] == static.ZERO


def _is_aligned_run(start: ir.Expr, run: ir.Expr, known: Known) -> bool:
    """Whether it counts along a tile from a multiple of the tile's size. That is a power of two, so it cannot wrap."""
    match run:
        case ir.Name(name) if name in known and _is_run(run, known):
            return _is_aligned_run(start, known[name], known)
        case ir.Op(name, (inner, *_)) if name in _RESHAPING:
            return _is_aligned_run(start, inner, known)
    is_run = isinstance(run, ir.Op) and run.name == "arange" and not build.shape_of(start)
    return is_run and quotient(start, build.shape_of(run)[0]) is not None


def _end(value: ir.Expr, is_upper: bool, known: Known) -> ir.Expr | None:
    """The least or the greatest element of a tile of indices."""
    if not dtypes.always(dtypes.of(value), "int32", "int64") or walk.accesses(value):
        return None
    if not build.shape_of(value):
        return value
    match value:
        case ir.Name(name) if name in known:
            return _end(known[name], is_upper, known)
        case ir.Op(name, (inner, *_)) if name in _RESHAPING:
            return _end(inner, is_upper, known)
        case ir.Op("arange", (start, size)) if start == static.ZERO:
            return static.integer("sub", size, static.ONE) if is_upper else start
        case ir.Op("add" | "sub" as name, (left, right)):
            narrower = [each for each in (left, right) if build.shape_of(each) and dtypes.of(each) != dtypes.of(value)]
            if not all(_is_run(each, known) for each in narrower):
                return None  # it may have wrapped before it was widened
            a = _end(left, is_upper, known)
            b = _end(right, is_upper == (name == "add"), known)
            if a and b:
                return build.index(name, a, b) if name == "add" else build.elementwise(name, a, b)
    return None
