"""Writes a kernel that takes pointers with pointers again.

The IR keeps a pointer as an array and an integer. Where such an integer is only ever added to its array, its variable
can hold the sum, as in `p = x + offsets`. A function that does anything else with one keeps its integers.
"""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import dtypes, renaming, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.statements import comment_of

_REARRANGING = ("expand", "broadcast", "reshape", "permute", "transpose")
Pairs = dict[int, ir.Name]  # the places of a helper's offset parameters, each with its array, which comes just before


class _NotAnAddress(Exception):
    pass


def restore_pointers(program: ir.Program) -> ir.Program:
    joined: dict[str, Pairs] = {}
    functions = []
    for function in program.functions:
        # No offset can be added to a descriptor that stands in for its array, not even a zero.
        is_described = any(walk.ops(each.body, "as_descriptor") for each in walk.reachable(program, function))
        for pairs, has_variables in (({} if is_described else _pairs(function), True), ({}, True), ({}, False)):
            try:
                functions.append(_Restorer(function, pairs, joined, has_variables).function())
            except _NotAnAddress:
                continue
            joined[function.name] = pairs
            break
    return ir.Program(tuple(functions))


def _pairs(function: ir.Function) -> Pairs:
    names = [] if function.launch else [parameter.name for parameter in function.parameters]
    return {at: name.offset_in for at, name in enumerate(names) if isinstance(name.offset_in, ir.Name)}


def _is_signed(value: ir.Expr) -> bool:
    return static.is_static(value) or not dtypes.may_be(dtypes.of(value), "bool", *dtypes.UNSIGNED)


def _term(value: ir.Expr) -> ir.Expr:
    """Triton widens what it adds to a pointer."""
    match value:
        case ir.Op("cast" | "scalar_cast", (inner, dtypes.INT64)) if _is_signed(inner):
            return inner if static.is_static(inner) or dtypes.always(dtypes.of(inner), *dtypes.SIGNED) else value
        case ir.Op("full", (ir.Op("tuple", ()), inner, dtypes.INT64)):
            return inner
        case ir.Op("zeros", (ir.Op("tuple", ()),)):
            return static.ZERO
    return value


def _moved(pointer: ir.Expr, distance: ir.Expr) -> ir.Expr:
    distance = _term(distance)
    return pointer if distance == static.ZERO else ir.Op("add", (pointer, distance), ir.Handle())


