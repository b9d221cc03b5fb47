"""The passes for TileLang's Ascend dialect: those for a GPU, with others where the chip differs."""

from translate.compiler.passes import tilelang as gpu
from translate.compiler.passes.library import spell_out_library
from translate.compiler.passes.running import Pass
from translate.compiler.passes.takes import spell_out_takes
from translate.compiler.passes.tilelang.ascend.arithmetic import guard_extremes, lower_without_scans, spell_functions
from translate.compiler.passes.tilelang.ascend.blocks import walk_blocks
from translate.compiler.passes.tilelang.ascend.placement import declare_buffers, keep_in_registers
from translate.compiler.passes.tilelang.ascend.products import use_cube
from translate.compiler.passes.tilelang.ascend.refusals import refuse_missing
from translate.compiler.passes.tilelang.ascend.regions import form_regions
from translate.compiler.passes.tilelang.ascend.transfers import overlap_transfers, use_transfers
from translate.compiler.passes.tilelang.factory import arrange
from translate.compiler.passes.tilelang.ops import lower_tile_ops
from translate.compiler.passes.tilelang.pipelining import pipeline_loops
from translate.compiler.passes.tilelang.placement import place_buffers
from translate.compiler.passes.tilelang.tfloat32 import declare_tfloat32
from translate.compiler.passes.tilelang.types import match_types
from translate.compiler.passes.waves import allow_waves

_INSTEAD: dict[Pass, tuple[Pass, ...]] = {
    spell_out_library: (spell_out_library, spell_out_takes),
    allow_waves: (),
    lower_tile_ops: (refuse_missing, lower_without_scans, guard_extremes),
    place_buffers: (use_transfers, use_cube, declare_buffers),
    pipeline_loops: (overlap_transfers,),
    match_types: (match_types, spell_functions),
    declare_tfloat32: (form_regions, keep_in_registers),
    arrange: (arrange, walk_blocks),
}

PASSES: tuple[Pass, ...] = tuple(own for step in gpu.PASSES for own in _INSTEAD.get(step, (step,)))
