"""Which sizes of a launch's grid and tensors are the same number, read from the host function that makes it."""

import ast

from declared_shapes import GRID, Size, bindings, definitions_of

_MOST_AXES = 8
_LIKE_FIRST_ARGUMENT = ("torch.empty_like", "torch.zeros_like")
_ALLOCATORS = ("empty", "zeros", "full", "new_empty", "new_zeros", "new_full")


def launch_sizes(text: str, kernel: str) -> dict[str, list[Size]]:
    """The grid, and the shape for each parameter. Nothing is known of a kernel that is named twice."""
    tree = ast.parse(text)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    launch, definition = definitions_of(tree, kernel)
    kernel = launch.name
    if sum(isinstance(node, ast.Name) and node.id == kernel for node in ast.walk(tree)) != 1:
        return {}
    parameters = [each.arg for each in launch.args.args[2:]]
    for function in functions.values():
        for node in ast.walk(function):
            match node:
                case ast.Call(ast.Name("launch"), [_, grid, ast.Name(name), ast.Tuple(arguments)]) if name == kernel:
                    if any(isinstance(each, ast.Starred) for each in arguments):
                        return {}
                    host = _Host(function)
                    shapes = dict(zip(parameters, map(host.shape, arguments), strict=False))
                    return shapes | ({} if _may_change_grid(definition) else {GRID: host.sizes(grid)[:3]})
    return {}


def _may_change_grid(kernel: ast.FunctionDef) -> bool:
    return bool({each.arg for each in kernel.args.args} & {"waves", "PARTS", "GRID_ROWS"})


class _Host:
    """It follows names that are bound once. Any other expression gets a size of its own."""

    def __init__(self, function: ast.FunctionDef) -> None:
        self._steady = {name for name, count in bindings(function).items() if count == 1}
        self._values: dict[str, ast.expr] = {}
        for statement in function.body:
            if isinstance(statement, ast.Assign):
                self._bind(statement.targets[0], statement.value)

    def _bind(self, target: ast.expr, value: ast.expr) -> None:
        if isinstance(target, ast.Name) and target.id in self._steady:
            self._values[target.id] = value
        elif isinstance(target, ast.Tuple) and all(isinstance(each, ast.Name) for each in target.elts):
            for position, name in enumerate(target.elts):
                self._bind(name, ast.copy_location(ast.Subscript(value, ast.Constant(position)), name))

    def _meaning(self, node: ast.expr) -> ast.expr:
        match node:
            case ast.Name(name) if name in self._values:
                return self._meaning(self._values[name])
            case ast.Subscript(ast.Tuple(items), ast.Constant(int(position))):
                is_plain = not any(isinstance(each, ast.Starred) for each in items)
                return self._meaning(items[position]) if is_plain else node
        return node

    def size(self, node: ast.expr) -> Size:
        match meaning := self._meaning(node):
            case ast.Constant(int(number)):
                return number
            case ast.Subscript(ast.Attribute(tensor, "shape"), ast.Constant(int(axis))):
                return self.shape(tensor)[axis]
        return _unknown(meaning)[0]

    def sizes(self, node: ast.expr) -> list[Size]:
        """Of a grid, or of a shape as an allocator takes it."""
        match meaning := self._meaning(node):
            case ast.Tuple(items) if not any(isinstance(each, ast.Starred) for each in items):
                return [*map(self.size, items), *_unknown(meaning)]
            case ast.Attribute(tensor, "shape"):
                return self.shape(tensor)
            case ast.Subscript(ast.Attribute(_, "shape"), ast.Constant()):
                return [self.size(meaning), *_unknown(meaning)[1:]]
        return _unknown(meaning)

    def shape(self, tensor: ast.expr) -> list[Size]:
        """With unknown sizes after its last axis."""
        match meaning := self._meaning(tensor):
            case ast.Name(name) if name in self._steady:
                return [f"{name}.shape[{axis}]" for axis in range(_MOST_AXES)]
            case ast.Call(ast.Attribute(other, "clone"), []):
                return self.shape(other)
            case ast.Call(function, [other]) if ast.unparse(function) in _LIKE_FIRST_ARGUMENT:
                return self.shape(other)
            case ast.Call(ast.Attribute(_, allocator), [shape, *_]) if allocator in _ALLOCATORS:
                return self.sizes(shape)
        return _unknown(meaning)


def _unknown(node: ast.expr) -> list[Size]:
    """Sizes that stand for this very expression."""
    return [f"size {axis} of {ast.unparse(node)} at {node.lineno}:{node.col_offset}" for axis in range(_MOST_AXES)]
