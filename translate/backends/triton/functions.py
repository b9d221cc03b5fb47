"""Prints IR functions as `@triton.jit` functions, with a launcher on each kernel."""

from collections.abc import Callable, Sequence

from translate.backends import code
from translate.backends.code import Code
from translate.backends.triton.expressions import Speller
from translate.ir import dtypes, static
from translate.ir import nodes as ir
from translate.resources import rules


class FunctionPrinter:
    def __init__(self, use: Callable[[str], str], unit: str) -> None:
        self.use, self.unit, self.spell = use, unit, Speller(use)

    def function(self, function: ir.Function, indent: str, hints: Sequence[str]) -> list[str]:
        result = self._launcher(function, function.launch, indent, hints) if function.launch else []
        result += [f"{indent}@{self.use('triton.jit')}", *self._signature(function, indent)]
        result[-1] += _remark(function.comment)
        if function.docstring:
            result.append(indent + self.unit + function.docstring)
        body = self._block(function.body, indent + self.unit)
        return result + (body if body != [f"{indent}{self.unit}pass"] or not function.docstring else [])

    def _launcher(self, kernel: ir.Function, launch: ir.Launch, indent: str, hints: Sequence[str]) -> list[str]:
        on_host = Speller(self.use, owner="p.")

        def names(values: Sequence[str]) -> Code:
            return code.literal(" ".join(values))

        def of_parameters(value: Code) -> Code:
            return code.Affix("lambda p: ", value)

        def table(entries: Sequence[tuple[str, Code]]) -> Code:
            return code.Group("", "{}", tuple(code.Affix(f'"{name}": ', value) for name, value in entries))

        blocks = [
            (
                each.name,
                code.Group(
                    "", "()", (code.literal(each.array), code.Group("", "[]", tuple(map(on_host, each.block)))), True
                ),
            )
            for each in launch.descriptors
        ]
        captured = [(parameter.name.id, parameter.captured) for parameter in kernel.parameters if parameter.captured]
        assert launch.tile is not None
        keywords: list[tuple[str, Code | None]] = [
            ("arrays", names((*launch.arrays, *launch.lists))),
            ("writes", names(launch.writes)),
            ("tile", of_parameters(on_host(launch.tile))),
            ("dot", "True" if launch.dot else None),
            ("rows", of_parameters(on_host(launch.rows)) if launch.rows else None),
            ("checks", "True" if launch.checks else None),
            ("tuned", table([(name, str(list(values))) for name, values in launch.tuned]) if launch.tuned else None),
            ("descriptors", of_parameters(table(blocks)) if blocks else None),
            ("captured", code.Affix("lambda: ", table(captured)) if captured else None),
        ]
        arguments = [code.Affix(f"{name}=", value) for name, value in keywords if value is not None]
        return code.lines(code.call(self.use("launcher"), [*arguments, *hints]), indent, self.unit, before="@")

    def _signature(self, function: ir.Function, indent: str) -> list[str]:
        entries = [
            ", ".join(self._declare(p, name, bool(function.launch)) for name in (p.name, *p.parts))
            for p in function.parameters
        ]
        line = f"{indent}def {function.name}({', '.join(entries)}):"
        if len(line) <= code.WIDTH and not any(parameter.comment for parameter in function.parameters):
            return [line]
        # An array has a line to itself, as has whatever carries a comment. The rest share lines.
        rows, is_open = list[str](), False
        for text, parameter in zip(entries, function.parameters, strict=True):
            shares = not (parameter.parts or parameter.comment)
            if shares and is_open and len(rows[-1].expandtabs(4)) + len(text) + 2 <= code.WIDTH:
                rows[-1] += f" {text},"
            else:
                rows.append(f"{indent}{self.unit}{text},{_remark(parameter.comment)}")
            is_open = shares
        return [f"{indent}def {function.name}(", *rows, f"{indent}):"]

    def _declare(self, parameter: ir.Parameter, name: ir.Name, is_kernel: bool) -> str:
        text = name.id
        if static.is_static(name):
            text += f": {self.use('tl.constexpr')}"
        elif is_kernel and name.type == ir.Tile(dtypes.INT64):  # the launcher reads this
            text += f": {self.use('tl.int64')}"
        return text if parameter.default is None else f"{text} = {code.flat(self.spell(parameter.default))}"

    def _block(self, block: ir.Block, indent: str) -> list[str]:
        result: list[str] = []
        for statement in block:
            is_blank = isinstance(statement, ir.Comment) and not statement.text
            if not (is_blank and not (result and result[-1])):
                result += self._statement(statement, indent)
        while result and not result[-1]:
            result.pop()
        return result + [f"{indent}pass"] * all(isinstance(statement, ir.Comment) for statement in block)

    def _statement(self, statement: ir.Stmt, indent: str, keyword: str = "if") -> list[str]:
        def line(before: str, value: Code, after: str = "") -> list[str]:
            result = code.lines(value, indent, self.unit, before, after)
            return [*result[:-1], result[-1] + _remark(statement.comment)]

        inside = indent + self.unit
        match statement:
            case ir.Comment():
                return [indent + statement.text if statement.text else ""]
            case ir.Assign():
                return line(*self._assignment(statement))
            case ir.Evaluate():
                return line("", self.spell(statement.value))
            case ir.Return():
                return line("return ", self._bare(statement.value)) if statement.value else line("", "return")
            case ir.While():
                return line("while ", self.spell(statement.condition), ":") + self._block(statement.body, inside)
            case ir.For():
                return line(f"for {statement.counter.id} in ", self._range(statement), ":") + self._block(
                    statement.body, inside
                )
            case ir.If():
                result = line(f"{keyword} ", self.spell(statement.condition), ":") + self._block(statement.then, inside)
                other = statement.otherwise
                if len(other) == 1 and isinstance(other[0], ir.If):
                    return result + self._statement(other[0], indent, "elif")
                if all(isinstance(each, ir.Comment) for each in other):
                    return result + [indent + each.text for each in other if isinstance(each, ir.Comment) and each.text]
                return [*result, f"{indent}else:", *self._block(other, inside)]
        raise AssertionError(f"{type(statement).__name__} was not lowered")

    def _bare(self, value: ir.Expr) -> Code:
        """A short tuple needs no parentheses beside `=` or `return`."""
        spelled = self.spell(value)
        is_short = len(code.flat(spelled)) < code.WIDTH * 3 // 4
        if isinstance(spelled, code.Group) and spelled.is_tuple and len(spelled.items) > 1 and is_short:
            return ", ".join(map(code.flat, spelled.items))
        return spelled

    def _assignment(self, statement: ir.Assign) -> tuple[str, Code]:
        target, value = code.flat(self._bare(statement.target)), statement.value
        if static.is_static(statement.target):
            return f"{target}: {self.use('tl.constexpr')} = ", self.spell(value)
        if statement.augmented and isinstance(value, ir.Op) and value.args[:1] == (statement.target,):
            symbol = rules("ops")[value.name].get("triton", {}).get("infix")
            if symbol:
                return f"{target} {symbol}= ", self.spell(value.args[1])
        return f"{target} = ", self.spell(value) if isinstance(statement.target, ir.Name) else self._bare(value)

    def _range(self, loop: ir.For) -> Code:
        bounds = [loop.start, loop.stop, loop.step]
        if loop.step == static.ONE:
            bounds = [loop.stop] if loop.start == static.ZERO else bounds[:2]
        name = (
            self.use("tl.static_range")
            if static.is_static(loop.counter)
            else self.use("tl.range")
            if loop.stages
            else "range"
        )
        return code.call(
            name, list(map(self.spell, bounds)), [("num_stages", self.spell(loop.stages))] if loop.stages else []
        )


def _remark(comment: str) -> str:
    return f"  {comment}" if comment else ""
