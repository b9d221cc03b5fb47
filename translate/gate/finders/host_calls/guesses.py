"""Arguments for a host function: a first guess from its hints, and variations of a call that works."""

import random
import re
from dataclasses import replace
from typing import Any

from translate.gate.case import DTypeInput
from translate.gate.finders.host_calls.calls import SIZES, Fields, HostCall, Size, Tensor, role_of
from translate.gate.finders.host_calls.hints import Entry, Hint, literal

_AXES = {1: ("rows",), 2: ("rows", "cols"), 3: ("batch", "rows", "cols"), 4: ("batch", "rows", "heads", "cols")}
_USES = {  # for a tensor that no kernel of this file is seen to read
    "offsets": r"cu_|start_loc|indptr|offsets",
    "lengths": r"lens$|lengths?$|seqused",
    "indices": r"ind(ex|ices)|idx|ids?$|table|mapping|slots?$|positions|target|labels",
}
_AXIS_NAME = re.compile(r"(dim|axis)\d?")
_FLAG = re.compile(r"(is|has|use|do|with|store|output|return|save)_\w+|\w*(causal|reverse|inplace|keepdim)")
_FRACTION = re.compile(r"\w*(scale|eps|epsilon|alpha|beta|prob|cap|threshold|temperature)|p")
_WITH_HOLES = 3  # of the variations
_OMITTED = ...  # a default that is no literal


def axes_for(rank: int) -> tuple[str, ...]:
    return _AXES.get(rank) or (("batch", "groups", "heads", "rows", "cols") + ("2",) * rank)[:rank]


def first_call(entry: Entry) -> HostCall:
    arguments = {}
    for name, hint in entry.hints.items():
        if hint.has_default:
            arguments[name] = literal(hint.default, otherwise=_OMITTED)
        else:
            arguments[name] = None if hint.may_be_none and _use_of(name, hint) else value_for(entry, name)
    given = {name: value for name, value in arguments.items() if value is not _OMITTED}
    return HostCall(entry.name, tuple(entry.positional), given, has_backward=entry.has_backward)


def value_for(entry: Entry, name: str, kind: str = "") -> Any:
    """One that is not None."""
    hint, last = entry.hints[name], name.rpartition(".")[2]
    match kind or _kind_of(entry, name):
        case "tensor":
            return _tensor(entry, name)
        case "tensors":
            return (_tensor(entry, name),) * (hint.rank or 2)
        case "tuple" if re.search("shape|size", last) and not re.search("kernel|window", last):
            return tuple(map(Size, axes_for(hint.rank or 2)[-(hint.rank or 1) :]))
        case "tuple":
            return (1,) if "dim" in last else (2,) * (hint.rank or 2)
        case "object":
            return Fields()
        case "dtype":
            return DTypeInput("float16")
        case "device":
            return "cuda"
        case "bool":
            return False
        case "float":
            return 0.001 if "eps" in last else 0.25
        case "str":
            return next((each for each in hint.values if isinstance(each, str)), last)
    if _AXIS_NAME.fullmatch(last) and not any(last in each.axes.values() for each in entry.hints.values()):
        return -1
    if re.search("stride|dilation|padding|offset|start|index$|rank$", last):
        return 1
    if re.search("kernel|window|factor", last):
        return 2
    return next((each for each in hint.values if type(each) is int and each > 1), Size(last))


def _kind_of(entry: Entry, name: str) -> str:
    hint, last = entry.hints[name], name.rpartition(".")[2]
    if hint.kind:
        return hint.kind
    if any(isinstance(each, str) for each in hint.values):
        return "str"
    for kind, pattern in (("bool", _FLAG), ("float", _FRACTION), ("dtype", r"\w*dtype\w*"), ("device", "device")):
        if re.fullmatch(pattern, last):
            return kind
    if re.fullmatch(r"\w*(shape|sizes|output_size)", last):
        return "tuple"
    is_number = role_of(last) != "length" or re.match(r"(num|n|max)_|\w*_size$|[A-Z]$", last) or hint.values
    return "object" if name == "self" else "int" if hint.in_kernel or is_number else "tensor"


def _use_of(name: str, hint: Hint) -> str:
    """Empty for floats."""
    if hint.kind not in ("", "tensor") or (hint.in_kernel and hint.in_kernel.dot_operand):
        return ""
    by_name = next((use for use, pattern in _USES.items() if re.search(pattern, name)), "")
    if hint.in_kernel and hint.in_kernel.integer:
        return hint.in_kernel.holds.replace("starts", "offsets") or by_name or "indices"
    return by_name or ("indices" if hint.dtype else "")


def _tensor(entry: Entry, name: str) -> Tensor:
    hint, use = entry.hints[name], _use_of(name, entry.hints[name])
    main = _main_axes(entry)
    if use == "offsets":
        return Tensor(hint.dtype or "int32", ("seqs + 1",), use)
    if use == "pairs":
        return Tensor(hint.dtype or "int32", ("seqs", "2"), use)
    if use:
        axes = ("seqs",) if use == "lengths" else ("seqs", "3") if "table" in name else main[:1]
        return Tensor(hint.dtype or "int32", _axes(hint, axes), use)
    axes = main[-1:] if re.search(r"weight|bias|^[wb]$", name) else main
    return Tensor("bool" if name.endswith("mask") else "float16", _axes(hint, axes))


