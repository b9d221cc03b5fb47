"""The passes that Triton needs, in order."""

from translate.compiler.passes.block_order import order_blocks
from translate.compiler.passes.copies import join_copies
from translate.compiler.passes.dead_code import remove_dead_code
from translate.compiler.passes.directions import lower_directed_casts
from translate.compiler.passes.exactness import require_exact_math
from translate.compiler.passes.flattening import flatten_strided
from translate.compiler.passes.jumps import remove_jumps
from translate.compiler.passes.launch import plan_launch
from translate.compiler.passes.loop_guards import fold_loop_guards
from translate.compiler.passes.masks import skip_whole_masks
from translate.compiler.passes.narrow import hold_in_bytes
from translate.compiler.passes.parts import allow_parts
from translate.compiler.passes.raising import refine_boxes
from translate.compiler.passes.retyped import rename_retyped
from translate.compiler.passes.running import Pass
from translate.compiler.passes.signs import use_signs
from translate.compiler.passes.tf32 import choose_dot_precision, erase_tf32
from translate.compiler.passes.triton.added_descriptors import add_descriptors
from translate.compiler.passes.triton.addresses import restore_pointers
from translate.compiler.passes.triton.chains import hide_chains
from translate.compiler.passes.triton.contiguous import mark_dense_rows
from translate.compiler.passes.triton.descriptors import use_descriptors
from translate.compiler.passes.triton.equal_indices import join_indices
from translate.compiler.passes.triton.equal_sizes import share_sizes
from translate.compiler.passes.triton.expand_arrays import expand_arrays
from translate.compiler.passes.triton.flushing import use_flushing_instructions
from translate.compiler.passes.triton.in_place import insert_triton_barriers
from translate.compiler.passes.triton.merged_axes import settle_merged_axes
from translate.compiler.passes.triton.no_ptx import avoid_ptx
from translate.compiler.passes.triton.ones import settle_ones
from translate.compiler.passes.triton.ops import lower_triton_ops
from translate.compiler.passes.triton.parameters import add_launch_parameters, avoid_reserved_names
from translate.compiler.passes.triton.pipelining import pipeline_loops
from translate.compiler.passes.triton.plain_ops import use_plain_ops
from translate.compiler.passes.triton.pointers import lower_to_pointers
from translate.compiler.passes.triton.promotions import drop_promotions
from translate.compiler.passes.triton.repeats import name_repeats
from translate.compiler.passes.triton.roundings import shorten_roundings
from translate.compiler.passes.triton.runs import hide_narrowed_runs
from translate.compiler.passes.triton.source_descriptors import keep_descriptors, read_element_types
from translate.compiler.passes.triton.types import match_triton_types
from translate.compiler.passes.triton.unit_checks import drop_unit_checks
from translate.compiler.passes.unit_axes import fold_unit_axes
from translate.compiler.passes.waves import allow_waves
from translate.compiler.passes.widening import shorten_widening

PASSES: tuple[Pass, ...] = (
    hold_in_bytes,
    lower_directed_casts,
    avoid_ptx,
    avoid_reserved_names,
    # These read the source's meaning, so they come before anything is lowered.
    fold_unit_axes,
    fold_loop_guards,
    skip_whole_masks,
    plan_launch,
    insert_triton_barriers,
    pipeline_loops,  # after the barriers, which rule it out
    allow_waves,
    allow_parts,  # after the barriers too
    drop_unit_checks,
    use_signs,
    order_blocks,  # after the signs, which know that a block index is not negative
    require_exact_math,
    choose_dot_precision,
    hide_chains,
    hide_narrowed_runs,
    # Arithmetic is settled before addresses are built, so that addresses stay as they are written here.
    drop_promotions,
    use_flushing_instructions,
    match_triton_types,
    shorten_widening,
    shorten_roundings,
    settle_merged_axes,
    lower_triton_ops,
    mark_dense_rows,
    use_descriptors,
    lower_to_pointers,
    settle_ones,  # after the addresses, which may hold sizes too
    share_sizes,
    join_indices,
    expand_arrays,
    erase_tf32,  # after every pass that can spell out a dtype
    remove_jumps,
    remove_dead_code,
    join_copies,
    name_repeats,  # after dead code, which would count as a use
    rename_retyped,  # it needs the final control flow
    add_launch_parameters,
)

# For a source that takes pointers. It has placed its barriers and chosen its schedule, so those stay as they are.
POINTER_PASSES: tuple[Pass, ...] = (
    hold_in_bytes,
    lower_directed_casts,
    avoid_ptx,
    avoid_reserved_names,
    plan_launch,
    keep_descriptors,
    refine_boxes,
    flatten_strided,
    add_descriptors,
    choose_dot_precision,
    use_plain_ops,
    use_signs,
    drop_promotions,
    use_flushing_instructions,
    match_triton_types,
    shorten_widening,
    shorten_roundings,
    lower_triton_ops,
    lower_to_pointers,
    settle_ones,
    erase_tf32,
    remove_dead_code,
    read_element_types,
    restore_pointers,  # after dead code, which may read an offset
    join_copies,
    name_repeats,
    rename_retyped,
    add_launch_parameters,  # for a kernel that cannot keep its source's signature
)
