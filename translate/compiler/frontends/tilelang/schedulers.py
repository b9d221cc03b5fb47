"""`T.PersistentTileScheduler`: blocks take the tiles of a grid in turn, numbered in panels.

`while scheduler.valid()`, with `scheduler.next_tile()` as its last statement, is a loop that counts those turns.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, arithmetic, threads
from translate.compiler.frontends.tilelang.values import Instance, Method, Role, Value, as_literal, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, static
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

op = arithmetic.binary


@dataclass(frozen=True)
class _State:
    first: ir.Expr  # the block's first tile
    depth: int  # how many loops and branches were open where it was set
    members: dict[str, ir.Expr] = field(default_factory=dict)  # inside its loop


class Scheduler(Instance):
    def __init__(
        self, w: Writer, rows: ir.Expr, columns: ir.Expr, workers: ir.Expr, panel: ir.Expr, is_turned: bool
    ) -> None:
        self._w, self._workers, self._panel, self._is_turned = w, workers, panel, is_turned
        self._along, self._across = (columns, rows) if is_turned else (rows, columns)
        self._states: dict[Role | None, _State | None] = {}  # each role has its own copy

    def member(self, name: str) -> Value:
        methods: dict[str, Callable[..., Value]] = {
            "init": self._start,
            "coord": lambda tile_id: self._position(as_number(api.operand(self._w, tile_id))),
        }
        if name in methods:
            return Method(methods[name])
        if name not in self._state().members:
            raise _out_of_place()
        return self._state().members[name]

    def _role(self) -> Role | None:
        if threads.current_role(self._w) is None:
            raise Unsupported("only some of the threads use this scheduler", "T109")
        return self._w.role and replace(self._w.role, mask_depth=0)

    def _state(self) -> _State:
        role = self._role()
        state = self._states.get(role, self._states.get(None))
        if state is None or (role is None and len(self._states) > 1):
            raise _out_of_place()
        return state

    def _start(self, worker_id: Value) -> None:
        first = self._w.named("first_tile", self._w.index(as_number(api.operand(self._w, worker_id))))
        if threads.varies(first):
            raise Unsupported("a scheduler's first tile differs by thread", "T109")
        self._states[self._role()] = _State(first, len(self._w.nest))

    def turns(self) -> ir.Expr:
        state = self._state()
        if state.members or state.depth != len(self._w.nest):
            raise _out_of_place()
        return op("cdiv", op("sub", op("mul", self._along, self._across), state.first), self._workers)

    def enter(self, turn: ir.Expr) -> None:
        w, state = self._w, self._state()
        tile = w.bind("tile", build.index("add", state.first, build.index("mul", turn, self._workers)))
        row, column = (w.bind(*each) for each in zip(("tile_m", "tile_n"), self._position(tile), strict=True))
        members: dict[str, ir.Expr] = {"current_iter": turn, "linear_idx": tile, "m_idx": row, "n_idx": column}
        self._states[self._role()] = replace(state, members=members)

    def leave(self) -> None:
        if not self._state().members:  # it was started again inside its loop
            raise _out_of_place()
        self._states[self._role()] = None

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


def _out_of_place() -> Unsupported:
    return Unsupported("a scheduler is translated as `init`, and then a `while` on `valid` that ends in `next_tile`")


def _scheduler(
    w: Writer,
    num_m_tiles: Value,
    num_n_tiles: Value,
    num_workers: Value = static.NONE,
    swizzle_size: Value = static.ONE,
    column_major: Value = static.TRUE,
    name: Value = None,
) -> Scheduler:
    if num_workers == static.NONE:
        num_workers = w.parameters.host(f"{use('num_sms')}()", "num_workers", kind="int")
    given = (num_m_tiles, num_n_tiles, num_workers, swizzle_size)
    rows, columns, workers, panel = (w.named("size", w.index(as_number(api.operand(w, each)))) for each in given)
    if not static.is_static(workers):
        raise Unsupported("a scheduler's number of workers has to be known at compile time")
    w.parameters.require(op("gt", workers, static.ZERO))
    w.parameters.note_count(workers, is_tile_size=True)
    return Scheduler(w, rows, columns, workers, panel, not as_literal(column_major, "`column_major`"))


API: dict[str, Callable[..., Value]] = {"PersistentTileScheduler": _scheduler}
