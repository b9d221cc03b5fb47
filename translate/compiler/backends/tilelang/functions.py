"""Prints each kernel as a function that builds a `@T.prim_func`, and helpers as macros."""

from dataclasses import replace

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.functions import FunctionPrinter, trailing_comment
from translate.compiler.backends.launching import is_array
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

    def decorators(self, function: ir.Function, indent: str) -> list[str]:
        return [f"{indent}@{self.use('T.macro')}"]

    def function(self, function: ir.Function, indent: str) -> list[str]:
        launch = function.launch
        inside = indent + self.unit
        if not isinstance(launch, buffers.FactoryLaunch):
            return super().function(function, indent)
        # The arrays come first, so that a launch can pass them apart from the rest.
        parameters = sorted(function.parameters, key=lambda each: not is_array(each))
        function = replace(function, parameters=tuple(parameters))
        # The builder takes what is known of an array or a number, in place of the thing itself.
        facts = [replace(p, name=p.parts[0], parts=p.parts[1:]) if p.parts else p for p in parameters]
        result = self.signature(replace(function, parameters=tuple(p for p in facts if not _is_passed(p))), indent)
        result[-1] += trailing_comment(function.comment)
        if function.docstring:
            result += [inside + function.docstring, ""]
        if launch.setup:
            result += [*self.block(function.body[: launch.setup], inside), ""]
        return [*result, *self._kernel(function, launch, inside), "", f"{inside}return {self._inner_name(function)}"]

    def _inner_name(self, kernel: ir.Function) -> str:
        taken = walk.names((kernel.body, tuple((p.name, p.parts) for p in kernel.parameters)))
        return f"{kernel.name}_" if kernel.name in taken else kernel.name

    def _kernel(self, kernel: ir.Function, launch: buffers.FactoryLaunch, indent: str) -> list[str]:
        inside = indent + self.unit
        passed = [p for p in kernel.parameters if _is_passed(p)]
        result = [f"{indent}@{self.use('T.prim_func')}", f"{indent}def {self._inner_name(kernel)}("]
        for p in passed:
            end = "," if p.parts else f",{trailing_comment(p.comment)}"
            result += code.lines(self._type(p, launch), inside, self.unit, f"{p.name.id}: ", end)
        result += [inside + " ".join(f"{name}: {self.use('T.int32')}," for name in launch.grid), f"{indent}):"]
        parts = tuple(part.id for p in passed for part in p.parts)
        if self.postpones_annotations and parts:
            result.append(f"{inside}# Postponed annotations can use only the names that the body mentions.")
            result += code.lines(code.Group("", "()", parts, is_tuple=True), inside, self.unit, "_ = ")
        body = kernel.body[launch.setup :]
        # Outside the launch, TileLang takes an assignment for another name of its value, and makes no variable.
        outside = tuple(each for each in body if buffers.step_of(each, "specialize"))
        result += [line for op in walk.ops(outside, "specialize") for line in self._specialization(op, inside)]
        head, bound = self.frame(kernel, launch)
        result += code.lines(head, inside, self.unit, "with ", f" as {bound}:")
        return result + self.block(tuple(each for each in body if each not in outside), inside + self.unit)

    def _specialization(self, op: ir.Op, indent: str) -> list[str]:
        factors, *names = map(self.expression, op.args)
        call = code.listing(self.use("specialized"), "()", [factors, *names])
        before = f"{', '.join(map(code.flat, names))} = "
        if code.fits(f"{indent}{before}{self.use('specialized')}("):
            return code.lines(call, indent, self.unit, before)
        *rows, last = code.lines(code.Group("", "()", tuple(names), is_tuple=True, is_filled=True), indent, self.unit)
        return [*rows, *code.lines(call, indent, self.unit, f"{last.strip()} = ")]

    def frame(self, kernel: ir.Function, launch: buffers.FactoryLaunch) -> tuple[Code, str]:
        """The call that launches the kernel, and the names that it binds."""
        threads = kernel.parameters[-len(launch.settings)].name.id
        return code.call(self.use("T.Kernel"), launch.grid, [("threads", threads)]), f"({', '.join(launch.blocks)})"

    def _type(self, parameter: ir.Parameter, launch: buffers.FactoryLaunch) -> Code:
        parts = [part.id for part in parameter.parts]
        if parameter.name.id in launch.truncated:
            parts[-1] = f"{self.use('tfloat32')}()"
        if isinstance(parameter.name.type, ir.Array):
            return code.call(self.use("Pointer" if len(parts) == 1 else "T.StridedTensor"), parts)
        if isinstance(parameter.name.type, ir.ArrayList):
            return code.call(self.use("T.Tensor"), [parts[0], self.use("T.int64")])
        if not parts:
            return self.expression(static.resolve(dtypes.of(parameter.name)))
        # A dtype is a string, which a postponed annotation would evaluate once more. Calling it makes a variable.
        return f"{parts[0]}()" if self.postpones_annotations else parts[0]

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
