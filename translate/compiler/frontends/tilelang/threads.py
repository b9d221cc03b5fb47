"""Code that tells one thread from another. The threads are the first lanes, and stay open for the whole kernel.

So all threads take each statement in step. That is one of the orders that a GPU may choose, and it honours every
barrier that the whole block meets. The threads of a role do a tile op between them, with their lanes closed meanwhile.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.tilelang import arithmetic
from translate.compiler.frontends.tilelang.values import Buffer, Region, Role, Shape, Value, as_literal, as_number
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir

WARP = static.const(32)
_WARPGROUP = 128
_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
_MIRRORED = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq"}
_Range = tuple[ir.Expr, ir.Expr]
op = arithmetic.binary


def counts(w: Writer) -> Shape:
    if w.thread_counts is None:
        raise Unsupported("the number of threads has to be known at compile time", "T109")
    return w.thread_counts


@contextmanager
def opened(w: Writer) -> Iterator[None]:
    """Around a kernel's body."""
    if not w.lessons.thread_level:
        yield
        return
    for count in counts(w):  # a block may have any number of threads, so the lanes are padded
        w.parameters.note_dimension(count)
    with w.parallel(counts(w), ("thread_x", "thread_y", "thread_z"), kind="thread") as counters:
        w.thread_indices = tuple(counters)
        yield


def require_lanes(w: Writer, why: str) -> None:
    """For what each thread does by itself."""
    if w.is_aside:
        raise Unsupported(f"{why} stands outside `with T.Kernel`", "T109")
    w.learn(w.lessons.thread_level, True)
    if w.is_together:
        raise Unsupported(f"{why} stands in a tile op or in T.Parallel, where TileLang chooses the thread", "T109")


def require(w: Writer, test: ir.Expr, problem: str) -> None:
    """Refuses the kernel if the file shows that a compile-time test fails. Otherwise the host checks it."""
    if (known := w.parameters.literal(test)) and not known.value:
        raise Unsupported(problem, "T109")
    w.parameters.require(test)


def index(w: Writer, dim: Value = static.ZERO) -> ir.Expr:
    require_lanes(w, "a thread's index")
    axis = as_literal(dim, "the axis")
    if axis not in range(3):
        raise Unsupported(f"a block has no axis {axis!r}", "T104")
    return w.in_lanes(w.thread_indices[axis])


def linear_index(w: Writer) -> ir.Expr:
    x, y, z = (index(w, static.const(axis)) for axis in range(3))
    width, height, _ = counts(w)
    row = build.index("add", y, build.index("mul", z, height))
    return build.index("add", x, build.index("mul", row, width))


def _binding(w: Writer, start: Value, stop: Value = static.NONE, thread: Value = static.NONE) -> ir.Expr:
    """The older way to name a thread's index, as a loop."""
    name = as_literal(thread, "the thread's name")
    if name not in _AXES:
        raise Unsupported(f"a loop that is bound to `{name}` has no translation", "T109")
    axis = _AXES.index(name)
    start, stop = (static.ZERO, start) if stop == static.NONE else (start, stop)
    for given, wanted in ((start, static.ZERO), (stop, counts(w)[axis])):
        if not w.algebra.equal(as_number(given), wanted):
            require(w, op("eq", given, wanted), "this loop does not run over the kernel's threads")
    return index(w, static.const(axis))


def whole_block(w: Writer) -> Role:
    return Role(static.ZERO, static.product(counts(w)), mask_depth=0)


def _reaching(w: Writer) -> Role | None:
    role = w.role or (whole_block(w) if w.thread_counts else Role(static.ZERO, static.ONE, mask_depth=0))
    return role if role.mask_depth == w.mask_depth else None


def current_role(w: Writer) -> Role | None:
    """The threads that run this statement, if they are a range that is known at compile time."""
    role = _reaching(w)
    return None if role and role.gaps else role


@contextmanager
def as_role(w: Writer, role: Role | None) -> Iterator[None]:
    outer = w.role
    w.role = replace(role, mask_depth=w.mask_depth) if role else outer
    try:
        yield
    finally:
        w.role = outer


def roles(w: Writer, test: ir.Expr) -> tuple[Role | None, Role | None]:
    """The threads that take each side of a branch, where the test compares their index with compile-time numbers."""
    role = _reaching(w)
    is_in_a_row = len(w.lanes) == w.thread_lanes == 1 and static.is_one(static.product(counts(w)[1:]))
    if not (role and is_in_a_row and (taken := _narrowed(w, test, (role.first, role.end)))):
        return None, None
    return _without(w, taken, role.gaps), _without(w, (role.first, role.end), (*role.gaps, taken))


def _without(w: Writer, bounds: _Range, gaps: tuple[_Range, ...]) -> Role:
    first, end = bounds
    for gap in gaps:
        others = tuple(other for other in gaps if other is not gap)
        if w.algebra.at_most(gap[1], first) or w.algebra.at_most(end, gap[0]):
            return _without(w, bounds, others)
        if w.algebra.at_most(gap[0], first):
            return _without(w, (gap[1], end), others)
        if w.algebra.at_most(end, gap[1]):
            return _without(w, (first, gap[0]), others)
    return Role(first, end, w.mask_depth, gaps)


