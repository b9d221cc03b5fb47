"""Prints what Ascend's dialect has beyond TileLang's: its buffers, transfers, regions and launch."""

from translate.compiler.backends import code
from translate.compiler.backends.code import Code
from translate.compiler.backends.tilelang.expressions import TileLangExpressions
from translate.compiler.backends.tilelang.functions import TileLangFunctions
from translate.compiler.backends.tilelang.launching import TileLangLaunch
from translate.compiler.ir import buffers, cores, dtypes, static
from translate.compiler.ir import nodes as ir

_ALLOCATORS = {"l1": "alloc_operand", "l0c": "alloc_sums"}


class AscendExpressions(TileLangExpressions):
    language = "tilelang.ascend"

    def _keywords(self, op: ir.Op, *names: str) -> dict[str, Code]:
        return {name: self(value) for name, value in op.options if name in names}

    def _alloc_shared(self, op: ir.Op) -> Code:
        name = _ALLOCATORS.get(op.option("place"), "T.alloc_shared")
        return self._call(name, *map(self, op.args), **self._keywords(op, "transpose"))

    def _box(self, region: ir.Expr) -> tuple[list[Code], dict[str, Code]]:
        """The array and the corner, and the axes that the box lies along unless those are the last."""
        assert isinstance(region, ir.Op)
        array, *items = region.args
        axes = [axis for axis, item in enumerate(items) if buffers.is_op(item, "span")]
        corner = [item.args[0] if isinstance(item, ir.Op) and item.name == "span" else item for item in items]
        is_last = axes == list(range(len(items) - len(axes), len(items)))
        return [self(array), self(static.pack(corner))], {} if is_last else {"axes": str(tuple(axes))}

    def _dma_load(self, op: ir.Op) -> Code:
        box, axes = self._box(op.args[0])
        return self._call("load_tile", *box, self(op.args[1]), **axes)

    def _dma_store(self, op: ir.Op) -> Code:
        box, axes = self._box(op.args[1])
        return self._call("store_tile", self(op.args[0]), *box, **axes)

    def _load_operand(self, op: ir.Op) -> Code:
        region, operand = op.args
        assert isinstance(region, ir.Op)
        box, axes = self._box(region)
        shape = static.pack(item.args[1] for item in region.args if isinstance(item, ir.Op) and item.name == "span")
        return self._call(
            "load_operand",
            *box,
            self(shape),
            self(operand),
            **axes,
            **self._keywords(op, "transpose", "tf32", "may_miss"),
        )

    def _cube_product(self, op: ir.Op) -> Code:
        if not dtypes.always(dtypes.of(op.args[2]), "float32"):
            return self._call("multiply", *map(self, op.args), **self._keywords(op, "clear_accum"))
        return self._call("T.gemm", *map(self, op.args), transpose_B="True", **self._keywords(op, "clear_accum"))


class AscendFunctions(TileLangFunctions):
    def frame(self, kernel: ir.Function, launch: buffers.FactoryLaunch) -> tuple[Code, str]:
        """A cube has two vector cores beside it, and only the first gets what it sends."""
        assert isinstance(launch, cores.CoreLaunch)
        if launch.with_cube:
            return code.call(self.use("T.MixedKernel"), [launch.cores], [("sids", "1")]), f"({launch.core}, _)"
        return code.call(self.use("T.Kernel"), [launch.cores]), launch.core

    def statement(self, statement: ir.Stmt, indent: str, keyword: str = "if") -> list[str]:
        if not isinstance(statement, cores.VectorRegion):
            return super().statement(statement, indent, keyword)
        if keyword == "elif":  # it is all that an `else` has
            return [f"{indent}else:", *self.statement(statement, indent + self.unit)]
        return [
            f"{indent}with {self.use('T.SimtVF')}(threads=threads):",
            *self.block(statement.then, indent + self.unit),
        ]


class AscendLaunch(TileLangLaunch):
    def _usual_choices(self) -> Code:
        launch = self.launch
        assert isinstance(launch, buffers.FactoryLaunch)
        options: list[tuple[str, Code]] = [("rows", self.expression(launch.rows))] if launch.rows else []
        if "stages" in launch.settings:
            options.append(("stages", "[2, 1]"))
        return code.call(self.use("for_core"), [self.expression(static.resolve(self.tile))], options)
