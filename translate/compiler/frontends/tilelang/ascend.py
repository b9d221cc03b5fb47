"""TileLang's dialect for Ascend. Its buffers are tiles like any others, and a vector region only groups statements.

A cube has two vector cores, each with a Unified Buffer of its own. Where a kernel uses both, such a buffer is two
tiles, and whatever the vector cores do is read once for each.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

import libcst as cst

from translate.compiler.frontends.errors import Unsupported
from translate.compiler.frontends.python.source import SourceFile
from translate.compiler.frontends.tilelang import allocation, api, arithmetic, buffers, syntax, tensors, threads
from translate.compiler.frontends.tilelang.frame import Frame
from translate.compiler.frontends.tilelang.values import Buffer, Region, Tensor, Unusable, Value, as_literal
from translate.compiler.frontends.tilelang.writer import Writer
from translate.compiler.ir import build, static

MODULE = "tilelang.ascend"
_REGIONS = ("T.SimtVF", "T.SimdVF")
_UNIFIED = "unified"
_BY_THE_SCALAR_UNIT = Unsupported("each vector core has its own of this buffer, and would get its own scalar", "T109")


def enter(frame: Frame, call: cst.Call, names: list[cst.BaseExpression]) -> list[cst.BaseExpression]:
    """Notes whether the launch is Ascend's. Returns those of the names that it binds to the block's index."""
    w, resolver = frame.w, frame.reading.resolver
    w.on_ascend = str(resolver.symbol(frame.source, call.func)).startswith(f"{MODULE}.")
    if syntax.name_of(resolver, frame.source, call) != "T.MixedKernel":
        return names
    given = next((arg.value for arg in call.args if arg.keyword and arg.keyword.value == "sids"), None)
    is_single = given is not None and as_literal(frame.evaluate(given), "`sids`") == 1
    if not is_single:
        w.learn(w.lessons.vector_cores, 0, 1)
    reason = Unsupported("work that is dealt out by the vector core's own index is not tile-level", "T109")
    for name in (each.value for each in names[1:] if isinstance(each, cst.Name)):
        frame.variables[name] = static.ZERO if is_single else Unusable(reason)
    return names[:1]


def readings(frame: Frame, node: cst.With) -> Iterator[object]:
    """An item for each time that the statement's body is to be read."""
    names = (syntax.name_of(frame.reading.resolver, frame.source, each.item) for each in node.items)
    return _each_core(frame.w) if any(name in _REGIONS for name in names) else iter([None])


def _each_core(w: Writer) -> Iterator[int]:
    if not w.lessons.vector_cores or w.vector_core is not None:
        yield w.vector_core or 0
        return
    doubled = [each for each in w.buffers if each.other_name]
    for buffer in (each for each in doubled if each.spoilt is _BY_THE_SCALAR_UNIT):
        buffer.spoilt = None
    try:
        for w.vector_core in (0, 1):
            yield w.vector_core
            for buffer in doubled:
                buffer.name, buffer.other_name = buffer.other_name, buffer.name
                w.forget(buffer)
    finally:
        w.vector_core = None
    for buffer in doubled:
        buffer.spoilt = buffer.spoilt or _BY_THE_SCALAR_UNIT


def _allocator(memory: str) -> Callable[..., Buffer]:
    def allocate(w: Writer, shape: Value, dtype: Value) -> Buffer:
        buffer = allocation.API["alloc_shared"](w, shape, dtype)
        assert isinstance(buffer, Buffer)
        is_doubled = memory == _UNIFIED and bool(w.lessons.vector_cores) and w.vector_core is None
        if is_doubled and buffer.key in w.lessons.scratch:
            raise Unsupported("a buffer that each vector core has cannot be written by index", "T109")
        return replace(buffer, memory=memory, is_doubled=is_doubled)

    return allocate


def _memory(region: Region) -> str:
    holder = region.buffer.on_chip if isinstance(region.buffer, Tensor) else region.buffer
    while holder and holder.base:
        holder = holder.base
    return holder.memory if holder else "global"


def copy(w: Writer, src: Value, dst: Value, transpose: Value = static.FALSE) -> None:
    source, target = api.as_region(w, src), api.as_region(w, dst)
    path = _memory(source), _memory(target)
    if as_literal(transpose, "`transpose`"):
        _copy_transposed(w, source, target)
        return
    for core in _each_core(w) if _UNIFIED in path else [0]:
        if path == ("global", _UNIFIED):
            _load(w, source, target)
        elif not (core and path[0] == "l0c"):  # only the first vector core gets a product
            api.copy(w, source, target)


