"""Asynchronous ops and their barriers. An op is done where it starts, and roles run in the order written.

That order is one that a GPU may choose only if no wait blocks in it. `require_written_order` proves that for rings of
barriers that each complete one phase in a turn of their loop.
"""

from dataclasses import dataclass
from itertools import combinations

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import api, arithmetic, threads
from translate.compiler.frontends.tilelang.values import Barrier, Signal, Value, as_number, meaning_of
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.ir.host_code import use

_TWO = static.const(2)
op = arithmetic.binary


@dataclass(frozen=True)
class _Ring:
    """Neighbouring barriers of an array, which the turns of a loop take one after another."""

    array: Barrier
    first: ir.Expr
    length: ir.Expr


def _barrier(value: Value) -> Barrier:
    if not isinstance(value, Barrier):
        raise Unsupported("a barrier from `T.alloc_barrier` is needed here", "T104")
    return value


def _turn(w: Writer) -> ir.Expr | None:
    """How often this statement has run before, if its loops show that."""
    turn: ir.Expr = static.ZERO
    for level in w.nest:
        if level is None or (level.counter and turn != static.ZERO and not static.is_static(level.extent)):
            return None
        if level.counter:
            turn = build.index("add", build.index("mul", turn, level.extent), level.counter)
    return turn


def _meaning(w: Writer, value: ir.Expr) -> ir.Expr:
    while isinstance(value, ir.Name) and value.id in w.algebra.meanings:
        value = w.algebra.meanings[value.id]
    return w.parameters.literal(value) or value


def _place(w: Writer, index: ir.Expr, turn: ir.Expr) -> tuple[ir.Expr, ir.Expr] | None:
    """`first` and `length`, in an index that is `first + turn % length`."""
    match index := _meaning(w, index):
        case ir.Op("mod", (dividend, length)) if static.is_static(length) and w.algebra.equal(dividend, turn):
            return static.ZERO, _meaning(w, length)
        case ir.Op("and", (dividend, static.ONE)) if w.algebra.equal(dividend, turn):
            return static.ZERO, _TWO
        case ir.Op("add", (a, b)) if static.is_static(a) != static.is_static(b):
            first, rest = (a, b) if static.is_static(a) else (b, a)
            place = _place(w, rest, turn)
            return place and (op("add", place[0], _meaning(w, first)), place[1])
    return (index, static.ONE) if static.is_static(index) else None


def _lag(w: Writer, parity: ir.Expr, phase: ir.Expr) -> int | None:
    """0 if a parity is that of this phase, and 1 if it is that of the phase before."""
    parity = _meaning(w, parity)
    if isinstance(parity, ir.Const):
        return int(parity.value) if phase == static.ZERO and parity.value in (0, 1) else None
    if not isinstance(parity, ir.Op) or len(parity.args) != 2:
        return None
    value, constant = parity.args[0], _meaning(w, parity.args[1])
    if (parity.name, constant) == ("xor", static.ONE):
        lag = _lag(w, value, phase)
        return None if lag is None else 1 - lag
    match parity.name, constant, _meaning(w, value):
        case "rshift", static.ONE, ir.Op("and", (turn, ir.Const(3))):  # the second bit
            return _lag(w, op("mod", op("floordiv", turn, _TWO), _TWO), phase)
    if (parity.name, constant) in (("mod", _TWO), ("and", static.ONE)):
        gap = w.parameters.literal(w.algebra.expr(w.algebra.poly(value) - w.algebra.poly(phase)))
        return gap.value % 2 if gap else None
    return None


def _signal(w: Writer, barrier: Barrier, arrivals: ir.Expr | None, parity: ir.Expr | None = None) -> None:
    turn = _turn(w)
    place = (
        _place(w, barrier.index, turn) if turn and threads.current_role(w) and len(w.lanes) == w.thread_lanes else None
    )
    lag = None
    if turn and place and parity:
        is_alone = static.is_one(place[1]) or turn == static.ZERO
        lag = _lag(w, parity, turn if is_alone else op("floordiv", turn, place[1]))
    is_of_some = bool(w.role or w.mask)
    w.signals.append(Signal(barrier.array or barrier, place, tuple(w.nest), arrivals, lag, is_of_some, w.location))


