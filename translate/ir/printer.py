"""A plain text form of the IR, for error messages and debugging."""

from dataclasses import fields
from typing import Any

from translate.ir import nodes as ir


def show(tree: Any) -> str:
    match tree:
        case ir.Name():
            return tree.id
        case ir.Const():
            return str(tree.value) if isinstance(tree.type, ir.DType) else repr(tree.value)
        case ir.Op():
            options = [f"{key}={show(value)}" for key, value in tree.options]
            return f"{tree.name}({', '.join([*map(show, tree.args), *options])})"
        case ir.Assign():
            return f"{show(tree.target)} = {show(tree.value)}"
        case ir.Node():
            parts = [getattr(tree, f.name) for f in fields(tree) if f.compare and f.name != "comment"]  # type: ignore[arg-type]
            return f"{type(tree).__name__.lower()}({', '.join(map(show, parts))})"
        case tuple():
            return f"[{', '.join(map(show, tree))}]"
    return str(tree)
