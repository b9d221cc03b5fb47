"""Finds the boxes of `strided` arrays that bulk copies may read. The host describes such an array before the launch."""

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static, walk


def layout_of(copy: ir.Op) -> ir.Op | None:
    """The offset, shape and strides of the array that a copy reads or writes, if it is a `strided` one."""
    return next(iter(walk.ops(copy.args, "layout")), None)


class HostValues:
    """The scalars that follow from a kernel's parameters under some of its flags. `load_box` sees whether they do."""

    def __init__(self, kernel: ir.Function) -> None:
        self.names = {each.name.id for each in kernel.parameters}
        for statement in walk.statements(kernel.body):
            match statement:
                case ir.Assign(ir.Name(name), value) if self.has(value):
                    self.names.add(name)

    def has(self, value: ir.Expr) -> bool:
        if static.is_static(value):
            return True
        if isinstance(value, ir.Name):
            return value.id in self.names
        if isinstance(value, ir.Op) and value.name == "select":
            return static.is_static(value.args[0]) and any(map(self.has, value.args[1:]))
        is_sum = isinstance(value, ir.Op) and value.name in ("add", "mul", "cast", "full", "tuple")
        return isinstance(value, ir.Op) and is_sum and all(map(self.has, value.args))

    def describe(self, layout: ir.Op) -> bool:
        _, shape, strides = layout.args
        return self.has(shape) and self.has(strides)
