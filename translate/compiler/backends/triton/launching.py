"""Prints `triton.autotune` over a kernel, and the function that launches it."""

import functools
import itertools

from translate.compiler.backends import code
from translate.compiler.backends.code import Code, listing, names, table
from translate.compiler.backends.launching import LaunchPrinter, choices_for
from translate.compiler.backends.triton.expressions import TritonExpressions
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir

_PARTS = ir.Name("PARTS", ir.Number("int"))
_ALL_WARPS = [1, 2, 4, 8, 16, 32]
_STAGES = [3, 4, 2, 1]  # of a product


def _may_be_flag(kind: ir.Type) -> bool:
    if isinstance(kind, ir.Tuple):
        return any(map(_may_be_flag, kind.items))
    return isinstance(kind, ir.Tile) and dtypes.may_be(kind.dtype, "bool")


class TritonLaunch(LaunchPrinter):
    suffix = "jit"

    def decorators(self, indent: str) -> list[str]:
        constants = [each.name.id for each in (*self.given, *self.captured) if static.is_static(each.name)]
        autotune = code.Group(
            self.use("triton.autotune"),
            "()",
            (self._configs(), code.Affix("key=", names(["size_class", *constants])), code.Affix("**", self._search())),
        )
        decorators: list[Code] = [autotune]
        if self.launch.descriptors:
            decorators.append(code.call(self.use("triton.heuristics"), [self._descriptors()]))
        return [line for each in decorators for line in code.lines(each, indent, self.unit, before="@")]

    def _configs(self) -> Code:
        hints = dict(self.launch.hints)
        warps = (
            _ALL_WARPS if not self.launch.dot else [1, 2, 4, 8, 16] if "threads" in hints or self.pointers else [4, 8]
        )
        choices: dict[str, Code] = {"num_warps": str(warps)}
        if self.launch.dot:
            choices["num_stages"] = str([*_STAGES, 5, 6] if self.pointers else _STAGES)
        if self.launch.descriptors:
            choices["USE_TMA"] = "[True, False]"
        choices |= dict(choices_for(self.launch))
        return code.call(self.use("configs"), [], list(choices.items()))

    def _search(self) -> Code:
        on_host = TritonExpressions(self.use, "p.{}")
        elements = on_host(self.launch.tile or self.tile)
        if self.launch.rows:
            elements = code.infix("//", elements, on_host(_PARTS))
        hints = [(name, on_host(value)) for name, value in self.launch.hints if name in ("threads", "stages")]
        prefer = code.call(self.use("for_product" if self.launch.dot else "for_tiles"), [elements], hints)
        options: list[tuple[str, Code]] = [
            (
                "prefer",
                code.Affix("lambda p: ", code.call(self.use("with_asked"), [prefer]) if self.pointers else prefer),
            )
        ]
        if self.launch.untimed:
            options.append(("updates", "None"))
        else:
            lists = {"writes": self.launch.writes, "updates": self.launch.updates}
            options += [(keyword, names(arrays)) for keyword, arrays in lists.items() if arrays]
        return code.call(self.use("search"), [f"lambda: {self.reference}"], options)

    def _descriptors(self) -> Code:
        on_host = TritonExpressions(self.use, 'args["{}"]')
        entries: list[tuple[str, Code]] = []
        for each in self.launch.descriptors:
            block = code.Group("", "[]", tuple(map(on_host, each.block)))
            unless = [on_host(flag) for flag in each.unless]
            keywords = [("unless", functools.reduce(functools.partial(code.infix, "or"), unless))] if unless else []
            make = code.call(self.use("descriptor"), ["args", code.literal(each.array), block], keywords)
            if each.layout:
                offset, *numbers = map(on_host, each.layout)
                pairs = (code.Group("", "[]", tuple(numbers[at : at + 2])) for at in (0, 2))
                make = code.call(
                    self.use("matrix_descriptor"), ["args", code.literal(each.array), offset, *pairs, block]
                )
            entries.append((each.name, code.Affix("lambda args: ", make)))
        return table(entries)

    def body(self, indent: str) -> list[str]:
        result = []
        grid: Code = self.grid
        arguments = self._arguments()
        if self.launch.rows:
            parts = self.namer.fresh("parts")
            count = code.call(self.use("row_parts"), [self.expression(self.tile), self.expression(self.launch.rows)])
            result += code.lines(count, indent, self.unit, f"{parts} = ")
            grid = code.call(self.use("split"), [grid, parts])
            arguments.append(f"PARTS={parts}")
        if "waves" in dict(self.launch.tuned):
            meta = self.namer.fresh("meta")
            grid = code.Affix(f"lambda {meta}: ", code.call(self.use("in_waves"), [grid, f'{meta}["waves"]']))
        arguments.append(code.Affix("**", listing(self.use("traits"), "()", self._tuned_on())))
        call = code.Group(f"{self.reference}[{code.flat(grid)}]", "()", tuple(arguments))
        return result + code.lines(call, indent, self.unit)

    def _arguments(self) -> list[Code]:
        """Neighbours that need the same conversion share a call."""
        result: list[Code] = []
        for convert, run in itertools.groupby((*self.given, *self.captured), self._conversion):
            values = [each.name.id for each in run]
            if convert == "listed":
                result += [f"*{self.use(convert)}({each})" for each in values]
            else:
                result += [code.Affix("*", listing(self.use(convert), "()", values))] if convert else values
        return result

    def _conversion(self, parameter: ir.Parameter) -> str:
        kind = parameter.name.type
        if isinstance(kind, ir.Array) and not parameter.parts:  # a bare pointer
            return ""
        if isinstance(kind, ir.Array | ir.ArrayList):
            return "listed" if isinstance(kind, ir.ArrayList) else "shaped" if parameter.is_contiguous else "strided"
        if _may_be_flag(kind):
            return "scalars"
        is_exact = kind in (ir.Number("int"), ir.Number("bool")) and not self.is_loosely_typed
        return "constants" if static.is_static(kind) and not is_exact else ""

    def _tuned_on(self) -> list[str]:
        """Where loads run ahead, the divisors of integers decide how much shared memory that takes."""
        has_stages = self.launch.dot or "num_stages" in dict(self.launch.tuned)
        scalars = [each.name for each in self.given if isinstance(each.name.type, ir.Tile) and has_stages]
        integers = [each.id for each in scalars if dtypes.may_be(dtypes.of(each), "int32", "int64")]
        others = [*self.launch.lists, *integers]
        return [*self.launch.arrays, *([f"others={code.flat(listing('', '[]', others))}"] if others else [])]
