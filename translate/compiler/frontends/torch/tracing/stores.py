"""What a call stored into its module and its arguments. The output makes the same stores."""

from collections.abc import Iterator
from typing import Any

from torch.utils import _pytree as pytree

from translate.compiler.frontends.torch.tracing.settings import PLAIN, Container, Settings, contents
from translate.compiler.frontends.torch.tracing.steps import Store
from translate.compiler.ir.module import MARK
from translate.core.failure import Failure
from translate.workers import holders


def containers_in(value: Any) -> dict[int, Container]:
    """The dicts, lists and objects that an argument is made of, by their ids."""
    found = {}

    def note(each: Any) -> bool:
        if isinstance(each, dict | list) or holders.is_holder(each):
            table = vars(each) if holders.is_holder(each) else each
            found[id(each)] = Container("", table, contents(table))
        return False

    pytree.tree_leaves(value, is_leaf=note)
    return found


def stores(settings: Settings, arguments: dict[int, Container], owners: set[int]) -> list[Store]:
    """The `arguments` may change, and so may the attributes of the objects whose ids are `owners`."""
    seen = {*settings.containers, *(owner for owner, _ in settings.stored_attributes)}
    if any(each.has_changed() for identity, each in arguments.items() if identity not in seen):
        raise Failure("T103", "this changes an argument in a way that cannot be followed", settings.line)
    found: list[Store] = []
    for each in settings.stored_attributes.values():
        path = settings.path_of(each.owner)
        if id(each.owner) not in owners:
            message = f"this assigns `{path}.{each.name}`; only a module or an argument may be stored into"
            raise Failure("T103", message.replace(MARK, ""), each.line)
        found.append(Store(path, "attribute", each.name, getattr(each.owner, each.name), each.line))
    for identity, container in settings.containers.items():
        keys = [key for owner, key in settings.stored_keys if owner == identity]
        if not (container.line or keys):
            continue
        if identity not in arguments:
            message = f"this changes `{container.path}`; only a dict or a list that is an argument may be stored into"
            message = message.replace(MARK, "")
            raise Failure("T103", message, container.line or settings.stored_keys[identity, keys[0]])
        found += _of_dict(container, keys) if isinstance(container.value, dict) else _of_list(container)
    return found


def _of_dict(container: Container, assigned: list[Any]) -> Iterator[Store]:
    """`assigned` are keys that were stored into, though perhaps with the value that they had."""
    path, before, now = container.path, container.before, container.value
    if any(type(key) not in PLAIN for key in (*before, *now)):
        raise Failure("T103", f"this changes `{path}`, whose keys are not all strings or numbers", container.line)
    kept = [key for key in before if key in now]
    if list(now)[: len(kept)] != kept:  # a key was taken out and put back, which moves it to the end
        kept = []
    for key in before:
        if key not in kept:
            yield Store(path, "delete", key, None, container.line)
    for key, value in now.items():
        if key in assigned or key not in kept or value is not before[key]:
            yield Store(path, "set", key, value, container.line)


def _of_list(container: Container) -> Iterator[Store]:
    path, before, now = container.path, container.before, container.value
    if len(now) < len(before):
        yield Store(path, "refill", None, list(now), container.line)
        return
    for index, old in enumerate(before):
        if now[index] is not old:
            yield Store(path, "set", index, now[index], container.line)
    if len(now) > len(before):
        yield Store(path, "extend", None, now[len(before) :], container.line)
