"""Finds the boxes of `strided` arrays that bulk copies can read. The host describes such an array before the launch."""

from collections import Counter
from dataclasses import replace

from translate.compiler.ir import buffers, static, walk
from translate.compiler.ir import nodes as ir


def layout_of(copy: ir.Op) -> ir.Op | None:
    """The offset, shape and strides of the array that a copy reads or writes, if it is a `strided` one."""
    return next(iter(walk.ops(copy.args, "layout")), None)


class HostValues:
    """Writes a kernel's scalars in terms of its parameters."""

    def __init__(self, kernel: ir.Function) -> None:
        statements = list(walk.statements(kernel.body))
        writers = Counter(name for each in statements for name in buffers.writes((walk.header(each),)))
        self.values: dict[str, ir.Expr] = {each.name.id: each.name for each in kernel.parameters}
        for statement in statements:
            match statement:
                case ir.Assign(ir.Name() as name, value) if writers[name.id] == 1 and not static.is_static(name):
                    if found := self.of(value):
                        self.values[name.id] = found

    def of(self, value: ir.Expr) -> ir.Expr | None:
        """None unless it is made of sums and products, which are positive if the parameters are."""
        if static.is_static(value):
            return value
        if isinstance(value, ir.Name):
            return self.values.get(value.id)
        if not (isinstance(value, ir.Op) and value.name in ("add", "mul", "cast", "full", "tuple")):
            return None
        args = tuple(filter(None, map(self.of, value.args)))
        is_negative = any(isinstance(number := static.literal(arg), int) and number < 0 for arg in args)
        return replace(value, args=args, options=()) if len(args) == len(value.args) and not is_negative else None

    def described(self, copy: ir.Op) -> ir.Op | None:
        """The copy, with its array in the host's terms. None if the array differs from block to block."""
        layout = layout_of(copy)
        assert layout
        offset, shape, strides = layout.args
        if not _is_zero(offset) or static.NONE in getattr(shape, "args", ()):
            return None
        host_shape, host_strides = self.of(shape), self.of(strides)
        if not (host_shape and host_strides):
            return None
        known = replace(layout, args=(static.ZERO, host_shape, host_strides))
        return walk.rewrite(copy, lambda node: known if node == layout else node)


def _is_zero(value: ir.Expr) -> bool:
    if isinstance(value, ir.Op) and value.name in ("full", "cast"):
        return _is_zero(value.args[value.name == "full"])
    return static.literal(value) == 0
