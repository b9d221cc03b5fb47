"""A case as Python literals, for reproducers. The names here are stored in users' files, so they never change."""

import base64
import zlib
from typing import Any

import numpy as np

from translate.gate.case import (
    ArrayInput,
    Call,
    Case,
    DescriptorInput,
    DTypeInput,
    HostCall,
    Invocation,
    RunSettings,
    Sizing,
    numpy_dtype,
)
from translate.gate.finders.factory.objects import MemberInput, ObjectInput

FORMAT = 2
_LISTED = 1024  # a larger array is packed
# The only records that a file may name, each with its class and fields. A field that a file lacks takes its default.
SCHEMA: dict[str, tuple[type, str]] = {
    "Case": (
        Case,
        "kernel instance grid arguments is_example is_probe checks_rounding is_real blocks "
        "closure program call settings contended",
    ),
    "ArrayInput": (ArrayInput, "dtype shape strides values offset storage"),
    "DescriptorInput": (DescriptorInput, "base shape strides block_shape padding"),
    "DTypeInput": (DTypeInput, "name"),
    "Invocation": (Invocation, "route calls keywords measured returns setting has_odd_tiles constants"),
    "Call": (Call, "function arguments inner"),
    "ObjectInput": (ObjectInput, "module kind fields"),
    "MemberInput": (MemberInput, "module kind name members"),
    "HostCall": (HostCall, "sizing fill layout keeps_casts scalars"),
    "Sizing": (Sizing, "call numbers state"),
    "RunSettings": (RunSettings, "tunes pick falls_back has_small_tiles reloads reuses launches open_values max_steps"),
}
_FILLS_OF_FORMAT_1 = {
    "positive": "uniform",
    "signed": "normal",
    "tied": "ties",
    "narrow": "small",
    "sunken": "large negative",
    "offset": "large positive",
    "far": "offset",
    "special": "infinite",
}


def encoded(value: Any) -> Any:
    """Raises TypeError for what has no literal."""
    for name, (kind, fields) in SCHEMA.items():
        if type(value) is kind:
            return {"is": name} | {field: encoded(getattr(value, field)) for field in fields.split()}
    if hasattr(value, "tobytes"):
        return {"is": "array", "dtype": value.dtype.name, "shape": value.shape, "values": _elements(value)}
    if isinstance(value, dict):
        return {"is": "dict", "items": {key: encoded(each) for key, each in value.items()}}
    if type(value) in (list, tuple):
        return type(value)(map(encoded, value))
    if str(type(value)) == "<class 'torch.dtype'>":  # this process does not import torch
        return {"is": "torch", "name": str(value).removeprefix("torch.")}
    if type(value) not in (int, float, bool, str, type(None)):
        raise TypeError(f"{type(value).__name__} has no literal")
    return value


def _elements(array: Any) -> list[Any] | str:
    if array.size > _LISTED:
        return base64.b64encode(zlib.compress(array.tobytes())).decode()
    return list(array.astype("float64" if "float" in array.dtype.name else array.dtype).ravel().tolist())


def case_from(stored: Any, version: int) -> Case:
    if version > FORMAT:
        raise ValueError(f"it has format {version}, and this release reads up to {FORMAT}")
    case = _of_format_1_call(*stored) if version == 1 and isinstance(stored, tuple) else _decoded(stored)
    if not isinstance(case, Case):
        raise ValueError("its inputs are no case")
    return case


def _decoded(value: Any) -> Any:
    match value:
        case {"is": "array", "values": str(packed)}:
            flat = np.frombuffer(zlib.decompress(base64.b64decode(packed)), numpy_dtype(value["dtype"]))
            return flat.reshape(value["shape"]).copy()
        case {"is": "array"}:
            return np.array(value["values"]).astype(numpy_dtype(value["dtype"])).reshape(value["shape"])
        case {"is": "dict"}:
            return {key: _decoded(each) for key, each in value["items"].items()}
        case {"is": "torch"}:
            return getattr(__import__("torch"), value["name"])
        case {"is": name}:
            kind, fields = SCHEMA[name]
            return kind(**{field: _decoded(value[field]) for field in fields.split() if field in value})
    return type(value)(map(_decoded, value)) if type(value) in (list, tuple) else value


def _of_format_1_call(sample: dict[str, Any], settings: dict[str, Any]) -> Case:
    """Format 1 held a host function's case as two records of its own."""
    pattern = sample["theme"]
    fill = _FILLS_OF_FORMAT_1.get(pattern["fill"], pattern["fill"])
    layout = "strided" if pattern["is_strided"] else "padded" if pattern["is_padded"] else "given"
    case = Case.of_call("", HostCall(_decoded(sample["sizing"]), fill, layout), _decoded(sample["inputs"]))
    return case.with_settings(**vars(_decoded(settings | {"is": "RunSettings"})))
