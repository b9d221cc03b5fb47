"""Replaces each array by a pointer, a shape and strides, and each list of arrays by a table in device memory."""

from dataclasses import replace
from typing import Any

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.naming import Namer


def expand_arrays(program: ir.Program) -> ir.Program:
    return ir.Program(tuple(_Expander(function).function for function in program.functions))


def _handle(name: str, *args: ir.Expr, **options: Any) -> ir.Expr:
    return build.op(name, args, ir.Handle(), **options)


class _Expander:
    def __init__(self, function: ir.Function) -> None:
        self.namer = Namer.of(function)
        self.companions: dict[str, tuple[ir.Name, ...]] = {}
        parameters = tuple(replace(p, parts=self._companions(p.name)) for p in function.parameters)
        body = walk.map_statements(walk.rewrite(function.body, self._expand), self._split)
        self.function = replace(function, parameters=parameters, body=body)

    def _companions(self, name: ir.Name) -> tuple[ir.Name, ...]:
        if not isinstance(name.type, ir.Array | ir.ArrayList):
            return ()
        if name.id not in self.companions:
            words: list[tuple[str, str, ir.Type]] = [("shape", "sizes", ir.Handle()), ("stride", "steps", ir.Handle())]
            if isinstance(name.type, ir.ArrayList):
                words = [("table", "rows", ir.Handle()), ("layout", "hints", ir.Static())]
            self.companions[name.id] = tuple(
                ir.Name(self.namer.fresh(f"{name.id}_{word}", f"{name.id}_{other}"), kind)
                for word, other, kind in words
            )
        return self.companions[name.id]

    def _parts(self, array: ir.Expr) -> tuple[ir.Expr, ...]:
        """The array's pointer, shape and strides."""
        if isinstance(array, ir.Name):
            return array, *self._companions(array)
        assert isinstance(array, ir.Op)
        if array.name == "select":
            pairs = zip(*map(self._parts, array.args[1:]), strict=True)
            return tuple(_handle("select", array.args[0], a, b) for a, b in pairs)
        if array.name == "list_item":
            return tuple(build.item(self._list_item(array), position, ir.Handle()) for position in range(3))
        return self._parts_of_slice(array)

    def _parts_of_slice(self, array: ir.Op) -> tuple[ir.Expr, ...]:
        pointer, shape, stride = self._parts(array.args[0])
        axis = array.option("axis")
        start, stop = array.args[1:]
        step = build.index("mul", start, build.item(stride, axis, ir.Tile(dtypes.INT32)))
        length = build.as_tile(stop if start == static.ZERO else build.elementwise("sub", stop, start))
        sizes: ir.Expr = static.pack([build.cast(length, dtypes.named(getattr(array.type, "index_dtype", "int32")))])
        if axis != 0:
            sizes = _handle("add", _handle("tuple_slice", shape, stop=axis), sizes)
        if axis != -1:
            sizes = _handle("add", sizes, _handle("tuple_slice", shape, start=axis + 1))
        if step != static.ZERO:
            pointer = _handle("add", pointer, step)
        return pointer, sizes, stride

    def _list_item(self, item: ir.Op) -> ir.Expr:
        return _handle("list_item", *self._parts(item.args[0]), item.args[1])

    def _expand(self, node: Any) -> Any:
        if isinstance(node, ir.Call):
            args: list[ir.Expr] = []
            for arg in node.args:
                is_array = isinstance(arg.type, ir.Array | ir.ArrayList)
                args += self._parts(arg) if is_array else (arg,)
            return replace(node, args=tuple(args))
        if isinstance(node, ir.Op) and node.name == "load_tile":
            return replace(node, args=(*self._parts(node.args[0]), *node.args[1:]))
        if not isinstance(node, ir.Op) or node.name not in ("pointer", "shape", "stride", "rank", "list_length"):
            return node
        pointer, shape, stride = self._parts(node.args[0])
        if node.name == "pointer":
            return pointer
        if node.name == "rank":
            return build.op("length", (shape,), node.type)
        if node.name == "list_length":
            return build.op("cast", (_handle("pointer_load", shape), dtypes.INT32), node.type)
        value = build.item(shape if node.name == "shape" else stride, node.args[1], node.type)
        # The launcher picks the width of strides, and passes shapes as narrow as they fit.
        has_other_width = node.name == "stride" or dtypes.of(node) == dtypes.INT64
        if has_other_width and not node.option("raw"):
            return build.op("scalar_cast", (value, dtypes.of(node)), node.type)
        return value

    def _split(self, statement: ir.Stmt) -> list[ir.Stmt]:
        """Assigns an array part by part."""
        assigns_array = any(isinstance(name.type, ir.Array) for name in walk.targets(statement))
        if not (isinstance(statement, ir.Assign) and assigns_array):
            return [statement]
        value = statement.value
        if isinstance(value, ir.Op) and value.name == "select" and not static.is_static(value.args[0]):
            # Triton's conditional expression takes no tuples.
            test, *sides = value.args
            then, otherwise = (tuple(self._split(replace(statement, value=side, comment=""))) for side in sides)
            return [ir.If(test, then, otherwise, location=statement.location, comment=statement.comment)]
        pairs = [(statement.target, statement.value)]
        if isinstance(statement.target, ir.Op) and isinstance(statement.value, ir.Op):
            pairs = list(zip(statement.target.args, statement.value.args, strict=True))
        if len(pairs) > 1 and walk.names(statement.target) & walk.names(statement.value):  # a swap happens at once
            targets = [part for target, _ in pairs for part in self._flat(target)]
            values = [part for _, value in pairs for part in self._flat(value)]
            return [replace(statement, target=static.pack(targets), value=static.pack(values))]
        result: list[ir.Stmt] = []
        for target, value in pairs:
            if isinstance(value, ir.Op) and value.name == "list_item":
                parts = [(static.pack(self._flat(target)), self._list_item(value))]
            else:
                parts = list(zip(self._flat(target), self._flat(value), strict=True))  # type: ignore[arg-type]
            result += [ir.Assign(name, part, location=statement.location) for name, part in parts if name != part]
        if result:
            result[0] = replace(result[0], comment=statement.comment)
        return result

    def _flat(self, value: ir.Expr) -> tuple[ir.Expr, ...]:
        return self._parts(value) if isinstance(value.type, ir.Array) else (value,)