def _copy_transposed(w: Writer, source: Region, target: Region) -> None:
    extents = static.squeezed(api.extents_of(w, target))
    if len(extents) != 2 or _memory(target) in ("global", _UNIFIED):
        raise Unsupported("only a matrix on its way to the cube can be transposed by a copy", "T104")
    if source.is_element:
        source = replace(source, extents=(*[static.ONE] * (len(source.starts) - 2), *reversed(extents)))
    api.transpose(w, source, target)


def _load(w: Writer, source: Region, target: Region) -> None:
    """DMA stops at a tensor's end, and the rest of the buffer keeps what it had."""
    tensor = source.buffer
    assert isinstance(tensor, Tensor)
    if target.buffer not in w.changed or (source.is_element and target.is_element):  # it has nothing to keep
        api.copy(w, source, target)
        return
    source, target, extents = api.paired(w, source, target)
    with w.parallel(static.squeezed(extents)) as counters:
        element = api.element_at(w, source, counters)
        ends = [(index, tensors.extent(w, tensor, axis)) for axis, index in enumerate(element.starts)]
        inside = build.all_of(build.elementwise("lt", *end) for end in ends if not w.algebra.below(*end))
        place = api.element_at(w, target, counters)
        value = buffers.blend(inside, api.operand(w, element), api.operand(w, place)) if inside else element
        api.write(w, place, value)


def dual_copy(w: Writer, src: Value, dst: Value) -> None:
    """Each vector core has one half of the other side: of its rows, or else of its columns."""
    w.learn(w.lessons.vector_cores, 0, 1)
    sides = [api.as_region(w, src), api.as_region(w, dst)]
    memories = list(map(_memory, sides))
    if memories.count(_UNIFIED) != 1 or any(side.is_element for side in sides):
        raise Unsupported("`T.dual_copy` goes between a part of the Unified Buffer and a box twice its size", "T104")
    own = memories.index(_UNIFIED)
    halves = static.squeezed(api.extents_of(w, sides[own]))
    whole = sides[1 - own]
    axes = [axis for axis, size in enumerate(api.extents_of(w, whole)) if not static.is_one(size)]
    sizes = static.squeezed(api.extents_of(w, whole))
    split = [at for at, pair in enumerate(zip(halves, sizes, strict=False)) if not w.algebra.equal(*pair)]
    if len(halves) != len(sizes) or len(split) != 1:
        raise Unsupported("the two sides of `T.dual_copy` have to differ along exactly one axis", "T104")
    half, axis = halves[split[0]], axes[split[0]]
    is_half = arithmetic.binary("eq", arithmetic.binary("mul", half, static.const(2)), sizes[split[0]])
    threads.require(w, is_half, "one side of `T.dual_copy` has to be half of the other")
    for core in _each_core(w):
        starts, extents = list(whole.starts), list(whole.extents)
        starts[axis] = build.index("add", starts[axis], half if core else static.ZERO)
        extents[axis] = half
        sides[1 - own] = Region(whole.buffer, tuple(starts), tuple(extents))
        (_load if memories == ["global", _UNIFIED] else api.copy)(w, *sides)


def _round(w: Writer, x: Value) -> Value:
    return arithmetic.API["round"](api.operand(w, x), static.const("ties-away-from-zero"))


def _of_threads(w: Writer, *args: Value, **keywords: Value) -> None:
    raise Unsupported("the threads of a vector region are not translated one by one", "T109")


API: dict[str, Callable[..., Any]] = {
    **{name: _of_threads for name in threads.API if "thread" in name and not name.startswith("sync")},
    **{f"alloc_{memory}": _allocator(memory) for memory in ("l1", "l0a", "l0b", "l0c")},
    "alloc_shared": _allocator(_UNIFIED),
    "copy": copy,
    "dual_copy": dual_copy,
    "round": _round,
}


def is_imported(source: SourceFile) -> bool:
    statements = source.find(cst.Import, cst.ImportFrom)
    return any(re.search(r"\btilelang(\.| import .*\b)ascend\b", source.code(each)) for each in statements)
