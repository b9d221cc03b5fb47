"""Picks the axes that a loop kernel's blocks cover many elements of. The host picks how many."""

from collections.abc import Sequence

from translate.compiler.graph.index import Axis, Index, Part
from translate.compiler.graph.kernels.arrays import Merger
from translate.compiler.graph.plans import Plan
from translate.compiler.graph.sizes import ONE, HostSizes, Size, product
from translate.compiler.graph.terms import Buffer
from translate.compiler.ir.host_code import use
from translate.compiler.ir.schedule import Choice, Context

_MOST_AXES = 3
_CHANNELS = 64  # of a tile whose windows slide across them
_BLOCKS = 264  # two for each processor of a large GPU
_ROW_REGISTERS = 128  # of a thread
_FREE_ROW_VALUES = 4  # these fit anyway, since a thread has 32 elements
# The side of a tile that is read along one axis and written along another.
TRANSPOSE_TILE = Choice("transpose_tile", (16, 32, 64, 128), default=64)


def contiguous_axes(accesses: Sequence[tuple[Buffer, Index]], merger: Merger) -> list[Axis]:
    """Those along which the large arrays are."""

    def unit(index: Index) -> list[Axis]:
        atoms = [atom for atom, step in merger.terms(index) if step in (ONE, Size.of(-1))]
        inner = [
            axis
            for atom in atoms
            if isinstance(atom, Part) and atom.op in ("checked", "mod")
            for axis in unit(atom.inner)
        ]
        return [atom for atom in atoms if isinstance(atom, Axis)] + inner

    largest = max(product(buffer.shape).hint for buffer, _ in accesses)
    large = (offset for buffer, offset in accesses if 8 * product(buffer.shape).hint >= largest)
    return list(dict.fromkeys(axis for offset in large for axis in unit(offset)))


def choose(
    plan: Plan,
    parallel: Sequence[Axis],
    reduced: Sequence[Axis],
    contiguous: Sequence[Axis],
    budget: int,
    context: Context,
    is_across: bool,
) -> dict[Axis, int]:
    """The tile axes, the most important first, each with the most elements that it may take."""
    first = [axis for axis in contiguous if axis in (*parallel, *reduced)]
    chosen: dict[Axis, int] = {}
    if not reduced:
        if len(first) > 1:
            chosen[first[1]] = context.choose(TRANSPOSE_TILE, plan.site)
        if first:
            chosen[first[0]] = _CHANNELS if is_across else budget
    elif across := [axis for axis in first if axis in parallel and (axis is first[0] or plan.part)]:
        most = 128 if plan.part else product(axis.size for axis in parallel).hint // _BLOCKS
        width = next((each for each in (128, 64) if most >= each), 32)
        row_bits = (product(axis.size for axis in reduced).hint - 1).bit_length()
        chosen = {across[0]: max(width, budget >> row_bits)}  # short rows leave room for more of them
        if along := [axis for axis in first if axis in reduced]:  # other arrays lie that way
            chosen = {across[0]: min(chosen[across[0]], 64), along[0]: budget}
    elif first:
        chosen = {first[0]: budget}
    for axis in (*reversed(reduced[-2:]), *reversed(parallel)):
        covered = product(Size.of(min(each.size.hint, most)) for each, most in chosen.items()).hint
        is_needed = axis in reduced and not set(reduced) & chosen.keys()
        if axis not in chosen and (is_needed or (len(chosen) < _MOST_AXES and covered < budget)):
            chosen[axis] = budget
    return chosen


def with_fewer_rows(chosen: dict[Axis, int], reduced: Sequence[Axis], row_values: int) -> dict[Axis, int]:
    """Where threads lie along a row, each keeps every row's `row_values` in registers for the whole loop."""
    if row_values <= _FREE_ROW_VALUES or next(iter(chosen), None) not in reduced:
        return chosen
    rows = 1 << max(_ROW_REGISTERS // row_values, 1).bit_length() - 1
    return {axis: most if axis in reduced else min(most, rows) for axis, most in chosen.items()}


def host_choice(chosen: dict[Axis, int], budget: int, sizes: HostSizes) -> str:
    given = (
        sizes.text(axis.size) if most >= budget else f"min({sizes.text(axis.size)}, {most})"
        for axis, most in chosen.items()
    )
    return f"{use('Tiles')}.fit({', '.join([str(budget), *given])})" if chosen else ""
