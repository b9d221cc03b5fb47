"""Reads off a kernel what the gate needs in order to make inputs for it."""

from typing import Any, Literal

from translate.facts import KernelFacts, ParameterFacts
from translate.ir import build, dtypes, static, walk
from translate.ir import nodes as ir

Sources = dict[str, set[str]]  # for each variable, the kernel parameters that its value comes from
_INTEGER_OPS = ("and", "or", "xor", "lshift", "rshift", "invert", "cdiv", "floordiv", "mod")


def describe(program: ir.Program, kernel: ir.Function) -> KernelFacts:
    parameters = [_declared(p.name) for p in kernel.parameters if not p.captured and p.default is None]
    facts = KernelFacts(kernel.name.partition("#")[0], kernel.location, parameters)
    _Survey(program, facts).function(kernel, {each.name: {each.name} for each in parameters})
    return facts


def _declared(name: ir.Name) -> ParameterFacts:
    kind: ir.Type = name.type
    if isinstance(kind, ir.Array | ir.ArrayList):
        return ParameterFacts(name.id, "array" if isinstance(kind, ir.Array) else "list")
    length = len(kind.items) if isinstance(kind, ir.Tuple) else 0
    kind = kind.items[0] if isinstance(kind, ir.Tuple) else kind
    role: Literal["constant", "scalar"] = "constant" if static.is_static(kind) else "scalar"
    number = kind.kind if isinstance(kind, ir.Number) else "dtype" if isinstance(kind, ir.DType) else "any"
    if isinstance(kind, ir.Tile) and isinstance(dtype := static.literal(kind.dtype), str):
        number = ("bool", "int", "float")[dtypes.category(dtype)]
    return ParameterFacts(name.id, role, number, length)