def _arrive(w: Writer, mbarrier: Value) -> None:
    role = threads.current_role(w) or threads.whole_block(w)
    _signal(w, _barrier(mbarrier), op("sub", role.end, role.first))


def _wait(w: Writer, mbarrier: Value, parity: Value) -> None:
    _signal(w, _barrier(mbarrier), None, as_number(api.operand(w, parity)))


def _commit(w: Writer, mbar: Value) -> None:
    """The tensor cores arrive once, when the products before are done."""
    if mbar != static.NONE:
        _signal(w, _barrier(mbar), static.ONE)


def _gemm(w: Writer, *operands: Value, mbar: Value = static.NONE, **options: Value) -> None:
    if unknown := options.keys() - {"A", "B", "C", "transpose_A", "transpose_B", "clear_accum"}:
        raise Unsupported(f"a product with `{unknown.pop()}=` has no translation", "T109")
    api.collective(api.gemm)(w, *operands, **options)
    _commit(w, mbar)


def _copy(w: Writer, src: Value, dst: Value, barrier: Value = None, leader_scope_threads: Value = None) -> None:
    api.copy(w, src, dst)


def require_written_order(w: Writer) -> None:
    """Where all threads take every signal, the written order is the only one."""
    if not any(signal.is_of_some for signal in w.signals):
        return
    rings: dict[_Ring, list[Signal]] = {}
    has_jumps = any(isinstance(each, ir.Break | ir.Continue | ir.Return) for each in walk.statements(tuple(w.block)))
    for signal in w.signals:
        if signal.place is None or has_jumps:
            raise _out_of_order(w, signal)
        rings.setdefault(_Ring(signal.array, *signal.place), []).append(signal)
    for a, b in combinations(rings, 2):
        are_apart = any(w.algebra.at_most(op("add", x.first, x.length), y.first) for x, y in ((a, b), (b, a)))
        if a.array is b.array and not are_apart:
            raise _out_of_order(w, rings[b][0])
    for ring, signals in rings.items():
        _require_one_phase_a_turn(w, ring, signals)


def _require_one_phase_a_turn(w: Writer, ring: _Ring, signals: list[Signal]) -> None:
    total: ir.Expr = static.ZERO
    for position, signal in enumerate(signals):
        is_complete = not any(later.arrivals for later in signals[position:])
        if signal.nest != signals[0].nest or (not signal.arrivals and signal.lag != (0 if is_complete else 1)):
            raise _out_of_order(w, signal)
        total = op("add", total, signal.arrivals or static.ZERO)
    counts = ring.array.counts
    if isinstance(known := meaning_of(counts), ir.Const):
        w.location = signals[0].location
        threads.require(
            w, op("eq", total, known), "this barrier does not get all its arrivals in each turn of its loop"
        )
    else:
        arguments = ", ".join(map(w.parameters.text, (counts, ring.first, ring.length, total)))
        w.parameters.requirements[f"{use('have_count')}({arguments})"] = None


def _out_of_order(w: Writer, signal: Signal) -> Unsupported:
    w.location = signal.location
    return Unsupported("the roles wait for each other here, and may not be able to run in the order written", "T109")


def _allocate(w: Writer, arrive_count: Value) -> Barrier:
    return Barrier(arrive_count)


API: dict[str, Value] = {
    "alloc_barrier": _allocate,
    **dict.fromkeys(("mbarrier_arrive", "barrier_arrive"), _arrive),
    **dict.fromkeys(("mbarrier_wait_parity", "barrier_wait"), _wait),
    "tcgen05_mma_arrive": _commit,
    **dict.fromkeys(("gemm", "wgmma_gemm", "wgmma_mma", "tcgen05_gemm", "tcgen05_mma"), _gemm),
    **dict.fromkeys(("tma_copy", "async_copy"), _copy),
}
