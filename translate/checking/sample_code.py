"""Writes one of the gate's samples as the body of a test. templates/tests.py.jinja has what that calls."""

import base64
import keyword
import math
import re
import zlib
from collections.abc import Iterable
from typing import Any

from translate.gate.case import Array, ArrayInput, DescriptorInput, DTypeInput, Invocation, map_arrays, packed_strides
from translate.gate.samples import CallOutline, Expected, Sample, TensorName

_DATA_PER_LINE = 76
_GRADIENT, _RESULT, _STATE = "the gradient of ", "the result", "self."
_TAKEN = ("module", "torch", "tensor", "stream", "set_state", "assert_close", "model", "program", "result", "expected")


def body_of(sample: Sample) -> list[str]:
    """Raises TypeError where an argument has no literal."""
    return _Body(sample).lines


class _Body:
    def __init__(self, sample: Sample) -> None:
        case = sample.case
        self.lines: list[str] = []
        self._variables: dict[str, str] = {}  # by each array's name
        self._names_dtypes = case.program is not None  # a factory takes them as strings
        for name, array in case.arrays().items():
            if not (case.program and name in case.program.returns):
                self._variables[name] = self._fresh(name)
                self.lines += _assignment(self._variables[name], array)
        arguments = map_arrays(case.arguments, ArrayInput, lambda name, _: TensorName(name))
        if case.program:
            places = self._call_program(case.program, arguments)
        elif sample.outline:
            places = self._call_function(case.kernel, sample.outline, list(sample.results))
        else:
            self.lines.append(f"module.{case.kernel}(stream(), {tuple(case.grid)}, {self._listed(arguments.values())})")
            places = {}
        for name, expected in sample.results.items():
            if not (place := places.get(name) or self._variables.get(name)):
                raise TypeError(f"{name} cannot be reached")
            self._compare(place, expected)

    def _fresh(self, name: str) -> str:
        words = name.replace(_GRADIENT, "grad ").replace(_RESULT, "result").removeprefix(_STATE)
        variable = "_".join(re.findall(r"\w+", words))
        variable = variable if variable.isidentifier() else f"layer_{variable}"
        while keyword.iskeyword(variable) or variable in (
            *_TAKEN,
            "defined",
            "descriptor",
            "float",
            *self._variables.values(),
        ):
            variable += "_"
        return variable

    def _call_program(self, program: Invocation, arguments: dict[str, Any]) -> dict[str, str]:
        """Returns where each of its results is."""
        if program.constants or any(call.inner for call in program.calls):
            raise TypeError("no caller can make this program")
        calls = "".join(f"({self._listed((), call.arguments)})" for call in program.calls)
        given = {name: value for name, value in arguments.items() if name not in program.returns}
        listed = (
            self._listed(given.values()) if program.keywords is None else self._listed((), given | program.keywords)
        )
        self.lines.append(f"program = module.{program.route[0]}{calls}")
        self.lines.append(f"{'result = ' if program.returns else ''}program({listed})")
        if len(program.returns) == 1:
            return {program.returns[0]: "result"}
        return {name: f"result[{position}]" for position, name in enumerate(program.returns)}

    def _call_function(self, entry: str, outline: CallOutline, results: list[str]) -> dict[str, str]:
        """Returns where each of its results is."""
        function = f"module.{entry}"
        if outline.made_with:
            self.lines.append(f"model = {function}({self._listed(*outline.made_with)}).train({outline.is_training})")
            function = "model"
        for name, variable in self._variables.items():
            if name.startswith(_STATE):
                self.lines.append(f'{variable} = set_state(model, "{name.removeprefix(_STATE)}", {variable})')
        incoming = [name for name in self._variables if name.startswith(_GRADIENT)]
        learned = [self._variables[name] for name in outline.learned if incoming]
        self.lines += [f"{variable}.requires_grad_()" for variable in learned]
        self.lines.append(f"with torch.set_grad_enabled({outline.is_grad_enabled or bool(incoming)}):")
        self.lines.append(f"    result = {function}({self._listed(*outline.arguments)})")
        places = {name: name.replace(_RESULT, "result", 1) for name in results if name.startswith(_RESULT)}
        if incoming:
            outputs = ", ".join(name.replace(_GRADIENT + _RESULT, "result", 1) for name in incoming)
            given = ", ".join(self._variables[name] for name in incoming)
            self.lines.append(f"torch.autograd.backward([{outputs}], [{given}])")
            places |= {_GRADIENT + name: f"{self._variables[name]}.grad" for name in outline.learned}
        return places

    def _compare(self, place: str, expected: Expected) -> None:
        self.lines += _assignment("expected", _packed(expected.values))
        options = f", rtol={expected.rtol}, atol={expected.atol}" if expected.rtol else ""
        if expected.defined is not None:
            self.lines += _assignment("defined", _packed(expected.defined))
            options += ", where=defined"
        self.lines.append(f"assert_close({place}, expected{options})")

    def _listed(self, values: Iterable[Any], keywords: dict[str, Any] | None = None) -> str:
        named = (f"{name}={self._literal(value)}" for name, value in (keywords or {}).items())
        return ", ".join([*map(self._literal, values), *named])

    def _literal(self, value: Any) -> str:
        if isinstance(value, TensorName) and value.name in self._variables:
            return self._variables[value.name]
        if isinstance(value, DTypeInput):
            return f'"{value.name}"' if self._names_dtypes else f"torch.{value.name}"
        if isinstance(value, DescriptorInput):
            fields = ", ".join(str(list(each)) for each in (value.shape, value.strides, value.block_shape))
            return f'descriptor({self._literal(value.base)}, {fields}, "{value.padding}")'
        if type(value) is list:
            return f"[{self._listed(value)}]"
        if type(value) is tuple:
            return f"({self._listed(value)}{',' if len(value) == 1 else ''})"
        if type(value) is dict:
            return "{" + ", ".join(f"{self._literal(key)}: {self._literal(each)}" for key, each in value.items()) + "}"
        if type(value) is float and not math.isfinite(value):
            return f'float("{value}")'
        if type(value) in (int, float, bool, str, type(None)):
            return repr(value)
        raise TypeError(f"{type(value).__name__} has no literal")


def _packed(values: Array) -> ArrayInput:
    return ArrayInput(values.dtype.name, values.shape, packed_strides(values.shape), values)


def _assignment(variable: str, array: ArrayInput) -> list[str]:
    assert array.values is not None
    data = base64.b64encode(zlib.compress(array.values.tobytes(), 9)).decode()
    pieces = [f'    "{data[start : start + _DATA_PER_LINE]}"' for start in range(0, len(data), _DATA_PER_LINE)]
    lines = [f"{variable} = tensor(", f'    "{array.dtype}",', f"    {array.shape},", *pieces]
    lines[-1] += ","
    if array.strides != packed_strides(array.shape):
        lines.append(f"    strides={array.strides},")
    if offset := array.offset % 64 // array.values.itemsize:
        lines.append(f"    offset={offset},")
    return [*lines, ")"]