def _main_axes(entry: Entry) -> tuple[str, ...]:
    """Those of the tensor that the function knows most of. It takes most others to be like that one."""
    floats = [hint for name, hint in entry.hints.items() if hint.kind == "tensor" and not _use_of(name, hint)]
    main = max(floats, key=lambda hint: hint.rank or len(hint.axes), default=Hint())
    return _axes(main, _AXES[2])


def _axes(hint: Hint, usual: tuple[str, ...]) -> tuple[str, ...]:
    rank = hint.rank or max([len(usual), *(axis + 1 if axis >= 0 else -axis for axis in hint.axes)])
    axes = list(usual if rank == len(usual) else axes_for(rank))
    for axis, name in hint.axes.items():
        if name and -rank <= axis < rank:
            axes[axis] = name
    return tuple(axes)


def varied(entry: Entry, call: HostCall, number: int) -> HostCall:
    """The first has every option on, and the second segments of several lengths. Later ones are drawn."""
    dice = random.Random(number)
    changes = {}
    for name, hint in entry.hints.items():
        others = _alternatives(entry, name, call.arguments.get(name)) if name in call.arguments else []
        is_offsets = _use_of(name, hint) == "offsets"
        if others and (dice.random() < 0.5 if number > 1 else is_offsets == (number == 1)):
            changes[name] = others[0] if number < 2 else dice.choice(others)
    call = replace(call.given(**changes), pick=number)
    # Heads and widths are often tied to each other, so all sizes of a role change alike.
    columns = {role: number % 3 if number < 3 else dice.randrange(3) for role in SIZES}
    if number == 2:  # the longest sequences are few, so that they are quick to simulate
        columns |= {"batch": 1, "heads": 0}
    free = [name for name in call.size_names() if name not in call.sizes]
    call = call.sized({name: SIZES[role_of(name)][columns[role_of(name)]] for name in free})
    if any(isinstance(each, Tensor) and each.use == "offsets" for each in changes.values()):
        call = _packed(call)
    if number == _WITH_HOLES:
        call = _with_holes(call)
    return with_floats(call, ("float16", "bfloat16", "float32")[number % 3])


def aligned(call: HostCall) -> HostCall:
    """Code that was tuned for real models may take no less, and say so only by an error deep in a library."""
    usual = {"length": 128, "width": 64, "batch": 1}
    return call.sized({name: usual[role_of(name)] for name in call.size_names() if role_of(name) in usual})


def full_size(call: HostCall) -> HostCall:
    """About as large as in a model. Sizes that a repair has set stay as they are."""
    rank = max((len(each.axes) for each in call.tensors().values()), default=1)
    usual = {"tile": 64, "heads": 8, "batch": 4, "count": 32, "width": 128, "length": 2048}
    usual |= {1: {"length": 2**24}, 2: {"length": 4096, "width": 4096}, 3: {"width": 1024}}.get(rank, {})
    sizes = {name: usual[role_of(name)] for name in call.size_names() if name not in call.sizes}
    return replace(call.sized(sizes), is_full_size=True)


def smaller(call: HostCall) -> HostCall:
    """With half of each size that only counts."""
    sizes = {name: call.size(name) for name in call.size_names() if role_of(name) not in ("tile", "width")}
    return call.sized({name: size // 2 | size % 2 for name, size in sizes.items() if size > 1})


def _with_holes(call: HostCall) -> HostCall:
    """Kernels skip an index of -1, or one that equals an argument such as `ignore_index`."""
    numbers = (each for name, each in call.arguments.items() if type(each) is int and not _AXIS_NAME.fullmatch(name))
    hole = min([-1, *numbers])
    indices = {name: each for name, each in call.tensors().items() if each.use == "indices"}
    return call.given(**{name: replace(each, hole=hole) for name, each in indices.items()})


def _packed(call: HostCall) -> HostCall:
    """Sequences that have offsets lie end to end, in a batch of one."""
    leading = {each.axes[0] for each in call.tensors().values() if len(each.axes) > 2}
    return call.sized({axis: 1 for axis in leading if axis.isidentifier() and role_of(axis) == "batch"} | {"seqs": 3})


def with_floats(call: HostCall, dtype: str) -> HostCall:
    usual = {name: each for name, each in call.tensors().items() if each.dtype == "float16"}
    return call.given(**{name: replace(each, dtype=dtype) for name, each in usual.items()})


def _alternatives(entry: Entry, name: str, value: Any) -> list[Any]:
    hint = entry.hints[name]
    if type(value) is bool:
        return [not value]
    if value is None:
        is_idle = _use_of(name, hint) and not hint.in_kernel  # such as a copy of the offsets for the host
        return [] if hint.is_derived or is_idle else [value_for(entry, name)]
    others = [each for each in hint.values if type(each) is type(value) and each != value]
    if type(value) is int and _AXIS_NAME.fullmatch(name):
        others += [0, 1]
    if type(value) is float:
        others.append(value / 2 or 0.25)
    return [*others, *[None] * hint.may_be_none]
