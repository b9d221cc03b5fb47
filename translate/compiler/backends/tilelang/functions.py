"""Prints each kernel as a function that builds a `@T.prim_func`, with a launcher on it; and helpers as macros."""

from collections.abc import Sequence
from dataclasses import replace

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.functions import FunctionPrinter, of_parameters, trailing_comment, tuned, words
from translate.compiler.backends.tilelang.expressions import TileLangExpressions
from translate.compiler.ir import buffers, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.core.diagnostics import Refusal


def _is_passed(parameter: ir.Parameter) -> bool:
    """Whether the built kernel takes it. Anything else is an argument of the function that builds it."""
    return isinstance(parameter.name.type, ir.Array | ir.ArrayList | ir.Tile)


class TileLangFunctions(FunctionPrinter):
    postpones_annotations = False

    def annotation(self, name: ir.Name, is_kernel: bool) -> str:
        return ""

    def decorators(self, function: ir.Function, indent: str, hints: Sequence[Code]) -> list[str]:
        return [f"{indent}@{self.use('T.macro')}"]

    def function(self, function: ir.Function, indent: str, hints: Sequence[Code]) -> list[str]:
        launch = function.launch
        inside = indent + self.unit
        if not isinstance(launch, buffers.FactoryLaunch):
            return super().function(function, indent, hints)
        # The builder takes what is known of an array or a number, in place of the thing itself.
        facts = [replace(p, name=p.parts[0], parts=p.parts[1:]) if p.parts else p for p in function.parameters]
        result = self.launcher(self._settings(function, launch), hints, indent)
        result += self.signature(replace(function, parameters=tuple(p for p in facts if not _is_passed(p))), indent)
        result[-1] += trailing_comment(function.comment)
        if function.docstring:
            result += [inside + function.docstring, ""]
        if launch.setup:
            result += [*self.block(function.body[: launch.setup], inside), ""]
        return [*result, *self._kernel(function, launch, inside), "", f"{inside}return {self._inner_name(function)}"]

    def _inner_name(self, kernel: ir.Function) -> str:
        taken = walk.names((kernel.body, tuple((p.name, p.parts) for p in kernel.parameters)))
        return f"{kernel.name}_" if kernel.name in taken else kernel.name

    def _settings(self, kernel: ir.Function, launch: buffers.FactoryLaunch) -> list[tuple[str, Code | None]]:
        on_host = TileLangExpressions(self.use, owner="p.")
        given = [p for p in kernel.parameters if p.default is None and not p.captured]
        scalars = [p for p in given if isinstance(p.name.type, ir.Tile)]
        typed = [p.name.id for p in scalars if not p.parts]
        numbers = [p.name.id for p in scalars if p.parts]
        assert launch.tile is not None
        return [
            ("names", words([p.name.id for p in given])),
            ("arrays", words((*launch.arrays, *launch.lists))),
            ("scalars", words(typed) if typed else None),
            ("numbers", words(numbers) if numbers else None),
            ("writes", words(launch.writes)),
            ("tile", of_parameters(on_host(launch.tile))),
            ("dot", "True" if launch.dot else None),
            ("takes", words(launch.settings[1:]) if launch.settings[1:] else None),
            ("bulk", words(launch.bulk) if launch.bulk else None),
            ("rows", of_parameters(on_host(launch.rows)) if launch.rows else None),
            ("tuned", tuned(launch)),
        ]

    def _kernel(self, kernel: ir.Function, launch: buffers.FactoryLaunch, indent: str) -> list[str]:
        inside = indent + self.unit
        passed = [p for p in kernel.parameters if _is_passed(p)]
        result = [f"{indent}@{self.use('T.prim_func')}", f"{indent}def {self._inner_name(kernel)}("]
        for p in passed:
            end = "," if p.parts else f",{trailing_comment(p.comment)}"
            result += code.lines(self._type(p), inside, self.unit, f"{p.name.id}: ", end)
        result += [inside + " ".join(f"{name}: {self.use('T.int32')}," for name in launch.grid), f"{indent}):"]
        parts = tuple(part.id for p in passed for part in p.parts)
        if self.postpones_annotations and parts:
            result.append(f"{inside}# Postponed annotations can use only the names that the body mentions.")
            result += code.lines(code.Group("", "()", parts, is_tuple=True), inside, self.unit, "_ = ")
        threads = kernel.parameters[-len(launch.settings)].name.id
        head = code.call(self.use("T.Kernel"), launch.grid, [("threads", threads)])
        result += code.lines(head, inside, self.unit, "with ", f" as ({', '.join(launch.blocks)}):")
        return result + self.block(kernel.body[launch.setup :], inside + self.unit)

    def _type(self, parameter: ir.Parameter) -> Code:
        parts = [part.id for part in parameter.parts]
        if isinstance(parameter.name.type, ir.Array):
            return code.call(self.use("T.StridedTensor"), parts)
        if isinstance(parameter.name.type, ir.ArrayList):
            return code.call(self.use("T.Tensor"), [parts[0], self.use("T.int64")])
        return parts[0] if parts else self.expression(static.resolve(dtypes.of(parameter.name)))

    def statement(self, statement: ir.Stmt, indent: str, keyword: str = "if") -> list[str]:
        if isinstance(statement, buffers.Parallel):
            used = set(walk.find(statement.body, buffers.Given))
            lanes = ", ".join(lane.id if lane in used else "_" for lane in statement.lanes)
            statement = replace(statement, counter=replace(statement.counter, id=lanes))
        try:
            return super().statement(statement, indent, keyword)
        except Refusal as refusal:
            located = [replace(each, location=each.location or statement.location) for each in refusal.diagnostics]
            raise Refusal(*located) from None

    def iterable(self, loop: ir.For) -> Code:
        if isinstance(loop, buffers.Parallel):
            return code.call(self.use("T.Parallel"), list(map(self.expression, loop.extents)))
        if static.is_static(loop.counter):  # TileLang unrolls a loop over a list
            return code.call("list", [super().iterable(loop)])
        if loop.stages:
            return code.call(self.use("T.Pipelined"), self.bounds(loop), [("num_stages", self.expression(loop.stages))])
        return code.call(self.use("T.serial"), self.bounds(loop))
