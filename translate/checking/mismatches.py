"""Saves the case on which two sides differ as a script, and reads such a case back."""

import base64
import dataclasses
import os
import pprint
import re
import zlib
from pathlib import Path
from typing import Any

from translate.core.diagnostics import Refusal
from translate.core.options import Options
from translate.core.resources import render
from translate.core.results import Json
from translate.source import output

FORMAT = 1
_LISTED = 1024  # a larger array is packed
_OPTIONS = ("source", "target", "examples", "arch", "tolerance", "entry", "backward", "precision")


def save(
    mismatch: Any, source: Path, candidate: Path | str | None, options: Options, folder: Path | None
) -> str | None:
    """Writes a script, and returns its path. A `candidate` that is text is a draft, which is kept beside it."""
    if mismatch is None:
        return None
    try:
        folder = folder or _private_folder()
        inputs = _encoded(mismatch)
        stem = f"{re.sub(r'[^A-Za-z0-9]', '_', source.stem)[:40]}_{output.key_of(source, candidate, inputs)[:8]}"
        if isinstance(candidate, str):
            draft = folder / f"{stem}_draft.py"
            output.write(draft, candidate.encode(), 0o600, overwrite=True)
            candidate = draft
        case: Json = {"format": FORMAT, "source": str(source.resolve())}
        case["candidate"] = candidate and str(candidate.resolve())
        case |= {"options": {name: getattr(options, name) for name in _OPTIONS}, "inputs": inputs}
        text = render("reproducer.py.jinja", case=pprint.pformat(case, width=116, compact=True, sort_dicts=False))
        script = folder / f"mismatch_{stem}.py"
        output.write(script, text.encode(), 0o600, overwrite=True)
    except (OSError, TypeError, Refusal):  # the mismatch is reported without it
        return None
    return str(script)


def _private_folder() -> Path:
    folder = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "tile-translate")
    folder.mkdir(0o700, parents=True, exist_ok=True)
    folder.chmod(0o700)  # it may have been there already
    return folder


def _classes() -> dict[str, type]:
    """The only classes that a saved case may name."""
    from translate.gate.case import ArrayInput, Call, Case, DTypeInput, Invocation
    from translate.gate.models.samples import Sample, Sizing, Theme
    from translate.gate.observation import Manner

    return {
        each.__name__: each for each in (ArrayInput, Call, Case, DTypeInput, Invocation, Sample, Sizing, Theme, Manner)
    }


def _encoded(value: Any) -> Any:
    """As Python literals."""
    if type(value) in _classes().values():
        return {"is": type(value).__name__} | {
            f.name: _encoded(getattr(value, f.name)) for f in dataclasses.fields(value)
        }
    if hasattr(value, "tobytes"):
        values = value.astype("float64" if "float" in value.dtype.name else value.dtype).ravel().tolist()
        values = values if value.size <= _LISTED else base64.b64encode(zlib.compress(value.tobytes())).decode()
        return {"is": "array", "dtype": value.dtype.name, "shape": value.shape, "values": values}
    if isinstance(value, dict):
        return {"is": "dict", "items": {key: _encoded(each) for key, each in value.items()}}
    if type(value) in (list, tuple):
        return type(value)(map(_encoded, value))
    if str(type(value)) == "<class 'torch.dtype'>":  # this process does not import torch
        return {"is": "torch", "name": str(value).removeprefix("torch.")}
    if type(value) not in (int, float, bool, str, type(None)):
        raise TypeError(f"{type(value).__name__} has no literal")
    return value


def decoded(value: Any) -> Any:
    import numpy as np

    from translate.gate.case import numpy_dtype

    match value:
        case {"is": "array", "values": str(packed)}:
            flat = np.frombuffer(zlib.decompress(base64.b64decode(packed)), numpy_dtype(value["dtype"]))
            return flat.reshape(value["shape"]).copy()
        case {"is": "array"}:
            return np.array(value["values"]).astype(numpy_dtype(value["dtype"])).reshape(value["shape"])
        case {"is": "dict"}:
            return {key: decoded(each) for key, each in value["items"].items()}
        case {"is": "torch"}:
            return getattr(__import__("torch"), value["name"])
        case {"is": name}:
            return _classes()[name](**{key: decoded(each) for key, each in value.items() if key != "is"})
    return type(value)(map(decoded, value)) if type(value) in (list, tuple) else value
