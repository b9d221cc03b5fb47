"""`T.PersistentTileScheduler`: blocks take the tiles of a grid in turn, numbered in panels."""

from collections.abc import Callable

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, arithmetic, private
from translate.compiler.frontends.tilelang.values import Buffer, Instance, Method, Region, Value, as_literal, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import dtypes, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

op = arithmetic.binary


class _Scheduler:
    def __init__(
        self,
        w: Writer,
        num_m_tiles: Value,
        num_n_tiles: Value,
        num_workers: Value = static.NONE,
        swizzle_size: Value = static.ONE,
        column_major: Value = static.TRUE,
        name: Value = None,
    ) -> None:
        if num_workers == static.NONE:
            num_workers = w.parameters.host(f"{use('num_sms')}()", "num_workers", kind="int")
        given = (num_m_tiles, num_n_tiles, num_workers, swizzle_size)
        rows, columns, self._workers, self._panel = (w.index(as_number(api.operand(w, each))) for each in given)
        self._w = w
        self._is_turned = not as_literal(column_major, "`column_major`")
        self._along, self._across = (columns, rows) if self._is_turned else (rows, columns)
        self._variables = {name: self._variable(name) for name in ("m_idx", "n_idx", "linear_idx", "current_iter")}

    def _variable(self, name: str) -> Region:
        buffer = Buffer((self._w.location, name), (static.ONE,), dtypes.INT32, "variable")
        private.declare(self._w, buffer, name)
        return Region(buffer, (static.ZERO,), (None,))

    def member(self, name: str) -> Value:
        methods: dict[str, Callable[..., Value]] = {
            "init": lambda worker_id: self._go_to(api.operand(self._w, worker_id), static.ZERO),
            "next_tile": self._next,
            "valid": lambda: op("lt", self._read("linear_idx"), op("mul", self._along, self._across)),
            "coord": lambda tile_id: self._position(as_number(api.operand(self._w, tile_id))),
        }
        if name not in (*methods, *self._variables):
            raise Unsupported(f"a scheduler's `{name}` has no translation", "T102")
        return self._variables.get(name) or Method(methods[name])

    def _read(self, name: str) -> ir.Expr:
        return api.operand(self._w, self._variables[name])

    def _next(self) -> None:
        self._go_to(
            op("add", self._read("linear_idx"), self._workers), op("add", self._read("current_iter"), static.ONE)
        )

    def _go_to(self, tile: Value, turn: ir.Expr) -> None:
        api.write(self._w, self._variables["current_iter"], turn)
        api.write(self._w, self._variables["linear_idx"], tile)
        for name, value in zip(("m_idx", "n_idx"), self._position(self._read("linear_idx")), strict=True):
            api.write(self._w, self._variables[name], value)

    def _position(self, tile: ir.Expr) -> tuple[ir.Expr, ir.Expr]:
        """A panel is a few lines wide, and is crossed before it is followed. The last may be narrower."""
        w = self._w
        if static.is_one(self._panel):
            along, across = op("mod", tile, self._along), op("floordiv", tile, self._along)
        else:
            size = op("mul", self._along, self._panel)
            start = w.bind("panel_start", op("mul", op("floordiv", tile, size), self._panel))
            width = w.bind("panel_width", op("max", op("min", op("sub", self._across, start), self._panel), static.ONE))
            place = w.bind("in_panel", op("mod", tile, size))
            along, across = op("floordiv", place, width), op("add", start, op("mod", place, width))
        return (across, along) if self._is_turned else (along, across)


def _scheduler(w: Writer, *sizes: Value, **options: Value) -> Instance:
    if unknown := options.keys() & {"cluster_size", "stateful"}:
        raise Unsupported(f"a scheduler with `{unknown.pop()}=` has no translation", "T102")
    return Instance(_Scheduler(w, *sizes, **options).member)


API: dict[str, Callable[..., Value]] = {"PersistentTileScheduler": _scheduler}