def _narrowed(w: Writer, test: ir.Expr, bounds: _Range) -> _Range | None:
    test = w.algebra.meanings.get(test.id, test) if isinstance(test, ir.Name) else test
    if not isinstance(test, ir.Op):
        return None
    if test.name == "and":
        inner = _narrowed(w, test.args[0], bounds)
        return inner and _narrowed(w, test.args[1], inner)
    if test.name not in _MIRRORED:
        return None
    name, (thread, limit) = test.name, test.args
    if static.is_static(thread):
        name, thread, limit = _MIRRORED[name], limit, thread
    if not static.is_static(limit) or w.split(thread) != (static.ZERO, 0):
        return None
    limit = static.resolve(w.index(limit))
    first, end = bounds
    after = op("add", limit, static.ONE)
    if name in ("ge", "gt", "eq"):
        first = op("max", first, after if name == "gt" else limit)
    if name in ("lt", "le", "eq"):
        end = op("min", end, limit if name == "lt" else after)
    return w.parameters.literal(first) or first, w.parameters.literal(end) or end


@contextmanager
def warpgroups(w: Writer, groups: list[Value]) -> Iterator[None]:
    """`with T.ws(...)`."""
    numbers = sorted(as_literal(each, "a warpgroup's number") for each in groups)
    if w.role or w.mask or not numbers or numbers != list(range(numbers[0], numbers[-1] + 1)):
        raise Unsupported("a role has to be neighbouring warpgroups, under no other test of the thread", "T109")
    first, end = (static.const(_WARPGROUP * number) for number in (numbers[0], numbers[-1] + 1))
    require(w, op("le", end, whole_block(w).end), "the kernel has too few threads for this role")
    role = Role(first, end, w.mask_depth)
    if not w.lessons.thread_level:
        with as_role(w, role):
            yield
        return
    thread = linear_index(w)
    with (
        w.only_where(w.bind("mask", op("and", op("ge", thread, first), op("lt", thread, end)))),
        as_role(w, role),
    ):
        yield


def varies(value: Value) -> bool:
    """Whether an operand differs from lane to lane."""
    if isinstance(value, Region):
        return any(map(varies, (*value.starts, *value.extents)))
    return isinstance(value, ir.Expr) and bool(build.shape_of(value))


def is_own(value: Value) -> bool:
    """Whether it is a thread's own array or variable, or a part of one."""
    buffer = value.buffer if isinstance(value, Region) else value
    return isinstance(buffer, Buffer) and buffer.scope != "block"


@contextmanager
def together(w: Writer, *operands: Value) -> Iterator[None]:
    """For what the threads of a role do between them, or all alike."""
    if not w.lessons.thread_level or w.is_together:
        yield
        return
    role = current_role(w)
    if role is None or len(w.lanes) > w.thread_lanes or any(map(varies, operands)):
        raise Unsupported("this works on a whole tile, with a condition or an operand that differs by thread", "T109")
    if w.role:
        require(w, op("lt", role.first, role.end), "no thread has this role")
    saved = w.lanes, w.mask
    w.lanes, w.mask, w.is_together = [], None, True
    try:
        yield
    finally:
        w.lanes, w.mask = saved
        w.is_together = False


def note_role(w: Writer, buffer: Buffer, writes: bool) -> None:
    """A fragment lives in the registers of the threads that write it."""
    buffer = buffer.base or buffer
    if buffer.scope != "block" or buffer.is_shared:
        return
    buffer.roles.add(w.role and replace(w.role, mask_depth=0))
    buffer.belongs_to_a_role |= writes and w.role is not None
    if buffer.belongs_to_a_role and len(buffer.roles) > 1:
        raise Unsupported("one role writes this fragment, and other threads use it too", "T109")


def _sync_threads(w: Writer, barrier_id: Value = static.NONE, arrive_count: Value = static.NONE) -> None:
    if (barrier_id, arrive_count) != (static.NONE, static.NONE) or w.role or w.mask:
        raise Unsupported("only some of the threads meet at this barrier", "T109")
    _sync_warp(w)


def _sync_warp(w: Writer, mask: Value = None) -> None:
    """Statements are in order already. A branch on the thread is read one side after the other, which must hold."""
    if len(w.lanes) > w.thread_lanes:
        raise Unsupported("a barrier stands inside a parallel loop", "T109")
    w.barriers += 1


def device_assert(w: Writer, condition: ir.Expr, message: Value) -> None:
    test = arithmetic.condition(condition)
    exempt = [w.mask, *(w.inside(lane) for lane in w.lanes_in(test))]
    if reached := build.all_of(filter(None, exempt)):
        test = op("or", test, arithmetic.negation(reached))
    text = message if isinstance(getattr(message, "value", None), str) else static.const("an assertion fails")
    if walk.names(test) or not static.literal(test):
        w.emit(ir.Evaluate(build.op("assert", (build.cast(test, dtypes.BOOL), text), ir.Static())))


def _of_warp(name: str, size: ir.Expr) -> Callable[..., ir.Expr]:
    return lambda w: op(name, linear_index(w), size)


API: dict[str, Callable[..., Value]] = {
    "get_thread_binding": index,
    "get_thread_bindings": lambda w: tuple(index(w, static.const(axis)) for axis in range(3)),
    "get_thread_extent": lambda w, dim=static.ZERO: counts(w)[as_literal(dim, "the axis")],
    "get_thread_extents": counts,
    "thread_binding": _binding,
    "get_lane_idx": _of_warp("mod", WARP),
    **dict.fromkeys(("get_warp_idx", "get_warp_idx_sync"), _of_warp("floordiv", WARP)),
    "get_warp_group_idx": _of_warp("floordiv", static.const(_WARPGROUP)),
    "sync_threads": _sync_threads,
    "sync_warp": _sync_warp,
}
