"""The passes that TileLang needs, in order."""

from translate.compiler.passes.agreeing_sizes import require_agreeing_sizes, require_powers_of_two
from translate.compiler.passes.block_shapes import settle_block_shapes
from translate.compiler.passes.counters import derive_counters
from translate.compiler.passes.directions import lower_directed_casts
from translate.compiler.passes.flag_shapes import split_by_flags
from translate.compiler.passes.flushing import spell_out_flushing
from translate.compiler.passes.folding import fold_decided_branches, fold_repeated_flags
from translate.compiler.passes.jumps import remove_jumps
from translate.compiler.passes.launch import plan_launch
from translate.compiler.passes.library import spell_out_library
from translate.compiler.passes.loop_guards import fold_loop_guards
from translate.compiler.passes.nan_rows import mark_nan_rows
from translate.compiler.passes.narrow import hold_in_bytes
from translate.compiler.passes.narrow.saturation import saturate_constants
from translate.compiler.passes.narrow.spelling import spell_out_packing
from translate.compiler.passes.parts import allow_parts
from translate.compiler.passes.raising.hashes import mark_hashes
from translate.compiler.passes.running import Pass
from translate.compiler.passes.signs import floor_where_equal
from translate.compiler.passes.tf32 import choose_dot_precision, erase_tf32
from translate.compiler.passes.tilelang.accumulation import accumulate_products
from translate.compiler.passes.tilelang.addresses import keep_addresses_exact
from translate.compiler.passes.tilelang.approximations import use_approximations
from translate.compiler.passes.tilelang.bufferize import bufferize
from translate.compiler.passes.tilelang.cleaning import remove_unused, write_in_place
from translate.compiler.passes.tilelang.column_major import allow_column_major
from translate.compiler.passes.tilelang.divisors import hide_zero_divisors
from translate.compiler.passes.tilelang.exits import keep_exits
from translate.compiler.passes.tilelang.factory import arrange
from translate.compiler.passes.tilelang.flooring import floor_by_constants
from translate.compiler.passes.tilelang.flushing import use_flushing_instructions
from translate.compiler.passes.tilelang.fusion import fuse_loops
from translate.compiler.passes.tilelang.helpers import inline_tile_helpers
from translate.compiler.passes.tilelang.identities import hide_identities
from translate.compiler.passes.tilelang.indices import know_sizes
from translate.compiler.passes.tilelang.long_scalars import hold_long_scalars
from translate.compiler.passes.tilelang.names import avoid_reserved_names, choose_names
from translate.compiler.passes.tilelang.needless import drop_self_assignments
from translate.compiler.passes.tilelang.needless_loads import skip_needless_loads
from translate.compiler.passes.tilelang.nesting import flatten_deep_branches
from translate.compiler.passes.tilelang.ops import lower_tile_ops
from translate.compiler.passes.tilelang.ordering import order_staged_updates, order_threads
from translate.compiler.passes.tilelang.pipelining import pipeline_loops
from translate.compiler.passes.tilelang.placement import place_buffers
from translate.compiler.passes.tilelang.pointers import declare_pointers
from translate.compiler.passes.tilelang.strided import choose_copies, find_boxes
from translate.compiler.passes.tilelang.tables import look_up_in_gathers
from translate.compiler.passes.tilelang.tfloat32 import declare_tfloat32
from translate.compiler.passes.tilelang.types import match_types
from translate.compiler.passes.tilelang.unchecked import flatten_unchecked
from translate.compiler.passes.tilelang.wrapping import mark_wrapping
from translate.compiler.passes.tuples import split_tuples
from translate.compiler.passes.waves import allow_waves

PASSES: tuple[Pass, ...] = (
    require_powers_of_two,
    spell_out_library,
    hold_in_bytes,
    spell_out_packing,
    saturate_constants,
    lower_directed_casts,
    avoid_reserved_names,
    # On tiles. These leave one function for each kernel, with plain variables and no jumps.
    keep_exits,
    fold_loop_guards,
    remove_jumps,
    choose_dot_precision,
    erase_tf32,
    inline_tile_helpers,
    fold_decided_branches,
    know_sizes,
    split_tuples,
    drop_self_assignments,
    settle_block_shapes,
    split_by_flags,
    require_agreeing_sizes,  # after the passes that spell sizes alike
    fold_repeated_flags,
    skip_needless_loads,
    mark_nan_rows,
    accumulate_products,
    mark_hashes,
    find_boxes,
    floor_where_equal,
    floor_by_constants,
    plan_launch,
    order_threads,
    mark_wrapping,  # before the passes that add arithmetic of their own
    allow_waves,
    allow_parts,  # after the barriers
    derive_counters,
    flatten_unchecked,
    declare_pointers,
    keep_addresses_exact,
    mark_hashes,  # again, since those in addresses have lost their marks
    choose_copies,
    use_approximations,
    use_flushing_instructions,
    spell_out_flushing,
    lower_tile_ops,
    split_tuples,  # again, for what a custom reduction gives
    # On buffers.
    bufferize,
    look_up_in_gathers,
    remove_unused,
    write_in_place,
    place_buffers,
    order_staged_updates,
    fuse_loops,  # after the placement, which says where threads exchange values
    hold_long_scalars,
    pipeline_loops,
    hide_identities,
    hide_zero_divisors,
    match_types,
    remove_unused,
    declare_tfloat32,
    allow_column_major,
    arrange,
    flatten_deep_branches,
    choose_names,
)
