"""Keeps in a variable each index that comes of many divisions by run-time values.

TileLang writes any other scalar out in full wherever an index uses it, and then takes minutes to simplify that.
"""

from collections import Counter

from translate.compiler.ir import buffers, build, dtypes, walk
from translate.compiler.ir import nodes as ir

# A swizzled order of blocks has three. It stays in sight, since a variable rules out bulk copies.
_MOST_DIVISIONS = 4


def hold_long_scalars(program: ir.Program) -> ir.Program:
    return walk.map_bodies(program, _hold)


def _hold(function: ir.Function) -> ir.Block:
    lets = _lets(function.body)
    given = {each.name.id for each in function.parameters if isinstance(each.name.type, ir.Tile)}  # never constants
    divisions: dict[str, int] = {}  # in each scalar, once it is written out
    held = []

    def is_given(value: ir.Expr) -> bool:
        return bool(walk.names(value) & given or walk.ops(value, "at"))

    for name, value in lets:
        own = sum(is_given(op.args[1]) for op in walk.ops(value, "floordiv", "mod", "cdiv"))
        count = own + sum(divisions.get(each.id, 0) for each in walk.find(value, ir.Name))
        if is_given(value):
            given.add(name.id)
        if count > _MOST_DIVISIONS and dtypes.may_be(dtypes.of(name), *dtypes.INTEGERS):
            held.append(name)
        else:
            divisions[name.id] = count
    allocations = (ir.Assign(name, build.op("alloc_var", (dtypes.of(name),), name.type)) for name in held)
    return (*allocations, *function.body)


def _lets(body: ir.Block) -> list[tuple[ir.Name, ir.Expr]]:
    """The scalars that are assigned once, and that every thread has alike."""
    statements = list(walk.statements(body))
    writers = Counter(name for each in statements for name in buffers.writes((walk.header(each),)))
    by_lane = {name for each in statements if isinstance(each, buffers.Parallel) for name in buffers.writes((each,))}
    pairs = ((each.target, each.value) for each in statements if isinstance(each, ir.Assign))
    return [
        (name, value)
        for name, value in pairs
        if isinstance(name, ir.Name) and isinstance(name.type, ir.Tile) and not name.type.shape
        if writers[name.id] == 1 and name.id not in by_lane
    ]
