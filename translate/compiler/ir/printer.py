"""A plain text form of the IR, for error messages and debugging."""

from collections.abc import Iterator
from dataclasses import fields
from typing import Any

from translate.compiler.ir import nodes as ir
from translate.compiler.ir import walk


def listing(program: ir.Program) -> str:
    """One statement a line, each with the source line that it came from."""

    def lines(block: ir.Block, indent: str) -> Iterator[str]:
        for statement in block:
            place = f"  # line {statement.location.line}" if statement.location else ""
            yield f"{indent}{show(walk.header(statement))}{place}"
            for number, inner in enumerate(filter(None, walk.blocks(statement))):
                if number or inner is getattr(statement, "otherwise", None):
                    yield f"{indent}else"
                yield from lines(inner, f"{indent}    ")

    def function(each: ir.Function) -> str:
        parameters = ", ".join(show(parameter.name) for parameter in each.parameters)
        head = f"{'kernel' if each.launch else 'function'} {each.name}({parameters})"
        return "\n".join([head, *lines(each.body, "    "), ""])

    return "\n".join(map(function, program.functions))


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
