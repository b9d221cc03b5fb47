"""Gives each kernel the parameters that `triton.autotune` and its launch function fill in."""

from dataclasses import replace

from translate.compiler.ir import build, dtypes, static, walk
from translate.compiler.ir import nodes as ir
from translate.compiler.passes.reserved_names import rename_imported, rename_reserved

_NUMBER = ir.Tile(dtypes.INT32)
_HINTS = ir.Name("HINTS", ir.Static())
_SIZE_CLASS = ir.Name("size_class", _NUMBER)
_WAVES = ir.Name("waves", _NUMBER)
_USE_TMA = ir.Name("USE_TMA", ir.Number("bool"))
# Triton takes these keywords for its own options, or has variables of these names where it binds arguments.
_TRITONS_OWN = (
    *("num_warps", "num_stages", "num_ctas", "maxnreg", "ir_override", "debug", "instrumentation_mode"),
    *("sanitize_overflow", "enable_reflect_ftz", "enable_fp_fusion", "extern_libs", "arch", "warp_size"),
    *("grid", "warmup", "stream", "device", "device_type", "self", "config", "configs", "named"),
    *("options", "params", "specialization", "specialize_impl", "backend"),
)


def avoid_reserved_names(program: ir.Program) -> ir.Program:
    program = rename_imported(program, "triton")
    return rename_reserved(program, _TRITONS_OWN, [each.id for each in (_HINTS, _SIZE_CLASS, _WAVES, _USE_TMA)])


def add_launch_parameters(program: ir.Program) -> ir.Program:
    return walk.map_kernels(program, _add)


def _add(kernel: ir.Function) -> ir.Function:
    launch = kernel.launch
    assert launch
    for_tuning = [ir.Parameter(_SIZE_CLASS, default=static.ZERO)]
    switches = [ir.Parameter(_HINTS, default=static.NONE)]
    if launch.descriptors:
        switches.append(ir.Parameter(_USE_TMA, default=static.FALSE))
    if "waves" in dict(launch.tuned):
        for_tuning.append(ir.Parameter(_WAVES, default=static.ONE))
    # What a launch function passes by position comes first.
    descriptors = {each.name for each in launch.descriptors}
    own = [replace(each, default=None) if each.captured else each for each in kernel.parameters]
    own = [replace(each, parts=each.parts[:1]) if _lacks_strides(each) else each for each in own]
    own.sort(key=lambda each: (each.default is not None, each.name.id in descriptors))
    return replace(
        kernel,
        parameters=(*own, *switches, *for_tuning),
        body=(*_hinting(kernel), *kernel.body),
        launch=replace(launch, unspecialised=tuple(each.name.id for each in for_tuning)),
    )


def _lacks_strides(parameter: ir.Parameter) -> bool:
    return parameter.is_contiguous and isinstance(parameter.name.type, ir.Array)


def _hinting(kernel: ir.Function) -> ir.Block:
    """Triton gives a stride 32 bits if it fits them, and looks for no divisor but 16."""
    used = walk.names(kernel.body)
    arrays = [each for each in kernel.parameters if isinstance(each.name.type, ir.Array)]
    derived = []
    statements = []
    for position, array in enumerate(arrays):
        parts = static.pack(array.parts)
        if used & walk.names(parts) and _lacks_strides(array):
            args = array.parts[0], _HINTS, static.const(position)
            derived.append(ir.Assign(parts, build.op("row_major", args, parts.type)))
        elif used & walk.names(parts):
            hints = build.item(_HINTS, position, ir.Static())
            statements.append(ir.Assign(parts, build.op("hinted", (*array.parts, hints), parts.type)))
    comment = "# for offsets past 2**31, and sizes that only 4 or 8 divides"
    is_given = build.negate(build.op("is_none", (_HINTS,), ir.Number("bool")))
    return *derived, *([ir.If(is_given, tuple(statements), comment=comment)] if statements else [])