class _Restorer:
    def __init__(self, function: ir.Function, pairs: Pairs, joined: dict[str, Pairs], has_variables: bool) -> None:
        self.source = function
        self.pairs = pairs
        self.joined = joined
        targets = (name for statement in walk.statements(function.body) for name in walk.targets(statement))
        marked = [name for name in targets if name.offset_in and has_variables]
        self.variables = {name.id: name.offset_in for name in marked if name.offset_in}
        self.parameters = {function.parameters[at].name.id: array for at, array in pairs.items()}
        self.variables |= self.parameters
        self.bindings = {(name.id, name.offset_in) for name in marked} | self.parameters.items()
        others = {each.name.id for each in function.parameters} - self.parameters.keys()
        if others & self.variables.keys() or not all(isinstance(array, ir.Name) for _, array in self.bindings):
            raise _NotAnAddress
        self.bases: list[tuple[str, ir.Stmt]] = []  # each use of an array itself, with its statement
        self.statement: ir.Stmt = ir.Return()

    def function(self) -> ir.Function:
        body = self._block(self.source.body)
        if {array.id for array in self.parameters.values()} & {array for array, _ in self.bases}:
            raise _NotAnAddress
        parameters = tuple(each for at, each in enumerate(self.source.parameters) if at not in self.pairs)
        names = {name: array.id for name, array in self.parameters.items()} | self._own_names(body)
        function = renaming.renamed(replace(self.source, parameters=parameters, body=body), names)
        return replace(function, body=walk.map_statements(function.body, _tidied))

    def _own_names(self, body: ir.Block) -> dict[str, str]:
        """A parameter that the source moves keeps its name, unless its first value is still needed after that."""
        names = {}
        for name, array in self.variables.items():
            if not (isinstance(array, ir.Name) and name.rstrip("_") == f"{array.id.removesuffix('_memory')}_offset"):
                continue
            statements = list(walk.statements(self.source.body))
            first = next(
                (at for at, each in enumerate(statements) if name in walk.assigned((walk.header(each),))), None
            )
            loops = (each for each in statements if isinstance(each, ir.For | ir.While))
            if first is None or any(statements[first] is each for loop in loops for each in walk.statements(loop.body)):
                continue
            earlier = {id(each) for each in statements[: first + 1]}
            if all(id(statement) in earlier for used, statement in self.bases if used == array.id):
                names[name] = array.id
        return names

    def _block(self, block: ir.Block) -> ir.Block:
        result = []
        for statement in block:
            self.statement = statement
            header = walk.header(statement)
            if isinstance(header, ir.Assign):
                header = replace(header, value=self._assigned(header.target, header.value))
            else:
                header = self._plain(header)
            bodies = iter([self._block(body) for body in walk.blocks(statement)])
            result.append(walk.map_blocks(header, lambda _, bodies=bodies: next(bodies)))  # type: ignore[misc]
        return tuple(result)

    def _assigned(self, target: ir.Expr, value: ir.Expr) -> ir.Expr:
        match target, value:
            case ir.Name(name), _ if name in self.variables:
                return self._pointer(value, target.offset_in or self.variables[name])
            case ir.Op("tuple", targets), ir.Op("tuple", values):
                return replace(value, args=tuple(map(self._assigned, targets, values)))
        if walk.names(target) & self.variables.keys():
            raise _NotAnAddress
        return self._plain(value)

    def _plain(self, node: Any) -> Any:
        """Anything but a pointer, which may have pointers inside it."""
        if isinstance(node, tuple):
            return tuple(map(self._plain, node))
        match node:
            case ir.Name(name) if name in self.variables:
                raise _NotAnAddress
            case ir.Op("dtype_of" | "element_type", (ir.Name(type=ir.Array()),)):
                return node
            case ir.Op("add", (ir.Op("pointer", (array,)), offset)):
                return self._pointer(offset, array)
            case ir.Op("as_descriptor", (array, offset, *layout)) if self._has_pointer(offset):
                return replace(node, args=(self._pointer(offset, array), static.ZERO, *self._plain(tuple(layout))))
            case ir.Op("pointer", (array,)):
                return self._base(array)
            case ir.Name(type=ir.Array()):
                return self._base(node)
            case ir.Call(ir.FunctionRef(name)):
                return replace(node, args=self._arguments(node.args, self.joined[name]))
        return walk.map_children(node, self._plain) if isinstance(node, ir.Node) else node

    def _arguments(self, args: tuple[ir.Expr, ...], pairs: Pairs) -> tuple[ir.Expr, ...]:
        return tuple(
            self._pointer(args[at + 1], arg) if at + 1 in pairs else self._plain(arg)
            for at, arg in enumerate(args)
            if at not in pairs
        )

    def _base(self, array: ir.Expr) -> ir.Expr:
        self.bases += [(name, self.statement) for name in walk.names(array)]
        return array

    def _pointer(self, offset: ir.Expr, array: ir.Expr) -> ir.Expr:
        match offset:
            case ir.Name(name) if name in self.variables:
                if (name, array) not in self.bindings:  # one offset, in whichever array a condition chooses
                    raise _NotAnAddress
                return offset
            case ir.Op("add" | "sub" as name, (left, right)) if dtypes.always(dtypes.of(offset), "int64"):
                if name == "add" and self._has_pointer(right) and not self._has_pointer(left):
                    left, right = right, left
                distance = self._plain(right)
                distance = _term(distance) if name == "add" else distance
                return ir.Op(name, (self._pointer(left, array), distance), offset.type)
            case ir.Op("cast" | "scalar_cast", (inner, dtypes.INT64)) if self._has_pointer(inner):
                return self._pointer(inner, array)
            case ir.Op(name, (inner, *rest)) if name in _REARRANGING and self._has_pointer(inner):
                return replace(offset, args=(self._pointer(inner, array), *rest))
            case ir.Op("where" | "select", (test, a, b)) if self._has_pointer(a) or self._has_pointer(b):
                return replace(offset, args=(self._plain(test), self._pointer(a, array), self._pointer(b, array)))
        return _moved(self._base(array), self._plain(offset))

    def _has_pointer(self, value: ir.Expr) -> bool:
        match value:
            case ir.Op("where" | "select", (_, a, b)) | ir.Op("add" | "sub", (a, b)):
                return self._has_pointer(a) or self._has_pointer(b)
            case ir.Op(name, (inner, *_)) if name in (*_REARRANGING, "cast", "scalar_cast"):
                return self._has_pointer(inner)
        return isinstance(value, ir.Name) and value.id in self.variables


def _tidied(statement: ir.Stmt) -> list[ir.Stmt]:
    match statement:
        case ir.Assign(target, value) if target == value:
            return list(comment_of(statement))
        case ir.Assign(ir.Name(offset_in=ir.Name()) as target, ir.Op("add", (left, _))) if left == target:
            return [replace(statement, augmented=True)]
    return [statement]
