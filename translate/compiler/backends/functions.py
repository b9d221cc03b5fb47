"""Prints IR functions as Python: the signatures and statements that every target writes alike."""

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.expressions import ExpressionPrinter
from translate.compiler.ir import nodes as ir
from translate.compiler.ir import static


class FunctionPrinter:
    """A target's subclass gives the decorators, the annotations, and what a loop runs over."""

    def __init__(self, expression: ExpressionPrinter, unit: str) -> None:
        self.use = expression.use
        self.unit = unit
        self.expression = expression

    def decorators(self, function: ir.Function, indent: str) -> list[str]:
        raise NotImplementedError

    def annotation(self, name: ir.Name, is_kernel: bool) -> str:
        """A parameter's, which may be empty."""
        raise NotImplementedError

    def iterable(self, loop: ir.For) -> Code:
        return code.call("range", self.bounds(loop))

    def function(self, function: ir.Function, indent: str) -> list[str]:
        result = [*self.decorators(function, indent), *self.signature(function, indent)]
        result[-1] += trailing_comment(function.comment)
        return result + self.body(function, indent)

    def body(self, function: ir.Function, indent: str) -> list[str]:
        result = [indent + self.unit + function.docstring] if function.docstring else []
        body = self.block(function.body, indent + self.unit)
        if function.docstring and body == [f"{indent}{self.unit}pass"]:
            return result
        return result + body

    def signature(self, function: ir.Function, indent: str) -> list[str]:
        entries = [
            ", ".join(self.declare(p, name, bool(function.launch)) for name in (p.name, *p.parts))
            for p in function.parameters
        ]
        line = f"{indent}def {function.name}({', '.join(entries)}):"
        if len(line) <= code.WIDTH and not any(parameter.comment for parameter in function.parameters):
            return [line]
        # An array has a line to itself, as has whatever carries a comment. The rest share lines.
        rows: list[str] = []
        is_open = False
        for text, parameter in zip(entries, function.parameters, strict=True):
            shares = not (parameter.parts or parameter.comment)
            if shares and is_open and len(rows[-1].expandtabs(4)) + len(text) + 2 <= code.WIDTH:
                rows[-1] += f" {text},"
            else:
                rows.append(f"{indent}{self.unit}{text},{trailing_comment(parameter.comment)}")
            is_open = shares
        return [f"{indent}def {function.name}(", *rows, f"{indent}):"]

    def declare(self, parameter: ir.Parameter, name: ir.Name, is_kernel: bool) -> str:
        note = self.annotation(name, is_kernel)
        text = f"{name.id}: {note}" if note else name.id
        if parameter.default is None:
            return text
        return f"{text}{' = ' if note else '='}{code.flat(self.expression(parameter.default))}"

    def block(self, block: ir.Block, indent: str) -> list[str]:
        result: list[str] = []
        for statement in block:
            is_blank = isinstance(statement, ir.Comment) and not statement.text
            if not is_blank or (result and result[-1]):  # no blank line comes first, or after another
                result += self.statement(statement, indent)
        while result and not result[-1]:
            result.pop()
        if all(isinstance(statement, ir.Comment) for statement in block):
            result.append(f"{indent}pass")
        return result

    def statement(self, statement: ir.Stmt, indent: str, keyword: str = "if") -> list[str]:
        def line(before: str, value: Code, after: str = "") -> list[str]:
            return self._commented(value, indent, before, after, trailing_comment(statement.comment))

        inside = indent + self.unit
        match statement:
            case ir.Comment():
                return [indent + statement.text if statement.text else ""]
            case ir.Assign():
                return line(*self.assignment(statement))
            case ir.Evaluate():
                return line("", self.expression(statement.value))
            case ir.Return():
                return line("return ", self._bare(statement.value)) if statement.value else line("", "return")
            case ir.Break() | ir.Continue():
                return line("", type(statement).__name__.lower())
            case ir.While():
                return line("while ", self.expression(statement.condition), ":") + self.block(statement.body, inside)
            case ir.For():
                head = line(f"for {statement.counter.id} in ", self.iterable(statement), ":")
                return head + self.block(statement.body, inside)
            case ir.If():
                result = line(f"{keyword} ", self.expression(statement.condition), ":") + self.block(
                    statement.then, inside
                )
                other = statement.otherwise
                if len(other) == 1 and isinstance(other[0], ir.If):
                    return result + self.statement(other[0], indent, "elif")
                if all(isinstance(each, ir.Comment) for each in other):
                    return result + [indent + each.text for each in other if isinstance(each, ir.Comment) and each.text]
                return [*result, f"{indent}else:", *self.block(other, inside)]
        raise AssertionError(f"{type(statement).__name__} was not lowered")

    def _commented(self, value: Code, indent: str, before: str, after: str, comment: str) -> list[str]:
        """A call is broken to make room for its comment, if that is enough."""
        is_call = isinstance(value, code.Group) and isinstance(value.head, str) and value.head and value.items
        if comment and is_call:
            broken = code.lines(value, indent, self.unit, before, after + comment)
            if all(map(code.fits, broken)):
                return broken
        *first, last = code.lines(value, indent, self.unit, before, after)
        return [*first, last + comment]

    def _bare(self, value: ir.Expr) -> Code:
        """A short tuple needs no parentheses beside `=` or `return`."""
        spelled = self.expression(value)
        is_short = len(code.flat(spelled)) < code.WIDTH * 3 // 4
        if isinstance(spelled, code.Group) and spelled.is_tuple and len(spelled.items) > 1 and is_short:
            return ", ".join(map(code.flat, spelled.items))
        return spelled

    def assignment(self, statement: ir.Assign) -> tuple[str, Code]:
        """The text up to the value, and the value."""
        target = code.flat(self._bare(statement.target))
        value = statement.value
        if statement.augmented and isinstance(value, ir.Op) and value.args[:1] == (statement.target,):
            symbol = self.expression.row(value).get("infix")
            if symbol:
                return f"{target} {symbol}= ", self.expression(value.args[1])
        is_unpacked = not isinstance(statement.target, ir.Name)
        return f"{target} = ", self._bare(value) if is_unpacked else self.expression(value)

    def bounds(self, loop: ir.For) -> list[Code]:
        """The arguments of `range`, without those that go without saying."""
        bounds = [loop.start, loop.stop, loop.step]
        if loop.step == static.ONE:
            bounds = [loop.stop] if loop.start == static.ZERO else bounds[:2]
        return list(map(self.expression, bounds))


def trailing_comment(comment: str) -> str:
    """A comment as it stands at the end of a line."""
    return f"  {comment}" if comment else ""