class _Survey:
    def __init__(self, program: ir.Program, facts: KernelFacts) -> None:
        self.program, self.facts = program, facts
        self.parameters = {each.name: each for each in facts.parameters}

    def function(self, function: ir.Function, sources: Sources) -> set[str]:
        """Returns where the function's result comes from."""
        return self._block(function.body, sources)

    def _block(self, block: ir.Block, sources: Sources) -> set[str]:
        result: set[str] = set()
        for statement in block:
            head = walk.header(statement)
            for node in walk.walk(head):
                self._note(node, sources)
            if isinstance(statement, ir.Assign):
                sides = (statement.target, statement.value)
                is_pairwise = all(isinstance(side, ir.Op) and side.name == "tuple" for side in sides)
                for target, value in zip(*(s.args if is_pairwise else (s,) for s in sides), strict=True):  # type: ignore[attr-defined]
                    sources.update(dict.fromkeys(walk.names(target), self._from(value, sources)))
            elif isinstance(statement, ir.Return):
                result |= self._from(statement.value, sources)
            if statement.location and statement.location.file == self.facts.location.file:
                involved = {name for variable in walk.names(head) for name in sources.get(variable, ())}
                self.facts.lines[statement.location.line] = sorted(
                    involved | set(self.facts.lines.get(statement.location.line, ()))
                )
            ends = [dict(sources) for _ in walk.blocks(statement)]
            for inner, end in zip(walk.blocks(statement), ends, strict=True):
                result |= self._block(inner, end)
            ends += [sources] * (len(ends) == 1)  # a loop may not run
            sources |= {name: {each for end in ends for each in end.get(name, ())} for end in ends for name in end}
        return result

    def _from(self, tree: Any, sources: Sources) -> set[str]:
        """The parameters whose values flow into an expression. Sizes, indices and conditions do not count."""
        if isinstance(tree, tuple):
            return {name for item in tree for name in self._from(item, sources)}
        if isinstance(tree, ir.Name):
            return set(sources.get(tree.id, ()))
        if isinstance(tree, ir.Load | ir.Atomic):
            return self._from(tree.access.array, sources)
        if isinstance(tree, ir.Call):
            return self._from(tree.args, sources)
        if not isinstance(tree, ir.Op) or tree.name in (
            "shape",
            "stride",
            "rank",
            "list_length",
            "dtype_of",
            "arange",
            "argmax",
            "argmin",
        ):
            return set()
        is_tile_size = tree.name == "attribute" and isinstance(tree.args[0].type, ir.Tile)
        if is_tile_size or (tree.name in static.COMPARISONS and not static.is_static(tree)):
            return set()
        if tree.name in ("slice", "list_item", "cast", "reshape", "broadcast", "extract", "item"):
            is_float = tree.name == "cast" and dtypes.always(dtypes.of(tree.args[0]), *dtypes.FLOATS)
            return (
                set()
                if is_float and dtypes.always(tree.args[1], *dtypes.INTEGERS)
                else self._from(tree.args[0], sources)
            )
        return self._from(tree.args[1:] if tree.name in ("where", "select", "full") else tree.args, sources)

    def _of(self, tree: Any, sources: Sources) -> list[ParameterFacts]:
        return [self.parameters[name] for name in sorted(self._from(tree, sources))]

    def _integers(self, tree: Any, sources: Sources) -> None:
        for each in self._of(tree, sources):
            each.integer = True

    def _note(self, node: ir.Node, sources: Sources) -> None:
        if isinstance(node, ir.Expr) and not isinstance(node, ir.Name):
            for each in self._of(build.shape_of(node), sources):
                each.tile_size = each.integer = True
        match node:
            case ir.View() | ir.Gather():
                indices = node.offsets if isinstance(node, ir.View) else node.indices
                self._integers(indices, sources)
                for each in self._of(node.array, sources):
                    if len(indices) not in each.ranks and not getattr(node, "flat", False):
                        each.ranks.append(len(indices))
            case ir.Store() if isinstance(node.value, ir.Op) and node.value.option("implicit"):
                stored = static.literal(dtypes.of(node.value.args[0]))
                for each in self._of(node.access.array, sources):
                    each.dtypes += [stored] if stored and stored not in each.dtypes else []
                    each.integer |= stored in dtypes.INTEGERS
            case ir.For():
                self._integers((node.start, node.stop, node.step), sources)
            case ir.If():
                self._flags(node.condition, sources)
            case ir.Call():
                for callee in map(self.program.function, walk.callees(node)):
                    self.function(callee, {n: self._from(v, sources) for n, v in walk.arguments(node, callee).items()})
            case ir.Op():
                self._note_op(node, sources)

    def _flags(self, test: ir.Expr, sources: Sources) -> None:
        if isinstance(test, ir.Op) and test.name in ("not", "logical_and", "logical_or"):
            for arg in test.args:
                self._flags(arg, sources)
        elif isinstance(test, ir.Name) and len(found := self._of(test, sources)) == 1 and found[0].kind == "constant":
            found[0].number = "bool" if found[0].number == "any" and not test.definition else found[0].number
            found[0].landmarks += [0] if 0 not in found[0].landmarks else []

    def _note_op(self, op: ir.Op, sources: Sources) -> None:
        if op.name in _INTEGER_OPS and not dtypes.always(dtypes.of(op), *dtypes.FLOATS):
            self._integers(op.args, sources)
        if op.name in ("floordiv", "mod", "cdiv"):
            for each in self._of(op.args[1], sources):
                each.divisor = True
        if op.name in ("slice", "list_item", "extract", "insert"):
            self._integers(op.args[1:] if op.name == "slice" else op.args[1], sources)
        elif op.name == "shape" and isinstance(axis := static.literal(op.args[1]), int):
            for each in self._of(op.args[0], sources):
                each.measured += [axis] if axis not in each.measured else []
        elif op.name == "select":
            self._flags(op.args[0], sources)
        elif op.name == "is_none":
            for each in self._of(op.args, sources):
                each.optional = True
        elif op.name == "dot":
            self.facts.has_dot = True
            for each in self._of(op.args[:2], sources):
                each.dot_operand = True
        elif op.name in static.COMPARISONS:
            for subject, other in (op.args, op.args[::-1]):
                self._compared(subject, other, sources)

    def _compared(self, subject: ir.Expr, other: ir.Expr, sources: Sources) -> None:
        value = static.literal(other)
        if isinstance(subject.type, ir.DType) and isinstance(value, str):
            for each in self._of(tuple(walk.find(static.resolve(subject), ir.Name)), sources):
                each.dtypes += [value] if value not in each.dtypes else []
        elif isinstance(value, int | float):
            for each in self._of(subject, sources):
                each.landmarks += [value] if value not in each.landmarks else []
        elif isinstance(other.type, ir.Tile) and dtypes.always(other.type.dtype, *dtypes.INTEGERS):
            self._integers(subject, sources)
