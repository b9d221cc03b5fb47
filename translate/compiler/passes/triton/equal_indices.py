"""Gives one name to a vector of indices that both an address and the kernel's own arithmetic work out."""

from collections import defaultdict
from dataclasses import replace

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk

_INDEX_OPS = ("add", "mul", "arange", "cast")


def join_indices(program: ir.Program) -> ir.Program:
    """Only in kernels that were generated: the names that an author chose stay."""
    return walk.map_kernels(program, lambda each: _joined(each) if any(p.sizes for p in each.parameters) else each)


def _joined(kernel: ir.Function) -> ir.Function:
    trial = _Vectors(_definitions(kernel))
    trial.without_repeats(kernel.body, set())
    definitions = {name: value for name, value in trial.definitions.items() if name not in trial.stale}
    # The last of equal values gives the name, and an address's is the usual one in Triton.
    names = {definitions[name]: name for name in sorted(definitions, key=lambda name: name.startswith("offs"))}
    renamed = {name: ir.Name(names[value], value.type) for name, value in definitions.items()}
    joined = _Vectors({name: value for value, name in names.items()})
    return replace(kernel, body=joined.without_repeats(walk.substitute(kernel.body, renamed), set()))


def _definitions(kernel: ir.Function) -> dict[str, ir.Expr]:
    """The variables that are only ever given one expression, where that counts along a tile from scalars."""
    values: defaultdict[str, set[ir.Expr | None]] = defaultdict(set)
    for parameter in kernel.parameters:
        values[parameter.name.id].add(None)
    for statement in walk.statements(kernel.body):
        for name in walk.targets(statement):
            values[name.id].add(
                statement.value if isinstance(statement, ir.Assign) and statement.target == name else None
            )
    return {name: value for name, (value, *others) in values.items() if value and not others and _is_vector(value)}


def _is_vector(value: ir.Expr) -> bool:
    def is_plain(node: ir.Node) -> bool:
        if isinstance(node, ir.Name):
            return not getattr(node.type, "shape", ())
        return isinstance(node, ir.Const) or (isinstance(node, ir.Op) and node.name in _INDEX_OPS)

    return bool(walk.ops(value, "arange")) and all(map(is_plain, walk.walk(value)))


class _Vectors:
    def __init__(self, definitions: dict[str, ir.Expr]) -> None:
        self.definitions = definitions
        self.stale: set[str] = set()  # those that are read where their definitions may give other values by now

    def without_repeats(self, block: ir.Block, current: set[str]) -> ir.Block:
        """`current` has the variables that hold what their definitions would give."""
        result = []
        for statement in block:
            defined = {name.id for name in walk.targets(statement)} & self.definitions.keys()
            if defined & current:
                continue
            changed = walk.assigned((statement,))
            lasting = {name for name in current if not walk.names(self.definitions[name]) & changed}
            self.stale |= walk.reads(statement) & (self.definitions.keys() - lasting)
            result.append(self._inside(statement, lasting))
            current = lasting | defined
        return tuple(result)

    def _inside(self, statement: ir.Stmt, current: set[str]) -> ir.Stmt:
        return walk.map_blocks(statement, lambda body: self.without_repeats(body, current))
