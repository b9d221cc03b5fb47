"""Describes the objects that a factory takes as plain data, from which each side makes them of its own classes.

A setting holds each field under a dotted name too, such as `config.width`, so that it is varied like an argument.
"""

import argparse
import dataclasses
import enum
import functools
import importlib
import sys
from collections.abc import Iterable
from dataclasses import dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

from translate.gate.finders.factory.outline import Setting
from translate.workers import loading
from translate.workers.libraries import is_users

_LONGEST_SHAPE = 4
_MOST_FIELDS = 64  # a larger dict is data, and no configuration


@dataclass(frozen=True, repr=False)
class ObjectInput:
    """A dataclass, a named tuple, a dict, a namespace, or another object of one of the user's classes."""

    module: str
    kind: str  # the name of its class
    fields: dict[str, Any]

    def __repr__(self) -> str:
        if self.kind == "tuple":
            return repr(tuple(self.fields.values()))
        return f"{self.kind}({', '.join(f'{name}={value!r}' for name, value in self.fields.items())})"


@dataclass(frozen=True, repr=False)
class MemberInput:
    """A member of one of the user's enums."""

    module: str
    kind: str
    name: str
    members: tuple[str, ...]

    def __repr__(self) -> str:
        return f"{self.kind}.{self.name}"


def is_users_class(kind: type) -> bool:
    return is_users(getattr(sys.modules.get(kind.__module__), "__file__", None))


def as_member(member: enum.Enum) -> MemberInput:
    kind = type(member)
    return MemberInput(kind.__module__, kind.__qualname__, member.name, tuple(kind.__members__))


def declared_fields(kind: type) -> list[str]:
    """What a dataclass or a named tuple is made from. Other classes declare nothing."""
    if dataclasses.is_dataclass(kind):
        return [each.name for each in dataclasses.fields(kind) if each.init]
    return list(getattr(kind, "_fields", ())) if issubclass(kind, tuple) else []


def declared_defaults(kind: type) -> dict[str, Any]:
    if dataclasses.is_dataclass(kind):
        return {each.name: each.default for each in dataclasses.fields(kind) if each.default is not dataclasses.MISSING}
    return dict(getattr(kind, "_field_defaults", {}))


def fields_of(value: Any) -> dict[str, Any] | None:
    """None for what cannot be made again from its fields."""
    kind = type(value)
    if kind is dict:
        is_record = len(value) <= _MOST_FIELDS and all(type(key) is str and key.isidentifier() for key in value)
        return value if is_record else None
    if kind in (SimpleNamespace, argparse.Namespace):
        return vars(value)
    names = declared_fields(kind)
    if names and (isinstance(value, tuple) or is_users_class(kind)):
        return {name: getattr(value, name) for name in names}
    return getattr(value, "__dict__", None) if is_users_class(kind) else None


def with_fields(setting: Setting) -> Setting:
    """The setting, and each field of its objects under a dotted name."""
    result = dict(setting)
    for name, value in setting.items():
        if isinstance(value, ObjectInput):
            result |= with_fields({f"{name}.{field}": each for field, each in value.fields.items()})
    return result


def assembled(name: str, value: Any, setting: Setting) -> Any:
    """An argument, whose fields have the values that the setting gives to their dotted names."""
    if not isinstance(value, ObjectInput):
        return value
    fields = {}
    for field, usual in value.fields.items():
        dotted = f"{name}.{field}"
        fields[field] = assembled(dotted, setting.get(dotted, usual), setting)
    return dataclasses.replace(value, fields=fields)


def namespace(fields: Iterable[str]) -> ObjectInput:
    return ObjectInput("types", "SimpleNamespace", dict.fromkeys(fields))


def by_item(value: Any) -> Any:
    """A short tuple of integers, such as a block's shape, with a field for each of them."""
    is_shape = type(value) is tuple and 0 < len(value) <= _LONGEST_SHAPE and all(type(each) is int for each in value)
    return ObjectInput("builtins", "tuple", {str(n): each for n, each in enumerate(value)}) if is_shape else value


def find_class(module: ModuleType, home: str, name: str) -> Any:
    """The one that this side's file defines, or else that of the module `home`. None if neither has it."""
    outer, *inner = name.split(".")
    try:
        found = loading.definition(module, outer) or getattr(importlib.import_module(home), outer)
        return functools.reduce(getattr, inner, found)
    except (ImportError, AttributeError):  # it was defined inside a function, or by another script
        return None


def make(module: ModuleType, described: ObjectInput, fields: dict[str, Any]) -> Any:
    kind = find_class(module, described.module, described.kind) or SimpleNamespace
    if kind is tuple:
        return tuple(fields.values())
    if kind is dict or declared_fields(kind):
        return kind(**fields)
    made = kind.__new__(kind)  # its `__init__` may take other arguments than its fields
    vars(made).update(fields)
    return made
