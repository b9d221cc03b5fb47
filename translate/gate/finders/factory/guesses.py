"""Values for a factory's arguments: first guesses where the user's code gives none, and others to try."""

import ast
import random
import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import torch

from translate.gate.case import DTypeInput
from translate.gate.finders.factory.flow import Flow
from translate.gate.finders.factory.objects import MemberInput
from translate.gate.finders.factory.outline import Seed, Setting

_OTHER_DTYPES = {"float16": ("bfloat16", "float32"), "bfloat16": ("float16", "float32"), "float32": ("float16",)}
_FIRST_LARGE = 16  # of the styles


def evaluated(name: str, default: ast.expr, scope: dict[str, Any]) -> Setting:
    try:
        return {name: eval(compile(ast.Expression(default), "<default>", "eval"), scope)}
    except Exception:  # it needs a variable of the function around it
        return {}


def guess(flow: Flow, name: str, style: int = 0) -> Any:
    """Later styles stray further from what is usual."""
    parameter, dice = flow.parameters.get(name), random.Random(f"{name} {style}")
    hint = f"{name}: {ast.unparse(parameter.annotation) if parameter and parameter.annotation else ''}".lower()

    def pick(*values: Any) -> Any:
        return values[0] if style < 2 or dice.random() < 0.6 else dice.choice(values)

    if flow.is_used_as(name, "dtype") or "dtype" in hint:
        dtype = "float32" if "acc" in hint else "int32" if re.search(r"ind(ex|ices)|idx", hint) else "float16"
        return DTypeInput(pick(dtype, "float32", "bfloat16", "int64"))
    if words := [each for each in flow.landmarks(name) if isinstance(each, str)]:
        return pick(*words)
    if "bool" in hint or (flow.is_used_as(name, "flag") and not re.search(r": .*(int|float)", hint)):
        return pick(False, True)
    if re.search(r"scale|eps|alpha|beta|: .*float", hint) and not flow.has_role(name, "size", "tile"):
        return 0.125
    for role, value in (("threads", 128), ("stages", 2), ("hint", 1)):
        if flow.is_used_as(name, role):
            return value
    if "stride" in hint and not flow.has_role(name, "tile", "count") and style >= _FIRST_LARGE:  # of a tensor that wide
        return 4096
    if style >= _FIRST_LARGE and flow.has_role(name, "size"):  # a factory may take only a real model's widths
        return dice.choice((128, 1024, 4096))
    if flow.is_used_as(name, "tile"):
        return pick(64, 128, 32, 16)
    if any(name in flow.divisors(other) for other in (*flow.parameters, *flow.measured)):
        return pick(2, 1, 64)
    return pick(128, 1, 2, 3, 64, 256) if flow.has_role(name, "size", "tile", "count") else pick(64, 1, 2, 0)


def other_dtypes(setting: Setting, name: str, seed: Seed) -> list[Setting]:
    """Arguments that share a dtype change together, since a product's operands must match."""
    value = setting[name]
    if isinstance(value, torch.dtype):
        others = _OTHER_DTYPES.get(str(value).removeprefix("torch."), ("bfloat16",) * value.is_floating_point)
        return [{name: getattr(torch, each)} for each in others]
    same = [other for other in setting if repr(setting[other]) == repr(value)]
    word = value.name if isinstance(value, DTypeInput) else value
    if not isinstance(word, str):
        word = ""
    names = _OTHER_DTYPES.get(word, ())
    if word == "float32":  # an accumulator's, which is narrowed only with nothing narrower
        is_alone = all(getattr(v, "name", v) not in ("float16", "bfloat16") for v in setting.values())
        same = [other for other in same if is_alone and "acc" not in other]
    tried = [each for each in seed.choices.get(name, ()) if isinstance(each, DTypeInput) and each != value]
    return [dict.fromkeys(same, each) for each in (*tried, *map(type(value), names)) if same]


def other_floats(flow: Flow, setting: Setting) -> list[Setting]:
    """Changes that make a call's floats negative, and part equal ones, so that one cannot pass for another."""
    floats = {name: value for name, value in setting.items() if type(value) is float}
    of_call = [name for name in floats if name not in flow.parameters]
    changes: list[Setting] = [{name: -1.5 - place / 4} for place, name in enumerate(of_call)]
    earlier: list[float] = []
    for name, value in floats.items():
        if name in flow.parameters:
            if twins := earlier.count(value):
                changes.append({name: value + (value or 1) * twins / 4})
            earlier.append(value)
    return changes


def options(flow: Flow, setting: Setting, name: str, seed: Seed) -> list[Setting]:
    """Changes of an argument that chooses among a few ways."""
    value, default = setting[name], flow.defaults.get(name)
    found: list[Any] = []
    if isinstance(value, bool):
        found.append(not value)
    elif isinstance(value, MemberInput):
        found += [replace(value, name=other) for other in value.members]
    elif value is None:
        found.append(guess(flow, name))
    if isinstance(default, ast.Constant) and default.value is None and None in flow.landmarks(name):
        found.append(None)
    if isinstance(value, str) and value not in _OTHER_DTYPES:
        found += [each for each in (*flow.landmarks(name), *seed.choices.get(name, ())) if isinstance(each, str)]
    return [{name: each} for each in dict.fromkeys(found) if repr(each) != repr(value)]


def variations(flow: Flow, setting: Setting, name: str, seed: Seed) -> list[Setting]:
    """Every change of an argument that might select another branch."""
    if name not in setting:
        return []
    value = setting[name]
    found = [*flow.landmarks(name), *seed.choices.get(name, ()), seed.setting.get(name)]
    if type(value) is int:
        found += [2 * value, max(value // 2, 1), 1, value - 1, 3 * value // 4]
    numbers = [each for each in found if type(each) is type(value) and type(each) in (int, float) and each != value]
    return [
        *options(flow, setting, name, seed),
        *other_dtypes(setting, name, seed),
        *({name: n} for n in dict.fromkeys(numbers)),
    ]


def switches(flow: Flow, setting: Setting, seed: Seed) -> Iterator[Setting]:
    """Changes that may have a factory return another of its programs."""
    tested = flow.behind(
        name for line, names in flow.conditions.items() if not flow.is_in_program(line) for name in names
    )
    for name in sorted(tested):
        yield from variations(flow, setting, name, seed)
