"""The passes that cuTile needs, in order."""

from translate.compiler.passes.block_order import order_blocks
from translate.compiler.passes.copies import join_copies
from translate.compiler.passes.cutile.aliasing import allow_aliases
from translate.compiler.passes.cutile.arithmetic import choose_arithmetic
from translate.compiler.passes.cutile.doubles import keep_doubles
from translate.compiler.passes.cutile.latency import hint_latency
from translate.compiler.passes.cutile.memory import lower_accesses
from translate.compiler.passes.cutile.ops import lower_cutile_ops
from translate.compiler.passes.cutile.products import fill_tensor_cores, offer_swaps, spread_indices
from translate.compiler.passes.cutile.ranges import avoid_reserved_names, check_ranges_at_launch
from translate.compiler.passes.cutile.refusals import refuse_what_is_missing
from translate.compiler.passes.cutile.scans import scan_by_trees
from translate.compiler.passes.cutile.specializing import specialize_integers
from translate.compiler.passes.cutile.strided import lower_strided
from translate.compiler.passes.cutile.tiles import prove_tiles, raise_tiles
from translate.compiler.passes.cutile.tma import make_tma_optional
from translate.compiler.passes.dead_code import remove_dead_code
from translate.compiler.passes.flattening import flatten_strided
from translate.compiler.passes.launch import plan_launch
from translate.compiler.passes.library import spell_out_library_unrolled
from translate.compiler.passes.loop_guards import fold_loop_guards
from translate.compiler.passes.masks import skip_whole_masks
from translate.compiler.passes.nan_rows import mark_nan_rows
from translate.compiler.passes.narrow import hold_in_bytes
from translate.compiler.passes.narrow.saturation import saturate_constants
from translate.compiler.passes.narrow.spelling import spell_out_packing
from translate.compiler.passes.raising.hashes import mark_hashes
from translate.compiler.passes.raising.idle_blocks import skip_idle_blocks
from translate.compiler.passes.retyped import rename_retyped
from translate.compiler.passes.running import Pass
from translate.compiler.passes.signs import floor_where_equal
from translate.compiler.passes.takes import spell_out_takes
from translate.compiler.passes.waves import allow_waves
from translate.compiler.passes.widening import shorten_widening

PASSES: tuple[Pass, ...] = (
    mark_nan_rows,
    flatten_strided,
    refuse_what_is_missing,
    spell_out_library_unrolled,
    hold_in_bytes,
    spell_out_packing,
    saturate_constants,
    avoid_reserved_names,
    spell_out_takes,
    # These read the source's meaning, so they come before anything is lowered.
    mark_hashes,
    skip_idle_blocks,
    raise_tiles,
    floor_where_equal,
    fold_loop_guards,
    skip_whole_masks,
    plan_launch,
    check_ranges_at_launch,  # before blocks are renumbered, which leaves their range as it is
    allow_waves,
    order_blocks,
    hint_latency,
    spread_indices,
    prove_tiles,
    specialize_integers,  # after the proofs, which know the integers as they were passed
    lower_strided,
    scan_by_trees,
    offer_swaps,  # after the passes that look for products
    fill_tensor_cores,
    make_tma_optional,
    keep_doubles,
    shorten_widening,
    choose_arithmetic,
    lower_accesses,
    lower_cutile_ops,  # after the accesses, whose indices need it too
    remove_dead_code,
    join_copies,
    allow_aliases,  # after dead code, which may leave an array unused
    rename_retyped,  # last, as it needs the final control flow
)
